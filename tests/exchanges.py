"""Plays both ends of TCP connections in one thread, so that the order of events is certain.

Each scene has a port of its own. Prints, for each, the port and the seconds that the client waited.
"""

import collections
import contextlib
import fcntl
import json
import os
import socket
import struct
import sys
import threading
import time

TIMES = 5
PAUSE = 0.02
REQUEST, REPLY = 10, 70


def put(sender, size):
    sender.sendall(bytes(size))


def take(receiver, size):
    assert len(receiver.recv(size, socket.MSG_WAITALL)) == size


class Scene:
    def __init__(self, host="127.0.0.1", backlog=8):
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.listener = socket.create_server((host, 0), family=family, backlog=backlog)
        self.address, self.waited = self.listener.getsockname()[:2], 0.0
        self.connect()

    def connect(self):
        self.client = socket.create_connection(self.address)
        self.server = self.listener.accept()[0]
        for end in (self.client, self.server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def ask(self, size=REQUEST):
        put(self.client, size)
        take(self.server, size)

    def answer(self, size=REPLY):
        put(self.server, size)
        take(self.client, size)

    @contextlib.contextmanager
    def waiting(self):
        begun = time.monotonic()
        yield
        self.waited += time.monotonic() - begun


def plain(scene):
    time.sleep(PAUSE)
    with scene.waiting():
        scene.ask()
        time.sleep(PAUSE)
        scene.answer()


def read_late(scene):
    with scene.waiting():
        put(scene.client, REQUEST)
        time.sleep(PAUSE)
        take(scene.server, REQUEST)
        scene.answer()


def reconnecting(scene):
    scene.connect()
    read_late(scene)


def reset(scene):
    scene.connect()
    plain(scene)
    scene.client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    scene.client.close()


def greeting(scene):
    scene.connect()
    scene.answer()
    plain(scene)


def streamed(scene):
    plain(scene)
    for _ in range(3):
        scene.answer()


def push_before_the_read(scene):
    with scene.waiting():
        put(scene.client, REQUEST)
        scene.answer()
        time.sleep(PAUSE)
        take(scene.server, REQUEST)
        scene.answer()


def pipelined(scene):
    with scene.waiting():
        put(scene.client, 3 * REQUEST)
        time.sleep(PAUSE)
        take(scene.server, REQUEST)
        scene.answer()
    for _ in range(2):
        take(scene.server, REQUEST)
        scene.answer()


def queued(scene):
    """The second request arrives while the first is being served."""
    with scene.waiting():
        scene.ask()
        with scene.waiting():
            put(scene.client, REQUEST)
            time.sleep(PAUSE)
            scene.answer()
            take(scene.server, REQUEST)
            scene.answer()


def parts_read_at_once(scene):
    with scene.waiting():
        put(scene.client, REQUEST)
        time.sleep(PAUSE)
        put(scene.client, REQUEST)
        take(scene.server, 2 * REQUEST)
        scene.answer()


def parts_read_apart(scene):
    """On the wire, that is also a request that needs no answer, and then one that does."""
    scene.ask()
    time.sleep(PAUSE)
    scene.ask()
    scene.answer()


def multiplexed(scene):
    """As in HTTP/2: two streams are open at once, and the later is answered first."""
    parts_read_apart(scene)
    scene.answer()


def unanswered(scene):
    scene.connect()
    scene.ask()
    scene.client.close()
    scene.server.close()


def forked(scene):
    scene.connect()
    with scene.waiting():
        put(scene.client, REQUEST)
        if not os.fork():
            take(scene.server, REQUEST)
            time.sleep(PAUSE)
            put(scene.server, REPLY)
            os._exit(0)
        scene.server.close()
        take(scene.client, REPLY)
    os.wait()


def threaded(scene):
    def serve():
        take(scene.server, REQUEST)
        time.sleep(PAUSE)
        put(scene.server, REPLY)

    thread = threading.Thread(target=serve)
    thread.start()
    with scene.waiting():
        put(scene.client, REQUEST)
        take(scene.client, REPLY)
    thread.join()


def not_over_tcp():
    ends = [socket.socket(socket.AF_INET, socket.SOCK_DGRAM) for _ in range(2)]
    for end in ends:
        end.bind(("127.0.0.1", 0))
    for end, other in (ends, ends[::-1]):
        end.connect(other.getsockname())
    for client, server in (ends, socket.socketpair()):
        for sender, receiver in [(client, server), (server, client)] * TIMES:
            put(sender, REQUEST)
            take(receiver, REQUEST)


def raise_loopback():
    set_flags, up = 0x8914, 1
    fcntl.ioctl(socket.socket(), set_flags, struct.pack("16sH22x", b"lo", up))


def play_all():
    plays = [plain, read_late, reconnecting, reset, greeting, streamed, push_before_the_read]
    plays += [pipelined, queued, parts_read_at_once, parts_read_apart, multiplexed, unanswered]
    scenes = {play.__name__: (play, Scene()) for play in [*plays, forked, threaded]}
    scenes["no_backlog"] = plain, Scene(backlog=0)
    if os.path.exists("/proc/net/if_inet6"):
        scenes["ipv6"] = plain, Scene("::1")
    for play, scene in scenes.values():
        for _ in range(TIMES):
            play(scene)
    not_over_tcp()
    return {name: [scene.address[1], scene.waited] for name, (_, scene) in scenes.items()}


def answer_late_forever(delay):
    """Replies that each took `delay` end all the time."""
    scene, owed = Scene(), collections.deque()
    for _ in range(200):
        scene.connect()
        owed.append((time.monotonic() + delay, scene.client, scene.server))
        scene.ask()
        time.sleep(delay / 200)
    while True:
        due, scene.client, scene.server = owed.popleft()
        time.sleep(max(due - time.monotonic(), 0))
        scene.answer()
        scene.ask()
        owed.append((time.monotonic() + delay, scene.client, scene.server))


if __name__ == "__main__":
    if sys.argv[1] == "late":
        answer_late_forever(float(sys.argv[2]))
    raise_loopback()
    print(json.dumps(play_all()))
