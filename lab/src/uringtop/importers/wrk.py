"""wrk, with or without --latency."""

import re

from uringtop.errors import InputError
from uringtop.importers.figures import FIGURE, count, decimal, percentile_name, scaled
from uringtop.importers.result import Benchmark, Result
from uringtop.importers.totals import only, ratio

TOOL = "wrk"
SIGNATURE = re.compile(rf"^Running \S+ test @ |^{FIGURE} requests in .* read$", re.MULTILINE)
_UNITS = {"us": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_TIME = rf"{FIGURE}(?:{'|'.join(_UNITS)})\b"
# The rate is the last figure needed; the line after it shows that it was not cut short.
_RATE = re.compile(rf"^Requests/sec:\s+({FIGURE})\s+Transfer", re.MULTILINE)


def parse(text: str) -> Benchmark:
    *pieces, _ = _RATE.split(text)
    results = list(map(_result, pieces[::2], pieces[1::2]))
    return Benchmark(TOOL, results, only(results))


def _result(text: str, per_second: str) -> Result:
    total = re.search(rf"^({FIGURE}) requests in ", text, re.MULTILINE)
    if total is None:
        raise InputError("wrk's summary has no number of requests: give all of it")
    requests, rate = count(total[1]), decimal(per_second, 2)
    times = {}
    if spread := re.search(rf"^Latency\s+({_TIME})\s+\S+\s+({_TIME})", text, re.MULTILINE):
        times = {"mean": spread[1], "max": spread[2]}
    for rank, time in re.findall(rf"^(\d+(?:\.\d+)?)%\s+({_TIME})", text, re.MULTILINE):
        times.setdefault(percentile_name(rank), time)
    # These lines are printed only when something failed.
    failures = re.findall(r"^(?:Socket errors|Non-2xx or 3xx responses):(.*)", text, re.MULTILINE)
    # Credentials in the URL are left out.
    url = re.search(r"^Running \S+ test @ (\w+://)(?:\S*@)?([^?\s]*)", text, re.MULTILINE)
    return Result(
        name=url[1] + url[2] if url else TOOL,
        requests=requests,
        seconds=ratio(requests, rate),
        requests_per_second=rate,
        latency=scaled({name: _seconds(time) for name, time in times.items() if requests}),
        errors=sum(map(count, re.findall(r"\d+", " ".join(failures)))),
    )


def _seconds(time: str) -> float | None:
    unit = next(unit for unit in _UNITS if time.endswith(unit))
    value = decimal(time.removesuffix(unit), 2)
    return None if value is None else value * _UNITS[unit]
