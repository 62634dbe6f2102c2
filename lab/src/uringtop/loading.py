"""`load`: from file names to runs."""

from collections import Counter
from collections.abc import Collection, Iterable
from os import PathLike
from pathlib import Path
from typing import TypedDict, Unpack, overload

import msgspec
import pandas as pd

from uringtop import judge
from uringtop.analysis.collection import Runs, labels_of
from uringtop.analysis.run import Run
from uringtop.errors import InputError
from uringtop.recording.columns import ColumnBuilder
from uringtop.recording.files import RunFiles, source
from uringtop.recording.moments import Moment
from uringtop.recording.snapshots import ALL_TIME
from uringtop.recording.structs import Process, Snapshot
from uringtop.recording.tables import Origin
from uringtop.schema import TABLES, table_named
from uringtop.text import printable

_MOST_NAMES = 20


class Choice(TypedDict, total=False):
    """What to read. The rest of a recording then takes no memory."""

    #: As for `Run.window`.
    start: Moment | None
    end: Moment | None
    #: As for `Run.select`.
    pid: int | Iterable[int] | None
    comm: str | None
    tables: Collection[str] | None
    #: Has the `uringtop` program add the window up into one interval, in bounded memory.
    summed: bool


@overload
def load(path: str | PathLike[str], name: str | None = None, **choice: Unpack[Choice]) -> Run: ...  # type: ignore[overload-overlap]
@overload
def load(path: Iterable[str | PathLike[str]], **choice: Unpack[Choice]) -> Runs: ...
def load(
    path: str | PathLike[str] | Iterable[str | PathLike[str]],
    name: str | None = None,
    **choice: Unpack[Choice],
) -> Run | Runs:
    """Opens a recording or a folder of them as a Run, or a list of those as Runs.

    In a list, the files of one rotated recording, given oldest first, become one run.
    """
    if unknown := choice.keys() - Choice.__optional_keys__:
        raise TypeError(f"load() takes {sorted(Choice.__optional_keys__)}, not {unknown.pop()!r}")
    if isinstance(pids := choice.get("pid"), Iterable):
        choice["pid"] = set(pids)
    if isinstance(path, str | PathLike):
        run = _read(RunFiles.at(Path(path)), choice)
        run.name = name or run.name
        return run
    runs = [_read(files, choice) for files in _join_rotated(map(Path, path))]
    _name_apart(runs)
    return Runs(runs)


def _join_rotated(paths: Iterable[Path]) -> list[RunFiles]:
    runs: list[RunFiles] = []
    for files in map(RunFiles.at, paths):
        run = next((run for run in runs if _continues(run, files)), None)
        if run is None:
            runs.append(files)
        else:
            run.parts += files.parts
    return runs


def _continues(run: RunFiles, later: RunFiles) -> bool:
    last, first = run.parts[-1], later.parts[0]
    keys = ("start_ns", "labels", "host")
    same = all(first.header.get(key) == last.header.get(key) for key in keys)
    if not same or "start_ns" not in first.header:
        return False
    step: int = first.header.get("part", 1) - last.header.get("part", 1)
    if step < 0:
        raise InputError(f"{first.path} is older than {last.path}: give the files oldest first")
    return step > 0


def _read(files: RunFiles, choice: Choice) -> Run:
    name, tables = _stem(files.parts[-1].path), choice.get("tables")
    columns = ColumnBuilder(TABLES if tables is None else [table_named(t).name for t in tables])
    window = files.window(choice.get("start"), choice.get("end"))
    filtering = _Filter(choice)
    for snapshot, size in _sum(files, window) if choice.get("summed") else files.read(window):
        is_inside = choice.get("summed") or snapshot.midpoint_ns in window
        snapshot.processes = list(filter(filtering.passes, snapshot.processes)) if is_inside else []
        columns.add(snapshot, size if snapshot.processes else 0)
    stored = [part.stored for part in files.parts]
    origin = Origin(files.parts[0].header, stored, window if choice.get("summed") else None)
    run = Run(name, origin, columns.finish(), files.finished)
    if window != ALL_TIME and not choice.get("summed"):
        run = run.window(*(_utc(ns) for ns in (window.start, window.stop)))
    if filtering.is_set and not filtering.has_matched:
        raise InputError(f"no such process in {name}, which has: {', '.join(filtering.names)}")
    return run.select(choice.get("pid"), choice.get("comm"))


def _sum(files: RunFiles, window: range) -> list[tuple[Snapshot, int]]:
    if any(part.stored.copy for part in files.parts):
        raise InputError("a sum needs a file, not a pipe: save it first")
    reply = judge.ask({"sum": source([part.stored for part in files.parts], window)})
    files.finished &= reply["finished"]
    text = msgspec.json.encode(reply["snapshot"])
    return [(msgspec.json.decode(text, type=Snapshot), len(text))]


def _utc(ns: int) -> str | None:
    """None for an open end."""
    is_open = not ALL_TIME.start < ns <= pd.Timestamp.max.value
    return None if is_open else pd.Timestamp(ns).isoformat() + "Z"


class _Filter:
    def __init__(self, choice: Choice) -> None:
        pid, self._comm = choice.get("pid"), choice.get("comm")
        self._pids = pid if pid is None or isinstance(pid, Iterable) else [pid]
        self.is_set = pid is not None or self._comm is not None
        self.has_matched = False
        #: Some of those that did not pass.
        self.names: dict[str, None] = {}

    def passes(self, process: Process) -> bool:
        passes = self._pids is None or process.pid in self._pids
        passes = passes and (self._comm is None or self._comm == printable(process.comm))
        self.has_matched |= passes
        if not passes and len(self.names) < _MOST_NAMES:
            self.names[printable(process.comm)] = None
        return passes


def _stem(path: Path) -> str:
    name = path.name.encode(errors="replace").decode()
    for ending in (".gz", ".zst", ".jsonl", ".json"):
        name = name.removesuffix(ending)
    return printable(name)


def _name_apart(runs: list[Run]) -> None:
    """Runs whose files share a name are named by the labels that differ, or else numbered."""
    if len({run.name for run in runs}) == len(runs):
        return
    labels = labels_of(runs)
    differing = labels.loc[:, labels.nunique(dropna=False) > 1]
    for run, (_, values) in zip(runs, differing.iterrows(), strict=True):
        run.name = " ".join(values.dropna()).strip() or run.name
    uses = Counter(run.name for run in runs)
    for position, run in enumerate(runs, 1):
        if uses[run.name] > 1:
            run.name += f" #{position}"
