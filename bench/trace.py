#!/usr/bin/env python3
"""Whether `uringtop trace` keeps up with 200,000 requests a second, and what it uses to do so.

The load is NOPs at a steady rate, in batches of 32, each batch with its own io_uring_enter. Every
request must be found in the file. Run it as root.
"""

import argparse
import gzip
import json
import os
import sys
import tempfile
import time
from pathlib import Path

from programs import BUILD, URINGTOP, running, wait_for

MODES = {
    "JSON": ("trace.json",),
    "gzip": ("trace.json.gz",),
    "--last, gzip": ("trace.json.gz", "--last", "1h", "--memory", "1GiB"),
}


def read_back(path: Path) -> tuple[int, int]:
    """The requests in the file, and the events that it says were dropped."""
    requests, line = 0, b""
    with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
        for line in file:
            requests += line.startswith(b'{"ph":"e","cat":"request"')
    dropped = json.loads(b"{" + line.removeprefix(b"],"))["otherData"]["dropped"]
    return requests, sum(dropped.values())


def measure(mode: str, folder: Path, rate: int, seconds: float) -> bool:
    name, *options = MODES[mode]
    path, total = folder / name, int(rate * seconds)
    with (
        running(BUILD / "workloads/paced", f"n={total}", f"rate={rate}") as load,
        running(URINGTOP, "trace", "-o", path, "-p", load.pid, *options) as tracer,
    ):
        wait_for(tracer, "measuring")
        achieved = float(load.communicate("go")[0])
        ended = time.monotonic()
        _, status, usage = os.wait4(tracer.pid, 0)
        finishing = time.monotonic() - ended
        if status:
            sys.exit(tracer.communicate()[1])
    requests, dropped = read_back(path)
    print(
        f"{mode:<13}{achieved:>11,.0f}{requests:>11,}{dropped:>9,}"
        f"{usage.ru_utime + usage.ru_stime:>7.2f}{usage.ru_maxrss / 1024:>9.0f}"
        f"{path.stat().st_size / 1e6:>9.0f}{finishing:>10.2f}"
    )
    path.unlink()
    return requests == total and dropped == 0 and achieved >= 0.99 * rate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=int, default=200_000, help="requests a second")
    parser.add_argument("--seconds", type=float, default=10)
    arguments = parser.parse_args()
    print("output        requests/s    in file  dropped  CPU s  RSS MiB  file MB  finish s")
    with tempfile.TemporaryDirectory(dir=BUILD) as folder:
        kept_up = [measure(mode, Path(folder), arguments.rate, arguments.seconds) for mode in MODES]
    if not all(kept_up):
        sys.exit("the rate was not reached, or requests were dropped")


if __name__ == "__main__":
    main()
