"""How often `explain` calls identical twins different, and how often it finds a planted cost.

Runs are taken together, apart and in turns. bench/compare.py does the same for `compare`.
"""

import argparse
import contextlib
import json
import random
import statistics
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

from programs import BUILD, URINGTOP, running, wait_for

RESP = BUILD / "workloads/resp"
# About a quarter of a request's cost.
PLANTED = "work=2000"
ROUNDS = 8
# Direct reads from a virtual disk, whose cost moves more from run to run than any other known here.
QEMU = "qemu-img bench -f raw -t none -c 100000 -d 32 -s 4096 -S 8192 -i"


@contextlib.contextmanager
def loaded(*options: str) -> Iterator[str]:
    with running(RESP, "serve", "epoll", 0, *options) as server:
        port = wait_for(server, ":", on_stdout=True).rpartition(":")[2].strip()
        with running(RESP, "load", port, 20, 0, 20_000):
            yield str(server.pid)


def verdict(*arguments: str | Path) -> dict[str, Any]:
    command = [URINGTOP, "explain", "--json", *arguments]
    answer = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    return dict(answer["verdicts"][0])


def together(seconds: str, *options: str) -> dict[str, Any]:
    with loaded() as first, loaded(*options) as second:
        return verdict("-p", first, second, "-d", seconds, "--per", "sendto")


def record(path: Path, *target: str) -> Path:
    path.parent.mkdir(exist_ok=True)
    command = [URINGTOP, "record", "-i", "0.25", "-o", str(path), *target]
    subprocess.run(command, check=True, capture_output=True)
    return path


def alone(path: Path, seconds: str) -> Path:
    with loaded() as server:
        return record(path, "-d", seconds, "-p", server)


def in_turns(folder: Path, targets: Sequence[Sequence[str]]) -> list[Path]:
    """A folder of recordings for each target."""
    folder.mkdir()
    for number in range(ROUNDS):
        for side in random.sample(range(2), 2):
            record(folder / str(side) / f"{number}.zst", *targets[side])
    return [folder / str(side) for side in range(2)]


def alternating(folder: Path, *options: str) -> dict[str, Any]:
    with loaded() as first, loaded(*options) as second:
        sides = in_turns(folder, [("-d", "0.5", "-p", pid) for pid in (first, second)])
    return verdict(*sides, "--per", "sendto")


def report(title: str, verdicts: list[dict[str, Any]]) -> None:
    told = sum(one["direction"] != "same" for one in verdicts)
    changes = sorted(one["cpu"]["change"] for one in verdicts)
    low, high = (
        statistics.median((1 + one["cpu"][end]) / (1 + one["cpu"]["change"]) for one in verdicts)
        for end in ("low", "high")
    )
    print(
        f"{title}: {told} of {len(verdicts)} told apart; changes from {changes[0]:+.0%} to "
        f"{changes[-1]:+.0%}; median interval {low - 1:+.0%} to {high - 1:+.0%} around the change",
        flush=True,
    )


def servers(folder: Path, runs: range, seconds: str) -> None:
    report("identical, together", [together(seconds) for _ in runs])
    report("planted, together", [together(seconds, PLANTED) for _ in runs[::2]])
    report("identical, in turns", [alternating(folder / f"same{run}") for run in runs])
    report("planted, in turns", [alternating(folder / f"more{run}", PLANTED) for run in runs[::2]])
    paths = [alone(folder / f"{run}.zst", seconds) for run in runs]
    report("identical, apart", [verdict(*two, "--per", "sendto") for two in combinations(paths, 2)])


def disk(folder: Path) -> None:
    image = folder / "image"
    with image.open("wb") as file:
        file.writelines(bytes(1 << 20) for _ in range(800))
    commands = [("--", *QEMU.split(), engine, str(image)) for engine in ("native", "io_uring")]
    sides = in_turns(folder / "qemu", commands)
    first, second = (sorted(side.iterdir()) for side in sides)
    twins = [*combinations(first, 2), *combinations(second, 2)]
    report("qemu-img, identical, apart", [verdict(*two) for two in twins])
    report("qemu-img, AIO and io_uring, apart", [verdict(a, b) for a in first for b in second])
    report("qemu-img, AIO and io_uring, in turns", [verdict(*sides)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--seconds", default="3")
    parser.add_argument("--only", choices=["servers", "disk"])
    options = parser.parse_args()
    # Under build/, since direct reads need a real disk.
    with tempfile.TemporaryDirectory(dir=BUILD) as folder:
        if options.only != "disk":
            servers(Path(folder), range(options.runs), options.seconds)
        if options.only != "servers":
            disk(Path(folder))


if __name__ == "__main__":
    main()
