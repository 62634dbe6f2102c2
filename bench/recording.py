#!/usr/bin/env python3
"""What a day of one busy process costs: bytes on disk, and the time and memory to read it.

A saturated io_uring server is really recorded for a short while. Each interval of the day is one
of those, picked at random, with fresh noise on every measurement, so no line ever repeats.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import zstandard
from programs import BUILD, ROOT, URINGTOP, running, wait_for

RESP = BUILD / "workloads/resp"
DAY = 86_400
# The recorder's level. main() checks that it gives the recorder's size.
LEVEL = 9
# Names, and the numbers that identify or configure something, are not measurements.
FIXED = "schema|cpus|pid|ppid|started_ns|id|tid|cpu|poller|[sc]q_entries|first_bucket|threads"
TOKEN = re.compile(rf'"(?:{FIXED})":\d+|"(?:[^"\\]|\\.)*"|(\d[\d.]*(?:e-?\d+)?)')
LOAD = "import sys, uringtop; r = uringtop.load(sys.argv[1]); [r.table(t) for t in r.tables]"


class Interval:
    """A real line, taken apart into its text and its measurements."""

    def __init__(self, line: str) -> None:
        _, _, rest = line.partition(',"host":')
        numbers = [match for match in TOKEN.finditer(rest) if match[1]]
        edges = [0, *(edge for match in numbers for edge in match.span()), len(rest)]
        pieces = (rest[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
        self.template = "%r".join(piece.replace("%", "%%") for piece in pieces)
        self.is_time = [not match[1].isdigit() for match in numbers]
        whole = np.rint([float(match[1]) for match in numbers] * np.where(self.is_time, 1e9, 1))
        # Large counts that are equal, such as requests and their completions, stay equal.
        groups = np.where(whole > 1000, whole, -1 - np.arange(len(whole)))
        _, first, self.group_of = np.unique(groups, return_index=True, return_inverse=True)
        self.means = whole[first]

    def vary(self, random: np.random.Generator, start_ns: int, nanos: int) -> str:
        """Another line like it: 2% of noise on each number, and counting noise on top."""
        drawn = random.poisson(self.means * random.normal(1, 0.02, len(self.means)))
        pairs = zip(drawn[self.group_of].tolist(), self.is_time, strict=True)
        rest = self.template % tuple(value / 1e9 if is_time else value for value, is_time in pairs)
        return f'{{"schema":1,"start_ns":{start_ns},"seconds":{nanos / 1e9},"host":{rest}'


def record_busy_server(path: Path, seconds: int) -> None:
    with running(RESP, "serve", "uring", 0) as server:
        port = wait_for(server, ":", on_stdout=True).rpartition(":")[2].strip()
        with running(RESP, "load", port, 50, 0, 0):
            record = ["record", "-o", str(path), "-n", str(seconds), "-p", str(server.pid)]
            subprocess.run([URINGTOP, *record], check=True)


def stretched(lines: list[str], length: int) -> Iterator[str]:
    header, *real = lines
    yield header
    random = np.random.default_rng(1)
    intervals = [Interval(line) for line in real]
    start_ns = json.loads(real[0])["start_ns"]
    for _ in range(length):
        nanos = round(random.normal(1e9, 1e5))
        yield intervals[random.integers(len(intervals))].vary(random, start_ns, nanos)
        start_ns += nanos


def write_recording(path: Path, lines: Iterable[str]) -> int:
    """Compresses as the recorder does, flushing each line, and returns the size."""
    compressor = zstandard.ZstdCompressor(level=LEVEL, write_checksum=True)
    with compressor.stream_writer(path.open("wb")) as writer:
        for line in lines:
            writer.write(f"{line}\n".encode())
            writer.flush(zstandard.FLUSH_BLOCK)
    return path.stat().st_size


def cost(*command: str | Path) -> tuple[float, float, float]:
    """Seconds, CPU seconds and peak megabytes. Under GNU time, our own memory is not counted."""
    result = subprocess.run(
        ["time", "-f", "%e %U %S %M", *command],
        env=os.environ | {"PYTHONPATH": str(ROOT / "lab/src")},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        check=True,
    )
    seconds, user, system, kibibytes = map(float, result.stderr.split()[-4:])
    return seconds, user + system, kibibytes * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=60, help="how long to really record")
    parser.add_argument("--source", type=Path, help="stretch this recording instead")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        source, path = options.source or Path(folder, "real.zst"), Path(folder, "made.zst")
        if not options.source:
            record_busy_server(source, options.seconds)
        with zstandard.open(source, "rt") as text:
            lines = text.read().splitlines()
        count, size = len(lines) - 1, source.stat().st_size
        if abs(write_recording(path, lines) / size - 1) > 0.02:
            sys.exit("LEVEL no longer gives the size that `uringtop record` does")
        like_it = write_recording(path, stretched(lines, count))
        print(f"{count} intervals of {sum(map(len, lines[1:])) // count} bytes of JSON each")
        print(f"compressed, each: {size // count} bytes real, {like_it // count} bytes made up\n")

        columns = ["intervals", "disk MB", "report s", "CPU s", "MB", "load s", "CPU s", "MB"]
        print("".join(f"{column:>11}" for column in columns))
        for length in (DAY // 10, DAY):
            on_disk = write_recording(path, stretched(lines, length)) / 1e6
            report, load = cost(URINGTOP, "report", path), cost(sys.executable, "-c", LOAD, path)
            figures = "".join(f"{figure:11.1f}" for figure in (on_disk, *report, *load))
            print(f"{length:11}{figures}", flush=True)
        print("".join(f"{target:>11}" for target in ("target", 50, 10, "", 50, 30, "", 1500)))


if __name__ == "__main__":
    main()
