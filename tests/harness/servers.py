"""Real servers, started on loopback."""

import re
import shutil
import signal
import socket
import subprocess
from contextlib import closing, contextmanager
from http.client import HTTPConnection

from .needs import need_root
from .paths import tool, workload
from .running import PATIENCE, Background

# PostgreSQL refuses to run as root. It keeps the rights to read a checkout in a private home
# folder and to lock the memory of its rings.
CAPABILITIES = "+dac_read_search,+ipc_lock"
AS_NOBODY = [
    *("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"),
    "--securebits=+no_setuid_fixup",
    f"--inh-caps={CAPABILITIES}",
    f"--ambient-caps={CAPABILITIES}",
]


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def output_of(*command, **options):
    with Background(*command, **options) as program:
        return program.wait().stdout


class Valkey(Background):
    def __init__(self, folder, *options):
        self.port = free_port()
        address = ("--bind", "127.0.0.1", "--port", self.port)
        super().__init__(tool("valkey-server"), *address, "--save", "", *options, cwd=folder)

    def __enter__(self):
        self.wait_for("Ready to accept connections")
        return self

    def cli(self, *arguments):
        return output_of(tool("valkey-cli"), "-h", "127.0.0.1", "-p", self.port, *arguments)

    def benchmark_command(self, *arguments):
        return [tool("valkey-benchmark"), "-h", "127.0.0.1", "-p", self.port, "-q", *arguments]

    def benchmark(self, *arguments):
        return output_of(*self.benchmark_command(*arguments))


@contextmanager
def loaded(backend, *options, rate=20_000):
    """The PID of a `resp` server under a steady load."""
    need_root()
    with Background(workload("resp"), "serve", backend, 0, *options) as server:
        server.wait_for("listening")
        port = server.stdout.rpartition(":")[2].strip()
        with Background(workload("resp"), "load", port, 20, 0, rate):
            yield server.pid


class Netty(Background):
    """The HTTP server of workloads/netty, on "epoll" or "io_uring". Its comm is "java"."""

    def __init__(self, transport, threads=1):
        self.port = free_port()
        super().__init__(tool("netty-http"), transport, self.port, threads)

    def __enter__(self):
        self.wait_for("listening")
        # The first request loads classes from disk, which takes longer than a short load lasts.
        self.served()
        return self

    def served(self):
        """Its own count of requests. wrk's leaves out those in flight when its time was up."""
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)) as connection:
            connection.request("GET", "/served")
            return int(connection.getresponse().read())

    def wrk_command(self, seconds=1, connections=8):
        load = ("--threads=1", f"--connections={connections}", f"--duration={seconds}s")
        return [tool("wrk"), *load, f"http://127.0.0.1:{self.port}/"]

    def wrk(self, **load):
        """Loads it, and returns wrk's count of requests."""
        return wrk_requests(output_of(*self.wrk_command(**load)))


def wrk_requests(output):
    return int(re.search(r"(\d+) requests in", output)[1])


class Postgres(Background):
    """A new cluster in `folder`. Keywords are settings; io_method is io_uring unless given."""

    def __init__(self, folder, **settings):
        need_root()
        self.port = free_port()
        data = folder / "postgres"
        data.mkdir()
        shutil.chown(data, 65534, 65534)
        initdb = (tool("initdb"), "--no-sync", "--no-locale", "-A", "trust", "-U", "postgres")
        output_of(*AS_NOBODY, *initdb, data)
        settings = {
            "io_method": "io_uring",
            "listen_addresses": "127.0.0.1",
            "port": self.port,
            "unix_socket_directories": "",
            "fsync": "off",
        } | settings
        options = [f"--{name}={value}" for name, value in settings.items()]
        super().__init__(*AS_NOBODY, tool("postgres"), "-D", data, *options)

    def __enter__(self):
        self.wait_for("ready to accept connections")
        return self

    def close(self):
        # Its children leave the process group, and a killed server leaks its shared memory.
        try:
            self.stop(signal.SIGQUIT, status=None)
        except subprocess.TimeoutExpired:
            self.send(signal.SIGKILL)
        super().close()

    def client(self, program):
        return [tool(program), "-h", "127.0.0.1", "-p", self.port, "-U", "postgres"]

    def sql(self, *statements):
        """Runs the statements in one session, and returns their rows as text."""
        commands = [f"--command={statement}" for statement in statements]
        return output_of(*self.client("psql"), "-XqAt", "-v", "ON_ERROR_STOP=1", *commands)

    def pgbench_init(self, scale=1):
        """Makes pgbench's tables: 15 MB for each unit of scale."""
        output_of(*self.pgbench_command("--initialize", "--quiet", f"--scale={scale}"))

    def pgbench_command(self, *arguments):
        return [*self.client("pgbench"), "--no-vacuum", *arguments, "postgres"]

    def pgbench(self, *arguments):
        """Loads it, and returns pgbench's count of transactions: `pgbench("-S", "-t", 500)`."""
        output = output_of(*self.pgbench_command(*arguments))
        return int(re.search(r"transactions actually processed: (\d+)", output)[1])
