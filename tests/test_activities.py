"""The CPU sampler on real servers and awkward hosts. scenarios/activities.py has known answers."""

import os
import sys
import tempfile
from pathlib import Path

import pytest

from exporting import Exporter
from harness import (
    BUILD,
    ROOT,
    URINGTOP,
    Background,
    Netty,
    Snapshot,
    Uringtop,
    known,
    output_of,
    stat,
    tool,
    workload,
)
from scenarios.activities import shares
from scenarios.invariants import check_activities

SAMPLED = {"activities", "faults.seconds", "faults.cow_seconds"}
SAMPLED |= {"syscalls.cpu_seconds", "syscalls.fault_seconds"}
SAMPLED |= {"functions", "outside", "slow", "stalls", "starved"}
BURN = known("burn ms=100")


def under_load(server, load):
    with Uringtop("stat", "--json", "-p", server.pid) as top:
        load()
        return top.snapshot().together()


@pytest.mark.alone
def test_real_valkey(valkey):
    ledger = under_load(valkey, lambda: valkey.benchmark("-t", "set,get", "-n", 20_000))
    assert shares(ledger)("net_send", "net_softirq") > 0.2
    by_call = ledger.by("syscalls", "name", column="cpu_seconds")
    assert max(by_call, key=by_call.get) == "write"


@pytest.mark.alone
def test_real_postgres(postgres):
    postgres.pgbench_init()
    ledger = under_load(postgres, lambda: postgres.pgbench("-S", "-c", 2, "-T", 2))
    assert shares(ledger)("user") > 0.2


@pytest.mark.parametrize(
    ("transport", "unused"), [("epoll", "uring_submit"), ("io_uring", "epoll")]
)
def test_real_netty(transport, unused):
    with Netty(transport) as server:
        share = shares(under_load(server, lambda: server.wrk(seconds=2)))
    assert share("net_send") > 0 == share(unused)


@pytest.mark.parametrize(("engine", "own"), [("libaio", "aio"), ("io_uring", "uring_submit")])
def test_real_fio(fio, engine, own):
    job = fio(ioengine=engine, iodepth=16, time_based=1, runtime=2)
    share = shares(stat("--", *job).together())
    assert share("aio", "uring_submit") == share(own) > 0 < share("block")


@pytest.mark.soak
@pytest.mark.guest
@pytest.mark.parametrize("kernel", ["6.1", "6.12", "6.18", "7.3"])
def test_the_same_servers_on_other_kernels(kernel):
    script = (
        f"TMPDIR=$IRQ_DIR URINGTOP={URINGTOP} {sys.executable} -m pytest {__file__} -k test_real"
    )
    guest = (ROOT / "scripts/vm", "--timeout=3000", kernel, "--", "sh", "-c", script)
    with Background(*guest) as tests:
        tests.wait(timeout=3100)


@pytest.mark.alone
def test_what_copy_on_write_costs_valkey_after_a_fork(valkey):
    writes = ("-t", "set", "-r", 20_000, "-d", 4000, "-P", 16, "-n", 20_000)
    valkey.benchmark(*writes)
    valkey.benchmark(*writes)
    before = under_load(valkey, lambda: valkey.benchmark(*writes))
    valkey.cli("config", "set", "rdb-key-save-delay", 100_000)
    valkey.cli("bgsave")
    with Uringtop("stat", "--json", "--no-children", "-p", valkey.pid) as top:
        valkey.benchmark(*writes)
        after = top.snapshot().process()
    assert before.total("faults", "cow_seconds") < after.total("faults", "cow_seconds") / 2
    assert after.total("faults", "cow_seconds") > 0.5 * after.total("faults", "seconds")
    assert after.total("faults", "cow_seconds") > 0.03 * after.total("cpu", "seconds")


def test_every_interval_adds_up_however_short():
    with (
        Background(*known("nop n=100000000000 batch=8 async=1")) as load,
        Uringtop("--json", "-i", "0.01", "-n", 60, "-p", load.pid) as top,
    ):
        intervals = Snapshot.parse_lines(top.wait().stdout)
    processes = [process for interval in intervals for process in interval.processes()]
    for process in processes:
        check_activities(process)
    assert all(
        any(process.total("activities", "samples", role=role) for process in processes)
        for role in ("app", "worker")
    )


@pytest.mark.parametrize(
    ("groups", "is_sampled"), [("cpu", True), ("all", True), ("sched,syscalls,uring,block", False)]
)
def test_only_a_list_that_names_it_has_the_sampler(groups, is_sampled):
    snapshot = stat("--probes", groups, "--", *BURN)
    assert ("activities" not in snapshot["unavailable"]) == is_sampled
    assert bool(snapshot.process().rows("activities")) == is_sampled
    assert (snapshot["unavailable"] == {}) == (groups == "all")


HIDE_KALLSYMS = 'mount --bind /dev/null /proc/kallsyms && exec "$@"'
REFUSE_PERF = ("-f", "-qq", "-o", os.devnull, "--seccomp-bpf", "--trace=perf_event_open")


@pytest.mark.parametrize("withheld", ["kallsyms", "perf_event_open"])
def test_all_else_works_on_a_hardened_host(withheld):
    prefix, fix = ("unshare", "--mount", "sh", "-c", HIDE_KALLSYMS, "sh"), "CAP_SYSLOG"
    if withheld == "perf_event_open":
        prefix = (tool("strace"), *REFUSE_PERF, "--inject=perf_event_open:error=EPERM")
        fix = "seccomp"
    snapshot = stat("--", *BURN, prefix=prefix)
    assert set(snapshot["unavailable"]) == SAMPLED
    assert withheld in snapshot["unavailable"]["activities"]
    assert fix in snapshot["unavailable"]["activities"]
    assert snapshot.process().rows("activities") == []
    assert snapshot.process().total("cpu", "seconds") >= 0.1


def test_serve_samples_after_it_has_dropped_its_privileges():
    with Exporter("--comm", "known") as exporter:
        output_of(*BURN)
        assert exporter.scrape().total("activities_samples_total", activity="user") > 50


HOTPLUG = """
    set -e
    cp "$1" "$2" /run
    cd "$3"
    online=/sys/devices/system/cpu/cpu1/online
    echo 0 >$online
    /run/uringtop --json -i 0.3 -- sh -c "
        for round in first again; do
            echo 1 >$online
            sleep 2
            cp /run/known /run/\\$round
            taskset -c 1 /run/\\$round burn ms=300 >/dev/null
            echo 0 >$online
        done" >intervals
"""


@pytest.mark.guest
def test_a_cpu_that_comes_online_is_sampled():
    with tempfile.TemporaryDirectory(dir=BUILD) as folder:
        command = ("sh", "-c", HOTPLUG, "sh", URINGTOP, workload("known"), folder)
        with Background(ROOT / "scripts/vm", "6.12", "--", *command) as guest:
            guest.wait(timeout=900)
        intervals = Snapshot.parse_lines(Path(folder, "intervals").read_text())
    for name in ("first", "again"):
        burning = [process for interval in intervals for process in interval.processes(comm=name)]
        assert (
            sum(process.total("activities", "samples", activity="user") for process in burning)
            > 100
        )
    assert sum(interval["lost"]["samples"] for interval in intervals) == 0
