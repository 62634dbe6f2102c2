"""How much of the slowest 1% goes to a known cause, and whether a budget still finds one stall.

BUDGET=1 runs the first part under that budget. LOAD_SECONDS (2) is the length of each load, and
STALL_SECONDS (20) that of a run with one stall.
Name parts to run only those: plants, servers, stalls.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from programs import BUILD, ROOT, URINGTOP, running, wait_for

sys.path.insert(0, str(ROOT / "tests"))
from harness import Netty, Postgres, Valkey
from harness.cgroups import quota

SECONDS = int(os.environ.get("LOAD_SECONDS", "2"))
STALL_SECONDS = int(os.environ.get("STALL_SECONDS", "20"))
MODE = ["--budget", os.environ["BUDGET"]] if "BUDGET" in os.environ else []
VICTIMS = BUILD / "workloads/victims"
PLANTS = {
    "cpu": "cpu",
    "blocked": "blocked",
    "queue": "queue",
    "burst": "queue",
    "runqueue": "runqueue",
    "helper": "waiting",
    "timeout": "waiting",
    "batch": "waiting",
    "nagle": "network",
}


def uringtop(*words: object) -> str:
    command = [URINGTOP, *map(str, words)]
    return subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL)


def report(name: str, cause: str, recording: Path) -> None:
    slow = json.loads(uringtop("explain", "--json", recording))["runs"][0]["replies"]["slow"]
    share = sum(each["share"] for each in slow if each["cause"] == cause)
    first = ", ".join(f"{each['cause']} {each['share']:.0%} ({each['where']})" for each in slow[:2])
    # On a host that is not idle, other programs really do delay the replies.
    queued = sum(each["share"] for each in slow if each["cause"] == "runqueue" != cause)
    verdict = "ok  " if share >= 0.7 else "MISS"
    shares = f"{share:4.0%} {verdict} {share / (1 - queued):4.0%} without runqueue"
    print(f"{name:22} {cause:10} {shares}; {first}", flush=True)


def procs_of(inside: list[str]) -> Path:
    return Path(inside[2].split(";")[0].split("> ")[1])


def plants(folder: Path) -> None:
    def plant(name: str, cause: str, *options: str) -> None:
        path = folder / f"{name}.jsonl.zst"
        uringtop("record", *MODE, "-o", path, "--", VICTIMS, f"seconds={SECONDS}", *options)
        report(name, cause, path)

    for model in ("epoll", "uring"):
        for name, cause in PLANTS.items():
            if (name, model) != ("batch", "epoll"):
                plant(f"{name} {model}", cause, f"plant={name}", f"model={model}")
        with quota(30_000) as (inside, _):
            options = (f"model={model}", "work_us=300", f"join={procs_of(inside)}")
            plant(f"quota {model}", "throttled", *options)


def watch(name: str, cause: str, pid: int, load: list[Any], act: Callable[[], object]) -> None:
    """Records the server under its load, and acts five times a second meanwhile."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "run.jsonl.zst")
        recorder = (URINGTOP, "record", *MODE, "-o", path, "-d", SECONDS, "-p", pid)
        with running(*load, stdout=subprocess.DEVNULL):
            time.sleep(0.3)
            with running(*recorder) as recording:
                wait_for(recording, "measuring")
                while recording.poll() is None:
                    act()
                    time.sleep(0.2)
        report(name, cause, path)


def servers(folder: Path) -> None:
    with Valkey(folder, "--enable-debug-command", "local") as valkey:
        valkey.cli("debug", "populate", 200_000)
        load = valkey.benchmark_command("-t", "get", "-c", 200, "-n", 10**9)
        watch("Valkey, KEYS", "cpu", valkey.pid, load, lambda: valkey.cli("keys", "none*"))
        valkey.cli("debug", "populate", 300_000, "large", 5000)
        valkey.cli("config", "set", "rdbcompression", "no")

        def fork() -> None:
            valkey.cli("bgsave")
            valkey.cli("bgsave", "cancel")

        watch("Valkey, BGSAVE", "cpu", valkey.pid, load, fork)
        with quota(20_000) as (inside, _):
            procs = procs_of(inside)
            procs.write_text(str(valkey.pid))
            watch("Valkey, CPU quota", "throttled", valkey.pid, load, lambda: None)
            (procs.parents[1] / procs.name).write_text(str(valkey.pid))
    # SIGQUIT then makes a full collection. Asking by jcmd would start a JVM that takes the CPUs.
    os.environ["JAVA_TOOL_OPTIONS"] = "-XX:+PrintClassHistogram"
    for transport in ("epoll", "io_uring"):
        with Netty(transport) as netty:
            netty.wrk(seconds=6)
            load = netty.wrk_command(seconds=600, connections=200)
            collect = partial(os.kill, netty.pid, signal.SIGQUIT)
            watch(f"Netty {transport}, GC", "blocked", netty.pid, load, collect)
    with Postgres(folder, fsync="on") as postgres:
        postgres.pgbench_init()
        load = postgres.pgbench_command("-N", "-c", 1, "-T", 600)
        watch("PostgreSQL, idle disk", "blocked", postgres.pid, load, lambda: None)
        writer = ["dd", "if=/dev/zero", f"of={folder}/other", "bs=16M", "count=8", "oflag=direct"]
        write = partial(subprocess.run, writer, stderr=subprocess.DEVNULL)
        watch("PostgreSQL, busy disk", "blocked", postgres.pid, load, write)


def stalls(folder: Path) -> None:
    path = folder / "stall.json"
    once = (f"seconds={STALL_SECONDS}", f"every_ms={STALL_SECONDS * 600}", "plant_ms=50")
    for plant in ("cpu", "blocked", "none"):
        for model in ("epoll", "uring"):
            load = (VICTIMS, f"plant={plant}", f"model={model}", "pause_us=0", "work_us=2", *once)
            uringtop("stat", "--budget", 1, "--json", "-o", path, "--", *load)
            snapshot = json.loads(path.read_text())
            found = [it["summary"] for it in snapshot["findings"] if it["id"] == "loop-stall"]
            coverage = snapshot["estimated"].get("waits", {"coverage": 1})["coverage"]
            print(f"{plant:8}{model:6} traced {coverage:5.1%}  {' '.join(found) or 'no stall'}")


if __name__ == "__main__":
    for part in (plants, servers, stalls):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
                Path(scratch).chmod(0o755)
                part(Path(scratch))
