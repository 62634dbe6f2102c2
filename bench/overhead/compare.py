"""Runs every load under every tracer, interleaved, and prints what each tracer adds.

Time added is the difference between the lower quintiles of the traced and the untraced rounds,
since whatever else a host does only ever slows a round. Throughput lost is the median over rounds
of the loss against that round's untraced run. Brackets hold 95% bootstrap intervals.
"""

import argparse
import os
import random
import statistics
import sys
from collections.abc import Callable, Sequence

from .loads import DATA, LOADS, Load, prepare
from .tracers import FLOOR, NONE, OURS, PEER, QUIET_FLOOR, QUIET_OURS, Tracer, all_tracers

RESAMPLES = 2000
# A ratio to a cost below this share of the untraced time would be noise.
NEGLIGIBLE = 0.02
# Throughput varies by far more than the few points at stake, so it is run more often.
EXTRA_THROUGHPUT_ROUNDS = 5
# Nanoseconds per operation in one round, by tracer.
Round = dict[str, float]


def measure(load: Load, tracers: Sequence[Tracer], number: int) -> Round:
    due = [
        tracer
        for tracer in tracers
        if number % tracer.every == 0
        and (load.isolates_syscalls or tracer.name not in (QUIET_FLOOR, QUIET_OURS))
    ]
    return {tracer.name: load.run(tracer) for tracer in random.sample(due, len(due))}


def undisturbed(rounds: Sequence[Round], tracer: str) -> float:
    return sorted(one[tracer] for one in rounds)[len(rounds) // 5]


def cost(load: Load, rounds: Sequence[Round], tracer: str) -> float:
    """Nanoseconds added, or percent of throughput lost."""
    if load.is_throughput:
        return statistics.median(100 * (1 - one[NONE] / one[tracer]) for one in rounds)
    return undisturbed(rounds, tracer) - undisturbed(rounds, NONE)


def estimate(
    rounds: Sequence[Round], figure: Callable[[Sequence[Round]], float], digits: int
) -> str:
    draws = sorted(figure(random.choices(rounds, k=len(rounds))) for _ in range(RESAMPLES))
    low, high = draws[RESAMPLES // 40], draws[-RESAMPLES // 40]
    return f"{figure(rounds):.{digits}f} [{low:.{digits}f}, {high:.{digits}f}]"


def describe(load: Load, rounds: Sequence[Round], tracer: str) -> str:
    rounds = [one for one in rounds if tracer in one]
    unit = "% lost" if load.is_throughput else "ns added"
    line = f"  {tracer:<22} {estimate(rounds, lambda some: cost(load, some, tracer), 1)} {unit}"
    base, other = {
        OURS: (OURS, FLOOR),
        QUIET_OURS: (QUIET_OURS, QUIET_FLOOR),
        PEER: (OURS, PEER),
    }.get(tracer, ("", ""))
    if base in rounds[0] and other in rounds[0]:
        if load.is_throughput:
            gap = estimate(rounds, lambda some: cost(load, some, base) - cost(load, some, other), 1)
            line += f"; uringtop loses {gap} points more than the {other}"
        elif cost(load, rounds, other) > NEGLIGIBLE * undisturbed(rounds, NONE):
            ratio = estimate(
                rounds, lambda some: cost(load, some, base) / (cost(load, some, other) or 1e-9), 2
            )
            line += f"; uringtop adds {ratio} times the {other}"
    return f"{line} (n={len(rounds)})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=int(os.environ.get("ROUNDS", "15")))
    parser.add_argument("--loads", nargs="+", choices=[load.name for load in LOADS])
    parser.add_argument("--skip", nargs="+", default=[], metavar="TRACER", help="such as bcc")
    arguments = parser.parse_args()
    loads = [load for load in LOADS if not arguments.loads or load.name in arguments.loads]
    tracers = [tracer for tracer in all_tracers() if tracer.name not in arguments.skip]
    quick = [tracer for tracer in tracers if tracer.every == 1]
    results: dict[str, list[Round]] = {load.name: [] for load in loads}
    prepare()
    try:
        for number in range(arguments.rounds):
            print(f"round {number + 1} of {arguments.rounds}", file=sys.stderr)
            for load in loads:
                results[load.name].append(measure(load, tracers, number))
                for _ in range(EXTRA_THROUGHPUT_ROUNDS * load.is_throughput):
                    results[load.name].append(measure(load, quick, number))
    finally:
        DATA.unlink()
    for load in loads:
        rounds = results[load.name]
        untraced = undisturbed(rounds, NONE)
        print(f"{load.name}: {untraced:.0f} ns per {load.unit} untraced")
        for tracer in tracers:
            if tracer.name != NONE and tracer.name in rounds[0]:
                print(describe(load, rounds, tracer.name))


if __name__ == "__main__":
    main()
