"""A step is advised where it is safe, and never to a twin that it would break or slow."""

import json

import pytest

from harness import known, need_root, run, stat, workload


def steps(*command):
    need_root()
    # Windows would see a different part of so short a run each time.
    answer = json.loads(run("explain", "--exact", "--json", "--", *command).stdout)
    return {advice["id"] for advice in answer["advice"]}


@pytest.mark.alone
def test_reads_stop_early_only_on_tcp_and_only_a_level_triggered_interest_is_kept():
    drains = "drains n=60000 repeats=3"
    assert steps(*known(drains)) == {"fewer-empty-reads", "fewer-epoll-ctl"}
    assert steps(*known(drains, "over=udp trigger=edge")) == set()
    assert steps(*known(drains, "room=100 trigger=oneshot")) == set()


@pytest.mark.alone
def test_a_shared_ring_is_not_tied_to_a_thread_and_an_exact_receive_stays_single():
    assert "multishot-recv" in steps(*known("receives n=150000"))
    unsafe = {"multishot-recv", "defer-taskrun", "register-ring"}
    assert not unsafe & steps(*known("receives n=150000 waitall=1 other=waits"))


def test_a_drained_fsync_keeps_its_flag():
    command = known("ordered n=3000")
    assert not {"avoid-punt", "batch"} & steps(*command)
    [found] = [it for it in stat("--", *command)["findings"] if it["id"] == "worker-punts"]
    assert found["evidence"]["drained_by"] == "fsync"
    assert "held back by IOSQE_IO_DRAIN on fsync" in found["summary"]
    assert "ring of their own" in found["advice"]


@pytest.mark.parametrize("habit", ["batch=0", "async=1", "sqpoll=1"])
def test_direct_reads_keep_what_feeds_the_disk(scratch, habit):
    path = scratch / "blocks"
    path.write_bytes(bytes(1 << 22))
    advised = steps(workload("randread"), path, "depth=16", "reads=15000", habit)
    assert not {"batch", "avoid-punt", "drop-sqpoll", "defer-taskrun"} & advised
