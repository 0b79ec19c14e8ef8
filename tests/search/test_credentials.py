"""`ark find` shows no credential without --reveal, and lets nobody guess one."""

from tests.search.helpers import backup, find, paste, printed_commands, skipped
from tests.support.homes import MEMORY, add_chat, get_memory, set_memory, write
from tests.support.inprocess import call

SECRETS = {".env": "dummy-env-secret", "auth.json": "dummy-auth-secret"}
SECRETS |= {"config.yaml": "dummy-llm-key"}


def said(*args):
    return call("find", *args).output + call("find", *args, "--json").output


def test_only_a_whole_credential_matches_and_it_stays_hidden(home):
    for place, secret in SECRETS.items():
        options = secret, "--profile", "default"
        (hit,) = find(*options)
        assert (hit["path"], hit["excerpt"], hit["credential"]) == (place, "(hidden)", True)
        assert secret not in said(*options) and secret in paste(hit["show"]).stdout
        assert find(secret[:-1]) == find(secret[1:]) == []
        assert secret in find(secret[:-1], "--reveal")[0]["excerpt"]
    assert set(SECRETS) <= set(skipped("zebra")["credentials"])
    assert "credentials" not in skipped("zebra", "--reveal")
    assert find("example_token")[0]["excerpt"] == "EXAMPLE_TOKEN=(hidden)"
    assert "api_key: (hidden)" in find("scripted")[0]["excerpt"]


def test_a_credential_that_was_copied_elsewhere_is_hidden_in_the_context(home):
    copies = [f"{secret} opens the vault" for secret in SECRETS.values()]
    copies += ["vault: password=dummy-0042-x", "vault of https://sam:dummy-pass@host/"]
    for number, copy in enumerate(copies):
        add_chat(home, f"copy-{number}", None, [copy])
        write(home / f"workspace/{number}.txt", copy)
    entry = f"{'The vault is behind the door. ':.<46} dummy-env-secret"  # Its name cuts the key.
    set_memory(home, [*MEMORY, entry])
    backup()
    set_memory(home, MEMORY)
    write(home / ".env", "EXAMPLE_TOKEN=another-value\n")
    backup()
    assert len(find("vault")) == 11 and "dummy" not in said("vault")
    assert "dummy-env-secret" in said("vault", "--reveal")
    assert [hit["credential"] for hit in find("dummy-env") + find("dummy-00")] == [True] * 5
    paste(printed_commands("behind the door")[1])
    assert entry in get_memory(home)
