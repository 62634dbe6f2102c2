"""Charts in one style. Each is a Figure of its own, so nothing here touches pyplot's state."""

import io
import itertools
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import matplotlib
import matplotlib.figure
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, FuncFormatter, NullFormatter

from uringtop.text import duration, number

INK, MUTED, GRID = "#1f2430", "#5f6877", "#e4e7ec"
PALETTE = ("#2f6db5", "#e08a1e", "#2e9e7a", "#c8453c", "#8662b8", "#5bb4d9", "#b5a22e", "#d477a8")
OTHER = "#aab1bc"
WIDTH = 9.0
_MOST_PARTS = 7
_MOST_POINTS = 1000
#: Places in the palette for the keys that recur, so that each keeps its colour between charts.
_USUAL_COLORS = {
    name: PALETTE[place]
    for place, names in enumerate(
        [
            "app uring_wait inline io_uring_enter minor",
            "worker idle",
            "sqpoll epoll_wait fast_poll epoll_pwait",
            "preempted irq major",
            "disk iopoll polled softirq",
            "hybrid hybrid_sleep process",
        ]
    )
    for name in names.split()
} | {"other": OTHER, "the rest": GRID}
#: Kin share a hue and stand together: asking for I/O is warm, and doing it is cool.
_ACTIVITY_COLORS = {
    "user": "#2f6db5",
    "syscall": "#8a5a2b",
    "epoll": "#c8453c",
    "aio": "#ee8f86",
    "uring_submit": "#e0741e",
    "uring_poll": "#f5b971",
    "uring_complete": "#c99700",
    "uring_wait": "#f2dc6b",
    "uring_worker": "#a8430f",
    "spin": "#d477a8",
    "net_send": "#1d7a5c",
    "net_recv": "#4cbf95",
    "net_connect": "#7d9c34",
    "net_softirq": "#a9dfc3",
    "file": "#5bb4d9",
    "block": "#17607d",
    "copy": "#b5d9f0",
    "memory": "#54379b",
    "scheduler": "#9a7fd0",
    "lock": "#d3c4ef",
    "irq": "#5f6877",
    "bpf": "#8c7a6b",
    "tracing": INK,
    "other": OTHER,
    "unsampled": "#ccd1d9",
    "the rest": GRID,
}


class Figure(matplotlib.figure.Figure):
    """A Figure that a notebook shows by itself."""

    def svg(self) -> str:
        text = io.StringIO()
        # A fixed salt and no date make the same chart the same bytes.
        with matplotlib.rc_context({"svg.hashsalt": "uringtop"}):
            self.savefig(text, format="svg", metadata={"Date": None, "Creator": None})
        return text.getvalue()

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=100, metadata={"Software": None})
        return image.getvalue()


def literal(text: object) -> str:
    """Keeps matplotlib from reading a name as mathematics."""
    return str(text).replace("$", r"\$")


def colors(names: Iterable[Hashable]) -> list[str]:
    """A colour for each name, all different while the palette lasts."""
    names = list(names)
    if _are_activities(names):
        return [_ACTIVITY_COLORS[str(name)] for name in names]
    chosen: list[str | None] = []
    for name in names:
        usual = _USUAL_COLORS.get(str(name))
        chosen.append(None if usual in chosen else usual)
    free = itertools.cycle([color for color in PALETTE if color not in chosen] or PALETTE)
    return [color or next(free) for color in chosen]


def _are_activities(names: Iterable[Hashable]) -> bool:
    every = set(names)
    return len(every) > 2 and every <= _ACTIVITY_COLORS.keys()


def new_figure(height: float = 3.0) -> tuple[Figure, Axes]:
    figure, [axes] = new_panels(1, height)
    return figure, axes


def new_panels(count: int, height: float) -> tuple[Figure, list[Axes]]:
    """Panels above one another, each `height` inches high, that share their x axis."""
    figure = Figure(figsize=(WIDTH, height * count), layout="constrained", facecolor="white")
    panels = list(figure.subplots(count, sharex=True, squeeze=False)[:, 0])
    for axes in panels:
        axes.spines[["top", "right", "left"]].set_visible(False)
        axes.spines["bottom"].set_color(OTHER)
        axes.tick_params(which="both", colors=MUTED, labelsize=9, length=0, pad=5)
        axes.grid(axis="y", color=GRID)
        axes.set_axisbelow(True)
    return figure, panels


def label(axes: Axes, title: str, x: str = "", y: str = "") -> None:
    axes.set_title(literal(title), loc="left", color=INK, fontsize=11, fontweight="bold", pad=8)
    axes.set_xlabel(literal(x), color=MUTED, fontsize=9)
    axes.set_ylabel(literal(y), color=MUTED, fontsize=9)


def legend(axes: Axes, handles: Sequence[Any], names: Iterable[object]) -> None:
    axes.legend(
        handles,
        [literal(name) for name in names],
        loc="upper left",
        bbox_to_anchor=(1.01, 1),
        borderaxespad=0,
        frameon=False,
        fontsize=9,
        handlelength=1,
        labelcolor=INK,
        ncols=1 + (len(handles) > _MOST_PARTS + 1),
        columnspacing=1,
    )


def _ticks() -> FuncFormatter:
    large = EngFormatter(sep="")
    return FuncFormatter(lambda value, _: large(value) if abs(value) >= 1000 else f"{value:g}")


def _rows_downwards(axes: Axes, names: Sequence[Hashable]) -> None:
    texts = [" ".join(map(str, name)) if isinstance(name, tuple) else name for name in names]
    axes.set_yticks(range(len(names)), [literal(text) for text in texts], color=INK, fontsize=10)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.grid(False, axis="y")
    axes.grid(axis="x", color=GRID)
    axes.xaxis.set_major_formatter(_ticks())


def largest_parts(frame: pd.DataFrame) -> pd.DataFrame:
    """The columns that would show in a chart, the largest or kin first, and the sum of the rest."""
    shares = frame.div(frame.sum(axis="columns").max() or 1).max()
    by_kin = _are_activities(frame.columns)
    shown = shares[shares >= 0.005].nlargest(2 * _MOST_PARTS - 1 if by_kin else _MOST_PARTS).index
    rest = frame.drop(columns=shown).sum(axis="columns", min_count=1)
    kept = frame[frame[shown].sum().sort_values(ascending=False, kind="stable").index]
    kept = kept.filter(list(_ACTIVITY_COLORS)) if by_kin else kept
    visible = rest.max() >= 0.005 * frame.sum(axis="columns").max() > 0
    return kept.assign(**{"the rest": rest}) if visible else kept


def stacked_bars(frame: pd.DataFrame, title: str, unit: str) -> Figure:
    """A bar per row and a colour per column. A row of NaN says that it was not measured."""
    totals = frame.sum(axis="columns", min_count=min(1, frame.shape[1]))
    shown = largest_parts(frame).fillna(0)
    figure, axes = new_figure(1.0 + max(0.42 * len(frame), 0.21 * min(shown.shape[1], _MOST_PARTS)))
    places, left, bars = np.arange(len(frame)), np.zeros(len(frame)), []
    for (_, values), color in zip(shown.items(), colors(shown.columns), strict=True):
        bars.append(axes.barh(places, values, 0.62, left, color=color, ec="white", lw=0.5))
        left = left + values.to_numpy()
    for place, total in enumerate(totals):
        text = "not measured" if pd.isna(total) else number(total)
        at = (0 if pd.isna(total) else total, place)
        axes.annotate(text, at, (5, 0), textcoords="offset points", va="center", color=INK, size=9)
    _rows_downwards(axes, list(frame.index))
    axes.set_xlim(0, 1.14 * totals.fillna(0).max() or 1)
    label(axes, title, x=unit)
    if bars:
        legend(axes, bars, shown.columns)
    return figure


def lines(
    frame: pd.DataFrame, title: str, unit: str, xlabel: str = "seconds", log_x: bool = False
) -> Figure:
    """A line per column, over the index."""
    figure, axes = new_figure()
    draw_lines(axes, frame)
    if log_x:
        axes.set_xscale("log")
        axes.set_xticks(frame.index, [f"{value:g}" for value in frame.index])
        axes.xaxis.set_minor_formatter(NullFormatter())
    label(axes, title, x=xlabel, y=unit)
    return figure


def draw_lines(axes: Axes, frame: pd.DataFrame, latency: bool = False) -> None:
    """Draws a line per column. Latencies are seconds, on a logarithmic axis."""
    frame = _thinned(frame, "max" if latency else "mean")
    marker = "o" if len(frame) <= 40 else ""
    drawn = []
    for (_, values), color in zip(frame.items(), colors(frame.columns), strict=True):
        drawn += axes.plot(values.index, values, color=color, lw=1.7, marker=marker, ms=3)
    if latency:
        axes.set_yscale("log")
        low, high = frame.min().min(), frame.max().max()
        axes.set_ylim(10 ** np.floor(np.log10(low)), 10 ** np.ceil(np.log10(high * 1.05)))
        axes.yaxis.set_major_formatter(FuncFormatter(_duration_tick))
        axes.yaxis.set_minor_formatter(NullFormatter())
    else:
        axes.set_ylim(0, 1.08 * frame.fillna(0).to_numpy().max(initial=0) or 1)
        axes.yaxis.set_major_formatter(_ticks())
    if drawn:
        legend(axes, drawn, frame.columns)


def draw_areas(axes: Axes, frame: pd.DataFrame, end: float) -> None:
    """Stacks the columns as steps, each of which lasts until the next row, or until `end`."""
    shown = largest_parts(_thinned(frame, "mean"))
    edges, below, areas = [*shown.index, end], np.zeros(len(shown)), []
    for (_, values), color in zip(shown.items(), colors(shown.columns), strict=True):
        above = below + values.to_numpy()
        areas.append(axes.stairs(above, edges, baseline=below, fill=True, color=color, lw=0))
        below = above
    axes.set_ylim(0, 1.08 * below.max() or 1)
    axes.yaxis.set_major_formatter(_ticks())
    if areas:
        legend(axes, areas, shown.columns)


def _thinned(frame: pd.DataFrame, how: str) -> pd.DataFrame:
    """No more rows than a chart can show."""
    step = -(-len(frame) // _MOST_POINTS) or 1
    return frame.groupby(np.arange(len(frame)) // step).agg(how).set_axis(frame.index[::step])


def _duration_tick(seconds: float, _: int) -> str:
    value, unit = duration(seconds).split()
    return f"{float(value.replace(',', '')):g} {unit}"


def tails(percentiles: pd.DataFrame, title: str) -> Figure:
    """A line per row of `Run.percentiles`, from the median to the maximum."""
    figure, axes = new_figure()
    points = percentiles.filter(regex=r"^(p[\d.]+|max)$").T
    draw_lines(axes, points, latency=True)
    label(axes, title)
    return figure


def intervals(frame: pd.DataFrame, title: str, unit: str, reference: float | None = None) -> Figure:
    """A dot at each row's `mean`, on a whisker from `low` to `high`."""
    figure, axes = new_figure(1.0 + 0.42 * len(frame))
    places = np.arange(len(frame))
    if reference is not None:
        axes.axvline(reference, color=MUTED, lw=1, ls="--")
    axes.hlines(places, frame["low"], frame["high"], color=PALETTE[0], lw=5, alpha=0.35)
    axes.plot(frame["mean"], places, "o", color=PALETTE[0], ms=6)
    for place, mean in enumerate(frame["mean"]):
        if pd.notna(mean):
            axes.annotate(
                number(mean), (mean, place), (0, 6), textcoords="offset points", ha="center", size=8
            )
    _rows_downwards(axes, list(frame.index))
    label(axes, title, x=unit)
    return figure
