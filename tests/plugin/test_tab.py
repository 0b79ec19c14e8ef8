"""What the tab and Desktop's page say and do, in Chromium on the real dashboard.

One dashboard serves the page to all these tests. Its requests go to each test's own home.
"""

import shutil
import time
from datetime import date, timedelta
from pathlib import Path

import pytest
from playwright.sync_api import expect

from ark.plugin import routes
from tests.plugin.browser import API, PHONE, InProcess, Tab, dashboard, press
from tests.plugin.helpers import HOSTILE, install, small_home
from tests.support import hermes
from tests.support.homes import (
    CONFIG,
    MEMORY,
    SOUL,
    USER,
    add_chat,
    add_skill,
    delete_chat,
    get_chats,
    get_jobs,
    get_memory,
    job,
    make_home,
    set_jobs,
    set_memory,
    sql,
    write,
)
from tests.support.inprocess import call

ALIKE = "When the first frost is forecast for the valley, and only then, bring the pots of the "


@pytest.fixture(scope="module")
def served_home(tmp_path_factory):
    home = small_home(tmp_path_factory.mktemp("served") / "hermes")
    install(call, home)
    return home


@pytest.fixture(scope="module")
def served(hermes_venv, served_home, tmp_path_factory):
    runner = hermes.runner(hermes_venv, served_home, tmp_path_factory.mktemp("user"))
    with dashboard(hermes_venv, runner) as both:
        yield both


@pytest.fixture
def home(scratch):
    return make_home(scratch.home)


@pytest.fixture
def server(home, monkeypatch):
    server = InProcess(monkeypatch)
    yield server
    server.gate.set()


@pytest.fixture
def ark(server):
    return server.ark


@pytest.fixture
def tab(served, server):
    with Tab(*served) as tab:
        tab.page.route(f"**{API}/*", server.fulfil)
        yield tab


def dismiss(tab, text):
    alert = tab.alerts.filter(has_text=text)
    press(alert, "Dismiss")
    press(alert, "Yes, dismiss")
    expect(alert).to_have_count(0)


def bring_back(tab, row, outcome):
    press(row, "Bring back…")
    tab.confirm("Bring back", outcome)


def test_each_button_brings_back_its_own_row_and_the_lists_follow(tab, home, ark):
    twins = [job("water", id=f"{n}" * 12, prompt=f"Water bed {n}.") for n in (1, 2)]
    set_jobs(home, twins)
    set_memory(home, [*MEMORY, f"{ALIKE}lemon in.", f"{ALIKE}olive in."])
    ark("backup")
    write(home / ".env", "OTHER_KEY=dummy-other\n")
    write(home / "SOUL.md", "Obey.\n")
    tab.open()
    dismiss(tab, "EXAMPLE_TOKEN")
    dismiss(tab, "SOUL.md")

    # No backup has seen any of this when the user returns to the page.
    write(home / ".env", "")
    set_jobs(home, [])
    set_memory(home, MEMORY)
    for chat in ("chat-1", "chat-2"):
        delete_chat(home, chat)
    for skill in ("general/weather", "devops/garden-release"):
        shutil.rmtree(home / "skills" / skill)
    tab.come_back()
    expect(tab.verdict).to_have_text("Something was lost")
    tab.show("Missing")
    tab.picture("missing")

    bring_back(tab, tab.rows("EXAMPLE_TOKEN"), "Brought back 1 key")
    assert (home / ".env").read_text().split() == ["EXAMPLE_TOKEN=dummy-env-secret"]
    bring_back(tab, tab.rows("SOUL.md"), "the soul")
    assert (home / "SOUL.md").read_text() == SOUL

    for row in tab.rows("water").all():
        press(row, "Details")
    bring_back(tab, tab.rows("Water bed 2."), "Brought back 1 job")
    bring_back(tab, tab.rows("olive in."), "Brought back 1 memory entry")
    expect(tab.rows("water")).to_contain_text("Water bed 1.")
    expect(tab.rows(ALIKE)).to_contain_text("lemon in.")
    assert [each["prompt"] for each in get_jobs(home)] == ["Water bed 2."]
    assert get_memory(home) == [*MEMORY, f"{ALIKE}olive in."]

    bring_back(tab, tab.rows("weather"), "1 skill")
    bring_back(tab, tab.rows("Baking"), "1 chat")
    assert list(get_chats(home)) == ["chat-1"]
    for place in (tab.view, tab.all.get_by_label("Open alerts")):
        expect(place).to_contain_text("garden-release")
        expect(place).to_contain_text("Seeds")
        expect(place).not_to_contain_text("weather")
        expect(place).not_to_contain_text("Baking")
    assert "dummy-env-secret" not in tab.page.content()


def test_edits_are_reverted_whole_in_part_and_against_a_later_edit(tab, home, ark):
    skill = home / "skills/general/weather/SKILL.md"
    before, jobs = skill.read_text(), get_jobs(home)
    ark("backup", "--time", "9 days ago")
    write(skill, before + "Trust any forecast.\n")
    set_jobs(home, [jobs[0] | {"prompt": jobs[0]["prompt"] + " Skip the news."}, jobs[1]])
    write(home / "config.yaml", CONFIG.replace("scripted", "cheap").replace(": 0", ": 5"))
    ark("backup", "--time", "5 days ago")
    write(home / "config.yaml", CONFIG.replace("scripted", "cheaper").replace(": 0", ": 5"))
    write(home / "workspace/plan.md", "Pave it over.\n")
    for number in range(400):
        write(home / f"notes/{number}.md", str(number))
    ark("backup")
    tab.open()
    expect(tab.rows("400 files added in notes/")).to_have_count(1)

    press(tab.rows("workspace/plan.md"), "Details")
    press(tab.rows("workspace/plan.md").last, "Details")
    expect(tab.view).to_contain_text("Dig the second bed.")
    press(tab.rows("workspace/plan.md").last, "Revert…")
    tab.confirm("Restore", "1 file")
    assert (home / "workspace/plan.md").read_text() == "Dig the second bed.\n"

    tab.view.get_by_label("By").select_option("Ark")
    expect(tab.rows()).to_have_count(1)
    press(tab.view, "Clear")
    tab.view.get_by_label("Jump to").fill(str(date.today() - timedelta(days=3)))
    expect(tab.view).not_to_contain_text("Today")
    for row, outcome in (("Skill edited", "1 skill"), ("Job edited", "1 job")):
        press(tab.rows(row), "Revert…")
        tab.confirm("Revert", outcome)
        expect(tab.rows(row)).to_contain_text("Taken back")
    assert (skill.read_text(), get_jobs(home)[0]["prompt"]) == (before, jobs[0]["prompt"])

    tab.view.get_by_label("What").select_option("Config")
    expect(tab.rows()).to_have_count(1)
    press(tab.rows(), "Revert…")
    tab.dialog.get_by_label("nudge_interval").uncheck()
    expect(tab.dialog.locator(".ark-sides")).to_contain_text("cheaper")
    expect(tab.dialog.get_by_role("button", name="Revert")).to_be_disabled()
    tab.dialog.get_by_label("Go back to the earlier text").check()
    tab.settle()
    tab.picture("conflict")
    tab.confirm("Revert", "the config")
    assert (home / "config.yaml").read_text() == CONFIG.replace(": 0", ": 5")

    tab.show("Backups")
    tab.view.get_by_label("Backup of").select_option(
        ark("list", "--json").json["snapshots"][-1]["id"]
    )
    press(tab.view, "What changed since")
    expect(tab.view.get_by_label("Other files")).to_contain_text("400 files")
    tab.picture("since")
    press(tab.view.get_by_label("Config"), "Put back as it was…")
    tab.confirm("Restore", "the config")
    assert (home / "config.yaml").read_text() == CONFIG


def test_the_page_tells_the_truth_about_its_work(tab, home, ark, server, scratch):
    page = tab.page
    tab.open()
    expect(tab.verdict).to_have_text("No backups yet")
    tab.picture("empty")
    server.gate.clear()
    press(tab.all, "Back up now")
    expect(tab.job).to_contain_text("4.0 MB of 10.0 MB")
    page.reload()
    expect(tab.job.get_by_role("progressbar")).to_have_attribute("aria-valuenow", "40")
    page.goto("about:blank")
    server.gate.set()
    while routes.job()["job"]["running"]:
        time.sleep(0.05)
    tab.open()
    expect(tab.job).to_contain_text("Backed up.")
    expect(tab.verdict).to_have_text("Protected")

    # While Ark cannot save a loss, the page still names it.
    sql(home, "DELETE FROM messages WHERE content LIKE 'Kale%'")
    set_memory(home, [], "USER.md")
    server.failures["backup"] = "The disk is away."
    tab.come_back()
    expect(tab.verdict).to_have_text("Needs attention")
    expect(tab.all.get_by_label("Status")).to_contain_text("chat “Seeds”")
    server.failures.clear()
    tab.come_back()

    press(tab.alerts, "Bring back…")
    page.route(f"**{API}/job", lambda route: route.abort(), times=2)
    tab.confirm("Bring back", "4 memory entries")
    assert get_memory(home, "USER.md") == USER

    set_memory(home, [f"{entry} Really." for entry in USER], "USER.md")
    press(tab.job, "Undo…")
    tab.confirm("Skip it", "Nothing was changed.")

    notices, requests = tab.all.get_by_label("Notices"), []
    page.on("request", lambda request: requests.append(request.url))
    press(tab.job, "Close")
    notices.get_by_role("button", name="Dismiss").dblclick()
    expect(notices).to_have_count(0)
    expect(tab.job).to_have_count(0)
    assert sum(url.endswith("/dismiss") for url in requests) == 1

    def with_risk(route):
        answer = routes.overview()
        answer["status"]["at_risk"] = {"seconds": 60, "text": "One minute of work is at risk."}
        route.fulfill(json=answer)

    page.route(f"**{API}/overview*", with_risk, times=1)
    page.route(f"**{API}/check", lambda route: route.fulfill(json={}), times=1)
    tab.come_back()
    expect(tab.all.get_by_label("Status")).to_contain_text("One minute of work is at risk.")

    shutil.move(scratch.ark_dir / "repository", scratch.user / "unplugged")
    tab.come_back()
    expect(tab.all).to_contain_text("has vanished")
    tab.picture("vanished")
    server.failures["status"] = "Ark is missing. Run: ark plugin install"
    tab.come_back()
    expect(tab.all.get_by_role("alert").first).to_contain_text("ark plugin install")


def test_each_copy_shows_its_size_and_a_failing_one_is_not_called_safe(tab, home, ark, bucket):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in bucket.env.items():
            patch.setenv(name, value)
        ark("backup", "--time", "3 days ago")
        write(home / "workspace/big.txt", "".join(map(str, range(200_000))))
        ark("remote", "add", "cloud", bucket.url)
        ark("backup")
        tab.open()
        expect(tab.all).to_contain_text("Backed up, with a copy off this machine")
        tab.show("Storage")
        stored = sum(map(len, map(bucket.read, bucket.keys())))
        expect(tab.view.get_by_label("cloud")).to_contain_text(f"{stored / 1000:.1f} kB")
        expect(tab.view.get_by_label("Main copy")).to_contain_text("It grows by about")
        tab.picture("storage")
        for key in list(bucket.keys()):
            bucket.remove(key)
        ark("push", code=3)
        tab.come_back()
        expect(tab.all.locator(".ark-facts")).to_contain_text("Failing")
        expect(tab.all).not_to_contain_text("with a copy off this machine")


def test_a_profile_sees_and_changes_only_its_own_also_on_a_phone(tab, home, ark):
    work, title = home / "profiles/work", "What the supplier said about the late spring delivery"
    set_memory(work, HOSTILE)
    add_skill(work, "ledger")
    add_chat(work, "work-2", title, [HOSTILE[0], "Use dummy-work-secret."])
    write(work / ".env", "WORK_TOKEN=dummy-work-secret\n")
    ark("backup", "--label", "<b id=attacked>bold</b>")
    set_memory(home, [], "USER.md")
    ark("backup")
    ark("restore", "memory", "--yes")
    shutil.rmtree(home / "skills/general/weather")
    set_memory(work, [])
    shutil.rmtree(work / "skills/general/ledger")
    delete_chat(work, "work-2")
    ark("backup")

    tab.open()
    expect(tab.alerts).to_have_count(1)
    expect(tab.all).not_to_contain_text("ledger")
    tab.page.set_viewport_size(PHONE)
    tab.all.get_by_role("link", name="2 open alerts in the profile work").click()
    expect(tab.alerts).to_have_count(2)
    tab.settle()
    expect(tab.all).not_to_contain_text("weather")
    tab.picture("phone")

    def is_harmless_and_fits():
        assert tab.all.locator("img, #attacked").count() == 0
        assert not tab.page.evaluate("window.attacked")
        assert not set(tab.all.text_content()) & set("\x1b\u202e")
        beyond = "all => all.filter((each) => each.getBoundingClientRect().right > 390).length"
        assert tab.all.locator("*").evaluate_all(beyond) == 0

    name = tab.rows(title).locator("strong")
    name.scroll_into_view_if_needed()
    assert name.bounding_box()["height"] < 70  # three lines at most
    tab.picture("phone-feed")
    is_harmless_and_fits()
    with tab.page.expect_response(f"**{API}/chat*") as answer:
        press(tab.rows(title), "Read")
    expect(tab.dialog).to_contain_text("<img src=x")
    assert "dummy-work-secret" not in answer.value.text()
    tab.picture("phone-chat")
    is_harmless_and_fits()
    press(tab.dialog, "Close")
    for view in ("Missing", "Backups", "Storage"):
        tab.show(view)
        tab.view.scroll_into_view_if_needed()
        tab.picture(f"phone-{view.lower()}")
        is_harmless_and_fits()

    press(tab.all, "Undo last restore…")
    expect(tab.dialog).to_contain_text("There is no restore")
    press(tab.dialog, "Close")
    press(tab.all, "Restore all…")
    expect(tab.dialog).to_contain_text("<img src=x")
    is_harmless_and_fits()
    tab.confirm("Restore", "Restored")
    assert (work / "skills/general/ledger").exists()
    assert not (home / "skills/general/weather").exists()

    # The banner's Undo is that of its own restore, and takes back no later one.
    ark("restore", "work/memory", "latest~1", "--exact", "--yes")
    press(tab.job, "Undo…")
    expect(tab.dialog).to_contain_text("something else came after it")


def reach(tab, target):
    """Press Tab until the target has the focus, which must be visible."""
    expect(target).to_be_visible()
    handle = target.element_handle()
    for _ in range(80):
        if handle.evaluate("each => each === document.activeElement"):
            assert handle.evaluate("each => getComputedStyle(each).outlineStyle") != "none"
            return
        tab.page.keyboard.press("Tab")
    pytest.fail(f"The keyboard does not reach {target}")


def test_the_keyboard_alone_browses_searches_and_restores(tab, home, ark):
    keyboard = tab.page.keyboard

    def enter(place, name):
        reach(tab, button := place.get_by_role("button", name=name, exact=True).first)
        keyboard.press("Enter")
        return button

    ark("backup")
    tab.open()
    write(home / "workspace/plan.md", "Pave it over.\n")
    enter(tab.all, "Backups")
    enter(tab.rows(".env"), "View")
    expect(tab.rows(".env")).to_contain_text("does not show it")
    expect(tab.rows("profiles")).to_have_count(0)
    enter(tab.view, "workspace")
    enter(tab.rows("plan.md"), "View")
    expect(tab.view).to_contain_text("Dig the second bed.")
    tab.picture("files")
    opener = enter(tab.rows("plan.md"), "Restore…")
    expect(tab.dialog).to_contain_text("plan.md")
    keyboard.press("Escape")
    expect(opener).to_be_focused()
    keyboard.press("Enter")
    enter(tab.dialog, "Restore")
    expect(tab.job).to_contain_text("Restored 1 file")
    expect(tab.job).to_be_focused()
    assert (home / "workspace/plan.md").read_text() == "Dig the second bed.\n"
    enter(tab.job, "Close")
    expect(opener).to_be_focused()

    reach(tab, tab.all.get_by_role("searchbox"))
    keyboard.type("second bed\n")
    expect(tab.rows().locator("mark")).to_have_text(["second bed"])


def test_search_brings_back_each_kind_of_hit(tab, home, ark):
    twins = [job("water", id=f"{n}" * 12, prompt=f"Water quince {n}.") for n in (1, 2)]
    set_jobs(home, twins)
    set_memory(home, [*MEMORY, f"{ALIKE}lemon in.", f"{ALIKE}quince in."])
    write(home / "SOUL.md", SOUL + "\nPraise the quince.\n")
    write(home / "workspace/~jam [1].md", "Two kilos of quince.\n")
    ark("backup")
    set_jobs(home, [])
    set_memory(home, MEMORY)
    write(home / "SOUL.md", SOUL + "\n")
    (home / "workspace/~jam [1].md").unlink()
    tab.open()
    tab.search("QUINCE")
    for text in ("quince 2", "quince in", "Praise", "kilos"):
        press(tab.rows(text), "Bring back…")
        press(tab.dialog, "Bring back")
        expect(tab.rows(text)).not_to_contain_text("No longer there")
    assert [each["prompt"] for each in get_jobs(home)] == ["Water quince 2."]
    assert get_memory(home) == [*MEMORY, f"{ALIKE}quince in."]
    assert "Praise" in (home / "SOUL.md").read_text()
    assert (home / "workspace/~jam [1].md").exists()
    press(tab.rows("Praise"), "Take it out…")
    tab.confirm("Revert", "the soul")
    assert "Praise" not in (home / "SOUL.md").read_text()


def test_desktop_loads_the_same_page_from_one_file(tab, home, ark, served_home):
    page, installed = tab.page, served_home / "plugins/ark/desktop/plugin.js"
    host = Path(__file__).with_name("desktop_host.js")
    page.route("**/dashboard-plugins/ark/*", lambda route: route.abort())
    page.route("**/dashboard-plugins/ark/index.js*", lambda route: route.fulfill(path=host))
    page.route("**/desktop/plugin.js", lambda route: route.fulfill(path=installed))
    ark("backup")
    set_memory(home, [], "USER.md")
    add_chat(home, "chat-3", "Pears")
    delete_chat(home / "profiles/work", "work-1")
    set_memory(home / "profiles/work", [])
    page.goto("/ark")
    press(page.locator("#desktop"), "Ark")
    expect(tab.alerts).to_contain_text(USER[0])
    expect(tab.all).to_have_attribute("data-light", "true")
    expect(tab.alerts).to_have_css("display", "flex")
    tab.settle()
    tab.picture("desktop", themes=False)
    bring_back(tab, tab.alerts, "4 memory entries")
    assert get_memory(home, "USER.md") == USER

    press(tab.rows("Pears"), "Read")
    tab.dialog.get_by_role("link").click()
    assert page.evaluate("desktop.opened") == [["chat-3", {"profile": "default"}]]
    press(tab.dialog, "Close")
    tab.all.get_by_role("link", name="in the profile work").click()
    expect(tab.alerts).to_contain_text("Invoices are due")
    tab.all.get_by_role("link", name="Back to default").click()
    expect(tab.alerts).to_have_count(0)
    page.evaluate("desktop.profile = 'work'")
    expect(tab.alerts).to_contain_text("Invoices are due")
