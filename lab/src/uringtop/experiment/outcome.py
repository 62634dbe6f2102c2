"""What one run produced, and how it is read from the load generator and the recording."""

import hashlib
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean
from typing import Any

import uringtop
from uringtop.errors import InputError
from uringtop.experiment.plan import Recipe
from uringtop.importers.result import Result


class RunError(Exception):
    """One run went wrong. The others go on."""


@dataclass
class Outcome:
    error: str = ""
    operations: float = 0
    #: `throughput` per second, `cpu_us` per operation, `cpus` and `load_cpus` kept busy, and
    #: whichever of `mean_us`, `p50_us` and `p99_us` the load generator gave.
    figures: dict[str, float] = field(default_factory=dict)
    #: The ledger per operation, if traced: totals such as `syscalls`, and `syscalls.read`.
    ledger: dict[str, float] = field(default_factory=dict)
    #: A summary for each finding's id.
    findings: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    output_sha256: str = ""
    #: CPUs kept busy meanwhile by anything but the server and the load.
    other_cpus: float = 0

    @staticmethod
    def of(
        recipe: Recipe, load: Mapping[str, Any], stdout: Path, result_file: "ResultFile | None"
    ) -> "Outcome":
        """`load` is what the runner measured."""
        result = result_file.copy_new_part(stdout.parent) if result_file else stdout
        outcome = read_load(recipe, result, seconds := load["seconds"])
        outcome.figures["cpu_us"] = load["cpu_seconds"] / outcome.operations * 1e6
        outcome.figures["cpus"] = load["cpu_seconds"] / seconds
        if recipe.server:
            outcome.figures["load_cpus"] = load["load_cpu_seconds"] / seconds
        outcome.other_cpus = load["other_cpu_seconds"] / seconds
        if recipe.same_output:
            outcome.output_sha256 = hashlib.sha256(stdout.read_bytes()).hexdigest()
        return outcome


def together(loads: Sequence[Outcome]) -> Outcome:
    """The loads of one turn."""
    figures = {name: fmean(one.figures.get(name, 0) for one in loads) for name in loads[0].figures}
    return replace(loads[0], operations=sum(one.operations for one in loads), figures=figures)


class ResultFile:
    """A load's `result`, as an earlier run or the warm-up left it. It is the user's: only read."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._before = self._state()

    def _state(self) -> tuple[bytes, int]:
        if not self._path.is_file():
            return b"", 0
        return self._path.read_bytes(), self._path.stat().st_mtime_ns

    def copy_new_part(self, folder: Path) -> Path:
        """Keeps what was written meanwhile: the whole file, or the lines appended to it."""
        (old, _), (new, written) = self._before, self._state()
        if not written or (new, written) == self._before:
            state = "is as it was before the load" if written else "does not exist"
            raise RunError(
                f"load wrote no result: {self._path} {state}. Make load write it, or correct result"
            )
        copy = folder / "load.result"
        copy.write_bytes(new.removeprefix(old) if new != old and old.endswith(b"\n") else new)
        return copy


def _match_pattern(pattern: str, path: Path) -> Result:
    text = path.read_text(errors="replace")
    if not (matches := list(re.finditer(pattern, text, re.MULTILINE))):
        last = " | ".join(text[-400:].strip().splitlines()[-3:])
        raise RunError(f"pattern matches nothing in {path.name}: {last}")
    try:
        found = {name: float(text) for name, text in matches[-1].groupdict().items() if text}
    except ValueError as error:
        raise RunError(f"pattern matched something other than a number ({error})") from None
    latency = {name[:-3]: value / 1e3 for name, value in found.items() if name.endswith("_ms")}
    return Result("", found.get("operations"), found.get("seconds"), latency=latency)


def _load_result(recipe: Recipe, path: Path) -> tuple[Result, list[str]]:
    if recipe.result == "none":
        return Result(""), []
    if recipe.pattern:
        return _match_pattern(recipe.pattern, path), []
    try:
        benchmark = uringtop.load_benchmark(path)
        if benchmark.total is None and recipe.operations:
            return Result(""), ["The load's results have no total, so it is timed by the clock."]
        return benchmark.result(), list(benchmark.notes)
    except InputError as error:
        raise RunError(f'{error}. Or set pattern, or operations and result = "none"') from None


def read_load(recipe: Recipe, path: Path, wall_seconds: float) -> Outcome:
    """The load generator's own clock is preferred: it leaves out starting and connecting."""
    result, notes = _load_result(recipe, path)
    operations = recipe.operations or result.requests
    if operations is None:
        raise RunError("the load's output has no count of operations; set operations")
    if not 0 < operations < math.inf:
        raise RunError("the load completed no operation")
    if result.errors:
        notes.append("The load generator reported errors.")
    throughput = result.requests_per_second or operations / (result.seconds or wall_seconds)
    latency = {
        f"{name}_us": result.latency[name] * 1e6
        for name in ("mean", "p50", "p99")
        if result.latency.get(name, 0) > 0
    }
    return Outcome(
        operations=operations, figures={"throughput": throughput, **latency}, notes=notes
    )


def add_recording(outcome: Outcome, path: Path) -> None:
    run = uringtop.load(path)
    cost = uringtop.cost_per_request(run, outcome.operations).dropna()
    # Whose switches they are is half the explanation, so they are split by role as well.
    ledger = {str(name): value for name, value in cost.items()}
    ledger = {name: value for name, value in ledger.items() if not name.startswith("switches.")}
    if run.has("switches"):
        for row in run.total("switches", by=["role", "reason"]).reset_index().to_dict("records"):
            ledger[f"switches.{row['role']} {row['reason']}"] = row["count"] / outcome.operations
    outcome.ledger = {name: float(value) for name, value in ledger.items()}
    outcome.findings = {row["id"]: row["summary"] for row in run.findings.to_dict("records")}
