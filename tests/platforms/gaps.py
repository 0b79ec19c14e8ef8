"""A pytest plugin that skips what cannot run on Windows, or under Wine, and says why.

scripts/wine.py loads it. No test is here for a fault of Ark's.
"""

import _winapi
import os
import tempfile

import pytest

# Each reason, and the tests that it rules out: a file's name, or the start of a test's.
SKIPS = {
    "Windows cannot have the names that this test makes": """
        test_odd_names_times_and_types_round_trip test_a_name_cannot_take_effect_in_the_terminal
        test_a_name_that_the_file_system_refuses test_generated_patterns_mean_what_they_mean_to_git
        test_a_backup_holds_what_git_would_keep test_control_characters_take_no_effect
    """,
    "Windows has no modes, only a read-only mark on files": """
        test_no_setuid_bit test_an_unreadable_folder test_what_the_safety_snapshot_cannot_read
        test_a_database_in_a_read_only_folder
    """,
    "Windows has no pipes or sockets in folders": "test_pipes_and_sockets",
    "Windows cannot send a signal to another process": "test_interrupts.py",
    "Windows has no SEEK_HOLE, and no st_blocks": "test_sparse_files.py",
    "Windows has no FUSE; test_windows.py renames by case": "test_folding.py",
    "Windows keeps no environment from a process's start; see docs/api.md": """
        test_what_came_from_env_does_not_reach_ark
        test_a_passphrase_command_counts_if_the_program_was_started_with_it
    """,
    "Windows has no `sh` for this test's command": "test_a_program_can_pass_more_itself",
    "Windows has another layout for a virtual environment": """
        test_a_virtual_environment_is_skipped_but_not
    """,
    "of the S3 servers, which are programs for Linux, only MinIO is started beside Wine": """
        test_a_whole_journey_on_each_kind_of_server[garage]
        test_a_whole_journey_on_each_kind_of_server[seaweedfs]
    """,
}


def pytest_collection_modifyitems(items):
    for item in items:
        for reason, names in SKIPS.items():
            if any(n == item.path.name or item.name.startswith(n) for n in names.split()):
                item.add_marker(pytest.mark.skip(reason=reason))


def _makes_links():
    """Wine 8 answers that it has made a link, and makes none."""
    with tempfile.TemporaryDirectory() as folder:
        os.symlink(folder, link := os.path.join(folder, "link"))
        return os.path.islink(link)


def _skip_at_a_link(target, link, *args, **options):
    if not str(link).endswith("current"):  # pytest links to its own temporary folders.
        pytest.skip("Wine makes no symbolic links")


@pytest.fixture(scope="session", autouse=True)
def _skip_at_what_is_lacking():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "openpty", lambda: pytest.skip("Windows has no pty"), raising=False)
        # Wine 8 crashes in this function, and shutil does without it.
        patch.delattr(_winapi, "CopyFile2", raising=False)
        if not _makes_links():
            patch.setattr(os, "symlink", _skip_at_a_link)
        yield
