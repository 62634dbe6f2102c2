"""Boots one QEMU guest, runs one command in it, and relays its output."""

import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from debian_archive import MACHINES, Failure, program, run
from guest_files import KERNELS, kernel_files, tool_files

CHECKOUT = Path(__file__).resolve().parents[2]
BOOT_MODULES = ("virtio_pci", "9pnet_virtio", "9p", "overlay")
PASSED_VARIABLES = ("PATH", "HOME", "LANG", "TERM", "CI", "PYTHONPATH", "URINGTOP")
DISK_BYTES = 512 << 20
BOARDS = {
    "amd64": ("-machine q35 -cpu Nehalem", "ttyS0"),
    "arm64": ("-machine virt -cpu cortex-a72", "ttyAMA0"),
}
# Linux keeps one queue for interrupts, so a disk with a single queue cannot poll.
DISKS = {
    "POLL_DEV": "nvme",
    "IRQ_DEV": "nvme,max_ioqpairs=1",
    "POLL_DIR": "nvme",
    "IRQ_DIR": "nvme,max_ioqpairs=1",
    "POLL_VIRTIO": "virtio-blk-pci,num-queues=2",
    "IRQ_VIRTIO": "virtio-blk-pci,num-queues=1",
}


class GuestFailure(Failure):
    """The guest died or hung before its command ended."""

    def __init__(self, cause: str, scratch: Path) -> None:
        logs = (scratch / name for name in ("console", "qemu"))
        text = "".join(log.read_text(errors="replace") for log in logs if log.exists())
        super().__init__("\n".join([f"{cause}; its console ends with:", *text.splitlines()[-60:]]))


class GuestTimeout(GuestFailure):
    pass


@dataclass
class Guest:
    kernel: str
    command: list[str]
    kernel_arguments: list[str]
    cpus: int
    memory_mib: int
    timeout: float

    @property
    def architecture(self) -> str:
        return KERNELS[self.kernel].architecture

    def run(self) -> int:
        """Returns the command's exit status."""
        kernel = kernel_files(self.kernel)
        with tempfile.TemporaryDirectory(prefix="uringtop-vm-") as directory:
            scratch = Path(directory)
            self._write_initramfs(kernel, scratch)
            write_disks(scratch)
            self._relay(self._qemu_command(kernel), scratch)
            # QEMU exits with 0 after a panic too, so only the guest's own word counts.
            status = scratch / "status"
            if not status.exists() or not status.read_text():
                raise GuestFailure("the guest stopped before its command ended", scratch)
            return int(status.read_text())

    def _write_initramfs(self, kernel: Path, scratch: Path) -> None:
        root = scratch / "initramfs"
        tools = tool_files(self.architecture)
        shutil.copytree(Path(__file__).with_name("guest"), root / "vm")
        shutil.copy(tools / "bin/busybox", root / "vm")
        (root / "vm/init").rename(root / "init")
        settings = {
            "BOOT_MODULES": " ".join(copy_boot_modules(kernel, root)),
            "CHECKOUT": str(CHECKOUT),
            "KERNEL": str(kernel.resolve()),
            "TOOLS": str(tools.resolve()),
            "FOREIGN": "" if MACHINES[self.architecture] == platform.machine() else "yes",
        }
        passed = [f"{name}={os.environ[name]}" for name in PASSED_VARIABLES if name in os.environ]
        job = [f"{name}={shlex.quote(value)}" for name, value in settings.items()]
        job += [shlex.join(["export", variable]) for variable in passed]
        job.append(shlex.join(["set", "--", *self.command]))
        (root / "vm/job").write_bytes(os.fsencode("\n".join(job) + "\n"))
        pack = 'find . | "$0" --quiet --create --format=newc --owner=0:0 >../initramfs.cpio'
        run("sh", "-c", pack, program("cpio"), cwd=root)

    def _qemu_command(self, kernel: Path) -> list[str]:
        board, console = BOARDS[self.architecture]
        boot = f"console={console} quiet panic=-1 oops=panic mitigations=off no_timer_check"
        share = "security_model=none,multidevs=remap"
        # One emulation thread: with more, QEMU 7.2 can run code that the guest has just patched.
        options = f"""
            {board} -accel tcg,thread=single -smp {self.cpus} -m {self.memory_mib}
            -nodefaults -nic none -display none -no-reboot -serial file:console
            -initrd initramfs.cpio -device virtio-serial-pci
            -virtfs local,mount_tag=host,path=/,readonly=on,{share}
            -virtfs local,mount_tag=checkout,path=checkout,{share}
        """
        for port in ("stdout", "stderr", "status"):
            options += f" -chardev file,id={port},path={port}"
            options += f" -device virtserialport,chardev={port},name={port}"
        for name, device in DISKS.items():
            options += f" -drive if=none,id={name},file={name},format=raw,cache=unsafe"
            options += f" -device {device},drive={name},serial={name}"
        return [
            # QEMU must not outlive us, even after SIGKILL.
            *(program("setpriv"), "--pdeathsig", "KILL"),
            program(f"qemu-system-{MACHINES[self.architecture]}"),
            *options.split(),
            *("-kernel", str(kernel.resolve() / "vmlinuz")),
            *("-append", " ".join([boot, *self.kernel_arguments])),
        ]

    def _relay(self, command: list[str], scratch: Path) -> None:
        """Runs QEMU and copies output as it comes. Files, unlike pipes, never make it drop any."""
        # The link keeps the checkout's path, with its spaces and commas, out of QEMU's options.
        (scratch / "checkout").symlink_to(CHECKOUT)
        deadline = time.monotonic() + self.timeout
        with (
            open(scratch / "stdout", "w+b") as stdout,
            open(scratch / "stderr", "w+b") as stderr,
            open(scratch / "qemu", "wb") as log,
            subprocess.Popen(
                command, cwd=scratch, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            ) as qemu,
        ):
            try:
                while True:
                    ended = qemu.poll() is not None
                    for source, target in ((stdout, sys.stdout), (stderr, sys.stderr)):
                        shutil.copyfileobj(source, target.buffer)
                        target.flush()
                    if ended:
                        return
                    if time.monotonic() > deadline:
                        raise GuestTimeout(f"the guest timed out after {self.timeout:g} s", scratch)
                    time.sleep(0.05)
            finally:
                qemu.kill()


def copy_boot_modules(kernel: Path, root: Path) -> list[str]:
    """Copies what it takes to mount the host's files. Returns those not built into the kernel."""
    index = next(kernel.glob("lib/modules/*/modules.dep"))
    files, names = {index}, []
    for line in index.read_text().splitlines():
        paths = [index.parent / path for path in line.replace(":", "").split()]
        if paths[0].stem in BOOT_MODULES:
            files.update(paths)
            names.append(paths[0].stem)
    for file in files:
        copy = root / file.relative_to(kernel)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, copy)
    return sorted(names, key=BOOT_MODULES.index)


def write_disks(scratch: Path) -> None:
    for name in DISKS:
        with open(scratch / name, "wb") as disk:
            disk.truncate(DISK_BYTES)
        if name.endswith("_DIR"):
            # Lazy initialisation would issue I/O behind the command's back.
            eager = "lazy_itable_init=0,lazy_journal_init=0"
            run("mkfs.ext4", "-q", "-b", "4096", "-E", eager, scratch / name)
