"""95% confidence intervals over repeats: Student's for a mean, Welch's for a difference."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, variance

from scipy.special import stdtrit

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Estimate:
    """`low` and `high` are None when a single run leaves the spread unknown."""

    value: float
    low: float | None = None
    high: float | None = None

    @property
    def excludes_zero(self) -> bool:
        return self.low is not None and self.high is not None and not self.low <= 0 <= self.high


def _around(value: float, *samples: Sequence[float]) -> Estimate:
    """The interval of a sum or difference of the samples' means."""
    if min(map(len, samples)) < 2:
        return Estimate(value)
    parts = [(variance(sample) / len(sample), len(sample) - 1) for sample in samples]
    total = sum(part for part, _ in parts)
    if total == 0:
        return Estimate(value, value, value)
    freedom = 1 / sum((part / total) ** 2 / degrees for part, degrees in parts)
    margin = float(stdtrit(freedom, (1 + CONFIDENCE) / 2)) * math.sqrt(total)
    return Estimate(value, value - margin, value + margin)


def _exponential(estimate: Estimate, minus: float) -> Estimate:
    low, high = (
        None if bound is None else math.exp(bound) - minus
        for bound in (estimate.low, estimate.high)
    )
    return Estimate(math.exp(estimate.value) - minus, low, high)


def _logarithms(sample: Sequence[float]) -> list[float]:
    return [math.log(value) for value in sample]


def mean(sample: Sequence[float]) -> Estimate:
    return _around(fmean(sample), sample)


def difference(baseline: Sequence[float], other: Sequence[float]) -> Estimate:
    return _around(fmean(other) - fmean(baseline), baseline, other)


def geometric_mean(sample: Sequence[float]) -> Estimate:
    return _exponential(mean(_logarithms(sample)), 0)


def relative_change(baseline: Sequence[float], other: Sequence[float]) -> Estimate:
    """0.1 for 10% more. Taken on logarithms, so that swapping the two gives the same verdict."""
    return _exponential(difference(_logarithms(baseline), _logarithms(other)), 1)
