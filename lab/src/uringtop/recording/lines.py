"""The lines of a recording, compressed or plain, in bounded memory."""

import codecs
import io
from collections.abc import Iterator
from pathlib import Path

import zstandard

from uringtop.errors import InputError

LONGEST_LINE = 64 << 20
_LARGEST_WINDOW = 128 << 20
# zstd expands at most 32,768 times, so one step of this size gives at most 32 MiB.
_COMPRESSED_STEP = 1 << 10
_PLAIN_STEP = 1 << 16


class Lines:
    """Iterates over (number, line). Afterwards `finished` says whether the zstd frame ended."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.finished = True
        #: Whether the line just given was the file's last, and had no line end.
        self.at_open_end = False

    def __iter__(self) -> Iterator[tuple[int, bytes]]:
        for number, line in enumerate(self._split(), 1):
            line = line.removeprefix(codecs.BOM_UTF8).strip()
            if line and not line.startswith(b"uringtop: "):
                yield number, line

    def _split(self) -> Iterator[bytes]:
        pending = bytearray()
        for chunk in self._chunks():
            for piece in io.BytesIO(chunk):
                pending += piece
                if len(pending) > LONGEST_LINE:
                    raise InputError(f"{self.path} is not a recording: a line is over 64 MiB")
                if piece.endswith(b"\n"):
                    yield bytes(pending)
                    pending.clear()
        self.at_open_end = True
        yield bytes(pending)

    def _chunks(self) -> Iterator[bytes]:
        with self.path.open("rb") as file:
            if file.peek(4).startswith(zstandard.FRAME_HEADER):
                yield from self._decompressed(file)
            else:
                yield from iter(lambda: file.read(_PLAIN_STEP), b"")

    def _decompressed(self, file: io.BufferedReader) -> Iterator[bytes]:
        decompressor = zstandard.ZstdDecompressor(max_window_size=_LARGEST_WINDOW)
        frame = decompressor.decompressobj()
        while data := frame.unused_data or file.read(_COMPRESSED_STEP):
            if frame.eof:
                frame = decompressor.decompressobj()
            try:
                yield frame.decompress(data)
            except zstandard.ZstdError as error:
                raise InputError(f"{self.path} is damaged: {error}") from None
        self.finished = frame.eof
