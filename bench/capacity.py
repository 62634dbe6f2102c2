"""The capacity that `explain` predicts at half load, and the ratio that narrowing gives.

Each is held against the untraced server, saturated, by its client's own count. A server has the
first CPU and its client the last. `--seconds 1` takes about two minutes.
"""

import argparse
import json
import os
import re
import socket
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager

from programs import BUILD, CLIENT_CPU, SERVER_CPU, URINGTOP, cpu_seconds, running

#: The model's form was chosen on the servers of the first group, and not on the second.
FITTED = {
    "resp, epoll": "resp serve epoll {port} work=2000",
    "resp, io_uring": "resp serve uring {port} work=2000",
}
UNSEEN = {
    "resp, batched writes": "resp serve batched {port} work=2000",
    "resp, plain receives": "resp serve uring {port} recv=plain work=2000",
    "50 µs of work, epoll": "limits epoll {port} work=50",
    "50 µs of work, io_uring": "limits uring {port} work=50",
    "Valkey": "valkey-server --bind 127.0.0.1 --port {port} --save ''",
}
#: The first client saturates these servers. The second spends longer on a request than they do.
TWINS = [
    ("resp serve epoll {port} work=20000", "resp serve epoll {port} work=24000"),
    ("resp serve epoll {port} work=10000", "resp serve uring {port} work=10000"),
]
FAST_CLIENT = "resp load {port} 64 0.1 0"
SLOW_CLIENT = "resp load {port} 64 0.1 0 work=50000"


@contextmanager
def serving(command: str) -> Iterator[tuple[int, int]]:
    """Yields its PID and port."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with running("sh", "-c", f"exec {SERVER_CPU} {command.format(port=port)}") as server:
        time.sleep(0.3)
        yield server.pid, port


def client(port: int, connections: int, seconds: float, rate: float) -> list[str]:
    return f"{CLIENT_CPU} resp load {port} {connections} {seconds} {rate:.0f}".split()


def saturated(pid: int, port: int, seconds: float) -> tuple[float, float]:
    """Requests for each second of the server's CPU time, and the share of the time that it ran.

    A client with one CPU cannot fill the cheapest servers, so the clock would understate them.
    """
    before = cpu_seconds(pid)
    said = subprocess.check_output(client(port, 128, seconds, 0), text=True)
    requests, took = map(float, re.findall(r"[\d.]+", said))
    used = cpu_seconds(pid) - before
    return requests / used, used / took


def predict(name: str, command: str, seconds: float) -> None:
    with serving(command) as (pid, port):
        measured, cells = [saturated(pid, port, seconds / 2)], []
        for connections in (4, 32):
            with running(*client(port, connections, 0, measured[0][0] / 2)):
                explain = [URINGTOP, "explain", "--json", "-p", str(pid), "-d", str(2 * seconds)]
                answer = json.loads(subprocess.run(explain, capture_output=True).stdout)
            limit = answer["runs"][0]["limit"] or {"kind": "none", "capacity": None}
            # Without replies the unit is an operation, of which a request has two.
            each = 1 if answer["unit"] == "reply" else 2
            cells.append((limit["kind"], (limit["capacity"] or 0) / each))
            measured.append(saturated(pid, port, seconds / 2))
    rate, busy = (statistics.median(column) for column in zip(*measured, strict=True))
    shown = " | ".join(f"{kind}, {found:,.0f} ({found / rate - 1:+.0%})" for kind, found in cells)
    print(f"| {name} | {rate:,.0f} ({busy:.0%} busy) | {shown} |", flush=True)


def narrow(twins: tuple[str, str], seconds: float) -> None:
    cells = []
    for load, narrowing in ((FAST_CLIENT, "off"), (SLOW_CLIENT, "auto")):
        options = [
            "--narrow",
            narrowing,
            "--pin",
            "--json",
            "--precision",
            "1.5",
            "--time-limit",
            str(15 * seconds),
        ]
        done = subprocess.run(
            [URINGTOP, "compare", *twins, "--load", load, *options], capture_output=True
        )
        [verdict] = json.loads(done.stdout)["verdicts"]
        found = verdict["throughput"]
        share = verdict["narrowed_to"]
        how = f"at {share:.0%} of a CPU" if share else "not narrowed"
        cells.append(f"{found['change']:+.1%} ±{(found['high'] - found['low']) * 50:.1f}, {how}")
    cells.append(f"{verdict['figures']['throughput']['change']:+.1%}")
    print(f"| {' against '.join(reversed(twins))} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=1, help="scales every measurement")
    parser.add_argument("--only", choices=["fitted", "unseen", "narrowing"])
    args = parser.parse_args()
    os.environ["PATH"] = f"{BUILD / 'workloads'}:{BUILD / 'tools/bin'}:{os.environ['PATH']}"
    for group, servers in (("fitted", FITTED), ("unseen", UNSEEN)):
        if args.only in (None, group):
            print(f"| Server, {group} | Saturated | From half load, 4 connections | 32 |")
            for name, command in servers.items():
                predict(name, command, args.seconds)
    if args.only in (None, "narrowing"):
        print("| Throughput | Saturated by its client | With a slow client | That, not narrowed |")
        for twins in TWINS:
            narrow(twins, args.seconds)


if __name__ == "__main__":
    main()
