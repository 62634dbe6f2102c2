"""Holds `explain` against the untraced program and its client's own count.

Each round runs every variant twice in random order: untraced, and while `explain` watches. A server
has the first CPU and its client the last, since where they meet moves a turn by a tenth.
"""

import argparse
import contextlib
import json
import math
import random
import re
import shlex
import signal
import statistics
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from programs import CLIENT_CPU, SERVER_CPU, URINGTOP, cpu_seconds, running, wait_for
from scipy import stats
from subjects import Subject, image, serving, subjects


@dataclass(frozen=True)
class Turn:
    #: By the load's own count.
    rate: float
    #: CPU seconds for each of its requests, by the kernel's count.
    cost: float
    #: The same, as `explain` gave it.
    explained: float | None = None


Round = dict[bool, Turn]


def output_of(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def cost_in(answer: str) -> float:
    return float(json.loads(answer)["runs"][0]["cost"]["seconds"])


def server_turn(subject: Subject, pid: int, port: int, is_watched: bool) -> Turn:
    client = shlex.split(f"{CLIENT_CPU} {subject.client}".format(port=port))
    with contextlib.ExitStack() as owner:
        if is_watched:
            top = owner.enter_context(running(URINGTOP, "explain", "--json", "-d", 600, "-p", pid))
            wait_for(top, "measuring")
        before = cpu_seconds(pid)
        count, seconds = subject.told(output_of(*client))
        cost = (cpu_seconds(pid) - before) / count
        if not is_watched:
            return Turn(count / seconds, cost)
        top.send_signal(signal.SIGINT)
        return Turn(count / seconds, cost, cost_in(top.communicate()[0]))


def command_turn(subject: Subject, command: str, is_watched: bool) -> Turn:
    with tempfile.NamedTemporaryFile() as log:
        timed = ("sh", "-c", f"({command}; times) >{log.name}")
        answer = output_of(*(URINGTOP, "explain", "--json", "--") * is_watched, *timed)
        output = Path(log.name).read_text()
    count, seconds = subject.told(output)
    of_children = re.findall(r"(\d+)m([\d.]+)s", output.splitlines()[-1])
    used = sum(60 * int(minutes) + float(rest) for minutes, rest in of_children)
    return Turn(count / seconds, used / count, cost_in(answer) if is_watched else None)


def play(subject: Subject, rounds: int) -> dict[str, list[Round]]:
    with contextlib.ExitStack() as owner:
        turns: dict[str, Callable[[bool], Turn]] = {}
        for name, command in subject.variants.items():
            if subject.client:
                served = owner.enter_context(serving(f"{SERVER_CPU} {command}"))
                turns[name] = partial(server_turn, subject, *served)
            else:
                turns[name] = partial(command_turn, subject, command)
            # A JVM compiles for several seconds.
            for _ in range(3 if "netty" in command else 1):
                turns[name](False)
        played: dict[str, list[Round]] = {name: [] for name in turns}
        for _ in range(rounds):
            for name, turn in turns.items():
                played[name].append({side: turn(side) for side in random.sample((False, True), 2)})
        return played


def change(ratios: Sequence[float]) -> str:
    logs = [math.log(ratio) for ratio in ratios]
    margin = stats.t.ppf(0.975, len(logs) - 1) * statistics.stdev(logs) / math.sqrt(len(logs))
    return f"{math.expm1(statistics.fmean(logs)):+.1%} ±{margin:.1%}"


def error(one: Round) -> float:
    return (one[True].explained or math.nan) / one[False].cost


def pace(one: Round) -> float:
    return one[True].rate / one[False].rate


def report(title: str, rounds: Sequence[Round]) -> None:
    accounting = [(one[True].explained or math.nan) / one[True].cost for one in rounds]
    print(
        f"{title}: CPU per request {change([error(one) for one in rounds])} from the untraced, "
        f"{change(accounting)} from the kernel's count of the same turn; "
        f"throughput {change([pace(one) for one in rounds])}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=list(subjects(1)), action="append")
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--seconds", type=int, default=3, help="of each turn")
    options = parser.parse_args()
    everything: list[Round] = []
    with image():
        for title, subject in subjects(options.seconds).items():
            if options.only and title not in options.only:
                continue
            played = play(subject, options.rounds)
            for name, rounds in played.items():
                report(f"{title}, {name}", rounds)
                everything += rounds
            if len(played) == 2:
                pairs = list(zip(*played.values(), strict=True))
                truth = change([b[False].cost / a[False].cost for a, b in pairs])
                off = change([error(b) / error(a) for a, b in pairs])
                print(f"{title}: the untraced gap is {truth}, and explain's is off by {off}")
    report("all", everything)


if __name__ == "__main__":
    main()
