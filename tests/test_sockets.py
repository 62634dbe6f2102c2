"""Connections and their memory, trouble at a socket, and work outside a server's threads."""

import contextlib
import json
import os
import socket

import pytest

from harness import Background, Snapshot, Uringtop, need_root, run, stat, unavailable, workload
from harness.veth import Link

CLIENTS = 100
PLANTED = 256 << 10
WATCH = ("--json", "--budget", 1, "-i", 0.1)


@contextlib.contextmanager
def resp(backend, *options):
    with Background(workload("resp"), "serve", backend, 0, *options) as server:
        server.wait_for("listening")
        server.port = int(server.stdout.rpartition(":")[2])
        yield server


@contextlib.contextmanager
def clients(server, count):
    """Each has been answered once."""
    with contextlib.ExitStack() as stack:
        for _ in range(count):
            client = stack.enter_context(socket.create_connection(("127.0.0.1", server.port)))
            client.sendall(b"*1\r\n$4\r\nPING\r\n")
            assert client.recv(64)
        yield


def total_so_far(live, pid, table, column, **keys):
    processes = (process for it in live.intervals() for process in it.processes(pid=pid))
    return sum(process.total(table, column, **keys) for process in processes)


@pytest.mark.parametrize("server", [["epoll"], ["uring"], ["uring", "files=1"]], ids=" ".join)
def test_connections_are_counted_and_those_from_before_are_not_new(server):
    with (
        resp(*server) as server,
        clients(server, 7),
        Uringtop("stat", "--json", "--budget", 1, "-p", server.pid) as uringtop,
        clients(server, 5),
    ):
        process = uringtop.snapshot().process()
    [row] = process.rows("connections")
    assert (row["port"], row["open"], row["opened"]) == (server.port, 12, 5)


def test_memory_planted_in_each_connection_is_the_difference_between_two_servers(tmp_path):
    need_root()
    with (
        resp("uring") as plain,
        resp("uring", f"memory={PLANTED}") as heavy,
        Background(workload("resp"), "load", plain.port, CLIENTS, 0, 0),
        Background(workload("resp"), "load", heavy.port, CLIENTS, 0, 0),
        Uringtop("record", "-o", tmp_path / "run", "-p", plain.pid, heavy.pid) as recorder,
    ):

        def has_worked(server):
            with open(f"/proc/{server.pid}/schedstat") as times:
                return int(times.read().split()[0])

        enough = [has_worked(server) + 3e8 for server in (plain, heavy)]
        recorder.wait_until(
            lambda: has_worked(plain) > enough[0] and has_worked(heavy) > enough[1], "some work"
        )
        recorder.stop()
    answer = json.loads(run("explain", "--json", tmp_path / "run").stdout)
    first, later = (it["connections"] for it in answer["runs"])
    assert first["open"] == later["open"] == CLIENTS
    assert first["ring_bytes_each"] > 0
    assert first["provided_bytes_each"] == later["provided_bytes_each"] > 0
    assert later["bytes_each"] - first["bytes_each"] == pytest.approx(PLANTED, rel=0.15)
    assert answer["verdicts"][0]["bytes_each"] == later["bytes_each"] - first["bytes_each"]


def test_every_dropped_datagram_is_counted_under_a_budget():
    snapshot = stat("--budget", 1, "--", workload("pathology"), "datagram-drops")
    assert snapshot.process().total("sockets", "drops", kind="udp") == int(snapshot.output) > 10


@pytest.mark.parametrize("is_near_miss", [False, True])
def test_a_ring_that_stops_accepting_is_found(is_near_miss):
    options = ("shape=neglected", f"near={int(is_near_miss)}")
    snapshot = stat("--budget", 1, "--", workload("pathology"), "accept-queue", *options)
    assert snapshot.process().rows("sockets", kind="listener")
    found = [it["evidence"] for it in snapshot["findings"] if it["id"] == "accept-queue"]
    causes = [(evidence["cause"], evidence["queued"]) for evidence in found]
    assert causes == ([] if is_near_miss else [("neglected", 3)])


def test_drops_from_before_the_attach_are_not_news():
    with socket.socket(type=socket.SOCK_DGRAM) as ours:
        ours.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        ours.bind(("127.0.0.1", 0))

        def flood(count):
            for _ in range(count):
                ours.sendto(b"x", ours.getsockname())

        flood(100)
        with (
            Background("sleep", 600, pass_fds=[ours.fileno()]) as holder,
            Uringtop("stat", "--json", "-p", holder.pid) as uringtop,
        ):
            flood(25)
            assert uringtop.snapshot().process().total("sockets", "drops") == 25


@pytest.mark.parametrize("keeps_connections", [True, False])
@pytest.mark.alone
def test_packets_steered_to_another_cpu_are_charged_to_their_own_server(keeps_connections):
    cpus = sorted(os.sched_getaffinity(0))
    if len(cpus) < 2:
        unavailable("RPS needs a second CPU")
    with Link() as link:
        link.steer(cpus[1])
        busy, bystander = (link.valkey(port, cpus[0]) for port in (7000, 7001))
        # Hardly any connection that is not kept is there at one of these looks.
        watch = WATCH if keeps_connections else (*WATCH[:-1], 1)
        with (
            Uringtop(*watch, "-p", f"{busy.pid},{bystander.pid}") as live,
            Background(*link.load(7000, cpus[0], None), "-k", int(keeps_connections)),
        ):
            live.wait_until(
                lambda: total_so_far(live, busy.pid, "outside", "seconds", kind="network") > 0.05,
                "work outside the server's threads",
            )
            assert total_so_far(live, bystander.pid, "outside", "seconds") == 0


@pytest.mark.alone
def test_a_kernel_workers_disk_io_is_charged_to_the_program_that_asked(scratch):
    need_root()
    # A loop device does all its I/O in a kernel worker.
    image, folder = scratch / "image", scratch / "mounted"
    folder.mkdir()
    script = (
        'truncate -s 64M "$1" && mkfs.ext4 -q "$1" && mount -o loop "$1" "$2" && '
        'while dd if=/dev/zero of="$2/file" bs=1M count=32 oflag=direct status=none; do :; done'
    )
    with (
        Background("unshare", "--mount", "sh", "-c", script, "sh", image, folder) as writer,
        Background("sleep", 600) as bystander,
        Uringtop(*WATCH, "-p", f"{writer.pid},{bystander.pid}") as live,
    ):

        def charged():
            together = map(Snapshot.together, live.intervals())
            return sum(it.total("outside", "seconds", kind="disk") for it in together)

        live.wait_until(lambda: charged() > 0.02, "the workers' time")
        assert total_so_far(live, bystander.pid, "outside", "seconds") == 0
