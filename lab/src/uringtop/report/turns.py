"""The page of what `uringtop compare -o FOLDER` kept."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from uringtop import judge
from uringtop.report.page import Page

Answer = Mapping[str, Any]


def is_comparison(path: Path) -> bool:
    return (path / "turns.jsonl").is_file()


def limits(answer: Answer) -> list[str]:
    found = ((run["name"], run["limit"]) for run in answer["runs"] if run["limit"])
    return [f"Limit of {name} ({limit['kind']}): {limit['text']}." for name, limit in found]


def _figures(run: Answer, unit: str) -> dict[str, float | None]:
    replies = run["replies"] or {}
    return {
        "per second": run["figures"].get("throughput", {}).get("value"),
        **{f"{key}, µs": replies.get(key) and replies[key] * 1e6 for key in ("p50", "p99")},
        f"CPU per {unit}, µs": run["cost"]["seconds"] * 1e6,
    }


def report(folder: Path, title: str | None = None) -> Page:
    answer = judge.explained(folder)
    runs, unit = {run["name"]: run for run in answer["runs"]}, answer["unit"]
    page = Page(title or " against ".join(runs))
    for sentence in answer["summary"]:
        page.verdict(sentence)
    figures = {name: _figures(run, unit) for name, run in runs.items()}
    page.table(pd.DataFrame(figures, dtype=float).dropna(how="all"))
    page.bullets([*limits(answer), *answer["bounds"], *answer["next"]])
    costs = pd.DataFrame({name: run["activities"] for name, run in runs.items()}, dtype=float)
    if not costs.empty:
        page.heading("Where the CPU went")
        largest_first = costs.fillna(0).sort_values(list(runs), ascending=False)
        page.table(largest_first * 1e6, f"In µs per {unit}.")
    for note in answer["notes"]:
        page.note(note)
    return page
