"""Real programs in two variants, each with a client that counts its own requests."""

import contextlib
import re
import socket
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from programs import BUILD, running

RESP = str(BUILD / "workloads/resp")
TOOLS = BUILD / "tools/bin"
IMAGE = BUILD / "bench.image"


@dataclass(frozen=True)
class Subject:
    #: Commands by name. A server's has `{port}`.
    variants: dict[str, str]
    #: Has `{port}`. Without one, a variant is its own load.
    client: str | None
    #: Finds `count`, and `seconds` or `milliseconds`, in what the load prints.
    pattern: str

    def told(self, output: str) -> tuple[int, float]:
        """The load's requests and seconds."""
        found = re.search(self.pattern, output, re.DOTALL)
        if not found:
            raise SystemExit(f"the load printed no count:\n{output}")
        figures = found.groupdict()
        seconds = figures.get("seconds") or int(figures["milliseconds"]) / 1e3
        return int(figures["count"]), float(seconds)


def subjects(seconds: int) -> dict[str, Subject]:
    """Their loads last about this long on two CPUs."""
    by_count = r"(?P<count>\d+) requests in (?P<seconds>[\d.]+)"
    models = ("epoll", "uring")
    valkey = f"{TOOLS}/valkey-server --bind 127.0.0.1 --save '' --port {{port}}"
    fio = (
        f"{TOOLS}/fio --name=a --thread --filename={IMAGE} --rw=randread --direct=1 --iodepth=16 "
        f"--invalidate=0 --time_based --runtime={seconds} --ioengine="
    )
    qemu = f"qemu-img bench -f raw -t none -c {seconds * 100_000} -d 32 -s 4096 -S 8192 {IMAGE} -i"
    return {
        "resp": Subject(
            {model: f"{RESP} serve {model} {{port}}" for model in models},
            f"{RESP} load {{port}} 50 {seconds} 0",
            by_count,
        ),
        "valkey": Subject(
            {"epoll": valkey},
            f"{TOOLS}/valkey-benchmark -p {{port}} -t get -n {seconds * 100_000}",
            r"(?P<count>\d+) requests completed in (?P<seconds>[\d.]+)",
        ),
        "netty": Subject(
            {name: f"{TOOLS}/netty-http {name} {{port}} 1" for name in ("epoll", "io_uring")},
            f"wrk -t1 -c32 -d{seconds}s http://127.0.0.1:{{port}}/",
            by_count,
        ),
        "fio": Subject(
            {engine: fio + engine for engine in ("libaio", "io_uring")},
            None,
            r"/(?P<milliseconds>\d+)msec\).*?total=(?P<count>\d+)",
        ),
        "qemu-img": Subject(
            {engine: f"{qemu} {engine}" for engine in ("native", "io_uring")},
            None,
            r"Sending (?P<count>\d+).*?completed in (?P<seconds>[\d.]+)",
        ),
    }


@contextlib.contextmanager
def image() -> Iterator[Path]:
    """Under build/, since direct reads need a real disk."""
    subprocess.run(["dd", "if=/dev/urandom", f"of={IMAGE}", "bs=1M", "count=256", "conv=fsync"],
                   check=True, capture_output=True)  # fmt: skip
    try:
        yield IMAGE
    finally:
        IMAGE.unlink()


@contextlib.contextmanager
def serving(command: str) -> Iterator[tuple[int, int]]:
    """The server's PID and port, once it listens."""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        port = unused.getsockname()[1]
    shell = ("sh", "-c", "exec " + command.format(port=port))
    with running(*shell, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        while server.poll() is None:
            with (
                contextlib.suppress(ConnectionError),
                socket.create_connection(("127.0.0.1", port)),
            ):
                break
            time.sleep(0.05)
        else:
            raise SystemExit(f"{command} ended before it listened")
        yield server.pid, port
