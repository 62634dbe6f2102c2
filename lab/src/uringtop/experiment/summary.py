"""Has the binary judge each case's runs, and sets its answer out as summary.json."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

from uringtop import judge
from uringtop.experiment import bottleneck, predictions
from uringtop.experiment.estimate import Estimate
from uringtop.experiment.outcome import Outcome
from uringtop.experiment.plan import RECORDING_FILE, Case, Experiment
from uringtop.experiment.predictions import Prediction
from uringtop.experiment.rounds import LEDGER, Runs, for_judge
from uringtop.experiment.store import Store, machine

#: The share of the machine above which other work earns a warning.
DISTURBED = 0.15
#: A warning is due if both a server's spinning and a load's idle time are above this share.
IDLE_SPIN = 0.1


@dataclass
class VariantSummary:
    name: str
    untraced_runs: int
    traced_runs: int
    #: From the untraced runs, and their relative changes from the baseline.
    figures: dict[str, Estimate]
    changes: dict[str, Estimate]
    #: From the traced runs, per operation, and the absolute differences from the baseline.
    ledger: dict[str, Estimate]
    differences: dict[str, Estimate]
    #: The relative change in the figures when traced.
    tracing_cost: dict[str, Estimate]
    findings: dict[str, str]
    #: µs per operation that add up to `figures["cpu_us"]`, and their differences from the baseline.
    activities: dict[str, float] = field(default_factory=dict)
    activity_changes: dict[str, Estimate] = field(default_factory=dict)
    #: Whether the load generator was the bottleneck, here or for the baseline.
    load_bound: bool = False
    #: All its traced runs in one file, from the output folder, and the operations in them.
    recording: str = ""
    traced_operations: float = 0
    #: The events that moved with each activity, the share of the CPU time that another I/O model
    #: could save, and the advice.
    events: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    model_share: float | None = None
    advice: list[dict[str, Any]] = field(default_factory=list)
    #: What keeps it from doing more, as `explain --json` gives it.
    limit: dict[str, Any] | None = None
    #: For a variant that takes a `step`.
    prediction: Prediction | None = None


@dataclass
class CaseSummary:
    name: str
    operation: str
    #: The baseline comes first.
    variants: list[VariantSummary]
    notes: list[str]
    #: In sentences, the most that an I/O model could gain.
    bounds: list[str]
    #: The share of a CPU that each server had for `narrowed_throughput`.
    narrowed_to: float | None = None


@dataclass
class Summary:
    """Saved as summary.json."""

    name: str
    machine: str
    cases: list[CaseSummary] = field(default_factory=list)
    #: Failed runs, and outputs that should have been the same.
    failures: list[str] = field(default_factory=list)
    #: Where a precision or a time limit ends the experiment, at most this many.
    runs_missing: int = 0
    paired: bool = False


def _figures(judged: Mapping[str, Any], key: str) -> dict[str, Estimate]:
    found = {name: Estimate.of(each, key) for name, each in judged.items()}
    if cpu := found.pop("cpu", None):
        found["cpu_us"] = cpu.times(1e6 if key == "value" else 1)
    # A level of zero was too small to measure.
    return {name: each for name, each in found.items() if key != "value" or each.value > 0}


def _ledger(judged: Mapping[str, Any], timings: bool) -> dict[str, Estimate]:
    own = {name.removeprefix(LEDGER): each for name, each in judged.items() if LEDGER in name}
    shown = (name for name in own if timings or "_us" not in name.partition(".")[0])
    return {name: Estimate.of(own[name]) for name in shown}


def _usual_findings(outcomes: Sequence[Outcome]) -> dict[str, str]:
    """Those of more than half of the runs."""
    counts = Counter(name for outcome in outcomes for name in outcome.findings)
    latest = {name: text for outcome in outcomes for name, text in outcome.findings.items()}
    return {name: latest[name] for name, count in counts.items() if 2 * count > len(outcomes)}


def _join_recordings(root: Path, traced: Runs) -> str:
    """In the order in which they were made."""
    joined = traced[0][0].folder.parent.with_suffix(".jsonl.zst")
    with (root / joined).open("wb") as whole:
        whole.writelines((root / trial.folder / RECORDING_FILE).read_bytes() for trial, _ in traced)
    return str(joined)


def _variant(at: int, answer: Mapping[str, Any], traced: Runs, timings: bool) -> VariantSummary:
    run = answer["runs"][at]
    verdicts, changes, advice = (
        [each for each in answer[key] if each["run"] == run["name"]]
        for key in ("verdicts", "changes", "advice")
    )
    own = VariantSummary(
        name=run["name"],
        untraced_runs=run["turns"]["quiet"],
        traced_runs=run["turns"]["traced"],
        figures=_figures(run["figures"], "value"),
        changes=_figures(verdicts[0].get("figures", {}), "change") if verdicts else {},
        ledger=_ledger(run["traced_figures"], timings),
        differences=_ledger(run["traced_differences"], timings),
        tracing_cost=_figures(run["tracing_cost"], "change"),
        findings=_usual_findings([outcome for _, outcome in traced]),
        traced_operations=sum(outcome.operations for _, outcome in traced),
    )
    own.limit = run["limit"] if own.figures else None
    if verdicts and verdicts[0]["narrowed_to"] and verdicts[0]["throughput"]:
        own.changes["narrowed_throughput"] = Estimate.of(verdicts[0]["throughput"], "change")
    if own.figures and answer["sampled"] and (cost := run["cost"]["seconds"]):
        own.activities = {name: seconds * 1e6 for name, seconds in run["activities"].items()}
        own.activity_changes = {
            row["activity"]: Estimate.of(row, "seconds").times(1e6) for row in changes
        }
        own.events = {row["activity"]: row["events"] for row in changes if row["events"]}
        own.model_share = run["model_seconds"] and run["model_seconds"] / cost
        own.advice = [
            step | {f"{end}_share": step[end] / cost for end in ("low", "high")} for step in advice
        ]
    return own


def _case(
    experiment: Experiment, case: Case, runs: Runs, store: Store, uringtop: str
) -> CaseSummary:
    root = store.root
    answer = judge.rounds(for_judge(case, runs, store.rounds(case)), root, uringtop)
    places = {run["name"]: at for at, run in enumerate(answer["runs"])}
    variants: list[VariantSummary] = []
    for name, recipe in case.variants.items():
        traced = [run for run in runs if run[0].variant == name and run[0].traced]
        if name in places:
            own = _variant(places[name], answer, traced, experiment.timings)
        else:
            own = VariantSummary(name, 0, 0, {}, {}, {}, {}, {}, {})
        variants.append(own)
        baseline = variants[0]
        own.recording = _join_recordings(root, traced) if traced else ""
        own.load_bound = baseline.load_bound or bottleneck.is_load_bound(recipe, own.figures)
        for figure in own.changes.keys() & own.figures.keys():
            # A variant that missed rounds met another machine, so put it at the baseline's speed.
            level = baseline.figures[figure].value * (1 + own.changes[figure].value)
            own.figures[figure] = own.figures[figure].times(level / own.figures[figure].value)
        if recipe.step and "cpu_us" in own.changes and baseline.model_share is not None:
            free = None if own.load_bound else own.changes.get("throughput")
            throughput = own.changes.get("narrowed_throughput", free)
            cpu = own.changes["cpu_us"]
            own.prediction = predictions.judge(recipe.step, cpu, baseline.advice, throughput)
    notes = [*experiment.warnings, *_notes(case, runs, variants), *_run_notes(runs)]
    if not variants[0].figures:
        return CaseSummary(case.name, case.operation, variants, notes, [])
    notes += answer["notes"] + ([f"{answer['no_verdict']}."] if answer["no_verdict"] else [])
    share = next((each["narrowed_to"] for each in answer["verdicts"]), None)
    return CaseSummary(case.name, case.operation, variants, notes, answer["bounds"], share)


def _run_notes(runs: Runs) -> list[str]:
    """One note for all those that differ only in their figures."""
    alike: dict[str, list[str]] = {}
    for trial, outcome in runs:
        for note in outcome.notes:
            alike.setdefault(re.sub(r"\d[\d,.]*", "", note), []).append(f"{trial}: {note}")
    return [
        first + (f" Likewise in {len(others)} more." if others else "")
        for first, *others in alike.values()
    ]


def _notes(case: Case, runs: Runs, variants: Sequence[VariantSummary]) -> Iterator[str]:
    others = [outcome.other_cpus for trial, outcome in runs if not trial.traced]
    if others and fmean(others) > DISTURBED * (os.cpu_count() or 1):
        yield (
            f"The machine was not quiet: other processes and kernel threads kept "
            f"{fmean(others):.1f} CPUs busy. That distorts times and context switches."
        )
    capped = [
        v.name for v in variants if bottleneck.is_load_bound(case.variants[v.name], v.figures)
    ]
    if capped and "narrowed_throughput" not in variants[0].figures:
        yield (
            f"The load generator was the bottleneck with {'; '.join(capped)}, so throughput and "
            "latency say nothing about the server. Compare CPU per operation, or give the load "
            "more threads and CPUs."
        )
    for own in variants:
        spin = own.activities.get("spin", 0)
        if spin and "load_cpus" in own.figures:
            idle = 1 - bottleneck.clocked_share(own.figures)
            if min(idle, spin / own.figures["cpu_us"].value) > IDLE_SPIN:
                yield (
                    f"{own.name} spins, and {idle:.0%} of each turn passes while the load starts "
                    "and ends. What it spins then is in its CPU figure; a longer load has less."
                )


def _disagreements(runs: Runs) -> list[str]:
    checked = [(trial, outcome.output_sha256) for trial, outcome in runs if outcome.output_sha256]
    # Turns that share their logs are told of once.
    odd = {trial.logs: trial for trial, digest in checked if digest != checked[0][1]}
    return [
        f"{trial}: its output differs from that of {checked[0][0]} (see {logs}/load.out)"
        for logs, trial in odd.items()
    ]


def summarise(
    experiment: Experiment, store: Store, uringtop: str, precise: Collection[str] = ()
) -> Summary:
    """`precise` names the cases that ended at their `precision`."""
    pairing = experiment.pairing
    summary = Summary(experiment.name, machine(), paired=bool(pairing))
    for case in experiment.cases:
        log = store.rounds(case)
        good, failed = log.runs(case, summary.paired)
        summary.cases.append(found := _case(experiment, case, good, store, uringtop))
        summary.failures += [f"{trial}: {run.error} (see {trial.logs})" for trial, run in failed]
        summary.failures += _disagreements(good)
        for own in found.variants[summary.paired :]:
            is_out_of_time = pairing and 0 < pairing.time_limit <= log.seconds_of(own.name)
            summary.runs_missing += max(0, experiment.rounds(traced=True) - own.traced_runs)
            if not (is_out_of_time or case.name in precise):
                summary.runs_missing += max(0, experiment.rounds(traced=False) - own.untraced_runs)
        if pairing and pairing.precision and case.name not in precise:
            found.notes.append(
                f"±{pairing.precision:g}% was not reached. Run it again with a higher --time-limit."
            )
    return summary
