import mmap
import os
import tempfile
from pathlib import Path

import pytest

from uringtop.experiment import page_cache
from uringtop.experiment.outcome import RunError

SIZE = 64 * mmap.PAGESIZE


def test_only_the_named_files_are_evicted():
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        named, other = Path(folder, "named"), Path(folder, "other")
        for path in (named, other):
            path.write_bytes(os.urandom(SIZE))
        page_cache.evict([named])
        assert (page_cache.resident_bytes(named), page_cache.resident_bytes(other)) == (0, SIZE)
        page_cache.preload([Path(folder)])
        assert page_cache.resident_bytes(named) == SIZE


def test_a_file_that_cannot_be_made_cold_is_refused():
    with os.fdopen(os.memfd_create("in-memory"), "wb", buffering=0) as file:
        file.write(bytes(SIZE))
        with pytest.raises(RunError, match="100% of the files stayed in memory"):
            page_cache.evict([Path(f"/proc/self/fd/{file.fileno()}")])
