#!/usr/bin/env python3
"""The live view's own CPU and memory: on one process, and on a whole host with process churn.

It runs on a pseudo-terminal of 120x40 at the default interval. Run it as root.
"""

import argparse
import fcntl
import os
import pty
import select
import struct
import termios
import time
from pathlib import Path

from programs import BUILD, URINGTOP, cpu_seconds, megabytes, running, total_of

WINDOWS = 3
ALTERNATE_SCREEN = b"\x1b[?1049h"


def drain(screen: int, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0:
        if select.select([screen], [], [], left)[0]:
            os.read(screen, 1 << 16)


def forks_so_far() -> int:
    return total_of("processes", Path("/proc/stat").read_text())


def measure(title: str, seconds: float, *target: str) -> None:
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 40, 120, 0, 0))
    environment = os.environ | {"TERM": "xterm-256color", "LC_ALL": "C.UTF-8"}
    with running(URINGTOP, *target, stdin=terminal, stdout=terminal, env=environment) as view:
        pid = view.pid
        started = select.select([screen], [], [], 60)[0]
        if not started or not os.read(screen, 1 << 16).startswith(ALTERNATE_SCREEN):
            raise SystemExit("the view did not start")
        drain(screen, 2)
        print(title)
        for _ in range(WINDOWS):
            cpu, forks = cpu_seconds(pid), forks_so_far()
            drain(screen, seconds)
            share = (cpu_seconds(pid) - cpu) / seconds
            forks = forks_so_far() - forks
            heap, resident = megabytes(pid, "RssAnon"), megabytes(pid, "VmRSS")
            print(
                f"  {share:6.2%} of a CPU, {resident:.1f} MB resident ({heap:.1f} heap), "
                f"{forks / seconds:.0f} forks/s on the host"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=10, help="length of each window")
    seconds = parser.parse_args().seconds
    server = [str(BUILD / "workloads/pathology"), "epoll-busy-loop", "near=1", "ms=86400000"]
    with running(*server) as process:
        measure("One process", seconds, "-p", str(process.pid))
    with running("sh", "-c", "while :; do (:); done"):
        measure("Whole host, with churn", seconds)


if __name__ == "__main__":
    main()
