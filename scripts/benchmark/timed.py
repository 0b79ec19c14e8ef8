"""timed.py REPORT COMMAND...: runs the command, and writes what it cost into REPORT.

A child's peak memory starts at its parent's, so the parent has to be this small.
"""

import os
import sys
import time

started = time.perf_counter()
child = os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ)
_, status, usage = os.wait4(child, 0)
seconds = time.perf_counter() - started
peak_mib = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
with open(sys.argv[1], "w") as report:
    print(seconds, usage.ru_utime + usage.ru_stime, peak_mib, file=report)
sys.exit(os.waitstatus_to_exitcode(status))
