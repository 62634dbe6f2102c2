"""Has `uringtop play` run a case, and tells it what each load achieved by its client's count.

cli/src/runner/plan.rs declares the plan, and lab.rs beside it the events.
"""

import dataclasses
import json
import shlex
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from uringtop.errors import InputError
from uringtop.experiment import page_cache
from uringtop.experiment.outcome import Outcome, ResultFile, RunError, add_recording, together
from uringtop.experiment.plan import (
    PLACEHOLDER,
    RECORDING_FILE,
    Case,
    Experiment,
    Trial,
    fill,
    slug,
)
from uringtop.experiment.rounds import Round, for_judge
from uringtop.experiment.store import Store, write_json
from uringtop.text import number, printable

GRACE_SECONDS = 10
WARM_UP_SECONDS = 60
UNSTEADY_NOTE = "Its cost was still falling when the warm-up ended."

Json = dict[str, Any]


def say(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def _start(uringtop: str, subcommand: str) -> "subprocess.Popen[str]":
    """In a session of its own, so that Ctrl-C reaches only us."""
    pipe = subprocess.PIPE
    try:
        return subprocess.Popen(
            [uringtop, subcommand], stdin=pipe, stdout=pipe, text=True, start_new_session=True
        )
    except OSError as error:
        raise InputError(
            f"cannot run {uringtop} ({error.strerror}): put it on PATH, or give --uringtop PATH"
        ) from None


def _send(program: "subprocess.Popen[str]", message: object) -> None:
    print(json.dumps(message), file=program.stdin, flush=True)


def run_setup(uringtop: str, script: str, home: Path, logs: Path) -> None:
    order = {"script": script, "home": str(home), "logs": str(logs), "cpus": []}
    with _start(uringtop, "keep") as keeper:
        assert keeper.stdout
        keeper.stdout.readline()
        _send(keeper, order | {"may_detach": False, "grace_seconds": GRACE_SECONDS})
        ended = json.loads(keeper.stdout.readline())
    if "Err" in ended:
        raise InputError(f"setup could not be started: {ended['Err']}")
    if status := ended["Ok"]["status"]:
        last = " | ".join(logs.with_suffix(".err").read_text(errors="replace").splitlines()[-3:])
        raise InputError(f"setup exited with status {status}: {last} (see {logs}.out and .err)")


def _pieces(script: str, data: Path) -> Iterator[object]:
    parts = PLACEHOLDER.split(script)
    for text, escaped, name in zip(parts[:-1:3], parts[1::3], parts[2::3], strict=True):
        yield {"text": text + (escaped or "") + (shlex.quote(str(data)) if name == "data" else "")}
        if name in ("port", "run"):
            yield name
    yield {"text": parts[-1]}


class CasePlay:
    def __init__(
        self, experiment: Experiment, case: Case, store: Store, prepare: Callable[[], None]
    ) -> None:
        self._experiment, self._case, self._root = experiment, case, store.root
        self._prepare, self._log = prepare, store.rounds(case)
        self._result_file: ResultFile | None = None
        self._loads: list[Outcome] = []
        self._round = Round(0, False)
        self._unsteady: set[str] = set()
        self._done = self._log.runs(case, bool(experiment.pairing))[0]
        # Without it the runner is told no times, and `precision` is about CPU time alone.
        self._narrows = bool(experiment.pairing and experiment.pairing.narrow)
        #: Whether the case ended at its `precision`.
        self.is_precise = False

    def run(self, uringtop: str) -> None:
        rounds = for_judge(self._case, self._done, self._log)
        for turn in [] if self._narrows else rounds["turns"]:
            turn["seconds"] = None
        with _start(uringtop, "play") as runner:
            try:
                _send(runner, [self._plan(), rounds])
                for line in runner.stdout or ():
                    _send(runner, self._answer(json.loads(line)))
            except BaseException:
                runner.terminate()
                runner.communicate()
                raise
        if runner.returncode:
            raise InputError(f"`{uringtop} play` failed, with status {runner.returncode}")

    def _plan(self) -> Json:
        experiment, pairing = self._experiment, self._experiment.pairing
        labels = {"experiment": experiment.name, "case": self._case.name}
        limit = pairing.time_limit if pairing else 0
        spent = min(map(self._log.seconds_of, self._case.variants))
        return {
            "title": self._case.name,
            "home": str(experiment.home),
            "folder": str(self._root / self._case.folder),
            "variants": list(map(self._variant, self._case.variants)),
            "restart": not pairing,
            "quiet_rounds": experiment.rounds(traced=False),
            "traced_rounds": experiment.rounds(traced=True),
            "precision": pairing.precision / 100 if pairing else 0,
            "quiet_seconds": limit - spent if limit else None,
            "warm_up_seconds": min(WARM_UP_SECONDS, limit or WARM_UP_SECONDS),
            "narrow": "auto" if self._narrows else "off",
            "grace_seconds": GRACE_SECONDS,
            "labels": {key: value for key, value in labels.items() if value},
        }

    def _variant(self, name: str) -> Json:
        keys = dataclasses.asdict(self._case.variants[name])
        plain = ("port", "server_cpus", "load_cpus", "timeout", "ready_timeout", "pause")
        commands = filter(keys.get, ("server", "ready", "warmup", "load"))
        return {
            "name": name,
            "folder": slug(name),
            "probes": keys["probes"].replace(",", " ").split(),
            **{key: keys[key] for key in plain},
            **{key: list(_pieces(keys[key], self._root / "data")) for key in commands},
        }

    def _answer(self, event: Json) -> Json:
        match event["event"]:
            case "before_start":
                self._prepare()
            case "after_warm_up":
                self._unsteady = {list(self._case.variants)[at] for at in event["unsteady"]}
            case "after_round" if self._round.outcomes:
                how = {key: event[key] for key in ("seconds", "cpu_share")}
                self._log.append(dataclasses.replace(self._round, **how))
                self._round = Round(0, False)
            case "end":
                self.is_precise = event["is_precise"]
            case _ if "slot" in event:
                try:
                    return {"Ok": self._in_turn(event)}
                except (RunError, InputError, OSError) as error:
                    return {"Err": str(error)}
        return {"Ok": None}

    def _in_turn(self, event: Json) -> Json | None:
        slot, paired = event["slot"], bool(self._experiment.pairing)
        name, recipe = list(self._case.variants.items())[slot["variant"]]
        trial = Trial(self._case.name, name, slot["round"], slot["kind"] == "traced", paired)
        logs = self._root / trial.logs
        match event["event"]:
            case "before_load":
                known = {"port": event["port"], "data": self._root / "data", "run": logs}
                texts = {key: str(value) for key, value in known.items()}
                result, *files = (
                    self._experiment.home / fill(text, texts)
                    for text in (recipe.result, *recipe.files)
                )
                in_a_file = recipe.result not in ("stdout", "none")
                self._result_file = ResultFile(result) if in_a_file else None
                (page_cache.evict if recipe.cache == "cold" else page_cache.preload)(files)
            case "after_load":
                load = Outcome.of(recipe, event["load"], logs / "load.out", self._result_file)
                self._loads.append(load)
                cpu_seconds = event["load"]["cpu_seconds"]
                seconds = load.operations / load.figures["throughput"] if self._narrows else 0
                return {"work": load.operations, "seconds": seconds, "cpu_seconds": cpu_seconds}
            case "after_turn":
                outcome, self._loads = together(self._loads), []
                if trial.traced:
                    add_recording(outcome, self._root / trial.folder / RECORDING_FILE)
                if slot["kind"] != "warm_up":
                    self._keep(trial, outcome)
            case "failed":
                self._loads = []
                self._keep(trial, Outcome(error=event["error"]))
        return None

    def _keep(self, trial: Trial, outcome: Outcome) -> None:
        if trial.variant in self._unsteady:
            self._unsteady.remove(trial.variant)
            outcome.notes.append(UNSTEADY_NOTE)
        if trial.paired and not outcome.error:
            outcomes = self._round.outcomes | {trial.variant: outcome}
            self._round = Round(trial.repeat, trial.traced, outcomes=outcomes)
            return
        self._log.append(Round(trial.repeat, trial.traced, outcomes={trial.variant: outcome}))
        if not trial.paired:
            write_json(self._root / trial.folder / "outcome.json", dataclasses.asdict(outcome))
        if outcome.error:
            say(f"{trial}: FAILED: {outcome.error}")
            return
        self._done.append((trial, outcome))
        total = len(self._case.variants) * sum(map(self._experiment.rounds, (False, True)))
        rate = f"{number(outcome.figures['throughput'])} {self._case.operation}s/s"
        say(f"[{len(self._done)}/{total}] {trial}: {rate if self._experiment.timings else 'done'}")
