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
    #: The measured change in throughput, and the range that was predicted for it, if any was.
    throughput: Estimate | None = None
    throughput_range: Mapping[str, float] | None = None


def judge(
    step: str,
    change: Estimate,
    advice: Sequence[Mapping[str, Any]],
    throughput: Estimate | None = None,
) -> Prediction:
    """`change` is that in CPU time."""
    ends = (None if end is None else -end for end in (change.high, change.low))
    gain = Estimate(-change.value, *ends)
    advised = next((each for each in advice if each["id"] == step), None)
    if not advised:
        return Prediction(step, gain, None, None, "not advised", throughput)
    low, high = advised["low_share"], advised["high_share"]
    if any(it and it.value < 0 and it.excludes_zero for it in (gain, throughput)):
        outcome = "worse"
    else:
        outcome = "below" if gain.value < low else "above" if gain.value > high else "inside"
    return Prediction(step, gain, low, high, outcome, throughput, advised.get("throughput"))
