"""A command that is cut short ends with all of its descendants, and with nothing else."""

import signal

import pytest

from harness import URINGTOP, Background, Snapshot, Uringtop, need_root, state_of, wait_until

NEW_PID_NAMESPACE = ("unshare", "--pid", "--fork", "--mount-proc")
# Each notes its PID and sleeps, for a time that bounds a leak: the harness cannot end a session.
SLEEPER = "sh -c 'echo $$ >>pids; exec sleep 100'"
CHILD = f"{SLEEPER} &"
GRANDCHILD = f"({SLEEPER}; true) &"
DAEMON = f"(setsid {SLEEPER} &);"


def is_running(pid):
    try:
        return state_of(pid) != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def noted(folder, count):
    path = folder / "pids"
    wait_until(lambda: path.exists() and path.read_text().count("\n") == count, "the sleepers")
    return path.read_text().split()


@pytest.mark.parametrize(
    "mode",
    [
        ("stat",),
        ("--batch",),
        ("record", "-o", "out.jsonl.zst"),
        ("serve", "--listen", "127.0.0.1:0"),
        ("trace", "-o", "out.json"),
        ("stacks", "-o", "out.txt"),
    ],
    ids=lambda mode: mode[0],
)
def test_children_grandchildren_and_daemons_are_ended(tmp_path, mode):
    script = f"{CHILD} {GRANDCHILD} {DAEMON} wait"
    with Uringtop(*mode, "--", "sh", "-c", script, cwd=tmp_path) as uringtop:
        pids = noted(tmp_path, 3)
        uringtop.stop(signal.SIGTERM)
        assert not any(map(is_running, pids))


@pytest.mark.parametrize("flags", [[], ["--no-children"]])
def test_a_duration_ends_them_too(tmp_path, flags):
    command = ("--", "sh", "-c", f"{CHILD} {GRANDCHILD} wait")
    with Uringtop("stat", "-d", "2", *flags, *command, cwd=tmp_path) as uringtop:
        pids = noted(tmp_path, 2)
        uringtop.wait()
        assert not any(map(is_running, pids))


def test_one_that_ignores_sigterm_is_killed_and_one_that_cleans_up_gets_to(tmp_path):
    script = f"""(trap '' TERM; {SLEEPER}) &
        trap 'sleep 0.2 && touch cleaned; exit' TERM; {CHILD} wait"""
    with Uringtop("stat", "--", "sh", "-c", script, cwd=tmp_path) as uringtop:
        pids = noted(tmp_path, 2)
        uringtop.stop(signal.SIGTERM)
        assert not any(map(is_running, pids))
    assert (tmp_path / "cleaned").exists()


def test_what_a_command_leaves_by_itself_stays(tmp_path):
    with Uringtop("stat", "-d", "600", "--", "sh", "-c", CHILD, cwd=tmp_path) as uringtop:
        uringtop.wait()
        assert all(map(is_running, noted(tmp_path, 1)))


def test_a_pid_target_and_its_children_are_never_signalled(tmp_path):
    with Background("sh", "-c", f"{CHILD} wait", cwd=tmp_path) as server:
        pids = noted(tmp_path, 1)
        with Uringtop("stat", "-p", server.pid) as uringtop:
            uringtop.stop(signal.SIGTERM)
        assert all(map(is_running, [server.pid, *pids]))


def test_a_child_that_uringtop_inherited_is_neither_measured_nor_signalled(tmp_path):
    """It shares the command's parent, group and session, and execs after the command has."""
    inherit = f"""(until [ -e go ]; do sleep 0.02; done; exec {SLEEPER}) & exec "$0" "$@" """
    arguments = ("stat", "--json", "--", "sh", "-c", "touch go; exec sleep 600")
    with Uringtop(*arguments, prefix=("sh", "-c", inherit), cwd=tmp_path) as uringtop:
        [pid] = noted(tmp_path, 1)
        snapshot = Snapshot.parse(uringtop.stop(signal.SIGTERM).stdout)
        assert is_running(pid)
    assert not snapshot.processes(pid=int(pid))


def test_a_process_with_a_descendants_old_pid_is_not_signalled(tmp_path):
    # In a private namespace nobody else takes PIDs, so the next one can be chosen.
    next_is_500 = "echo 499 >/proc/sys/kernel/ns_last_pid"
    script = f"""
        mkfifo reaped
        "$0" stat -- sh -c '{next_is_500}; sleep 0.1; echo >reaped; exec sleep 600' & measuring=$!
        read _ <reaped
        {next_is_500}; sleep 600 &
        [ $! = 500 ] || exit 9
        kill $measuring; wait $measuring || exit 8
        kill -USR1 500; wait 500"""
    need_root()
    with Background(*NEW_PID_NAMESPACE, "sh", "-c", script, URINGTOP, cwd=tmp_path) as namespace:
        namespace.wait(128 + signal.SIGUSR1)


def test_the_command_is_ended_when_proc_belongs_to_another_namespace():
    script = '"$0" stat -d 0.1 -- sh -c "trap \'echo ended; exit\' TERM; while :; do :; done"; true'
    need_root()
    with Background("unshare", "--pid", "--fork", "sh", "-c", script, URINGTOP) as namespace:
        assert "ended" in namespace.wait().stdout
