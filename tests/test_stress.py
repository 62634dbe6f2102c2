"""Volume and interference. Each test ends with exact counts, or with the shortfall in `lost`."""

import os
import signal
import time

import pytest

from harness import Background, Held, Snapshot, Uringtop, known, stat, state_of, wait_until

TINY = ("--capacity", "0.001")


def short_and_long(short, long):
    return [short, pytest.param(long, marks=pytest.mark.soak)]


def measure(arguments, *options):
    snapshot = stat(*options, "--", *known(arguments), timeout=900)
    print(f"known {arguments}: {snapshot['seconds']:.1f} s, lost {snapshot.lost()}")
    return snapshot, snapshot.together()


def assert_accounted(counted, expected, snapshot, *causes):
    """Only losses under `causes`, or probe runs that the kernel skipped, excuse a shortfall."""
    excused = sum(snapshot["lost"][cause] for cause in (*causes, "recursion"))
    assert expected - excused <= counted <= expected


@pytest.mark.parametrize("count", short_and_long(2000, 100_000))
def test_short_processes(count):
    snapshot, ledger = measure(f"processes n={count}")
    assert ledger.total("syscalls", name="getppid") == count
    assert len(snapshot["processes"]) == count + 1
    assert snapshot.lost() == {}


@pytest.mark.parametrize("count", short_and_long(5000, 100_000))
def test_short_threads(count):
    snapshot, ledger = measure(f"threads n={count} wave=500")
    assert ledger.total("syscalls", name="getppid") == count
    assert ledger.total("switches", reason="exit") >= count + 1
    assert ledger.total("cpu", "threads_started") == count
    assert snapshot.lost() == {}


@pytest.mark.parametrize("threads", short_and_long(200, 20_000))
def test_worker_storms(threads):
    snapshot, ledger = measure(f"threads n={threads} wave=50 nops=32 batch=16 async=1")
    assert ledger.by("completions", "path") == {"worker": threads * 32}
    assert ledger.total("cpu", "threads_started", role="worker") >= threads
    assert ledger.total("cpu", "threads_started", role="app") == threads
    assert snapshot.lost() == {}


@pytest.mark.parametrize("count", short_and_long(2000, 100_000))
def test_rings_made_and_closed(count):
    snapshot, ledger = measure(f"rings n={count}")
    assert ledger.by("completions", "op", "path") == {("nop", "inline"): count}
    assert_accounted(ledger.total("rings", "requests"), count, snapshot, "rings", "records")
    assert {ring["requests"] for ring in ledger.rows("rings")} == {1}


def test_200000_requests_in_flight():
    snapshot, ledger = measure("inflight n=200000")
    assert ledger.total("requests") == ledger.total("completions") == 200_000
    assert set(ledger.by("completions", "path")) <= {"fast_poll", "unknown"}
    assert_accounted(ledger.total("completions", path="fast_poll"), 200_000, snapshot, "requests")


def test_200000_requests_in_flight_fit_a_larger_capacity():
    snapshot, ledger = measure("inflight n=200000", "--capacity", "8")
    assert ledger.by("completions", "path") == {"fast_poll": 200_000}
    assert snapshot.lost() == {}


# A full table of counters can drop any event. A request with no room in flight still counts, and
# so does its CQE, but the path is unknown. A process that was never named takes its rows along.
COUNTED = ("counters",)
ON_ITS_PATH = ("counters", "requests")
OF_ITS_PROCESS = ("counters", "processes", "threads")


@pytest.mark.parametrize(
    ("arguments", "table", "keys", "expected", "causes"),
    [
        ("processes n=500", "syscalls", {"name": "getppid"}, 500, OF_ITS_PROCESS),
        ("inflight n=5000", "completions", {}, 5000, COUNTED),
        ("inflight n=5000", "completions", {"path": "fast_poll"}, 5000, ON_ITS_PATH),
        ("threads n=1000 wave=1000 nops=4", "completions", {"path": "inline"}, 4000, ON_ITS_PATH),
        ("rings n=500 keep=1", "requests", {}, 500, COUNTED),
        ("direct n=2048 batch=128", "completions", {"path": ("irq", "worker")}, 2048, ON_ITS_PATH),
    ],
)
def test_full_tables_count_what_they_drop(arguments, table, keys, expected, causes):
    snapshot, ledger = measure(arguments, *TINY)
    assert_accounted(ledger.total(table, **keys), expected, snapshot, *causes)


def test_the_smallest_capacity_really_fills():
    snapshot, _ = measure("inflight n=5000", *TINY)
    assert snapshot["lost"]["requests"] > 0


def test_a_sampled_histogram_still_weighs_every_request():
    count = 2_000_000
    _, sampled = measure(f"nop n={count} batch=32")
    _, whole = measure(f"nop n={count} batch=32", "--time-all")
    [few], [every] = (
        [row["latency"] for row in ledger.rows("completions")] for ledger in (sampled, whole)
    )
    assert sampled.total("completions") == whole.total("completions") == count
    assert every["timed"] == sum(every["counts"]) == count
    assert few["timed"] < count / 10
    assert sum(few["counts"]) == pytest.approx(count, rel=0.1)


def test_a_target_stopped_in_mid_request(tmp_path):
    script = 'until [ -e go ]; do sleep 0.02; done; exec "$@"'
    command = known("timeout n=200 batch=4 us=10000")
    with (
        Background("sh", "-c", script, "sh", *command, cwd=tmp_path) as load,
        Uringtop("stat", "--json", "-p", load.pid) as uringtop,
    ):
        (tmp_path / "go").touch()
        # It stays our zombie until the wait below, so its PID cannot pass to a stranger.
        while state_of(load.pid) != "Z":
            os.kill(load.pid, signal.SIGSTOP)
            time.sleep(0.02)
            os.kill(load.pid, signal.SIGCONT)
            time.sleep(0.02)
        load.wait()
        process = Snapshot.parse(uringtop.wait().stdout).process(pid=load.pid)
    assert process.by("completions", "op", "path") == {("timeout", "timer"): 200}
    assert process.total("switches", reason="signal") > 0


@pytest.mark.parametrize("seconds", short_and_long(0.3, 60))
def test_uringtop_itself_stopped(seconds):
    with (
        Held("threads n=200 wave=10 nops=16") as load,
        Uringtop("--json", "-i", "0.05", "-p", load.target) as uringtop,
    ):
        uringtop.send(signal.SIGSTOP)
        wait_until(lambda: state_of(uringtop.pid) == "T", "uringtop to stop")
        load.work()
        time.sleep(seconds)
        uringtop.send(signal.SIGCONT)
        intervals = Snapshot.parse_lines(uringtop.stop().stdout)
    assert sum(interval.together().total("completions") for interval in intervals) == 3200
    assert max(interval["seconds"] for interval in intervals) >= seconds
    assert not any(interval.lost() for interval in intervals)


@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        ("nop n=2000 batch=4 async=1", ()),
        # With about 128 thread slots, many of these threads keep their state in task storage.
        ("threads n=500 wave=100 nops=4 async=1", ("--capacity", "0.06")),
    ],
)
def test_two_uringtops_agree(arguments, options):
    with (
        Held(arguments) as load,
        Uringtop("stat", "--json", "-p", load.target) as first,
        Uringtop("stat", "--json", "-p", load.target, *options) as second,
    ):
        load.work()
        one, other = first.snapshot().process(), second.snapshot().process()
    assert one.by("completions", "path") == {"worker": 2000}
    for table, *keys in (
        ("completions", "op", "path"),
        ("switches", "role", "reason"),
        ("wakeups", "role", "by"),
        ("syscalls", "name"),
    ):
        assert one.by(table, *keys) == other.by(table, *keys)
