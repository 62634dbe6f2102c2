"""Runs whichever of an experiment's trials have no result yet, and shows progress."""

import os
import shlex
import shutil
import subprocess
import time
from collections.abc import Sequence

from uringtop.errors import InputError
from uringtop.experiment.outcome import Outcome
from uringtop.experiment.paired import PairedCase
from uringtop.experiment.plan import Experiment, Trial, fill
from uringtop.experiment.processes import Command, RunError
from uringtop.experiment.progress import clock, say
from uringtop.experiment.spec import WEEK_SECONDS
from uringtop.experiment.store import Store
from uringtop.experiment.trial import TrialRun
from uringtop.text import number

__all__ = ["run_missing", "say"]


def _working_uringtop(name: str) -> str:
    """Finds out now, rather than after a long setup, whether this user can record."""
    path = shutil.which(name)
    if path is None:
        raise InputError(f"cannot find {name}: put uringtop on PATH, or give --uringtop PATH")
    attempt = subprocess.run(
        [path, "stat", "--", "true"], capture_output=True, text=True, errors="replace", check=False
    )
    if attempt.returncode:
        raise InputError(f"{path} cannot measure here: {attempt.stderr.strip()}")
    return os.path.abspath(path)


def _set_up(experiment: Experiment, store: Store) -> None:
    data = store.root / "data"
    done = data / ".setup"
    if done.exists() and done.read_text() == experiment.setup:
        return
    shutil.rmtree(data, ignore_errors=True)  # half of an interrupted setup
    data.mkdir()
    if experiment.setup:
        say("setting up")
        script = fill(experiment.setup, {"data": shlex.quote(str(data))})
        try:
            with Command("setup", script, experiment.home, store.root) as setup:
                setup.run(WEEK_SECONDS)
        except RunError as error:
            raise InputError(str(error)) from None
    done.write_text(experiment.setup)


def _attempt(experiment: Experiment, trial: Trial, store: Store, uringtop: str) -> Outcome:
    store.clear(trial)
    try:
        return TrialRun(experiment, trial, store.root, uringtop).run()
    except (RunError, InputError, OSError) as error:
        return Outcome(error=str(error))


def _pending(trials: Sequence[Trial], store: Store) -> list[Trial]:
    return [trial for trial in trials if (outcome := store.read(trial)) is None or outcome.error]


def _play_missing(experiment: Experiment, store: Store, uringtop: str) -> None:
    cases = [PairedCase(experiment, case, store) for case in experiment.cases]
    if pending := [case for case in cases if not case.is_finished]:
        if experiment.pairing and experiment.pairing.traced_rounds:
            uringtop = _working_uringtop(uringtop)
        _set_up(experiment, store)
    store.check_builds(experiment, uringtop)
    for case in pending:
        case.play(uringtop)


def run_missing(experiment: Experiment, store: Store, uringtop: str) -> None:
    if experiment.pairing:
        _play_missing(experiment, store, uringtop)
        return
    trials = list(experiment.trials())
    pending = _pending(trials, store)
    kept = len(trials) - len(pending)
    if kept:
        say(f"resuming: {kept} of {len(trials)} runs are done")
    if pending:
        uringtop = _working_uringtop(uringtop)
        _set_up(experiment, store)
    store.check_builds(experiment, uringtop)

    start = time.monotonic()
    for count, trial in enumerate(pending, 1):
        outcome = _attempt(experiment, trial, store, uringtop)
        store.write(trial, outcome)
        if outcome.error:
            result = f"FAILED: {outcome.error}"
        elif experiment.timings:
            result = f"{number(outcome.figures['throughput'])} {trial.recipe.operation}s/s"
        else:
            result = "done"
        left = (time.monotonic() - start) / count * (len(pending) - count)
        say(f"[{kept + count}/{len(trials)}, {clock(left)} left] {trial}: {result}")
