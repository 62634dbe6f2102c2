"""How the gap between Netty's two transports depends on where and how it is measured."""

import contextlib
import json
import os
import re
import shlex
import statistics
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from programs import URINGTOP, cpu_seconds, running
from subjects import serving, subjects
from truth import change, output_of

ROUNDS = int(os.environ.get("ROUNDS", "20"))
NETTY = subjects(1)["netty"]
# The CPUs of the server, and of its client.
PLACES = {"anywhere": ("0,1", "0,1"), "on CPUs apart": ("0", "1"), "on one CPU": ("0", "0")}

Server = tuple[int, int]


class Usage(NamedTuple):
    cpu_us: float
    queued_us: float
    switches: float
    migrations: float


def client(port: int, cpus: str = "0,1") -> list[str]:
    return ["taskset", "-c", cpus, *shlex.split((NETTY.client or "").format(port=port))]


def usage(pid: int) -> Usage:
    times, details = [], ""
    for thread in Path(f"/proc/{pid}/task").iterdir():
        # The JVM ends compiler threads that it no longer needs.
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            times.append((thread / "schedstat").read_text().split())
            details += (thread / "sched").read_text()
    migrations = sum(map(int, re.findall(r"nr_migrations +: +(\d+)", details)))
    queued, switches = (sum(int(row[at]) for row in times) for at in (1, 2))
    return Usage(cpu_seconds(pid) * 1e6, queued / 1e3, switches, migrations)


def turn(servers: Sequence[Server], cpus: str) -> list[Usage]:
    """Loads them at once. Gives what each one used for a request."""
    before = [usage(pid) for pid, _ in servers]
    loads = [
        subprocess.Popen(client(port, cpus), stdout=subprocess.PIPE, text=True)
        for _, port in servers
    ]
    counts = [NETTY.told(load.communicate()[0])[0] for load in loads]
    return [
        Usage(*((now - then) / count for now, then in zip(usage(pid), earlier, strict=True)))
        for (pid, _), earlier, count in zip(servers, before, counts, strict=True)
    ]


def report(title: str, rounds: Sequence[Sequence[Usage]]) -> None:
    gap = change([uring.cpu_us / epoll.cpu_us for epoll, uring in rounds])
    print(f"{title}: {gap}", flush=True)
    for name, turns in zip(NETTY.variants, zip(*rounds, strict=True), strict=True):
        means = zip(Usage._fields, map(statistics.fmean, zip(*turns, strict=True)), strict=True)
        print(f"  {name}:", ", ".join(f"{field} {mean:.3g}" for field, mean in means))


def main() -> None:
    epoll, uring = NETTY.variants.values()
    with serving(epoll) as first, serving(uring) as second:
        servers = (first, second)
        # A JVM compiles for several seconds.
        for _ in range(12):
            turn(servers, "0,1")
        report("untraced, at once", [turn(servers, "0,1") for _ in range(ROUNDS)])
        with running(*client(first[1]), "-d1h"), running(*client(second[1]), "-d1h"):
            for flags in ([], ["--exact"]):
                watching = ("-d", str(ROUNDS), "-p", str(first[0]), str(second[0]), *flags)
                answer = json.loads(output_of(URINGTOP, "explain", "--json", *watching))
                cpu = answer["verdicts"][0]["cpu"]
                found = "{change:+.1%} ({low:+.1%} to {high:+.1%})".format(**cpu)
                print(" ".join(["explain", *flags, "at once:", found]), flush=True)
        for place, (own, others) in PLACES.items():
            for pid, _ in servers:
                output_of("taskset", "--all-tasks", "--cpu-list", "--pid", own, str(pid))
            rounds = [[turn([one], others)[0] for one in servers] for _ in range(ROUNDS)]
            report(f"untraced, in turns, {place}", rounds)


if __name__ == "__main__":
    main()
