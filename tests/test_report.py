"""`report` and `replay` on a committed recording. None of this needs privileges.

recordings/v1.jsonl.zst is a real run in format version 1, which every release must open whole:
scenarios of workloads/known in a 6.12 guest, chosen so that every table has rows. Never make it
again; add another file for another version.
"""

import json
import os
import shutil
import subprocess

import pytest

from harness import ROOT, URINGTOP, Snapshot, run

pytestmark = pytest.mark.xdist_group("report")
V1 = ROOT / "tests/recordings/v1.jsonl.zst"


@pytest.fixture(scope="module")
def text():
    return subprocess.run(["zstdcat", V1], capture_output=True, check=True).stdout.decode()


@pytest.fixture(scope="module")
def intervals(text):
    return Snapshot.parse_lines(text)[1:]


def report(*arguments, **options):
    return Snapshot.parse(run("report", "--json", *arguments, **options).stdout)


def assert_holds(later, original, where="interval"):
    """Later releases may add fields, but must keep each of the original's."""
    if isinstance(original, dict):
        for name, value in original.items():
            assert_holds(later[name], value, f"{where}.{name}")
    elif isinstance(original, list):
        for later_item, item in zip(later, original, strict=True):
            assert_holds(later_item, item, where)
    else:
        assert later == original, where


def test_version_1_opens_whole(intervals):
    result = run("replay", "--json", V1)
    assert_holds(Snapshot.parse_lines(result.stdout), intervals)
    assert result.stderr == ""


def test_version_1_gives_the_workloads_known_answers():
    total = report(V1)
    first, second = total.processes(comm="known")[:2]
    assert first.by("completions", "op", "path") == {("nop", "inline"): 5000}
    assert second.by("completions", "op", "path") == {("nop", "worker"): 300}
    assert total.together().total("completions", "bytes", op="read", path="irq") == 200 * 4096
    assert total.together().total("completions", path="iopoll") == 100
    assert total.together().by("refusals", "errno") == {"EINVAL": 10}


def test_the_report_is_the_sum_of_the_intervals(intervals):
    total = report(V1)
    assert total["start_ns"] == intervals[0]["start_ns"]
    assert total["seconds"] == pytest.approx(sum(interval["seconds"] for interval in intervals))
    for table in ("switches", "wakeups", "syscalls", "completions"):
        parts = [interval.together().total(table) for interval in intervals]
        assert total.together().total(table) == sum(parts) > 0


def test_findings_are_those_of_the_sum(intervals, tmp_path):
    stale = {"id": "stale", "severity": "critical", "pid": 1}
    stale |= {"summary": "", "evidence": {}, "advice": ""}
    path = tmp_path / "edited.jsonl"
    path.write_text("".join(json.dumps(one | {"findings": [stale]}) + "\n" for one in intervals))
    assert report(path)["findings"] == report(V1)["findings"] != []
    assert "--fail-on tripped" in run("report", V1, "--fail-on", "info", status=3).stderr


def test_a_window_selects_whole_intervals(intervals):
    starts = [(one["start_ns"] - intervals[0]["start_ns"]) / 1e9 for one in intervals]
    window = ["--from", starts[1], "--to", starts[3]]
    assert_holds(Snapshot.parse_lines(run("replay", "--json", V1, *window).stdout), intervals[1:3])
    assert report(V1, *window)["start_ns"] == intervals[1]["start_ns"]
    assert report(V1, "--from", -intervals[-1]["seconds"])["start_ns"] == intervals[-1]["start_ns"]
    assert "the run lasts" in run("report", V1, "--from", "1h", status=1).stderr
    assert "--from" in run("report", V1, "--from", "2", "--to", "1", status=2).stderr


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_lines_saved_from_json_give_the_same_report(text, tmp_path, encoding):
    path = tmp_path / "saved.jsonl"
    path.write_text(text.partition("\n")[2], encoding=encoding, newline="\r\n")
    assert run("report", path).stdout == run("report", V1).stdout


def test_a_pipe_is_read_like_a_file():
    with subprocess.Popen(["cat", V1], stdout=subprocess.PIPE) as cat:
        assert report("-", stdin=cat.stdout) == report(V1)


def test_a_cut_file_opens_with_a_note(intervals, tmp_path):
    path = tmp_path / "cut.jsonl.zst"
    path.write_bytes(V1.read_bytes()[:-20])
    result = run("replay", "--json", path)
    assert_holds(Snapshot.parse_lines(result.stdout), intervals[:-1])
    assert "unfinished" in result.stderr


@pytest.mark.parametrize("command", [["report"], ["replay"], ["diff", V1]])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no whole interval"),
        (b"\x7fELF\x02\x01\x01\0\xff\n\0", "not a recording"),
        (b'{"format": "uringtop-recording", "version": 2}\n', "upgrade uringtop"),
    ],
)
def test_other_files_are_refused_by_name(tmp_path, command, content, cause):
    path = tmp_path / "other"
    path.write_bytes(content)
    result = run(*command, path, status=1)
    assert str(path) in result.stderr and cause in result.stderr
    assert result.stdout == ""


def test_an_endless_line_is_refused_in_bounded_memory():
    result = run("report", "/dev/zero", status=1, prefix=["prlimit", f"--data={256 << 20}"])
    assert "limit of 64 MiB" in result.stderr


def test_the_output_never_replaces_the_recording(tmp_path):
    copy = shutil.copy(V1, tmp_path)
    assert "would overwrite" in run("report", copy, "-o", copy, status=1).stderr
    assert report(copy) == report(V1)


@pytest.mark.parametrize("command", [["report", V1], ["replay", V1], ["diff", V1, V1]])
def test_reading_needs_no_capability(command):
    # Root keeps its uid, so that it can still reach a checkout below a private home.
    drop = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
    result = subprocess.run([*drop, URINGTOP, *command], capture_output=True, check=True)
    assert b"inline" in result.stdout
