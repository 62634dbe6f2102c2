"""A server's CPU time, read from outside while its children come and go."""

import shlex
import sys
from itertools import pairwise

from uringtop.experiment.processes import Command

# The kernel gives the time of reaped children in ticks of 10 ms, for user and system each.
ROUNDING = 0.021
BURN = "import time\nwhile time.process_time() < 0.06: pass"


def test_the_time_of_a_child_survives_its_exit(tmp_path):
    child = shlex.join([sys.executable, "-ISc", BURN])
    with Command("server", f"for _ in $(seq 30); do {child}; done", tmp_path, tmp_path) as server:
        server.start()
        readings = []
        while server.wait(0) is None:
            readings.append(server.cpu_seconds())
        readings.append(server.cpu_seconds())
    assert all(later > earlier - 2 * ROUNDING for earlier, later in pairwise(readings))
    assert readings[-1] >= 30 * 0.06 - ROUNDING
