"""An experiment is fair only if all its back ends give the same, right answers."""

import collections
import contextlib
import random
import socket
import subprocess

import pytest

from harness import PATIENCE, Background, workload

BACKENDS = ["epoll", "batched", "uring", "sqpoll"]


@pytest.fixture(params=BACKENDS)
def port(request):
    with Background(workload("resp"), "serve", request.param, 0) as server:
        server.wait_for("\n")
        yield int(server.stdout.rpartition(":")[2])
        assert server.popen.poll() is None, server.stderr


def connect(port):
    return socket.create_connection(("127.0.0.1", port), timeout=PATIENCE)


def bulk(word):
    return b"$-1\r\n" if word is None else b"$%d\r\n%s\r\n" % (len(word), word)


def command(*words):
    return b"*%d\r\n" % len(words) + b"".join(map(bulk, words))


def conversation(seed, steps):
    """Commands on keys of the seed's own, and the replies that a dictionary gives."""
    generator, stored, sent, expected = random.Random(seed), {}, [], []
    for _ in range(steps):
        key = b"%d\r\n%d" % (seed, generator.randrange(8))
        if generator.random() < 0.5:
            stored[key] = generator.randbytes(generator.choice([0, 3, 64, 40_000]))
            sent.append(command(b"set", key, stored[key]))
            expected.append(b"+OK\r\n")
        else:
            sent.append(command(b"GET", key))
            expected.append(bulk(stored.get(key)))
    return b"".join(sent), b"".join(expected)


def read_to_end(client):
    with client.makefile("rb") as replies:
        return replies.read()


def check_conversations(port):
    with contextlib.ExitStack() as stack:
        talks = [(stack.enter_context(connect(port)), *conversation(n, 60)) for n in range(12)]
        for start in range(0, max(len(sent) for _, sent, _ in talks), 7001):
            for client, sent, _ in talks:
                client.sendall(sent[start : start + 7001])
        for client, _, expected in talks:
            with client.makefile("rb") as replies:
                assert replies.read(len(expected)) == expected


def test_interleaved_pipelines_get_the_right_replies(port):
    check_conversations(port)


def test_valkey_gives_those_replies_too(valkey):
    check_conversations(valkey.port)


def test_replies_that_overfill_the_socket_survive_a_half_close(port):
    value = random.Random(1).randbytes(1 << 20)
    with connect(port) as client:
        client.sendall(command(b"SET", b"big", value) + command(b"GET", b"big") * 24)
        client.shutdown(socket.SHUT_WR)
        assert read_to_end(client) == b"+OK\r\n" + bulk(value) * 24


def test_a_bad_client_ends_only_its_own_connection(port):
    with connect(port) as deserter:
        deserter.sendall(command(b"SET", b"k", bytes(1 << 20)) + command(b"GET", b"k") * 24)
    with connect(port) as client:
        client.sendall(command(b"PING") + command(b"FLY") + b"*1\r\n$x\r\n")
        assert read_to_end(client) == b"+PONG\r\n-ERR unknown command\r\n-ERR protocol error\r\n"
    with connect(port) as client:
        client.sendall(command(b"PING"))
        assert client.recv(7, socket.MSG_WAITALL) == b"+PONG\r\n"


def scan(*arguments):
    words = map(str, (workload("scan"), *arguments))
    return subprocess.run(list(words), capture_output=True, text=True, check=True).stdout


def scanned_in_python(path):
    stations = collections.defaultdict(list)
    for line in path.read_text().splitlines():
        name, temperature = line.split(";")
        stations[name].append(int(temperature.replace(".", "")))
    return "".join(
        f"{name} {min(tenths) / 10:.1f} {sum(tenths) / len(tenths) / 10:.4f} "
        f"{max(tenths) / 10:.1f} {len(tenths)}\n"
        for name, tenths in sorted(stations.items())
    )


@pytest.mark.parametrize("content", ["generated", "lines end at block edges", "empty"])
def test_every_scan_agrees_with_python(scratch, content):
    path = scratch / "rows.txt"
    scan("generate", path, "rows=250000" if content == "generated" else "rows=0")
    if content == "lines end at block edges":
        path.write_text("".join(f"A{row % 7};-{row % 10}.5\n" for row in range(3 << 16)))
    expected = scanned_in_python(path)
    for method in ("mmap", "buffered", "direct"):
        for options in (["threads=1"], ["threads=3", "pin=1"], ["threads=16"]):
            assert scan(method, path, *options) == expected, (method, options)
