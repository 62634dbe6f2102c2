"""The definitions of `uringtop generate measures` as PromQL."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .queries import Selection

Definition = dict[str, Any]

_FOLDER = Path(__file__).resolve().parents[2] / "lab/src/uringtop"
_DEFINITIONS = json.loads((_FOLDER / "measures.json").read_text())
COSTS: list[Definition] = _DEFINITIONS["costs"]
NOISE_FLOOR: float = _DEFINITIONS["change"]["noise_floor"]
# The variable `per` is never empty, so the terms that only `--per` fills are left out.
_OPERATION = [
    [term for term in _DEFINITIONS["operation"][way] if term["filters"][0]["values"]]
    for way in ("by_syscall", "by_ring")
]
#: The syscalls and opcodes that count as operations, unless the variable `per` names others.
OPERATION_NAMES = sorted(
    {name for terms in _OPERATION for term in terms for name in term["filters"][0]["values"]}
)


def _rate(side: Selection, term: Definition, by: str, per: bool) -> str:
    column = "" if term["column"] == "count" else f"_{term['column']}"
    matchers = (
        f'{each["key"]}=~"{"$per" if per and not place else "|".join(each["values"])}"'
        for place, each in enumerate(term["filters"])
    )
    return side.rate(f"{term['table']}{column}_total", by, ", ".join(matchers))


def _sum(side: Selection, terms: Sequence[Definition], by: str = "", per: bool = False) -> str:
    """A term without series counts as zero."""
    zero = f"0 * {_rate(side, terms[0], by, per)}" if by else "vector(0)"
    signed = (
        f"{'+' if term['sign'] > 0 else '-'} ({_rate(side, term, by, per)} or {zero})"
        for term in terms
    )
    return f"({' '.join(signed).removeprefix('+ ')})"


def _without(side: Selection, measurement: str, where: str = "") -> str:
    """The side's living processes whose exporter does not take this measurement."""
    table = measurement.partition(".")[0]
    pattern = "|".join(dict.fromkeys([table, measurement]))
    lacking = side.exporters().series("unavailable", f'measurement=~"{pattern}"')
    return f"({side.series('processes', where)} > 0 and on (job, instance) {lacking})"


def operations(side: Selection) -> str:
    """Per second. A gap where there are none, or where their number cannot be known."""
    unknown = [
        _without(side, "syscalls", 'model!="io_uring"'),
        _without(side, "completions", 'model=~"io_uring|mixed"'),
    ]
    count = " + ".join(_sum(side, terms, per=True) for terms in _OPERATION)
    return f"({count} > 0 unless on () ({' or '.join(unknown)}))"


def per_second(side: Selection, cost: Definition) -> str:
    """A gap where it is not measured."""
    first = cost["terms"][0]
    unmeasured = _without(side, f"{first['table']}.{first['column']}")
    there = side.series("processes")
    return f"({_sum(side, cost['terms'])} and on () {there} unless on () {unmeasured})"


def per_operation(side: Selection, cost: Definition) -> str:
    return f"({per_second(side, cost)} / {operations(side)})"


def parts_per_operation(side: Selection, cost: Definition) -> str:
    parts = _sum(side, cost["terms"], cost["split"])
    parts = side.or_none(parts, cost["terms"][0]["table"], cost["split"])
    return f"({parts}) / on () group_left () {operations(side)}"


def change(before: Selection, after: Selection, cost: Definition) -> str:
    """0.1 for 10% more per operation."""
    return f"{per_operation(after, cost)} / {per_operation(before, cost)} - 1"
