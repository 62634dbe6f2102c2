"""Unpacks Debian packages of any suite and architecture into the user's cache.

apt does the fetching, in a private state directory, so signatures are checked and nothing is
installed on the machine.
"""

import fcntl
import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
# Debian's name for an architecture, and the kernel's.
MACHINES = {"amd64": "x86_64", "arm64": "aarch64"}


class Failure(Exception):
    """A problem that the user can act on, printed without a traceback."""


def program(name: str) -> str:
    """The path of a program, which may be in sbin while sbin is not on the user's PATH."""
    found = shutil.which(name) or shutil.which(name, path="/usr/sbin:/sbin")
    if not found:
        raise Failure(f"{name} is not installed: run scripts/setup test")
    return found


def run(name: str, *args: str | Path, cwd: Path | None = None) -> str:
    """Runs a program and returns its output, which is shown only if it fails."""
    done = subprocess.run(
        [program(name), *args], cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    if done.returncode:
        raise Failure(f"{name} failed:\n{done.stdout}{done.stderr}".rstrip())
    return done.stdout


def cached(name: str, recipe: object, fill: Callable[[Path], None]) -> Path:
    """A cache directory that `fill` writes once per recipe, however many processes ask."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "uringtop"
    entry = cache / f"{name}-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:8]}"
    if entry.exists():
        return entry
    cache.mkdir(parents=True, exist_ok=True)
    with open(cache / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not entry.exists():
            print(f"fetching {name} into {cache}", file=sys.stderr)
            partial = cache / f"{name}.partial"
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            fill(partial)
            partial.rename(entry)
    return entry


def mirror() -> str:
    """$DEBIAN_MIRROR, else the machine's own mirror, else (on Ubuntu) debootstrap's default."""
    if chosen := os.environ.get("DEBIAN_MIRROR"):
        return chosen
    known = run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian").split()
    if not known and (debootstrap := Path("/usr/sbin/debootstrap")).exists():
        known = re.findall(r'^DEF_MIRROR="(\S+/debian)"', debootstrap.read_text(), re.MULTILINE)
    if not known:
        raise Failure("apt knows no Debian mirror: run apt-get update, or set DEBIAN_MIRROR")
    return known[0]


class Archive:
    """The packages of one Debian suite, for one architecture. A context manager."""

    def __init__(self, suite: str, architecture: str) -> None:
        self.suite = suite
        self.architecture = architecture

    def __enter__(self) -> "Archive":
        if not KEYRING.exists():
            raise Failure(f"{KEYRING} is missing: install debian-archive-keyring")
        options = f"arch={self.architecture} signed-by={KEYRING} target=Packages"
        source = f"deb [{options}] {mirror()} {self.suite} main\n"
        self._scratch = tempfile.TemporaryDirectory(prefix="uringtop-apt-")
        self._state = state = Path(self._scratch.name)
        (state / "lists/partial").mkdir(parents=True)
        (state / "empty").mkdir()
        (state / "status").touch()
        (state / "sources.list").write_text(source)
        (state / "apt.conf").write_text(
            f"""
            Dir::Etc::SourceList "{state}/sources.list";
            Dir::Etc::SourceParts "{state}/empty";
            Dir::Etc::Preferences "{state}/status";
            Dir::Etc::PreferencesParts "{state}/empty";
            Dir::State::Lists "{state}/lists";
            Dir::State::status "{state}/status";
            Dir::State::extended_states "{state}/extended_states";
            Dir::Log "{state}";
            Dir::Cache "{state}";
            Dir::Cache::pkgcache "pkgcache.bin";
            APT::Default-Release "";
            APT::Architecture "{self.architecture}";
            Acquire::Retries "3";
            #clear APT::Architectures;
            APT::Architectures {{ "{self.architecture}"; }};
            #clear APT::Update::Post-Invoke;
            #clear APT::Update::Post-Invoke-Success;
            """
        )
        self._apt("apt-get", "update", "--error-on=any")
        return self

    def __exit__(self, *_: object) -> None:
        self._scratch.cleanup()

    def names(self, prefix: str) -> list[str]:
        return self._apt("apt-cache", "pkgnames", prefix).split()

    def dependencies(self, package: str) -> set[str]:
        """The package and all that installing it on an empty system would bring."""
        plan = self._apt("apt-get", "install", "--simulate", "--no-install-recommends", package)
        return set(re.findall(r"^Inst (\S+)", plan, re.MULTILINE))

    def unpack(self, packages: Iterable[str], root: Path) -> None:
        """Unpacks exactly these packages, without their dependencies."""
        self._apt("apt-get", "download", *packages)
        for package in self._state.glob("*.deb"):
            run("dpkg-deb", "--extract", package, root)
            package.unlink()

    def _apt(self, tool: str, *args: str) -> str:
        return run(tool, "-c", self._state / "apt.conf", *args, cwd=self._state)
