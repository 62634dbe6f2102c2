"""What an experiment consists of, once its file has been checked and its sweeps expanded."""

import re
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

#: `{name}`, unless it is the shell's `${name}`; `{{name}}` stands for the text `{name}`.
PLACEHOLDER = re.compile(r"\{(\{\w+\})\}|(?<!\$)\{([A-Za-z_]\w*)\}")
#: Placeholders that are known only when a run starts.
BUILT_IN = ("port", "data", "run")
RECORDING_FILE = "recording.jsonl.zst"


def fill(text: str, values: Mapping[str, str]) -> str:
    """Replaces the built-in placeholders, which are the only ones left in a Recipe."""
    return PLACEHOLDER.sub(lambda match: match[1] or values[match[2]], text)


def slug(name: str) -> str:
    """A name as a folder's name."""
    plain = re.sub(r"[^\w=+]+", "-", name).strip("-") or "all"
    return plain if len(plain) <= 60 else f"{plain[:50]}-{zlib.crc32(name.encode()):08x}"


@dataclass(frozen=True)
class Recipe:
    """How to run one variant in one case. The fields are the file's keys."""

    load: str
    server: str = ""
    ready: str = ""
    port: int = 0
    warmup: str = ""
    server_cpus: tuple[int, ...] = ()
    load_cpus: tuple[int, ...] = ()
    cache: str = ""
    files: tuple[str, ...] = ()
    result: str = "stdout"
    pattern: str = ""
    operations: float = 0
    operation: str = "request"
    same_output: bool = False
    probes: str = ""
    timeout: float = 600
    ready_timeout: float = 30
    pause: bool = True
    #: Only a label, so variants that differ in nothing else still run the same.
    step: str = field(default="", compare=False)


@dataclass(frozen=True)
class Case:
    """One point of the sweep. Its first variant is the baseline."""

    name: str
    variants: Mapping[str, Recipe]

    @property
    def folder(self) -> Path:
        return Path("runs", slug(self.name))

    @property
    def operation(self) -> str:
        return next(iter(self.variants.values())).operation


@dataclass(frozen=True)
class Trial:
    """One run, or one turn of a paired experiment."""

    case: str
    variant: str
    repeat: int
    traced: bool
    paired: bool = False

    @property
    def folder(self) -> Path:
        """Untraced turns are many and brief, so they share one."""
        run = f"{self.repeat}-{'traced' if self.traced else 'untraced'}"
        is_shared = self.paired and not self.traced
        return Path("runs", slug(self.case), slug(self.variant), "turns" if is_shared else run)

    @property
    def logs(self) -> Path:
        """The folder of its commands' output."""
        return self.folder.with_name("turns") if self.paired else self.folder

    def __str__(self) -> str:
        word = "round" if self.paired else "repeat"
        run = f"{word} {self.repeat}, {'traced' if self.traced else 'untraced'}"
        return ", ".join(filter(None, (self.case, self.variant, run)))


@dataclass(frozen=True)
class Pairing:
    """How a paired experiment's cases end, if not after `repeats` rounds. 0 is no such limit."""

    traced_rounds: int
    #: Half the width of the interval on CPU per operation, in percent.
    precision: float = 0
    #: Seconds of untraced rounds.
    time_limit: float = 0
    #: Whether to hold the servers to a share of a CPU in extra rounds, if the load saturates first.
    narrow: bool = False


@dataclass(frozen=True)
class Experiment:
    name: str
    question: str
    #: The folder of the file, where its commands run.
    home: Path
    setup: str
    repeats: int
    #: False where times mean nothing, as under emulation: then only counts are reported.
    timings: bool
    cases: tuple[Case, ...]
    #: What is odd about the file, but may be meant.
    warnings: tuple[str, ...] = ()
    #: None unless the variants take paired turns.
    pairing: Pairing | None = None

    def rounds(self, traced: bool) -> int:
        """The most that a variant takes of that kind."""
        if traced:
            return self.pairing.traced_rounds if self.pairing else self.repeats
        return self.repeats if self.timings else 0
