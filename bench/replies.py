"""The `replies` table against the client's own figures, what it costs a request, and at scale."""

import contextlib
import csv
import itertools
import json
import os
import resource
import signal
import socket
import statistics
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from typing import Any

from overhead.loads import TOOLS
from programs import BUILD, URINGTOP, cpu_seconds, running, wait_for

REQUESTS = int(os.environ.get("REQUESTS", "100000"))
CONNECTIONS = int(os.environ.get("CONNECTIONS", "100000"))
ROUNDS = int(os.environ.get("ROUNDS", "15"))
RESP = BUILD / "workloads/resp"
VALKEY = (TOOLS / "valkey-server", "--bind", "127.0.0.1", "--save", "", "--port", "{port}")
# Work is planted in `resp`, so that the server's time outweighs the client's.
SERVERS = {
    "resp on epoll": (RESP, "serve", "epoll", "{port}", "work=100000"),
    "resp on io_uring": (RESP, "serve", "uring", "{port}", "work=100000"),
    "Valkey with stalls": (*VALKEY, "--enable-debug-command", "local"),
}
MODES = {"exact": ("--probes", "replies"), "budget": ("--budget", 1)}


def quantile(histogram: dict[str, Any], share: float) -> float:
    """In seconds, interpolated as `explain` does."""
    rank = share * sum(histogram["counts"])
    for bucket, count in enumerate(histogram["counts"], histogram["first_bucket"]):
        if count and rank <= count:
            start, end = ((8 + each % 8) << (each // 8 - 1) for each in (bucket, bucket + 1))
            return float(start + (end - start) * rank / count) / 1e9
        rank -= count
    return float("nan")


@contextlib.contextmanager
def serving(*command: object) -> Iterator[tuple[int, int]]:
    """Gives its process and its port."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    words = (port if word == "{port}" else word for word in command)
    with running("taskset", "-c", "0", *words) as server:
        wait_for(server, "listening" if command[0] == RESP else "Ready to accept", on_stdout=True)
        yield server.pid, port


@contextlib.contextmanager
def measuring(pid: int, *options: object) -> Iterator[dict[str, Any]]:
    """Gives a dictionary that holds the Snapshot once the block has ended."""
    with running(URINGTOP, "stat", "--json", *options, "-p", pid) as top:
        wait_for(top, "measuring")
        snapshot: dict[str, Any] = {}
        yield snapshot
        top.send_signal(signal.SIGINT)
        snapshot |= json.loads(top.communicate()[0])


def accuracy() -> None:
    client = (TOOLS / "valkey-benchmark", "-t", "get", "-n", REQUESTS, "--csv")
    stalls = ("-r", -1, "-i", 0.02, "debug", "sleep", 0.008)
    for name, command in SERVERS.items():
        for mode, options in MODES.items():
            with contextlib.ExitStack() as stack:
                pid, port = stack.enter_context(serving(*command))
                if "stalls" in name:
                    cli = TOOLS / "valkey-cli", "-p", port
                    stack.enter_context(running(*cli, *stalls, stdout=subprocess.DEVNULL))
                snapshot = stack.enter_context(measuring(pid, *options))
                words = ["taskset", "-c", "1", *map(str, client), "-p", str(port)]
                output = subprocess.check_output(words, text=True, stderr=subprocess.DEVNULL)
            [theirs] = csv.DictReader(output.splitlines())
            [ours] = snapshot["processes"][0]["replies"]
            figures = [f"count {ours['count'] / REQUESTS - 1:+.2%}"]
            for percent in (50, 99):
                truth = float(theirs[f"p{percent}_latency_ms"])
                timed = quantile(ours["time"], percent / 100) * 1e3
                figures.append(
                    f"p{percent} {timed:.3f} ms of {truth:.3f} ({timed / truth - 1:+.0%})"
                )
            print(f"{name}, {mode}: {', '.join(figures)}", flush=True)


def cost() -> None:
    """The probes also run for the client's end, which a server's host would not have."""
    load = ["taskset", "-c", "1", str(BUILD / "workloads/exchange"), "syscalls", "30000"]
    traced = [URINGTOP, "stat", "--probes", "replies", "-o", os.devnull, "--", *load]
    pairs = [
        [float(subprocess.check_output(each, stderr=subprocess.DEVNULL)) for each in (load, traced)]
        for _ in range(ROUNDS)
    ]
    low, added, high = statistics.quantiles(after - before for before, after in pairs)
    alone = statistics.median(before for before, _ in pairs)
    print(
        f"An exchange takes {alone:.0f} ns, and {added:.0f} more ({low:.0f} to {high:.0f}) traced"
    )


def crowd() -> None:
    """What an interval costs the collector, with so many connections that have each asked once."""
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    each = min(CONNECTIONS, 10_000, most - 100)
    with contextlib.ExitStack() as stack:
        start = stack.enter_context
        servers = (serving(RESP, "serve", "epoll", "{port}") for _ in range(CONNECTIONS // each))
        pids, ports = zip(*map(start, servers), strict=True)
        top = start(running(URINGTOP, "--json", "--exact", "--probes", "replies", "-p", *pids))
        intervals = map(json.loads, top.stdout or ())
        totals: Counter[str] = Counter()

        def collector_time(seconds: int) -> float:
            before = cpu_seconds(top.pid)
            for interval in itertools.islice(intervals, seconds):
                totals["lost"] += interval["lost"]["connections"]
                for row in (row for one in interval["processes"] for row in one["replies"]):
                    totals.update(replies=row["count"], bytes=row["bytes_out"])
            return (cpu_seconds(top.pid) - before) / seconds * 1e3

        collector_time(1)
        idle = collector_time(4)
        for port in ports:
            # At one request a second, its second round is hours away.
            start(running(RESP, "load", port, each, 0, 1))
        while totals["replies"] < 0.99 * each * len(ports) and not totals["lost"]:
            collector_time(1)
        collector_time(8)
        crowded = collector_time(16)
    print(
        f"{each * len(ports):,} connections: {totals['replies']:,} replies, "
        f"{totals['bytes'] // len('+OK..'):,} by their bytes, {totals['lost']} lost; the collector "
        f"takes {crowded:.1f} ms a second, and {idle:.1f} with none"
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (accuracy, cost, crowd)}
    for wanted in sys.argv[1:] or parts:
        parts[wanted]()
