"""The table of scenarios and the machines that run them."""

import platform
import re
from collections.abc import Callable
from dataclasses import dataclass, field

# Sleeps that are not the scenario's own, such as on a contended lock, in one process.
STRAYS = 3


@dataclass(frozen=True)
class Machine:
    name: str
    kernel: str | None = None  # as scripts/vm names it; None for this machine
    boot_options: tuple = ()

    @property
    def is_guest(self):
        return self.kernel is not None

    @property
    def is_arm64(self):
        return "arm64" in self.kernel if self.is_guest else platform.machine() == "aarch64"

    @property
    def version(self):
        numbers = re.search(r"(\d+)\.(\d+)", self.kernel or platform.release())
        return int(numbers[1]), int(numbers[2])


HOST = Machine("host")
GUESTS = [Machine(name, name) for name in ("6.1", "6.12", "6.18", "7.3", "arm64-6.1")]


def everywhere(_):
    return True


def since(*version):
    return lambda machine: machine.version >= version


def in_guests(machine):
    return machine.is_guest


@dataclass
class Scenario:
    name: str
    arguments: str  # of `known`
    check: Callable
    expected: dict = field(default_factory=dict)  # passed to `check`
    where: Callable = everywhere
    # A held scenario starts before uringtop attaches, and is measured with -p between two stops.
    held: bool = False
    before: str = ""  # shell commands
    after: str = ""
    # False where the workload cannot see all of its own CQEs.
    reaps_all: bool = True
    # The old leader's last switch may come before or after it is reaped.
    replaces_leader: bool = False
    # Where several threads start others, a skipped probe can be a birth, and hide the thread.
    events_per_skip: int = 1


SCENARIOS = {}


def scenario(name, arguments, *, expect=None, **options):
    """Adds a row to the table, with the decorated function as its check."""

    def add(check):
        assert name not in SCENARIOS
        SCENARIOS[name] = Scenario(name, arguments, check, expect or {}, **options)
        return check

    return add
