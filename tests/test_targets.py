"""Each kind of TARGET measures its processes and no others, and ends when it should."""

import contextlib
import json
import os
import shlex
import signal
import subprocess
import uuid
from pathlib import Path

import pytest

from harness import (
    URINGTOP,
    Background,
    Held,
    Snapshot,
    Uringtop,
    known,
    need_root,
    run,
    stat,
    unavailable,
    wait_until,
    workload,
)

STAT = ("stat", "--json")
NEW_PID_NAMESPACE = ("unshare", "--pid", "--fork", "--mount-proc")


def shell(*arguments):
    return shlex.join(map(str, known(*arguments)))


def nops(snapshot):
    """NOPs by PID, for the processes that submitted any."""
    counts = {p["pid"]: p.total("requests", op="nop") for p in snapshot.processes()}
    return {pid: count for pid, count in counts.items() if count}


def run_known(*command):
    with Background(*command) as program:
        return json.loads(program.wait().stdout)["pid"]


@pytest.mark.parametrize(
    "spelling", [["{0}", "{1}"], ["{0} {1}"], ["{0},{1}"], ["{0}\n{1}\n"], ["{0}, {1},{0}"]]
)
def test_lists_of_pids(spelling):
    with Held("nop n=10") as first, Held("nop n=20") as second, Held("nop n=40") as bystander:
        words = [word.format(first.target, second.target) for word in spelling]
        with Uringtop(*STAT, "-p", *words) as uringtop:
            for load in (first, second, bystander):
                load.work()
            snapshot = uringtop.snapshot()
    assert nops(snapshot) == {first.target: 10, second.target: 20}
    assert len(snapshot["processes"]) == 2


def test_a_thread_id_means_its_process():
    with Held("pingpong n=50") as load:
        [thread] = set(os.listdir(f"/proc/{load.target}/task")) - {str(load.target)}
        with Uringtop(*STAT, "-p", thread) as uringtop:
            load.work()
            process = uringtop.snapshot().process()
    assert process["pid"] == load.target
    assert process.total("cpu", "threads") == 2


def test_a_process_whose_main_thread_has_exited():
    with Background(*known("leaderless n=10"), stdin=subprocess.PIPE) as load:
        load.wait_for("leaderless")
        with Uringtop(*STAT, "-p", load.pid) as uringtop:
            load.popen.stdin.write(b"x")
            load.popen.stdin.close()
            assert nops(Snapshot.parse(uringtop.wait().stdout)) == {load.pid: 10}


def test_measuring_ends_when_the_last_pid_has_exited():
    with (
        Held("nop n=10") as first,
        Held("nop n=20") as second,
        Uringtop(*STAT, "-p", first.target, second.target) as uringtop,
    ):
        for load in (first, second):
            load.work()
            load.finish()
        snapshot = Snapshot.parse(uringtop.wait().stdout)
    assert nops(snapshot) == {first.target: 10, second.target: 20}
    assert all(process["exited"] for process in snapshot.processes())


@pytest.mark.parametrize(("flags", "counts"), [([], [100, 200]), (["--no-children"], [])])
def test_future_descendants(flags, counts):
    with (
        Held("inherited n=100 children=2") as load,
        Uringtop(*STAT, *flags, "-p", load.target) as uringtop,
    ):
        load.work()
        snapshot = uringtop.snapshot()
    assert sorted(nops(snapshot).values()) == counts
    assert len(snapshot["processes"]) == 1 + len(counts)


@pytest.mark.parametrize(("flags", "counts"), [([], [10]), (["--no-children"], [])])
def test_present_descendants(flags, counts):
    with (
        Held("nop n=10", prefix=("sh", "-c", '"$@"; true', "sh")) as grandchild,
        Uringtop(*STAT, *flags, "-p", grandchild.pid) as uringtop,
    ):
        grandchild.work()
        assert list(nops(uringtop.snapshot()).values()) == counts


@pytest.mark.parametrize("length", [12, 24], ids=["short", "longer than the kernel keeps"])
def test_comm_matches_present_and_later_processes(tmp_path, length):
    program = tmp_path / uuid.uuid4().hex[:length]
    program.symlink_to(workload("known"))
    in_disguise = ("sh", "-c", f'exec {shlex.quote(str(program))} "$@"')
    with (
        Held("nop n=10", prefix=in_disguise) as present,
        Uringtop(*STAT, "--comm", program.name) as uringtop,
    ):
        present.work()
        later = run_known(program, "nop", "n=20")
        run_known(*known("nop n=40"))
        assert nops(uringtop.snapshot()) == {present.target: 10, later: 20}


@pytest.fixture
def cgroup():
    need_root()
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    roots = [mount[1] for mount in mounts if mount[2] == "cgroup2" and "rw" in mount[3].split(",")]
    if not roots:
        unavailable("no writable cgroup2 is mounted")
    group = Path(roots[0], f"uringtop-test-{uuid.uuid4().hex[:8]}")
    (group / "below").mkdir(parents=True)
    yield group
    wait_until(lambda: "populated 0" in (group / "cgroup.events").read_text(), "an empty cgroup")
    (group / "below").rmdir()
    group.rmdir()


def inside(group):
    return ("sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', group)


def test_cgroup_covers_members_present_later_moved_in_and_below(cgroup):
    with (
        Held("nop n=10", prefix=inside(cgroup)) as present,
        Held("nop n=20") as moved,
        Uringtop(*STAT, "--cgroup", cgroup) as uringtop,
    ):
        present.work()
        (cgroup / "cgroup.procs").write_text(str(moved.target))
        moved.work()
        below = run_known(*inside(cgroup / "below"), *known("nop n=40"))
        run_known(*known("nop n=80"))
        snapshot = uringtop.snapshot()
    assert nops(snapshot) == {present.target: 10, moved.target: 20, below: 40}
    assert snapshot.process(pid=present.target)["cgroup"].endswith(f"/{cgroup.name}")
    assert snapshot.process(pid=below)["cgroup"].endswith(f"/{cgroup.name}/below")


def test_cgroup_is_followed_when_it_and_its_parent_are_made_again(cgroup):
    target, beside = cgroup / "below/service", cgroup / "below/services"
    target.mkdir()
    with Uringtop(*STAT, "--cgroup", target) as uringtop:
        before = run_known(*inside(target), *known("nop n=10"))
        target.rmdir()
        target.parent.rmdir()
        target.mkdir(parents=True)
        beside.mkdir()
        after = run_known(*inside(target), *known("nop n=20"))
        run_known(*inside(beside), *known("nop n=40"))
        target.rmdir()
        beside.rmdir()
        snapshot = uringtop.snapshot()
    assert nops(snapshot) == {before: 10, after: 20}


def test_the_whole_host():
    with Held("nop n=10") as present, Uringtop(*STAT) as uringtop:
        present.work()
        later = run_known(*known("nop n=20"))
        counts = nops(uringtop.snapshot())
    assert (counts[present.target], counts[later]) == (10, 20)


def test_a_command_is_measured_from_its_exec():
    process = stat("--", workload("known32")).process()
    calls = process.by("syscalls", "name")
    calls.pop("execve", None)
    assert calls == {"getppid": 100, "epoll_wait": 10, "exit": 1}


@pytest.mark.parametrize(("script", "status"), [("exit 7", 7), ("kill -TERM $$", 128 + 15)])
def test_a_commands_status_becomes_ours(script, status):
    assert stat("--", "sh", "-c", script, status=status).process()["exited"]


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_it_with_the_output_whole(ending):
    with Held("nop n=10") as load, Uringtop(*STAT, "-p", load.target) as uringtop:
        load.work()
        assert nops(Snapshot.parse(uringtop.stop(ending).stdout)) == {load.target: 10}


def test_a_duration_or_a_count_ends_it():
    need_root()
    with Held("nop") as load:
        assert stat("-d", "0.2", "-p", load.target)["seconds"] >= 0.2
        lines = run("--json", "-i", "0.02", "-n", "3", "-p", load.target).stdout
    assert len(Snapshot.parse_lines(lines)) == 3


def test_intervals_add_up():
    with (
        Held("timeout n=300 batch=3 us=3000") as load,
        Uringtop("--json", "-i", "0.01", "-p", load.target) as uringtop,
    ):
        truth = load.work()
        intervals = Snapshot.parse_lines(uringtop.stop().stdout)
    ledgers = [interval.together() for interval in intervals]
    assert sum(ledger.total("completions") > 0 for ledger in ledgers) > 1
    assert sum(ledger.total("completions") for ledger in ledgers) == 300
    switches = sum(ledger.total("switches") for ledger in ledgers)
    assert switches == truth["app.voluntary"] + truth["app.involuntary"]
    seconds = sum(ledger.total("cpu", "seconds") for ledger in ledgers)
    assert seconds == pytest.approx(truth["app.cpu_ns"] / 1e9, abs=1e-6)


def test_counters_advance_without_any_switch_being_seen():
    """With the scheduler's probes off, this is a thread that never leaves its CPU."""
    with (
        Background(*known("spin ms=0")) as load,
        Uringtop("--json", "-i", "0.05", "--probes", "tasks", "-p", load.pid) as uringtop,
    ):

        def advances():
            ledgers = [interval.together() for interval in uringtop.intervals()]
            return sum(
                bool(p.total("cpu", "seconds") * p.total("faults", "minor")) for p in ledgers
            )

        uringtop.wait_until(lambda: advances() >= 3, "three intervals with CPU time and faults")


@pytest.mark.parametrize(
    ("group", "on", "off"),
    [
        ("tasks", "cpu faults", "switches wakeups syscalls waits requests completions disk"),
        ("sched", "cpu switches wakeups", "syscalls waits requests completions disk"),
        ("syscalls", "cpu syscalls waits", "switches wakeups requests completions disk"),
        ("uring", "cpu requests completions rings", "switches wakeups syscalls waits disk"),
        ("block", "cpu disk", "switches wakeups syscalls waits requests completions"),
    ],
)
def test_probes_that_are_off_are_unavailable_not_zero(scratch, group, on, off):
    environment = os.environ | {"TMPDIR": str(scratch)}
    snapshot = stat("--probes", group, "--", *known("direct n=50"), env=environment)
    process = snapshot.process()
    for table in on.split():
        assert process.rows(table), table
        assert table not in snapshot["unavailable"]
    for table in off.split():
        assert not process.rows(table), table
        assert table in snapshot["unavailable"]
    assert process.rows("completions", path="inline") == []


def stat_in_a_pid_namespace(*arguments):
    snapshot = stat(*arguments, prefix=NEW_PID_NAMESPACE)
    return snapshot, [json.loads(line)["pid"] for line in snapshot.output.splitlines()]


def test_inside_a_pid_namespace_pids_are_that_namespaces():
    snapshot, [pid] = stat_in_a_pid_namespace("--", *known("nop n=10"))
    assert pid < 10
    assert nops(snapshot) == {pid: 10}
    assert snapshot.process()["ppid"] == 1


def test_inside_a_pid_namespace_p_takes_that_namespaces_pids(tmp_path):
    script = f"""
        (until [ -e go ]; do sleep 0.02; done; exec {shell("nop n=10")} >&2) &
        echo $! >pid; exec "$0" stat --json -p $!"""
    need_root()
    with Background(*NEW_PID_NAMESPACE, "sh", "-c", script, URINGTOP, cwd=tmp_path) as uringtop:
        uringtop.wait_for("uringtop: measuring")
        (tmp_path / "go").touch()
        snapshot = Snapshot.parse(uringtop.wait().stdout)
        assert nops(snapshot) == {int((tmp_path / "pid").read_text()): 10}


def only_child(parent):
    for status in Path("/proc").glob("[0-9]*/status"):
        with contextlib.suppress(OSError):
            if f"\nPPid:\t{parent}\n".encode() in status.read_bytes():
                return int(status.parent.name)
    raise AssertionError(f"{parent} has no child")


def test_a_target_in_a_container_has_our_pid():
    container = ("unshare", "--pid", "--fork", "--mount-proc", "--net", "--user", "--map-root-user")
    need_root()
    with Held("nop n=10", prefix=container) as load:
        assert load.target == 2
        load.target = outside = only_child(only_child(load.pid))
        with Uringtop(*STAT, "-p", outside) as uringtop:
            load.work()
            assert nops(uringtop.snapshot()) == {outside: 10}


# In a private namespace nobody else takes PIDs, so the next one can be chosen.
NEXT_PID_IS_500 = "echo 499 >/proc/sys/kernel/ns_last_pid"


def test_a_reused_pid_is_a_second_process():
    script = "; ".join(
        [NEXT_PID_IS_500, shell("nop n=10"), NEXT_PID_IS_500, shell("nop n=20"), ":"]
    )
    snapshot, pids = stat_in_a_pid_namespace("--", "sh", "-c", script)
    assert pids == [500, 500]
    assert [process.total("requests") for process in snapshot.processes(pid=500)] == [10, 20]


def test_a_stranger_with_a_targets_old_pid_is_not_measured(tmp_path):
    script = f"""
        sleep 600 & lasting=$!
        {NEXT_PID_IS_500}; sleep 600 &
        "$0" stat --json -p 500 $lasting 2>messages & measuring=$!
        until grep -qs measuring messages; do kill -0 $measuring || exit 1; sleep 0.02; done
        kill 500; wait 500
        {NEXT_PID_IS_500}; {shell("nop n=10")} >stranger
        kill $lasting; wait $measuring"""
    need_root()
    with Background(*NEW_PID_NAMESPACE, "sh", "-c", script, URINGTOP, cwd=tmp_path) as namespace:
        snapshot = Snapshot.parse(namespace.wait().stdout)
    assert json.loads((tmp_path / "stranger").read_text())["pid"] == 500
    assert snapshot.process(pid=500)["comm"] in ("sleep", "sh")
    assert nops(snapshot) == {}


def test_work_after_a_rename_is_never_listed_under_the_old_name():
    need_root()
    renaming = (workload("tenant"), "name=new", "copies=2000", "rounds=2", "pause_us=20000")
    # So many processes can keep the collector off the CPU until all have ended.
    room_for_all = ("--capacity", 16)
    result = run("--json", "-i", "0.01", *room_for_all, "--", *renaming)
    intervals = Snapshot.parse_lines(result.stdout)
    workers = [p for interval in intervals for p in interval.processes() if p.total("requests")]
    assert len({process["comm"] for process in workers}) == 2000
    assert all(process["comm"].startswith("new") for process in workers)


@pytest.mark.parametrize("command", [STAT, ("stat",), ("--batch", "-i", "0.01")])
def test_a_name_with_escape_codes_and_broken_utf8_stays_text(tmp_path, command):
    path = tmp_path / "output"
    with (
        path.open("wb") as output,
        Held("rename name=hostile") as load,
        Uringtop(*command, "-p", load.target, stdout=output) as uringtop,
    ):
        load.work()
        uringtop.stop()
    text = path.read_bytes().decode("utf-8")
    assert "[2J" in text
    assert all(character.isprintable() or character == "\n" for character in text)
    if command == STAT:
        process = Snapshot.parse(text).process()
        assert process["comm"].isprintable()
        assert process.total("syscalls", name="clock_nanosleep") == 20
