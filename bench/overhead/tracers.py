"""The tracers under comparison. Each is a context in which one process is being traced."""

import contextlib
import json
import os
import shlex
import signal
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from programs import ROOT, URINGTOP, running, wait_for

from .floor import SYSCALL_TRACEPOINTS, empty_programs, hot_tracepoints

NONE, FLOOR, OURS, PEER = "none", "floor", "uringtop", "peer"
QUIET_FLOOR, QUIET_OURS = "floor, no syscalls", "uringtop, no syscalls"
PEER_ATTACH_SECONDS = float(os.environ.get("PEER_ATTACH_SECONDS", "1"))


@dataclass(frozen=True)
class Tracer:
    name: str
    tracing: Callable[[int], contextlib.AbstractContextManager[object]]
    # Slow to start or to run under, and so far from the rest that a few rounds place it.
    every: int = 1


@contextlib.contextmanager
def uringtop(pid: int, *options: str) -> Iterator[None]:
    with tempfile.TemporaryDirectory() as folder:
        command = (URINGTOP, "stat", "--json", "-o", f"{folder}/run.json", "-p", pid, *options)
        with running(*command, stop=signal.SIGINT) as process:
            wait_for(process, "measuring")
            yield
        with open(f"{folder}/run.json") as result:
            lost = {cause: count for cause, count in json.load(result)["lost"].items() if count}
    if lost:
        print(f"uringtop lost events: {lost}")


@contextlib.contextmanager
def announcing(text: str, *command: object) -> Iterator[None]:
    with running(*command, stop=signal.SIGINT) as process:
        wait_for(process, text)
        yield


@contextlib.contextmanager
def peer(pid: int) -> Iterator[None]:
    command = os.environ["PEER"]
    words = shlex.split(command if "{pid}" in command else command + " -p {pid}")
    with running(
        *(word.replace("{pid}", str(pid)) for word in words), stop=signal.SIGINT
    ) as process:
        time.sleep(PEER_ATTACH_SECONDS)
        if process.poll() is not None:
            raise SystemExit(f"PEER ended before the load began:\n{process.communicate()[1]}")
        yield


def all_tracers() -> list[Tracer]:
    hot = hot_tracepoints()
    quiet = [tracepoint for tracepoint in hot if tracepoint not in SYSCALL_TRACEPOINTS]
    recount = ("/usr/bin/python3", ROOT / "tests/recount_bcc.py")
    return [
        Tracer(NONE, lambda _: contextlib.nullcontext()),
        Tracer(FLOOR, lambda _: empty_programs(hot)),
        Tracer(OURS, uringtop),
        Tracer(QUIET_FLOOR, lambda _: empty_programs(quiet)),
        Tracer(QUIET_OURS, lambda pid: uringtop(pid, "--probes", "sched,uring,block")),
        Tracer("bcc", lambda pid: announcing("measuring", *recount, pid), every=5),
        Tracer("strace -c", lambda pid: announcing("attached", "strace", "-cfp", pid), every=5),
        *([Tracer(PEER, peer, every=2)] if os.environ.get("PEER") else []),
    ]
