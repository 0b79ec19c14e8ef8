"""The power fails during backups, restores and prunes. power_cut_round.py has the checks."""

from tests.vm.machine import VirtualMachine
from tests.vm.power_cut_round import CUT_NOW

OPERATIONS = "backup", "restore", "prune"
CUTS_WITHIN_A_COMMAND = 30
# By default ext4 forgives a program that replaces a file without flushing it. Others do not.
ROUND = "mount -o noauto_da_alloc /dev/vdc /mnt && python -m tests.vm.power_cut_round"


def cut(vm, number):
    """Return whether the command had reported its success before the cut."""
    vm.start(systemd=False)
    output = vm.run(f"{ROUND} {number} {OPERATIONS[number % 3]}", until=CUT_NOW)
    vm.cut_power()
    return "reported" in output.split()


def check_last_cut(vm, code=0):
    vm.start(systemd=False)
    return vm.run(f"{ROUND} 0", code=code)


def test_a_power_cut_loses_nothing(tmp_path, record_property):
    reported = []
    with VirtualMachine(tmp_path, spare_disk=True) as vm:
        while reported.count(False) < CUTS_WITHIN_A_COMMAND:
            reported.append(cut(vm, len(reported)))
        check_last_cut(vm)
    record_property("cuts within a command", reported.count(False))
    record_property("cuts after its report", reported.count(True))


def test_the_check_notices_a_missing_flush(tmp_path):
    flush = "sync_file(file.fileno())"

    def remove_it(source):
        text = (source / "ark/disk.py").read_text()
        assert text.count(flush) == 1
        (source / "ark/disk.py").write_text(text.replace(flush, "pass"))

    with VirtualMachine(tmp_path, edit=remove_it, spare_disk=True) as vm:
        assert cut(vm, 0)
        assert "AssertionError" in check_last_cut(vm, code=1)
