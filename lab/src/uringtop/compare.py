"""What differs between runs: their costs, and the machines and settings behind them."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pandas as pd

from uringtop.analysis.run import Run
from uringtop.cost import parts
from uringtop.importers import Result
from uringtop.measures import COSTS, NOISE_FLOOR, change
from uringtop.text import duration, number, printable, signed

#: The measures that a summary speaks of.
HEADLINES = {cost.name: cost.title[0].upper() + cost.title[1:] for cost in COSTS}
_NOTABLE_SHARE = 0.1
_MOST_PARTS = 3
# Times move by themselves from run to run, so only `explain` may call a change in one real.
_UNJUDGED = ", in one run of each: no verdict"


def differences(costs: pd.DataFrame, before: str, after: str, floor: float = 0.01) -> list[str]:
    """A sentence for each measure that moved, with the parts that moved it.

    `costs` is from `cost.side_by_side`. A measure below `floor` in both runs is left out.
    """
    sentences = []
    for measure, title in HEADLINES.items():
        old, new = costs[before][measure], costs[after][measure]
        largest = max(old, new)
        if math.isnan(old + new) or largest < floor:
            continue
        if measure == "runqueue_us" and largest < _NOTABLE_SHARE * costs[before]["cpu_us"]:
            continue
        sampled = measure == "cpu_us" and all(
            costs[run].get("activity_us", 0) > 0 for run in (before, after)
        )
        split = parts(costs, "activity_us" if sampled else measure).T
        moves = (split[after] - split[before]).dropna()
        if max(abs(new - old), moves.abs().max() if len(moves) else 0) < NOISE_FLOOR * old:
            continue
        unit = " µs" if measure.endswith("_us") else ""
        sentence = f"{title}: {number(old)} → {number(new)}{unit} ({change(old, new)})"
        sentence += f"{_UNJUDGED}." if unit else "."
        notable = moves[moves.abs() >= _NOTABLE_SHARE * moves.abs().max()]
        if len(moves[split[[before, after]].any(axis="columns")]) > 1:
            largest_first = notable[notable.abs().nlargest(_MOST_PARTS).index]
            named = (f"{part} {signed(move)}" for part, move in largest_first.items())
            sentence += f" Largest changes: {', '.join(named)}."
        sentences.append(sentence)
    return sentences


def speed(before: Result | None, after: Result | None) -> list[str]:
    """A sentence for each figure of the load generator that both results have."""
    if before is None or after is None:
        return []
    figures: list[tuple[str, float | None, float | None, Callable[[float], str]]] = [
        ("Requests per second", before.requests_per_second, after.requests_per_second, number)
    ]
    figures += [
        (f"Latency, {name}", before.latency.get(name), after.latency.get(name), duration)
        for name in ("mean", "p99")
    ]
    return [
        f"{title}: {shown(old)} → {shown(new)} ({change(old, new)}){_UNJUDGED}."
        for title, old, new, shown in figures
        if old is not None and new is not None
    ]


def settings(runs: Iterable[Run]) -> pd.DataFrame:
    """A row for each fact in the runs' headers, and a column for each run."""
    columns = {}
    for run in runs:
        target = run.header.get("target", {})
        processes = pd.DataFrame(target.get("processes", []), columns=["affinity"]).dropna()
        facts = {
            "label": run.labels,
            **run.host,
            "affinity": sorted(set(processes["affinity"].astype(str))),
            "probes not attached": [
                name for name, on in run.header.get("probes", {}).items() if not on
            ],
            **{key: run.header.get(key) for key in ("time_all", "uringtop")},
        }
        columns[run.name] = dict(_flattened(facts))
    return pd.DataFrame(columns, dtype=object).fillna("")


def differing_settings(runs: Iterable[Run]) -> pd.DataFrame:
    every = settings(runs)
    return every[every.nunique(axis="columns") > 1]


def _flattened(facts: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in facts.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key} ")
        elif value not in (None, "", []):
            text = ", ".join(map(str, value)) if isinstance(value, list) else str(value)
            yield printable(prefix + key), printable(text)
