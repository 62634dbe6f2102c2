"""Counting operations, by the CLI's definition."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cache

import pandas as pd

from uringtop.analysis.run import Run
from uringtop.measures import OPERATION, Term

#: Names of syscalls and opcodes, as a list or as `--per` takes them.
Per = str | Sequence[str]


def names_in(per: Per) -> list[str]:
    return [name for name in (per.split(",") if isinstance(per, str) else per) if name]


class Sums:
    """Evaluates terms on one run, adding each table up once."""

    def __init__(self, run: Run) -> None:
        self._has = cache(run.has)
        self._total = cache(lambda table: run.total(table).reset_index())

    def parts(self, terms: Iterable[Term], by: str, per: Sequence[str] = ()) -> "pd.Series[float]":
        """The sum for each value of the key `by`. `per` stands in for each first filter."""
        sums = pd.Series(dtype=float)
        for term in terms:
            if self._has(f"{term.table}.{term.column}"):
                rows = self._total(term.table)
                for place, each in enumerate(term.filters):
                    rows = rows[rows[each.key].isin(per if per and not place else each.values)]
                keys = rows[by].astype(str) if by in rows else pd.Series("", rows.index)
                amounts = rows[term.column].astype(float).groupby(keys, dropna=False).sum()
                sums = sums.add(term.sign * amounts, fill_value=0)
        return sums

    def total(self, terms: Iterable[Term], per: Sequence[str] = ()) -> float:
        return max(0.0, float(self.parts(terms, "", per).sum()))


@dataclass(frozen=True)
class Operations:
    #: None where it cannot be known.
    count: int | None
    #: `operation`, or `request` for a ring that carries no operations.
    unit: str = "operation"
    #: Why the count is unknown, or what it leaves out or stands for.
    caveat: str | None = None


def count_operations(run: Run, per: Per = ()) -> Operations:
    """The requests and syscalls that moved data or made a connection, or those named in `per`."""
    names, sums, model = names_in(per), Sums(run), run.model
    by_ring = round(sums.total(OPERATION.by_ring, names))
    count = by_ring + round(sums.total(OPERATION.by_syscall, names))
    requests = round(sums.total(OPERATION.other_requests))
    seconds, unseen = (sums.total([Term("cpu", name)]) for name in ("seconds", "unseen_seconds"))
    if unseen > OPERATION.most_unseen * seconds:
        return Operations(
            None,
            caveat="operations are unknown: it ran between the windows of tracing, "
            "which --exact avoids",
        )
    if names and count:
        return Operations(count)
    if model in ("io_uring", "mixed") and not run.has("completions"):
        return Operations(None, caveat="operations are unknown without the uring probes")
    if not run.has("syscalls") and (names or model != "io_uring"):
        return Operations(None, caveat="operations are unknown without the syscall probes")
    if names:
        return Operations(0, caveat="no syscall or opcode named by --per succeeded")
    if not by_ring and requests > count * OPERATION.requests_dominate:
        return Operations(requests, "request", "the ring moves no data, so costs are per request")
    caveat = None
    if not run.has("syscalls"):
        caveat = "only the ring's operations are counted without the syscall probes"
    elif not run.has("syscalls.empty"):
        caveat = "this recording counts reads of nothing as operations, and no skipped CQEs"
    return Operations(count, caveat=caveat)


def basis(runs: Collection[Run], per: Per = ()) -> tuple[str, list[float]]:
    """The best unit that all the runs share, and how many of it each has."""
    counted = [count_operations(run, per) for run in runs]
    counts = [float(each.count or 0) for each in counted]
    if min(counts) >= OPERATION.fewest and len({each.unit for each in counted}) == 1:
        return counted[0].unit, counts
    return "second", [run.seconds for run in runs]
