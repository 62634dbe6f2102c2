"""Targets and machines that change in mid-measurement. The volume tests are in test_stress.py."""

from .requests import one_cqe_each
from .table import in_guests, scenario


def check_abandoned_reads(process):
    """The kernel cancels them in its own time, perhaps after the process is gone."""
    assert process.total("requests", op="recv") == 300
    assert process.total("completions", op="recv") <= 300
    assert process.total("completions", op="recv", path=("inline", "unknown")) == 0
    assert process["exited"]


@scenario("killed-in-flight", "inflight n=300 then=kill", reaps_all=False)
def killed_in_flight(outcome):
    check_abandoned_reads(outcome.process)


@scenario("exec-in-flight", "inflight n=300 then=exec", reaps_all=False)
def exec_in_flight(outcome):
    check_abandoned_reads(outcome.process)
    assert outcome.process.by("completions", "path", op="nop") == {"inline": 100}


@scenario("exec-from-thread", "usurp", replaces_leader=True)
def exec_from_thread(outcome):
    assert outcome.process.total("syscalls", name="getppid") == 200


@scenario("ring-churn", "rings n=200")
def ring_churn(outcome):
    one_cqe_each(outcome, "nop", "inline")
    assert [ring["requests"] for ring in outcome.process.rows("rings")] == [1] * 200


@scenario("worker-storm", "threads n=100 wave=10 nops=16 batch=8 async=1", events_per_skip=16)
def worker_storm(outcome):
    assert outcome.process.by("completions", "op", "path") == {("nop", "worker"): 1600}
    assert outcome.process.total("cpu", "threads_started", role="worker") >= 100


UNSEEN = ("unknown", "other")


@scenario("mass-wakeup", "mass_wakeup n=5000", expect={"path": "fast_poll"})
@scenario("mass-wakeup-alike", "mass_wakeup n=5000 distinct=0", expect={"path": "fast_poll"})
@scenario("mass-wakeup-unseen", "mass_wakeup n=5000 early=1", held=True, expect={"path": UNSEEN})
def mass_wakeup(outcome, path):
    """A search that went back to the start of its batch would run out of steps, and say so."""
    assert outcome.process.total("completions", path=path) == 5000
    assert outcome.snapshot["lost"]["requests"] == 0


OTHER_OPTIONS = "uringtop stat --json -d 0.1 --comm absent --budget 100 --check-buffers"


@scenario("other-options", "getppid n=1", where=in_guests, after=OTHER_OPTIONS)
def other_options_load(outcome):
    """The verifier sees only the code that the options leave."""
    assert all("--exact" in why for why in outcome.truth["unavailable"].values())


CPU = "/sys/devices/system/cpu/cpu1/online"


@scenario(
    "cpu-offline",
    "timeout n=300 us=3000",
    where=in_guests,
    before=f"(sleep 0.2; echo 0 >{CPU}; sleep 0.2; echo 1 >{CPU}) &",
    after="wait",
)
def cpu_offline(outcome):
    one_cqe_each(outcome, "timeout", "timer")


@scenario(
    "clock-step",
    "timeout n=100 us=5000",
    where=in_guests,
    before="(sleep 0.2; date -s @$(($(date +%s) + 86400)) >&2) &",
    after="wait",
)
def clock_step(outcome):
    one_cqe_each(outcome, "timeout", "timer")
    [row] = outcome.process.rows("completions")
    assert row["latency"]["seconds"] <= outcome.truth["wall_ns"] / 1e9
    assert outcome.snapshot["seconds"] < 86400
