"""Sets the gain that a variant's `step` made beside the range that `uringtop explain` predicted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from uringtop.experiment.estimate import Estimate


@dataclass(frozen=True)
class Prediction:
    """As shares of the baseline's CPU time. There is no range if the step was not advised."""

    step: str
    gain: Estimate
    low: float | None
    high: float | None
    outcome: str


def judge(step: str, change: Estimate, advice: Sequence[Mapping[str, Any]]) -> Prediction:
    ends = (None if end is None else -end for end in (change.high, change.low))
    gain = Estimate(-change.value, *ends)
    advised = next((each for each in advice if each["id"] == step), None)
    if not advised:
        return Prediction(step, gain, None, None, "not advised")
    low, high = advised["low_share"], advised["high_share"]
    if gain.value < 0 and gain.excludes_zero:
        outcome = "worse"
    else:
        outcome = "below" if gain.value < low else "above" if gain.value > high else "inside"
    return Prediction(step, gain, low, high, outcome)
