"""Runs scenarios on one machine through run.sh, and reads back what they and uringtop said."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

from harness import BUILD, ROOT, URINGTOP, Background, Process, Snapshot, need_root

from .table import Machine

DRIVER = Path(__file__).with_name("run.sh")
LIMIT_SECONDS = 1500


@dataclass
class Outcome:
    machine: Machine
    arguments: str
    snapshot: Snapshot
    truth: dict

    @property
    def process(self):
        return self.snapshot.process(pid=self.truth["pid"])

    @property
    def children(self):
        return self.snapshot.processes(ppid=self.truth["pid"])

    @property
    def lost_wakers(self):
        return self.snapshot["lost"]["wakers"]

    @property
    def skipped_runs(self):
        """On 7.x the kernel skips a probe while another run of it is preempted, and may refuse a
        new thread its storage. `lost` does not say in which scenario that thread was."""
        if self.machine.version < (7, 0):
            return 0
        lost = self.snapshot["lost"]
        return min(self.truth.get("recursion_misses", 0), lost["recursion"]) + lost["threads"]

    @property
    def family(self):
        return Process.together([self.process, *self.children])


@dataclass
class Batch:
    machine: Machine
    files: dict

    def __post_init__(self):
        self.snapshots = {
            name: Snapshot.parse(self.files[f"{name}.ledger"])
            for name in ("command", "held")
            if f"{name}.ledger" in self.files
        }

    def outcome(self, scenario):
        truth = {}
        for line in self.files[f"{scenario.name}.out"].splitlines():
            truth |= json.loads(line)
        assert truth, f"the workload failed: {self.files[f'{scenario.name}.err']}"
        snapshot = self.snapshots["held" if scenario.held else "command"]
        return Outcome(self.machine, scenario.arguments, snapshot, truth)


def write_plans(folder, scenarios):
    for scenario in scenarios:
        if scenario.held:
            line = f"hold {scenario.name} {scenario.arguments}"
        else:
            steps = [scenario.before, f"known {scenario.arguments} observe=1", scenario.after]
            body = "\n".join(filter(None, steps))
            name = scenario.name
            line = f"progress {name}\n{{ {body}\n}} >{name}.out 2>{name}.err"
        with (folder / ("held.plan" if scenario.held else "command.plan")).open("a") as plan:
            print(line, file=plan)


def programs_for(machine):
    foreign = machine.is_guest and machine.is_arm64
    build = BUILD / "arm64" if foreign else BUILD
    programs = {name: build / "workloads" / name for name in ("known", "known32")}
    return programs | {"uringtop": build / "uringtop" if foreign else URINGTOP}


def run_batch(machine, scenarios, folder):
    """`folder` is empty. For a guest it is in the checkout, and otherwise on a real disk."""
    write_plans(folder, scenarios)
    for name, path in programs_for(machine).items():
        assert path.exists(), f"{path} is missing: run scripts/test --all"
        shutil.copy(path, folder / name)
    shutil.copy(DRIVER, folder)
    command = ["sh", folder / DRIVER.name]
    if machine.is_guest:
        options = [f"--append={option}" for option in machine.boot_options]
        guest = [ROOT / "scripts/vm", f"--timeout={LIMIT_SECONDS}", *options, machine.kernel]
        command = [*guest, "--", *command, "guest"]
    else:
        need_root()
    with Background(*command) as driver:
        print(driver.wait(timeout=LIMIT_SECONDS + 60).stderr)
    results = (path for path in folder.iterdir() if path.suffix in (".out", ".err", ".ledger"))
    return Batch(machine, {path.name: path.read_text(errors="replace") for path in results})
