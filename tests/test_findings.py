"""Every finding on the real kernel: a workload that raises it, and a near miss that does not."""

import re

import pytest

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
    "phantom-iowait": ({"info"}, {"disk_seconds": 0}),
    "uring-refused": ({"warn"}, {"errno": "EPERM", "refusals": 1, "model": "epoll"}),
    "ring-unused": ({"warn"}, {"rings": 1}),
    "epoll-busy-loop": ({"warn"}, {"empty_share": 1}),
    "loop-stall": ({"warn"}, {"call": "epoll", "stalls": 1}),
    "fault-bound": ({"info"}, {}),
    "cpu-contention": ({"warn"}, {}),
}


def findings_of(snapshot):
    return {finding["id"]: finding for finding in snapshot["findings"]}


@pytest.fixture
def pathology(scratch):
    """The findings that a scenario raises, by id."""

    def measure(*arguments):
        return findings_of(stat("--", workload("pathology"), *arguments, f"dir={scratch}"))

    return measure


@pytest.mark.parametrize("name", EXPECTED)
def test_the_workload_raises_its_finding(pathology, name):
    severities, evidence = EXPECTED[name]
    found = pathology(name)
    assert name in found
    assert found[name]["severity"] in severities
    assert {key: found[name]["evidence"][key] for key in evidence} == evidence
    assert found[name]["summary"] and found[name]["advice"]


@pytest.mark.parametrize("name", EXPECTED)
def test_the_near_miss_does_not(pathology, name):
    assert pathology(name, "near=1").get(name) is None


def test_rules_workloads_and_manual_name_the_same_findings():
    rules = re.findall(r'rule\(\s*"([a-z-]+)"', (ROOT / "cli/src/findings/mod.rs").read_text())
    manual = re.findall(r"^### `([a-z-]+)`", (ROOT / "docs/findings.md").read_text(), re.M)
    assert rules == manual == list(EXPECTED)


def test_unavoidable_punts_are_only_information(pathology):
    finding = pathology("worker-punts", "fsync=1")["worker-punts"]
    assert (finding["severity"], finding["evidence"]["avoidable"]) == ("info", 0)
    assert (finding["evidence"]["op"], finding["evidence"]["reason"]) == ("fsync", "always")


def test_separate_submit_and_wait_calls_are_named(pathology):
    finding = pathology("no-batching", "split=1")["no-batching"]
    assert finding["evidence"]["enters_per_operation"] == 2
    assert "io_uring_submit_and_wait" in finding["advice"]


@pytest.mark.guest
def test_iopoll_that_silently_uses_interrupts():
    script = 'for device in $IRQ_DEV $POLL_DEV; do "$0" iopoll-not-polling device=$device; done'
    measure = [URINGTOP, "stat", "--json", "--", "sh", "-c", script, workload("pathology")]
    with Background(ROOT / "scripts/vm", "--timeout", 900, "6.1", "--", *measure) as guest:
        snapshot = Snapshot.parse(guest.wait(timeout=1000).stdout)
    unpolled, polled = snapshot.processes(comm="pathology")
    (finding,) = [found for found in snapshot["findings"] if found["id"] == "iopoll-not-polling"]
    assert (finding["pid"], finding["severity"]) == (unpolled["pid"], "warn")
    assert finding["evidence"]["by_interrupt"] == finding["evidence"]["requests"] >= 100
    assert polled.total("completions", path="iopoll") >= 100


def warnings(snapshot):
    return [finding for finding in snapshot["findings"] if finding["severity"] != "info"]


def test_healthy_valkey_raises_no_warning(valkey):
    with Uringtop("stat", "--json", "-p", valkey.pid) as top:
        valkey.benchmark("-t", "set,get", "-n", 20000)
        snapshot = top.snapshot()
    assert snapshot.process(pid=valkey.pid).total("syscalls", name="read") >= 40000
    assert warnings(snapshot) == []


def test_batched_fio_raises_no_warning(fio):
    batches = {"iodepth": 32, "iodepth_batch_submit": 16, "iodepth_batch_complete_min": 16}
    snapshot = stat("--", *fio(loops=4, iodepth_batch_complete_max=32, **batches))
    assert snapshot.together().total("completions") == 4 * 4096
    assert warnings(snapshot) == []


@pytest.mark.parametrize("mode", [["stat"], ["--batch"]])
def test_fail_on_gates_by_severity(mode):
    need_root()
    command = ["--", workload("pathology"), "op-errors"]
    tripped = run(*mode, "--fail-on", "warn", *command, status=3)
    assert "[warn] op-errors: pathology" in tripped.stdout
    assert "--fail-on tripped by op-errors" in tripped.stderr
    run(*mode, "--fail-on", "critical", *command, status=0)
