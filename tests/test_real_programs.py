"""Valkey, fio and PostgreSQL: the ledger agrees with their own counts and explains their sleeps."""

import json
import re

import pytest

from harness import Uringtop, stat


def assert_explained(ledger):
    """Under 1% of switches have no known cause."""
    reasons = ledger.by("switches", "reason")
    assert reasons.get("other", 0) < 0.01 * sum(reasons.values()), reasons


def test_valkey_under_load(valkey):
    def writes():
        return int(re.search(r"total_writes_processed:(\d+)", valkey.cli("info", "stats"))[1])

    with Uringtop("stat", "--json", "-p", valkey.pid) as uringtop:
        valkey.benchmark("-n", 10000, "-c", 4, "-t", "get")
        replies = writes()
        snapshot = uringtop.snapshot()
    process = snapshot.process(pid=valkey.pid)
    assert (process["comm"], process["model"]) == ("valkey-server", "epoll")
    # The reply to INFO itself comes after the count that it reports.
    assert process.total("syscalls", name=("write", "writev")) == replies + 1
    assert process.total("waits", "events", call="epoll") >= 10000
    sleeps = process.total("switches", reason="epoll_wait")
    assert 0 < sleeps <= process.total("waits", "calls", call="epoll") + 1
    assert process.total("wakeups", by="softirq") > process.total("wakeups", by="process")
    assert process.total("requests") == 0
    assert_explained(process)
    assert snapshot.lost() == {}


def run_fio(command):
    snapshot = stat("--", *command)
    assert snapshot.lost() == {}
    [job] = json.loads(snapshot.output)["jobs"]
    assert job["read"]["total_ios"] == 4096
    return snapshot.together(comm="fio"), job["read"]


@pytest.mark.parametrize(
    "options",
    [{}, {"sqthread_poll": 1}, {"fixedbufs": 1, "registerfiles": 1}],
    ids=["plain", "sqpoll", "fixed"],
)
def test_fio_with_io_uring(fio, options):
    ledger, reads = run_fio(fio(iodepth=4, **options))
    assert ledger.total("requests") == ledger.total("completions") == reads["total_ios"]
    assert ledger.total("completions", "bytes") == reads["io_bytes"]
    # A read goes to a worker when others have filled the disk's queue.
    assert ledger.total("completions", path="irq") == reads["total_ios"] - ledger.total("punts")
    assert ledger.total("cpu", "threads", role="sqpoll") == options.get("sqthread_poll", 0)
    assert_explained(ledger)


def test_buffered_reads_that_wait_for_readahead(fio):
    snapshot = stat("--", *fio(rw="read", direct=0, bs="64k", iodepth=16, loops=4))
    paths = snapshot.together().by("completions", "path")
    assert paths["page_cache"] > 0 and "other" not in paths


def test_fio_with_libaio(fio):
    ledger, reads = run_fio(fio(ioengine="libaio", iodepth=4))
    assert ledger.total("waits", "submitted", call="aio") == reads["total_ios"]
    assert ledger.total("waits", "events", call="aio") == reads["total_ios"]
    assert ledger.total("requests") == 0
    assert_explained(ledger)


def test_postgres_backends_own_the_requests_on_the_postmasters_rings(postgres):
    postgres.sql(
        "create table t as select g, repeat('x', 500) from generate_series(1, 40000) g",
        "vacuum analyze t",
        "checkpoint",
    )
    with Uringtop("stat", "--json", "-p", postgres.pid) as uringtop:
        lines = postgres.sql(
            "set max_parallel_workers_per_gather = 0",
            "select pg_backend_pid()",
            *["select count(*) from t"] * 3,
            *["select 1"] * 1000,
            "select pg_stat_force_next_flush()",
            "select sum(reads), sum(read_bytes) from pg_stat_get_backend_io(pg_backend_pid())",
        ).split()
        snapshot = uringtop.snapshot()
    backend = snapshot.process(pid=int(lines[0]))
    reads, read_bytes = (int(value) for value in lines[-1].split("|"))
    assert backend["ppid"] == postgres.pid
    assert backend.total("requests") == backend.total("completions") > 100
    # Its other reads, of single catalogue pages, are plain system calls.
    assert 3 * 10e6 < backend.total("completions", "bytes") <= read_bytes
    plain = backend.total("syscalls", name=("pread64", "preadv"))
    assert reads - plain <= backend.total("requests") <= reads
    postmaster = snapshot.process(pid=postgres.pid)
    assert postmaster.total("requests") == 0
    assert len(postmaster.rows("rings")) > 100
    assert_explained(snapshot.together())
    assert snapshot.lost() == {}
