"""What uringtop itself uses: time to attach, CPU, resident memory and map memory."""

import os
import signal
import statistics
import subprocess
import time
from pathlib import Path

from programs import BUILD, URINGTOP, cpu_seconds, megabytes, running, total_of, wait_for

SECONDS = 10
ATTACHES = 9


def map_bytes(pid: int) -> int:
    descriptors = (path.read_text() for path in Path(f"/proc/{pid}/fdinfo").iterdir())
    maps = {total_of("map_id", text): text for text in descriptors if "map_type" in text}
    return sum(total_of("memlock", text) for text in maps.values())


def attach_seconds(*target: object) -> float:
    started = time.monotonic()
    with running(URINGTOP, "stat", "-o", os.devnull, *target, stop=signal.SIGINT) as top:
        wait_for(top, "measuring")
        return time.monotonic() - started


def report(title: str, *target: object) -> None:
    attach = statistics.median(attach_seconds(*target) for _ in range(ATTACHES))
    with running(URINGTOP, "--json", *target, stdout=subprocess.DEVNULL) as top:
        wait_for(top, "measuring")
        time.sleep(1.5)
        before = cpu_seconds(top.pid)
        time.sleep(SECONDS)
        share = (cpu_seconds(top.pid) - before) / SECONDS
        resident, peak = megabytes(top.pid, "VmRSS"), megabytes(top.pid, "VmHWM")
        maps = map_bytes(top.pid) / 1e6
    print(
        f"{title}: attaches in {attach:.2f} s, {share:.2%} of a core, "
        f"{resident:.1f} MB resident (peak {peak:.1f}), {maps:.1f} MB of maps"
    )


def main() -> None:
    with running(BUILD / "workloads/known", "nop", "batch=32", f"n={10**12}") as busy:
        report("one busy process", "-p", busy.pid)
    for threads in (1_000, 10_000):
        with running(
            BUILD / "workloads/crowd", f"threads={threads}", f"rings={threads // 10}"
        ) as crowd:
            wait_for(crowd, "ready")
            report(f"whole host, {threads} threads and {threads // 10} rings")


if __name__ == "__main__":
    main()
