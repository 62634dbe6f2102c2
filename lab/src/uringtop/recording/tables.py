"""The rows of a recording: choosing some by time and process, and laying them out."""

import copy
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from uringtop.errors import InputError, UnavailableError
from uringtop.recording import absent
from uringtop.recording.columns import NOT_LOADED, Columns
from uringtop.recording.files import Stored, source
from uringtop.recording.moments import Moment, resolve
from uringtop.schema import TABLES, table_named
from uringtop.text import number, printable

_PROCESS = ["pid", "started_ns", "comm"]


@dataclass(frozen=True)
class Origin:
    """Where the program can read a run again."""

    header: dict[str, Any]
    files: list[Stored]
    #: Of a run that is one sum. Any other's is that of its chosen intervals.
    window: range | None = None
    pids: frozenset[int] | None = None
    comm: str | None = None


class Tables:
    """A recording, or the part of one that `window` and `select` chose, as tidy tables."""

    def __init__(self, name: str, origin: Origin, columns: Columns, finished: bool) -> None:
        self.name = name
        self._origin = origin
        header = origin.header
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

    @property
    def estimated(self) -> dict[str, float]:
        """The tables that a budget had estimated, with the share of the time that was traced."""
        coverage = self._columns.coverage[self._chosen_intervals]
        nanos = self._nanos[self._chosen_intervals]
        return {
            str(name): float(shares @ nanos / max(nanos.sum(), 1))
            for name, shares in coverage.items()
            if shares.min() < 1
        }

    @property
    def checked_buffers(self) -> bool:
        """Whether it ran with --check-buffers. If not, an empty `hazards` means nothing."""
        return self._columns.checked_buffers

    def has(self, name: str) -> bool:
        """Whether a `table` or `table.column` was measured."""
        return not {name, name.partition(".")[0]} & self.unavailable.keys()

    @property
    def notes(self) -> list[str]:
        """What a reader should know before trusting the figures."""
        notes = [] if self.finished else ["The run is unfinished: its last interval is missing."]
        if lost := [f"{count:,} ({cause})" for cause, count in self.lost.items() if count]:
            notes.append(f"Events were lost, so counts may be too low: {', '.join(lost)}.")
        if estimated := self.estimated:
            notes.append(
                f"Estimated from windows that cover {min(estimated.values()):.1%} of the time: "
                f"{', '.join(estimated)}. Their latencies lean toward short requests."
            )
        if folded := self._columns.processes["folded"][self._chosen_processes].sum():
            notes.append(f"{folded:,} exited processes are added up by service and name.")
        names_by_why: dict[str, list[str]] = {}
        for name, why in self.unavailable.items():
            # That a file is older than a table casts no doubt on the tables that it has.
            if why not in (absent.REASON, NOT_LOADED):
                names_by_why.setdefault(why, []).append(name)
        return notes + [
            f"Not measured: {', '.join(names)} ({why})." for why, names in names_by_why.items()
        ]

    def origin(self) -> dict[str, Any]:
        """This part of its recording, as `uringtop judge` takes it."""
        origin, nanos = self._origin, self._nanos[self._chosen_intervals]
        midpoints = self._starts[self._chosen_intervals] + nanos // 2
        # Where the clock was set back, the latest interval is not the last.
        end = int(midpoints[-1]) + 1 if midpoints[-1] == midpoints.max() else 1 << 64
        return {
            "name": self.name,
            "source": source(origin.files, origin.window or range(int(midpoints.min()), end)),
            "selection": {
                "pids": origin.pids,
                "names": None if origin.comm is None else [origin.comm],
            },
            "nanos": int(nanos.sum()),
        }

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
            pids = frozenset(map(int, pid if isinstance(pid, Iterable) else [pid]))
            part._origin = replace(part._origin, pids=pids & (self._origin.pids or pids))
            part._chosen_processes &= processes["pid"].isin(pids).to_numpy()
        if comm is not None:
            part._origin = replace(part._origin, comm=comm)
            part._chosen_processes &= (processes["comm"] == comm).to_numpy()
        if (pid is not None or comm is not None) and not part._chosen_processes.any():
            names = ", ".join(processes["comm"][self._chosen_processes].unique()[:20])
            raise InputError(f"no such process in {self.name}, which has: {names}")
        return part

    # Tidy tables

    def table(self, name: str) -> pd.DataFrame:
        """A row per interval, process and key. Rows that would be all zeros are absent.

        An unmeasured table raises UnavailableError. An unmeasured column has only missing values.
        An estimated table has a `coverage` column, which is 1 in the intervals that are exact.
        """
        rows = self._rows(name)
        for estimated in self.estimated:
            if estimated.partition(".")[0] == name:
                processes = self._columns.tables[name]["parent"].to_numpy()[rows.index]
                intervals = self._columns.processes["parent"].to_numpy()[processes]
                rows["coverage"] = self._columns.coverage[estimated].to_numpy()[intervals]
        return rows.reset_index(drop=True)

    __getitem__ = table

    @property
    def tables(self) -> list[str]:
        """The names of the tables that were measured."""
        return [name for name in TABLES if self.has(name)]

    @property
    def intervals(self) -> pd.DataFrame:
        """A row per interval, with the events lost in it, and its `coverage` if any is short."""
        chosen = np.flatnonzero(self._chosen_intervals)
        lost = self._columns.lost.iloc[chosen].add_prefix("lost_")
        if self.estimated:
            lost["coverage"] = self._columns.coverage.iloc[chosen].min(axis="columns")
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


def _blank(column: "pd.Series[Any]") -> "pd.Series[Any]":
    nullable = column.astype("Int64") if column.dtype == np.int64 else column
    return nullable.mask(np.ones(len(column), np.bool_))
