"""A line server and its client, whose faults and costs are set on the command line.

toy_server.py serve PORT [KEY=VALUE]...
toy_server.py load PORT REQUESTS [KEY=VALUE]...
"""

import os
import socket
import sys
import time

role, port, *rest = sys.argv[1:]
options = dict(word.split("=") for word in rest if "=" in word)


def serve():
    if "pid" in options:
        with open(options["pid"], "a") as file:
            print(os.getpid(), os.getuid(), file=file)
    listener = socket.create_server(("127.0.0.1", int(port)))
    while True:
        with listener.accept()[0] as client:
            while client.recv(100):
                if os.path.exists(options.get("dies", "")):
                    sys.exit("out of luck")
                is_failing = os.path.exists(options.get("fails", ""))
                time.sleep(float(options.get("delay", 0)))
                client.sendall(b"no\n" if is_failing else b"here is what you asked for\n")


def load():
    time.sleep(float(options.get("start_up", 0)))
    with socket.create_connection(("127.0.0.1", int(port))) as server:
        begun = time.monotonic()
        for _ in range(int(rest[0])):
            server.sendall(b"please\n")
            if not server.recv(100):
                sys.exit("the server hung up")
        print(port, time.monotonic() - begun)


serve() if role == "serve" else load()
