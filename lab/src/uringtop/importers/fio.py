"""fio --output-format=json or json+."""

import re
from collections import Counter
from dataclasses import replace
from itertools import accumulate, groupby
from typing import Any

import msgspec
import pandas as pd
from msgspec import field

from uringtop.errors import InputError
from uringtop.importers.documents import Amount, Count, EpochMs, documents, shaped
from uringtop.importers.figures import percentile_name, scaled
from uringtop.importers.result import Benchmark, Result
from uringtop.importers.totals import pooled_latency, ratio

TOOL = "fio"
SIGNATURE = re.compile(r'"fio version"\s*:')


class _Latency(msgspec.Struct):
    min: Amount | None = None
    max: Amount | None = None
    mean: Amount | None = None
    percentile: dict[str, Amount | None] = {}
    bins: dict[Count, Count] = {}


class _Direction(msgspec.Struct):
    total_ios: Count
    runtime: Amount
    io_bytes: Count | None = None
    iops: Amount | None = None
    clat_ns: _Latency = field(default_factory=_Latency)
    lat_ns: _Latency = field(default_factory=_Latency)

    @property
    def ranked(self) -> _Latency:
        """fio ranks either total or completion latency, and by default the latter."""
        return self.lat_ns if self.lat_ns.percentile else self.clat_ns


class _Job(msgspec.Struct):
    jobname: str
    read: _Direction
    write: _Direction
    trim: _Direction | None = None
    groupid: int = 0
    error: int = 0
    job_start: EpochMs = 0
    options: dict[str, Any] = field(name="job options", default={})

    def directions(self) -> dict[str, _Direction]:
        every = {"read": self.read, "write": self.write, "trim": self.trim}
        return {name: io for name, io in every.items() if io and io.total_ios}

    def seconds(self) -> float:
        # `job_runtime` is summed over the jobs under group_reporting.
        return max((io.runtime for io in self.directions().values()), default=0) / 1000


class _Report(msgspec.Struct):
    jobs: list[_Job]
    options: dict[str, Any] = field(name="global options", default={})


def parse(text: str) -> Benchmark:
    reports = [shaped(document, _Report) for document in documents(text)]
    if not reports:
        return Benchmark(TOOL, [])
    # --status-interval prints cumulative reports, so the last one has everything.
    last = reports[-1]
    jobs = [job for job in last.jobs if job.directions()]
    results = [_result(job, name, io) for job in jobs for name, io in job.directions().items()]
    failures = [f"{job.jobname} failed with error {job.error}." for job in last.jobs if job.error]
    if failures and not results:
        raise InputError(f"fio did no I/O: {failures[0]}")
    total = replace(_total(jobs, results), series=_series(reports)) if results else None
    return Benchmark(TOOL, results, total, failures + _caveats(last))


def _result(job: _Job, direction: str, io: _Direction) -> Result:
    latency = {"mean": io.lat_ns.mean, "min": io.lat_ns.min, "max": io.lat_ns.max}
    # With gtod_reduce or disable_lat, fio prints zeros for what it did not time.
    latency = latency if io.lat_ns.max else {}
    latency |= {percentile_name(key): ns for key, ns in io.ranked.percentile.items() if ns}
    return Result(
        name=f"{job.jobname} {direction}",
        requests=io.total_ios,
        seconds=io.runtime / 1000,
        requests_per_second=io.iops,
        latency=scaled(latency, 1e-9),
        start_ns=job.job_start * 10**6 or None,
        metrics=scaled({"bytes": io.io_bytes}),
    )


def _total(jobs: list[_Job], results: list[Result]) -> Result:
    if len(results) == 1:
        return results[0]
    requests = sum(result.requests or 0 for result in results)
    start_ms = min(job.job_start for job in jobs)
    if start_ms:
        seconds = max((job.job_start - start_ms) / 1000 + job.seconds() for job in jobs)
    else:
        groups = groupby(jobs, lambda job: job.groupid)
        seconds = sum(max(job.seconds() for job in group) for _, group in groups)
    latency = pooled_latency(results, [result.requests for result in results])
    return Result(
        name="total",
        requests=requests,
        seconds=seconds,
        requests_per_second=ratio(requests, seconds),
        latency=latency | _pooled_percentiles(jobs),
        start_ns=start_ms * 10**6 or None,
        metrics={"bytes": sum(result.metrics.get("bytes", 0) for result in results)},
    )


def _pooled_percentiles(jobs: list[_Job]) -> dict[str, float]:
    """Only json+ has the histograms that make this possible."""
    histograms = [io.ranked.bins for job in jobs for io in job.directions().values()]
    bins = sorted(sum(map(Counter, histograms), Counter[int]()).items())
    if not all(histograms) or not bins:
        return {}
    seen = list(accumulate(count for _, count in bins))
    found = {
        f"p{rank:g}": next(
            ns for (ns, _), below in zip(bins, seen, strict=True) if below >= rank / 100 * seen[-1]
        )
        for rank in (50, 90, 99, 99.9)
    }
    return scaled(found, 1e-9)


def _series(reports: list[_Report]) -> pd.DataFrame | None:
    if len(reports) == 1:
        return None
    so_far = pd.DataFrame(
        [(0, 0)]
        + [
            (
                max((job.seconds() for job in report.jobs), default=0),
                sum(io.total_ios for job in report.jobs for io in job.directions().values()),
            )
            for report in reports
        ],
        columns=["elapsed", "requests"],
    )
    steps = -so_far.diff(-1).dropna()
    starts = {tuple(job.job_start for job in report.jobs[:1]) for report in reports}
    if (steps < 0).any(axis=None) or len(starts - {(0,)}) > 1:
        raise InputError("it holds several runs of fio: give each its own file")
    series = so_far.assign(
        requests=steps["requests"], requests_per_second=steps["requests"] / steps["elapsed"]
    )
    return series.loc[steps.index[steps["elapsed"] > 0]].reset_index(drop=True)


def _caveats(report: _Report) -> list[str]:
    notes = []
    if any("ramp_time" in report.options | job.options for job in report.jobs):
        notes.append("fio does not count its ramp_time: leave that out of the recording's window.")
    if any(
        io.ranked.percentile and (io.ranked.mean or 0) < 0.9 * (io.lat_ns.mean or 0)
        for job in report.jobs
        for io in job.directions().values()
    ):
        notes.append(
            "fio's percentiles leave out the time to submit, which is over a tenth of the mean: "
            "run it with --lat_percentiles=1."
        )
    return notes
