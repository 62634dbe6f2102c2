"""`uringtop record` on the real kernel: what it writes, and what survives when it is stopped."""

import json
import os
import signal
import subprocess

import pytest

from harness import URINGTOP, Background, Snapshot, Uringtop, need_root, run, workload

SECRET = "hunter2-do-not-record"


@pytest.fixture
def path(tmp_path):
    need_root()
    return tmp_path / "run.jsonl.zst"


@pytest.fixture
def sleeper():
    with Background("sleep", "600") as process:
        yield process


def lines_of(path, check=True):
    text = subprocess.run(["zstdcat", path], capture_output=True, check=check).stdout
    return [json.loads(line) for line in text.split(b"\n")[:-1]]


def intervals_in(*paths):
    return Snapshot.parse_lines(run("replay", "--json", *paths, status=None).stdout)


def test_report_equals_stat_of_the_same_run(path):
    # The target is stopped whenever a measurement starts or ends, so both see the same events.
    with Background(workload("known"), "timeout", "n=100", "hold=1") as known:
        known.wait_until(lambda: known.stderr.endswith("\n"), "the first stop")
        pid = int(known.stderr.split()[-1])
        with (
            Uringtop("stat", "--json", "-p", pid) as stat,
            Uringtop("record", "-o", path, "-i", "0.02", "-p", pid) as record,
        ):
            os.kill(pid, signal.SIGCONT)
            known.wait_until(lambda: known.stderr.count("holding") == 2, "the second stop")
            record.stop()
            direct = stat.snapshot().process(pid=pid)

    result = run("report", "--json", path)
    assert result.stderr == ""
    reported = Snapshot.parse(result.stdout).process(pid=pid)
    assert reported.total("completions", op="timeout") == 100
    for table, keys, column in [
        ("syscalls", ["name"], "count"),
        ("switches", ["role", "reason"], "count"),
        ("faults", ["role"], "minor"),
        ("waits", ["call"], "submitted"),
        ("completions", ["op", "path"], "errors"),
    ]:
        assert reported.by(table, *keys, column=column) == direct.by(table, *keys, column=column)


def test_zstdcat_gives_the_header_then_only_snapshots(path):
    cpu = max(os.sched_getaffinity(0))
    with Background("sleep", "600", preexec_fn=lambda: os.sched_setaffinity(0, {cpu})) as target:
        labels = ["--label", "engine=a=b", "--label", "note=\x1b[2J"]
        run("record", "-o", path, "-i", "0.01", "-n", "3", *labels, "-p", target.pid)
    header, *intervals = lines_of(path)
    assert (header["format"], header["version"]) == ("uringtop-recording", 1)
    assert header["labels"] == {"engine": "a=b", "note": "\\x1b[2J"}
    assert header["host"]["kernel"] == os.uname().release
    assert header["host"]["cpu"] and header["host"]["mitigations"]
    assert all("io_poll" in disk for name, disk in header["host"]["disks"].items() if disk)
    assert header["target"]["processes"] == [
        {"pid": target.pid, "comm": "sleep", "affinity": str(cpu)}
    ]
    assert header["probes"]["sched_switch"] is True
    assert [interval["schema"] for interval in intervals] == [1, 1, 1]


def test_secrets_are_recorded_only_when_asked_for(path):
    command = ["--", "sh", "-c", f"exit 7 # {SECRET}"]
    environment = os.environ | {"PASSWORD": SECRET}
    run("record", "-o", path, *command, env=environment, status=7)
    assert SECRET not in json.dumps(lines_of(path))

    asked = ["--force", "--with-cmdline", "--with-environment"]
    run("record", "-o", path, *asked, *command, env=environment, status=7)
    [process] = lines_of(path)[0]["target"]["processes"]
    assert process["cmdline"] == command[1:]
    assert f"PASSWORD={SECRET}" in process["environment"]
    assert path.stat().st_mode & 0o077 == 0


def test_a_refusal_runs_no_command_and_a_failure_loses_no_file(path, tmp_path):
    path.write_text("precious")
    result = run("record", "-o", path, "--", "touch", tmp_path / "ran", status=1)
    assert "--force" in result.stderr
    for output in (path, tmp_path / "new"):
        assert run("record", "-o", output, "--force", "--", "/no/such", status=None).returncode
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "precious")


@pytest.mark.parametrize(
    ("ending", "status", "finished"), [(signal.SIGTERM, 0, True), (signal.SIGKILL, -9, False)]
)
def test_earlier_intervals_open_after_a_signal(path, sleeper, ending, status, finished):
    with Uringtop("record", "-o", path, "-i", "0.02", "-p", sleeper.pid) as record:
        record.wait_until(lambda: len(intervals_in(path)) >= 3, "three intervals")
        before = intervals_in(path)
        record.stop(ending, status)
    assert intervals_in(path)[: len(before)] == before
    assert ("unfinished" not in run("report", path).stderr) == finished


def test_a_full_disk_stops_the_run_and_keeps_its_intervals(path, sleeper, tmp_path):
    small = tmp_path / "small"
    small.mkdir()
    script = """mount -t tmpfs -o size=4k none "$1" || exit
        "$2" record -o "$1/run" -i 0.01 -p "$3"; status=$?; cp "$1/run" "$4"; exit $status"""
    with Background(
        "unshare", "--mount", "sh", "-c", script, "sh", small, URINGTOP, sleeper.pid, path
    ) as shell:
        complaint = shell.wait(status=1).stderr
    assert "No space left" in complaint
    assert f"after {len(intervals_in(path))} intervals" in complaint
    assert "unfinished" in run("report", path).stderr


def test_rotated_files_stay_small_and_add_up(path, fio):
    run("record", "-o", path, "-i", "0.01", "--max-size", "4k", "--", *fio(size="4m"))
    files = sorted(path.parent.glob("run.*"))
    assert [lines_of(file)[0]["part"] for file in files] == list(range(1, len(files) + 1))
    for file in files:
        assert file.stat().st_size <= 4000 or len(lines_of(file)) == 2
    total = Snapshot.parse(run("report", "--json", *reversed(files)).stdout)
    assert total.process(comm="fio").total("completions", op="read") == 1024


def test_keep_bounds_the_number_of_files(path, sleeper):
    limits = ["--max-size", "1k", "--keep", "2"]
    run("record", "-o", path, "-i", "0.01", "-n", "6", *limits, "-p", sleeper.pid)
    names = sorted(file.name for file in path.parent.iterdir())
    assert names == ["run.000004.jsonl.zst", "run.000005.jsonl.zst", "run.jsonl.zst"]


def test_a_recording_on_standard_output_is_not_mixed_with_the_commands(path):
    with path.open("wb") as file:
        result = run("record", "-o", "-", "--", "echo", "hello", stdout=file)
    assert "hello" in result.stderr
    assert len(lines_of(path)) >= 2


@pytest.mark.parametrize(
    "mistake",
    [
        ["--label", "engine"],
        ["--label", "a=1", "--label", "a=2"],
        ["--max-size", "lots"],
        ["--max-size", "0"],
        ["--keep", "3"],
    ],
)
def test_a_mistake_is_a_usage_error(tmp_path, mistake):
    result = run("record", "-o", tmp_path / "run", *mistake, "--", "true", status=2)
    assert mistake[0] in result.stderr
    assert not list(tmp_path.iterdir())
