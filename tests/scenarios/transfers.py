"""What became of the system calls that can be operations."""

from .table import scenario

COLUMNS = ("count", "errors", "would_block", "empty", "extra_messages", "bytes")


def outcomes(outcome, **calls):
    for name, expected in calls.items():
        found = {column: outcome.process.total("syscalls", column, name=name) for column in COLUMNS}
        assert found == dict.fromkeys(COLUMNS, 0) | expected, name


@scenario("stream", "stream n=100")
def stream(outcome):
    outcomes(
        outcome,
        sendto={"count": 100, "bytes": 10_000},
        recvfrom={"count": 200, "errors": 100, "would_block": 100, "empty": 100},
        recvmsg={"count": 201, "empty": 101, "bytes": 10_000},
        connect={"count": 2, "errors": 1, "would_block": 1},
        accept4={"count": 1},
    )


@scenario("datagrams", "datagrams n=50")
def datagrams(outcome):
    each = {"count": 50, "extra_messages": 150, "bytes": 5000}
    outcomes(outcome, sendmmsg=each, recvmmsg=each)


@scenario("notifications", "notify n=50")
def notifications(outcome):
    outcomes(
        outcome,
        writev={"count": 100, "empty": 50, "bytes": 400},
        readv={"count": 200, "empty": 150, "bytes": 400},
    )


@scenario("aio-outcomes", "aio_mix n=20")
def aio_outcomes(outcome):
    outcomes(outcome, io_submit={"count": 20}, io_getevents={"count": 20, "bytes": 4000})
    [row] = outcome.process.rows("waits")
    assert row["submitted"] - row["no_data"] == outcome.truth["operations"] == 60


def avoidable_calls(outcome, reads, changes):
    total = outcome.process.total
    assert total("syscalls", "would_block", name="recvfrom") == 20
    assert total("syscalls", "avoidable", name="recvfrom") == reads
    assert total("syscalls", "avoidable", name="epoll_ctl") == changes


for name, options, reads, changes in [
    ("tcp", "", 20, 20),
    ("full-reads", "room=100 trigger=oneshot", 0, 0),
    ("udp", "over=udp trigger=edge", 0, 0),
    ("unix", "over=unix", 0, 20),
]:
    expected = {"reads": reads, "changes": changes}
    scenario(f"avoidable-{name}", f"drains n=20 {options}", expect=expected)(avoidable_calls)
