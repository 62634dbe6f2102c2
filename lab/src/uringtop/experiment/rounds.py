"""A case's results: a line for each paired round, whole run or failure, appended as it ends."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from uringtop.experiment.outcome import Outcome
from uringtop.experiment.plan import RECORDING_FILE, Case, Trial

ROUNDS_FILE = "rounds.jsonl"
#: Keeps the ledger's names apart from the other figures of a traced turn.
LEDGER = "ledger."

Runs = list[tuple[Trial, Outcome]]


@dataclass
class Round:
    #: From 1, among the rounds that are traced or not as it is.
    number: int
    traced: bool
    seconds: float = 0
    #: By variant, in the order of their turns.
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    #: What each server was held to, in a narrowed round.
    cpu_share: float | None = None


class RoundLog:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.rounds = list(self._read())

    def _read(self) -> Iterator[Round]:
        for line in self._path.read_bytes().splitlines() if self._path.is_file() else []:
            try:
                yield msgspec.json.decode(line, type=Round)
            except msgspec.DecodeError:
                continue  # cut short by a crash

    def append(self, played: Round) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._path.open("ab+") as file:
            file.seek(max(0, file.tell() - 1))
            after_a_cut = b"" if file.read(1) in (b"", b"\n") else b"\n"
            file.write(after_a_cut + msgspec.json.encode(played) + b"\n")
        self.rounds.append(played)

    def runs(self, case: Case, paired: bool) -> tuple[Runs, Runs]:
        """The good turns, and the failures that no later turn has made good."""
        good, failed = [], {}
        for each in self.rounds:
            for name in filter(case.variants.__contains__, each.outcomes):
                trial = Trial(case.name, name, each.number, each.traced, paired)
                key = name if paired else trial
                if each.outcomes[name].error:
                    failed[key] = (trial, each.outcomes[name])
                elif not each.cpu_share:
                    failed.pop(key, None)
                    good.append((trial, each.outcomes[name]))
        return good, list(failed.values())

    def narrowed_turns(self, case: Case) -> list[dict[str, Any]]:
        """As the binary's `Turn`."""
        return [
            _turn(name, each.number, outcome) | {"cpu_share": each.cpu_share}
            for each in self.rounds
            for name, outcome in each.outcomes.items()
            if each.cpu_share and name in case.variants
        ]

    def seconds_of(self, variant: str) -> float:
        """The length of the untraced rounds that it took part in."""
        return sum(one.seconds for one in self.rounds if variant in one.outcomes and not one.traced)


def _turn(variant: str, number: int, outcome: Outcome) -> dict[str, Any]:
    figures, work = dict(outcome.figures), outcome.operations
    return {
        "run": variant,
        "round": number,
        "work": work,
        "seconds": work / figures.pop("throughput"),
        "cpu_seconds": work * figures.pop("cpu_us") / 1e6,
        "figures": figures,
    }


def for_judge(case: Case, runs: Runs, log: RoundLog) -> dict[str, Any]:
    """As the binary's `Rounds`."""
    parts = {name for _, outcome in runs for name in outcome.ledger}

    def turn(trial: Trial, outcome: Outcome) -> dict[str, Any]:
        own = _turn(trial.variant, trial.repeat, outcome)
        # A part that is absent from a measured total is zero.
        measured = (name for name in parts if name.partition(".")[0] in outcome.ledger)
        own["figures"] |= {LEDGER + name: outcome.ledger.get(name, 0) for name in measured}
        return own | {"recording": str(trial.folder / RECORDING_FILE) if trial.traced else None}

    turns = [turn(*run) for run in runs] + log.narrowed_turns(case)
    return {"runs": list(case.variants), "unit": case.operation, "turns": turns}
