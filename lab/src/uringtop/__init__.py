"""Recordings of uringtop as DataFrames, beside the results of the load generator."""

from uringtop.cost import cost_per_request, cost_per_second
from uringtop.errors import InputError, UnavailableError
from uringtop.importers import Benchmark, Result, load_benchmark
from uringtop.loading import load
from uringtop.run import Run
from uringtop.runs import Runs

__version__ = "0.1.0"

__all__ = [
    "Benchmark",
    "InputError",
    "Result",
    "Run",
    "Runs",
    "UnavailableError",
    "cost_per_request",
    "cost_per_second",
    "load",
    "load_benchmark",
]
