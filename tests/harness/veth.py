"""Two private network namespaces joined by veth, with a Valkey in one."""

import contextlib
import subprocess
from pathlib import Path

from .needs import need_root, unavailable
from .paths import tool
from .running import Background

ADDRESSES = {"server": "192.0.2.1", "client": "192.0.2.2"}


class Link(contextlib.ExitStack):
    """Everything ends with the `with` block, and the namespaces with it."""

    def __enter__(self):
        need_root()
        self.holders = {}
        try:
            self._join()
        except BaseException:
            self.close()
            raise
        return self

    def _join(self):
        for end in ADDRESSES:
            hold = "mount -t sysfs none /sys && echo ready && exec sleep 600"
            holder = self.enter_context(Background("unshare", "--net", "--mount", "sh", "-c", hold))
            holder.wait_for("ready")
            self.holders[end] = holder.pid
        peer = f"peer name client netns {self.holders['client']}"
        if self._shell("server", f"ip link add server type veth {peer}").returncode:
            unavailable("this kernel has no veth")
        for end, address in ADDRESSES.items():
            commands = f"ip address add {address}/24 dev {end} && ip link set {end} up"
            self._shell(end, commands).check_returncode()

    def _shell(self, end, commands):
        return subprocess.run([*self.inside(end), "sh", "-c", commands], check=False)

    def inside(self, end):
        """The words that run a command in one end's namespace."""
        return ["nsenter", f"--net=/proc/{self.holders[end]}/ns/net"]

    def steer(self, cpu):
        """Has RPS hand the server's packets to this CPU, or with None to no other."""
        queues = Path(f"/proc/{self.holders['server']}/root/sys/class/net/server/queues")
        for queue in queues.glob("rx-*"):
            (queue / "rps_cpus").write_text("0" if cpu is None else f"{1 << cpu:x}")

    def slow_down(self, rate):
        """Holds what the server sends to a rate such as `2mbit`."""
        shaping = f"tc qdisc add dev server root tbf rate {rate} burst 4kb latency 2s"
        if self._shell("server", shaping).returncode:
            unavailable("this kernel has no tbf")

    def valkey(self, port, cpu):
        options = ("--bind", ADDRESSES["server"], "--port", port, "--protected-mode", "no")
        command = ("taskset", "-c", cpu, tool("valkey-server"), *options, "--save", "")
        server = self.enter_context(Background(*self.inside("server"), *command))
        server.wait_for("Ready to accept connections")
        return server

    def load(self, port, cpu, requests):
        """The command of a client that sends this many requests, or with None never stops."""
        amount = ("-n", requests or 10**9)
        options = ("-h", ADDRESSES["server"], "-p", port, "-q", "-t", "get", "-c", 20, *amount)
        return [*self.inside("client"), "taskset", "-c", cpu, tool("valkey-benchmark"), *options]
