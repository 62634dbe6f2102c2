"""A file, compressed or not, as a series of JSON texts of bounded size."""

import codecs
import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from uringtop.errors import InputError
from uringtop.recording.unpack import Chunks, Unpacked

#: The longest text that does not start like a Snapshot, so that other files are refused early.
LONGEST_LINE = 64 << 20
LONGEST_SNAPSHOT = 1 << 30
_STEP = 1 << 16
# Broken bytes stay broken, so that the parser names their line.
_AS_THEY_ARE = "surrogateescape"
# What `2>&1` and `nohup` leave between the Snapshots.
_MESSAGES = (b"uringtop: ", b"nohup: ")


class _Stream(io.RawIOBase):
    def __init__(self, chunks: Chunks) -> None:
        self._chunks = filter(None, chunks)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._chunks, b""))
        length = min(len(rest), len(buffer))
        buffer[:length], self._rest = rest[:length], rest[length:]
        return length


class Lines:
    """Iterates over (number, text). Afterwards `finished` says whether the file was whole."""

    def __init__(self, path: Path, copy: IO[bytes] | None = None) -> None:
        self.path = path
        #: Gets every byte that is read.
        self._copy = copy
        self.finished = True
        self.is_compressed = False
        self._input = io.BufferedReader(_Stream(iter(())))
        self._number = 0

    def __iter__(self) -> Iterator[tuple[int, bytes]]:
        unpacked = Unpacked(self._chunks())
        self.is_compressed = unpacked.is_compressed
        decoder = codecs.getincrementaldecoder(json.detect_encoding(unpacked.start))(_AS_THEY_ARE)
        chunks = (decoder.decode(chunk).encode(errors=_AS_THEY_ARE) for chunk in unpacked.chunks)
        self._input, self._number = io.BufferedReader(_Stream(chunks), _STEP), 0
        yield from self._texts()
        self.finished &= not unpacked.is_cut

    def _chunks(self) -> Chunks:
        with self.path.open("rb", buffering=0) as file:
            while chunk := file.read(_STEP):
                if self._copy:
                    self._copy.write(chunk)
                    self._copy.flush()
                yield chunk

    def at_end(self) -> bool:
        """Whether nothing follows the current text but a crash's zeros."""
        ahead = self._input.peek()
        return not ahead[:1].strip(b"\0") and not ahead.strip(b"\0")

    def _texts(self) -> Iterator[tuple[int, bytes]]:
        text = bytearray()
        while self._append_line(text):
            number = self._number
            # Each of the files that were joined may have had one.
            del text[: len(codecs.BOM_UTF8) if text.startswith(codecs.BOM_UTF8) else 0]
            start = text[:256].strip()
            if start == b"{":
                # An indented object, as `jq .` prints it, ends with a brace in the first column.
                while self._append_line(text) and not text[-64:].rstrip().endswith(b"\n}"):
                    pass
            if not text.isspace() and text and not start.startswith(_MESSAGES):
                yield number, bytes(text)
            text.clear()

    def _append_line(self, text: bytearray) -> bool:
        before = len(text)
        while piece := self._input.readline(_STEP << 4):
            text += piece
            limit = LONGEST_SNAPSHOT if b'"schema"' in text[:64] else LONGEST_LINE
            if len(text) > limit:
                raise InputError(
                    f"line {self._number + 1} is longer than the limit of {limit >> 20} MiB"
                )
            if piece.endswith(b"\n"):
                break
        if text.endswith(b"\0"):
            text[:] = text.rstrip(b"\0")
            self.finished = False
        self._number += len(text) > before
        return len(text) > before
