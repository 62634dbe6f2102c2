"""The verdict on runs. The `uringtop` program reads their recordings again, and judges them."""

from collections.abc import Iterable, Sequence
from itertools import cycle
from typing import Any

from uringtop import judge
from uringtop.analysis.operations import Per, names_in
from uringtop.analysis.run import Run
from uringtop.errors import InputError


def explain(runs: Iterable[Run], requests: Sequence[float] = (), per: Per = ()) -> dict[str, Any]:
    """The answer of `uringtop explain --json`, for runs that may be windows or selections.

    `requests` holds a count for each run. The program is $URINGTOP, or uringtop on the PATH.
    """
    runs, counts = list(runs), [float(count) for count in requests]
    if len(counts) not in (0, 1, len(runs)) or not all(1 <= count < 1e19 for count in counts):
        raise InputError(f"give a count of 1 or more for each of the {len(runs)} runs, or for all")
    choices = [
        run.origin() | {"requests": count}
        for run, count in zip(runs, cycle(counts or [None]), strict=False)
    ]
    return judge.ask({"explain": {"runs": choices, "per": names_in(per)}})
