"""What holds in every scenario: the rows add up to the kernel's totals and to the workload's."""

import pytest

ROLES = ("app", "worker", "sqpoll")
INVOLUNTARY = ("preempted", "yield")


def check_invariants(scenario, outcome):
    if scenario.held:
        for role in ROLES:
            check_against_proc(outcome.process, outcome.truth, role)
    else:
        check_against_rusage(outcome.family, outcome.truth, processes=1 + len(outcome.children))
    if scenario.reaps_all:
        check_cqes(outcome.family, outcome.truth)
    assert outcome.family.total("rings", "requests") == outcome.family.total("requests")


def check_cqes(ledger, truth):
    assert ledger.total("completions") == truth.get("cqes", 0)
    assert ledger.total("completions", "errors") == truth.get("failures", 0)
    assert ledger.total("errors") == truth.get("failures", 0)


def check_against_proc(process, truth, role):
    """Both readings were taken with every thread stopped, so nothing is approximate."""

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
    check_wakeups(process.total("wakeups", role=role), voluntary)


def check_against_rusage(ledger, truth, processes):
    """rusage misses what a thread other than the leader does after the kernel has folded it in:
    its last switch, a little CPU time, and any preemption on the way."""
    exits = ledger.total("switches", reason="exit")
    assert exits == ledger.total("cpu", "threads_started")
    folded = exits - processes
    involuntary = ledger.total("switches", reason=INVOLUNTARY)
    voluntary = ledger.total("switches") - involuntary
    assert 0 <= voluntary - folded - truth["all.voluntary"] <= stragglers(folded)
    assert 0 <= involuntary - truth["all.involuntary"] <= stragglers(folded)
    for kind in ("minor", "major"):
        assert ledger.total("faults", kind) == truth[f"all.{kind}"]
    # rusage rounds each process's two times down to microseconds.
    unseen = ledger.total("cpu", "seconds") - truth["all.cpu_ns"] / 1e9
    assert unseen > -1e-6
    assert folded or unseen < 3e-6 * processes
    check_wakeups(ledger.total("wakeups"), voluntary)


def stragglers(folded):
    return min(folded, 5 + folded // 4)


def check_wakeups(wakeups, voluntary):
    """Every thread starts and ends off its CPU, so each wakeup has a voluntary switch."""
    assert wakeups == voluntary
