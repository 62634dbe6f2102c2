#!/usr/bin/env python3
"""The live view's own CPU and memory: on one process, and on a whole host with process churn.

It runs on a pseudo-terminal of 120x40 at the default interval. Run it as root.
"""

import argparse
import contextlib
import fcntl
import os
import pty
import re
import select
import signal
import struct
import subprocess
import termios
import time
from collections.abc import Iterator
from pathlib import Path

BUILD = Path(__file__).resolve().parents[1] / "build"
URINGTOP = os.environ.get("URINGTOP", str(BUILD / "uringtop"))
WINDOWS = 3
ALTERNATE_SCREEN = b"\x1b[?1049h"


@contextlib.contextmanager
def running(*command: str | Path, terminal: int = subprocess.DEVNULL) -> Iterator[int]:
    environment = os.environ | {"TERM": "xterm-256color", "LC_ALL": "C.UTF-8"}
    with subprocess.Popen(
        command, stdin=terminal, stdout=terminal, env=environment, start_new_session=True
    ) as process:
        try:
            yield process.pid
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def drain(screen: int, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0:
        if select.select([screen], [], [], left)[0]:
            os.read(screen, 1 << 16)


def cpu_seconds(pid: int) -> float:
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


def figure(path: str, name: str) -> int:
    return int(re.findall(rf"^{name}\s+(\d+)", Path(path).read_text(), re.M)[0])


def measure(title: str, seconds: float, *target: str) -> None:
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 40, 120, 0, 0))
    with running(URINGTOP, *target, terminal=terminal) as pid:
        started = select.select([screen], [], [], 60)[0]
        if not started or not os.read(screen, 1 << 16).startswith(ALTERNATE_SCREEN):
            raise SystemExit("the view did not start")
        drain(screen, 2)
        print(title)
        for _ in range(WINDOWS):
            cpu, forks = cpu_seconds(pid), figure("/proc/stat", "processes")
            drain(screen, seconds)
            share = (cpu_seconds(pid) - cpu) / seconds
            forks = figure("/proc/stat", "processes") - forks
            heap = figure(f"/proc/{pid}/status", "RssAnon:") / 1024
            resident = figure(f"/proc/{pid}/status", "VmRSS:") / 1024
            print(
                f"  {share:6.2%} of a CPU, {resident:.1f} MiB resident ({heap:.1f} heap), "
                f"{forks / seconds:.0f} forks/s on the host"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=10, help="length of each window")
    seconds = parser.parse_args().seconds
    server = [str(BUILD / "workloads/pathology"), "epoll-busy-loop", "near=1", "ms=86400000"]
    with running(*server) as pid:
        measure("One process", seconds, "-p", str(pid))
    with running("sh", "-c", "while :; do (:); done"):
        measure("Whole host, with churn", seconds)


if __name__ == "__main__":
    main()
