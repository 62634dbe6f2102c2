"""valkey-benchmark and redis-benchmark: --csv, -q and the full text."""

import csv
import re
from statistics import harmonic_mean

from uringtop.errors import InputError
from uringtop.importers.figures import FIGURE, count, decimal, scaled
from uringtop.importers.result import Benchmark, Result
from uringtop.importers.totals import one_after_another, pooled_latency, ratio

TOOL = "valkey-benchmark"

_HEADER = r'^(?=.*\btest\b)(?=.*\brps\b)[\w ."]+(?P<separator>[,;\t])[\w .",;\t]+$'
_HEADERLESS = rf'^"(.+)","({FIGURE})"$'
_QUIET = rf"^(.+): ({FIGURE}) requests per second(?:, p50=({FIGURE}) msec)?$"
_TITLE = r"^====== (.+) ======$"
SIGNATURE = re.compile(
    f"(?i:{_HEADER})|{_HEADERLESS}|{_QUIET}|^{FIGURE} requests completed in ", re.MULTILINE
)


def parse(text: str) -> Benchmark:
    if re.search(_HEADER, text, re.MULTILINE | re.IGNORECASE):
        results = _from_csv(text)
    elif re.search(_TITLE, text, re.MULTILINE):
        _, *pieces = re.split(_TITLE, text, flags=re.MULTILINE)
        results = list(map(_from_section, pieces[::2], pieces[1::2]))
    else:
        rows = re.findall(_QUIET, text, re.MULTILINE)
        rows = rows or [(*row, "") for row in re.findall(_HEADERLESS, text, re.MULTILINE)]
        results = [_result(name, {"rps": rate, "p50": median}) for name, rate, median in rows]
    return Benchmark(TOOL, results, one_after_another(results) or _total_of_rates(results))


def _result(name: str, cells: dict[str, str], requests: int | None = None) -> Result:
    rate = decimal(cells.pop("rps"), 2)
    latency = {
        "mean" if column == "avg" else column: decimal(cell, 3)
        for column, cell in cells.items()
        if cell and re.fullmatch(r"avg|min|max|p[\d.]+", column)
    }
    # The rate has more digits than the printed duration.
    return Result(name, requests, ratio(requests, rate), rate, scaled(latency, 1e-3))


def _from_csv(text: str) -> list[Result]:
    results = []
    columns: list[str] = []
    separator = ","
    for number, line in enumerate(text.split("\n"), 1):
        try:
            if header := re.match(_HEADER, line, re.IGNORECASE):
                separator = header["separator"]
                names = (name.lower() for name in _cells(line, separator))
                columns = [re.sub(r"[_ ]latency[_ ]ms$", "", name) for name in names]
                if not {"test", "rps"} <= set(columns):
                    raise InputError("the header needs the columns test and rps")
            elif columns and not line.startswith(("WARNING", "#")):
                results += _from_row(line.rstrip(separator), separator, columns)
        except (InputError, csv.Error) as error:
            raise InputError(f"line {number}: {error}") from None
    return results


def _from_row(line: str, separator: str, columns: list[str]) -> list[Result]:
    # The tool does not escape quotes in a test's name, so its own rows are split from the right.
    written = re.fullmatch('"(.*)"' + ',"([^"]+)"' * (len(columns) - 1), line)
    cells = list(written.groups()) if written else _cells(line, separator)
    if not any(cells) or (len(cells) == 1 and not line.startswith('"')):
        return []
    if len(cells) != len(columns):
        raise InputError(f"it has {len(cells)} cells, and the header {len(columns)}")
    row = dict(zip(columns, cells, strict=True))
    # A row of totals was added by hand, and is not another test.
    return [] if row["test"].lower() == "total" else [_result(row["test"], row)]


def _cells(line: str, separator: str) -> list[str]:
    [row] = csv.reader([line], delimiter=separator, skipinitialspace=True, strict=True)
    cells = [cell.strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _from_section(name: str, section: str) -> Result:
    completed = re.search(rf"^({FIGURE}) requests completed in ", section, re.MULTILINE)
    rate = re.search(rf"(?:^|: )({FIGURE}) requests per second", section, re.MULTILINE)
    if not completed or not rate:
        raise InputError(f"the results of {name} are cut short")
    summary = re.search(r"latency summary \(msec\):\s+(.+)\s+(.+)", section)
    cells = dict(zip(summary[1].split(), summary[2].split(), strict=False)) if summary else {}
    return _result(name, cells | {"rps": rate[1]}, count(completed[1]))


def _total_of_rates(results: list[Result]) -> Result | None:
    """Every test sends the same number of requests, so their rates combine without a count."""
    rates = [result.requests_per_second or 0 for result in results]
    if not rates or not all(rates):
        return None
    latency = pooled_latency(results, [1] * len(results))
    return Result("total", requests_per_second=harmonic_mean(rates), latency=latency)
