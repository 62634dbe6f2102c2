"""Under a budget a ring's own counts give the amounts, and those count slots."""

import pytest

from harness import known, stat
from harness.needs import unavailable
from scenarios import HOST

NOPS = 8_000_000


@pytest.mark.parametrize("queue", ["sq", "cq"])
def test_an_entry_that_takes_two_slots_counts_once(queue):
    if HOST.version < (6, 19):
        unavailable("mixed queues need Linux 6.19")
    snapshot = stat("--budget", 1, "--", *known(f"wide n={NOPS} queue={queue}"))
    assert snapshot["estimated"]["completions"]["coverage"] < 0.5
    for table in ("requests", "completions"):
        assert snapshot.process().total(table) == pytest.approx(NOPS, rel=0.001)
