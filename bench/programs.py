"""Where the programs are, how to run one without leaving it behind, and what it has used."""

import contextlib
import os
import re
import signal
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
URINGTOP = os.environ.get("URINGTOP", str(BUILD / "uringtop"))
SERVER_CPU, CLIENT_CPU = (f"taskset -c {pick(os.sched_getaffinity(0))}" for pick in (min, max))

Process = subprocess.Popen[str]


@contextlib.contextmanager
def running(
    *command: object, stop: signal.Signals = signal.SIGKILL, **options: Any
) -> Iterator[Process]:
    """Its three streams are pipes, unless the keywords, which go to Popen, say otherwise."""
    options = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | options
    words = [str(word) for word in command]
    with subprocess.Popen(words, text=True, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, stop)
                try:
                    process.communicate(timeout=20)
                except subprocess.TimeoutExpired:
                    os.killpg(process.pid, signal.SIGKILL)


def wait_for(process: Process, text: str, *, on_stdout: bool = False) -> str:
    """Returns the first line that holds the text."""
    said = ""
    for line in (process.stdout if on_stdout else process.stderr) or ():
        said += line
        if text in line:
            return line
    raise SystemExit(f"{process.args!r} ended without saying {text!r}:\n{said}")


def cpu_seconds(pid: int) -> float:
    """Of all the process's threads."""
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(path.read_text().split()[0]) for path in threads) / 1e9


def total_of(field: str, text: str) -> int:
    """Adds up a field of a file in /proc."""
    return sum(int(number) for number in re.findall(rf"^{field}:?\s+(\d+)", text, re.MULTILINE))


def megabytes(pid: int, field: str) -> float:
    """A size in the process's status, such as VmRSS."""
    return total_of(field, Path(f"/proc/{pid}/status").read_text()) * 1024 / 1e6
