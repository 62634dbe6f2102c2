"""A planted wait shows at its own stage, and each feature of a request in `usage`."""

from .table import scenario, since

WAITS = 40
STAGES = {"socket": ("epoll", "uring"), "runqueue": ("epoll", "uring"), "reap": ("uring",)}


def waited(outcome, stage):
    return sum(row["time"]["seconds"] for row in outcome.process.rows("delays", stage=stage))


def planted_wait(outcome, stage):
    """The workload times what it planted, since a loaded machine oversleeps."""
    planted = outcome.truth["planted_ns"] / 1e9
    [row] = outcome.process.rows("delays", stage=stage)
    timed = row["count"] - row["unresolved"]
    assert timed >= WAITS - 4
    assert row["time"]["seconds"] + row["margin_seconds"] >= 0.8 * planted
    assert (row["margin_seconds"] > 0) == (stage == "reap")
    # Under emulation every step takes about as long as the planted wait.
    if not outcome.machine.is_guest:
        queued = outcome.process.total("cpu", "runqueue_seconds")
        assert row["time"]["seconds"] - row["margin_seconds"] <= 1.2 * planted + queued
        for other in set(STAGES) - {stage, "runqueue"}:
            assert waited(outcome, other) <= 0.2 * planted + (stage != "runqueue") * queued


for stage, models in STAGES.items():
    for model in models:
        arguments = f"delay stage={stage} model={model} ms=5 n={WAITS}"
        scenario(f"delay-{stage}-{model}", arguments, expect={"stage": stage})(planted_wait)
for model in STAGES["socket"]:
    scenario(
        f"delay-mptcp-{model}",
        f"delay stage=socket over=mptcp model={model} ms=5 n={WAITS}",
        expect={"stage": "socket"},
        where=since(6, 7),
    )(planted_wait)


@scenario("resized", "resized", where=since(6, 13))
def resized(outcome):
    [ring] = outcome.process.rows("rings")
    assert (ring["sq_entries"], ring["cq_entries"], ring["requests"]) == (64, 128, 3)


def is_shared(outcome, shared):
    [ring] = outcome.process.rows("rings")
    assert ring["shared"] == shared
    assert outcome.process.total("requests", "exact") == (0 if shared else 10)


for other, options in {"none": "waitall=1", "submits": "", "waits": ""}.items():
    arguments = f"receives n=10 other={other} {options}"
    scenario(f"other-thread-{other}", arguments, expect={"shared": other != "none"})(is_shared)


@scenario("features", "features n=10")
def features(outcome):
    once = ["fixed_file", "fixed_buffer", "multishot", "poll_first"]
    once += ["link", "drain", "async", "skip_cqe"]
    expected = dict.fromkeys(once, 10) | {"buffer_select": outcome.truth["buffer_selects"]}
    if outcome.truth["bundles"]:
        expected["bundle"] = outcome.truth["bundles"]
    assert outcome.process.by("usage", "feature") == expected
    [ring] = outcome.process.rows("rings")
    assert set(ring["registered"]) == {"files", "buffers", "provided_buffers", "ring_fd", "eventfd"}
