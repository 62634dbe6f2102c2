"""One corpus of damaged and unusual files, with one answer each, for both readers."""

import bz2
import codecs
import gzip
import io
import json
import lzma
import os
import random
import re
import subprocess
import tarfile

import pytest
import zstandard
from lab_support import START_NS, header, server, snapshot

import uringtop


def line(value):
    """As the recorder writes it, which is what lets a reader skip a line unparsed."""
    return json.dumps(value, separators=(",", ":")).encode() + b"\n"


def interval(second, **fields):
    """Each makes twice the calls of the one before, so a sum tells which were added."""
    calls = [{"name": "read", "count": 1 << second}]
    return line(snapshot(second, server(syscalls=calls) | fields))


def recorded(lines, finish=True):
    stream = zstandard.ZstdCompressor(write_checksum=True).compressobj()
    blocks = (stream.compress(it) + stream.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK) for it in lines)
    return b"".join(blocks) + (stream.flush() if finish else b"")


def archived(content):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        entry = tarfile.TarInfo("run")
        entry.size = len(content)
        archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


HEADER = line(header())
LINES = [HEADER, *map(interval, range(4))]
TEXT, ZSTD, OPEN = b"".join(LINES), recorded(LINES), recorded(LINES, finish=False)
BARE = b"".join(LINES[1:])
LATER = [line(header(start_ns=START_NS + 10**10)), interval(10)]
INDENTED = "".join(json.dumps(json.loads(it), indent=2) + "\n" for it in LINES).encode()
NEWER = {
    "model": "rdma",
    "switches": [{"role": "app", "reason": "teleport", "count": 1, "heat": 3}],
    "cpu": [{"role": "helper", "seconds": 1}],
    "futures": [{"count": 1}],
}
WHOLE, UNFINISHED = (15, True), (15, False)

#: The calls that must be counted and whether the run is finished, or else the refusal.
CORPUS = {
    "zstd": (ZSTD, WHOLE),
    "plain": (TEXT, WHOLE),
    "no header": (BARE, WHOLE),
    "no last newline": (TEXT[:-1], WHOLE),
    "CRLF and a BOM": (codecs.BOM_UTF8 + TEXT.replace(b"\n", b"\r\n"), WHOLE),
    "UTF-16": (TEXT.decode().encode("utf-16"), WHOLE),
    "indented": (INDENTED, WHOLE),
    "messages": (b"nohup: ignoring input\n" + BARE + b"\nuringtop: done\n", WHOLE),
    "gzipped text": (gzip.compress(TEXT), WHOLE),
    "gzipped recording": (gzip.compress(ZSTD), WHOLE),
    "a frame for each line": (b"".join(map(zstandard.compress, LINES)), WHOLE),
    "a skippable frame": (b"\x50\x2a\x4d\x18\x01\0\0\0x" + ZSTD, WHOLE),
    "newer keys and tables": (b"".join(LINES[:-1]) + interval(3, **NEWER), WHOLE),
    "zeros after the frame": (ZSTD + bytes(4096), WHOLE),
    "joined in order": (ZSTD + recorded(LATER), (15 + 1024, True)),
    "a clock set back": (HEADER + interval(3) + interval(1), (10, True)),
    "killed": (OPEN, UNFINISHED),
    "crashed": (OPEN + bytes(100_000), UNFINISHED),
    "crashed in a block": (OPEN[:-9] + bytes(4096), (7, False)),
    "crashed text": (TEXT + bytes(4096), UNFINISHED),
    "crashed in a line": (TEXT[:-30] + bytes(4096), (7, False)),
    "cut line": (TEXT[:-30], (7, False)),
    "cut indented text": (INDENTED[: INDENTED.rindex(b"\n", 0, -30) + 1], (7, False)),
    "a stray comma in the last line": (TEXT[:-2] + b",}\n", "line 5 is not a Snapshot"),
    "cut gzip": (gzip.compress(TEXT)[:-4], UNFINISHED),
    "joined to itself": (ZSTD + ZSTD, "joined to itself"),
    "text joined to itself": (BARE + BARE, "joined to itself"),
    "a line twice": (TEXT + LINES[-1], "repeats an earlier interval"),
    "joined out of order": (recorded(LATER) + ZSTD, "goes back in time"),
    "cut and then joined": (OPEN[:-9] + ZSTD, "damaged|not a Snapshot"),
    "a cut line in the middle": (TEXT[:-30] + b"\n" + interval(9), "line 5 is not a Snapshot"),
    "a field twice": (interval(0, **NEWER).replace(b'"heat"', b'"count"'), "duplicate field"),
    "a broken name": (interval(0).replace(b"wakeups", b"wake\xffups"), "not a Snapshot"),
    "zeros in the middle": (TEXT + bytes(500) + interval(9), "line 6 is not a Snapshot"),
    "a wrong checksum": (ZSTD[:-1] + bytes([ZSTD[-1] ^ 1 or 2]), "damaged"),
    "xz": (lzma.compress(TEXT), "unpack it first .* xz"),
    "bzip2": (bz2.compress(TEXT), "unpack it first .* bzip2"),
    "tar": (gzip.compress(archived(ZSTD)), "unpack it first .* tar"),
    "empty": (b"", "holds no (whole )?interval"),
    "only zeros": (bytes(4096), "holds no (whole )?interval"),
    "only a header": (HEADER, "holds no (whole )?interval"),
    "a newer version": (line(header(version=2)) + BARE, "version 2, newer .* upgrade"),
    "a newer schema": (line(snapshot(0, schema=2)), " 2, newer .* upgrade"),
    "a header without a version": (line({"format": "uringtop-recording"}) + BARE, "version"),
    "a negative count": (interval(0, faults=[{"role": "app", "minor": -1}]), "not a Snapshot"),
    "another tool's JSON": (b'{"fio version": "3.41"}\n', "not a recording"),
    "CSV": (b"test,rps\n", "not a recording"),
}


def by_python(path, **choice):
    try:
        run = uringtop.load(path, **choice)
    except uringtop.InputError as error:
        return str(error)
    return int(run["syscalls"]["count"].sum()), run.finished


def by_rust(path, *flags):
    command = [os.environ["URINGTOP"], "report", "--json", path, *flags]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode in (0, 1), done.stderr
    if done.returncode:
        return done.stderr
    processes = json.loads(done.stdout)["processes"]
    calls = sum(row["count"] for process in processes for row in process["syscalls"])
    return calls, "unfinished" not in done.stderr


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run"


@pytest.mark.parametrize("read", [by_python, by_rust])
@pytest.mark.parametrize("name", CORPUS)
def test_each_file_has_one_answer(path, name, read):
    content, expected = CORPUS[name]
    path.write_bytes(content)
    if isinstance(expected, str):
        assert re.search(expected, str(read(path)))
    else:
        assert read(path) == expected


def cut(data, chance):
    return data[: chance.randrange(len(data))] + bytes(chance.choice([0, 0, 3, 4096]))


def flip(data, chance):
    at = chance.randrange(len(data))
    return data[:at] + bytes([data[at] ^ 1 << chance.randrange(8)]) + data[at + 1 :]


def repeat(data, chance):
    start, end = sorted(chance.sample(range(len(data)), 2))
    return data[:end] + data[start:]


def splice(data, chance):
    start, end = sorted(chance.sample(range(len(data)), 2))
    return data[:start] + data[end:]


@pytest.mark.parametrize("damage", [cut, flip, repeat, splice])
@pytest.mark.parametrize("data", [TEXT, ZSTD], ids=["plain", "zstd"])
def test_the_readers_agree_on_any_damage(path, damage, data):
    for seed in range(20):
        path.write_bytes(damage(data, random.Random(seed)))
        python, rust = by_python(path), by_rust(path)
        if isinstance(python, str):
            assert isinstance(rust, str), (seed, python, rust)
            continue
        assert python == rust, seed
        # Only a checksum can show that a digit has changed.
        if damage is cut or data is ZSTD and python[1]:
            assert python[0] in (1, 3, 7, 15), seed


@pytest.mark.parametrize("fault", [b"garbage\n", LINES[1]], ids=["garbage", "repeat"])
def test_a_window_ends_the_reading_before_a_fault(path, fault):
    path.write_bytes(TEXT + fault + interval(9))
    assert by_python(path, start=1, end=3) == by_rust(path, "--from=1", "--to=3") == (6, True)


def test_a_result_longer_than_other_lines_may_be_is_read(path):
    path.write_bytes(line(snapshot(0, padding="x" * (72 << 20))))
    assert by_python(path) == by_rust(path) == (2000, True)
