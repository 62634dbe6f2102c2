"""How the gap between Netty's two transports depends on where and how it is measured."""

import json
import os
import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path

from programs import URINGTOP, cpu_seconds, running
from subjects import serving, subjects
from truth import change, output_of

ROUNDS = int(os.environ.get("ROUNDS", "20"))
NETTY = subjects(1)["netty"]
# The CPUs of the server, and of its client.
PLACES = {"anywhere": ("0,1", "0,1"), "on CPUs apart": ("0", "1"), "on one CPU": ("0", "0")}

Server = tuple[int, int]


def client(port: int, cpus: str = "0,1") -> list[str]:
    return ["taskset", "-c", cpus, *shlex.split((NETTY.client or "").format(port=port))]


def queued_seconds(pid: int) -> float:
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(path.read_text().split()[1]) for path in threads) / 1e9


def turn(servers: Sequence[Server], cpus: str) -> list[tuple[float, float]]:
    """Loads them at once. Gives each one's CPU time and wait for a CPU, for a request."""
    before = [(cpu_seconds(pid), queued_seconds(pid)) for pid, _ in servers]
    loads = [
        subprocess.Popen(client(port, cpus), stdout=subprocess.PIPE, text=True)
        for _, port in servers
    ]
    counts = [NETTY.told(load.communicate()[0])[0] for load in loads]
    return [
        ((cpu_seconds(pid) - cpu) / count, (queued_seconds(pid) - queued) / count)
        for (pid, _), (cpu, queued), count in zip(servers, before, counts, strict=True)
    ]


def report(title: str, rounds: Sequence[Sequence[tuple[float, float]]]) -> None:
    cost, queued = (sum(one[0][at] for one in rounds) / len(rounds) * 1e6 for at in range(2))
    gap = change([uring[0] / epoll[0] for epoll, uring in rounds])
    print(f"{title}: {gap}; epoll takes {cost:.1f} µs and waits {queued:.1f}", flush=True)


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
