"""The workload with known answers."""

import json
import os
import signal

from .paths import workload
from .running import Background


def known(*arguments):
    """Its command line: `known("nop n=5")`."""
    return [workload("known"), *(word for text in arguments for word in str(text).split())]


class Held(Background):
    """A scenario that is set up and stopped, so that uringtop can attach to `target` first."""

    def __init__(self, *arguments, prefix=()):
        super().__init__(*prefix, *known(*arguments, "hold=1"))

    def __enter__(self):
        self.wait_until(lambda: "\n" in self.stderr, "it is held")
        self.target = int(self.stderr.split()[1])
        return self

    def release(self):
        os.kill(self.target, signal.SIGCONT)

    def work(self):
        """Lets it do its work and stop again. Returns its truth."""
        self.release()
        self.wait_until(lambda: self.stderr.count("holding") == 2, "its work is done")
        return json.loads(self.stdout)

    def finish(self):
        """After `work`, lets it exit."""
        self.release()
        self.wait()
