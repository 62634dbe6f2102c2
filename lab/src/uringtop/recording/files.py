"""The files of one run, read in time order through a window."""

import os
import tempfile
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from uringtop.errors import InputError
from uringtop.recording.moments import Moment, counts_from_the_end, resolve
from uringtop.recording.snapshots import ALL_TIME, NO_TIME, Reader
from uringtop.recording.structs import Snapshot


class Stored:
    """Where a file can be read again. A pipe cannot, so `copy` gets whatever is read from it."""

    def __init__(self, path: Path) -> None:
        self.copy = None if path.is_file() else tempfile.NamedTemporaryFile(prefix="uringtop-")  # noqa: SIM115
        self.path = Path(self.copy.name) if self.copy else path.resolve()


def source(files: list[Stored], window: range) -> dict[str, Any]:
    """A window of these files, as `uringtop judge` takes it."""
    names = [{"Unix": list(os.fsencode(file.path))} for file in files]
    from_ns, to_ns = (min(max(ns, 0), ALL_TIME[-1]) for ns in (window.start, window.stop))
    return {"files": names, "from_ns": from_ns, "to_ns": to_ns}


class Part:
    """A file, whose header and first interval have been read."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.stored = Stored(path)
        self.reader = Reader(path, ALL_TIME if self.stored.copy else NO_TIME, self.stored.copy)
        intervals = iter(self.reader)
        first = next(intervals, None)
        self.header = self.reader.header
        #: None if it holds no whole interval.
        self.first = first and first[0]
        self._open = chain([first], intervals) if self.stored.copy and first else None

    def read(self, window: range) -> Iterator[tuple[Snapshot, int]]:
        if self._open:
            self.reader.window = window
            return self._open
        self.reader = Reader(self.path, window)
        return iter(self.reader)

    def end_ns(self) -> int:
        if self._open:
            raise InputError(f"a time before the end needs a file, and {self.path} is a pipe")
        return max(snapshot.end_ns for snapshot, _ in Reader(self.path, NO_TIME))


class RunFiles:
    """`finished` is known once `read` has ended."""

    def __init__(self, parts: list[Part]) -> None:
        self.parts = [part for part in parts if part.first]
        if not self.parts:
            raise InputError(f"{parts[0].path} holds no interval: record for at least one")
        self.finished = len(self.parts) == len(parts)

    @classmethod
    def at(cls, path: Path) -> "RunFiles":
        """A folder stands for the recordings in it, as rotation leaves them."""
        paths = sorted(path.glob("*.zst")) if path.is_dir() else [path]
        if not paths:
            raise InputError(f"the folder {path} holds no recording: name a file")
        parts = list(map(Part, paths))
        return cls(sorted(parts, key=lambda part: part.first.start_ns if part.first else 0))

    def window(self, start: Moment | None, end: Moment | None) -> range:
        first_ns = next(part.first.start_ns for part in self.parts if part.first)
        last_ns = self.parts[-1].end_ns() if any(map(counts_from_the_end, (start, end))) else 0
        return range(
            ALL_TIME.start if start is None else resolve(start, first_ns, last_ns),
            ALL_TIME.stop if end is None else resolve(end, first_ns, last_ns),
        )

    def read(self, window: range) -> Iterator[tuple[Snapshot, int]]:
        """Every interval up to the window's end. Those before its start may have only times."""
        latest, has_begun = None, False
        for earlier, part in zip([self.parts[0], *self.parts], self.parts, strict=False):
            if latest and part.first and not part.first.follows(latest):
                raise InputError(
                    f"{earlier.path} and {part.path} overlap in time, so they do not add up"
                )
            for latest, size in part.read(window):
                yield latest, size
                has_begun |= latest.midpoint_ns in window
                if has_begun and latest.end_ns >= window.stop:
                    return
            self.finished &= part.reader.finished
