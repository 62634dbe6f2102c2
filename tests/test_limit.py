"""Each kind of limit is planted under both models, and named. A plant is many times the noise."""

import contextlib
import json
import os
import re
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from harness import (
    ROOT,
    URINGTOP,
    Background,
    free_port,
    need_root,
    run,
    tool,
    wait_until,
    workload,
)
from harness.cgroups import new_cgroups, own_cgroups, quota
from harness.veth import Link
from uringtop.report import turns

pytestmark = pytest.mark.alone
both_models = pytest.mark.parametrize("model", ["epoll", "uring"])
#: A plant that waits for a CPU would have another limit.
FAVOURED = ("nice", "-n", -20)
FIRST_CPU, LAST_CPU = (("taskset", "-c", pick(os.sched_getaffinity(0))) for pick in (min, max))


@contextlib.contextmanager
def loaded(model, options, rate=0, inside=()):
    """Yields the PID of a server that 16 clients keep at work."""
    need_root()
    with Background(*FAVOURED, *inside, workload("limits"), model, 0, *options.split()) as server:
        server.wait_for("listening")
        port = server.stdout.strip().rpartition(":")[2]
        with Background(*FAVOURED, *LAST_CPU, workload("resp"), "load", port, 16, 0, rate):
            yield server.pid


def explained(*arguments):
    need_root()
    return json.loads(run("explain", "--json", *arguments).stdout)


def limit_of(*plant, **options):
    with loaded(*plant, **options) as pid:
        answer = explained("-p", pid, "-d", 1)
    assert answer["runs"][0]["limit"], answer["notes"]
    return answer["runs"][0]["limit"]


def named(limit):
    return limit["kind"], limit["where"]


@both_models
def test_one_loop_of_four_that_has_every_connection(model):
    limit = limit_of(model, "loops=4 spread=0 work=4000", inside=FIRST_CPU)
    assert named(limit) == ("thread", "loop") and "one of the 4 threads" in limit["text"]
    assert limit["advice"].startswith("Spread the connections")


@both_models
def test_four_loops_on_one_cpu(model):
    assert named(limit_of(model, "loops=4 work=4000", inside=FIRST_CPU)) == ("cpus", "1 CPU")


@both_models
def test_a_cpu_quota(model):
    with quota(10_000) as (inside, _):
        limit = limit_of(model, "work=1000", inside=inside)
    assert limit["kind"] == "quota" and "0.10 CPUs" in limit["text"]


@both_models
def test_a_sleep_in_the_loop_and_a_lock_around_it(model):
    assert named(limit_of(model, "sleep=3000")) == ("blocked", "clock_nanosleep")
    kind, where = named(limit_of(model, "loops=8 locked=1 sleep=3000"))
    assert (kind, where) == ("blocked", "futex, behind clock_nanosleep")


@both_models
def test_a_light_load_leaves_a_loop_with_room_though_it_spins(model):
    limit = limit_of(model, "work=500", rate=400)
    assert limit["kind"] == "load" and limit["advice"] is None and limit["capacity"] > 800
    limit = limit_of(model, "spin=1", rate=400, inside=FIRST_CPU)
    assert limit["kind"] == "load" and "spin" in limit["text"]


def test_a_recording_gives_the_limit_and_its_advice_comes_first(scratch):
    path = scratch / "run.jsonl.zst"
    with loaded("epoll", "sleep=3000") as pid:
        run("record", "-p", pid, "-d", 1, "-o", path)
    text = run("explain", path).stdout
    assert "Limit (blocked): thread loop sleeps in clock_nanosleep" in text
    assert re.search(r"^Next: (.*)", text, re.MULTILINE)[1].startswith("Take clock_nanosleep o")


def test_an_older_recording_without_the_evidence_has_a_note_and_no_limit():
    folder = Path(__file__).with_name("recordings") / "without-activities"
    answer = json.loads(run("explain", "--json", folder / "irq.jsonl.zst").stdout)
    assert answer["runs"][0]["limit"] is None
    assert any(note.startswith("What limits") for note in answer["notes"])


@pytest.fixture
def blocks(scratch):
    with (scratch / "blocks").open("wb") as file:
        file.write(os.urandom(1 << 23))
        os.fsync(file.fileno())
    return scratch / "blocks"


def fio(path, *options):
    common = ("--name=a", f"--filename={path}", "--time_based", "--runtime=1", "--output=/dev/null")
    return tool("fio"), *common, *options


@pytest.mark.parametrize("engine", ["libaio", "io_uring"])
def test_one_read_at_a_time_from_a_slow_disk(scratch, engine):
    need_root()
    path = scratch / "disk/blocks"
    reads = fio(path, "--size=1m", "--rw=randread", "--direct=1", f"--ioengine={engine}")
    on_disk = ("unshare", "--mount", ROOT / "scripts/lib/on-storage", "slow", path.parent)
    filled = (
        "sh",
        "-c",
        f"dd if=/dev/zero of='{path}' bs=1M count=1 conv=fsync && exec \"$@\"",
        "sh",
    )
    environment = os.environ | {
        "PATH": f"{workload('delayed').parent}:{os.environ['PATH']}:/usr/sbin"
    }
    done = run(
        "explain", "--json", "--", *reads, prefix=(*FAVOURED, *on_disk, *filled), env=environment
    )
    limit = json.loads(done.stdout)["runs"][0]["limit"]
    assert limit["kind"] == "device" and limit["where"].startswith("loop")
    assert limit["advice"].startswith("Deepen the queue")


def test_a_pool_of_threads_that_wait_for_work_is_no_lock(blocks):
    need_root()
    port = free_port()
    options = ("-b", "127.0.0.1", "-p", port, "-f", "raw", "-r", "-t", "-n", "--aio=threads")
    reads = ("bench", "-f", "raw", "-d", 1, "-c", 10**9, f"nbd://127.0.0.1:{port}")

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with Background(*FAVOURED, tool("qemu-nbd"), *options, blocks) as server:
        server.wait_until(is_listening, "its port")
        with Background(*FAVOURED, tool("qemu-img"), *reads):
            limit = explained("-p", server.pid, "-d", 2)["runs"][0]["limit"]
    assert limit is None or "futex" not in limit["text"]


def test_replies_that_nagle_holds_back():
    answer = explained("--exact", "--", workload("pathology"), "nagle-delay", "ms=2000")
    assert named(answer["runs"][0]["limit"]) == ("blocked", "Nagle's algorithm")


@pytest.mark.parametrize("value_bytes", [3, 100_000])
def test_a_link_that_is_full(value_bytes):
    with Link() as link:
        server = link.valkey(7000, min(os.sched_getaffinity(0)))
        load = link.load(7000, max(os.sched_getaffinity(0)), None)
        subprocess.run([*map(str, (*load, "-t", "set", "-d", value_bytes, "-n", 1))], check=True)
        link.slow_down("200kbit" if value_bytes == 3 else "20mbit")
        with Background(*load):
            limit = explained("-p", server.pid, "-d", 2)["runs"][0]["limit"]
    assert named(limit) == ("device", "the network")


def test_a_cgroup_that_allows_few_reads(blocks):
    need_root()
    name, setting = f"uringtop-{os.getpid()}", "blkio.throttle.read_iops_device"
    parents = [it for it in own_cgroups(1) if (it / setting).exists()]
    if not parents:
        pytest.skip("it needs the blkio controller of cgroup v1")
    number = blocks.stat().st_dev
    disk = Path(f"/sys/dev/block/{os.major(number)}:{os.minor(number)}").resolve()
    disk = disk.parent if (disk / "partition").exists() else disk
    reads = fio(blocks, "--rw=randread", "--direct=1", "--ioengine=io_uring", "--iodepth=8")
    with new_cgroups(parents, name) as inside:
        (parents[0] / name / setting).write_text(f"{(disk / 'dev').read_text().strip()} 200")
        limit = explained("--", *inside, *reads, "--runtime=2")["runs"][0]["limit"]
    assert limit["kind"] == "quota" and "200 reads a second" in limit["text"]


def test_buffered_writes_that_queue_for_one_worker(blocks):
    writes = ("--rw=randwrite", "--bs=1m", "--iodepth=32", "--invalidate=0", "--force_async=1")
    command = fio(blocks, "--ioengine=io_uring", "--scramble_buffers=0", *writes)
    assert named(explained("--", *FAVOURED, *command)["runs"][0]["limit"]) == (
        "workers",
        "iou-wrk-#",
    )


def twins(*options):
    return [f"{workload('limits')} epoll {{port}} {each}" for each in options]


def client(rate, seconds=0.04):
    return f"{workload('resp')} load {{port}} 4 {seconds} {rate}"


def our_cgroups(keepers):
    return [it for pid in keepers for it in Path("/sys/fs/cgroup").glob(f"**/uringtop-turns-{pid}")]


def test_narrowed_servers_show_a_capacity_that_their_load_hides(scratch, monkeypatch):
    monkeypatch.setenv("URINGTOP", str(URINGTOP))
    with quota(100_000):  # skips the test where no cgroup can be made
        pass
    arguments = (*twins("work=200", "work=800"), "--load", client(1000), "--narrow", 5)
    limits = ("--precision", 50, "--fail-above", "throughput=20", "-o", scratch / "out")
    answer = json.loads(run("compare", "--json", *arguments, *limits, status=3).stdout)
    [verdict] = answer["verdicts"]
    assert verdict["narrowed_to"] == 0.05 and verdict["throughput"]["change"] < -0.3
    assert "when each has 5% of a CPU" in " ".join(answer["summary"])
    assert explained(scratch / "out")["verdicts"] == answer["verdicts"]
    assert "when each has 5% of a CPU" in turns.report(scratch / "out").html()


def test_the_cgroups_of_narrowing_go_when_uringtop_is_killed():
    with quota(100_000):
        pass
    arguments = (*twins("work=100", "work=101"), "--load", client(1000), "--narrow", 5)
    with Background(URINGTOP, "compare", *arguments, "--precision", 50) as one:
        children = Path(f"/proc/{one.pid}/task/{one.pid}/children")
        made = one.wait_until(lambda: our_cgroups(children.read_text().split()), "a cgroup")
        one.stop(signal.SIGKILL, -signal.SIGKILL)
        wait_until(lambda: not any(it.exists() for it in made), "the cgroups to go")


def test_a_sweep_finds_where_one_variant_saturates(scratch):
    need_root()
    arguments = ("-n", "slow", "-n", "fast", *twins("sleep=4000", "work=1"))
    sweep = ("--load", client("{rate}"), "--sweep", "rate=4000,80", "--precision", 50)
    answer = json.loads(run("compare", "--json", *arguments, *sweep, "-o", scratch / "out").stdout)
    slow, fast = (each["curve"] for each in answer["runs"])
    assert [point["value"] for point in slow] == ["80", "4000"]
    assert {"per_second", "p50", "p99", "cpu"} <= slow[0].keys()
    assert slow[1]["per_second"] < 300 < fast[1]["per_second"] and slow[1]["limit"] == "blocked"
    text = " ".join(run("explain", scratch / "out").stdout.split())
    assert re.search(r"slow saturates at \S+ replies a second from rate=4000 \(blocked\)", text)
    assert "In throughput, fast is better than slow" in text and "█" in text


@pytest.mark.parametrize(
    ("option", "complaint"),
    [
        ("--sweep=rate=1", "2 to 16 different values"),
        ("--sweep=rate=1,2;id", "such as rate=10000,20000"),
        ("--sweep=depth=1,2", "no command has {depth}"),
        ("--narrow=1", "from 2 to 100"),
    ],
)
def test_a_bad_sweep_or_share_is_refused(option, complaint):
    done = run("compare", "a {port}", "b {port}", "--load", "c {port} {rate}", option, status=2)
    assert complaint in done.stderr
