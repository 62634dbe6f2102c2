"""Runs one shell command, and leaves none of its descendants behind.

This is a program of its own, so that it outlives a runner that was killed:

    guard.py STDOUT STDERR CPUS COMMAND

It prints the shell's PID, and holds the shell back until a line arrives on standard input, so a
recorder can attach first. When the shell exits it prints "STATUS SECONDS CPU_SECONDS". When
standard input closes it ends every descendant, daemons included. It exits once none is left.
"""

import contextlib
import ctypes
import os
import signal
import sys
import threading
import time

GRACE_SECONDS = 10
PR_SET_CHILD_SUBREAPER = 36


def stat_fields(pid: int) -> list[bytes]:
    """/proc/PID/stat from its third field, the state, on. Empty if the process is gone."""
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            return file.read().rpartition(b")")[2].split()
    except OSError:
        return []


def descendants(root: int) -> list[int]:
    children: dict[int, list[int]] = {}
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        if fields := stat_fields(pid):
            children.setdefault(int(fields[1]), []).append(pid)
    found = children.pop(root, [])
    for pid in found:
        found.extend(children.pop(pid, []))
    return found


def _end_descendants() -> None:
    """Never returns: the main thread exits when it has reaped the last one."""
    deadline = time.monotonic() + GRACE_SECONDS
    asked: set[int] = set()
    while True:
        overdue = time.monotonic() > deadline
        for pid in descendants(os.getpid()):
            if overdue or pid not in asked:
                asked.add(pid)
                with contextlib.suppress(OSError):
                    os.kill(pid, signal.SIGKILL if overdue else signal.SIGTERM)
        time.sleep(0.05)


def _spawn(stdout: str, stderr: str, command: str, gate: int) -> int:
    append = os.O_WRONLY | os.O_CREAT | os.O_APPEND
    return os.posix_spawnp(
        "sh",
        ["sh", "-c", f"read -r _ || exit; exec </dev/null; {command}"],
        os.environ,
        file_actions=[
            (os.POSIX_SPAWN_DUP2, gate, 0),
            (os.POSIX_SPAWN_OPEN, 1, stdout, append, 0o666),
            (os.POSIX_SPAWN_OPEN, 2, stderr, append, 0o666),
        ],
        setpgroup=0,
        setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),  # Python ignores them
    )


def _tell(*words: object) -> None:
    with contextlib.suppress(OSError):
        os.write(1, f"{' '.join(map(str, words))}\n".encode())


def main(stdout: str, stderr: str, cpus: str, command: str) -> None:
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    if cpus:
        os.sched_setaffinity(0, map(int, cpus.split(",")))
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: threading.Thread(target=_end_descendants).start())
    gate, opener = os.pipe()
    shell = _spawn(stdout, stderr, command, gate)
    started = time.monotonic()

    def obey() -> None:
        nonlocal started
        if os.read(0, 1):
            started = time.monotonic()
            os.write(opener, b"\n")
            os.read(0, 1)
        _end_descendants()

    threading.Thread(target=obey).start()
    _tell(shell)
    with contextlib.suppress(ChildProcessError):
        while True:
            pid, status, usage = os.wait4(-1, 0)
            if pid == shell:
                seconds = time.monotonic() - started
                _tell(os.waitstatus_to_exitcode(status), seconds, usage.ru_utime + usage.ru_stime)
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
