"""Tells a monitor that all is well, or that it is not. Its URL is a secret, and is never shown."""

from __future__ import annotations

from urllib.parse import parse_qsl, quote, urlencode, urlsplit

PING_SECONDS = 10


def failure_url(url: str, message: str) -> str:
    """Uptime Kuma takes a failure in the query, and Healthchecks at a longer path.

    Neither may be guessed at by sending both: Kuma has no such path, and Healthchecks counts a
    request as a success whatever its query says.
    """
    parts = urlsplit(url)
    if "/api/push/" not in parts.path:
        return parts._replace(path=f"{parts.path.rstrip('/')}/fail").geturl()
    given = parse_qsl(parts.query, keep_blank_values=True)
    query = [(name, value) for name, value in given if name not in ("status", "msg")]
    query = [("status", "down"), ("msg", message), *query]
    return parts._replace(query=urlencode(query, quote_via=quote)).geturl()


def ping(url: str, trouble: str) -> str:
    """Signal a success, or a failure if there is `trouble`. Returns why that could not be done."""
    import http.client
    import urllib.error
    import urllib.request

    try:
        target = failure_url(url, trouble) if trouble else url
        request = urllib.request.Request(target, headers={"User-Agent": "ark-backup"})
        urllib.request.urlopen(request, timeout=PING_SECONDS).close()
    except urllib.error.HTTPError as error:
        error.close()
        signal = "the failure signal" if trouble else "the ping"
        return f"heartbeat_url answered {signal} with status {error.code}."
    except (OSError, ValueError, http.client.HTTPException):
        return "heartbeat_url could not be reached."
    return ""
