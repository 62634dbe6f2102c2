"""Work outside a server's threads, against the kernel's own count of softirq time, and the memory
of each connection, against a plant. It needs two CPUs, and takes about a minute."""

import argparse
import ctypes
import fcntl
import json
import os
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from programs import BUILD, ROOT, URINGTOP

sys.path.insert(0, str(ROOT / "tests"))

from harness import Background, Uringtop, run
from harness.veth import Link

PLANTED = 256 << 10
SIOCETHTOOL, ETHTOOL_STSO, ETHTOOL_SGRO = 0x8946, 0x1F, 0x2C
PIDFD_GETFD, EPIOCSPARAMS = 438, 0x40088A01


def softirq_seconds(cpu: int) -> float:
    rows = (line.split() for line in Path("/proc/stat").read_text().splitlines())
    return next(int(row[7]) for row in rows if row[0] == f"cpu{cpu}") / 100


def steered(seconds: float) -> None:
    """Client and server share CPU 0, so CPU 1's softirqs are the server's packets."""
    print(f"  {'Valkey, RPS to CPU 1':<26}{'own':>8}{'outside':>9}{'softirq':>9}")
    spin, rest = "while :; do :; done", "sleep 600"
    for title, keeps, on_cpu_1 in (
        ("CPU 1 busy", 1, spin),
        ("CPU 1 idle", 1, rest),
        ("busy, no keep-alive", 0, spin),
    ):
        with Link() as link:
            link.steer(1)
            server = link.valkey(7000, 0)
            with (
                Background("taskset", "-c", 1, "sh", "-c", on_cpu_1),
                Background(*link.load(7000, 0, None), "-k", keeps),
                Uringtop("stat", "--json", "--budget", 1, "-p", server.pid) as uringtop,
            ):
                before = softirq_seconds(1)
                time.sleep(seconds)
                truth = softirq_seconds(1) - before
                process = uringtop.snapshot().process()
        own = process.total("cpu", "seconds")
        outside = process.total("outside", "seconds", kind="network")
        print(f"  {title:<26}{own:7.2f}s{outside:8.2f}s{truth:8.2f}s", flush=True)


def switch(link: Link, end: str, command: int, value: int) -> None:
    """As `ethtool -K` does."""
    script = (
        "import ctypes, fcntl, socket, struct;"
        f"value = ctypes.create_string_buffer(struct.pack('II', {command}, {value}));"
        f"request = struct.pack('16sP16x', b'{end}', ctypes.addressof(value));"
        f"fcntl.ioctl(socket.socket(), {SIOCETHTOOL}, request)"
    )
    subprocess.run([*link.inside(end), sys.executable, "-c", script], check=True)


def poll_busily(pid: int) -> None:
    """Sets the server's epoll instance to busy polling, which Valkey has no option for."""
    links = Path(f"/proc/{pid}/fd").iterdir()
    number = next(int(link.name) for link in links if "eventpoll" in str(link.readlink()))
    epoll = ctypes.CDLL(None).syscall(PIDFD_GETFD, os.pidfd_open(pid), number, 0)
    fcntl.ioctl(epoll, EPIOCSPARAMS, struct.pack("IHBx", 50, 64, 1))


def moved(seconds: float) -> None:
    """The same packets, taken by a kernel thread and by the server's own busy polling."""
    settings = {
        "threaded": {"threaded": 1},
        "polling": {"napi_defer_hard_irqs": 100, "gro_flush_timeout": 200_000},
    }
    with tempfile.TemporaryDirectory() as folder:
        for name, files in settings.items():
            with Link() as link:
                # Only then does veth have a NAPI instance.
                switch(link, "server", ETHTOOL_SGRO, 1)
                switch(link, "client", ETHTOOL_STSO, 0)
                device = Path(f"/proc/{link.holders['server']}/root/sys/class/net/server")
                for file, value in files.items():
                    (device / file).write_text(str(value))
                server = link.valkey(7000, 1)
                if name == "polling":
                    poll_busily(server.pid)
                schedule = ("--budget=1.3", "-i", 0.25, "-d", seconds)
                with Background(*link.load(7000, 0, None)):
                    run("record", *schedule, "-p", server.pid, "-o", f"{folder}/{name}.zst")
        answer = run("explain", "--json", *(f"{folder}/{name}.zst" for name in settings))
    [verdict] = json.loads(answer.stdout)["verdicts"]
    own, whole = verdict["cpu_in_threads"] or verdict["cpu"], verdict["cpu"]
    print(f"  Busy polling: {own['change']:+.0%} in its threads, {whole['change']:+.0%} in all")


def planted(seconds: float) -> None:
    resp = BUILD / "workloads/resp"
    for backend in ("epoll", "uring"):
        servers = [f"{resp} serve {backend} {{port}} memory={size}" for size in (0, PLANTED)]
        options = ["--load", f"{resp} load {{port}} 100 0.3 0", "--time-limit", str(3 * seconds)]
        command = [URINGTOP, "compare", "--json", *servers, *options]
        answer = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
        more = answer["verdicts"][0]["bytes_each"]
        print(f"  256 KiB planted, {backend}: {more / 1024:.1f} KiB ({more / PLANTED - 1:+.1%})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=5)
    seconds = parser.parse_args().seconds
    steered(seconds)
    moved(seconds)
    planted(seconds)


if __name__ == "__main__":
    main()
