"""Work outside a server's threads, against the kernel's own count of softirq time, and the memory
of each connection, against a plant. It needs two CPUs, and takes about a minute."""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path

from programs import BUILD, ROOT, URINGTOP

sys.path.insert(0, str(ROOT / "tests"))

from harness import Background, Uringtop
from harness.veth import Link

PLANTED = 256 << 10


def softirq_seconds(cpu: int) -> float:
    rows = (line.split() for line in Path("/proc/stat").read_text().splitlines())
    return next(int(row[7]) for row in rows if row[0] == f"cpu{cpu}") / 100


def steered(seconds: float) -> None:
    """Client and server share CPU 0, so CPU 1's softirqs are the server's packets."""
    print(f"  {'Valkey, RPS to CPU 1':<26}{'own':>8}{'outside':>9}{'softirq':>9}")
    spin, rest = "while :; do :; done", "sleep 600"
    for title, keeps, on_cpu_1 in (
        ("CPU 1 busy", 1, spin),
        ("CPU 1 idle", 1, rest),
        ("busy, no keep-alive", 0, spin),
    ):
        with Link() as link:
            link.steer(1)
            server = link.valkey(7000, 0)
            with (
                Background("taskset", "-c", 1, "sh", "-c", on_cpu_1),
                Background(*link.load(7000, 0, None), "-k", keeps),
                Uringtop("stat", "--json", "--budget", 1, "-p", server.pid) as uringtop,
            ):
                before = softirq_seconds(1)
                time.sleep(seconds)
                truth = softirq_seconds(1) - before
                process = uringtop.snapshot().process()
        own = process.total("cpu", "seconds")
        outside = process.total("outside", "seconds", kind="network")
        print(f"  {title:<26}{own:7.2f}s{outside:8.2f}s{truth:8.2f}s", flush=True)


def planted(seconds: float) -> None:
    resp = BUILD / "workloads/resp"
    for backend in ("epoll", "uring"):
        servers = [f"{resp} serve {backend} {{port}} memory={size}" for size in (0, PLANTED)]
        options = ["--load", f"{resp} load {{port}} 100 0.3 0", "--time-limit", str(3 * seconds)]
        command = [URINGTOP, "compare", "--json", *servers, *options]
        answer = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
        more = answer["verdicts"][0]["bytes_each"]
        print(f"  256 KiB planted, {backend}: {more / 1024:.1f} KiB ({more / PLANTED - 1:+.1%})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=5)
    seconds = parser.parse_args().seconds
    steered(seconds)
    planted(seconds)


if __name__ == "__main__":
    main()
