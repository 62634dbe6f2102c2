"""Results of load generators and profilers, recognised by their content."""

import re
from collections import Counter
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Protocol

from uringtop.errors import InputError
from uringtop.importers import db_bench, fio, hyperfine, memtier, perf, pgbench, strace, valkey, wrk
from uringtop.importers.result import Benchmark, Result
from uringtop.text import printable

__all__ = ["Benchmark", "Result", "load_benchmark"]

LONGEST_FILE = 64 << 20


class _Importer(Protocol):
    TOOL: str
    #: Found in this tool's output and in no other's.
    SIGNATURE: re.Pattern[str]

    def parse(self, text: str) -> Benchmark: ...


# The profilers come last: when one wraps a load generator, the requests are what matters.
_IMPORTERS: tuple[_Importer, ...] = (
    memtier,
    fio,
    hyperfine,
    valkey,
    db_bench,
    pgbench,
    wrk,
    perf,
    strace,
)
# Text copied from a terminal or a web page has these. Between digits, the space groups them.
_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")
_NO_BREAK_SPACE = re.compile(r"(?<!\d)\xa0|\xa0(?!\d{3})")
_OTHER_FORMATS = {
    r"^Run status group \d": "fio's text: run fio with --output-format=json",
    r"^Type +Ops/sec": "memtier_benchmark's text: run it with --json-out-file",
    r"^Benchmark #?1: ": "hyperfine's text: run it with --export-json",
}


def load_benchmark(path: str | PathLike[str]) -> Benchmark:
    """Reads the saved output of any supported tool."""
    with Path(path).open(encoding="utf-8-sig", errors="replace") as file:
        text = file.read(LONGEST_FILE + 1)
    try:
        if len(text) > LONGEST_FILE:
            raise InputError("it is over 64 MiB: keep only the results")
        return _parse(text)
    except InputError as error:
        raise InputError(f"{path}: {printable(str(error))}") from None


def _parse(text: str) -> Benchmark:
    text = _NO_BREAK_SPACE.sub(" ", _COLOUR.sub("", text))
    # Progress lines end in carriage returns, which are line ends by now.
    text = "\n".join(line.strip() for line in text.split("\n"))
    importer = next((tool for tool in _IMPORTERS if tool.SIGNATURE.search(text)), None)
    if importer is None:
        raise InputError(_why_unknown(text))
    benchmark = importer.parse(text)
    if not benchmark.results:
        raise InputError(f"{importer.TOOL} wrote no result here: check that it ran to its end")
    return replace(
        benchmark,
        results=_named_apart(benchmark),
        total=benchmark.total and replace(benchmark.total, name=printable(benchmark.total.name)),
        notes=[printable(note) for note in benchmark.notes],
    )


def _why_unknown(text: str) -> str:
    for pattern, advice in _OTHER_FORMATS.items():
        if re.search(pattern, text, re.MULTILINE):
            return f"this is {advice}"
    tools = ", ".join(importer.TOOL for importer in _IMPORTERS)
    return f"no results found: give the whole output, in UTF-8, of one of {tools}"


def _named_apart(benchmark: Benchmark) -> list[Result]:
    uses: Counter[str] = Counter()
    results = []
    for result in benchmark.results:
        uses[result.name] += 1
        suffix = f" #{uses[result.name]}" if uses[result.name] > 1 else ""
        results.append(replace(result, name=printable(result.name) + suffix))
    return results
