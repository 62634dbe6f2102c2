"""RocksDB's db_bench."""

import re

from uringtop.importers.figures import FIGURE, count, decimal, percentile_name, scaled
from uringtop.importers.result import Benchmark, Result
from uringtop.importers.totals import one_after_another, ratio

TOOL = "db_bench"
SIGNATURE = re.compile(
    rf"^(?:\.\.\. finished \d+ ops\s+)?(?P<name>\w+)\s*:\s+(?P<micros>{FIGURE}) micros/op "
    rf"(?P<rate>{FIGURE}) ops/sec(?: {FIGURE} seconds (?P<operations>{FIGURE}) operations)?;"
    rf"(?:\s+(?P<megabytes>{FIGURE}) MB/s)?",
    re.MULTILINE,
)


def parse(text: str) -> Benchmark:
    lines = list(SIGNATURE.finditer(text))
    ends = [line.start() for line in lines[1:]] + [len(text)]
    results = [_result(line, text[line.end() : end]) for line, end in zip(lines, ends, strict=True)]
    if len(re.findall(r"^RocksDB:\s+version", text, re.MULTILINE)) > 1:
        return Benchmark(TOOL, results, None, ["The file holds several runs of db_bench."])
    return Benchmark(TOOL, results, one_after_another(results))


def _result(line: re.Match[str], rest: str) -> Result:
    rate = None if line["rate"].endswith(("nan", "inf")) else count(line["rate"])
    requests = count(line["operations"]) if line["operations"] else None
    # micros/op is one thread's time, so it is a latency. ops/sec is that of all threads.
    latency = {"mean": decimal(line["micros"], 3)} | _histogram(rest)
    metrics = scaled({"bytes_per_second": decimal(line["megabytes"] or "nan", 1)}, 1 << 20)
    if found := re.match(r".*\((\d+) of (\d+) found\)", rest):
        metrics |= scaled({"found_fraction": ratio(count(found[1]), count(found[2]))})
    return Result(
        line["name"], requests, ratio(requests, rate), rate, scaled(latency, 1e-6), metrics=metrics
    )


def _histogram(text: str) -> dict[str, float | None]:
    """What --histogram adds, if there is one kind of operation for it to describe."""
    blocks = re.findall(
        rf"^Microseconds per .*\s+Count: .*\s+Min: ({FIGURE}) .*Max: ({FIGURE})\s+Percentiles:(.*)",
        text,
        re.MULTILINE,
    )
    if len(blocks) != 1:
        return {}
    [(least, most, percentiles)] = blocks
    ranked = re.findall(rf"P(\d+(?:\.\d+)?): ({FIGURE})", percentiles)
    figures = {"min": least, "max": most} | {percentile_name(rank): value for rank, value in ranked}
    return {name: decimal(value, 2) for name, value in figures.items()}
