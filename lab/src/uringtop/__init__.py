"""Recordings of uringtop as DataFrames, beside the results of the load generator."""

from uringtop.errors import InputError, UnavailableError

__all__ = ["InputError", "UnavailableError"]
