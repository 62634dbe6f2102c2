"""`uringtop trace` against workloads whose timelines are known."""

import json
import os
import signal
import time
from itertools import pairwise

import pytest

from drilling import Trace
from harness import Uringtop, need_root, run, wait_until
from harness.known import Held, known

APP = "known (app)"


@pytest.fixture
def path(tmp_path):
    need_root()
    return tmp_path / "trace.json"


def trace(path, scenario, *options):
    result = run("trace", "-o", path, *options, "--", *known(scenario))
    timeline = Trace.read(path)
    timeline.truth, timeline.stderr = json.loads(result.stdout), result.stderr
    return timeline


@pytest.mark.parametrize("name", ["trace.json", "trace.json.gz"])
@pytest.mark.parametrize("ring", ["plain", "sqpoll"])
def test_each_request_is_one_slice(path, name, ring):
    timeline = trace(path.with_name(name), f"nop n=3200 batch=64 ring={ring}")
    requests = timeline.of("request")
    assert sorted(int(request.args["user_data"], 16) for request in requests) == list(range(3200))
    assert {(r.name, r.pid, r.args["path"], r.args["result"]) for r in requests} == {
        ("nop", timeline.truth["pid"], "inline", 0)
    }
    role = "sqpoll" if ring == "sqpoll" else "app"
    assert {timeline.threads[request.tid].split()[-1] for request in requests} == {f"({role})"}
    assert timeline.processes[timeline.truth["pid"]] == "known"
    assert timeline.other["complete"] and not any(timeline.other["dropped"].values())
    assert "3,200 requests" in timeline.stderr and "0 dropped" in timeline.stderr


def test_arrows_lead_from_application_to_worker_to_interrupt_and_back(path, fio):
    run("trace", "-o", path, "--", *fio(direct=0, force_async=1, number_ios=200))
    timeline = Trace.read(path)
    requests = timeline.of("request")
    assert len(requests) == 200
    for request in requests:
        assert (request.args["path"], request.args["punt"]) == ("worker", "forced")
        assert request.args["punted_after_us"] <= request.duration
    arrows = timeline.arrows()

    def between(source, target):
        return [ends for ends in arrows if source in ends[0] and target in ends[1]]

    assert between("(app): wake", "(worker): running")
    assert between("(worker): asleep: disk", "irq on CPU")
    assert between("irq on CPU", "(worker): running")
    assert between("(worker): wake", "(app): running")
    assert not between(": None", "")
    for sleep in timeline.of("state", "asleep: disk"):
        if "op" in sleep.args:
            assert any(r.start <= sleep.start and sleep.end <= r.end for r in requests)


def test_a_thread_is_always_in_exactly_one_state(path):
    timeline = trace(path, "pingpong n=300 epoll=1 us=200")
    pid = timeline.truth["pid"]
    states = [piece for piece in timeline.tracks[pid] if piece.category == "state"]
    gaps = [after.start - before.end for before, after in pairwise(states)]
    assert min(gaps) >= 0
    assert sum(gap * 1000 > 1 for gap in gaps) <= timeline.other["lost"]["switches"]

    waits = [call for call in timeline.of("syscall") if call.name.startswith("epoll_")]
    assert [call.args["result"] for call in waits if "wait" in call.name] == [1] * 300
    sleeps = timeline.of("state", "asleep: epoll_wait")
    assert sleeps and all(any(w.start < s.start and s.end <= w.end for w in waits) for s in sleeps)
    assert timeline.arrows()[f"{APP}: wake", f"{APP}: running"] > 0


def test_a_thread_keeps_its_id_until_its_last_switch(path):
    timeline = trace(path, "threads n=100 wave=10")
    assert len(timeline.tracks) == 101 and 0 not in timeline.tracks


def test_polls_and_multishot_requests(path):
    requests = trace(path, "recv n=50").of("request", "recv")
    assert [(r.args["path"], r.args["result"]) for r in requests] == [("fast_poll", 1)] * 50
    assert all(request.args["polled_after_us"] <= request.duration for request in requests)

    shots = trace(path, "multishot n=50").of("request", "recv")
    assert [shot.args.get("more", False) for shot in shots] == [True] * 50 + [False]
    assert all(before.end == after.start for before, after in pairwise(shots))


def test_errors_are_named(path):
    requests = trace(path, "malformed n=10").of("request")
    assert [request.args["error"] for request in requests] == ["EINVAL"] * 10


def test_op_keeps_requests_and_syscalls_by_name(path):
    timeline = trace(path, "deadline n=10", "--op", "link_timeout,io_uring_setup")
    assert [request.name for request in timeline.of("request")] == ["link_timeout"] * 10
    assert [call.name for call in timeline.of("syscall")] == ["io_uring_setup"]


def test_slower_than_filters_before_the_buffer(path):
    fast, slow = (" ".join(map(str, known(s))) for s in ("nop n=50000", "timeout n=3 us=400000"))
    options = ("--slower-than", "300ms", "--probes", "uring,syscalls", "--capacity", "0.002")
    run("trace", "-o", path, *options, "--", "sh", "-c", f"{fast} && {slow}")
    timeline = Trace.read(path)
    assert len(timeline.of("request", "timeout")) == 3
    assert all(piece.duration >= 300_000 for piece in timeline.slices)
    assert not any(timeline.other["dropped"].values())
    assert "switches" in timeline.other["unavailable"]


def test_what_does_not_fit_is_counted_and_shown(path):
    options = ("--capacity", "0.01", "--probes", "uring")
    with (
        Held("nop n=20000 batch=4") as load,
        Uringtop("trace", "-o", path, "-p", load.target, *options) as top,
    ):
        top.send(signal.SIGSTOP)
        os.waitpid(top.pid, os.WUNTRACED)
        load.work()
        top.send(signal.SIGCONT)
        result = top.stop()
    timeline = Trace.read(path)
    dropped = timeline.other["dropped"]["requests"]
    assert dropped > 0 and dropped + len(timeline.of("request")) == 20000
    assert timeline.marks[-1]["args"]["so_far"]["requests"] == dropped
    assert f"dropped {dropped:,} requests" in result.stderr


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_trace_shows_what_was_still_waiting(path, ending):
    with (
        Held("inflight n=40 then=pause") as load,
        Uringtop("trace", "-o", path, "-p", load.target) as top,
    ):
        load.work()
        top.stop(ending)
    timeline = Trace.read(path)
    assert [(r.name, r.args["path"]) for r in timeline.of("pending")] == [
        ("recv", "fast_poll")
    ] * 40
    first, *_, last = timeline.tracks[load.target]
    assert first.name == last.name == "asleep: signal" and last.args["unfinished"]


@pytest.mark.parametrize("name", ["trace.json", "trace.json.gz"])
def test_a_killed_trace_is_valid(path, name):
    path = path.with_name(name)
    with Held("nop n=500") as load, Uringtop("trace", "-o", path, "-p", load.target) as top:
        load.work()

        def is_written():
            try:
                return len(Trace.read(path).of("request")) == 500
            except (AssertionError, EOFError, OSError, ValueError):  # read during a write
                return False

        wait_until(is_written, "the requests are in the file")
        top.send(signal.SIGSTOP)
        os.waitpid(top.pid, os.WUNTRACED)
        top.stop(signal.SIGKILL, status=-signal.SIGKILL)
    timeline = Trace.read(path)
    assert len(timeline.of("request")) == 500 and not timeline.other["complete"]


def test_a_full_disk_leaves_a_valid_trace(path, tmp_path):
    small = tmp_path / "small"
    small.mkdir()
    script = f'mount -t tmpfs -o size=1m none {small}; "$@"; s=$?; cp {small}/t {path}; exit $s'
    prefix = ("unshare", "--mount", "sh", "-c", script, "sh")
    result = run("trace", "-o", small / "t", "--", *known("nop n=20000"), prefix=prefix, status=1)
    assert "No space left" in result.stderr
    assert Trace.read(path).of("request")


def test_max_size_ends_the_trace(path):
    options = ("--max-size", "1M", "--capacity", "0.01")
    result = run("trace", "-o", path, *options, "--", *known("nop n=2000000000"))
    assert "stopping at --max-size" in result.stderr
    assert Trace.read(path).other["complete"]


def test_a_slow_request_trips_the_window_which_holds_what_came_before(path):
    steps = ("getppid", "timeout n=1 us=1000", "nop n=100", "timeout n=1 us=2000000")
    script = " && ".join(" ".join(map(str, known(step))) for step in steps) + " && exec sleep 999"
    result = run(
        "trace", "-o", path, "--last", "60s", "--slower-than", "2s", "--", "sh", "-c", script
    )
    timeline = Trace.read(path)
    assert "tripped by timeout" in result.stderr
    assert len(timeline.of("request", "nop")) == 100
    (mark,) = timeline.marks
    assert (mark["name"], mark["ts"]) == ("tripped", timeline.of("request", "timeout")[-1].end)


def test_a_signal_writes_the_window_without_what_is_older(path):
    path.write_text("an earlier trace")
    with (
        Held("nop n=100") as load,
        Uringtop("trace", "-o", path, "-p", load.target, "--last", "200ms") as top,
    ):
        load.work()
        time.sleep(0.3)
        assert path.read_text() == "an earlier trace"
        top.stop(signal.SIGUSR1)
    timeline = Trace.read(path)
    assert not timeline.of("request") and timeline.of("state", "asleep: signal")


def test_the_window_is_bounded_by_memory(path):
    timeline = trace(path, "nop n=50000 batch=50", "--last", "1h", "--memory", "1M")
    kept = [int(request.args["user_data"], 16) for request in timeline.of("request")]
    assert 1000 < len(kept) < 10000 and kept == list(range(50000 - len(kept), 50000))
    assert "raise --memory" in timeline.stderr


def test_standard_output_holds_only_the_trace_and_names_stay_text(path):
    timeline = Trace(run("trace", "-o", "-", "--", *known("rename name=hostile")).stdout.encode())
    assert any(name.startswith("\\x1b[2J\\xff") for name in timeline.threads.values())


def test_the_command_s_status_becomes_ours(path):
    run("trace", "-o", path, "--", "sh", "-c", "exit 7", status=7)
    assert Trace.read(path).of("syscall", "exit_group")


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (("--op", "fsnyc"), 2, "neither a syscall nor"),
        (("--slower-than", "soon"), 2, "give a time"),
        (("--memory", "1G"), 2, "--last"),
        (("--", "/no/such/program"), 1, "command not found"),
    ],
)
def test_a_mistake_keeps_the_old_file(path, options, status, message):
    path.write_text("an earlier trace")
    assert message in run("trace", "-o", path, *options, status=status).stderr
    assert path.read_text() == "an earlier trace"
