"""Every scenario in scenarios/, on this kernel and in each guest.

Only the selected ones run, so `pytest tests/test_exactness.py -k '6.12 and overflow'` is quick.
"""

import tempfile
from pathlib import Path

import pytest

from harness import BUILD, ROOT, URINGTOP, Background
from scenarios import GUESTS, HOST, SCENARIOS, Machine, run_batch
from scenarios.invariants import check_invariants, check_shortfall_is_declared

PREEMPTIBLE = [
    Machine(f"{kernel}-preempt", kernel, ("preempt=full",)) for kernel in ("6.1", "6.12", "7.3")
]
MACHINES = [HOST, *GUESTS, *PREEMPTIBLE]


def case(machine, scenario=None):
    marks = [pytest.mark.guest] * machine.is_guest + [pytest.mark.soak] * (machine in PREEMPTIBLE)
    marks += [pytest.mark.alone] * (machine == HOST)
    marks += [pytest.mark.oldest_kernel] * (machine == GUESTS[0])
    marks.append(pytest.mark.xdist_group(machine.name))
    if scenario:
        return pytest.param(machine, scenario, id=f"{machine.name}-{scenario.name}", marks=marks)
    return pytest.param(machine, id=machine.name, marks=marks)


@pytest.fixture(scope="module")
def batches():
    return {}


@pytest.fixture
def batch(request, machine, batches):
    """The results of the machine's selected scenarios, which run once."""
    if machine not in batches:
        items = [item for item in request.session.items if item.module is request.module]
        cases = [item.callspec.params for item in items if hasattr(item, "callspec")]
        names = {c["scenario"].name for c in cases if c["machine"] == machine and "scenario" in c}
        selected = [scenario for name, scenario in SCENARIOS.items() if name in names]
        parent = BUILD if machine.is_guest else request.getfixturevalue("disk")
        batches[machine] = None
        try:
            with tempfile.TemporaryDirectory(prefix="scenarios-", dir=parent) as folder:
                batches[machine] = run_batch(machine, selected, Path(folder))
        except pytest.skip.Exception:
            del batches[machine]
            raise
    assert batches[machine], "the machine's run failed: see the first error"
    return batches[machine]


@pytest.mark.parametrize(
    ("machine", "scenario"),
    [case(m, scenario) for m in MACHINES for scenario in SCENARIOS.values() if scenario.where(m)],
)
def test_scenario(batch, scenario):
    outcome = batch.outcome(scenario)
    print(f"known {scenario.arguments}\n{outcome.truth}\n{outcome.process}")
    print(f"lost: {outcome.snapshot['lost']}")
    if outcome.skipped_runs:
        check_shortfall_is_declared(scenario, outcome)
    else:
        scenario.check(outcome, **scenario.expected)
        check_invariants(scenario, outcome)


@pytest.mark.parametrize("machine", [case(machine) for machine in MACHINES])
def test_nothing_is_lost_or_unavailable(batch):
    if not batch.snapshots:
        pytest.skip("no scenario was selected")
    for snapshot in batch.snapshots.values():
        excused = {"recursion", "threads"} if batch.machine.version >= (7, 0) else {"recursion"}
        assert set(snapshot.lost()) <= excused
        if batch.machine.is_guest:
            assert snapshot["lost"]["wakers"] == snapshot["lost"]["disk"] == 0
        assert snapshot["unavailable"] == {}


@pytest.mark.parametrize("machine", [case(machine) for machine in GUESTS])
def test_lockdown_is_named(batch):
    assert batch.files["lockdown.out"] == "1\n"
    [message] = batch.files["lockdown.err"].splitlines()
    assert "lockdown" in message


@pytest.mark.guest
def test_an_old_kernel_is_told_the_oldest_supported():
    script = '"$0" stat -d 0.1; echo "stat: $?"; "$0" check; echo "check: $?"'
    with Background(ROOT / "scripts/vm", "5.10", "--", "sh", "-c", script, URINGTOP) as guest:
        result = guest.wait(timeout=700)
    assert "stat: 1\n" in result.stdout
    assert "check: 1\n" in result.stdout
    assert "6.1" in result.stderr.splitlines()[0]
    assert (result.stdout + result.stderr).count("6.1") >= 2
