"""The loads. Each runs for as long as it is wanted, and can be timed at any moment."""

import contextlib
import mmap
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from programs import BUILD, running, total_of
from subjects import serving, subjects

DATA = BUILD / "bench.data"
TOOLS = BUILD / "tools/bin"
READ_BYTES = 4096
TURN_SECONDS = 0.03
STALLED_SECONDS = 10
# As in workloads/steady.
KEPT_SLICES = 4095


@dataclass(frozen=True)
class Work:
    # The process to trace.
    pid: int
    # Takes one turn's reading, in nanoseconds per operation.
    pace: Callable[[], float]


@dataclass(frozen=True)
class Load:
    name: str
    unit: str
    start: Callable[[], contextlib.AbstractContextManager[Work]]
    # Shown as throughput lost, where the others are time added.
    is_throughput: bool = False
    # Also run with the syscall probes off.
    isolates_syscalls: bool = False


def wait_for_more(count: Callable[[], int], than: int) -> int:
    """Lets at least one turn pass."""
    for _ in range(round(STALLED_SECONDS / TURN_SECONDS)):
        time.sleep(TURN_SECONDS)
        if (now := count()) > than:
            return now
    raise SystemExit(f"the load did nothing for {STALLED_SECONDS} s; see its errors above")


def mean_pace(operations: Callable[[], int]) -> float:
    before, started = operations(), time.perf_counter_ns()
    done = wait_for_more(operations, before) - before
    return (time.perf_counter_ns() - started) / done


def slice_pace(words: Sequence[int]) -> float:
    """The lower decile of a turn's slices, since whatever else a host does only ever slows one."""
    # The slice under way began before the turn.
    first = words[0] + 1
    taken = range(first, wait_for_more(lambda: words[0], first))
    slices = sorted(words[1 + number % KEPT_SLICES] for number in taken)
    return slices[len(slices) // 10] / 1000


@contextlib.contextmanager
def steady(load: str, is_bystander: bool = False) -> Iterator[Work]:
    # On a disk, writeback would now and then make these pages fault.
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as slices:
        slices.truncate(8 * (1 + KEPT_SLICES))
        options = (*load.split(), f"file={DATA}", f"slices={slices.name}")
        with (
            mmap.mmap(slices.fileno(), 0) as pages,
            memoryview(pages).cast("Q") as words,
            running(BUILD / "workloads/steady", *options, stderr=None) as process,
            running("sleep", "infinity") as decoy,
        ):
            traced = decoy if is_bystander else process
            yield Work(traced.pid, partial(slice_pace, words))


@contextlib.contextmanager
def fio() -> Iterator[Work]:
    job = "--name=bench --thread --ioengine=io_uring --direct=1 --rw=randread --bs=4k --iodepth=32"
    command = (TOOLS / "fio", *job.split(), "--invalidate=0", "--time_based", "--runtime=1h")
    with running(*command, f"--filename={DATA}", stderr=None) as process:
        io = Path(f"/proc/{process.pid}/io")

        def reads() -> int:
            return total_of("read_bytes", io.read_text()) // READ_BYTES

        yield Work(process.pid, partial(mean_pace, reads))


def valkey_server() -> contextlib.AbstractContextManager[tuple[int, int]]:
    """Its PID and port."""
    return serving("taskset -c 0 " + subjects(1)["valkey"].variants["epoll"])


@contextlib.contextmanager
def valkey() -> Iterator[Work]:
    with valkey_server() as (pid, port):
        client = (TOOLS / "valkey-benchmark", "-p", port, "-t", "set", "-n", 2 * 10**9, "--csv")
        with (
            running("taskset", "-c", "1", *client, stdout=subprocess.DEVNULL),
            socket.create_connection(("127.0.0.1", port)) as connection,
            connection.makefile("rb") as replies,
        ):

            def commands() -> int:
                connection.sendall(b"INFO stats\r\n")
                stats = replies.read(int(replies.readline()[1:]) + 2).decode()
                return total_of("total_commands_processed", stats.replace(":", " "))

            yield Work(pid, partial(mean_pace, commands))


def prepare() -> None:
    with DATA.open("wb") as data:
        data.write(os.urandom(64 << 20))
        os.fsync(data.fileno())


bystander = partial(steady, is_bystander=True)
NOPS = "nop batch=32"
LOADS = [
    Load("nop", "request", partial(steady, NOPS)),
    Load("cached-32", "request", partial(steady, "cached batch=32")),
    Load("cached-1", "request", partial(steady, "cached batch=1")),
    Load("sqpoll", "request", partial(steady, f"{NOPS} ring=sqpoll")),
    Load("getppid", "syscall", partial(steady, "getppid")),
    Load("pingpong", "switch", partial(steady, "pingpong"), isolates_syscalls=True),
    Load("bystander-nop", "request", partial(bystander, NOPS)),
    Load("bystander-getppid", "syscall", partial(bystander, "getppid"), isolates_syscalls=True),
    Load("fio", "read", fio, is_throughput=True),
    Load("valkey", "SET", valkey, is_throughput=True),
]
