"""One run over time: panels that share a clock."""

from collections.abc import Sequence

import pandas as pd

from uringtop import plots
from uringtop.analysis.run import Run
from uringtop.errors import InputError
from uringtop.importers import Result

#: Each panel's title, and its `table.column` and key. Without a key it is a histogram.
PANELS: dict[str, tuple[str, str, str | None]] = {
    "replies": ("Replies per second, by port", "replies.count", "port"),
    "reply_time": ("Time to reply, at the server's sockets", "replies.time", None),
    "latency": ("Latency of io_uring requests", "completions.latency", None),
    "completions": ("io_uring completions per second, by path", "completions.count", "path"),
    "cpu": ("CPUs in use, by role", "cpu.seconds", "role"),
    "activities": ("CPUs in use, by activity", "activities.seconds", "activity"),
    "pools": ("CPUs in use, by pool of threads", "pools.seconds", "name"),
    "switches": ("Context switches per second, by cause", "switches.count", "reason"),
    "syscalls": ("Syscalls per second", "syscalls.count", "name"),
    "disk": ("Block requests per second", "disk.count", "how"),
}
_USUAL_PANELS = ("replies", "reply_time", "latency", "completions", "cpu", "activities", "switches")
_PANEL_HEIGHT = 1.75


def timeline(
    run: Run,
    panels: Sequence[str] = _USUAL_PANELS,
    load: Result | None = None,
    mark: tuple[float, float] | None = None,
) -> plots.Figure:
    """The panels that have data, under the load generator's own series if that has a clock."""
    if unknown := set(panels) - PANELS.keys():
        raise InputError(f"there is no panel {min(unknown)!r}: choose from {', '.join(PANELS)}")
    steps = run.intervals
    start, end = steps["elapsed"].iloc[0], (steps["elapsed"] + steps["interval_seconds"]).iloc[-1]
    drawn = _load_panels(load, run.start_ns - round(start * 1e9))
    for title, source, key in map(PANELS.__getitem__, panels):
        if run.has(source):
            frame = run.timeline(source, key) if key else _latency(run, source, steps)
            drawn.append((title, "areas" if key else "latency", frame))
    drawn = [panel for panel in drawn if panel[2].any(axis=None)]
    figure, stack = plots.new_panels(len(drawn) or 1, _PANEL_HEIGHT)
    for axes, (title, kind, frame) in zip(stack, drawn, strict=False):
        if kind == "areas":
            plots.draw_areas(axes, frame, end)
        else:
            plots.draw_lines(axes, frame, latency=kind == "latency")
        if mark:
            axes.axvspan(*mark, color=plots.INK, alpha=0.08, lw=0, zorder=0)
        plots.label(axes, title)
    stack[-1].set_xlim(start, end if end > start else start + 1)
    title = stack[-1].get_title("left") or "Nothing was counted"
    plots.label(stack[-1], title, x="seconds into the recording")
    return figure


def _latency(run: Run, histogram: str, steps: pd.DataFrame) -> pd.DataFrame:
    latency = run.percentiles(histogram, "elapsed", percentiles=[50, 99])[["p50", "p99"]]
    midpoints = steps["elapsed"] + steps["interval_seconds"] / 2
    return latency.reindex(steps["elapsed"]).set_axis(pd.Index(midpoints))


def _load_panels(load: Result | None, origin_ns: int) -> list[tuple[str, str, pd.DataFrame]]:
    if load is None or load.series is None or load.start_ns is None:
        return []
    starts = load.series["elapsed"]
    midpoints = (starts + starts.shift(-1).fillna(load.seconds or starts.max())) / 2
    series = load.series.set_axis(pd.Index(midpoints + (load.start_ns - origin_ns) / 1e9))
    rates = series[["requests_per_second"]].set_axis(["requests"], axis="columns")
    latency = series.filter(["latency_mean", "latency_p99"])
    return [
        ("Requests per second, at the load generator", "lines", rates),
        (
            "Latency, at the load generator",
            "latency",
            latency.rename(columns=lambda name: name[8:]),
        ),
    ]
