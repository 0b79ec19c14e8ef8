"""Runs Ark's command line in this process, which is quicker and lets a test inject faults."""

import io
from contextlib import redirect_stderr, redirect_stdout

from ark.cli import run
from tests.support.command import Result


def call(*args, code=0):
    """`code` is the expected exit code, a tuple of them, or None for any."""
    out = io.TextIOWrapper(io.BytesIO(), "utf-8", "backslashreplace", newline="\n")
    err = io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        exit_code = run([str(arg) for arg in args])
    out.flush()
    result = Result(exit_code, out.buffer.getvalue().decode(errors="replace"), err.getvalue())
    if code is not None:
        expected = code if isinstance(code, tuple) else (code,)
        assert exit_code in expected, f"ark {args} exited {exit_code}:\n{result.output}"
    return result
