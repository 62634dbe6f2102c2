"""A figure with its 95% confidence interval, as `uringtop judge` gives it."""

import math
from collections.abc import Mapping
from dataclasses import astuple, dataclass
from typing import Any, Self


@dataclass(frozen=True)
class Estimate:
    """`low` and `high` are None when a single run leaves the spread unknown."""

    value: float
    low: float | None = None
    high: float | None = None

    @classmethod
    def of(cls, judged: Mapping[str, Any], key: str = "value") -> Self:
        return cls(judged[key], judged["low"], judged["high"])

    @property
    def excludes_zero(self) -> bool:
        return self.low is not None and self.high is not None and not self.low <= 0 <= self.high

    @property
    def margin(self) -> float:
        """Half the interval's width."""
        return math.inf if self.low is None or self.high is None else (self.high - self.low) / 2

    def times(self, factor: float) -> "Estimate":
        return Estimate(*(each * factor for each in astuple(self) if each is not None))
