"""Costs: the ledger divided by a load generator's requests, by operations, or by seconds."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from uringtop.analysis.operations import Per, Sums, count_operations
from uringtop.analysis.run import Run
from uringtop.errors import InputError
from uringtop.importers import Benchmark, Result
from uringtop.measures import COSTS, Cost, Filter, Term
from uringtop.text import number

_TRACING = (Filter("activity", ("tracing",)),)
#: The CLI's costs, and some more that explain them.
_MEASURES = [
    COSTS[0],
    Cost(
        "activity",
        "CPU time by activity",
        (Term("activities", "seconds"), Term("activities", "seconds", -1, _TRACING)),
        "activity",
        is_time=True,
    ),
    Cost("tracing", "tracing", (Term("activities", "seconds", 1, _TRACING),), is_time=True),
    Cost("user", "in user mode", (Term("cpu", "user_seconds"),), is_time=True),
    Cost("system", "in the kernel", (Term("cpu", "system_seconds"),), is_time=True),
    *COSTS[1:],
    Cost("sqes", "io_uring submissions", (Term("requests", "count"),)),
    Cost("completions", "io_uring completions", (Term("completions", "count"),), "path"),
]
#: What each measure is called.
TITLES = {cost.name: cost.title for cost in _MEASURES}
_ORDER = list(TITLES)
# Tools round their durations, and the last interval ends with the target, not the clock.
_COVERED = 0.98


@dataclass(frozen=True)
class Alignment:
    """The part of a run that a load belongs to, and the requests served in it."""

    run: Run
    requests: float
    #: How `requests` was estimated. None if the load generator counted them.
    estimate: str | None = None


def align(run: Run, load: float | Result | Benchmark) -> Alignment:
    """Matches a load to a run: by time if the tool gave it, otherwise to the whole run."""
    if isinstance(load, Benchmark):
        load = load.result()
    aligned = _align_result(run, load) if isinstance(load, Result) else Alignment(run, load)
    if not (math.isfinite(aligned.requests) and aligned.requests > 0):
        raise InputError(f"a cost per request needs over 0 requests, not {aligned.requests:g}")
    return aligned


def _align_result(run: Run, result: Result) -> Alignment:
    shared = run.seconds
    if result.start_ns is not None and result.seconds:
        end_ns = result.start_ns + round(result.seconds * 1e9)
        if end_ns <= run.start_ns or result.start_ns >= run.end_ns:
            began, recorded = (
                f"{pd.Timestamp(ns):%Y-%m-%d %H:%M:%S}" for ns in (result.start_ns, run.start_ns)
            )
            raise InputError(
                f"the benchmark (from {began} UTC) did not run during {run.name} (from {recorded} "
                "UTC): pair the right files, or give the number of requests if the clocks differ"
            )
        run = run.overlapping(result.start_ns, end_ns)
        shared = min(
            run.seconds, (min(end_ns, run.end_ns) - max(result.start_ns, run.start_ns)) / 1e9
        )
    if result.requests is not None and shared >= _COVERED * (result.seconds or 0):
        return Alignment(run, result.requests)
    if result.requests_per_second is None:
        raise InputError(f"{result.name} counts no requests: give their number")
    why = (
        "The file has no count of requests"
        if result.requests is None
        else f"The recording covers only part of the benchmark's {number(result.seconds or 0)} s"
    )
    estimate = (
        f"{why}, so they are estimated as {number(result.requests_per_second)} a second for "
        f"{number(shared)} s. That holds only if the load was steady for all of that time."
    )
    return Alignment(run, result.requests_per_second * shared, estimate)


def cost_per_request(run: Run, requests: float | Result | Benchmark) -> "pd.Series[float]":
    """What one request cost, by measure (`switches`) and by its parts (`switches.futex`).

    An unmeasured figure is NaN, and an absent part is 0. An estimated count raises a warning.
    """
    aligned = align(run, requests)
    if aligned.estimate:
        warnings.warn(aligned.estimate, stacklevel=2)
    return ledger_totals(aligned.run) / aligned.requests


def cost_per_operation(run: Run, per: Per = ()) -> "pd.Series[float]":
    """The same measures, divided by `count_operations`. Its caveat raises a warning."""
    operations = count_operations(run, per)
    if not operations.count:
        why = operations.caveat if per or operations.count is None else "there was no operation"
        raise InputError(f"{run.name} has no cost per operation: {why}")
    if operations.caveat:
        warnings.warn(f"{run.name}: {operations.caveat}", stacklevel=2)
    return ledger_totals(run) / operations.count


def cost_per_second(run: Run) -> "pd.Series[float]":
    """The same measures as `cost_per_request`, for a run whose requests nobody counted."""
    return ledger_totals(run) / run.seconds


def ledger_totals(run: Run) -> "pd.Series[float]":
    """Each measure over the whole run. `cpu_us` leaves out `tracing_us`, where that is known."""
    sums, totals = Sums(run), {}
    for cost in _MEASURES:
        table, scale = cost.terms[0].table, 1e6 if cost.is_time else 1
        known = run.has(f"{table}.{cost.terms[0].column}")
        totals[cost.name] = sums.total(cost.terms) * scale if known else math.nan
        if cost.id == "faults":
            for term in cost.terms:
                known = run.has(f"{table}.{term.column}")
                totals[f"faults.{term.column}"] = sums.total([term]) if known else math.nan
            totals["faults"] = totals["faults.minor"] + totals["faults.major"]
        elif known and cost.split and run.has(f"{table}.{cost.split}"):
            split = sums.parts(cost.terms, cost.split) * scale
            totals |= {f"{cost.name}.{part}": value for part, value in split.items() if value > 0}
    return pd.Series(totals, name=run.name, dtype=float)[sorted(totals, key=_position)]


def side_by_side(costs: Mapping[str, "pd.Series[float]"]) -> pd.DataFrame:
    """A column per run. A part that only other runs have is 0, unless it was not measured."""
    names = sorted({name for cost in costs.values() for name in cost.index}, key=_position)
    return pd.DataFrame(
        {run: [_lookup(cost, name) for name in names] for run, cost in costs.items()}, index=names
    )


def parts(costs: pd.DataFrame, measure: str) -> pd.DataFrame:
    """One measure of `side_by_side`: a row per run and a column per part, largest first."""
    rows = costs[costs.index.str.startswith(f"{measure}.")]
    rows = rows.loc[rows.sum(axis="columns").sort_values(ascending=False, kind="stable").index]
    return rows.rename(index=lambda name: name.removeprefix(f"{measure}.")).T


def _lookup(cost: "pd.Series[float]", name: str) -> float:
    if name in cost:
        return cost[name]
    measure = name.partition(".")[0]
    total = cost.get(measure, math.nan)
    was_split = total == 0 or cost.index.str.startswith(f"{measure}.").any()
    return 0.0 if was_split else math.nan


def _position(name: str) -> tuple[int, str]:
    measure = name.partition(".")[0]
    return _ORDER.index(measure) if measure in _ORDER else len(_ORDER), name
