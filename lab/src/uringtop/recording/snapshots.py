"""One file as a header and a series of Snapshots."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import msgspec

from uringtop.errors import InputError
from uringtop.recording.absent import mark_absent
from uringtop.recording.lines import Lines
from uringtop.recording.structs import FORMAT, NEWEST_VERSION, Header, Snapshot

ALL_TIME = range(1 << 64)
NO_TIME = range(0)
_BAD_JSON = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_SPAN = re.compile(rb'\{"schema":1,"start_ns":(\d{1,19}),"seconds":(\d{1,9}(?:\.\d+)?(?:e-\d+)?),')
_STARTS = (b'{"schema":', b'{"format":"uringtop')
_decode = msgspec.json.Decoder(Snapshot).decode


class _Kind(msgspec.Struct):
    """The fields that say what a line is, whatever else a later version puts in it."""

    format: str | None = None
    version: int | None = None
    schema: int | None = None


class Reader:
    """Iterates over one file's Snapshots, each with its size in bytes.

    Those outside `window` are not parsed, and have only their times.
    """

    #: Known once the iteration has ended.
    finished = True

    def __init__(self, path: Path, window: range = ALL_TIME, copy: IO[bytes] | None = None) -> None:
        self.path = path
        self._copy = copy
        self.window = window
        self.header: dict[str, Any] = {}
        self._is_recognised = False
        self._starts: set[int] = set()
        self._latest: Snapshot | None = None
        # Whether the latest interval and the next have a header in common, and so one recorder.
        self._same_recorder = False

    def __iter__(self) -> Iterator[tuple[Snapshot, int]]:
        lines = Lines(self.path, self._copy)
        try:
            for number, text in lines:
                if snapshot := self._read(number, text, lines):
                    self._check_order(number, snapshot)
                    yield snapshot, len(text)
        except (InputError, UnicodeError) as error:
            raise InputError(f"cannot read {self.path}: {error}") from None
        self.finished &= lines.finished

    def _read(self, number: int, text: bytes, lines: Lines) -> Snapshot | None:
        if span := _SPAN.match(text):
            times = Snapshot(1, int(span[1]), float(span[2]), [])
            # Only parsing tells whether the last line is whole.
            if times.midpoint_ns not in self.window and not lines.at_end():
                return times
        try:
            snapshot = _decode(text)
            mark_absent(snapshot.unavailable, snapshot.processes, text)
        except _BAD_JSON as error:
            self._read_other(number, text, lines, error)
            return None
        # Compressed data has a checksum, which finds the same damage sooner.
        if not lines.is_compressed and _repeats_a_field(text):
            raise InputError(f"line {number} is not a Snapshot (duplicate field)")
        return snapshot

    def _check_order(self, number: int, snapshot: Snapshot) -> None:
        """No time may count twice. One recorder's time goes back only when the clock is set."""
        if snapshot.seconds and snapshot.start_ns in self._starts:
            raise InputError(
                f"line {number} repeats an earlier interval, as when a recording is joined to "
                "itself"
            )
        if self._latest and not self._same_recorder and not snapshot.follows(self._latest):
            raise InputError(
                f"line {number} goes back in time; if files were joined, name them one by one"
            )
        if snapshot.seconds:
            self._starts.add(snapshot.start_ns)
        self._latest = Snapshot(1, snapshot.start_ns, snapshot.seconds, [])
        self._is_recognised, self._same_recorder = True, bool(self.header)

    def _read_other(self, number: int, text: bytes, lines: Lines, problem: Exception) -> None:
        """Takes in a header or a cut last line, and explains anything else."""
        kind, stops_short = _Kind(), False
        try:
            kind = msgspec.json.decode(text, type=_Kind)
        except msgspec.ValidationError:
            pass
        except _BAD_JSON:
            stops_short = not text.endswith(b"\n") or _runs_out(text)
        version = (kind.version if kind.format == FORMAT else kind.schema) or 0
        if version > NEWEST_VERSION:
            raise InputError(
                f"it has format version {version}, newer than the {NEWEST_VERSION} that this "
                "package reads; upgrade it"
            )
        if kind.format == FORMAT:
            return self._read_header(number, text)
        is_ours = any(text.startswith(start) or start.startswith(text) for start in _STARTS)
        fault = f"line {number} is not a Snapshot ({problem})"
        if not (is_ours or self._is_recognised or kind.schema is not None):
            raise InputError(
                f"it is not a recording: {fault}; give a file from `uringtop record` or "
                "`uringtop --json`, and unpack it first if it is packed with xz, bzip2, lz4, zip "
                "or tar"
            )
        if not (stops_short and lines.at_end()):
            raise InputError(fault)
        self.finished = False

    def _read_header(self, number: int, text: bytes) -> None:
        try:
            msgspec.json.decode(text, type=Header)
            self.header = self.header or msgspec.json.decode(text)
        except _BAD_JSON as error:
            raise InputError(f"line {number} is not a header ({error})") from None
        self._is_recognised, self._same_recorder = True, False


def _runs_out(text: bytes) -> bool:
    """Whether the JSON's only fault is that it ends too soon."""
    try:
        json.loads(text)
    except (ValueError, RecursionError) as error:
        return isinstance(error, json.JSONDecodeError) and error.pos == len(error.doc)
    return False


def _repeats_a_field(text: bytes) -> bool:
    """As when two lines have run together. The decoder would keep the last value alone."""
    try:
        return text.count(b'":') > msgspec.json.encode(msgspec.json.decode(text)).count(b'":')
    except _BAD_JSON:
        return False
