"""A loopback proxy in front of a test bucket, which counts traffic and injects faults.

    front = proxy(bucket, https=True, seed=1, faults={"500": 0.1, "truncate": 0.1})
    ark("backup", env=front.bucket.env)
    front.requests, front.bytes_down, front.injected

`faults` gives each kind's chance for each request; `script` lists the faults of the next
requests, with None for a clean one. Both, and `latency_seconds`, can be changed at any time.

| Fault | Effect |
|---|---|
| `500`, `503` | A server error; the request is not passed on. |
| `stall` | Silence for `stall_seconds`, then the connection is closed. |
| `drop` | The request is carried out, but its answer is lost. |
| `truncate` | Half of the answer's body is sent. |
| `ignore-range` | A ranged read gets the whole object, with status 200. |
| `corrupt` | A bit of an upload is flipped on the way. |
| `Answer(...)` | In `script`: exactly this answer. |

`rule` stands in for a provider's standing behaviour: it is given each request, and returns the
fault for it, or None.

Uploads with aws-chunked bodies or the newer checksums are refused, as some providers do.
"""

import http.client
import random
import ssl
import sys
import threading
import time
from collections import Counter
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address
from typing import NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit

FAULTS = ("500", "503", "stall", "drop", "truncate", "ignore-range", "corrupt")


class Request(NamedTuple):
    method: str
    path: str
    headers: dict


@dataclass
class Answer:
    status: int
    body: bytes = b""
    headers: dict = field(default_factory=dict)


def s3_error(status, code, message="", extra=""):
    body = f"<Error><Code>{code}</Code><Message>{message}</Message>{extra}</Error>"
    return Answer(status, body.encode())


class Proxy(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(
        self,
        bucket,
        folder,
        *,
        https=False,
        latency_seconds=0.0,
        faults=None,
        seed=0,
        stall_seconds=0.5,
        reject_trailers=True,
    ):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.behind = bucket
        self.latency_seconds = latency_seconds
        self.faults = dict(faults or {})
        self.script = []
        self.rule = lambda request: None
        self.stall_seconds = stall_seconds
        self.reject_trailers = reject_trailers
        self.lock = threading.Lock()
        self.closing = threading.Event()
        self._random = random.Random(seed)
        self.reset()
        ca_bundle = None
        if https:
            ca_bundle, context = _certificates(folder)
            self.socket = context.wrap_socket(
                self.socket, server_side=True, do_handshake_on_connect=False
            )
        self.endpoint = f"{'https' if https else 'http'}://127.0.0.1:{self.server_port}"
        self.bucket = replace(bucket, endpoint=self.endpoint, ca_bundle=ca_bundle)

    def reset(self):
        """Start counting again. Bytes are those of bodies."""
        self.requests = []
        self.injected = Counter()
        self.bytes_up = self.bytes_down = 0

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), OSError):  # clients hang up all the time here
            super().handle_error(request, client_address)

    def admit(self, request, size):
        """Count the request and choose its fault."""
        with self.lock:
            self.requests.append(request)
            self.bytes_up += size
            if fault := self.rule(request):
                return fault
            if self.script:
                return self.script.pop(0)
            draw = self._random.random()
            for fault, chance in self.faults.items():
                assert fault in FAULTS, fault
                if (draw := draw - chance) < 0:
                    return fault
            return None


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        proxy = self.server
        size = int(self.headers.get("Content-Length", 0))
        body = self._read_chunks() if "Transfer-Encoding" in self.headers else self.rfile.read(size)
        if len(body) < size:
            self.close_connection = True
            return
        headers = {name.lower(): value for name, value in self.headers.items()}
        fault = proxy.admit(Request(self.command, self.path, headers), len(body))
        time.sleep(proxy.latency_seconds)
        if isinstance(fault, Answer):
            self._send(fault)
        elif proxy.reject_trailers and self._has_new_checksum(headers):
            self._note("trailer")
            self._send(s3_error(501, "NotImplemented", "Unsupported checksum"))
        elif fault in ("500", "503"):
            self._note(fault)
            self._send(s3_error(int(fault), "InternalError" if fault == "500" else "SlowDown"))
        elif fault == "stall":
            self._note(fault)
            proxy.closing.wait(proxy.stall_seconds)
            self.close_connection = True
        else:
            self._relay(body, headers, fault)

    do_HEAD = do_PUT = do_POST = do_DELETE = do_GET

    def _relay(self, body, headers, fault):
        if fault == "corrupt" and body and "?" not in self.path:
            self._note(fault)
            body = bytes([body[0] ^ 1]) + body[1:]
        answer = self._forward(body, headers)
        if fault == "ignore-range" and answer.status == 206:
            self._note(fault)
            answer = Answer(200, self._whole_object())
        if fault == "drop":
            self._note(fault)
            self.close_connection = True
        elif fault == "truncate" and answer.body:
            self._note(fault)
            self._send(answer, len(answer.body) // 2)
            self.close_connection = True
        else:
            self._send(answer)

    def _has_new_checksum(self, headers):
        marks = ("x-amz-trailer", "x-amz-checksum-", "x-amz-sdk-checksum-")
        marked = any(name.startswith(marks) for name in headers)
        upload = self.command == "PUT" and "?" not in self.path
        return upload and (marked or "aws-chunked" in headers.get("content-encoding", ""))

    def _read_chunks(self):
        """The body with its framing, to be passed on as it came."""
        parts = []
        while True:
            line = self.rfile.readline()
            size = int(line.split(b";")[0] or b"0", 16)
            parts += [line, self.rfile.read(size + 2)]
            if not size:
                return b"".join(parts)

    def _forward(self, body, headers):
        # Host is passed on unchanged, because the signature covers it.
        upstream = http.client.HTTPConnection(urlsplit(self.server.behind.endpoint).netloc)
        try:
            headers = {name: value for name, value in headers.items() if name != "expect"}
            upstream.request(self.command, self.path, body or None, headers)
            response = upstream.getresponse()
            kept = {name.lower(): value for name, value in response.getheaders()}
            for name in ("connection", "transfer-encoding"):
                kept.pop(name, None)
            return Answer(response.status, response.read(), kept)
        finally:
            upstream.close()

    def _whole_object(self):
        # The signature covers Range too, so the proxy asks in its own name.
        url = urlsplit(self.path)
        _, name, key = unquote(url.path).split("/", 2)
        version = {"VersionId": ids[0]} if (ids := parse_qs(url.query).get("versionId")) else {}
        return self.server.behind.client.get_object(Bucket=name, Key=key, **version)["Body"].read()

    def _note(self, fault):
        with self.server.lock:
            self.server.injected[fault] += 1

    def _send(self, answer, limit=None):
        body = b"" if self.command == "HEAD" else answer.body[:limit]
        with self.server.lock:
            self.server.bytes_down += len(body)
        self.send_response_only(answer.status)
        for name, value in ({"content-length": len(answer.body)} | answer.headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def _certificates(folder):
    """A scratch authority's certificate file, and a TLS context for 127.0.0.1 that it signed."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    authority_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    now = datetime.now(UTC)

    def issue(name, public_key, extensions):
        builder = x509.CertificateBuilder(
            issuer_name=x509.Name.from_rfc4514_string("CN=scratch"),
            subject_name=x509.Name.from_rfc4514_string(f"CN={name}"),
            public_key=public_key,
            serial_number=x509.random_serial_number(),
            not_valid_before=now - timedelta(days=1),
            not_valid_after=now + timedelta(days=1),
        )
        for extension in (
            x509.SubjectKeyIdentifier.from_public_key(public_key),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(authority_key.public_key()),
        ):
            builder = builder.add_extension(extension, critical=False)
        for extension in extensions:
            builder = builder.add_extension(extension, critical=True)
        return builder.sign(authority_key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)

    signs_certificates = x509.KeyUsage(*[False] * 5, True, True, False, False)
    is_authority = [x509.BasicConstraints(True, None), signs_certificates]
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    private = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (folder / "ca.pem").write_bytes(issue("scratch", authority_key.public_key(), is_authority))
    (folder / "server.pem").write_bytes(private + issue("proxy", key.public_key(), [loopback]))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "server.pem")
    return str(folder / "ca.pem"), context
