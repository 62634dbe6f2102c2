"""`--budget`: what stays exact, what is estimated, and how that is marked."""

import contextlib
import json
import os
import select
import signal
import subprocess
import uuid
from pathlib import Path

import pytest

import uringtop
from exporting import Exporter
from harness import (
    PATIENCE,
    Background,
    Held,
    Snapshot,
    Uringtop,
    known,
    need_root,
    run,
    stat,
    state_of,
    unavailable,
    wait_until,
    workload,
)
from harness.cgroups import new_cgroups, own_cgroups

BUDGET = ("--budget", 1)
# Several seconds of work each, which no budget can trace whole.
NOPS, CALLS = 30_000_000, 10_000_000
ENDLESS = known("nop batch=32", f"n={10**12}")


def coverage(snapshot):
    return snapshot["estimated"]["requests"]["coverage"]


@pytest.mark.alone
def test_a_quiet_target_stays_exact():
    # A wide budget, since the host that runs the tests need not be quiet.
    snapshot = stat("--budget", 50, "--", *known("timeout n=500 us=2000"))
    assert snapshot["estimated"] == {} and snapshot["budget"]["percent"] == 50
    assert snapshot.process().by("completions", "path", op="timeout") == {"timer": 500}


@pytest.mark.parametrize("flags", [[], ["--budget", 1, "--exact"]])
def test_scripts_get_exact_counts_unless_they_ask(flags):
    snapshot = stat(*flags, "--", *known("getppid n=2000000"))
    assert snapshot["estimated"] == {}
    assert snapshot.process().total("syscalls", name="getppid") == 2_000_000


@pytest.mark.alone
def test_a_ring_counts_its_own_requests():
    snapshot = stat(*BUDGET, "--", *known(f"nop n={NOPS} batch=32"))
    process = snapshot.process()
    assert 0 < coverage(snapshot) < 0.5
    assert process.total("requests", op="nop") == pytest.approx(NOPS, rel=0.02)
    assert process.total("completions", path="inline") == pytest.approx(NOPS, rel=0.02)
    assert process.total("syscalls", name="io_uring_enter") == pytest.approx(NOPS / 32, rel=0.1)
    assert not {"cpu", "faults", "activities"} & snapshot["estimated"].keys()
    assert process.total("syscalls", name="exit_group") <= 1
    assert snapshot.finding_ids() <= {"loop-saturated"} and snapshot.lost() == {}


def test_switches_and_cpu_time_are_the_kernels():
    with (
        Held("pingpong n=200000") as pair,
        Uringtop("stat", "--json", *BUDGET, "-p", pair.target) as top,
    ):
        truth, snapshot = pair.work(), top.snapshot()
    process = snapshot.process()
    assert coverage(snapshot) < 1
    assert process.total("cpu", "seconds") == pytest.approx(truth["app.cpu_ns"] / 1e9, abs=1e-6)
    assert process.total("switches") == truth["app.voluntary"] + truth["app.involuntary"]


@pytest.mark.alone
def test_the_kernels_own_count_of_reads_and_writes_gives_their_number():
    copying = ("dd", "if=/dev/zero", "of=/dev/null", "bs=1", "count=2000000", "status=none")
    process = stat(*BUDGET, "--", *copying).process()
    assert process.total("cpu", "metered_seconds") == process.total("cpu", "quiet_seconds") > 0
    calls = process.by("syscalls", "name")
    assert calls["read"] + calls["write"] == pytest.approx(4_000_000, rel=0.01)


@pytest.mark.alone
def test_valkey_is_estimated_and_raises_no_warning(valkey):
    requests = 300_000
    with Uringtop("stat", "--json", *BUDGET, "-p", valkey.pid) as measuring:
        valkey.benchmark("-t", "set", "-n", requests)
        snapshot = measuring.snapshot()
    assert coverage(snapshot) < 0.9
    # How close the amounts come depends on the host's speed, so bench/estimates.py measures that.
    calls = snapshot.process().by("syscalls", "name")
    assert calls["write"] == pytest.approx(calls["read"], rel=0.05)
    assert {found["severity"] for found in snapshot["findings"]} <= {"info"}


@pytest.mark.alone
def test_requests_across_an_edge_are_neither_leaked_nor_stuck(fio):
    snapshot = stat(*BUDGET, "--", *fio(iodepth=32, time_based=1, runtime=5))
    process, reads = snapshot.process(comm="fio"), json.loads(snapshot.output)["jobs"][0]["read"]
    assert snapshot["estimated"] and "--exact" in snapshot["unavailable"]["rings.in_flight"]
    for table in ("requests", "completions"):
        assert process.total(table, op="read") == pytest.approx(reads["total_ios"], rel=0.02), (
            process.rows(table)
        )
    assert not {"stuck-requests", "loop-stall"} & snapshot.finding_ids()
    assert snapshot.lost() == {}


@pytest.mark.parametrize(
    ("scenario", "table", "column", "expected"),
    [
        ("overflow n=100 cq=8", "rings", "overflows", 92),
        ("workers n=16", "cpu", "threads_started", 16),
    ],
)
def test_rare_events_are_not_sampled_away(scenario, table, column, expected):
    # The first program spends the credit, so the second nearly always runs between windows.
    script = '"$0" getppid n=1000000; "$0" $1'
    snapshot = stat(*BUDGET, "--", "sh", "-c", script, workload("known"), scenario)
    keys = {"role": "worker"} if table == "cpu" else {}
    assert snapshot["estimated"]
    assert snapshot.together().total(table, column, **keys) == expected


def test_rings_that_live_between_windows_are_listed_and_not_called_unused():
    script = '"$0" getppid n=1000000; "$0" rings n=100; "$0" notify n=20000'
    snapshot = stat(*BUDGET, "--", "sh", "-c", script, workload("known"))
    rings = snapshot.together().rows("rings")
    assert len(rings) == 100 and "ring-unused" not in snapshot.finding_ids()
    assert (
        sum(ring["requests"] for ring in rings) == 100 or "rings.requests" in snapshot["estimated"]
    )


def test_an_estimate_is_marked_in_text_recordings_and_pandas(tmp_path):
    need_root()
    path = tmp_path / "run.jsonl.zst"
    run("record", "-o", path, *BUDGET, "-i", 0.5, "--", *known(f"nop n={NOPS} batch=32"))
    total = Snapshot.parse(run("report", "--json", path).stdout)
    assert "~" in run("report", path).stdout
    assert "estimated from windows" in run("explain", path).stdout
    loaded = uringtop.load(path)
    assert loaded.estimated["requests"] == pytest.approx(coverage(total))
    assert loaded["requests"]["coverage"].min() == loaded.intervals["coverage"].min() < 1
    assert "coverage" not in loaded["cpu"]
    assert any("Estimated" in note for note in loaded.notes)


def test_counters_never_fall_after_serve_has_dropped_its_privileges():
    with Background(*ENDLESS) as busy, Exporter(*BUDGET, "-p", busy.pid) as exporter:
        pages = [exporter.scrape_until(lambda page: page.total("estimated"), "an estimate")]
        # Past the first window, which was opened as root.
        traced = pages[0].total("coverage_seconds_total")

        def a_later_window(page):
            assert page.fallen_since(pages[-1]) == {}
            pages.append(page)
            return page.total("coverage_seconds_total") > traced + 0.002

        page = exporter.scrape_until(a_later_window, "another window")
    assert page.total("budget_ratio") == 0.01 and page.lint() == ""
    assert page.total("requests_total", op="nop") > pages[0].total("requests_total", op="nop")


def children_of(top):
    return Path(f"/proc/{top.pid}/task/{top.pid}/children").read_text().split()


def unless_gone(read, path):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return read(path)
    return ""


def is_attached(top):
    """Whether uringtop or a child of its holds a link to the syscall tracepoint."""
    for pid in [top.pid, *children_of(top)]:
        folder = Path(f"/proc/{pid}/fdinfo")
        # A holder can end at any moment, and so can its descriptors.
        for name in unless_gone(os.listdir, folder):
            if "tp_name:\tsys_enter\n" in unless_gone(Path.read_text, folder / name):
                return True
    return False


@contextlib.contextmanager
def paused(top, how, cgroup):
    if how == "freezer":
        (cgroup / "cgroup.freeze").write_text("1")
        yield
        (cgroup / "cgroup.freeze").write_text("0")
    else:
        top.send(how)
        wait_until(lambda: state_of(top.pid) == "T", "uringtop to stop")
        yield
        top.send(signal.SIGCONT)


@pytest.mark.parametrize("how", [signal.SIGTSTP, signal.SIGSTOP, "freezer"])
def test_a_window_closes_though_uringtop_cannot_run(how):
    need_root()
    parent, name = next(own_cgroups(2), None) or unavailable("no cgroup v2"), str(uuid.uuid4())
    with (
        new_cgroups([parent], name) as inside,
        Held("nop n=100000 batch=4") as load,
        # No host is busy enough to end a window under this budget.
        Uringtop("stat", "--json", "--budget", 100, "-p", load.target, prefix=inside) as top,
    ):
        wait_until(lambda: is_attached(top), "a window")
        with paused(top, how, parent / name):
            if how == signal.SIGTSTP:
                assert not is_attached(top)
            wait_until(lambda: not is_attached(top), "the lease to run out")
            load.work()
        wait_until(lambda: is_attached(top), "the next window")
        snapshot = top.snapshot()
    assert coverage(snapshot) < 1
    assert snapshot.process().total("requests") == 100_000


def test_a_killed_uringtop_leaves_no_process():
    with Uringtop("stat", *BUDGET, "--comm", "absent") as top:
        [holder] = children_of(top)
        assert "CapPrm:\t0000000000000000" in Path(f"/proc/{holder}/status").read_text()
        ended = os.pidfd_open(int(holder))
        top.stop(signal.SIGKILL, status=-signal.SIGKILL)
    assert select.select([ended], [], [], PATIENCE)[0]
    os.close(ended)


def test_a_gate_names_the_rules_that_windows_cannot_judge():
    need_root()
    result = run("stat", *BUDGET, "--fail-on", "warn", "--", *known(f"getppid n={CALLS}"))
    assert all(rule in result.stderr for rule in ("stuck-requests", "slow-submit", "uring-refused"))


@pytest.mark.parametrize("value", ["0", "0.1", "101", "nan", "lots"])
def test_a_budget_out_of_range_is_refused(value):
    result = run("stat", "--budget", value, status=2, stdin=subprocess.DEVNULL)
    assert "0.5 to 100" in result.stderr
