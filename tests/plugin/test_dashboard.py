"""Chromium against the real `hermes dashboard`. Set ARK_TEST_SCREENSHOTS to a folder to look."""

import json
import os
import re
import shutil
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest
from playwright.sync_api import expect, sync_playwright

from ark.backup.run import BackupOptions, backup
from ark.machine.machine import Machine
from tests.plugin.helpers import (
    ENTRIES,
    HOSTILE,
    install,
    program,
    read_memory,
    write_memory,
    write_skill,
)
from tests.support.hermes import packages_of
from tests.support.programs import free_port, require, serving

TOKEN = "dummy-dashboard-token"
FACTS = [
    *ENTRIES,
    "The seed order goes to the co-op each February.",
    "Compost is turned on the first Sunday of the month.",
    "Greenhouse sensors report to the shed's Raspberry Pi.",
    "The rain barrel holds 200 litres.",
]


def get(url, token=TOKEN, body=None):
    headers = {"X-Hermes-Session-Token": token, "Content-Type": "application/json"}
    try:
        with urlopen(Request(url, body and json.dumps(body).encode(), headers)) as response:
            return response.status
    except HTTPError as error:
        error.close()
        return error.code


@contextmanager
def dashboard(real_home):
    """A page on the tab, which must raise no script error and load nothing from elsewhere."""
    chromium, port, hermes = require("chromium"), free_port(), real_home.hermes
    address, errors = f"http://127.0.0.1:{port}", []
    server = serving(
        [hermes.executable, "dashboard", "--no-open", "--port", port],
        env=hermes.env | {"HERMES_DASHBOARD_SESSION_TOKEN": TOKEN},
        log=hermes.scratch / "dashboard.log",
        ready=lambda: get(address),
    )
    with server, sync_playwright() as playwright:
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(executable_path=chromium, args=[offline])
        page = browser.new_page(base_url=address, viewport={"width": 1440, "height": 1180})
        page.on("pageerror", lambda error: errors.append(error))
        expect.set_options(timeout=60_000)
        page.goto("/ark")
        yield page, f"{address}/api/plugins/ark"
        browser.close()
    assert not errors


def press(place, name):
    place.get_by_role("button", name=name, exact=True).first.click()


def picture(page, name):
    """In Hermes's dark and light themes."""
    if folder := os.environ.get("ARK_TEST_SCREENSHOTS"):
        expect(page.locator(".ark-detail .ark-bar")).to_have_count(0)
        for suffix, label in (("-light", "Nous Blue"), ("", "Hermes Teal")):
            page.get_by_label("Switch theme").first.dispatch_event("click")
            page.get_by_role("option", include_hidden=True).filter(
                has_text=label
            ).first.dispatch_event("click")
            page.mouse.move(0, 0)
            page.wait_for_timeout(700)
            page.screenshot(path=Path(folder, f"{name}{suffix}.png"))


def see_notices(page):
    """The overview gains two notices on its way to the page, one of them about an addition."""
    removal = {"id": "a1", "time": "2026-01-01T00:00:00Z", "restore": "config", "command": "ark"}
    notices = [removal | {"message": "A key went"}, removal | {"message": HOSTILE[0]}]
    notices[1] |= {"id": "b2", "restore": ""}

    def with_notices(route):
        answer = route.fetch().json()
        answer["status"]["notices"] = notices
        route.fulfill(json=answer)

    def dismiss(route):
        notices[:] = [n for n in notices if n["id"] != route.request.post_data_json["alert"]]
        route.fulfill(json={})

    page.route("**/ark/overview*", with_notices)
    page.route("**/ark/dismiss", dismiss)
    page.reload()
    rows = page.locator(".ark-notice")
    expect(rows.last).to_contain_text("<img src=x")
    expect(rows.first.get_by_role("button")).to_have_count(2)
    expect(rows.last.get_by_role("button")).to_have_count(1)
    picture(page, "notices")
    press(rows.last, "Dismiss")
    expect(rows).to_have_count(1)
    page.unroute_all(behavior="wait")


def live_through_a_week(home):
    with Machine() as machine:
        for step, hours in enumerate((160, 131, 108, 80, 52, 27, 5)):
            write_memory(home, FACTS[: step + 2])
            if step % 2:
                write_skill(home, ("frost-alerts", "seed-planner", "harvest-log")[step // 2])
            (home / "cache/documents").mkdir(parents=True, exist_ok=True)
            (home / f"cache/documents/plan-{step}.pdf").write_bytes(os.urandom(300_000))
            label = "before-upgrade" if step == 4 else None
            backup(machine, BackupOptions(label=label, time=time.time() - hours * 3600))


def test_a_user_goes_from_the_alert_to_restored_memory(real_home, ark, scratch, bucket):
    if not (packages_of(real_home.venv) / "hermes_cli/web_dist").is_dir():
        pytest.skip("this build of Hermes has no web bundle")
    home = real_home.path
    install(ark, home)
    # Stands for a slow disk, for as long as `gate` exists.
    gate, link = scratch.user / "gate", json.loads((home / "plugins/ark/link.json").read_text())
    progress = '{"progress": {"stage": "Reading", "done_bytes": 4000000, "total_bytes": 10000000}}'
    wait = f"""while [ "$1" = backup -a -e "{gate}" ]; do echo '{progress}' >&2; sleep 0.1; done"""
    slow = program(scratch.user / "slow", f'{wait}\nexec "{sys.executable}" -m ark "$@"')
    (home / "plugins/ark/link.json").write_text(json.dumps(link | {"command": [str(slow)]}))

    with dashboard(real_home) as (page, api):
        tab, dialog = page.locator(".ark"), page.get_by_role("dialog")
        job = tab.get_by_role("status")
        expect(tab).to_contain_text("No backups yet")
        picture(page, "empty")
        assert get(f"{api}/overview", token="") == 401
        assert get(f"{api}/restore", token="wrong", body={"piece": "all"}) == 401
        assert get(f"{api}/overview?profile=../x") == 400

        live_through_a_week(home)
        gate.touch()
        press(tab, "Back up now")
        expect(job).to_contain_text("4.0 MB of 10.0 MB")
        page.reload()
        expect(job.get_by_role("progressbar")).to_have_attribute("aria-valuenow", "40")
        picture(page, "progress")
        gate.unlink()
        expect(job).to_contain_text(re.compile("Backed up|Nothing changed"))
        expect(tab.get_by_role("heading", name="Protected")).to_be_visible()
        see_notices(page)

        ark("remote", "add", "cloud", bucket.url, env=bucket.env)
        ark("push")
        page.reload()
        expect(tab).to_contain_text("Backed up, with a copy off this machine")
        for key in list(bucket.keys()):
            bucket.remove(key)
        ark("push", code=3)
        page.reload()
        expect(tab.locator(".ark-facts")).to_contain_text("Failing")
        expect(tab.locator(".ark-hero")).to_contain_text("no copy is leaving it")
        expect(tab).not_to_contain_text("with a copy off this machine")
        picture(page, "failing")
        ark("remote", "remove", "cloud")

        write_memory(home, FACTS[4:])
        (home / "SOUL.md").write_text(
            (home / "SOUL.md").read_text() + "\nAnswer in metric units.\n"
        )
        ark("backup", "--checkpoint")
        page.reload()
        alert = tab.get_by_role("article")
        expect(alert).to_contain_text("4 memory entries are gone")
        expect(tab.locator(".ark-detail")).to_contain_text(ENTRIES[2])
        expect(tab.locator(".ark-detail pre").last).to_contain_text("+Answer in metric units.")
        expect(tab.get_by_role("img", name="Memory entries: from 4 to 6")).to_be_visible()
        picture(page, "dashboard")

        press(alert, "Restore…")
        expect(dialog).to_contain_text("Brings back: 4 memory entries")
        picture(page, "preview")
        assert read_memory(home) == set(FACTS[4:])
        press(dialog, "Restore")
        expect(job).to_contain_text("Restored 4 memory entries")
        expect(alert).to_have_count(0)
        expect(tab.get_by_role("img", name="Memory entries: from 4 to 10")).to_be_visible()
        assert read_memory(home) == set(FACTS)
        picture(page, "restored")

        press(job, "Undo")
        press(dialog, "Undo restore")
        expect(job).to_contain_text("undone")
        assert read_memory(home) == set(FACTS[4:])
        press(alert, "Dismiss")
        press(alert, "Yes, dismiss")
        expect(alert).to_have_count(0)

        press(tab.locator(".ark-lost li", has_text="heron"), "Bring back…")
        press(dialog, "Restore")
        expect(job).to_contain_text("Restored 1 memory entry")
        assert read_memory(home) == {*FACTS[4:], ENTRIES[2]}

        work = home / "profiles/work"
        write_memory(work, HOSTILE)
        ark("backup", "--checkpoint", "--label", "<b id=attacked>bold</b>")
        write_memory(work, [])
        ark("backup", "--checkpoint")
        page.set_viewport_size({"width": 390, "height": 2000})
        page.goto("/ark?profile=work")
        expect(tab.locator(".ark-detail")).to_contain_text("<img src=x")
        picture(page, "phone")
        press(alert, "Restore…")
        expect(dialog).to_contain_text("<img src=x")
        assert tab.locator("img, b, a").count() == 0 and not page.evaluate("window.attacked")
        assert not set(tab.text_content()) & set("\x1b\u202e")
        assert tab.evaluate("tab => tab.scrollWidth <= tab.clientWidth")

        page.set_viewport_size({"width": 1440, "height": 600})
        shutil.move(scratch.ark_dir / "repository", scratch.user / "unplugged")
        page.reload()
        expect(tab).to_contain_text("has vanished")
        picture(page, "vanished")
        slow.unlink()
        page.reload()
        expect(tab.get_by_role("alert")).to_contain_text("ark plugin install")
        picture(page, "error")


def test_the_routes_answer_from_the_plugin_host(newer_home, ark):
    install(ark, newer_home.path)
    with (newer_home / "config.yaml").open("a") as config:
        config.write("  isolation: host\n")
    port, hermes = free_port(), newer_home.hermes
    api = f"http://127.0.0.1:{port}/api/plugins/ark"
    with serving(
        [hermes.executable, "serve", "--port", port],
        env=hermes.env | {"HERMES_DASHBOARD_SESSION_TOKEN": TOKEN},
        log=hermes.scratch / "serve.log",
        ready=lambda: get(api, token=""),
        grace_seconds=10,
    ):
        assert get(f"{api}/overview", token="") == 401
        assert get(f"{api}/overview?profile=work") == 200
        assert get(f"{api}/overview?profile=../x") == 400
