"""The limit that `explain` names for real programs. MariaDB needs Debian's mariadb-server and
sysbench, and is left out without them."""

import json
import shutil
import sys
import tempfile
import time
from pathlib import Path

from programs import ROOT
from subjects import image

sys.path.insert(0, str(ROOT / "tests"))

from harness import Background, Postgres, Valkey, free_port, output_of, run, tool

SECONDS = 4


def report(name: str, *target: object) -> None:
    answer = json.loads(run("explain", "--json", "-d", SECONDS, *target).stdout)
    limit = answer["runs"][0]["limit"]
    told = f"`{limit['kind']}`: {limit['text']}" if limit else " ".join(answer["notes"])
    print(f"| {name} | {told} |", flush=True)


def under_load(name: str, pid: int, *load: object) -> None:
    with Background(*load):
        time.sleep(0.5)
        report(name, "-p", pid)


def valkey(folder: Path) -> None:
    with Valkey(folder) as server:
        load = server.benchmark_command("-q", "-t", "set", "-n", 2 * 10**9)
        under_load("Valkey, pipelined", server.pid, *load, "-P", 64, "-r", 10**6)
        under_load("Valkey, 30,000 requests a second", server.pid, *load, "--rps", 30_000)


def postgres(folder: Path) -> None:
    with Postgres(folder, fsync="on") as server:
        server.pgbench_init()
        for name, options in (("all of one row", ()), ("of different rows", ("-N",))):
            load = server.pgbench_command("-c", 32, "-T", 600, *options)
            under_load(f"PostgreSQL, 32 writers {name}", server.pid, *load)


def mariadb(folder: Path) -> None:
    port, options = free_port(), ("--no-defaults", "--user=root", f"--datadir={folder}/mariadb")
    output_of("mariadb-install-db", *options)
    listening = ("--bind-address=127.0.0.1", f"--port={port}", f"--socket={folder}/socket")
    with Background(tool("mariadbd"), *options, *listening, "--skip-grant-tables") as server:
        server.wait_for("ready for connections")
        client = ("sysbench", "--mysql-host=127.0.0.1", f"--mysql-port={port}", "--mysql-db=test")
        output_of(*client, "oltp_read_write", "prepare")
        for test, threads in (("oltp_read_write", 16), ("oltp_insert", 1)):
            load = (*client, f"--threads={threads}", "--time=0", test, "run")
            under_load(f"MariaDB, `{test}` with {threads}", server.pid, *load)


def disks() -> None:
    with image() as path:
        fio = (tool("fio"), "--name=a", f"--filename={path}", "--rw=randread", "--direct=1")
        endless = ("--ioengine=io_uring", "--time_based", f"--runtime={SECONDS - 1}")
        for depth in (1, 128):
            options = (f"--iodepth={depth}", "--output=/dev/null")
            report(f"fio at depth {depth}", "--", *fio, *endless, *options)
        for depth in (1, 64):
            reads = ("-f", "raw", "-t", "none", "-i", "io_uring", "-S", "68k", "-c", 70_000)
            command = ("qemu-img", "bench", *reads, "-d", depth, path)
            report(f"`qemu-img bench` at depth {depth}", "--", *command)


def main() -> None:
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        folder = Path(scratch)
        folder.chmod(0o755)
        valkey(folder)
        postgres(folder)
        if shutil.which("sysbench") and shutil.which("mariadb-install-db"):
            mariadb(folder)
    disks()


if __name__ == "__main__":
    main()
