"""Where the programs under test are."""

import os
import shutil
from pathlib import Path

from .needs import unavailable

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
URINGTOP = Path(os.environ.get("URINGTOP", BUILD / "uringtop")).absolute()


def workload(name):
    """The program built from workloads/<name>."""
    path = BUILD / "workloads" / name
    assert path.exists(), f"{path} is missing: run make -C workloads"
    return path


def tool(name):
    """An outside program: the project's own copy, or else the system's."""
    folders = [str(BUILD / "tools" / "bin"), os.environ["PATH"], "/usr/sbin", "/sbin"]
    found = shutil.which(name, path=os.pathsep.join(folders))
    if not found:
        unavailable(f"{name} is not installed: run scripts/setup")
    return Path(found)
