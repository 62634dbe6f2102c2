"""Finding a latency spike, and what else changed while it lasted."""

import numpy as np
import pandas as pd

from uringtop.analysis.run import Run
from uringtop.cost import ledger_totals, side_by_side

# A figure that moved by fewer events, microseconds or samples than this moved by chance.
_FEWEST_EVENTS = 20


def find(
    run: Run,
    histogram: str = "completions.latency",
    where: str | None = None,
    percentile: float = 99,
    factor: float = 4,
) -> pd.DataFrame:
    """The periods in which a percentile was `factor` times its median interval's, worst first.

    `start` and `end` are for `Run.window`. `peak` and `usual` are in seconds.
    """
    latency = run.percentiles(histogram, "elapsed", where, [percentile])[f"p{percentile:g}"]
    steps = run.intervals
    steps["latency"] = steps["elapsed"].map(latency)
    steps["end"] = steps["elapsed"] + steps["interval_seconds"]
    usual = latency.median()
    slow = steps["latency"] >= factor * usual
    periods = steps[slow].groupby((~slow).cumsum()[slow])
    found: pd.DataFrame = periods.agg(
        start=("elapsed", "min"), end=("end", "max"), peak=("latency", "max")
    )
    found = found.assign(usual=usual, factor=found["peak"] / usual)
    return found.sort_values("peak", ascending=False, ignore_index=True)


def explain(run: Run, start: float, end: float) -> pd.DataFrame:
    """Each measure per second, outside a period and during it. The sharpest change is first."""
    period = run.window(start, end)
    totals = side_by_side({"all": ledger_totals(run), "during": ledger_totals(period)}).dropna()
    rest = run.seconds - period.seconds or np.nan
    rates = pd.DataFrame(
        {
            "outside": (totals["all"] - totals["during"]).clip(lower=0) / rest,
            "during": totals["during"] / period.seconds,
        }
    )
    # The floor keeps a rise from nothing to next to nothing from ranking first.
    fewest = pd.Series(float(_FEWEST_EVENTS), rates.index)
    if run.has("activities") and (sampled := run.total("activities", []).sum())["samples"]:
        of_samples = rates.index.str.startswith(("activity_us", "tracing_us"))
        fewest[of_samples] *= 1e6 * sampled["seconds"] / sampled["samples"]
    cushioned = rates.add(fewest / period.seconds, axis="index")
    sharpness = np.abs(np.log(cushioned["during"] / cushioned["outside"]))
    ranked: pd.DataFrame = rates.assign(sharpness=sharpness).sort_values(
        "sharpness", ascending=False, kind="stable"
    )
    return ranked.head((sharpness > np.log(1.5)).sum()).drop(columns="sharpness")
