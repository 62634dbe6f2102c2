"""Hosts unlike a developer's: seccomp profiles, CPUs without a tick, and CPUs that come late."""

import ctypes
import errno
import json
import os
import platform
import statistics
import struct
import tempfile
from pathlib import Path

import pytest

from harness import (
    BUILD,
    ROOT,
    URINGTOP,
    Background,
    Snapshot,
    Uringtop,
    free_port,
    known,
    need_root,
    output_of,
    run,
    stat,
    tool,
    wait_until,
    workload,
)

LIBC = ctypes.CDLL(None, use_errno=True)
BPF = {"x86_64": 321, "aarch64": 280}[platform.machine()]
IO_URING_SETUP = 425


def denying(syscall, error):
    """For Popen's preexec_fn: a seccomp filter that fails one system call."""
    load_number, jump_if_equal, give, fail, allow = 0x20, 0x15, 0x06, 0x50000, 0x7FFF0000
    program = [
        (load_number, 0, 0, 0),
        (jump_if_equal, 0, 1, syscall),
        (give, 0, 0, fail | error),
        (give, 0, 0, allow),
    ]

    def install():
        code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *op) for op in program))
        header = struct.pack("HP", len(program), ctypes.addressof(code))
        set_seccomp, filter_mode = 22, 2
        assert LIBC.prctl(set_seccomp, filter_mode, header) == 0

    return install


@pytest.mark.parametrize("error", [errno.EPERM, errno.ENOSYS])
def test_a_profile_that_forbids_bpf_is_named_with_its_remedy(error):
    need_root()
    [message] = run("check", status=1, preexec_fn=denying(BPF, error)).stderr.splitlines()
    assert "a seccomp filter forbids bpf()" in message
    assert (ROOT / message.split()[-1]).is_file()


def test_no_iowait_is_known_where_we_may_not_open_a_ring():
    need_root()
    parameters = (ctypes.c_uint32 * 30)()
    os.close(LIBC.syscall(IO_URING_SETUP, 1, parameters))
    is_offered = bool(parameters[5] & 1 << 17)
    output = run("check", "--json", preexec_fn=denying(IO_URING_SETUP, errno.EPERM)).stdout
    assert ("no_iowait" in json.loads(output)["host"]["features"]) == is_offered


@pytest.mark.alone
def test_a_budget_sees_a_profile_refuse_a_ring_to_a_program_that_starts_between_windows():
    # The first program spends the credit, and the last is refused a while after it starts.
    # Other tests' syscalls would spend the window that its exec brings forward.
    script = '"$0" getppid n=2000000; sleep 0.1; sh -c \'sleep 0.1; "$0" nop n=1\' "$0"; true'
    snapshot = stat(
        "--budget", 5, "--", "sh", "-c", script, workload("known"),
        preexec_fn=denying(IO_URING_SETUP, errno.EPERM),
    )  # fmt: skip
    assert snapshot["estimated"] and "uring-refused" in snapshot.finding_ids()


@pytest.mark.parametrize("mode", [[], ["--budget", 1]])
@pytest.mark.parametrize(
    ("program", "denied", "is_barred"),
    [("resp", IO_URING_SETUP, True), ("resp", BPF, False), ("valkey", IO_URING_SETUP, False)],
)
def test_a_running_server_is_barred_if_it_has_code_for_io_uring(program, denied, is_barred, mode):
    port = free_port()
    command = {
        "resp": (workload("resp"), "serve", "epoll", port),
        "valkey": (tool("valkey-server"), "--bind", "127.0.0.1", "--port", port, "--save", ""),
    }[program]
    with Background(*command, preexec_fn=denying(denied, errno.EPERM)) as server:
        server.wait_for("listening" if program == "resp" else "Ready to accept")
        with Uringtop("stat", "--json", *mode, "-p", server.pid) as top:
            output_of(workload("resp"), "load", port, 1, 0.1, 100)
            snapshot = top.snapshot()
    found = [it for it in snapshot["findings"] if it["id"] == "uring-refused"]
    told = [(it["severity"], it["evidence"]) for it in found]
    assert told == [("info", {"barred_by": "seccomp", "model": "epoll"})] * is_barred


# CPU 1 has no tick, CPU 2 comes online after the attach, and 125 more never do.
BOOT = "possible_cpus=128 maxcpus=2 nohz_full=1 tsc=reliable"
# Emulated, a CPU without a tick cannot keep up with the sampler's interrupts.
SCRIPT = """
cd "$2"
taskset -c 1 sh -c 'while :; do :; done' &
taskset -c 0 "$0" --probes sched --json -i 0.25 -n 12 -p $! >tickless
kill $!
"$0" stat --probes syscalls,uring --json -o late -- sh -c '
    kill -STOP $PPID
    taskset -c 0 "$0" rings n=4000
    kill -CONT $PPID
    echo 1 >/sys/devices/system/cpu/cpu2/online
    taskset -c 2 "$0" getppid n=5000' "$1"
"""


def files_from_guest(script, program, *options):
    with tempfile.TemporaryDirectory(dir=BUILD) as folder:
        command = ("sh", "-ec", script, URINGTOP, workload(program), folder)
        with Background(ROOT / "scripts/vm", *options, "6.12", "--", *command) as running:
            running.wait(timeout=700)
        return {path.name: path.read_text() for path in Path(folder).iterdir()}


@pytest.fixture(scope="module")
def guest():
    return files_from_guest(SCRIPT, "known", "--cpus=3", f"--append={BOOT}")


@pytest.mark.guest
@pytest.mark.xdist_group("tickless")
def test_cpu_time_without_a_tick_arrives_evenly(guest):
    intervals = Snapshot.parse_lines(guest["tickless"])[1:]
    for column in ("seconds", "user_seconds"):
        shares = [each.process().total("cpu", column) / each["seconds"] for each in intervals]
        # The kernel's own counter stands still in three intervals of four, and then leaps.
        assert statistics.median(shares) == pytest.approx(1, abs=0.1), shares


@pytest.mark.guest
@pytest.mark.xdist_group("tickless")
def test_absent_cpus_take_no_counter_space_and_late_ones_are_counted(guest):
    snapshot = Snapshot.parse(guest["late"])
    assert snapshot["lost"]["counters"] == 0
    assert snapshot.together().total("requests") == 4000
    assert snapshot.together().total("syscalls", name="getppid") >= 5000


@pytest.mark.parametrize("flags", [[], ["--interrupt-isolated"]])
def test_no_window_follows_the_first_where_cpus_are_isolated_unless_that_is_allowed(flags):
    isolating = 'echo 1 >"$0"; mount --bind "$0" /sys/devices/system/cpu/isolated; exec "$@"'

    def later_coverages():
        """The first window ends in the first interval that has an estimate."""
        intervals = Snapshot.parse_lines(top.stdout.rpartition("\n")[0])
        return [it["estimated"]["syscalls"]["coverage"] for it in intervals if it["estimated"]][1:]

    with tempfile.NamedTemporaryFile() as cpus, Background(*known(f"getppid n={10**12}")) as busy:
        prefix = ("unshare", "--mount", "sh", "-ec", isolating, cpus.name)
        with Uringtop("--json", "--budget", 1, "-p", busy.pid, *flags, prefix=prefix) as top:
            wait_until(
                lambda: any(later_coverages()) if flags else len(later_coverages()) > 3,
                "the time of the next window",
            )
            assert any(later_coverages()) == bool(flags)
            assert ("spares_isolated_cpus" in top.stdout) != bool(flags)


# This machine may have cgroup v1, and a test must not disable io_uring on it.
SETTINGS_SCRIPT = """
cd "$2"
echo +cpu >/sys/fs/cgroup/cgroup.subtree_control
"$0" compare --json --narrow 20 --precision 50 --time-limit 200 -n fast -n slow \\
    "$1 serve epoll {port} work=1000000" "$1 serve epoll {port} work=4000000" \\
    --load "$1 load {port} 8 0.3 0" >narrowed
ls /sys/fs/cgroup >cgroups
echo 2 >/proc/sys/kernel/io_uring_disabled
"$1" serve epoll 7000 &
server=$!
until "$1" load 7000 1 0.1 0; do :; done
"$1" load 7000 1 0 20 &
"$0" stat --json -d 2 -p $server >disabled
"""


@pytest.fixture(scope="module")
def settings_guest():
    return files_from_guest(SETTINGS_SCRIPT, "resp")


@pytest.mark.guest
@pytest.mark.xdist_group("settings")
def test_servers_are_narrowed_on_cgroup_v2(settings_guest):
    [verdict] = json.loads(settings_guest["narrowed"])["verdicts"]
    assert verdict["narrowed_to"] == 0.2 and verdict["throughput"]["change"] < -0.3
    assert "uringtop" not in settings_guest["cgroups"]


@pytest.mark.guest
@pytest.mark.xdist_group("settings")
def test_the_sysctl_bars_a_running_server(settings_guest):
    rows = Snapshot.parse(settings_guest["disabled"]).process().rows("barred")
    assert rows == [{"by": "sysctl", "processes": 1}]
