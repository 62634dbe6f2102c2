"""Whether the load generator, and not the server, set the pace."""

import os
from collections.abc import Mapping

from uringtop.experiment.estimate import Estimate
from uringtop.experiment.plan import Recipe

#: The share of its CPUs above which a program is taken to be the bottleneck.
SATURATED = 0.9
#: CPUs that a lone thread can seem to keep busy, with its helpers.
ONE_THREAD = 1.05


def clocked_share(figures: Mapping[str, Estimate]) -> float:
    """The share of a turn that the load counted as its own, without starting and connecting."""
    clocked = figures["cpus"].value * 1e6 / (figures["cpu_us"].value * figures["throughput"].value)
    return min(1, clocked)


def is_load_bound(recipe: Recipe, figures: Mapping[str, Estimate]) -> bool:
    """Whether the load generator used all its CPUs, or all of one while the server used less."""
    if not figures.keys() >= {"load_cpus", "cpus", "cpu_us", "throughput"}:
        return False
    load = figures["load_cpus"].value
    allowed = len(recipe.load_cpus) or len(os.sched_getaffinity(0))
    if load > SATURATED * allowed:
        return True
    # Much of a short load can pass in starting, so judge also by the time that it clocked itself.
    # Its start may have used CPU too, which makes `at_most` only an upper limit.
    server = figures["cpu_us"].value * figures["throughput"].value / 1e6
    at_most = load / clocked_share(figures)
    if at_most > SATURATED * allowed:
        return server < SATURATED * (len(recipe.server_cpus) or 1)
    return max(SATURATED, server) < at_most and load < ONE_THREAD
