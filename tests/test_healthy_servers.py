"""Real servers under an ordinary load raise no warning, over the whole run or in any interval."""

import contextlib

import pytest

from harness import Netty, Postgres, Snapshot, Uringtop, Valkey, need_root, run

pytestmark = pytest.mark.alone

# As docs/findings.md lists them.
POSTGRES_HABITS = (
    "no-batching,loop-stall,cqes-unreaped,socket-unread,slow-submit,submit-faults,fault-bound,"
    "hidden-cpu,worker-punts,ring-unused"
)


@pytest.fixture
def judged(tmp_path):
    """Checks a recording, and returns its sum."""
    need_root()
    path = tmp_path / "healthy.jsonl.zst"

    def check(*options):
        total = Snapshot.parse(run("report", "--json", *options, path).stdout)
        intervals = Snapshot.parse_lines(run("replay", "--json", *options, path).stdout)
        assert intervals
        findings = [found for period in [total, *intervals] for found in period["findings"]]
        assert [found for found in findings if found["severity"] != "info"] == []
        return total

    check.path = path
    return check


@contextlib.contextmanager
def recording(judged, server):
    with Uringtop("record", "-o", judged.path, "-p", server.pid) as recorder:
        yield
        recorder.stop()


@pytest.mark.parametrize("io_threads", [1, 3])
def test_valkey(judged, tmp_path, io_threads):
    options = ("--io-threads", io_threads, "--io-threads-always-active", "yes")
    with Valkey(tmp_path, *options) as valkey, recording(judged, valkey):
        valkey.benchmark("-t", "set,get", "-n", 10000, "-r", 100000, "-d", 512)
        valkey.cli("bgsave")
        valkey.benchmark("-t", "get", "-n", 20000, "-P", 16)
    server = judged().process(pid=valkey.pid)
    assert server.total("syscalls", name="read") >= 20000
    assert (server.total("pools", "seconds", name="io_thd_#") > 0) == (io_threads > 1)


@pytest.mark.parametrize("io_method", ["sync", "worker", "io_uring"])
def test_postgres(judged, scratch, io_method):
    with Postgres(scratch, io_method=io_method, shared_buffers="8MB") as postgres:
        postgres.pgbench_init(scale=2)
        with recording(judged, postgres):
            postgres.pgbench("--select-only", "--client=4", "--transactions=1000")
            postgres.pgbench("--connect", "--transactions=30")
            scan = "select sum(abalance) from pgbench_accounts"
            scattered = f"{scan} where aid % 977 = 0 or aid < 90000"
            postgres.sql(
                *[scan, scattered] * 10, "select count(*) from generate_series(1, 1e6)", ""
            )
    service = judged("--expect", POSTGRES_HABITS).together(comm="postgres")
    assert service.total("syscalls", name="recvfrom") >= 4000
    assert (service.total("requests") > 100) == (io_method == "io_uring")


@pytest.mark.parametrize("transport", ["epoll", "io_uring"])
def test_netty(judged, transport):
    with Netty(transport, threads=2) as netty:
        # Loading classes does stall a loop, once for each.
        netty.wrk(seconds=2, connections=32)
        with recording(judged, netty):
            requests = netty.wrk(seconds=2, connections=32)
    call = {"epoll": "epoll", "io_uring": "io_uring_enter"}[transport]
    assert requests > 0 and judged().process(pid=netty.pid).total("waits", "events", call=call) > 0


BATCHES = {
    "iodepth": 32,
    "iodepth_batch_submit": 16,
    "iodepth_batch_complete_min": 16,
    "iodepth_batch_complete_max": 32,
}


@pytest.mark.parametrize(
    "options",
    [
        BATCHES,
        BATCHES | {"ioengine": "libaio"},
        {"ioengine": "psync"},
        {"bs": "256k", "rw": "read"},
    ],
    ids=["io_uring", "libaio", "psync", "large"],
)
def test_fio(judged, fio, options):
    run("record", "-o", judged.path, "--", *fio(loops=3, **options))
    assert judged().together(comm="fio").total("disk") >= 100
