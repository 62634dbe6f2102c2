"""Functions and whole stacks, of a program without frame pointers whose every cost is known."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from drilling import Stacks
from harness import Uringtop, Valkey, need_root, run, stat, workload

# About 0.1 s for each, which is 100 samples.
BUSY = ("100", "parse_request=1000", "clear_buffer=200", "read_zeros=150", "touch_for_reader=800")
PARSING = ("100", "parse_request=1000")
TOUCHING = ("3", "touch_for_reader=100", "touch_for_writer=30")


@pytest.fixture
def calls():
    need_root()
    return workload("calls")


def functions(*arguments):
    """The rows of every process, the largest first."""
    rows = stat(*arguments).together().rows("functions")
    return sorted(rows, key=lambda row: -row["seconds"])


def stacks(tmp_path, *arguments):
    path = tmp_path / "stacks.txt"
    run("stacks", "-o", path, *arguments)
    return Stacks(path.read_text())


def objcopy(*arguments):
    subprocess.run(["objcopy", *arguments], check=True)


def test_library_and_kernel_time_lead_back_to_the_caller(calls):
    found = {(row["name"], row["callee"], row["activity"]) for row in functions("--", calls, *BUSY)}
    assert {("parse_request", "", "user"), ("touch_pages", "", "memory")} <= found
    assert any(name == "read_zeros" and "read" in callee for name, callee, _ in found)
    assert any(name == "clear_buffer" and callee and to == "user" for name, callee, to in found)


def test_a_stripped_function_is_its_file_and_the_offset_of_its_start(calls, tmp_path):
    # Its neighbours keep their names.
    objcopy("--strip-symbol=parse_request", calls, tmp_path / "bare")
    symbols = subprocess.check_output(["nm", calls], text=True)
    start = int(re.search(r"(\w+) t parse_request$", symbols, re.MULTILINE)[1], 16)
    assert functions("--", tmp_path / "bare", *PARSING)[0]["name"] == f"bare+{start:#x}"


@pytest.mark.parametrize("debug", ["its own", "another build's", "a FIFO", "huge and empty"])
def test_only_its_own_debug_file_gives_names(calls, tmp_path, debug):
    bare, symbols = tmp_path / "bare", tmp_path / "bare.debug"
    objcopy("--only-keep-debug", calls, symbols)
    objcopy("--strip-all", f"--add-gnu-debuglink={symbols}", calls, bare)
    if debug == "another build's":
        objcopy("--only-keep-debug", workload("known"), symbols)
    elif debug == "a FIFO":
        symbols.unlink()
        os.mkfifo(symbols)
    elif debug == "huge and empty":
        symbols.write_bytes(b"")
        os.truncate(symbols, 1 << 40)
    expected = "parse_request" if debug == "its own" else r"bare\+0x[0-9a-f]+"
    assert re.fullmatch(expected, functions("--", bare, *PARSING)[0]["name"])


def test_a_program_whose_sections_are_corrupt_still_has_offsets(calls, tmp_path):
    program = Path(shutil.copy(calls, tmp_path / "corrupt"))
    content = program.read_bytes()
    section_headers = int.from_bytes(content[0x28:0x30], "little")
    program.write_bytes(content[:section_headers].ljust(len(content), b"\xff"))
    assert functions("--", program, *PARSING)[0]["name"].startswith("corrupt+0x")


def test_a_name_is_demangled(calls, tmp_path):
    objcopy("--redefine-sym=parse_request=_ZN2db6Parser5parseEl", calls, tmp_path / "cpp")
    assert functions("--", tmp_path / "cpp", *PARSING)[0]["name"] == "db::Parser::parse"


def test_a_recording_explains_without_its_program(calls, tmp_path):
    program = Path(shutil.copy(calls, tmp_path / "gone"))
    paths = [tmp_path / "before.jsonl.zst", tmp_path / "after.jsonl.zst"]
    for path, plant in zip(paths, ([], ["rehash_table=5000"]), strict=True):
        run("record", "-o", path, "--", program, *PARSING, "read_zeros=150", *plant)
    program.unlink()
    answer = json.loads(run("explain", "--json", "--ops", "100", *paths).stdout)
    planted = answer["runs"][1]
    assert (
        answer["function_changes"][0]["name"] == planted["functions"][0]["name"] == "rehash_table"
    )
    assert answer["function_changes"][0]["low"] > 0
    assert sum(one["seconds"] for one in planted["functions"]) == pytest.approx(
        planted["activities"]["user"]
    )
    assert planted["call_sites"][0]["name"] == "read_zeros"
    assert "rehash_table" in run("explain", "--ops", "100", *paths).stdout


def test_callers_that_only_a_return_address_tells_apart(calls, tmp_path):
    faults = stacks(tmp_path, "--faults", "--", calls, *TOUCHING)
    for caller, pages in (("touch_for_reader", 300), ("touch_for_writer", 90)):
        assert pages <= faults.total("", f";main;take_rounds;{caller};touch_pages") <= pages + 3


def test_a_blocking_call_and_cpu_samples_reach_main(calls, tmp_path):
    sleeps = stacks(tmp_path, "--reason", "sleep", "--", calls, "5", "wait_a_moment=50000")
    assert 0 < sleeps.total() == sleeps.total("", ";main;take_rounds;wait_a_moment;")
    cpu = stacks(tmp_path, "--cpu", "--", calls, *PARSING)
    assert 0 < cpu.total("", "parse_request") == cpu.total("", ";main;take_rounds;parse_request")


def test_frame_pointers_alone_stop_short(calls, tmp_path):
    faults = stacks(tmp_path, "--faults", "--frame-pointers", "--", calls, *TOUCHING)
    assert faults.total("", "touch_pages") >= 390 and faults.total("", "touch_for_") == 0


def test_two_runs_are_compared_for_each_request(calls, tmp_path):
    before, after = tmp_path / "before.pprof", tmp_path / "after.txt"
    run("stacks", "--faults", "-o", before, "--", calls, "10", "touch_for_reader=100")
    run("stacks", "--faults", "-o", after, "--", calls, "20", *TOUCHING[1:])
    both = ("stacks", "--diff", before, after)
    assert "--ops N,M" in run(*both, "-o", "-", status=2).stderr
    lines = run(*both, "--ops", "10,20", "-o", "-").stdout
    for caller, expected in (("reader", [100, 100]), ("writer", [0, 30])):
        weights = re.search(rf"touch_for_{caller};touch_pages (\d+) (\d+)", lines).groups()
        assert [round(int(weight) / 1e6) for weight in weights] == expected
    run(*both, "--ops", "10,20", "-o", tmp_path / "diff.svg")
    frames = ElementTree.parse(tmp_path / "diff.svg").iter("{http://www.w3.org/2000/svg}title")
    assert any(re.match(r"touch_pages \(30,.*; \+", frame.text) for frame in frames)


def test_a_server_s_profile_counts_its_own_requests(tmp_path):
    paths = [tmp_path / "few.pb.gz", tmp_path / "many.pprof"]
    with Valkey(tmp_path) as server:
        for path, requests in zip(paths, (200, 2000), strict=True):
            with Uringtop("stacks", "-o", path, "-p", server.pid) as top:
                server.benchmark("-t", "get", "-c", "1", "-n", requests)
                top.stop()
    assert "a request" in run("stacks", "--diff", *paths, "-o", "-").stderr


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "no stacks"), (b"<svg>", "line 1 is not a stack"), (b"\x1f\x8bbroken", "cannot read")],
)
def test_a_file_that_is_not_stacks_is_refused(tmp_path, content, message):
    path, output = tmp_path / "stacks", tmp_path / "diff.svg"
    path.write_bytes(content)
    result = run("stacks", "--diff", path, path, "--ops", "1", "-o", output, status=None)
    assert result.returncode != 0 and message in result.stderr and not output.exists()
