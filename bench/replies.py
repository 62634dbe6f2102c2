"""The `replies` table against the client's own figures, what it costs a request, and at scale."""

import contextlib
import csv
import json
import os
import resource
import signal
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from typing import Any

from overhead.loads import TOOLS
from programs import BUILD, URINGTOP, cpu_seconds, running, wait_for

REQUESTS = int(os.environ.get("REQUESTS", "200000"))
CONNECTIONS = int(os.environ.get("CONNECTIONS", "100000"))
ROUNDS = int(os.environ.get("ROUNDS", "15"))
PORT = 17431
RESP = BUILD / "workloads/resp"
VALKEY = (TOOLS / "valkey-server", "--bind", "127.0.0.1", "--port", PORT, "--save", "")
# Work is planted in `resp`, so that the server's time outweighs the client's.
SERVERS = {
    "resp on epoll": (RESP, "serve", "epoll", PORT, "work=20000"),
    "resp on io_uring": (RESP, "serve", "uring", PORT, "work=20000"),
    "Valkey with stalls": (*VALKEY, "--enable-debug-command", "local"),
}
MODES = {"exact": ("--probes", "replies"), "budget": ("--budget", 1)}
PING = b"*1\r\n$4\r\nPING\r\n"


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
def serving(*command: object) -> Iterator[int]:
    with running("taskset", "-c", "0", *command) as server:
        wait_for(server, "listening" if command[0] == RESP else "Ready to accept", on_stdout=True)
        yield server.pid


@contextlib.contextmanager
def measuring(pid: int, *options: object) -> Iterator[dict[str, Any]]:
    """Gives a dictionary that holds the Snapshot once the block has ended."""
    with running(URINGTOP, "stat", "--json", *options, "-p", pid) as top:
        wait_for(top, "measuring")
        snapshot = {"collector": top.pid}
        yield snapshot
        top.send_signal(signal.SIGINT)
        snapshot |= json.loads(top.communicate()[0])


def accuracy() -> None:
    client = (TOOLS / "valkey-benchmark", "-p", PORT, "-t", "get", "-n", REQUESTS, "--csv")
    stalls = (TOOLS / "valkey-cli", "-p", PORT, "-r", -1, "-i", 0.02, "debug", "sleep", 0.008)
    for name, command in SERVERS.items():
        for mode, options in MODES.items():
            with contextlib.ExitStack() as stack:
                pid = stack.enter_context(serving(*command))
                if "stalls" in name:
                    stack.enter_context(running(*stalls, stdout=subprocess.DEVNULL))
                snapshot = stack.enter_context(measuring(pid, *options))
                words = ["taskset", "-c", "1", *map(str, client)]
                output = subprocess.check_output(words, text=True, stderr=subprocess.DEVNULL)
            [theirs] = csv.DictReader(output.splitlines())
            [ours] = snapshot["processes"][0]["replies"]
            figures = [f"count {ours['count'] / REQUESTS - 1:+.2%}"]
            for percent in (50, 99):
                truth = float(theirs[f"p{percent}_latency_ms"])
                timed = quantile(ours["time"], percent / 100) * 1e3
                figures.append(f"p{percent} {timed:.3f} ms of {truth:.3f} ({timed / truth - 1:+.0%})")
            print(f"{name}, {mode}: {', '.join(figures)}", flush=True)


def cost() -> None:
    """The probes also run for the client's end, which a server's host would not have."""
    load = ["taskset", "-c", "1", str(BUILD / "workloads/exchange"), "syscalls", "50000"]
    traced = [URINGTOP, "stat", "--probes", "replies", "-o", os.devnull, "--", *load]
    pairs = [
        [float(subprocess.check_output(each, stderr=subprocess.DEVNULL)) for each in (load, traced)]
        for _ in range(ROUNDS)
    ]
    low, added, high = statistics.quantiles(after - before for before, after in pairs)
    alone = statistics.median(before for before, _ in pairs)
    print(f"An exchange takes {alone:.0f} ns, and {added:.0f} more ({low:.0f} to {high:.0f}) traced")


def crowd() -> None:
    """What an interval costs the collector, with so many connections that have each asked once."""
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    count, seconds = min(CONNECTIONS, most - 100), 10
    server = (*VALKEY, "--maxclients", count + 10, "--tcp-backlog", 4096)
    with serving(*server) as pid, contextlib.ExitStack() as stack:
        with measuring(pid, "--probes", "replies") as snapshot:

            def collector_time() -> float:
                before = cpu_seconds(snapshot["collector"])
                time.sleep(seconds)
                return (cpu_seconds(snapshot["collector"]) - before) / seconds * 1e3

            idle = collector_time()
            for number in range(count):
                source = f"127.0.1.{number % 200 + 1}", 0
                connection = socket.create_connection(("127.0.0.1", PORT), source_address=source)
                stack.enter_context(connection).sendall(PING)
                connection.recv(16)
            crowded = collector_time()
        [row] = snapshot["processes"][0]["replies"]
        print(
            f"{count:,} connections: {row['count']:,} replies, {row['bytes_in'] // len(PING):,} by "
            f"their bytes, {snapshot['lost']['connections']} lost; the collector takes "
            f"{crowded:.1f} ms a second, and {idle:.1f} with none"
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (accuracy, cost, crowd)}
    for wanted in sys.argv[1:] or parts:
        parts[wanted]()
