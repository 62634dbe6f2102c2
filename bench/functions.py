"""How whole the stacks of real servers are, and how true a planted function's cost is.

Redis and nginx are taken from the PATH, and left out where they are not installed. With `go`, each
profile is read by `go tool pprof` too.
"""

import argparse
import contextlib
import json
import re
import shutil
import signal
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from programs import ROOT

sys.path.insert(0, str(ROOT / "tests"))

from harness import Background, Postgres, Uringtop, free_port, output_of, run, tool, workload

# Where the main thread's stack begins, and every other's.
ROOTS = re.compile(r";(main|_*clone3?|thread_start);")
NGINX = """daemon off; pid {folder}/pid; error_log stderr notice; events {{}}
http {{ access_log {folder}/log; server {{ listen 127.0.0.1:{port}; root {folder}; }}
client_body_temp_path {folder}; proxy_temp_path {folder}; fastcgi_temp_path {folder};
uwsgi_temp_path {folder}; scgi_temp_path {folder}; }}"""

# A running server's PID, and the command that loads it for so many seconds.
Served = tuple[int, Callable[[int], list[object]]]


@contextlib.contextmanager
def redis(program: str, folder: Path) -> Iterator[Served]:
    port = free_port()
    with Background(program, "--bind", "127.0.0.1", "--port", port, cwd=folder) as server:
        server.wait_for("Ready to accept connections")
        client = [tool("valkey-benchmark"), "-p", port, "-q", "-l", "-t", "set,get,lpush,sadd"]
        yield server.pid, lambda seconds: ["timeout", seconds, *client, "-n", 20000]


@contextlib.contextmanager
def postgres(folder: Path) -> Iterator[Served]:
    with Postgres(folder, io_method="sync") as server:
        server.pgbench_init()
        yield server.pid, lambda seconds: server.pgbench_command("-c", 4, "-T", seconds)


@contextlib.contextmanager
def nginx(program: str, folder: Path) -> Iterator[Served]:
    port = free_port()
    (folder / "index.html").write_text("hello\n" * 100)
    (folder / "conf").write_text(NGINX.format(folder=folder, port=port))
    with Background(program, "-e", "stderr", "-c", folder / "conf") as server:
        server.wait_for("start worker process ")
        url = f"http://127.0.0.1:{port}/"
        yield server.pid, lambda seconds: [tool("wrk"), "-t1", f"-d{seconds}", url]
        server.stop(signal.SIGTERM)


def take_stacks(served: Served, seconds: int, *options: object) -> None:
    pid, load = served
    with Uringtop("stacks", "-p", pid, *options) as top, Background(*load(seconds)) as client:
        client.wait(None)
        top.stop()


def whole_share(path: Path) -> str:
    lines = [line.rsplit(" ", 1) for line in path.read_text().splitlines()]
    events = sum(int(weight) for _, weight in lines)
    whole = sum(int(weight) for stack, weight in lines if ROOTS.search(f"{stack};"))
    return f"{whole / events:.1%} of {events:,}"


def measure_stacks(name: str, served: Served, folder: Path, seconds: int) -> None:
    text, profile = folder / "stacks.txt", folder / "cpu.pprof"
    shares = []
    for options in (["--cpu"], ["--cpu", "--frame-pointers"], []):
        take_stacks(served, seconds, "--weight", "count", "-o", text, *options)
        shares.append(whole_share(text))
    if shutil.which("go"):
        take_stacks(served, seconds, "--cpu", "-o", profile)
        top = output_of("go", "tool", "pprof", "-top", "-cum", profile)
        shares.extend(re.findall(r"(\S+%) +main$", top, re.MULTILINE))
    print("|", " | ".join([name, *shares]), "|", flush=True)


def measure_plant(size: int, seconds: int) -> None:
    """The truth is the function's time by the program's own clock, with nothing attached."""
    rounds = 1000
    usual = f"{workload('calls')} {rounds} parse_request=100 clear_buffer=10 read_zeros=10"
    planted = f"{usual} rehash_table={size}"
    truths = [json.loads(output_of(*planted.split())) for _ in range(5)]
    truth = sorted(steps["rehash_table"] for steps in truths)[2] / rounds
    limits = ("--ops", rounds, "--time-limit", seconds, "--precision", 0.1)
    answer = json.loads(run("compare", "--json", *limits, usual, planted, timeout=600).stdout)
    changes = answer["function_changes"]
    others = sum(change["low"] > 0 or change["high"] < 0 for change in changes[1:])
    name, found, low, high = (changes[0][key] for key in ("name", "seconds", "low", "high"))
    print(
        f"| {truth * 1e6:.1f} µs, {truth / answer['runs'][0]['cost']['seconds']:.0%} | {name} "
        f"| {found * 1e6:.1f} µs ({low * 1e6:.1f} to {high * 1e6:.1f}) | {found / truth - 1:+.1%} "
        f"| {others} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=3, help="of each load")
    parser.add_argument("--only", choices=["stacks", "plants"])
    options = parser.parse_args()
    servers: dict[str, Callable[[Path], contextlib.AbstractContextManager[Served]]] = {
        "Valkey": partial(redis, str(tool("valkey-server"))),
        "PostgreSQL": postgres,
    }
    for name, program, serve in (("Redis", "redis-server", redis), ("nginx", "nginx", nginx)):
        if found := shutil.which(program):
            servers[name] = partial(serve, found)
    if options.only != "plants":
        print("| Server | Whole CPU samples | By frame pointers | Whole switches | pprof's main |")
        for name, start in servers.items():
            with tempfile.TemporaryDirectory() as folder:
                Path(folder).chmod(0o755)
                with start(Path(folder)) as served:
                    measure_stacks(name, served, Path(folder), options.seconds)
    if options.only != "stacks":
        print("| Plant | First | Its change | Error | Others told |")
        for size in (30, 100):
            measure_plant(size, 6 * options.seconds)


if __name__ == "__main__":
    main()
