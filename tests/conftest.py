"""Fixtures for the end-to-end tests."""

import os
import signal
import tempfile
from pathlib import Path

import pytest

import harness

pytest.register_assert_rewrite("scenarios")


def pytest_configure():
    """Children would inherit the signals that nohup and `&` ignore, but not a handler."""
    for ending in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(ending) == signal.SIG_IGN:
            signal.signal(ending, lambda *_: None)


@pytest.fixture(scope="session")
def disk():
    """A folder whose filesystem sits on a block device; /tmp and the checkout's may not."""
    for folder in (harness.BUILD, Path("/var/tmp"), Path(tempfile.gettempdir())):
        if os.access(folder, os.W_OK) and os.major(folder.stat().st_dev) != 0:
            return folder
    return harness.unavailable("neither build/ nor /var/tmp is on a block device")


@pytest.fixture
def scratch(disk):
    """An empty folder on a real disk, for O_DIRECT and cold reads."""
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=disk) as folder:
        yield Path(folder)


@pytest.fixture
def valkey(tmp_path):
    with harness.Valkey(tmp_path) as server:
        yield server


@pytest.fixture
def postgres(scratch):
    with harness.Postgres(scratch, shared_buffers="8MB") as server:
        yield server


@pytest.fixture
def fio(scratch):
    """Makes a fio command for random 4 KiB direct reads: `fio(ioengine="libaio", iodepth=8)`.

    The file is written beforehand, so that the command only reads. It prints JSON.
    """
    path = scratch / "fio.data"
    with path.open("wb") as file:
        file.write(os.urandom(1 << 20) * 16)
        file.flush()
        os.fsync(file.fileno())

    def command(**options):
        defaults = {"filename": path, "ioengine": "io_uring", "rw": "randread", "direct": 1}
        flags = [f"--{name}={value}" for name, value in (defaults | options).items()]
        return [harness.tool("fio"), "--output-format=json", "--name=job", "--thread", *flags]

    return command
