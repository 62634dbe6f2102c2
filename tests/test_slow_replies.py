"""Why the slowest replies are slow, and what is still found under a budget.

A busy host adds `runqueue` to any reply, so a plant must lead only the other causes.
bench/slow_replies.py measures the shares.
"""

import json

import pytest

from drilling import Trace
from exporting import Exporter
from harness import Background, Snapshot, Uringtop, known, need_root, run, stat, workload
from harness.cgroups import quota

LONG = ("plant_ms=150", "every_ms=250")
# For each plant: its cause, its place, and the options that make it far longer than any noise.
PLANTS = {
    "cpu": ("cpu", "rehash_table", LONG),
    "blocked": ("blocked", "clock_nanosleep in flush_journal", LONG),
    "queue": ("queue", None, ("work_us=500", "pause_us=20000", "every_ms=250")),
    "burst": (
        "queue",
        "a burst on one other connection",
        ("work_us=500", "plant_ms=80", "every_ms=400"),
    ),
    "runqueue": ("runqueue", "rival", LONG),
    "helper": ("waiting", "thread helper", (*LONG, "pause_us=40000")),
    "timeout": ("waiting", "the timeout of {call}", (*LONG, "pause_us=20000")),
    "batch": ("waiting", "a wait for 64 completions", LONG),
    "nagle": ("network", "Nagle's algorithm", ("pause_us=20000",)),
}
CALLS = {"epoll": "epoll_wait", "uring": "io_uring_enter"}


def victims(plant, model, *options):
    return [workload("victims"), f"plant={plant}", f"model={model}", *options]


def times(process, cause=None):
    """The time of the replies that took 20 ms or more, by cause or by the places of one cause."""
    rows = [row for row in process["slow"] if row["band"] >= 16_000]
    found = {}
    for row in rows:
        if cause in (None, row["cause"]):
            key = row["cause"] if cause is None else row["place"]
            found[key] = found.get(key, 0) + row["all_seconds"]
    return found


def largest(found, but=None):
    return max((key for key in found if key != but), key=found.get)


# The benchmark runs every plant under both models.
CASES = [("cpu", "epoll"), ("blocked", "uring"), ("queue", "uring"), ("burst", "epoll")]
CASES += [("runqueue", "epoll"), ("helper", "uring"), ("batch", "uring"), ("nagle", "epoll")]
CASES += [("timeout", "epoll"), ("timeout", "uring")]


@pytest.mark.parametrize(("plant", "model"), CASES)
@pytest.mark.alone
def test_a_planted_cause_is_named_with_its_place(plant, model):
    cause, place, options = PLANTS[plant]
    server = stat("--", *victims(plant, model, *options, "seconds=2")).process(comm="victims")
    assert largest(times(server), but=None if cause == "runqueue" else "runqueue") == cause
    if place:
        named = {name.replace("epoll_pwait", "epoll_wait") for name in times(server, cause)}
        assert place.format(call=CALLS[model]) in named


@pytest.mark.alone
def test_a_quota_is_named_by_its_cgroup():
    with quota(10_000) as (inside, _):
        procs = inside[2].split(";")[0].split("> ")[1]
        options = ("work_us=2000", "pause_us=0", f"join={procs}")
        server = stat("--", *victims("none", "uring", *options)).process(comm="victims")
    assert largest(times(server), but="runqueue") == "throttled"
    assert largest(times(server, "throttled"), but="").endswith(procs.split("/")[-2])


@pytest.mark.alone
def test_a_starved_connection_is_found():
    options = ("plant_ms=150", "every_ms=200", "seconds=2")
    starved = stat("--", *victims("starve", "epoll", *options)).process(comm="victims")["starved"]
    assert [(row["connections"], row["among"]) for row in starved] == [(1, 8)]


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    need_root()
    paths = [tmp_path_factory.mktemp("slow") / f"{name}.jsonl.zst" for name in ("well", "ill")]
    for path, plant in zip(paths, ("none", "blocked"), strict=True):
        options = ("plant_ms=800", "every_ms=900", "seconds=2", "pause_us=20000")
        run("record", "-o", path, "--", *victims(plant, "epoll", *options))
    return paths


@pytest.mark.alone
def test_explain_splits_the_slowest_replies_and_says_why_one_tail_is_longer(recordings):
    slow = json.loads(run("explain", "--json", *recordings).stdout)["runs"][1]["replies"]["slow"]
    assert (slow[0]["cause"], slow[0]["where"]) == ("blocked", "clock_nanosleep in flush_journal")
    assert sum(cause["share"] for cause in slow) == pytest.approx(1)
    text = " ".join(run("explain", *recordings).stdout.split())
    assert "is longer than" in text and "more blocked in clock_nanosleep" in text


def test_prometheus_gets_the_causes_and_no_places():
    command = victims("blocked", "epoll", *LONG, "seconds=600")
    with Background(*command) as server, Exporter("-p", server.pid) as exporter:
        metric = "uringtop_slow_seconds_total"
        page = exporter.scrape_until(lambda it: it.rows(metric, cause="blocked"), "a slow reply")
    assert page.rows(metric) and "flush_journal" not in page.text


@pytest.mark.alone
def test_a_trace_keeps_the_slowest_replies_with_their_threads_past(tmp_path):
    need_root()
    path = tmp_path / "slowest.json"
    run("trace", "--slowest", 3, "-o", path, "--", *victims("blocked", "epoll", *LONG))
    slices = Trace(path.read_bytes()).slices
    replies = [piece for piece in slices if piece.category == "reply"]
    assert [reply.name for reply in replies] == ["reply: blocked"] * 3
    sleeps = [piece for piece in slices if piece.name == "clock_nanosleep"]
    for reply in replies:
        seconds = sum(cause["seconds"] for cause in reply.args["causes"])
        assert float(seconds) * 1e6 == pytest.approx(float(reply.duration), abs=1)
        assert any(sleep.start < reply.end and reply.start < sleep.end for sleep in sleeps)


@pytest.mark.parametrize(("plant", "model"), [("cpu", "uring"), ("blocked", "epoll")])
@pytest.mark.alone
def test_a_stall_between_windows_is_found_with_what_its_thread_did(plant, model):
    options = ("pause_us=0", "work_us=0", "plant_ms=600", "every_ms=1500", "seconds=3")
    snapshot = stat("--budget", 0.5, "--", *victims(plant, model, *options))
    stall = next(found for found in snapshot["findings"] if found["id"] == "loop-stall")
    assert stall["evidence"]["cause"] == plant
    assert {"cpu": "rehash_table", "blocked": "clock_nanosleep"}[plant] in stall["summary"]


def stuck_between_windows(*command):
    """The first estimated interval that finds a stuck request. A bystander uses up the budget."""
    with (
        Background(*known("getppid", f"n={10**12}")),
        Background(*command) as stuck,
        Uringtop("--json", "--budget", 0.5, "-i", 0.5, "-p", stuck.pid) as top,
    ):

        def with_gaps():
            found = [it for it in top.intervals() if "stuck-requests" in it.finding_ids()]
            return next((Snapshot(it) for it in found if it["estimated"]), None)

        return top.wait_until(with_gaps, "a stuck request between windows")


@pytest.mark.alone
def test_a_budget_finds_a_stuck_worker_and_gives_no_latency_that_leans_short():
    snapshot = stuck_between_windows(workload("pathology"), "stuck-requests", "ms=600000")
    assert snapshot.process().by("pending", "op", "path") == {("openat", "worker"): 1}
    assert {"completions.latency", "waits.time"} <= snapshot["unavailable"].keys()


#: Reads a loop device that takes 5 s over every read. The device goes with its last user.
ON_A_HUNG_DISK = """
mount -t tmpfs disk "$1" && touch "$1/disk" && "$2" "$1/disk" 64 5000000 &&
device=$(PATH=$PATH:/usr/sbin losetup --find --show --direct-io=on "$1/disk") &&
exec 3<"$device" && PATH=$PATH:/usr/sbin losetup --detach "$device" &&
exec "$3" "$device" depth=1
"""


@pytest.mark.alone
def test_a_budget_finds_a_read_that_is_stuck_at_the_disk(scratch):
    need_root()
    programs = (workload("delayed"), workload("randread"))
    snapshot = stuck_between_windows(
        "unshare", "--mount", "sh", "-c", ON_A_HUNG_DISK, "sh", scratch, *programs
    )
    [pending] = snapshot.process(comm="randread")["pending"]
    assert (pending["op"], pending["path"], pending["count"]) == ("read", "irq", 1)
    assert 2 <= pending["oldest_seconds"] < 6
