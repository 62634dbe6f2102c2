"""The kernels that scripts/vm boots, and the few programs that every guest needs."""

import re
import shutil
from pathlib import Path
from typing import NamedTuple

from debian_archive import Archive, Failure, cached, run


class Kernel(NamedTuple):
    series: str
    suite: str
    architecture: str


KERNELS = {
    "5.10": Kernel("5.10", "bullseye", "amd64"),
    "6.1": Kernel("6.1", "bookworm", "amd64"),
    "6.12": Kernel("6.12", "trixie", "amd64"),
    "6.12-rt": Kernel("6.12", "trixie", "amd64"),
    "6.18": Kernel("6.18", "trixie-backports", "amd64"),
    "7.3": Kernel("7.3", "trixie-backports", "amd64"),
    "arm64-6.1": Kernel("6.1", "bookworm", "arm64"),
}

# Storage, what it depends on, and sock_diag. The other modules are nine tenths of a kernel package.
MODULES = re.compile(
    r"(arch/\w+/(crypto|lib)|block|crypto|lib|security|net/(9p|core|ipv4/(inet|tcp)_diag)"
    r"|drivers/(block|char/virtio_console|dax|md|nvme|virtio)"
    r"|fs/(9p|btrfs|configfs|ext4|fscache|fuse|jbd2|mbcache|netfs|overlayfs|xfs))[/.]"
)

# Debian 12's mkfs.xfs makes filesystems that every kernel above can mount.
TOOLS = (
    *("busybox-static", "dmsetup", "xfsprogs", "libblkid1", "libc6", "libdevmapper1.02.1"),
    *("libinih1", "libpcre2-8-0", "libselinux1", "libudev1", "liburcu8", "libuuid1"),
)


def kernel_files(name: str) -> Path:
    """A directory with `vmlinuz` and `lib/modules/RELEASE`."""
    kernel = KERNELS[name]

    def fill(root: Path) -> None:
        unpacked = root / "unpacked"
        with Archive(kernel.suite, kernel.architecture) as archive:
            release, packages = newest_release(name, archive.names("linux-"))
            archive.unpack(packages, unpacked)
        image = next(path for path in unpacked.rglob("vmlinuz*") if not path.is_symlink())
        image.rename(root / "vmlinuz")
        modules = root / "lib/modules" / release
        keep_modules(next(unpacked.glob(f"**/lib/modules/{release}")), modules)
        shutil.rmtree(unpacked)
        run("depmod", "--basedir", root, release)

    return cached(f"linux-{name}", (kernel, MODULES.pattern), fill)


def newest_release(name: str, names: list[str]) -> tuple[str, list[str]]:
    """The latest release of a series that is there in full, and the packages that hold it."""
    kernel, flavour = KERNELS[name], "-rt" if name.endswith("-rt") else ""
    wanted = rf"{re.escape(kernel.series)}\.\d+[-+][\w.]+{flavour}-{kernel.architecture}"
    pattern = f"linux-(?:image|binary)-({wanted})"
    releases = {match[1] for each in names if (match := re.fullmatch(pattern, each))}
    for release in sorted(releases, key=lambda text: [*map(int, re.findall(r"\d+", text))])[::-1]:
        # From 7.2 on, Debian ships the image and the modules apart.
        for parts in (["binary", "modules"], ["binary", "image"], ["image"]):
            packages = [f"linux-{part}-{release}" for part in parts]
            if set(packages) <= set(names):
                return release, packages
    raise Failure(f"Debian's {kernel.suite} has no Linux {kernel.series} on this mirror")


def keep_modules(source: Path, target: Path) -> None:
    """Moves the wanted modules over and decompresses them, which is slow in an emulated CPU."""
    for module in list(source.glob("kernel/**/*.ko*")):
        relative = module.relative_to(source)
        if MODULES.match(str(relative.relative_to("kernel"))):
            (target / relative).parent.mkdir(parents=True, exist_ok=True)
            module.rename(target / relative)
    for index in source.glob("modules.*"):
        index.rename(target / index.name)
    if compressed := list(target.rglob("*.ko.xz")):
        run("xz", "--decompress", *compressed)


def tool_files(architecture: str) -> Path:
    """A root directory with busybox, dmsetup, mkfs.xfs and their libraries."""

    def fill(root: Path) -> None:
        with Archive("bookworm", architecture) as archive:
            archive.unpack(TOOLS, root)

    return cached(f"guest-tools-{architecture}", TOOLS, fill)
