import pytest

import ark as api
from tests.support.homes import USER, get_memory, set_memory


def test_a_program_backs_up_lists_plans_and_restores(home, tmp_path):
    opened = api.open(home, repository=tmp_path / "store", passphrase="dummy", create=True)
    first = opened.backup(label="--first")
    assert [(s.id, s.label) for s in opened.snapshots()] == [(first.snapshot, "--first")]

    set_memory(home, [], "USER.md")
    (alert,) = opened.backup(checkpoint=True).alerts
    plan = opened.plan_restore(alert.restore)
    assert [entry.name for entry in plan.entries] == USER
    assert get_memory(home, "USER.md") == []

    set_memory(home, USER[:1], "USER.md")
    with pytest.raises(api.Failed) as stale:
        opened.apply(plan)
    assert (stale.value.code, stale.value.exit_code) == ("plan_changed", 2)
    assert opened.apply(opened.plan_restore("memory")).applied
    assert get_memory(home, "USER.md") == USER
    assert "dummy" not in repr(opened)
