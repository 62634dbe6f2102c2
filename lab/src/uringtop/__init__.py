"""Recordings of uringtop as DataFrames, beside the results of the load generator."""

import importlib
from types import ModuleType

from uringtop import compare, cost, spikes
from uringtop.analysis.collection import Runs
from uringtop.analysis.operations import count_operations
from uringtop.analysis.run import Run
from uringtop.analysis.verdict import explain
from uringtop.cost import cost_per_operation, cost_per_request, cost_per_second
from uringtop.errors import InputError, UnavailableError
from uringtop.importers import Benchmark, Result, load_benchmark
from uringtop.loading import load

__version__ = "0.1.0"

__all__ = [
    "Benchmark",
    "InputError",
    "Result",
    "Run",
    "Runs",
    "UnavailableError",
    "compare",
    "cost",
    "cost_per_operation",
    "cost_per_request",
    "cost_per_second",
    "count_operations",
    "explain",
    "load",
    "load_benchmark",
    "spikes",
]


def __getattr__(name: str) -> ModuleType:
    """The modules that draw load on first use, since matplotlib is slow to import."""
    if name not in ("plots", "timeline"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.{name}")
