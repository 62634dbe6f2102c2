"""The `replies` table: what counts as a reply, and how long it took."""

import contextlib
import json
import re
import shlex
import socket
import sys

import pytest

import exchanges
from exchanges import PAUSE, REPLY, REQUEST, TIMES
from harness import Background, Uringtop, free_port, known, need_root, run, stat, tool, workload

PLAY = (sys.executable, exchanges.__file__)
PING, PONG = b"*1\r\n$4\r\nPING\r\n", b"+PONG\r\n"


def assert_counted(snapshot, counted, truth, each=1):
    """The kernel skips a probe that is already running on its CPU, and says how often."""
    assert abs(counted - truth) <= each * snapshot["lost"]["recursion"]


@contextlib.contextmanager
def resp_server(model, *options):
    port = free_port()
    with Background(workload("resp"), "serve", model, port, *options) as server:
        server.wait_for("listening")
        server.port = port
        yield server


def ping(connections):
    for connection in connections:
        connection.sendall(PING)
        assert connection.recv(len(PONG), socket.MSG_WAITALL) == PONG


@contextlib.contextmanager
def connected(server, count):
    with contextlib.ExitStack() as stack:
        address = "127.0.0.1", server.port
        yield [stack.enter_context(socket.create_connection(address)) for _ in range(count)]


# For each time that it is played: replies, those timed, and requests and replies on the wire.
SCENES = {
    **dict.fromkeys(["plain", "read_late", "reconnecting", "reset", "forked"], (1, 1, 1, 1)),
    **dict.fromkeys(["threaded", "no_backlog", "ipv6"], (1, 1, 1, 1)),
    "greeting": (1, 1, 1, 2),
    "streamed": (1, 1, 1, 4),
    "push_before_the_read": (1, 1, 1, 2),
    "pipelined": (1, 1, 3, 3),
    "queued": (2, 2, 2, 2),
    "parts_read_at_once": (1, 1, 2, 1),
    "parts_read_apart": (1, 0, 2, 1),
    "multiplexed": (1, 0, 2, 2),
    "unanswered": (0, 0, 1, 0),
}


@pytest.mark.alone
def test_each_kind_of_traffic_has_its_stated_meaning_in_a_network_namespace():
    snapshot = stat("--probes", "replies", "--", "unshare", "--net", *PLAY, "all")
    played, served = json.loads(snapshot.output), snapshot.together()
    # Neither the clients' ends nor the UDP and Unix sockets have rows.
    assert {row["port"] for row in served["replies"]} == {port for port, _ in played.values()}
    assert played.keys() | {"ipv6"} == SCENES.keys()
    for name, (port, waited) in played.items():
        print(name)
        count, timed, requests, replies = (TIMES * each for each in SCENES[name])
        truths = {
            "count": (count, 1),
            "ambiguous": (count - timed, 1),
            "unanswered": (TIMES * (name == "unanswered"), 1),
            "bytes_in": (requests * REQUEST, requests * REQUEST),
            "bytes_out": (replies * REPLY, replies * REPLY),
        }
        for column, (truth, each) in truths.items():
            assert_counted(snapshot, served.total("replies", column, port=port), truth, each)
        times = [row["time"] for row in served.rows("replies", port=port)]
        seconds = sum(time["seconds"] for time in times)
        assert PAUSE * (timed - 2 * snapshot["lost"]["recursion"]) <= seconds
        assert snapshot["lost"]["recursion"] or seconds <= waited + 1e-5


@pytest.mark.parametrize(
    "variant",
    [
        "epoll",
        "uring",
        "uring recv=plain taskrun=plain",
        "uring files=1",
        "uring zerocopy=1",
        "uring async=1",
        "sqpoll",
    ],
)
def test_connections_older_than_the_attach_count_from_it_under_every_model(variant):
    with resp_server(*variant.split()) as server, connected(server, 4) as old:
        ping(old * 3)
        with Uringtop("stat", "--json", "--probes", "replies", "-p", server.pid) as top:
            with connected(server, 4) as new:
                ping((old + new) * 10)
            snapshot = top.snapshot()
    [row] = snapshot.process().rows("replies")
    assert row["port"] == server.port
    assert_counted(snapshot, row["count"], 80)
    assert_counted(snapshot, row["time"]["timed"], 80)
    assert_counted(snapshot, row["bytes_in"], 80 * len(PING), 10 * len(PING))
    assert_counted(snapshot, row["bytes_out"], 80 * len(PONG), 10 * len(PONG))


def test_a_connection_without_a_descriptor_counts_with_bundles_and_every_probe():
    snapshot = stat("--", workload("exchange"), "direct", 2000)
    assert_counted(snapshot, snapshot.process().total("replies"), 2000)


def test_connections_past_the_table_are_counted_as_lost():
    options = "--json", "--probes", "replies", "--capacity", 0.001
    with (
        resp_server("epoll") as server,
        Uringtop("stat", *options, "-p", server.pid) as top,
        connected(server, 300) as connections,
    ):
        ping(connections)
        snapshot = top.snapshot()
    assert_counted(snapshot, snapshot.process().total("replies"), 256)
    assert snapshot["lost"]["connections"] >= 300 - 256


def test_without_its_probes_the_table_is_unavailable():
    assert "replies" in stat("--probes", "sched", "--", "true")["unavailable"]


@pytest.mark.alone
def test_under_a_budget_the_bytes_are_exact_and_the_count_follows_them(valkey):
    with Uringtop("stat", "--json", "--budget", 0.5, "-p", valkey.pid) as top:
        valkey.benchmark("-t", "ping_mbulk", "-n", 60_000, "-c", 4)
        snapshot = top.snapshot()
    [row] = snapshot.process().rows("replies")
    # The client also asks for two settings.
    for column, size in (("bytes_in", len(PING)), ("bytes_out", len(PONG))):
        assert_counted(snapshot, row[column] // 200, 60_000 * size // 200, 60_000 * size)
    assert row["count"] == pytest.approx(60_000, rel=0.1)


@pytest.mark.alone
def test_a_window_times_replies_that_are_longer_than_itself():
    delay = 0.5

    def windowed():
        short = [each for each in top.intervals() if "replies" in each.get("estimated", ())]
        rows = (row for each in short[1:] for row in each.together().rows("replies"))
        return [row["time"] for row in rows if row["time"]["timed"]]

    with (
        Background(*known("getppid", f"n={10**12}")),  # uses up the budget
        Background(*PLAY, "late", delay) as server,
        Uringtop("--json", "--budget", 1, "--interval", 0.5, "-p", server.pid) as top,
    ):
        times = top.wait_until(windowed, "a window with a reply")
    for time in times:
        assert time["seconds"] / sum(time["counts"]) > 0.9 * delay


@pytest.mark.alone
def test_compare_fails_a_server_whose_replies_take_a_hundred_times_as_long(tmp_path):
    need_root()
    resp = shlex.quote(str(workload("resp")))
    servers = [f"{resp} serve epoll {{port}} work={work}" for work in (0, 1_000_000)]
    load = shlex.join([str(tool("valkey-benchmark")), "-t", "get", "-c", "4", "-n", "120", "-q"])
    options = "--fail-above", "p50=100", "--precision", 100, "--time-limit", 100, "--narrow=off"
    shown = run("compare", *servers, "--load", f"{load} -p {{port}}", *options, "--json", status=3)
    answer = json.loads(shown.stdout)
    quick, slow = (each["replies"] for each in answer["runs"])
    assert quick["p50"] < slow["p50"] <= slow["p99"]
    assert answer["unit"] == "reply" and answer["verdicts"][0]["p99"]


def test_stat_prints_the_table():
    page = run("stat", "--", workload("exchange"), "syscalls", 1500)
    assert re.search(
        r"Replies\n +PORT +COUNT .*P50 +P99.*\n +\d+ +1,\d\d\d ", page.stdout + page.stderr
    )
