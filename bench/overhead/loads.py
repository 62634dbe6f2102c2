"""The loads. Each runs once under a tracer and returns nanoseconds per operation."""

import json
import os
import socket
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from programs import BUILD, running, wait_for

from .tracers import Tracer

DATA = BUILD / "bench.data"
TOOLS = BUILD / "tools/bin"
# Gives the load its PID before it starts, so that a tracer can attach first.
GATE = ("sh", "-c", 'read -r _; exec "$@"', "gate")


@dataclass(frozen=True)
class Load:
    name: str
    unit: str
    run: Callable[[Tracer], float]
    # Shown as throughput lost, where the others are time added.
    is_throughput: bool = False
    # Also run with the syscall probes off.
    isolates_syscalls: bool = False


def gated(tracer: Tracer, *command: object, bystander: bool = False) -> str:
    with (
        running(*GATE, *command) as load,
        running("sleep", "infinity") as decoy,
        tracer.tracing((decoy if bystander else load).pid),
    ):
        output, errors = load.communicate("\n")
        if load.returncode:
            raise SystemExit(f"{command} failed:\n{errors}")
        return output


def steady(load: str, tracer: Tracer, *, bystander: bool = False) -> float:
    program = BUILD / "workloads/steady"
    return float(gated(tracer, program, *load.split(), f"file={DATA}", bystander=bystander))


def fio(tracer: Tracer) -> float:
    job = "--name=bench --thread --ioengine=io_uring --direct=1 --rw=randread --bs=4k --iodepth=32"
    timing = "--invalidate=0 --time_based --runtime=400ms --output-format=json"
    report = gated(tracer, TOOLS / "fio", *job.split(), *timing.split(), f"--filename={DATA}")
    return 1e9 / float(json.loads(report[report.index("{") :])["jobs"][0]["read"]["iops"])


def valkey(tracer: Tracer) -> float:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        port = str(listener.getsockname()[1])
    server = (TOOLS / "valkey-server", "--bind", "127.0.0.1", "--port", port, "--save", "")
    count = "5000" if tracer.name.startswith("strace") else "35000"
    client = [str(TOOLS / "valkey-benchmark"), "-p", port, "-t", "set", "-n", count, "--csv"]
    with running("taskset", "-c", "0", *server) as process:
        wait_for(process, "Ready to accept", on_stdout=True)
        with tracer.tracing(process.pid):
            table = subprocess.check_output(["taskset", "-c", "1", *client], text=True)
    return 1e9 / float(table.splitlines()[-1].split(",")[1].strip('"'))


def prepare() -> None:
    with DATA.open("wb") as data:
        data.write(os.urandom(64 << 20))
        os.fsync(data.fileno())


NOPS = "nop batch=32"
LOADS = [
    Load("nop", "request", partial(steady, NOPS)),
    Load("cached-32", "request", partial(steady, "cached batch=32")),
    Load("cached-1", "request", partial(steady, "cached batch=1")),
    Load("sqpoll", "request", partial(steady, f"{NOPS} ring=sqpoll")),
    Load("getppid", "syscall", partial(steady, "getppid")),
    Load("pingpong", "switch", partial(steady, "pingpong"), isolates_syscalls=True),
    Load("bystander-nop", "request", partial(steady, NOPS, bystander=True)),
    Load(
        "bystander-getppid",
        "syscall",
        partial(steady, "getppid", bystander=True),
        isolates_syscalls=True,
    ),
    Load("fio", "read", fio, is_throughput=True),
    Load("valkey", "SET", valkey, is_throughput=True),
]
