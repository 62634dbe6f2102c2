"""The output folder: what has been run, so that an interrupted experiment can go on."""

import contextlib
import dataclasses
import fcntl
import json
import os
import platform
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from uringtop.errors import InputError
from uringtop.experiment import builds
from uringtop.experiment.plan import Case, Experiment, slug
from uringtop.experiment.rounds import ROUNDS_FILE, RoundLog

#: Of the folder. Results of another cannot be added to.
FORMAT = 2


def write_json(path: Path, content: object) -> None:
    """Whole or not at all."""
    draft = path.with_suffix(".tmp")
    draft.write_text(json.dumps(content, indent=1) + "\n")
    draft.replace(path)


def machine() -> str:
    return f"Linux {platform.release()} on {platform.machine()}, {os.cpu_count()} CPUs"


def _description(experiment: Experiment) -> dict[str, dict[str, Any]]:
    """For each folder of runs, what must stay the same for old and new runs to be compared."""
    shared = {"machine": machine(), "setup": experiment.setup, "paired": bool(experiment.pairing)}
    description: dict[str, Any] = {
        "runs": shared | {"kernel": platform.version(), "format": FORMAT}
    }
    for case in experiment.cases:
        for variant, recipe in case.variants.items():
            keys = dataclasses.asdict(recipe)
            del keys["timeout"], keys["ready_timeout"], keys["step"]
            description[str(case.folder / slug(variant))] = keys
    return dict(json.loads(json.dumps(description)))


class Store:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()

    @contextlib.contextmanager
    def opened_for(self, experiment: Experiment) -> Iterator[None]:
        self.root.mkdir(parents=True, exist_ok=True)
        lock = os.open(self.root, os.O_RDONLY)
        try:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(f"another experiment is running in {self.root}") from None
            self._adopt(experiment)
            yield
        finally:
            os.close(lock)

    def _adopt(self, experiment: Experiment) -> None:
        """Repeats, cases and variants may be added. A variant that has results may not change."""
        path = self.root / "experiment.json"
        try:
            before = dict(json.loads(path.read_text()))
        except (FileNotFoundError, ValueError, TypeError):
            before = {}
        if "runs" not in before and any(self.root.iterdir()):
            raise InputError(f"{self.root} holds other files: give -o a new or empty folder")
        if before and before["runs"].get("format") != FORMAT:
            raise InputError(f"{self.root} is from another release: give -o a new folder")

        now = _description(experiment)
        for folder, keys in now.items():
            for key, value in keys.items():
                earlier = before.get(folder, {}).get(key, value)
                if earlier != value and self._has_results(folder):
                    raise InputError(
                        f"{self.root / folder} was run with {key} = {earlier!r}, which is now "
                        f"{value!r}: give -o a new folder"
                    )
        write_json(path, before | now)

    def check_builds(self, experiment: Experiment, uringtop: str) -> None:
        """Refuses to add to the results of another build."""
        path = self.root / "builds.json"
        before = json.loads(path.read_text()) if path.exists() else {}
        program = shutil.which(uringtop)
        now = {"runs": {"uringtop": builds.digest(Path(program))} if program else {}}
        for case in experiment.cases:
            for variant, recipe in case.variants.items():
                folder = str(case.folder / slug(variant))
                now[folder] = builds.of(recipe, experiment.home, self.root / "data")
        for folder, digests in now.items():
            earlier = before.get(folder, {})
            changed = [name for name in digests if earlier.get(name) not in (None, digests[name])]
            if changed and self._has_results(folder):
                raise InputError(
                    f"{changed[0]} has changed since {self.root / folder} was run: "
                    "give -o a new folder"
                )
            before[folder] = earlier | digests
        write_json(path, before)

    def _has_results(self, folder: str) -> bool:
        """Of a variant's folder, or of any variant for "runs"."""
        path = self.root / folder
        logs = path.glob(f"*/{ROUNDS_FILE}") if folder == "runs" else [path.parent / ROUNDS_FILE]
        return any(
            not outcome.error and (folder == "runs" or slug(variant) == path.name)
            for log in logs
            for played in RoundLog(log).rounds
            for variant, outcome in played.outcomes.items()
        )

    def rounds(self, case: Case) -> RoundLog:
        return RoundLog(self.root / case.folder / ROUNDS_FILE)
