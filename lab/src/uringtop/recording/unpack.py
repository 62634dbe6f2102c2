"""A file's bytes without their compression. cli/src/recording/unpack.rs does the same."""

import zlib
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

import zstandard

from uringtop.errors import InputError

Chunks = Iterator[bytes]

# zstd expands at most 32,768 times, so one step of this size gives at most 32 MiB.
_STEP = 1 << 10
#: By their first bytes, the outer first. pzstd begins with a skippable frame.
_FORMATS: dict[tuple[bytes, ...], Callable[[], Any]] = {
    (b"\x1f\x8b",): lambda: zlib.decompressobj(wbits=31),
    (b"\x28\xb5", b"\x50\x2a"): lambda: zstandard.ZstdDecompressor().decompressobj(),
}


class Unpacked:
    """`start` is the first bytes of `chunks`. `is_cut` is set once a frame stops short."""

    def __init__(self, chunks: Chunks) -> None:
        self.is_cut = self.is_compressed = False
        self._take(chunks)
        for magic, new_frame in _FORMATS.items():
            if self.start.startswith(magic):
                self.is_compressed = True
                self._take(self._decompressed(self.chunks, new_frame))

    def _take(self, chunks: Chunks) -> None:
        self.start = b""
        while len(self.start) < 4 and (chunk := next(chunks, None)) is not None:
            self.start += chunk
        self.chunks: Chunks = chain([self.start], chunks)

    def _decompressed(self, chunks: Chunks, new_frame: Callable[[], Any]) -> Chunks:
        frame, steps = new_frame(), _steps(chunks)
        for data in steps:
            while data := data.lstrip(b"\0") if frame.eof else data:
                frame = new_frame() if frame.eof else frame
                try:
                    yield frame.decompress(data)
                except (zstandard.ZstdError, zlib.error) as error:
                    if any(step.strip(b"\0") for step in chain([data], steps)):
                        raise InputError(
                            f"its data is damaged ({error}), or a cut file was joined to another"
                        ) from None
                    self.is_cut = True
                    return
                data = frame.unused_data
        self.is_cut |= not frame.eof


def _steps(chunks: Chunks) -> Chunks:
    """A crash's zeros come alone, so a decoder that trips on them has lost nothing else."""
    for chunk in chunks:
        for offset in range(0, len(chunk), _STEP):
            step = chunk[offset : offset + _STEP]
            content = step.rstrip(b"\0")
            yield from (content, step[len(content) :])
