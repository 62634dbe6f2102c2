"""Readers for what `trace` and `stacks` write. They check the structure as they read."""

import gzip
import json
import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from decimal import Decimal


@dataclass
class Slice:
    category: str
    name: str
    pid: int
    tid: int
    start: Decimal  # microseconds
    end: Decimal
    args: dict

    @property
    def duration(self):
        return self.end - self.start


class Trace:
    """Applies the rules by which a viewer drops events: slices on a track must nest, every begin
    needs its end, and both ends of an arrow need a slice around them."""

    def __init__(self, data):
        text = gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data
        document = json.loads(text, parse_float=Decimal)
        self.other = document["otherData"]
        self.slices, self.marks, self.threads, self.processes = [], [], {}, {}
        self._begun, self._arrow_ends = {}, defaultdict(dict)
        for event in document["traceEvents"]:
            self._read(event)
        assert not self._begun
        self.tracks = defaultdict(list)
        for piece in self.slices:
            assert 0 <= piece.start <= piece.end
            if piece.category not in ("request", "pending", "reply"):
                assert piece.tid in self.threads
                self.tracks[piece.tid].append(piece)
        for track in self.tracks.values():
            track.sort(key=lambda piece: (piece.start, -piece.end))
            assert_nested(track)
        assert all(ends["s"]["ts"] <= ends["f"]["ts"] for ends in self._arrow_ends.values())
        written = Counter(piece.category for piece in self.slices)
        categories = {"requests": "request", "syscalls": "syscall", "wakeups": "wake"}
        categories["replies"] = "reply"
        for count, total in self.other["written"].items():
            assert written[categories.get(count, count)] == total

    @classmethod
    def read(cls, path):
        data = path.read_bytes()
        assert data.startswith(b"\x1f\x8b") == (path.suffix == ".gz")
        return cls(data)

    def _read(self, event):
        phase, args = event["ph"], event.get("args", {})
        where = (event["cat"], event["name"], event["pid"], event["tid"])
        if phase == "M" and event["name"] == "thread_name":
            self.threads[event["tid"]] = args["name"]
        elif phase == "M":
            self.processes[event["pid"]] = args["name"]
        elif phase == "X":
            self.slices.append(Slice(*where, event["ts"], event["ts"] + event["dur"], args))
        elif phase == "b":
            assert self._begun.setdefault((where, event["id"]), event) is event
        elif phase == "e":
            begin = self._begun.pop((where, event["id"]))
            self.slices.append(Slice(*where, begin["ts"], event["ts"], begin["args"]))
        elif phase in "sf":
            assert self._arrow_ends[event["id"]].setdefault(phase, event) is event
        else:
            assert phase == "i"
            self.marks.append(event)

    def of(self, category, name=None):
        return [s for s in self.slices if s.category == category and name in (None, s.name)]

    def arrows(self):
        """How many lead from one slice to another, each given as "track's name: slice's name"."""

        def bound(end):
            around = [s for s in self.tracks[end["tid"]] if s.start <= end["ts"] < s.end]
            return f"{self.threads[end['tid']]}: {around[-1].name if around else None}"

        return Counter((bound(ends["s"]), bound(ends["f"])) for ends in self._arrow_ends.values())


def assert_nested(track):
    around = []
    for piece in track:
        while around and around[-1].end <= piece.start:
            around.pop()
        assert not around or piece.end <= around[-1].end, f"{piece} overlaps {around[-1]}"
        around.append(piece)


class Stacks:
    """Folded text."""

    def __init__(self, text):
        lines = (line.rsplit(" ", 1) for line in text.splitlines())
        self.weights = {stack: int(weight) for stack, weight in lines}
        assert len(self.weights) == len(text.splitlines())
        for stack, weight in self.weights.items():
            assert weight > 0
            assert stack.split(";")[0] in ("app", "worker", "sqpoll")
            # A stack that could not be unwound past its first frame has no anchor.
            is_in_probe = re.search(r"\[k\];_*bpf_(prog|trace|get)[^;]*$", stack)
            assert re.search(";(tracing|bpf);", stack) or not is_in_probe, stack

    def total(self, root="", *frames):
        """The weight of the stacks that begin with `root` and hold all these pieces of text."""
        return sum(
            weight
            for stack, weight in self.weights.items()
            if stack.startswith(root) and all(frame in stack for frame in frames)
        )
