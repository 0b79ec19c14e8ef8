"""Chromium on the real `hermes dashboard`. Set ARK_TEST_SCREENSHOTS to a folder to look."""

import asyncio
import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

import pytest
from fastapi import FastAPI
from playwright.sync_api import expect, sync_playwright

from ark.plugin import routes
from ark.plugin.runner import Failure
from ark.plugin.work import Work
from tests.support.hermes import packages_of
from tests.support.inprocess import call
from tests.support.programs import free_port, require, serving

TOKEN = "dummy-dashboard-token"
API = "/api/plugins/ark"
WIDE, PHONE = {"width": 1440, "height": 1180}, {"width": 390, "height": 844}


def get(url, token=TOKEN, body=None):
    headers = {"X-Hermes-Session-Token": token, "Content-Type": "application/json"}
    try:
        with urlopen(Request(url, body and json.dumps(body).encode(), headers)) as response:
            return response.status
    except HTTPError as error:
        error.close()
        return error.code


@contextmanager
def dashboard(venv, hermes):
    """Gives a browser, and the address of the dashboard of a home that has the plugin."""
    if not (packages_of(venv) / "hermes_cli/web_dist").is_dir():
        pytest.skip("this build of Hermes has no web bundle")
    chromium, port = require("chromium"), free_port()
    address = f"http://127.0.0.1:{port}"
    server = serving(
        [hermes.executable, "dashboard", "--no-open", "--port", port],
        env=hermes.env | {"HERMES_DASHBOARD_SESSION_TOKEN": TOKEN},
        log=hermes.scratch / "dashboard.log",
        ready=lambda: get(address),
    )
    with server, sync_playwright() as playwright:
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(executable_path=chromium, args=[offline])
        expect.set_options(timeout=60_000)
        yield browser, address
        browser.close()


class Tab:
    """A page that must raise no script error, and what a user does on it."""

    def __init__(self, browser, address):
        self.page = page = browser.new_page(
            base_url=address, viewport=WIDE, reduced_motion="reduce"
        )
        page.set_default_timeout(60_000)
        self.errors = []
        page.on("pageerror", lambda error: self.errors.append(error))
        self.all, self.dialog = page.locator(".ark"), page.locator(".ark").get_by_role("dialog")
        self.job, self.verdict = self.all.get_by_role("status"), page.locator(".ark-hero h2")
        self.alerts, self.view = self.all.get_by_role("article"), page.locator(".ark-view")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.page.unroute_all(behavior="ignoreErrors")
        self.page.close()
        assert not self.errors

    def open(self, path="/ark"):
        self.page.goto(path)
        self.settle()

    def settle(self):
        expect(self.verdict).not_to_have_text("Checking…")
        expect(self.all.locator(".ark-bar, [aria-busy=true]")).to_have_count(0)

    def come_back(self):
        """The user returns from another window."""
        with self.page.expect_response(f"**{API}/check"):
            self.page.evaluate("['blur', 'focus'].map((name) => dispatchEvent(new Event(name)))")
        self.settle()

    def show(self, view):
        self.page.locator(".ark-views button", has_text=view).click()
        self.settle()

    def rows(self, text=""):
        return self.view.locator(".ark-item", has_text=text)

    def search(self, text):
        self.all.get_by_role("searchbox").fill(text)
        self.page.keyboard.press("Enter")
        expect(self.view).to_contain_text(f"for “{text}”")

    def confirm(self, verb, outcome):
        press(self.dialog, verb)
        expect(self.dialog).to_have_count(0)
        expect(self.job).to_contain_text(outcome)
        self.settle()

    def picture(self, name, themes=True):
        """In Hermes's dark and light themes."""
        if not (folder := os.environ.get("ARK_TEST_SCREENSHOTS")):
            return
        page = self.page
        if not themes:
            page.screenshot(path=Path(folder, f"{name}.png"))
            return
        for suffix, label in (("-light", "Nous Blue"), ("", "Hermes Teal")):
            page.get_by_label("Switch theme").first.dispatch_event("click")
            option = page.get_by_role("option", include_hidden=True).filter(has_text=label)
            option.first.dispatch_event("click")
            page.mouse.move(0, 0)
            page.wait_for_timeout(700)
            page.screenshot(path=Path(folder, f"{name}{suffix}.png"))


def press(place, name):
    place.get_by_role("button", name=name, exact=True).first.click()


class InProcess:
    """The real routes and the real command line, in this process, which spares their start-up.

    While `gate` is clear, a backup that the user starts has read 40% of the home and waits.
    A command that is in `failures` fails with that message.
    """

    def __init__(self, monkeypatch):
        self.gate, self.failures, self._lock = threading.Event(), {}, threading.Lock()
        self.gate.set()
        monkeypatch.setattr(routes, "ark", self)
        monkeypatch.setattr(routes, "work", Work(self))
        self._app = FastAPI()
        self._app.include_router(routes.router, prefix=API)

    def ark(self, *words, code=0):
        """The command's output is caught for the whole process, so only one may run at a time."""
        with self._lock:
            return call(*words, code=code)

    def run(self, profile, command, *options, operands=(), on_progress=None, **_):
        if command in self.failures:
            raise Failure("unreachable", self.failures[command])
        if on_progress and not self.gate.is_set():
            on_progress({"stage": "Reading", "done_bytes": 4_000_000, "total_bytes": 10_000_000})
            self.gate.wait(120)
        words = command, "--json", f"--home={profile.root}", *options, "--", *operands
        answer = self.ark(*words, code=None).json
        if error := answer.get("error"):
            raise Failure(error["code"], error["message"])
        return answer

    def fulfil(self, route):
        request, sent = route.request, []
        url, body = urlsplit(request.url), request.post_data_buffer or b""
        scope = {"type": "http", "method": request.method, "path": url.path}
        scope |= {"query_string": url.query.encode()}
        scope |= {"headers": [(b"content-type", b"application/json")]}

        async def receive():
            return {"type": "http.request", "body": body}

        async def send(message):
            sent.append(message)

        with ThreadPoolExecutor(1) as pool:  # Playwright's event loop runs in this thread.
            pool.submit(asyncio.run, self._app(scope, receive, send)).result()
        route.fulfill(
            status=sent[0]["status"], body=sent[1]["body"], content_type="application/json"
        )
