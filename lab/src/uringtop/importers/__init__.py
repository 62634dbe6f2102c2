"""Results of load generators and profilers, recognised by their content."""

from uringtop.importers.result import Benchmark, Result

__all__ = ["Benchmark", "Result"]
