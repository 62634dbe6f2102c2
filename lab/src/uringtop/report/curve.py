"""Throughput, latency and CPU time against load."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from uringtop import judge, plots
from uringtop.report.page import Page
from uringtop.report.turns import limits

#: For each run, its points as `runs[].curve` has them.
Curves = Mapping[str, Sequence[Mapping[str, Any]]]


def is_sweep(path: Path) -> bool:
    return (path / "sweep.json").is_file()


def figure(curves: Curves, variable: str, unit: str) -> plots.Figure:
    """A panel for each figure that was measured, with a line for each run."""
    longest = max(curves.values(), key=len)
    points = {name: {point["value"]: point for point in own} for name, own in curves.items()}
    values = [point["value"] for point in longest]

    def frame(key: str, scale: float) -> pd.DataFrame:
        rows = {name: [own.get(it, {}).get(key) for it in values] for name, own in points.items()}
        return pd.DataFrame(rows, dtype=float) * scale

    panels = {
        ("Throughput", "per second"): frame("per_second", 1),
        ("p50 latency", ""): frame("p50", 1),
        ("p99 latency", ""): frame("p99", 1),
        (f"CPU time per {unit}", "µs"): frame("cpu", 1e6),
    }
    panels = {labels: each for labels, each in panels.items() if each.notna().to_numpy().any()}
    drawn, all_axes = plots.new_panels(len(panels), 2.2)
    for ((title, measure), each), axes in zip(panels.items(), all_axes, strict=True):
        plots.draw_lines(axes, each, latency=not measure)
        plots.label(axes, title, x=variable if axes is all_axes[-1] else "", y=measure)
    all_axes[-1].set_xticks(range(len(values)), [plots.literal(value) for value in values])
    return drawn


def report(folder: Path, title: str | None = None) -> Page:
    """The page of what `uringtop compare --sweep -o FOLDER` kept."""
    answer = judge.explained(folder)
    variable, curves = answer["sweep"]["name"], {it["name"]: it["curve"] for it in answer["runs"]}
    page = Page(title or f"{' against '.join(curves)}, by {variable}")
    for sentence in answer["summary"]:
        page.verdict(sentence)
    page.figure(figure(curves, variable, answer["unit"]))
    rows = {
        (name, point["value"]): {
            "per second": point["per_second"],
            **{f"{key}, µs": point[key] and point[key] * 1e6 for key in ("p50", "p99", "cpu")},
            "limit": point["limit"],
        }
        for name, points in curves.items()
        for point in points
    }
    page.table(pd.DataFrame.from_dict(rows, orient="index").rename_axis(["run", variable]))
    page.heading(f"At {variable}={answer['sweep']['value']}")
    page.bullets([*limits(answer), *answer["next"]])
    for note in answer["notes"]:
        page.note(note)
    return page
