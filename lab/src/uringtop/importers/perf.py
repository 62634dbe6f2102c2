"""perf stat: its text, -x and -j. Rows per interval, CPU or thread are added up."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from uringtop.errors import InputError
from uringtop.importers.figures import FIGURE, count, decimal, scaled
from uringtop.importers.result import Benchmark, Result
from uringtop.importers.totals import only

TOOL = "perf stat"

_UNCOUNTED = "<not (?:counted|supported)>"
_TIMESTAMP = r"\d+\.\d{9}"
_TITLE = r"^Performance counter stats for .*|^#\s+time\s+.*counts.*"
_TEXT_ROW = re.compile(
    rf"^(?:{_TIMESTAMP}\s+)?(?:CPU\d+\s+|[SN]\d[-\w]*\s+\d+\s+|\S+-\d+\s+)?"
    rf"(?P<value>{_UNCOUNTED}|{FIGURE}(?: \d{{3}})*(?:[.,]\d\d)?)\s+"
    r"(?:(?P<unit>msec|ns|Joules|MiB|Bytes)\s+)?(?P<event>[A-Za-z_]\S*)"
    r"(?:[ \t]*[#(].*?)??(?:[ \t]*\((?P<coverage>[\d.,]+)%\))?$",
    re.MULTILINE,
)
# A unit is never a number, so a decimal comma is told from the separator by what follows it.
_CSV_ROW = re.compile(
    rf"^(?:{_TIMESTAMP}[,;\t|])?(?:[SN]\d[-\w]*[,;\t|]\d+[,;\t|]|[A-Za-z][^,;\t|\n]*\d[,;\t|])?"
    rf"(?P<value>{_UNCOUNTED}|\d+(?:[.,]\d+)?)(?P<s>[,;\t|])(?P<unit>[A-Za-z]*)(?P=s)"
    r"(?P<event>\w+/[^/\n]*/\w*|[A-Za-z_][^,;\t|\n]*)(?P=s)(?:[\d.,]+%(?P=s))?\d+(?P=s)"
    r"(?P<coverage>\d+(?:[.,]\d\d)?)(?=(?P=s)|$)",
    re.MULTILINE,
)
# A row that only adds a metric to the one above has empty cells in place of a count.
_LIKE_A_CSV_ROW = re.compile(
    r'^(?!.*[,;\t|]{4}.*[A-Za-z])(?:["\d<]|[^,;\t|\n]*\d[,;\t|])(?:[^,;\t|\n]*[,;\t|]){3}.*',
    re.MULTILINE,
)
# Not read as JSON, because a decimal comma makes it none.
_JSON_ROW = re.compile(
    r'"counter-value"\s*:\s*"(?P<value>[^"]*)",\s*"unit"\s*:\s*"(?P<unit>[^"]*)",\s*'
    r'"event"\s*:\s*"(?P<event>[^"]*)"(?:[^{}]*?"pcnt-running"\s*:\s*(?P<coverage>\d+(?:[.,]\d+)?))?'
)
SIGNATURE = re.compile(f'{_TITLE}|"counter-value"|{_CSV_ROW.pattern}', re.MULTILINE)
_SECONDS = {"msec": 1e-3, "ns": 1e-9}


class _Counter(NamedTuple):
    event: str
    value: float | None
    multiplexed: bool


def parse(text: str) -> Benchmark:
    results, notes = [], []
    for run in re.split(
        r"^# started on .*|^(?=Performance counter stats)", text, flags=re.MULTILINE
    ):
        if counters := list(_counters(run)):
            results.append(_result(run, counters))
            notes += _caveats(counters)
    return Benchmark(TOOL, results, only(results), list(dict.fromkeys(notes)))


def _counters(text: str) -> Iterator[_Counter]:
    title = re.search(_TITLE, text, re.MULTILINE)
    if title:
        # The command's own output may follow the summary.
        rows = _TEXT_ROW.finditer(text[title.end() :].partition(" seconds time elapsed")[0] + " .")
    elif '"counter-value"' in text:
        rows = _JSON_ROW.finditer(text)
    else:
        rows = map(_csv_row, _LIKE_A_CSV_ROW.findall(text))
    for row in rows:
        event, value = row["event"], _value(row["value"])
        # Some versions print the clocks in nanoseconds, with no unit.
        unit = row["unit"] or ("ns" if re.match("(task|cpu)-clock", event) else "")
        if unit in _SECONDS:
            event, value = f"{event}_seconds", value and value * _SECONDS[unit]
        coverage = decimal(row["coverage"] or "100", 2) or 0
        yield _Counter(event, value, value is not None and coverage < 100)


def _csv_row(line: str) -> re.Match[str]:
    if row := _CSV_ROW.match(line):
        return row
    raise InputError(f"{line[:80]!r} is not a row of perf stat -x: give the file as perf wrote it")


def _value(text: str) -> float | None:
    if text.startswith("<"):
        return None
    # A count is whole and a scaled value has two or six places, so three digits are a group.
    return count(text) if re.search(r"\D\d{3}$", text) else decimal(text, 2)


def _result(text: str, counters: list[_Counter]) -> Result:
    metrics: dict[str, float] = defaultdict(float)
    for event, value, _ in counters:
        if value is not None:
            metrics[event] += value
            if hybrid := re.fullmatch(r"cpu_(?:core|atom|lowpower)/([^/]+)/(\w*)", event):
                metrics[":".join(filter(None, hybrid.groups()))] += value
    times = {
        name: decimal(value, 3)
        for value, name in re.findall(
            rf"^({FIGURE})(?: \+- {FIGURE})? seconds (time elapsed|user|sys)", text, re.MULTILINE
        )
    }
    stamps = re.findall(rf'(?:^|"interval"\s*:\s*)({_TIMESTAMP})(?! seconds)', text, re.MULTILINE)
    cpu = {"user_seconds": times.get("user"), "system_seconds": times.get("sys")}
    return Result(
        TOOL,
        seconds=times.get("time elapsed", float(stamps[-1]) if stamps else None),
        metrics=scaled({**metrics, **cpu}),
    )


def _caveats(counters: list[_Counter]) -> list[str]:
    counted = {counter.event for counter in counters if counter.value is not None}
    events = {
        "perf could not count": [each.event for each in counters if each.event not in counted],
        "perf estimated, from part of the run,": [
            each.event for each in counters if each.multiplexed
        ],
    }
    return [f"{what} {', '.join(dict.fromkeys(names))}." for what, names in events.items() if names]
