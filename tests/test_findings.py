"""Every finding on the real kernel: a workload that raises it, and a near miss that does not."""

import json
import re
import shutil

import pytest

from exporting import Exporter, Shell
from harness import ROOT, URINGTOP, Background, Snapshot, Uringtop, need_root, run, stat, workload

# For each finding: the severities that its workload may earn, and evidence known beforehand.
EXPECTED = {
    "worker-punts": ({"warn"}, {"op": "read", "reason": "forced"}),
    "worker-storm": ({"warn"}, {}),
    # A warning takes half a CPU, which a loaded machine does not give.
    "hidden-cpu": ({"info", "warn"}, {"sqpoll_seconds": 0}),
    "sqpoll-spin": ({"warn"}, {}),
    "sqpoll-wakeups": ({"warn"}, {}),
    "iopoll-not-polling": ({"critical"}, {"by_interrupt": 0}),
    "no-batching": ({"warn"}, {"enters_per_operation": 1}),
    "cq-overflow": ({"critical"}, {"overflows": 480, "completions": 640, "cq_entries": 16}),
    "op-errors": ({"warn"}, {"op": "read", "errno": "EBADF", "errors": 30}),
    "stuck-requests": ({"warn"}, {"op": "openat", "path": "worker", "in_flight": 1}),
    "pile-up": ({"warn"}, {"op": "recv", "in_flight": 1500, "cq_entries": 64}),
    "phantom-iowait": ({"info"}, {"disk_seconds": 0}),
    "uring-refused": ({"warn"}, {"errno": "EPERM", "refusals": 1, "model": "epoll"}),
    "ring-unused": ({"warn"}, {"rings": 1}),
    "ring-churn": ({"warn"}, {"rings": 60, "replaced": 59, "requests": 60}),
    "epoll-busy-loop": ({"warn"}, {"empty_share": 1}),
    "loop-stall": ({"warn"}, {"call": "epoll", "stalls": 1}),
    "loop-saturated": ({"info"}, {"pool": "pathology"}),
    "thread-spin": ({"info"}, {"pool": "io_thd_#"}),
    "fault-bound": ({"info"}, {}),
    "cpu-contention": ({"warn"}, {}),
    "loop-spin": ({"warn"}, {"cause": "error", "call": "accept4", "errno": "EMFILE"}),
    "slow-submit": ({"warn"}, {"call": "io_uring_enter", "op": "read"}),
    "submit-faults": ({"warn"}, {"call": "io_uring_enter"}),
    "zerocopy-wait": ({"warn"}, {"op": "send_zc"}),
    "nagle-delay": ({"warn"}, {}),
    "sqes-unsubmitted": ({"warn"}, {"late": 0}),
    "completions-deferred": ({"warn"}, {"waiting": 1}),
    "cqes-unreaped": ({"warn"}, {"late": 0}),
    "socket-unread": ({"warn"}, {"waiting": 1}),
    "accept-queue": ({"warn"}, {"cause": "full", "backlog": 4}),
    "accept-herd": ({"warn"}, {"waiters": 16}),
    "datagram-drops": ({"warn"}, {"buffer_bytes": 8192}),
    "small-buffers": ({"warn"}, {"buffer_bytes": 16384}),
    "closed-socket": ({"warn"}, {"requests": 8}),
}


# For each near miss: a total that shows that the rule had something to judge, and its least value.
MEASURED = {
    "worker-punts": ("requests", "count", {"op": "read"}, 640),
    "worker-storm": ("cpu", "threads", {"role": "worker"}, 48),
    "hidden-cpu": ("completions", "bytes", {"path": "inline"}, 640 * 64 * 4096),
    "sqpoll-spin": ("requests", "count", {}, 4096),
    "sqpoll-wakeups": ("requests", "count", {}, 40),
    "iopoll-not-polling": ("completions", "count", {"op": "read"}, 100),
    "no-batching": ("waits", "calls", {"call": "io_uring_enter"}, 5000),
    "cq-overflow": ("completions", "count", {}, 160),
    "op-errors": ("errors", "count", {}, 90),
    "stuck-requests": ("pending", "oldest_seconds", {"op": "recv"}, 2),
    "pile-up": ("pending", "count", {"op": "recv"}, 1500),
    "phantom-iowait": ("switches", "iowait_seconds", {"reason": "uring_wait"}, 1e-6),
    "uring-refused": ("refusals", "count", {"errno": "EINVAL"}, 1),
    "ring-unused": ("syscalls", "count", {"name": "pread64"}, 5000),
    "ring-churn": ("rings", "requests", {}, 60),
    "epoll-busy-loop": ("waits", "empty", {"call": "epoll"}, 20),
    "loop-stall": ("waits", "waiting", {}, 101),
    "loop-saturated": ("pools", "seconds", {"event_loop": True}, 0.004),
    "thread-spin": ("pools", "seconds", {"name": "io_thd_#"}, 0.004),
    "fault-bound": ("faults", "minor", {}, 16),
    "cpu-contention": ("cpu", "threads", {"role": "sqpoll"}, 1),
    "loop-spin": ("failures", "count", {"errno": "EMFILE"}, 1),
    "slow-submit": ("completions", "count", {"op": "read"}, 1),
    "submit-faults": ("requests", "count", {"op": "read"}, 5000),
    "zerocopy-wait": ("requests", "count", {"op": "send"}, 20),
    "nagle-delay": ("delays", "count", {"stage": "socket"}, 5),
    "sqes-unsubmitted": ("requests", "count", {}, 1),
    "completions-deferred": ("completions", "count", {}, 1),
    "cqes-unreaped": ("completions", "count", {}, 1),
    "socket-unread": ("delays", "count", {"stage": "socket"}, 1),
    "accept-queue": ("connections", "opened", {}, 40),
    "accept-herd": ("connections", "opened", {}, 200),
    "datagram-drops": ("syscalls", "count", {"name": "recvfrom"}, 60),
    "small-buffers": ("syscalls", "bytes", {"name": "sendto"}, 1 << 18),
    "closed-socket": ("requests", "count", {}, 8),
}

STALL_SHAPES = ["tickers", "shifts", "spare", "batch", "sqpoll", "compute"]

# What one process would not raise over the whole period, and the requests in it.
BURSTS = {
    "after a rest": (["each=5000", "rest_ms=4000"], 5000),
    "in many processes": (["each=900", "processes=100"], 90_000),
}


@pytest.fixture
def pathology(scratch):
    def measure(*arguments):
        return stat("--", workload("pathology"), *arguments, f"dir={scratch}")

    return measure


def finding(snapshot, name):
    """The only finding with this id."""
    found = [found for found in snapshot["findings"] if found["id"] == name]
    assert len(found) == 1, snapshot["findings"]
    return found[0]


def assert_not_raised(snapshot, name, measured=None):
    table, column, keys, least = measured or MEASURED[name]
    assert snapshot.together(comm="pathology").total(table, column, **keys) >= least
    assert [found for found in snapshot["findings"] if found["id"] == name] == []


@pytest.mark.parametrize("name", EXPECTED)
def test_the_workload_raises_its_finding(pathology, name):
    severities, evidence = EXPECTED[name]
    snapshot = pathology(name)
    found = finding(snapshot, name)
    assert found["severity"] in severities
    assert {key: found["evidence"][key] for key in evidence} == evidence
    assert found["summary"] and found["advice"]
    assert found["pid"] == found["service"] == snapshot.process(comm="pathology")["pid"]


@pytest.mark.parametrize("name", EXPECTED)
def test_the_near_miss_does_not(pathology, name):
    assert_not_raised(pathology(name, "near=1"), name)


def test_rules_workloads_and_manual_name_the_same_findings():
    listed = re.findall(r"^    \w+::(\w+),", (ROOT / "cli/src/findings/mod.rs").read_text(), re.M)
    manual = re.findall(r"^### `([a-z-]+)`", (ROOT / "docs/findings.md").read_text(), re.M)
    assert [name.lower().replace("_", "-") for name in listed] == manual
    # Those need a flag and a cgroup, so test_waiting_work.py and test_throttling.py raise them.
    assert manual == [*EXPECTED, "buffer-hazard", "cpu-throttled"]


@pytest.mark.parametrize("shape", STALL_SHAPES)
def test_a_stall_belongs_to_its_loop(pathology, shape):
    evidence = finding(pathology("loop-stall", f"shape={shape}"), "loop-stall")["evidence"]
    call = "io_uring_enter" if shape == "sqpoll" else "epoll"
    assert (evidence["call"], evidence["stalls"]) == (call, 1)
    assert_not_raised(pathology("loop-stall", f"shape={shape}", "near=1"), "loop-stall")


def test_unavoidable_punts_are_only_information(pathology):
    found = finding(pathology("worker-punts", "fsync=1"), "worker-punts")
    assert (found["severity"], found["evidence"]["avoidable"]) == ("info", 0)
    assert (found["evidence"]["op"], found["evidence"]["reason"]) == ("fsync", "always")


def test_a_drain_is_not_blamed_on_async(pathology):
    found = finding(pathology("worker-punts", "drain=1"), "worker-punts")
    assert found["evidence"]["reason"] == "drain"
    assert "IOSQE_IO_DRAIN" in found["advice"]
    assert "IOSQE_ASYNC" not in found["summary"] + found["advice"]


def test_separate_submit_and_wait_calls_are_named(pathology):
    found = finding(pathology("no-batching", "split=1"), "no-batching")
    assert found["evidence"]["enters_per_operation"] == pytest.approx(2, abs=0.01)
    assert "io_uring_submit_and_wait" in found["advice"]


@pytest.mark.parametrize(
    ("name", "evidence", "measured"),
    [
        ("no-batching", {"call": "aio", "enters_per_operation": 2}, 5000),
        ("op-errors", {"op": "aio_read", "errno": "EINVAL", "errors": 30}, 30),
    ],
)
def test_linux_aio_is_judged_as_a_ring_is(pathology, name, evidence, measured):
    found = finding(pathology(name, "aio=1"), name)
    assert found["severity"] == "warn" and found["evidence"].items() >= evidence.items()
    submitted = ("waits", "submitted", {"call": "aio"}, measured)
    assert_not_raised(pathology(name, "aio=1", "near=1"), name, submitted)


def test_pollers_that_carry_nothing_get_no_advice_on_tuning(pathology):
    snapshot = pathology("ring-unused", "pollers=1")
    found = finding(snapshot, "ring-unused")
    assert found["severity"] == "warn" and "60 rings have carried nothing" in found["summary"]
    assert snapshot.finding_ids() <= {"ring-unused", "cpu-contention"}
    assert not any("SQPOLL" in found["advice"] for found in snapshot["findings"])


@pytest.mark.parametrize("name", ["postgres", "edb-postgres"])
def test_a_name_excuses_nothing_unless_it_is_expected(scratch, name):
    need_root()
    command = ["--", shutil.copy(workload("pathology"), scratch / name), "no-batching"]
    saved = scratch / "stat.json"
    run("stat", "--json", "-o", saved, "--fail-on", "warn", *command, status=3)
    run("report", saved, "--fail-on", "warn", "--expect", "no-batching:nginx", status=3)
    expecting = ["--fail-on", "warn", "--expect", f"op-errors,no-batching:{name}"]
    assert f"[info, expected] no-batching: {name}" in run("report", saved, *expecting).stdout
    run("--batch", *expecting, *command)


def test_an_expected_finding_trips_no_gate_and_no_alert():
    need_root()
    command = [workload("pathology"), "op-errors"]
    run("stat", "--fail-on", "info", "--expect", "op-errors", "--", *command)
    assert "no-batching" in run("stat", "--expect", "nobatching", status=2).stderr
    with Shell() as shell, Exporter("-p", shell.pid, "--expect", "op-errors") as exporter:
        shell.run(*command)
        page = exporter.scrape_until(lambda page: page.total("findings", id="op-errors"), "it")
    assert not page.total("findings", severity="warn")


def test_an_exit_with_receives_armed_is_no_overflow(pathology):
    snapshot = pathology("cq-overflow", "exit=1")
    assert_not_raised(snapshot, "cq-overflow", ("requests", "count", {"op": "recv"}, 64))


def test_errors_are_weighed_against_requests(pathology):
    evidence = finding(pathology("op-errors", "multishot=1"), "op-errors")["evidence"]
    assert (evidence["errno"], evidence["errors"]) == ("ENOBUFS", 30)
    assert evidence["completions"] > 100 * evidence["errors"]
    skipping = pathology("op-errors", "skip=1")
    assert_not_raised(skipping, "op-errors", ("errors", "count", {"errno": "EBADF"}, 30))


def test_a_ring_closed_at_start_up_is_still_unused_intervals_later():
    need_root()
    command = [workload("pathology"), "ring-unused", "closed=1", "rest_ms=1500"]
    intervals = Snapshot.parse_lines(run("--json", "-i", 0.25, "--", *command).stdout)
    raising = [interval for interval in intervals if "ring-unused" in interval.finding_ids()]
    assert raising and raising[0].together().rows("rings") == []
    assert finding(raising[0], "ring-unused")["evidence"]["rings"] == 1


@pytest.mark.parametrize("burst", BURSTS)
def test_a_burst_is_one_finding_in_every_mode(burst, tmp_path):
    options, requests = BURSTS[burst]
    recording, saved = tmp_path / "burst.jsonl.zst", tmp_path / "stat.json"
    with (
        Shell() as shell,
        Uringtop("stat", "--json", "-p", shell.pid) as summing,
        Uringtop("--json", "-p", shell.pid) as live,
        Uringtop("record", "-o", recording, "-p", shell.pid) as recorder,
        Exporter("-p", shell.pid) as exporter,
    ):
        shell.run(workload("pathology"), "no-batching", *options)
        exporter.scrape_until(lambda page: page.total("findings", id="no-batching"), "the finding")
        total = summing.snapshot()
        recorder.stop()
        intervals = Snapshot.parse_lines(live.stop().stdout)
    saved.write_text(json.dumps(total))
    reports = [Snapshot.parse(run("report", "--json", path).stdout) for path in (recording, saved)]
    raising = [interval for interval in intervals if "no-batching" in interval.finding_ids()]
    assert raising and total.together().total("requests") == requests
    for snapshot in [total, *reports, *raising]:
        found = finding(snapshot, "no-batching")
        assert (found["severity"], found["service"]) == ("warn", shell.pid)
        assert snapshot.process(pid=found["pid"]).total("requests") > 0


@pytest.mark.guest
def test_iopoll_that_silently_uses_interrupts():
    script = 'for device in $IRQ_DEV $POLL_DEV; do "$0" iopoll-not-polling device=$device; done'
    measure = [URINGTOP, "stat", "--json", "--", "sh", "-c", script, workload("pathology")]
    with Background(ROOT / "scripts/vm", "--timeout", 900, "6.1", "--", *measure) as guest:
        snapshot = Snapshot.parse(guest.wait(timeout=1000).stdout)
    unpolled, polled = snapshot.processes(comm="pathology")
    found = finding(snapshot, "iopoll-not-polling")
    assert (found["pid"], found["severity"]) == (unpolled["pid"], "warn")
    assert found["evidence"]["by_interrupt"] == found["evidence"]["requests"] >= 100
    assert polled.total("completions", path="iopoll") >= 100


@pytest.mark.parametrize("mode", [["stat"], ["--batch"]])
def test_fail_on_gates_by_severity(mode):
    need_root()
    command = ["--", workload("pathology"), "op-errors"]
    tripped = run(*mode, "--fail-on", "warn", *command, status=3)
    assert "[warn] op-errors: pathology" in tripped.stdout
    assert "--fail-on tripped by op-errors" in tripped.stderr
    run(*mode, "--fail-on", "critical", *command, status=0)
