"""How often `explain`'s interval holds the truth, and how often it tells a real difference.

Runs are taken together, apart and in turns. The truth is zero for twins, and otherwise the ratio of
the kernel's CPU times over many short untraced turns.
"""

import argparse
import contextlib
import json
import random
import shlex
import statistics
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from itertools import combinations, product
from pathlib import Path
from typing import Any

from programs import BUILD, URINGTOP, running
from subjects import RESP, image, serving, subjects

ROUNDS = 8
# Below saturation on two CPUs, for two servers and their clients.
LOAD = f"{RESP} load {{port}} 20 {{seconds}} 20000"
SERVERS = {
    "epoll": f"{RESP} serve epoll {{port}}",
    "io_uring": f"{RESP} serve uring {{port}}",
    "planted": f"{RESP} serve epoll {{port}} work=2000",
}

Change = dict[str, float]


@contextlib.contextmanager
def loaded(name: str) -> Iterator[str]:
    with (
        serving(SERVERS[name]) as (pid, port),
        running(*shlex.split(LOAD.format(port=port, seconds=0))),
    ):
        yield str(pid)


def change(command: str, *arguments: object) -> Change:
    words = [URINGTOP, command, "--json", *map(str, arguments)]
    answer: dict[str, Any] = json.loads(
        subprocess.run(words, check=True, capture_output=True).stdout
    )
    return dict(answer["verdicts"][0]["cpu"])


def together(other: str, seconds: str) -> Change:
    with loaded("epoll") as first, loaded(other) as second:
        return change("explain", "-p", first, second, "-d", seconds)


def record(path: Path, *target: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    command = [URINGTOP, "record", "--budget=1.3", "-i", "0.25", "-o", str(path), *target]
    subprocess.run(command, check=True, capture_output=True)
    return path


def alone(folder: Path, name: str, run: int, seconds: str) -> Path:
    with loaded(name) as server:
        return record(folder / name / f"{run}.zst", "-d", seconds, "-p", server)


def report(title: str, truth: float, changes: Sequence[Change]) -> None:
    held = sum(one["low"] <= truth <= one["high"] for one in changes)
    told = sum(one["low"] > 0 or one["high"] < 0 for one in changes)
    width = statistics.median(one["high"] - one["low"] for one in changes) / 2
    print(
        f"{title}: {held} of {len(changes)} hold {truth:+.1%}, and {told} are told apart; "
        f"median interval ±{width:.1%}",
        flush=True,
    )


def report_apart(title: str, truth: float, first: list[Path], later: list[Path]) -> None:
    pairs = combinations(first, 2) if first is later else product(first, later)
    report(f"{title}, apart", truth, [change("explain", *two) for two in pairs])


def servers(folder: Path, runs: range, seconds: str, limit: str) -> None:
    paths: dict[str, list[Path]] = {name: [] for name in SERVERS}
    for run, name in product(runs, SERVERS):
        paths[name].append(alone(folder, name, run, seconds))
    for name, command in SERVERS.items():
        load = LOAD.format(port="{port}", seconds=0.1)
        in_turns = (SERVERS["epoll"], command, "--load", load, limit)
        truth = 0.0 if name == "epoll" else change("compare", *in_turns)["change"]
        title = f"epoll and {name}"
        report(f"{title}, together", truth, [together(name, seconds) for _ in runs])
        report_apart(title, truth, paths["epoll"], paths[name])


def disk(folder: Path, limit: str) -> None:
    """Direct reads of a virtual disk vary more from run to run than any other load known here."""
    commands = subjects(1)["qemu-img"].variants
    paths: dict[str, list[Path]] = {name: [] for name in commands}
    with image():
        for run in range(ROUNDS):
            for name in random.sample(list(commands), 2):
                path = folder / "qemu" / name / f"{run}.zst"
                paths[name].append(record(path, "--", *shlex.split(commands[name])))
        truth = change("compare", *commands.values(), limit)["change"]
    for name, own in paths.items():
        report_apart(f"qemu-img, {name} twice", 0, own, own)
    report_apart("qemu-img, both", truth, *paths.values())
    folders = (own[0].parent for own in paths.values())
    report("qemu-img, both, in turns", truth, [change("explain", *folders)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--seconds", default="30")
    parser.add_argument("--truth-seconds", default="60")
    parser.add_argument("--only", choices=["servers", "disk"])
    options = parser.parse_args()
    limit = f"--time-limit={options.truth_seconds}"
    with tempfile.TemporaryDirectory(dir=BUILD) as folder:
        if options.only != "disk":
            servers(Path(folder), range(options.runs), options.seconds, limit)
        if options.only != "servers":
            disk(Path(folder), limit)


if __name__ == "__main__":
    main()
