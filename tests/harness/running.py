"""Running uringtop and its targets."""

import contextlib
import os
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from .ledger import Snapshot
from .needs import need_root
from .paths import URINGTOP

# Seconds before a wait counts as a hang. Generous, because the machine may be loaded.
PATIENCE = 120


def wait_until(condition, what, timeout=PATIENCE):
    """Polls until `condition()` is true, and returns its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)
    return value


def state_of(pid):
    """As ps shows it: R, S, T, Z and so on."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]


class Background:
    """A program in its own process group, which is killed when the `with` block ends.

    Its output goes to files, so it never blocks on a reader. Keywords go to Popen.
    """

    def __init__(self, *command, **options):
        self.command = [part if isinstance(part, bytes) else str(part) for part in command]
        self._folder = tempfile.TemporaryDirectory(prefix="uringtop-test-")
        with self._file("stdout").open("ab") as out, self._file("stderr").open("ab") as err:
            options = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": err} | options
            self.popen = subprocess.Popen(self.command, start_new_session=True, **options)
        self.pid = self.popen.pid

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        with self.popen:
            self._folder.cleanup()

    def _file(self, stream):
        return Path(self._folder.name, stream)

    @property
    def stdout(self):
        """What it has printed so far."""
        return self._file("stdout").read_bytes().decode(errors="replace")

    @property
    def stderr(self):
        return self._file("stderr").read_bytes().decode(errors="replace")

    def wait_until(self, condition, what, timeout=PATIENCE):
        """Like the function, but fails at once if the program ends first."""

        def check():
            ended = self.popen.poll() is not None
            value = condition()
            assert value or not ended, f"{self.command} ended before {what}:\n{self.stderr}"
            return value

        return wait_until(check, what, timeout)

    def wait_for(self, text):
        """Waits until it has printed `text` on either stream."""
        self.wait_until(lambda: text in self.stderr or text in self.stdout, repr(text))

    def send(self, signal_number):
        self.popen.send_signal(signal_number)

    def wait(self, status=0, timeout=PATIENCE):
        """Waits for it to end with `status` (None: any), and returns what it printed."""
        actual = self.popen.wait(timeout)
        assert status in (None, actual), f"{self.command} exited with {actual}:\n{self.stderr}"
        return subprocess.CompletedProcess(self.command, actual, self.stdout, self.stderr)

    def stop(self, signal_number=signal.SIGINT, status=0):
        self.send(signal_number)
        return self.wait(status)


class Uringtop(Background):
    """uringtop in the background, attached by the time the constructor returns.

    `prefix` is a command to run it under, such as unshare or setpriv.
    """

    def __init__(self, *arguments, prefix=(), **options):
        need_root()
        super().__init__(*prefix, URINGTOP, *arguments, **options)
        try:
            self.wait_for("uringtop: measuring")
        except BaseException:
            self.close()
            raise

    def snapshot(self):
        """Ends a `stat --json` and returns its Snapshot."""
        return Snapshot.parse(self.stop().stdout)

    def intervals(self):
        """The Snapshots that live `--json` has printed so far."""
        return Snapshot.parse_lines(self.stdout.rpartition("\n")[0])


def run(*arguments, status=0, prefix=(), timeout=PATIENCE, **options):
    """Runs uringtop to its end, which must come with `status` (None: any)."""
    with Background(*prefix, URINGTOP, *arguments, **options) as uringtop:
        return uringtop.wait(status, timeout)


def stat(*arguments, **options):
    """The Snapshot of `uringtop stat ARGUMENTS`. Its `output` is what the command printed."""
    need_root()
    with tempfile.TemporaryDirectory(prefix="uringtop-test-") as folder:
        path = Path(folder, "stat.json")
        result = run("stat", "--json", "-o", path, *arguments, **options)
        snapshot = Snapshot.parse(path.read_text())
    snapshot.output = result.stdout
    return snapshot
