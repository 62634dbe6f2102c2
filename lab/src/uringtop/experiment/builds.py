"""Which build of each program a variant runs, so that a rebuilt one is not mixed with the old."""

import functools
import hashlib
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from uringtop.experiment.plan import Recipe

#: Code and settings that need not be executable. Other files are data, which a run may change.
_CODE = {".sh", ".py", ".js", ".mjs", ".rb", ".lua", ".jar", ".class", ".so", ".fio", ".conf"}
#: A quoted path, or a word up to what parts words, assignments and class paths.
_WORD = re.compile(r"""(?=["']([^"'\n]+)["'])|([^\s"'`;&|<>()=:,]+)""")
_CLASS_PATH = re.compile(r"(?:-cp|-classpath|--class-path|CLASSPATH)[\s=]+(\S+)")


@functools.cache
def _digest(path: Path, _changed_ns: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(path: Path) -> str:
    """By content, so a rebuild that changes nothing is no change."""
    return _digest(path, path.stat().st_ctime_ns) if os.access(path, os.R_OK) else ""


def _start(path: Path) -> bytes:
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return b""
    with path.open("rb") as file:
        return file.readline(100)


def _named(script: str, home: Path, data: Path) -> Iterator[Path]:
    def at(word: str) -> Path:
        return home / os.path.expanduser(os.path.expandvars(word)).replace("{data}", str(data))

    for word in map("".join, _WORD.findall(script)):
        for path in (at(word), Path(shutil.which(word) or "")):
            start = _start(path)
            if start and (path.suffix in _CODE or start.startswith((b"\x7fELF", b"#!"))):
                yield path
    for entries in _CLASS_PATH.findall(script):
        for entry in re.sub("[\"'*]", "", entries).split(":"):
            yield from at(entry).glob("**/*.class")
            yield from at(entry).glob("*.jar")


def of(recipe: Recipe, home: Path, data: Path) -> dict[str, str]:
    """The digest of each program that the commands name, or that their own shell scripts name."""
    found: dict[str, str] = {}
    scripts = [recipe.server, recipe.warmup, recipe.load]
    for script in scripts:
        for path in _named(script, home, data):
            if str(path) not in found:
                found[str(path)] = digest(path)
                is_shell = path.suffix == ".sh" or re.match(rb"#!.*sh\b", _start(path))
                if is_shell and path.is_relative_to(home):
                    scripts.append(path.read_text(errors="replace"))
    return found
