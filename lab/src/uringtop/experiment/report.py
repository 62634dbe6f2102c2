"""report.html: the answer first, then every difference with its interval, then the ledger."""

import dataclasses
import re
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from uringtop import plots
from uringtop.experiment import answer, wording
from uringtop.experiment.plan import Experiment
from uringtop.experiment.summary import CaseSummary, Summary, VariantSummary
from uringtop.report import curve
from uringtop.report.page import Page

FIGURES = {
    "throughput": "{}s per second",
    "narrowed_throughput": "{}s per second, narrowed",
    "mean_us": "mean latency, µs",
    "p50_us": "p50 latency, µs",
    "p99_us": "p99 latency, µs",
    "cpu_us": "CPU µs per {}",
    "cpus": "CPUs busy",
    "load_cpus": "load generator's CPUs busy",
}
LEDGER = {
    **{name: label for name, label in wording.ACCOUNTS.items() if name != "activity_us"},
    "runqueue_us": "µs waiting for a CPU",
    "wakeups": "wakeups",
    "completions": "io_uring completions",
    "punts": "punts to workers",
}
_FIGURES_METHOD = (
    "Throughput, latency and CPU come from untraced runs, as ratios of totals. Traced runs give "
    "the counts, and the shares that split that CPU figure. Brackets and ± are 95% confidence "
    f"intervals. '{wording.NO_DIFFERENCE.capitalize()}' means that the interval includes zero, and "
    "its width says how large a difference could have been missed. The intervals are not adjusted "
    "for their number: about one in twenty misses the true value."
)
METHOD = (
    "Each repeat ran every variant once, in random order and with a new server, and changes come "
    f"from the differences within repeats. {_FIGURES_METHOD}"
)
PAIRED_METHOD = (
    "Each round loaded every variant once, in random order, and changes come from the "
    f"differences within rounds. Servers stayed up throughout. {_FIGURES_METHOD}"
)


def _table(page: Page, rows: Mapping[str, Mapping[str, str]], caption: str) -> None:
    if any(rows.values()):
        page.table(pd.DataFrame.from_dict(dict(rows), orient="index").fillna("n/a"), caption)


def _overview(page: Page, summary: Summary) -> None:
    """Every comparison in one table, and the throughput in one plot."""
    compared = {
        ": ".join(filter(None, (case.name, variant.name))): variant
        for case in summary.cases
        for variant in case.variants
        if variant.changes
    }
    if not compared:
        return
    page.heading(f"Against {summary.cases[0].variants[0].name}")
    operations = {case.operation for case in summary.cases}
    operation = operations.pop() if len(operations) == 1 else "operation"
    rows = {row: wording.headline(variant, operation) for row, variant in compared.items()}
    _table(page, rows, "Untraced, with 95% confidence intervals")
    throughput = {
        row: dataclasses.astuple(variant.changes["throughput"])
        for row, variant in compared.items()
        if not variant.load_bound
    }
    columns = ["mean", "low", "high"]
    frame = pd.DataFrame(list(throughput.values()), list(throughput), columns, dtype=float) * 100
    if not frame.dropna().empty:
        page.figure(plots.intervals(frame.dropna(), "Change in throughput", "%", reference=0))


def _curve(page: Page, summary: Summary) -> None:
    """If the cases are the values of one swept variable."""
    names = [re.fullmatch(r"(\w+)=([\d.]+)", case.name) for case in summary.cases]
    swept = [(name, case) for name, case in zip(names, summary.cases, strict=True) if name]
    if len(swept) < max(2, len(names)) or len({name[1] for name, _ in swept}) > 1:
        return
    keys = {"throughput": "per_second", "p50_us": "p50", "p99_us": "p99", "cpu_us": "cpu"}
    curves: dict[str, list[dict[str, object]]] = {}
    for name, case in swept:
        for variant in (each for each in case.variants if each.figures):
            found = ((key, it.value) for key, it in variant.figures.items() if key in keys)
            point = {keys[key]: it / 1e6 if key.endswith("_us") else it for key, it in found}
            curves.setdefault(variant.name, []).append({"value": name[2], **point})
    if curves:
        page.figure(curve.figure(curves, swept[0][0][1], summary.cases[0].operation))


def _figures(page: Page, case: CaseSummary) -> None:
    rows = {
        label.format(case.operation): {
            variant.name: wording.level(variant.figures.get(name)) for variant in case.variants
        }
        for name, label in FIGURES.items()
        if any(name in variant.figures for variant in case.variants)
    }
    for name, label in (("throughput", "throughput"), ("cpu_us", "CPU")):
        if any(name in variant.tracing_cost for variant in case.variants):
            rows[f"cost of tracing: {label}"] = {
                variant.name: wording.change(variant.tracing_cost.get(name))
                for variant in case.variants
            }
    _table(page, rows, "Untraced")


def _parts(ledger: pd.DataFrame, total: str) -> pd.DataFrame:
    """A row for each part of a total that matters in some variant; the rest are summed."""
    parts = ledger[ledger.index.str.startswith(f"{total}.")]
    parts = parts.rename(index=lambda name: name.partition(".")[2])
    matters = (parts > wording.NEGLIGIBLE * ledger.loc[total]).any(axis="columns")
    shown = parts[matters].copy()
    if parts[~matters].to_numpy().any():
        shown.loc["the rest"] = parts[~matters].sum(min_count=1)
    return shown


def _ledger_of(variant: VariantSummary) -> dict[str, float]:
    """With the roles' times as shares of the untraced CPU figure."""
    ledger = {name: estimate.value for name, estimate in variant.ledger.items()}
    if ledger.get("cpu_us") and "cpu_us" in variant.figures:
        parts = {name: value for name, value in ledger.items() if name.startswith("cpu_us.")}
        cost, traced = variant.figures["cpu_us"].value, sum(parts.values())
        ledger |= {name: cost * value / traced for name, value in parts.items() if traced}
        ledger["cpu_us"] = cost
    return ledger


def _ledger(page: Page, case: CaseSummary) -> None:
    ledger = pd.DataFrame({variant.name: _ledger_of(variant) for variant in case.variants})
    tables = []
    for total, label in LEDGER.items():
        if total in ledger.index:
            parts = _parts(ledger, total)
            if total in ("cpu_us", "switches") and not parts.empty:
                title = f"{label[0].upper()}{label[1:]} per {case.operation}"
                page.figure(plots.stacked_bars(parts.T.dropna(), title, label))
            tables.append(ledger.loc[[total]].rename(index={total: label}))
            tables.append(parts.rename(index=" {}".format))
    if tables:
        page.table(pd.concat(tables), f"The ledger per {case.operation}")


def _case(page: Page, case: CaseSummary) -> None:
    page.heading(case.name or "Results")
    _figures(page, case)
    for variant in case.variants:
        if account := list(wording.account(variant)):
            page.text(f"Per {case.operation}, {variant.name} against {case.variants[0].name}:")
            page.bullets(account)
    _ledger(page, case)
    findings = [
        f"{variant.name}: {text} [{name}]"
        for variant in case.variants
        for name, text in variant.findings.items()
    ]
    if findings:
        page.text("Findings in most traced runs:").bullets(findings)


def _commands(experiment: Experiment) -> str:
    case = experiment.cases[0]
    lines = [f"# {case.name}"] if case.name else []
    for variant, recipe in case.variants.items():
        lines.append(variant)
        for key in ("server", "server_cpus", "warmup", "cache", "load", "load_cpus"):
            if value := getattr(recipe, key):
                shown = ",".join(map(str, value)) if isinstance(value, tuple) else value
                lines.append(f"  {key}: {shown}")
    return "\n".join(lines)


def write_report(experiment: Experiment, summary: Summary, path: Path) -> None:
    rounds = sorted({case.variants[0].untraced_runs for case in summary.cases})
    span = " to ".join(map(str, sorted({rounds[0], rounds[-1]})))
    size = f"Paired rounds: {span}" if summary.paired else f"Repeats: {experiment.repeats}"
    page = Page(experiment.name, f"{summary.machine}. {size}.")
    if experiment.question:
        page.text(experiment.question)
    if not experiment.timings:
        page.note("This experiment reports counts only. Its times would mean nothing.")
    if summary.runs_missing:
        missing = "rounds" if summary.paired else f"{summary.runs_missing} runs"
        page.note(f"Unfinished: {missing} are missing. Run it again to resume.")
    if summary.failures:
        page.note(f"Runs that went wrong: {len(summary.failures)}. They are listed at the end.")
    answer.draw(page, summary)
    _overview(page, summary)
    _curve(page, summary)
    for case in summary.cases:
        _case(page, case)
    if summary.failures:
        page.heading("Failures").bullets(summary.failures)
    method = PAIRED_METHOD if summary.paired else METHOD
    page.heading("Method").text(method).code(_commands(experiment)).write(path)
