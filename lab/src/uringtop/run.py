"""One recorded run: its tables, and their totals, rates and percentiles."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from uringtop import histogram
from uringtop.errors import InputError, UnavailableError
from uringtop.histogram import Histograms
from uringtop.moments import Moment, resolve
from uringtop.recording.columns import ROW_QUANTILES, Columns
from uringtop.schema import TABLES, table_named
from uringtop.text import number, printable

By = str | Sequence[str]
PERCENTILES = (50, 90, 99, 99.9)
_PROCESS = ["pid", "started_ns", "comm"]


class Run:
    """A recording, or the part of one that `window` and `select` chose. Made by `load`."""

    def __init__(self, name: str, header: dict[str, Any], columns: Columns, finished: bool) -> None:
        self.name = name
        #: The recording's first line: the host, the target and the probes. Empty if it had none.
        self.header = header
        self.labels: dict[str, str] = {
            printable(key): printable(value) for key, value in header.get("labels", {}).items()
        }
        self.host: dict[str, Any] = columns.host | header.get("host", {})
        #: False if the recorder was killed or the file cut short.
        self.finished = finished
        self._columns = columns
        self._starts = columns.intervals["start_ns"].to_numpy()
        self._nanos = columns.intervals["nanos"].to_numpy()
        self._chosen_intervals = np.ones(len(self._starts), np.bool_)
        self._chosen_processes = np.ones(len(columns.processes), np.bool_)

    def __repr__(self) -> str:
        return f"<Run {self.name!r}: {number(self.seconds)} s, labels {self.labels}>"

    # What the run is

    @property
    def start_ns(self) -> int:
        return int(self._starts[self._chosen_intervals][0])

    @property
    def end_ns(self) -> int:
        return int((self._starts + self._nanos)[self._chosen_intervals][-1])

    @property
    def seconds(self) -> float:
        """The time measured, which is what rates divide by."""
        return int(self._nanos[self._chosen_intervals].sum()) / 1e9

    @property
    def lost(self) -> dict[str, int]:
        """Events that could not be counted, by cause."""
        totals = self._columns.lost[self._chosen_intervals].sum()
        return {str(cause): int(count) for cause, count in totals.items()}

    @property
    def unavailable(self) -> dict[str, str]:
        """Why a `table` or `table.column` was not measured, in any of the run's intervals."""
        return {
            printable(name): printable(why)
            for (name, why), intervals in self._columns.unavailable.items()
            if self._chosen_intervals[intervals].any()
        }

    def has(self, name: str) -> bool:
        """Whether a `table` or `table.column` was measured."""
        return not {name, name.partition(".")[0]} & self.unavailable.keys()

    @property
    def notes(self) -> list[str]:
        """What a reader should know before trusting the figures."""
        notes = [] if self.finished else ["The run is unfinished: its last interval is missing."]
        if lost := [f"{count:,} ({cause})" for cause, count in self.lost.items() if count]:
            notes.append(f"Events were lost, so counts may be too low: {', '.join(lost)}.")
        names_by_why: dict[str, list[str]] = {}
        for name, why in self.unavailable.items():
            names_by_why.setdefault(why, []).append(name)
        return notes + [
            f"Not measured: {', '.join(names)} ({why})." for why, names in names_by_why.items()
        ]

    # Parts of it

    def window(self, start: Moment | None = None, end: Moment | None = None) -> Self:
        """The intervals whose midpoint is at or after `start` and before `end`.

        Offsets always count from the recording's ends, as `elapsed` does.
        """
        first, last = int(self._starts[0]), int(self._starts[-1] + self._nanos[-1])
        midpoints = self._starts + self._nanos // 2
        chosen = np.ones(len(midpoints), np.bool_)
        if start is not None:
            chosen &= midpoints >= resolve(start, first, last)
        if end is not None:
            chosen &= midpoints < resolve(end, first, last)
        return self._keeping(chosen)

    def overlapping(self, start_ns: int, end_ns: int) -> Self:
        """Every interval that shares some time with this period."""
        return self._keeping((self._starts < end_ns) & (self._starts + self._nanos > start_ns))

    def pieces(self, intervals: int) -> Iterator[Self]:
        """The run in consecutive parts of at most this many intervals."""
        piece = (self._chosen_intervals.cumsum() - 1) // intervals
        return (self._keeping(piece == index) for index in range(piece[-1] + 1))

    def _keeping(self, intervals: NDArray[np.bool_]) -> Self:
        part = copy.copy(self)
        part._chosen_intervals = self._chosen_intervals & intervals
        if not part._chosen_intervals.any():
            first, last = ((ns - self._starts[0]) / 1e9 for ns in (self.start_ns, self.end_ns))
            raise InputError(
                f"the window holds no interval of {self.name}, which runs from {number(first)} "
                f"to {number(last)} s: widen it"
            )
        parents = self._columns.processes["parent"].to_numpy()
        part._chosen_processes = self._chosen_processes & intervals[parents]
        return part

    def select(self, pid: int | Iterable[int] | None = None, comm: str | None = None) -> Self:
        """Only the processes with this PID, or these, and this name."""
        processes = self._columns.processes
        part = copy.copy(self)
        part._chosen_processes = self._chosen_processes.copy()
        if pid is not None:
            pids = list(pid) if isinstance(pid, Iterable) else [pid]
            part._chosen_processes &= processes["pid"].isin(pids).to_numpy()
        if comm is not None:
            part._chosen_processes &= (processes["comm"] == comm).to_numpy()
        if (pid is not None or comm is not None) and not part._chosen_processes.any():
            names = ", ".join(processes["comm"][self._chosen_processes].unique()[:20])
            raise InputError(f"no such process in {self.name}, which has: {names}")
        return part

    # Tidy tables

    def table(self, name: str) -> pd.DataFrame:
        """A row per interval, process and key. Rows that would be all zeros are absent.

        An unmeasured table raises UnavailableError. An unmeasured column has only missing values.
        """
        return self._rows(name).reset_index(drop=True)

    __getitem__ = table

    @property
    def tables(self) -> list[str]:
        """The names of the tables that were measured."""
        return [name for name in TABLES if self.has(name)]

    @property
    def intervals(self) -> pd.DataFrame:
        """A row per interval, with the events lost in it."""
        chosen = np.flatnonzero(self._chosen_intervals)
        lost = self._columns.lost.iloc[chosen].add_prefix("lost_")
        return self._with_time(chosen, lost).reset_index(drop=True)

    @property
    def processes(self) -> pd.DataFrame:
        """A row per interval and process."""
        rows = self._columns.processes[self._chosen_processes]
        return self._with_time(rows.pop("parent").to_numpy(), rows).reset_index(drop=True)

    @property
    def findings(self) -> pd.DataFrame:
        """A row per interval and finding, as recorded. `evidence` is JSON."""
        rows = self._columns.findings
        pids = [0, *self._columns.processes["pid"][self._chosen_processes].unique()]
        rows = rows[self._chosen_intervals[rows["parent"].to_numpy()] & rows["pid"].isin(pids)]
        return self._with_time(rows.pop("parent").to_numpy(), rows).reset_index(drop=True)

    def _with_time(self, intervals: NDArray[np.integer[Any]], rows: pd.DataFrame) -> pd.DataFrame:
        starts = self._starts[intervals]
        times = {
            "time": pd.to_datetime(starts, unit="ns", utc=True),
            "elapsed": (starts - self._starts[0]) / 1e9,
            "interval_seconds": self._nanos[intervals] / 1e9,
        }
        return pd.concat([pd.DataFrame(times, index=rows.index), rows], axis="columns")

    def _rows(self, name: str, where: str | None = None) -> pd.DataFrame:
        """The table, indexed by row number, which also finds a row's histograms."""
        schema = table_named(name)
        self._require(name)
        rows = self._columns.tables[name]
        rows = rows[self._chosen_processes[rows["parent"].to_numpy()]]
        owners = self._columns.processes[["parent", *_PROCESS]].take(rows.pop("parent").to_numpy())
        owners.index = rows.index
        for column in schema.columns:
            if not self.has(f"{name}.{column.name}"):
                spread = column.name in schema.histograms
                for label in rows.filter(regex=f"^{column.name}{'_' if spread else '$'}"):
                    rows[label] = _blank(rows[label])
        intervals = owners.pop("parent").to_numpy()
        rows = self._with_time(intervals, pd.concat([owners, rows], axis="columns"))
        return rows.query(where) if where else rows

    def _require(self, name: str) -> None:
        for missing in (name.partition(".")[0], name):
            if why := self.unavailable.get(missing):
                raise UnavailableError(f"{missing} was not measured in {self.name}: {why}")

    # Summaries. `by` names the columns to group by, and `where` is a DataFrame.query.

    def total(self, table: str, by: By | None = None, where: str | None = None) -> pd.DataFrame:
        """The table over the whole run, by its keys unless `by` is given.

        Counters add up, a peak is the highest of any interval, and a state is the latest.
        """
        schema = table_named(table)
        rows = self._rows(table, where)
        groups = _groupers(rows, schema.keys if by is None else by)
        grouped = rows.groupby(groups, observed=True, dropna=False)
        keeps_keys = set(schema.keys) <= {group.name for group in groups}
        totals: dict[str, pd.Series[Any]] = {}
        for column in schema.columns:
            if column.name in (group.name for group in groups):
                continue
            if column.merge == "sum":
                for label in _counters(column.name, column.type):
                    totals[label] = grouped[label].sum(min_count=1)
            elif column.merge == "peak":
                at_once = rows[column.name].groupby(
                    [*groups, rows["time"].rename(None)], observed=True, dropna=False
                )
                levels = list(range(len(groups)))
                peaks = at_once.sum(min_count=1).groupby(level=levels, observed=True, dropna=False)
                totals[column.name] = peaks.max()
            elif column.merge == "latest" and keeps_keys:
                totals[column.name] = grouped[column.name].last(skipna=False)
        return pd.DataFrame(totals)

    def rate(self, table: str, by: By | None = None, where: str | None = None) -> pd.DataFrame:
        """The table's counters per second. Seconds per second are CPUs, or waiting threads."""
        counters = [
            label
            for column in table_named(table).columns
            if column.merge == "sum"
            for label in _counters(column.name, column.type)
        ]
        return self.total(table, by, where)[counters] / self.seconds

    def timeline(self, name: str, by: str | None = None, where: str | None = None) -> pd.DataFrame:
        """A `table.column` per second: a row per interval and a column per value of `by`.

        A peak, such as `cpu.threads`, is given as it is.
        """
        table, _, column = name.partition(".")
        rows = self._rows(table, where)
        self._require(name)
        values = _groupers(rows, column)[0]
        if not pd.api.types.is_numeric_dtype(values):
            raise InputError(f"{name} is not a number: pass it as `by`")
        series = _groupers(rows, [] if by is None else by)[0]
        wide = values.groupby([rows["elapsed"], series], observed=True).sum().unstack(fill_value=0)
        lengths = self.intervals.groupby("elapsed")["interval_seconds"].sum()
        wide = wide.reindex(lengths.index, fill_value=0)
        wide.columns = wide.columns.astype(str)
        if any(c.name == column and c.merge != "sum" for c in TABLES[table].columns):
            return wide
        return wide.div(lengths, axis="index")

    def percentiles(
        self,
        name: str,
        by: By | None = None,
        where: str | None = None,
        percentiles: Iterable[float] = PERCENTILES,
    ) -> pd.DataFrame:
        """A histogram such as `completions.latency`, merged and summarised, in seconds.

        Each percentile is the end of its bucket, so it is at most 12.5% too high.
        """
        sums, merged = self._merged_histograms(name, by, where)
        sums["mean"] = sums.pop("seconds") / sums["count"]
        for percentile in percentiles:
            if not 0 <= percentile <= 100:
                raise InputError(f"a percentile is from 0 to 100, not {percentile}")
            # 99.9 / 100 is a little above 0.999, which would move the rank by one.
            sums[f"p{percentile:g}"] = histogram.quantile(merged, round(percentile / 100, 12))
        sums["max"] = histogram.quantile(merged, ROW_QUANTILES["max"])
        return sums[sums["count"] > 0]

    def histogram(self, name: str, by: By | None = None, where: str | None = None) -> pd.DataFrame:
        """A row per group and filled bucket, with the bucket's ends in seconds."""
        sums, merged = self._merged_histograms(name, by, where)
        keys = sums.index.repeat(np.diff(merged.indptr))
        buckets = {
            "low_seconds": histogram.EDGES[merged.indices],
            "high_seconds": histogram.EDGES[merged.indices + 1],
            "count": merged.data,
        }
        return pd.DataFrame(buckets, index=keys).reset_index(drop=keys.names == [None])

    def _merged_histograms(
        self, name: str, by: By | None, where: str | None
    ) -> tuple[pd.DataFrame, Histograms]:
        if name not in self._columns.histograms:
            names = ", ".join(self._columns.histograms)
            raise InputError(f"there is no histogram {name!r}: choose one of {names}")
        self._require(name)
        table, _, column = name.partition(".")
        rows = self._rows(table, where)
        groups = _groupers(rows, TABLES[table].keys if by is None else by)
        grouped = rows.groupby(groups, observed=True, dropna=False)
        sums = grouped[_counters(column, "histogram")].sum()
        sums.columns = sums.columns.str.removeprefix(f"{column}_")
        stored = self._columns.histograms[name]
        members = grouped.ngroup().to_numpy()
        return sums, histogram.merge(stored, rows.index.to_numpy(), members, len(sums))


def _blank(column: "pd.Series[Any]") -> "pd.Series[Any]":
    nullable = column.astype("Int64") if column.dtype == np.int64 else column
    return nullable.mask(np.ones(len(column), np.bool_))


def _counters(column: str, kind: str) -> list[str]:
    """The DataFrame columns that add up, for one column of the schema."""
    if kind == "histogram":
        return [f"{column}_{part}" for part in ("count", "timed", "seconds")]
    return [column]


def _groupers(rows: pd.DataFrame, by: By) -> list["pd.Series[Any]"]:
    """The columns named by `by`. With none, everything is in one group, `all`."""
    names = [by] if isinstance(by, str) else by
    for name in names:
        if name not in rows:
            raise InputError(f"there is no column {name!r}: choose from {', '.join(rows.columns)}")
    everything = pd.Categorical.from_codes(np.zeros(len(rows), np.int8), pd.Index(["all"]))
    return [rows[name] for name in names] or [pd.Series(everything, index=rows.index)]
