"""Real servers, started on loopback."""

import shutil
import signal
import socket
import subprocess

from .needs import need_root
from .paths import tool
from .running import Background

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


class Postgres(Background):
    """A new cluster in `folder`, with io_method=io_uring."""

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

    def sql(self, *statements):
        """Runs the statements in one session, and returns their rows as text."""
        address = ("-h", "127.0.0.1", "-p", self.port, "-U", "postgres")
        commands = [f"--command={statement}" for statement in statements]
        return output_of(tool("psql"), *address, "-XqAt", "-v", "ON_ERROR_STOP=1", *commands)
