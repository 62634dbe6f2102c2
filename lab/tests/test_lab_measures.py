"""Operations, costs, sums over a service and the verdict, on recordings with known answers."""

import json
import math
import os
import subprocess
import sys
from pathlib import Path

import pytest
from lab_support import server, snapshot, uringtop_cli, write
from pytest import approx

import uringtop
from uringtop import InputError, measures
from uringtop.cli import main

EPOLL = {
    "model": "epoll",
    "completions": [],
    "syscalls": [
        {"name": "connect", "count": 1, "errors": 1, "would_block": 1, "empty": 0},
        {"name": "recvfrom", "count": 1001, "errors": 500, "would_block": 500, "empty": 1},
        {"name": "sendto", "count": 500},
        {"name": "epoll_wait", "count": 501},
    ],
}
RING = {
    "syscalls": [{"name": "io_uring_enter", "count": 501, "empty": 0}],
    "requests": [{"op": "send", "count": 301, "skip_cqe": 301}],
    "completions": [
        {"op": "connect", "path": "fast_poll", "count": 1, "empty": 0, "skip_failed": 0},
        {"op": "poll_add", "path": "fast_poll", "count": 500},
        {"op": "recv", "path": "fast_poll", "count": 501, "empty": 1},
        {"op": "send", "path": "inline", "count": 1, "errors": 1, "skip_failed": 1},
        {"op": "send_zc", "path": "inline", "count": 200},
        {"op": "send_zc", "path": "notification", "count": 200, "empty": 200},
    ],
}
NOPS = RING | {"requests": [{"op": "nop", "count": 700}], "completions": []}


def sampled(tables, **seconds):
    rows = [
        {"role": "app", "activity": name, "seconds": time, "samples": round(time * 1000)}
        for name, time in seconds.items()
    ]
    return server(
        **tables, activities=rows, cpu=[{"role": "app", "seconds": sum(seconds.values())}]
    )


def record(path, *processes, seconds=1, **fields):
    return write(path, [snapshot(second, *processes, **fields) for second in range(seconds)])


def test_a_change_is_worded_as_the_cli_words_it():
    definitions = json.loads(Path(measures.__file__).with_suffix(".json").read_text())
    for before, after, words in definitions["change"]["cases"]:
        assert measures.change(before, after) == words


@pytest.mark.parametrize(
    ("tables", "off", "per", "count"),
    [
        (EPOLL, "", "", 1001),
        (RING, "", "", 1001),
        (EPOLL, "", "sendto,send,send_zc", 500),
        (RING, "", "sendto,send,send_zc", 500),
        (RING, "", "sendto", 0),
        (NOPS, "", "", 700),
        (EPOLL | {"syscalls": []}, "syscalls", "", None),
        (RING | {"syscalls": []}, "syscalls", "", 1001),
        (RING | {"syscalls": [], "model": "mixed"}, "syscalls", "", None),
        (RING | {"syscalls": [], "model": "mixed"}, "syscalls", "recv", 500),
        (RING | {"completions": []}, "completions", "", None),
    ],
)
def test_operations_are_counted_as_the_cli_counts_them(tmp_path, tables, off, per, count):
    path = record(tmp_path / "a.zst", server(**tables), unavailable={off: "off"} if off else {})
    ours = uringtop.count_operations(uringtop.load(path), per)
    theirs = json.loads(uringtop_cli("explain", "--json", path, *[f"--per={per}"] * bool(per)))
    assert ours.count == theirs["runs"][0]["operations"] == count
    assert (ours.caveat or "")[1:] in json.dumps(theirs)
    if not count:
        with pytest.raises(InputError, match=ours.caveat):
            uringtop.cost_per_operation(uringtop.load(path), per)


def test_cpu_time_leaves_out_tracing(tmp_path):
    path = record(tmp_path / "a.zst", sampled(EPOLL, user=0.1, net_send=0.3, tracing=0.2))
    costs = uringtop.cost_per_operation(uringtop.load(path), "sendto")
    expected = {"cpu_us": 800, "cpu_us.app": 800, "activity_us": 800, "tracing_us": 400}
    expected |= {"activity_us.user": 200, "activity_us.net_send": 600}
    assert costs.filter(regex="^(cpu|activity|tracing)_us").to_dict() == approx(expected)


def test_a_recording_without_activities_has_none_and_not_zero(tmp_path):
    costs = uringtop.cost_per_second(uringtop.load(record(tmp_path / "a.zst", server())))
    assert costs["cpu_us"] == approx(500_000)
    assert math.isnan(costs["activity_us"]) and math.isnan(costs["tracing_us"])


@pytest.mark.parametrize("noted", [True, False])
def test_a_service_adds_the_peaks_of_the_living_only_and_never_an_age(tmp_path, noted):
    def process(pid, comm="postgres"):
        pool = {"name": "io_#", "threads": 2, "seconds": 0.1, "busiest_seconds": pid / 100}
        return server(
            pid,
            comm,
            ppid=pid - 1,
            started_ns=pid,
            service=(1 if comm == "postgres" else pid) * noted,
            exited=pid > 2,
            pools=[pool | {"event_loop": pid == 2}],
            pending=[{"op": "read", "path": "irq", "count": 1, "oldest_seconds": pid}],
        )

    processes = [*map(process, range(1, 6)), process(6, "sh")]
    run = uringtop.load(record(tmp_path / "a.zst", *processes, seconds=3))
    pools = run.total("pools", "service")
    assert pools.index.tolist() == [1, 6]
    assert pools.loc[1, ["threads", "event_loop"]].tolist() == [4, True]
    assert pools.loc[1, ["seconds", "busiest_seconds"]].tolist() == approx([1.5, 0.15])
    assert run.total("pending", "service").loc[1].tolist() == [2, 5]
    assert run.timeline("pending.oldest_seconds", "service")["1"].tolist() == [5] * 3
    assert run.timeline("pools.busiest_seconds")["all"].tolist() == approx([0.06] * 3)
    [row] = run.select(pid=1).percentiles("completions.latency", []).itertuples()
    assert run.timeline("completions.latency_p50")["all"].tolist() == [row.p50] * 3


@pytest.fixture
def twins(tmp_path, monkeypatch):
    """Equal but for tracing and 0.2 s of polls."""
    monkeypatch.chdir(tmp_path)
    epoll = sampled(EPOLL, user=0.1, net_send=0.3, tracing=0.4)
    ring = sampled(RING, user=0.1, net_send=0.3, uring_poll=0.2, tracing=0.1)
    paths = [tmp_path / "epoll.zst", tmp_path / "ring.zst"]
    return [record(paths[0], epoll, seconds=30), record(paths[1], ring, seconds=30)]


def test_the_verdict_is_the_clis_for_any_part_of_a_run(twins):
    runs = uringtop.load(twins)
    for part, options in ((runs, []), (runs.window(10, 20), ["--from=10", "--to=20"])):
        theirs = json.loads(uringtop_cli("explain", "--json", *twins, *options))
        assert uringtop.explain(part) == theirs
    assert "no difference" in uringtop.explain([runs[0], runs[0]])["summary"][0]


def test_the_verdict_keeps_the_note_on_lost_events_and_follows_a_selection(tmp_path):
    both = [sampled(EPOLL, user=0.2), sampled(RING, user=0.4) | {"pid": 8, "comm": "other"}]
    lossy = [snapshot(n, *both, lost={"table_full": 5}) for n in range(4)]
    path = write(tmp_path / os.fsdecode(b"\xff.zst"), lossy)
    run = uringtop.load(path)
    for part in (run.select(pid=8), uringtop.load(path, comm="other", summed=True)):
        answer = uringtop.explain([part], [1000])
        assert answer["runs"][0]["cost"]["seconds"] == approx(1.6e-3)
        assert any("Events were lost (20 in" in note for note in answer["notes"])
    write(path, lossy[:3])
    with pytest.raises(uringtop.InputError, match="has changed since it was loaded"):
        uringtop.explain([run])


def test_a_run_from_a_pipe_gets_its_verdict(twins):
    with subprocess.Popen(["cat", twins[0]], stdout=subprocess.PIPE) as cat:
        piped = uringtop.load(f"/dev/fd/{cat.stdout.fileno()}", "epoll")
    assert uringtop.explain([piped]) == uringtop.explain([uringtop.load(twins[0])])


def test_no_part_calls_the_gap_between_two_lone_runs_real(tmp_path):
    paths = [tmp_path / "early.zst", tmp_path / "late.zst"]
    for path, first, user in zip(paths, (0, 60), (0.5, 0.8), strict=True):
        write(path, [snapshot(first + n, sampled(EPOLL, user=user)) for n in range(4)])
    answer = uringtop.explain(uringtop.load(paths))
    assert answer["verdicts"][0]["direction"] == "same"
    assert any("uringtop compare" in note for note in answer["notes"])
    rows = uringtop_cli("diff", *paths).splitlines()
    assert {row.split()[-1] for row in rows if row.startswith(("CPU time ", "activ"))} <= {
        "noise",
        "change",
    }
    cpu = json.loads(uringtop_cli("diff", "--json", *paths))["costs"][0]
    assert (cpu["change"][1], cpu["told"][1]) == ("+60%", False)


def test_the_documented_modules_are_there_and_only_drawing_loads_matplotlib():
    program = (
        "import sys, uringtop as u; u.cost.side_by_side, u.compare.differences, u.spikes.find; "
        "assert 'matplotlib' not in sys.modules; u.plots.Figure, u.timeline.timeline"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_the_report_opens_with_the_verdict_and_splits_the_cpu_by_activity(twins):
    assert main(["report", *map(str, twins), "--to=20", "--per=sendto,send,send_zc"]) == 0
    page = Path("report.html").read_text().partition("<main>")[2]
    assert "ring costs 400 µs more CPU per operation than epoll" in page.partition("What diff")[0]
    assert "CPU time by activity" in page and "uring_poll" in page
    assert "no I/O model can gain more than" in page


def test_without_the_cli_the_report_says_why_it_has_no_verdict(twins, monkeypatch):
    monkeypatch.setenv("URINGTOP", "./absent")
    assert main(["report", *map(str, twins), "--to=2"]) == 0
    page = Path("report.html").read_text()
    assert "No verdict: cannot run ./absent" in page and "CPU time: 400 → 599 µs (+50%)" in page


def test_cost_divides_by_operations_on_request(twins, capsys):
    assert main(["cost", *map(str, twins), "--per=operation", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["ring"]["cpu_us"] == approx(600_000 / 1001)
    assert main(["cost", *map(str, twins), "--per=send", "--ops=1"]) == 2
    assert main(["cost", *map(str, twins), "--per=sned"]) == 1
