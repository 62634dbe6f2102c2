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
from uringtop.experiment.outcome import Outcome
from uringtop.experiment.plan import Experiment, Trial


def write_json(path: Path, content: object) -> None:
    """Whole or not at all."""
    draft = path.with_suffix(".tmp")
    draft.write_text(json.dumps(content, indent=1) + "\n")
    draft.replace(path)


def machine() -> str:
    return f"Linux {platform.release()} on {platform.machine()}, {os.cpu_count()} CPUs"


def _description(experiment: Experiment) -> dict[str, Any]:
    """All that must stay the same for old and new runs to be compared."""
    description: dict[str, Any] = {"machine": machine(), "setup": experiment.setup}
    for case in experiment.cases:
        for variant, recipe in case.variants.items():
            for key, value in dataclasses.asdict(recipe).items():
                if not key.endswith("timeout"):
                    description[", ".join(filter(None, (case.name, variant, key)))] = value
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
        if "machine" not in before and any(self.root.iterdir()):
            raise InputError(f"{self.root} holds other files: give -o a new or empty folder")

        now = _description(experiment)
        for key, value in now.items():
            if before.get(key, value) != value and self._has_results(experiment, key):
                raise InputError(
                    f"{self.root} holds runs made with {key} = {before[key]!r}, which is now "
                    f"{value!r}: give -o a new folder"
                )
        write_json(path, before | now)

    def _has_results(self, experiment: Experiment, key: str) -> bool:
        """Whether a run that succeeded depends on this key of the description."""
        owner = key.rpartition(", ")[0]
        return any(
            (outcome := self.read(trial)) and not outcome.error
            for trial in experiment.trials()
            if owner in ("", ", ".join(filter(None, (trial.case, trial.variant))))
        )

    def read(self, trial: Trial) -> Outcome | None:
        try:
            return Outcome(**json.loads((self.root / trial.folder / "outcome.json").read_text()))
        except (FileNotFoundError, ValueError, TypeError):
            return None

    def clear(self, trial: Trial) -> None:
        shutil.rmtree(self.root / trial.folder, ignore_errors=True)
        (self.root / trial.folder).mkdir(parents=True)

    def write(self, trial: Trial, outcome: Outcome) -> None:
        write_json(self.root / trial.folder / "outcome.json", dataclasses.asdict(outcome))
