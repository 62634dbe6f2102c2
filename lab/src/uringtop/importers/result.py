"""What every importer returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from uringtop.errors import InputError


@dataclass(frozen=True)
class Result:
    """One test, job or command of a benchmark. What the tool did not report is None or absent."""

    name: str
    requests: float | None = None
    seconds: float | None = None
    requests_per_second: float | None = None
    #: Seconds, under `mean`, `min`, `max` and percentiles such as `p50` and `p99.9`.
    latency: Mapping[str, float] = field(default_factory=dict)
    errors: int | None = None
    #: When it began, in nanoseconds since the Unix epoch.
    start_ns: int | None = None
    #: The tool's other figures, such as `bytes`, a perf event or a syscall's count.
    metrics: Mapping[str, float] = field(default_factory=dict)
    #: One row per step: `elapsed` at its start, `requests_per_second` and `latency_*`.
    series: pd.DataFrame | None = field(default=None, compare=False, repr=False)

    @property
    def is_load(self) -> bool:
        """Whether it tells of requests, which a profiler's result does not."""
        return self.requests is not None or self.requests_per_second is not None


@dataclass(frozen=True)
class Benchmark:
    """The results in one file of a load generator or profiler."""

    tool: str
    results: Sequence[Result]
    #: The whole run as one result. None if the results are alternatives, which do not add up.
    total: Result | None = None
    #: What a reader should know before trusting the figures.
    notes: Sequence[str] = ()

    def result(self, name: str | None = None) -> Result:
        """The result with this name, or the whole run."""
        if name is None and self.total is not None:
            return self.total
        for result in self.results:
            if result.name == name:
                return result
        names = ", ".join(repr(result.name) for result in self.results)
        problem = "do not add up" if name is None else f"have no {name!r}"
        raise InputError(f"the {self.tool} results {problem}: choose one of {names}")

    def frame(self) -> pd.DataFrame:
        """One row per result. Latencies are in seconds."""
        rows = [
            {
                "name": result.name,
                "requests": result.requests,
                "seconds": result.seconds,
                "requests_per_second": result.requests_per_second,
                "errors": result.errors,
                **{f"latency_{name}": value for name, value in result.latency.items()},
                **result.metrics,
            }
            for result in self.results
        ]
        return pd.DataFrame(rows).dropna(axis="columns", how="all")
