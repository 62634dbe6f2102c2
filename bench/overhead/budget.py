"""What `--budget 1` costs Valkey and fio, over whole runs in pairs, by their clients' figures."""

import contextlib
import json
import os
import random
import re
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from programs import BUILD, URINGTOP, running, wait_for

from .compare import Round, estimate
from .loads import DATA, TOOLS, prepare, valkey_server

PAIRS = int(os.environ.get("ROUNDS", "100"))
# Long enough to hold a window or two.
RUN_SECONDS = 3
# The first window spends the credit that uringtop starts with.
WARM_UP_SECONDS = 0.5
INTERRUPT_SECONDS = 4


@contextlib.contextmanager
def watching(*target: object) -> Iterator[None]:
    with running(URINGTOP, "--json", "--budget=1", *target, stdout=subprocess.DEVNULL) as top:
        wait_for(top, "measuring")
        yield


def valkey_run(port: int) -> Round:
    client = ["taskset", "-c", "1", f"{TOOLS}/valkey-benchmark", "-p", str(port), "-t", "set"]
    usual_rate = 100_000
    subprocess.check_output([*client, "-n", str(round(WARM_UP_SECONDS * usual_rate))])
    text = subprocess.check_output([*client, "-n", str(RUN_SECONDS * usual_rate)], text=True)
    ladder = re.findall(r"^([\d.]+)% <= ([\d.]+) milli", text.partition("Cumulative")[0], re.M)
    figures = {
        f"p{wanted}": next(float(time) for share, time in ladder if float(share) >= wanted)
        for wanted in (99, 99.9)
    }
    return figures | {"throughput": float(re.findall(r"summary: ([\d.]+) requests", text)[0])}


def fio_run() -> Round:
    job = (
        "--name=bench --thread --ioengine=io_uring --direct=1 --rw=randread --iodepth=32 "
        f"--invalidate=0 --time_based --runtime={RUN_SECONDS} --output-format=json "
        f"--ramp_time={WARM_UP_SECONDS * 1000:.0f}ms"
    )
    output = subprocess.check_output([TOOLS / "fio", *job.split(), f"--filename={DATA}"])
    reads = json.loads(output)["jobs"][0]["read"]
    times = reads["clat_ns"]["percentile"]
    return {f"p{it}": times[f"{it:f}"] / 1e6 for it in (99, 99.9)} | {"throughput": reads["iops"]}


def compare(title: str, run: Callable[[], Round], *target: object) -> None:
    def turn(is_watched: bool) -> Round:
        with watching(*target) if is_watched else contextlib.nullcontext():
            return run()

    pairs = [{side: turn(side) for side in random.sample((False, True), 2)} for _ in range(PAIRS)]
    changes = [{name: it[True][name] / it[False][name] for name in it[True]} for it in pairs]

    def change(name: str, some: Sequence[Round]) -> float:
        return 100 * (statistics.median(one[name] for one in some) - 1)

    for name in changes[0]:
        usual = statistics.median(pair[False][name] for pair in pairs)
        changed = estimate(changes, partial(change, name), 1)
        print(f"{title}'s {name}: {usual:g} untraced, {changed}% (n={PAIRS})", flush=True)


def interrupts() -> None:
    """What opening and closing windows does to a CPU that runs nothing of ours."""

    def calls() -> int:
        table = Path("/proc/interrupts").read_text()
        return int(re.findall(r"^\s*\S+:\s+\d+\s+(\d+).*Function call", table, re.M)[0])

    os.sched_setaffinity(0, {0})
    busy = ("taskset", "-c", "1", BUILD / "workloads/known", "getppid", f"n={10**10}")
    with running(*busy) as load:
        for option in ("--exact", "--budget=1"):
            with running(URINGTOP, "stat", option, "-p", load.pid) as top:
                wait_for(top, "measuring")
                before = calls()
                time.sleep(INTERRUPT_SECONDS)
                rate = (calls() - before) / INTERRUPT_SECONDS
            print(f"{option}: {rate:.0f} function call interrupts a second on another CPU")


def main() -> None:
    with valkey_server() as (pid, port):
        compare("Valkey", partial(valkey_run, port), "-p", pid)
    prepare()
    try:
        compare("fio", fio_run, "--comm", "fio")
    finally:
        DATA.unlink()
    interrupts()


if __name__ == "__main__":
    main()
