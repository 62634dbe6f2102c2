"""The harness itself: a check that is misspelt, or that looks at nothing, must fail."""

import pytest

from harness import Snapshot
from harness.ledger import Unmeasured
from harness.schema import UnknownName

SNAPSHOT = Snapshot(
    processes=[{"comm": "server", "completions": [{"op": "new_op", "path": "irq", "count": 3}]}],
    unavailable={"disk": "its probes are off", "switches.seconds": "so are these"},
)


@pytest.mark.parametrize(
    "look_up",
    [
        lambda process: process.total("completion"),
        lambda process: process.rows("completion"),
        lambda process: process.total("completions", "byte"),
        lambda process: process.total("faults"),
        lambda process: process.total("punts", why="forced"),
        lambda process: process.by("punts", "why"),
        lambda process: process.by("punts", "op", column="cuont"),
        lambda process: process.total("completions", path="fastpoll"),
        lambda process: process.total("completions", path=("irq", "fastpoll")),
        lambda process: process.total("completions", op="raed"),
        lambda process: process.total("syscalls", name="epol_wait"),
        lambda process: process.total("errors", errno="ECANCELLED"),
    ],
)
def test_a_misspelt_name_raises(look_up):
    with pytest.raises(UnknownName):
        look_up(SNAPSHOT.together())


@pytest.mark.parametrize(
    "look_up",
    [
        lambda: SNAPSHOT.together().total("disk"),
        lambda: SNAPSHOT.together().by("switches", "reason", column="seconds"),
        lambda: SNAPSHOT.together(comm="sever"),
    ],
)
def test_what_was_not_measured_has_no_total(look_up):
    with pytest.raises(Unmeasured):
        look_up()


def test_a_true_zero_is_zero():
    process = SNAPSHOT.together(comm="server")
    assert process.total("completions", op="new_op") == 3
    assert process.total("completions", op="read", path="fast_poll") == 0
    assert process.total("syscalls", name="epoll_wait") == process.total("switches") == 0
