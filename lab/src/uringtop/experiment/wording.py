"""Estimates in words, for the report and the terminal."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from uringtop import measures
from uringtop.experiment.estimate import Estimate
from uringtop.experiment.predictions import Prediction
from uringtop.experiment.summary import VariantSummary
from uringtop.text import number, signed

NO_DIFFERENCE = measures.NO_DIFFERENCE
NO_CONCLUSION = "no conclusion: the load generator was the bottleneck"
HEADLINE = {
    "throughput": "throughput",
    "narrowed_throughput": "throughput, narrowed",
    "mean_us": "mean latency",
    "p99_us": "p99 latency",
    "cpu_us": "CPU per {}",
}
ACCOUNTS = {
    "cpu_us": "CPU µs",
    "activity_us": "CPU µs by activity",
    "syscalls": "syscalls",
    "switches": "context switches",
    "faults": "page faults",
    "disk": "block requests",
}
LARGEST_PARTS = 3
#: Parts below this share of their table's largest are noise to a reader.
NEGLIGIBLE = 0.02


def _percent(fraction: float) -> str:
    return f"{fraction:+,.{1 if abs(fraction) < 1 else 0}%}"


def _bounds(estimate: Estimate, show: Callable[[float], str]) -> str:
    if estimate.low is None or estimate.high is None:
        return "one run, no interval"
    return f"{show(estimate.low)} to {show(estimate.high)}"


def _verdict(estimate: Estimate, words: str, show: Callable[[float], str]) -> str:
    is_told = estimate.excludes_zero or estimate.low is None
    return f"{words if is_told else NO_DIFFERENCE} ({_bounds(estimate, show)})"


def level(estimate: Estimate | None) -> str:
    return "n/a" if estimate is None else f"{number(estimate.value)} ({_bounds(estimate, number)})"


def change(estimate: Estimate | None) -> str:
    if estimate is None:
        return "n/a"
    return _verdict(estimate, _percent(estimate.value), _percent)


def difference(estimate: Estimate | None) -> str:
    return "n/a" if estimate is None else _verdict(estimate, signed(estimate.value), signed)


def headline(variant: VariantSummary, operation: str) -> dict[str, str]:
    """The main changes by their labels. The mean latency stands in for a missing p99."""
    shown = {
        name: change(variant.changes[name])
        for name in HEADLINE
        if name in variant.changes and not (name == "mean_us" and "p99_us" in variant.changes)
    }
    if variant.load_bound and shown:
        kept = {k: v for k, v in shown.items() if k in ("narrowed_throughput", "cpu_us")}
        shown = kept if "narrowed_throughput" in kept else {"throughput": NO_CONCLUSION} | kept
    return {HEADLINE[name].format(operation): words for name, words in shown.items()}


def cost_verdict(baseline: VariantSummary, variant: VariantSummary, operation: str) -> str:
    """The sentence that `uringtop explain` opens with, from the untraced runs."""
    before, after = (each.figures["cpu_us"].value for each in (baseline, variant))
    found = variant.changes["cpu_us"]
    figures = (
        f"{number(after)} against {number(before)} µs "
        f"({_percent(found.value)}; {_bounds(found, _percent)})"
    )
    if not found.excludes_zero:
        return (
            f"{variant.name} and {baseline.name} show {NO_DIFFERENCE} in CPU per {operation}: "
            f"{figures}."
        )
    return (
        f"{variant.name} costs {number(abs(after - before))} µs "
        f"{'more' if after > before else 'less'} CPU per {operation} than {baseline.name}: "
        f"{figures}."
    )


def limits(variants: Sequence[VariantSummary]) -> list[str]:
    found = ((each.name, each.limit) for each in variants if each.limit)
    return [f"Limit of {name} ({limit['kind']}): {limit['text']}." for name, limit in found]


def step(variant: VariantSummary, advice: Mapping[str, Any]) -> str:
    gain = advice["throughput"]
    effect = f", for {gain['low']:.1%} to {gain['high']:.1%} more throughput" if gain else ""
    return (
        f"{variant.name}: {advice['text']}. That would save {advice['low_share']:.1%} to "
        f"{advice['high_share']:.1%} of its CPU time{effect}."
    )


def predicted(prediction: Prediction) -> dict[str, str]:
    low, high, gain = prediction.low, prediction.high, prediction.gain
    share = "{:z.1%}".format
    expected = "nothing" if low is None or high is None else f"{share(low)} to {share(high)}"
    measured = f"{share(gain.value)} ({_bounds(gain, share)})"
    if more := prediction.throughput_range:
        expected += f", for {share(more['low'])} to {share(more['high'])} more throughput"
    if found := prediction.throughput:
        measured += f", with throughput {found.value:+z.1%} ({_bounds(found, share)})"
    return {
        "step": prediction.step,
        "predicted": expected,
        "measured": measured,
        "outcome": prediction.outcome,
    }


def moved_activities(variant: VariantSummary) -> str:
    """The largest of those whose change can be told."""
    moved = [
        f"{name} {signed(estimate.value)} ±{number(estimate.margin)}"
        for name, estimate in variant.activity_changes.items()
        if estimate.excludes_zero
    ]
    return ", ".join(moved[:LARGEST_PARTS])


def account(variant: VariantSummary) -> Iterator[str]:
    """Each count's difference from the baseline, with the parts that measurably moved most."""
    for total, label in ACCOUNTS.items():
        # Traced times would be a second CPU figure.
        if total not in variant.differences or total.endswith("_us"):
            continue
        parts = {
            name.partition(".")[2]: estimate
            for name, estimate in variant.differences.items()
            if name.startswith(f"{total}.")
        }
        largest = max((abs(estimate.value) for estimate in parts.values()), default=0)
        moved = [
            f"{name} {signed(estimate.value)}"
            for name, estimate in sorted(parts.items(), key=lambda item: -abs(item[1].value))
            if estimate.excludes_zero and abs(estimate.value) > NEGLIGIBLE * largest
        ]
        if largest:
            detail = f", from {', '.join(moved[:LARGEST_PARTS])}" if moved else ""
            yield f"{label}: {difference(variant.differences[total])}{detail}"
