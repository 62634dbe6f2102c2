"""Each kind of spin, late work and held resource in its many shapes, beside their cured twins."""

import pytest

from harness import need_root, run, stat, workload

# For each finding and shape of its workload: the evidence known beforehand.
SHAPES = {
    ("loop-spin", "peek"): {"cause": "peek"},
    ("loop-spin", "zero_timeout"): {"cause": "zero_timeout"},
    ("loop-spin", "eof"): {"cause": "empty_read", "call": "read"},
    ("loop-spin", "writable"): {"cause": "ready"},
    ("loop-spin", "poll_add"): {"cause": "ready"},
    ("loop-spin", "poll"): {"cause": "ready"},
    ("loop-spin", "self_wake"): {"cause": "self_wake"},
    ("loop-spin", "timer"): {"cause": "timeout"},
    ("loop-spin", "recv_error"): {"call": "recv", "errno": "ENOTCONN"},
    ("loop-spin", "stale"): {"call": "epoll_ctl", "errno": "EBADF"},
    ("slow-submit", "wait"): {"call": "io_uring_enter"},
    ("slow-submit", "aio"): {"call": "io_submit"},
    ("slow-submit", "asleep"): {"call": "io_submit"},
    ("submit-faults", "cached"): {"call": "io_uring_enter"},
    ("nagle-delay", "epoll"): {},
    ("sqes-unsubmitted", "flushed"): {},
    ("sqes-unsubmitted", "sqpoll"): {},
    ("completions-deferred", "late"): {"waiting": 0},
    ("completions-deferred", "disk"): {"waiting": 1},
    ("cqes-unreaped", "late"): {"waiting": 0},
    ("cqes-unreaped", "overflow"): {"waiting": 1},
    ("socket-unread", "ring"): {"waiting": 1},
    ("socket-unread", "late"): {"waiting": 0},
    ("closed-socket", "two"): {"requests": 16},
    ("closed-socket", "multishot"): {"requests": 8},
    ("closed-socket", "direct"): {"requests": 8},
    ("closed-socket", "accept"): {"requests": 8},
}

# These look like the fault from outside, and are none.
LOOKALIKES = [("loop-spin", "compute"), ("zerocopy-wait", "pipelined"), ("closed-socket", "dup")]

# For each kind of the workload: the row of `hazards`, without its count.
HAZARDS = {
    "overlap": ("overlap", "recv", "0xa2", "recv", "0xa1"),
    "vector": ("overlap", "recvmsg", "0xa2", "readv", "0xa1"),
    "unmapped": ("unmapped", "recv", "0xa1", "", ""),
    "unregistered": ("unregistered", "read_fixed", "0xa1", "", ""),
}


def raised(folder, name, *options):
    snapshot = stat("--", workload("pathology"), name, *options, f"dir={folder}")
    assert snapshot.together(comm="pathology").total("syscalls") > 0
    return [found for found in snapshot["findings"] if found["id"] == name]


def shape_case(name, shape):
    """A call that also waits is blamed only if it was on a CPU for most of its time."""
    needs_a_cpu = (name, shape) == ("slow-submit", "wait")
    return pytest.param(name, shape, marks=[pytest.mark.alone] * needs_a_cpu)


@pytest.mark.parametrize(("name", "shape"), [shape_case(*key) for key in SHAPES])
def test_a_shape_is_named_and_its_cured_twin_is_not(scratch, name, shape):
    evidence = SHAPES[name, shape]
    [found] = raised(scratch, name, f"shape={shape}")
    assert found["severity"] == "warn"
    assert {key: found["evidence"][key] for key in evidence} == evidence
    assert raised(scratch, name, f"shape={shape}", "near=1") == []


@pytest.mark.parametrize(("name", "shape"), LOOKALIKES)
def test_a_lookalike_is_not_named(scratch, name, shape):
    assert raised(scratch, name, f"shape={shape}") == []


def hazardous(folder, *options):
    return ["--", workload("pathology"), "buffer-hazard", *options, f"dir={folder}"]


@pytest.mark.parametrize("kind", HAZARDS)
def test_a_hazard_names_its_requests_and_harmless_ones_raise_nothing(scratch, kind):
    snapshot = stat("--check-buffers", *hazardous(scratch, f"kind={kind}"))
    [row] = snapshot.together().rows("hazards")
    columns = ("kind", "op", "user_data", "other_op", "other_user_data")
    assert (row["count"], *(row[column] for column in columns)) == (1, *HAZARDS[kind])
    assert "buffer-hazard" in snapshot.finding_ids()
    harmless = stat("--check-buffers", *hazardous(scratch, f"kind={kind}", "near=1")).together()
    assert harmless.total("requests") > 0 and harmless.rows("hazards") == []


def test_a_hazard_fails_a_gate_only_if_buffers_are_checked(scratch):
    need_root()
    gate = ("stat", "--fail-on", "critical")
    tripped = run(*gate, "--check-buffers", *hazardous(scratch), status=3)
    assert "--fail-on tripped by buffer-hazard" in tripped.stderr
    run(*gate, *hazardous(scratch), status=0)
