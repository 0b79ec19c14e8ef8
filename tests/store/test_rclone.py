"""The stores on rclone: their logins, their child, and what they say when a server fails."""

import json
import os
import re
import shlex
import shutil
import subprocess
import time
from email.utils import formatdate
from http.client import HTTPConnection
from pathlib import Path

import psutil
import pytest
from msgspec.structs import replace

from ark.errors import (
    CapReached,
    Forbidden,
    Missing,
    NoRepository,
    ReadDenied,
    StoreError,
    StoreFull,
    Unreachable,
    Unserved,
)
from ark.store.base import Location
from ark.store.registry import backend, open_store, sweep
from tests.faults.faulty import SOAK
from tests.support import homes
from tests.support.file_servers import PASSWORD, RUNNERS, USER, key_pair
from tests.support.fronts import relay, webdav_front
from tests.support.inprocess import call
from tests.support.programs import free_port, require, serving


@pytest.fixture
def path():
    return os.urandom(4).hex()


def made(location):
    """A store without retries, so that each failure shows at once."""
    store = backend(location).open()
    store.create()
    return store


def failure(call, *arguments):
    with pytest.raises(StoreError) as caught:
        call(*arguments)
    assert PASSWORD not in str(caught.value)
    return caught.value


def rclones(parent=None):
    children = psutil.Process(parent).children()
    return [c for c in children if c.status() != psutil.STATUS_ZOMBIE and "--rc" in c.cmdline()]


def test_an_unknown_host_key_is_refused_until_the_named_command_has_saved_it(
    file_server, scratch, path
):
    server, ssh = file_server("sshd"), scratch.user / ".ssh"
    (ssh / "known_hosts").unlink()
    error = failure(made, server.location(path))
    assert type(error) is StoreError and "not known yet" in str(error)

    _, *words = shlex.split(re.search("`(.*?)`", str(error))[1])
    options = [f"UserKnownHostsFile={ssh}/known_hosts", "StrictHostKeyChecking=accept-new"]
    options += ["HashKnownHosts=yes", f"IdentityFile={ssh}/id_ed25519"]
    sftp = Path(require("sshd")).with_name("sftp")
    command = [sftp, "-F", os.devnull, *(f"-o{option}" for option in options), *words]
    subprocess.run(command, input=b"", check=True, capture_output=True)
    assert made(server.location(path)).list() == []


def test_a_changed_host_key_gets_no_login(file_server, scratch, path):
    server = file_server("sshd")
    line = f"[127.0.0.1]:{server.port} {key_pair('ecdsa')[1]}\n"
    (scratch.user / ".ssh/known_hosts").write_text(line)
    logins = (server.folder / "log").read_text().count("Accepted")
    assert "may be posing" in str(failure(made, server.location(path)))
    assert (server.folder / "log").read_text().count("Accepted") == logins


def test_each_key_is_tried_and_an_agent_is_said_not_to_serve_the_schedule(
    file_server, scratch, path, monkeypatch
):
    server, ssh = file_server("sshd"), scratch.user / ".ssh"
    location = server.location(path)
    (ssh / "id_ed25519").rename(ssh / "id_rsa")
    (ssh / "id_ed25519").write_bytes(key_pair()[0])
    (ssh / "id_ecdsa").write_text("no key")
    assert backend(location).cautions() == []

    (ssh / "id_rsa").rename(ssh / "other")
    error = failure(made, location)
    assert type(error) is Forbidden and "ssh-copy-id" in str(error)

    tools, socket = Path(require("sshd")).parent, server.folder / f"agent-{path}"
    monkeypatch.setenv("SSH_AUTH_SOCK", str(socket))
    agent = [tools / "ssh-agent", "-D", "-a", socket]
    with serving(agent, env={}, log=scratch.user / "agent.log", ready=socket.stat):
        subprocess.run([tools / "ssh-add", ssh / "other"], check=True, capture_output=True)
        assert "scheduled backups have no agent" in backend(location).cautions()[0]


@pytest.mark.parametrize("kind", ["sftp", "webdav"])
def test_a_wrong_password_is_forbidden_and_a_closed_port_unreachable(file_server, path, kind):
    server = file_server(kind)
    error = failure(backend(replace(server.location(path), password="wrong")).open().list)
    assert type(error) is Forbidden and "ARK_STORAGE_PASSWORD" in str(error)
    assert type(failure(backend(server.location(path, free_port())).open().list)) is Unreachable


def test_a_path_may_start_in_the_users_home(file_server, path):
    server = file_server("sftp")
    made(server.location(f"~/{path}")).put("packs/a", b"x")
    assert (server.data / path / "packs/a").read_bytes() == b"x"


def test_a_certificate_is_checked_whatever_rclones_variables_say(file_server, path, monkeypatch):
    server = file_server("webdav")
    monkeypatch.delenv("RCLONE_CA_CERT")
    monkeypatch.setenv("RCLONE_NO_CHECK_CERTIFICATE", "true")
    assert "set RCLONE_CA_CERT" in str(failure(made, server.location(path)))


def test_the_child_keeps_its_secrets_and_ends_with_its_store(file_server, path, monkeypatch):
    server = file_server("sftp")
    for name in ("RCLONE_RC_NO_AUTH", "RCLONE_DRY_RUN"):
        monkeypatch.setenv(name, "true")
    monkeypatch.setenv("RCLONE_EXCLUDE", "*")
    monkeypatch.setenv("ARK_PASSPHRASE", "dummy passphrase")
    before, store = rclones(), made(server.location(path))
    store.put("packs/a", b"x")
    assert [stat.name for stat in open_store(server.location(path)).list()] == ["packs/a"]

    (child,) = set(rclones()) - set(before)
    assert {PASSWORD, "dummy passphrase"}.isdisjoint(child.environ().values())
    for secret in (PASSWORD, child.environ()["RCLONE_RC_PASS"]):
        assert secret not in " ".join(child.cmdline())
    (place,) = [each.laddr for each in child.net_connections() if each.status == "LISTEN"]
    assert place.ip == "127.0.0.1"
    for verb, page in [("POST", "/config/dump"), ("POST", "/core/quit"), ("GET", "/")]:
        line = HTTPConnection(*place)
        line.request(verb, page)
        assert line.getresponse().status == 401
        line.close()

    child.kill()
    while child.status() != psutil.STATUS_ZOMBIE:
        time.sleep(0.01)
    assert open_store(server.location(path)).get("packs/a") == b"x"
    del store
    assert set(rclones()) <= set(before)


@pytest.mark.parametrize("kind", RUNNERS if SOAK else ["sshd"])
def test_a_killed_put_leaves_no_child_no_object_and_after_a_day_no_file(
    file_server, ark, scratch, path, kind, monkeypatch
):
    server = file_server(kind)
    homes.make_home(scratch.home, profile=False)
    homes.write(scratch.home / "workspace/large", os.urandom(6_000_000))
    call("backup")
    with relay(server) as front:
        server.admit(monkeypatch, front.port)
        call("remote", "add", "nas", server.url(path, front.port))
        front.budget, front.stalls = 4_000_000, True
        with ark.start("push") as push:
            assert front.is_spent.wait(120)
            (child,) = rclones(push.pid)
            push.kill()
        deadline = time.monotonic() + 60
        while child.is_running() and child.status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline
            time.sleep(0.02)

    store, packs = open_store(server.location(path)), server.data / path / "packs"
    assert all(stat.size < 1_000_000 for stat in store.list())
    leftovers = list(packs.glob(".ark-tmp-*"))
    assert leftovers or kind == "webdav"  # That server removes a broken upload by itself.
    assert sweep(store) == 0
    for leftover in leftovers:
        os.utime(leftover, (time.time() - 90_000,) * 2)
    server.notice_changes()
    assert sweep(store) == len(leftovers) and not list(packs.glob(".ark-tmp-*"))


@pytest.mark.parametrize("kind", RUNNERS if SOAK else ["sshd"])
def test_a_connection_that_breaks_is_unreachable_and_never_a_short_answer(
    file_server, path, kind, monkeypatch
):
    server, data = file_server(kind), os.urandom(2_000_000)
    with relay(server) as front:
        server.admit(monkeypatch, front.port)
        store = made(server.location(path, front.port))
        store.put("packs/a", data)
        for budget, request in [
            (1_000_000, lambda: store.put("packs/b", data)),
            (1_000_000, lambda: store.get("packs/a")),
            (1_000_000, lambda: store.get("packs/a", 5, 1_500_000)),
            *((0, each) for each in (store.list, store.now, lambda: store.stat("packs/a"))),
            (0, lambda: store.delete("packs/a")),
        ]:
            front.budget = budget
            assert type(failure(request)) is Unreachable
            front.budget = None
            assert [stat.name for stat in open_store(server.location(path, front.port)).list()] == [
                "packs/a"
            ]


def test_a_missing_or_broken_rclone_gets_the_next_step(scratch, tmp_path, monkeypatch):
    homes.make_home(scratch.home, profile=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    command = "remote", "add", "cloud", "rclone:drive:ark"
    assert "apt install rclone" in call(*command, code=1).stderr
    homes.write(tmp_path / "rclone", "#!/bin/sh\necho unknown flag >&2; exit 1\n", 0o755)
    said = call(*command, code=1).stderr
    assert "1.60 or later" in said and "unknown flag" in said
    assert call("remote", "list", "--json").json["remotes"] == []


def test_what_a_server_forbids_is_never_missing_or_empty(file_server, path):
    server = file_server("sshd")
    store, packs = made(server.location(path)), server.data / path / "packs"
    store.put("packs/a", b"x")
    (packs / "a").chmod(0)
    assert type(failure(store.get, "packs/a")) is ReadDenied
    assert type(failure(store.get, "packs/b")) is Missing
    try:
        packs.chmod(0o500)
        assert type(failure(store.put, "packs/b", bytes(16 << 20))) is Forbidden
        assert type(failure(store.delete, "packs/a")) is Forbidden
        packs.chmod(0)
        for request in (store.list, lambda: store.list("packs"), lambda: store.get("packs/b")):
            assert type(failure(request)) is Forbidden
    finally:
        packs.chmod(0o700)
    assert "a file is in the way" in str(failure(made, server.location(f"{path}/packs/a")))


def test_a_folder_that_rclone_lists_as_empty_for_want_of_rights_is_forbidden(
    file_server, path, tmp_path, monkeypatch
):
    server = file_server("sshd")
    if os.getuid() == 0:  # Modes do not bind root, so rclone runs as the server's user.
        line = f'setpriv --reuid={server.user} {shlex.quote(shutil.which("rclone"))} "$@"'
        homes.write(tmp_path / "rclone", f"#!/bin/sh\nexec {line}\n", 0o755)
        monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("RCLONE_CONFIG", "")
    monkeypatch.setenv("RCLONE_CONFIG_DISK_TYPE", "local")
    store = made(Location(url=f"rclone:disk:{server.data}/{path}"))
    store.put("packs/a", b"x")
    (packs := server.data / path / "packs").chmod(0)
    try:
        assert type(failure(backend(Location(url=store.url)).open().list)) is Forbidden
    finally:
        packs.chmod(0o700)


def test_a_full_server_is_named_and_can_still_tell_the_time(file_server, path):
    server = file_server("sshd")
    (disk := server.data / path).mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=1m,mode=777", "none", disk]
    if not SOAK or os.getuid() or subprocess.run(mount).returncode:
        pytest.skip("scripts/soak runs it, where root may mount a small disk")
    try:
        store = made(server.location(f"{path}/ark"))
        assert type(failure(store.put, "packs/a", bytes(3 << 20))) is StoreFull
        (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free))
        assert type(failure(store.put, "packs/b", b"x")) is StoreFull
        assert abs(store.now() - time.time()) < 120
        assert list((disk / "ark/packs").iterdir()) == []
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_remote_whose_disk_is_away_is_not_started_anew(file_server, scratch, path):
    server = file_server("sshd")
    homes.make_home(scratch.home, profile=False)
    call("remote", "add", "nas", server.url(path))
    store = backend(server.location(path)).open()
    assert store.list("keys")
    shutil.rmtree(server.data / path)
    assert "its disk is mounted" in call("backup", code=3).stderr
    for request in (lambda: store.list("packs"), lambda: store.put("packs/a", b"")):
        with pytest.raises(NoRepository):
            request()
    assert not (server.data / path).exists()


@pytest.fixture
def front(file_server, path):
    """A front of the WebDAV server, with `store`, which holds packs/a."""
    server = file_server("webdav")
    with webdav_front(server) as front:
        front.location = server.location(path, front.port)
        front.store = made(front.location)
        front.store.put("packs/a", b"x")
        yield front
        del front.store


def test_each_answer_of_a_server_keeps_its_meaning(front):
    def refuse(status, *verbs):
        body = f"Sorry, {PASSWORD}".encode()
        front.edit = lambda verb, path, forward: (status, body) if verb in verbs else forward()

    for status, kind in {401: Forbidden, 403: Forbidden, 503: Unreachable, 418: StoreError}.items():
        refuse(status, "PROPFIND")
        for request in (front.store.list, lambda: front.store.get("packs/a")):
            assert type(failure(request)) is kind, status
    refuse(200, "PROPFIND")  # as from a hotel's login page
    failure(front.store.list)
    for status, kind in {403: ReadDenied, 418: Unserved, 509: CapReached}.items():
        refuse(status, "GET")
        assert type(failure(front.store.get, "packs/a")) is kind
    refuse(507, "PUT")
    assert type(failure(front.store.put, "packs/b", b"x")) is StoreFull
    assert abs(front.store.now() - time.time()) < 120  # A full store can still be pruned.


def test_a_put_that_is_repeated_never_takes_the_object_away(front):
    def lose_the_answer(verb, path, forward):
        answer = forward()
        return (503, b"") if verb == "MOVE" else answer

    front.edit = lose_the_answer
    open_store(front.location).put("packs/b", b"first")
    assert not [path for verb, path in front.requests if verb == "DELETE" and path.endswith("/b")]
    front.edit = lambda verb, path, forward: forward()
    assert front.store.get("packs/b") == b"first"
    front.store.put("packs/b", b"fixed")  # A repair writes a damaged key again.
    assert front.store.get("packs/b") == b"fixed"


def test_a_listing_that_lags_or_has_a_name_twice_is_refused(front):
    def show(ending, times):
        def edit(verb, path, forward):
            status, body = forward()
            entry = rb"<D:response><D:href>[^<]*%s</D:href>.*?</D:response>" % ending.encode()
            is_listing = not path.rstrip("/").endswith(ending.rstrip("/"))
            return status, re.sub(entry, rb"\g<0>" * times, body) if is_listing else body

        front.edit = edit

    for ending in ("/packs/a", "/packs/"):
        show(ending, 0)
        assert type(failure(front.store.list)) is Unreachable
        show(ending, 2)
        assert "rclone dedupe" in str(failure(backend(front.location).open().list, "packs"))
    show("/packs/a", 1)
    backend(front.location).open().delete("packs/a")
    assert front.store.list() == []


def test_prune_stops_where_the_servers_clock_differs(front, scratch):
    def last_year(verb, path, forward):
        status, body = forward()
        date = formatdate(time.time() - 365 * 86_400, usegmt=True).encode()
        return status, re.sub(rb"(?<=<D:getlastmodified>)[^<]+", date, body)

    homes.make_home(scratch.home, profile=False)
    call("remote", "add", "nas", front.location.url)
    call("backup")
    front.edit = last_year
    assert "Set the clock" in call("prune", "--remote", "nas", "--yes", code=(1, 3)).output


def configure(scratch, name, **options):
    lines = [f"[{name}]", *(f"{key} = {value}" for key, value in options.items())]
    homes.write(scratch.user / ".config/rclone/rclone.conf", "\n".join(lines) + "\n")


def test_a_configured_sftp_remote_is_held_to_known_hosts(file_server, scratch, path):
    server, ssh = file_server("sshd"), scratch.user / ".ssh"
    login = {"user": server.user, "key_file": ssh / "id_ed25519"}
    configure(scratch, "my nas", type="sftp", host="127.0.0.1", port=server.port, **login)
    location = Location(url=f"rclone:my nas:{server.data}/{path}")
    store = made(location)
    store.put("packs/a", b"abc")
    assert (store.get("packs/a", 1), backend(location).cautions()) == (b"bc", [])
    del store

    (ssh / "known_hosts").write_text(f"[127.0.0.1]:{server.port} {key_pair('ecdsa')[1]}\n")
    assert "may be posing" in str(failure(made, location))
    (ssh / "known_hosts").unlink()
    assert "Nothing checks the host key" in backend(location).cautions()[0]
    assert "rclone listremotes" in str(failure(made, Location(url="rclone:other:ark")))


def test_an_expired_login_says_how_to_renew_it(front, scratch):
    """This back end of rclone uses OAuth, and lets a test name its server."""
    token = {"access_token": "old", "refresh_token": "revoked", "expiry": "2020-01-01T00:00:00Z"}
    place = f"127.0.0.1:{front.port}"
    where = {"hostname": place, "token_url": f"https://{place}/oauth2_token"}
    configure(scratch, "cloud", type="pcloud", token=json.dumps(token), **where)
    front.edit = lambda verb, path, forward: (400, b'{"error": "invalid_grant"}')
    error = failure(made, Location(url="rclone:cloud:ark"))
    assert type(error) is Forbidden and "`rclone config reconnect cloud:`" in str(error)
    assert ("POST", "/oauth2_token") in front.requests


def test_an_encrypted_configuration_asks_for_its_password(file_server, scratch):
    file_server("sftp")
    homes.write(scratch.user / ".config/rclone/rclone.conf", "RCLONE_ENCRYPT_V0:\n" + "A" * 80)
    assert "RCLONE_CONFIG_PASS" in str(failure(made, Location(url="rclone:cloud:ark")))


def test_a_remote_that_is_a_folder_here_is_not_called_off_site(file_server, scratch, tmp_path):
    file_server("sftp")
    homes.make_home(scratch.home, profile=False)
    configure(scratch, "disk", type="local")
    inside = call("remote", "add", "far", f"rclone:disk:{scratch.home}/ark", code=2)
    assert "inside the home" in inside.stderr
    assert "same disk" in call("remote", "add", "far", f"rclone:disk:{tmp_path}/ark").stderr
    assert call("backup", "--json").json["pushed"][0]["snapshots"] == 1
    assert not call("status", "--json", code=(0, 3)).json["offsite"]


def test_one_servers_password_is_not_sent_to_another(file_server, scratch, path, monkeypatch):
    by_key = file_server("sshd")
    homes.make_home(scratch.home, profile=False)
    call("init", "--repository", by_key.url(path))
    before = (by_key.folder / "log").read_text().count("authenticating user")
    call("remote", "add", "dav", file_server("webdav").url(path))
    assert call("backup", "--json").json["pushed"][0]["snapshots"] == 1
    assert (by_key.folder / "log").read_text().count("authenticating user") == before
    saved = json.loads((scratch.ark_dir / "keys/credentials.json").read_text())
    assert sorted(saved.values()) == [["", ""], [USER, PASSWORD]]
