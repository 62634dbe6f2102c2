"""What an operation, a cost and a change are, from the output of `uringtop generate measures`."""

import math
from importlib import resources

import msgspec

NO_DIFFERENCE = "no difference that can be told"


class Filter(msgspec.Struct, frozen=True):
    key: str
    values: tuple[str, ...]


class Term(msgspec.Struct, frozen=True):
    """A column's sum over the rows that pass every filter. A measure is a signed sum of terms."""

    table: str
    column: str
    sign: int = 1
    filters: tuple[Filter, ...] = ()


class Cost(msgspec.Struct, frozen=True):
    id: str
    title: str
    #: Unknown without the first term's column. Later terms count as far as they were measured.
    terms: tuple[Term, ...]
    #: The key that splits it into parts.
    split: str = ""
    is_time: bool = False

    @property
    def name(self) -> str:
        """Its row in a table of costs, where times are in microseconds."""
        return f"{self.id}_us" if self.is_time else self.id


class _Operation(msgspec.Struct):
    by_syscall: tuple[Term, ...]
    by_ring: tuple[Term, ...]
    other_requests: tuple[Term, ...]
    requests_dominate: int
    #: The share of CPU time that no window of a budget saw, past which the count is unknown.
    most_unseen: float
    #: With fewer, runs are compared per second.
    fewest: int = 100


class _Change(msgspec.Struct):
    noise_floor: float
    factor_from: float
    divisor_below: float


class _Definitions(msgspec.Struct):
    operation: _Operation
    costs: tuple[Cost, ...]
    change: _Change
    steps: tuple[str, ...]


_JSON = resources.files("uringtop").joinpath("measures.json").read_bytes()
_DEFINITIONS = msgspec.json.decode(_JSON, type=_Definitions)
OPERATION, COSTS, _CHANGE, STEPS = msgspec.structs.astuple(_DEFINITIONS)
#: A smaller change in a count is not worth a word.
NOISE_FLOOR: float = _CHANGE.noise_floor


def change(before: float, after: float) -> str:
    """`=`, `<5%`, `-40%`, `x12.5`, `/200`, `new` or `gone`, as the CLI says it."""
    if math.isnan(before) or math.isnan(after):
        return "not comparable"
    if before == after:
        return "="
    if not before or not after:
        return "new" if after else "gone"
    if abs(after - before) < NOISE_FLOOR * before:
        return f"<{NOISE_FLOOR:.0%}"
    ratio = after / before
    if _CHANGE.divisor_below <= ratio < _CHANGE.factor_from:
        return f"{ratio - 1:+.0%}"
    sign, factor = ("x", ratio) if ratio > 1 else ("/", 1 / ratio)
    return f"{sign}{factor:.{int(factor < 99.95)}f}"
