"""Runs an experiment from Python, as `uringtop-lab run` does."""

import dataclasses
import functools
import os
import shlex
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from uringtop import judge
from uringtop.errors import InputError
from uringtop.experiment.plan import Experiment, fill
from uringtop.experiment.play import CasePlay, run_setup, say
from uringtop.experiment.report import write_report
from uringtop.experiment.spec import experiment_from, read_experiment
from uringtop.experiment.store import Store, write_json
from uringtop.experiment.summary import Summary, summarise


def _prepare(experiment: Experiment, store: Store, uringtop: str) -> None:
    if experiment.rounds(traced=True):
        # Better now than after a long setup.
        attempt = subprocess.run([uringtop, "stat", "--", "true"], capture_output=True, check=False)
        if attempt.returncode:
            why = attempt.stderr.decode(errors="replace").strip()
            raise InputError(f"{uringtop} cannot measure here: {why}")
    data = store.root / "data"
    done = data / ".setup"
    if done.exists() and done.read_text() == experiment.setup:
        return
    shutil.rmtree(data, ignore_errors=True)  # half of an interrupted setup
    data.mkdir()
    if experiment.setup:
        say("setting up")
        script = fill(experiment.setup, {"data": shlex.quote(str(data))})
        run_setup(uringtop, script, experiment.home, store.root / "setup")
        store.check_builds(experiment, uringtop)
    done.write_text(experiment.setup)


def conduct(experiment: Experiment, output: Path, uringtop: str) -> tuple[Summary, bool]:
    """Runs what is missing and writes the report. The flag is set after an interruption."""
    store, interrupted, precise = Store(output), False, []
    prepare = functools.cache(lambda: _prepare(experiment, store, uringtop))
    with store.opened_for(experiment):
        store.check_builds(experiment, uringtop)
        try:
            for case in experiment.cases:
                (play := CasePlay(experiment, case, store, prepare)).run(uringtop)
                precise += [case.name] if play.is_precise else []
        except KeyboardInterrupt:
            say("interrupted: run the same command to resume")
            interrupted = True
        summary = summarise(experiment, store, uringtop, precise)
        write_json(store.root / "summary.json", dataclasses.asdict(summary))
        write_report(experiment, summary, store.root / "report.html")
    return summary, interrupted


def run(
    experiment: str | os.PathLike[str] | Mapping[str, Any] | Experiment,
    output: str | os.PathLike[str],
    uringtop: str = "",
) -> Summary:
    """`experiment` is a file, or a dictionary of a file's keys. Failed runs are in `failures`."""
    if isinstance(experiment, Mapping):
        experiment = experiment_from(experiment)
    elif not isinstance(experiment, Experiment):
        experiment = read_experiment(Path(experiment))
    summary, interrupted = conduct(experiment, Path(output), uringtop or judge.default_program())
    if interrupted:
        raise KeyboardInterrupt
    return summary
