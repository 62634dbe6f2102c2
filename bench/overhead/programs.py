"""Where the programs are, and how to run one without leaving it behind."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
URINGTOP = os.environ.get("URINGTOP", str(BUILD / "uringtop"))

Process = subprocess.Popen[str]


@contextlib.contextmanager
def running(*command: object, stop: signal.Signals = signal.SIGKILL) -> Iterator[Process]:
    pipe = subprocess.PIPE
    words = [str(word) for word in command]
    with subprocess.Popen(
        words, stdin=pipe, stdout=pipe, stderr=pipe, text=True, start_new_session=True
    ) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, stop)
                try:
                    process.communicate(timeout=20)
                except subprocess.TimeoutExpired:
                    os.killpg(process.pid, signal.SIGKILL)


def wait_for(process: Process, text: str, *, on_stdout: bool = False) -> None:
    said = ""
    for line in (process.stdout if on_stdout else process.stderr) or ():
        said += line
        if text in line:
            return
    raise SystemExit(f"{process.args!r} ended without saying {text!r}:\n{said}")


def cpu_ns(pid: int) -> int:
    """Of all the process's threads."""
    tasks = Path(f"/proc/{pid}/task").iterdir()
    return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks)
