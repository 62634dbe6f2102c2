"""The top of a report: `uringtop explain`'s answer, with the experiment's own intervals."""

import math
from collections.abc import Sequence
from typing import Any

import pandas as pd

from uringtop.experiment import wording
from uringtop.experiment.estimate import Estimate
from uringtop.experiment.summary import CaseSummary, Summary, VariantSummary
from uringtop.report.page import Page
from uringtop.text import number

#: An activity under this share of the larger cost, in both variants, joins "the rest".
SMALL = 0.015


def _events(events: Sequence[dict[str, Any]]) -> str:
    return "; ".join(f"{one['name']} {' → '.join(map(number, one['values']))}" for one in events)


def _table(baseline: VariantSummary, variant: VariantSummary, operation: str) -> pd.DataFrame:
    costs = [each.figures["cpu_us"].value for each in (baseline, variant)]
    # One number of decimals, so that the columns can be seen to add up.
    decimals = max(0, 3 - math.floor(math.log10(max(costs) * 3)))

    def row(before: float, after: float, margin: float, remark: str) -> list[str]:
        times = [f"{time:,.{decimals}f}" for time in (before, after, margin)]
        change = f"{after - before:+z,.{decimals}f}"
        return [*times[:2], change, times[2] if math.isfinite(margin) else "", remark]

    def remark(change: Estimate, events: str) -> str:
        return events if change.excludes_zero or change.low is None else "within the noise"

    rows, rest = {}, [0.0, 0.0]
    for name, change in variant.activity_changes.items():
        before, after = (each.activities.get(name, 0) for each in (baseline, variant))
        if max(before, after) < SMALL * max(costs):
            rest = [rest[0] + before, rest[1] + after]
        else:
            events = _events(variant.events.get(name, []))
            rows[name] = row(before, after, change.margin, remark(change, events))
    if any(rest):
        rows["the rest"] = row(rest[0], rest[1], math.inf, "")
    whole = variant.changes["cpu_us"]
    rows["total"] = row(costs[0], costs[1], whole.margin * costs[0], remark(whole, ""))
    columns = [baseline.name, variant.name, "change", "±", f"events per {operation}"]
    return pd.DataFrame(list(rows.values()), list(rows), columns).rename_axis(f"µs/{operation}")


def _case(page: Page, case: CaseSummary) -> None:
    baseline, *others = case.variants
    for variant in others:
        if "cpu_us" in variant.changes.keys() & baseline.figures.keys() & variant.figures.keys():
            page.verdict(wording.cost_verdict(baseline, variant, case.operation))
            if variant.activity_changes:
                page.table(_table(baseline, variant, case.operation))
    for sentence in (*wording.limits(case.variants), *case.bounds):
        page.text(sentence)
    lifts = ((each.name, each.limit and each.limit["advice"]) for each in case.variants)
    steps = [f"{name}: {text}" for name, text in lifts if text]
    steps += [wording.step(each, step) for each in case.variants for step in each.advice]
    if steps:
        page.text("Next:").bullets(steps)
    for note in case.notes:
        page.note(note)


def _predictions(page: Page, summary: Summary) -> None:
    rows = {
        ": ".join(filter(None, (case.name, variant.name))): wording.predicted(variant.prediction)
        for case in summary.cases
        for variant in case.variants
        if variant.prediction
    }
    if rows:
        page.table(pd.DataFrame.from_dict(rows, orient="index"), "CPU time saved by each step")


def draw(page: Page, summary: Summary) -> None:
    cases = [c for c in summary.cases if c.notes or any(each.figures for each in c.variants)]
    if cases:
        page.heading("Answer")
    _predictions(page, summary)
    for case in cases:
        if case.name:
            page.subheading(case.name)
        _case(page, case)
