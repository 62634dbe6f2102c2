"""What holds in every scenario: the rows add up to the kernel's totals and to the workload's."""

import pytest

from .table import STRAYS

ROLES = ("app", "worker", "sqpoll")
INVOLUNTARY = ("preempted", "yield")


def check_invariants(scenario, outcome):
    if scenario.held:
        for role in ROLES:
            check_against_proc(outcome, role)
    else:
        processes = 1 + len(outcome.children)
        leaders = range(processes, processes + 1 + scenario.replaces_leader)
        check_against_rusage(outcome, leaders)
    if scenario.reaps_all:
        check_cqes(outcome.family, outcome.truth)
    assert outcome.family.total("rings", "requests") == outcome.family.total("requests")
    check_pools(outcome.family)
    check_activities(outcome.family)


def check_pools(ledger):
    for column in ("seconds", "user_seconds", "system_seconds", "runqueue_seconds"):
        assert ledger.total("pools", column) == pytest.approx(ledger.total("cpu", column), abs=1e-9)
    assert ledger.total("pools", "switches") == ledger.total("switches")


def check_activities(ledger):
    shared_out = ledger.by("activities", "role", column="seconds")
    assert shared_out == pytest.approx(ledger.by("cpu", "role", column="seconds"), abs=1e-9)


def check_shortfall_is_declared(scenario, outcome):
    """Where the kernel skipped probe runs, no count is too high and `lost` covers the rest."""
    ledger, truth = outcome.family, outcome.truth
    missable = outcome.skipped_runs * scenario.events_per_skip
    if scenario.reaps_all:
        for table, counter in (("completions", "cqes"), ("errors", "failures")):
            assert 0 <= truth.get(counter, 0) - ledger.total(table) <= missable, table
    assert ledger.total("rings", "requests") == ledger.total("requests")
    check_activities(ledger)


def check_cqes(ledger, truth):
    assert ledger.total("completions") == truth.get("cqes", 0)
    assert ledger.total("completions", "errors") == truth.get("failures", 0)
    assert ledger.total("errors") == truth.get("failures", 0)


def check_against_proc(outcome, role):
    """Both readings were taken with every thread stopped, so nothing is approximate."""
    process, truth = outcome.process, outcome.truth

    def kernel(counter):
        return truth.get(f"{role}.{counter}", 0)

    involuntary = process.total("switches", role=role, reason=INVOLUNTARY)
    voluntary = process.total("switches", role=role) - involuntary
    assert (role, voluntary, involuntary) == (role, kernel("voluntary"), kernel("involuntary"))
    for kind in ("minor", "major"):
        assert process.total("faults", kind, role=role) == kernel(kind)
    assert process.total("cpu", "threads_started", role=role) == kernel("threads_started")
    for column, counter in (("seconds", "cpu_ns"), ("runqueue_seconds", "runqueue_ns")):
        seconds = process.total("cpu", column, role=role)
        assert seconds == pytest.approx(kernel(counter) / 1e9, abs=1e-6), (role, column)
    check_wakeups(outcome, process.total("wakeups", role=role), voluntary)


def check_against_rusage(outcome, leaders):
    """rusage stops counting for a thread once it is reaped, and the ledger calls the rest `exit`.
    Only a leader waits to be reaped, so only its last switch is in both."""
    ledger, truth = outcome.family, outcome.truth
    births, exits = ledger.total("cpu", "threads_started"), ledger.total("switches", reason="exit")
    involuntary = ledger.total("switches", reason=INVOLUNTARY)
    voluntary = ledger.total("switches") - involuntary - exits
    assert exits >= births
    assert involuntary == truth["all.involuntary"]
    assert truth["all.voluntary"] - voluntary in leaders
    for kind in ("minor", "major"):
        assert ledger.total("faults", kind) == truth[f"all.{kind}"]
    # rusage rounds its two times down to microseconds, both before the scenario and after it.
    unseen = ledger.total("cpu", "seconds") - truth["all.cpu_ns"] / 1e9
    assert unseen > -2e-6
    assert births not in leaders or len(leaders) > 1 or unseen < 3e-6 * births
    check_wakeups(outcome, ledger.total("wakeups"), voluntary + births, exits - births)


def check_wakeups(outcome, wakeups, voluntary, after_reaping=0):
    """Every thread starts and ends off its CPU, so each wakeup has a voluntary switch.
    The reverse fails when a pending signal calls a sleep off: the kernel counts the switch
    although nobody has to wake the thread. A reaped thread can still sleep, on a lock."""
    assert wakeups <= voluntary + after_reaping
    assert wakeups + outcome.lost_wakers >= voluntary - STRAYS
