"""Makes an experiment's own files cold or warm. The rest of the page cache is left alone."""

import ctypes
import mmap
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from uringtop.experiment.outcome import RunError

#: A running server maps a few pages of its files, and those cannot be evicted.
TOLERATED_SHARE = 0.1


def _files(paths: Sequence[Path]) -> Iterator[Path]:
    for path in paths:
        if not path.exists():
            raise RunError(f"files: {path} does not exist")
        yield from filter(Path.is_file, path.rglob("*") if path.is_dir() else [path])


def resident_bytes(path: Path) -> int:
    """How much of a file is in the page cache. The kernel tells only those who may write to it."""
    if not path.stat().st_size or not os.access(path, os.W_OK):
        return 0
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as mapping:
        address = np.frombuffer(mapping, np.uint8).ctypes.data
        pages = ctypes.create_string_buffer(-(-len(mapping) // mmap.PAGESIZE))
        ctypes.CDLL(None).mincore(ctypes.c_void_p(address), ctypes.c_size_t(len(mapping)), pages)
    return int((np.frombuffer(pages.raw, np.uint8) & 1).sum()) * mmap.PAGESIZE


def evict(paths: Sequence[Path]) -> None:
    total = resident = 0
    for path in _files(paths):
        with path.open("rb") as file:
            os.fdatasync(file)  # dirty pages would stay
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        total += path.stat().st_size
        resident += resident_bytes(path)
    if resident > TOLERATED_SHARE * total:
        raise RunError(
            f"cache: {resident / total:.0%} of the files stayed in memory, so the run would not "
            "be cold. Are they on tmpfs, or mapped by a process? Put them on a disk"
        )


def preload(paths: Sequence[Path]) -> None:
    buffer = bytearray(1 << 20)
    for path in _files(paths):
        with path.open("rb", buffering=0) as file:
            while file.readinto(buffer):
                pass
