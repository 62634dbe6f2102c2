"""Cost per request, spikes, and the `uringtop-lab` commands."""

import csv
import json
import math
import re

import pandas as pd
import pyarrow.parquet as pq
import pytest
from lab_support import BENCHMARKS, START_NS, histogram, server, snapshot, steady, write

import uringtop
from uringtop import InputError, Result, cost, spikes
from uringtop.analysis import export
from uringtop.cli import main
from uringtop.timeline import timeline


@pytest.fixture(autouse=True)
def in_a_folder_with_two_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    steady(tmp_path / "ring.jsonl.zst", labels={"depth": "8"}, host={"governor": "performance"})
    epoll = server(
        model="epoll",
        syscalls=[{"name": "read", "count": 6000}, {"name": "write", "count": 2000}],
        completions=[],
        wakeups=[],
    )
    unavailable = {"wakeups": "no probe", "faults.major": "no probe"}
    snapshots = [snapshot(second, epoll, unavailable=unavailable) for second in range(4)]
    write(tmp_path / "epoll.jsonl.zst", snapshots, host={"governor": "powersave"})


RUNS = ["epoll.jsonl.zst", "ring.jsonl.zst"]


def test_cost_per_request():
    costs = uringtop.cost_per_request(uringtop.load("ring.jsonl.zst"), 4000)
    expected = {"cpu_us": 500, "cpu_us.worker": 100, "syscalls": 2, "syscalls.write": 0.5}
    expected |= {"switches.uring_wait": 0.1, "wakeups.irq": 0.1, "faults": 0.01, "punts": 0}
    assert costs[list(expected)].to_dict() == pytest.approx(expected)


def test_an_absent_part_is_zero_only_if_it_was_measured():
    costs = cost.side_by_side(
        {run.name: uringtop.cost_per_second(run) for run in uringtop.load(RUNS)}
    )
    assert costs.loc["syscalls.read"].tolist() == [6000, 0]
    assert costs.loc[["wakeups", "wakeups.irq", "faults"], "epoll"].isna().all()


def test_a_load_with_a_clock_is_charged_only_its_own_intervals():
    run = uringtop.load("ring.jsonl.zst")
    load = Result("load", requests=2000, seconds=1.2, start_ns=START_NS + 1_700_000_000)
    assert uringtop.cost_per_request(run, load)["syscalls"] == 2
    with pytest.raises(InputError, match="did not run during ring"):
        uringtop.cost_per_request(run, Result("old", 1, 1, start_ns=START_NS - 10**10))


@pytest.mark.parametrize(
    "load",
    [
        Result("no count", requests_per_second=1000),
        Result("longer", 60_000, 60, 1000),
        Result("began earlier", 60_000, 60, 1000, start_ns=START_NS - 10**10),
    ],
)
def test_an_estimated_count_is_said_to_be_one(load):
    with pytest.warns(UserWarning, match="estimated as 1,000 a second for 4.00 s"):
        assert uringtop.cost_per_request(uringtop.load("ring.jsonl.zst"), load)["syscalls"] == 2


@pytest.mark.parametrize("load", [0, math.nan, Result("perf stat")])
def test_no_requests_no_cost(load):
    with pytest.raises(InputError, match="requests"):
        uringtop.cost_per_request(uringtop.load("ring.jsonl.zst"), load)


def test_a_spike_is_found_and_explained(tmp_path):
    slow = server(
        completions=[{"op": "read", "path": "worker", "count": 900, "latency": histogram(144, 900)}]
    )
    snapshots = [snapshot(n, slow if n in (5, 6) else server()) for n in range(10)]
    run = uringtop.load(write(tmp_path / "spike.zst", snapshots))
    [spike] = spikes.find(run).itertuples()
    assert (spike.start, spike.end, spike.factor) == (5, 7, 1024)
    assert spikes.explain(run, 5, 7).to_dict("index") == {
        "completions.inline": {"outside": 1000, "during": 0},
        "completions.worker": {"outside": 0, "during": 900},
    }
    assert spikes.find(run.window(end=5)).empty


def test_cost_takes_each_count_from_its_benchmark(capsys):
    files = ["-b", str(BENCHMARKS / "valkey.txt"), "-b", str(BENCHMARKS / "wrk.txt")]
    assert main(["cost", *RUNS, *files, "--json"]) == 0
    output = capsys.readouterr()
    costs = json.loads(output.out)
    assert (costs["epoll"]["syscalls"], costs["ring"]["syscalls"]) == (32_000 / 40_000, 8000 / 50)
    assert costs["epoll"]["wakeups"] is None
    assert "Not measured: wakeups" in output.err


@pytest.mark.parametrize(
    ("args", "status", "message"),
    [
        (["cost", *RUNS], 2, "give --ops"),
        (["cost", *RUNS, "--ops", "1,2,3"], 2, "has 3 values"),
        (["cost", *RUNS, "-b", BENCHMARKS / "wrk.txt"], 2, "once for each"),
        (["cost", RUNS[1], "-b", BENCHMARKS / "hyperfine.json"], 2, "'sleep 0.05', with --result"),
        (["report", "missing"], 1, "No such file"),
        (["report", RUNS[1], "-o", RUNS[0]], 1, "is not a page"),
        (["import", RUNS[0]], 1, "no results found"),
    ],
)
def test_mistakes_get_a_message(capsys, args, status, message):
    assert main(list(map(str, args))) == status
    assert message in capsys.readouterr().err


def test_the_report_says_what_differed(tmp_path):
    perf = str(BENCHMARKS / "perf.txt")
    assert main(["report", *RUNS, "--ops", "4000", "-b", perf, "-b", perf]) == 0
    page = (tmp_path / "report.html").read_text()
    assert "Syscalls: 8.00 → 2.00 (-75%). Largest changes: read -6.00" in page
    assert "CPU time:" not in page
    for text in (
        "powersave",
        "not measured",
        "perf stat: page-faults",
        "Context switches by cause",
    ):
        assert text in page
    assert all(
        link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="(.*?)"', page)
    )


def test_a_loads_series_is_drawn_on_the_recordings_clock():
    load = uringtop.load_benchmark(BENCHMARKS / "memtier.json").result()
    figure = timeline(uringtop.load("ring.jsonl.zst").window(1), load=load)
    assert figure.axes[0].lines[0].get_xydata().tolist() == [[1.5, 2400], [2.5, 0], [3.25, 3200]]


def test_names_stay_text_in_the_report(tmp_path):
    name = "<script>$\\frac{$"
    finding = dict.fromkeys(["id", "severity", "summary", "advice"], name)
    finding |= {"pid": 7, "evidence": {}}
    processes = server(comm=name, syscalls=[{"name": name, "count": 99}]), server(pid=8)
    snapshots = [snapshot(n, *processes, findings=[finding]) for n in range(3)]
    path = write(tmp_path / "<b>.zst", snapshots, labels={name: name})
    assert main(["report", str(path), "--title", name]) == 0
    page = (tmp_path / "report.html").read_text()
    assert "&lt;script&gt;" in page
    assert "<script" not in page and "<b>" not in page


def test_a_run_in_which_nothing_happened_has_a_report(tmp_path):
    path = write(tmp_path / "idle.zst", [snapshot(n, processes=[]) for n in range(3)])
    assert main(["report", str(path), RUNS[1]]) == 0
    assert main(["export", str(path), "-o", "out"]) == 0
    assert "idle versus ring" in (tmp_path / "report.html").read_text()


def test_parquet_holds_every_row_and_bucket(tmp_path, monkeypatch):
    monkeypatch.setattr(export, "_PIECE", 3)
    assert main(["export", *RUNS, "-o", "out"]) == 0

    def read(name):
        return pd.read_parquet(tmp_path / "out" / f"{name}.parquet")

    assert read("syscalls").groupby("run")["count"].sum().to_dict() == {"epoll": 32e3, "ring": 8e3}
    assert read("completions_latency")["count"].tolist() == [990, 10] * 4
    assert read("faults")["major"].isna().tolist() == [True] * 4 + [False] * 4
    assert set(read("wakeups")["run"]) == {"ring"}
    assert read("unavailable")["name"].tolist()[:3] == ["wakeups", "faults.major", "cpu.forks"]
    assert pq.read_schema(tmp_path / "out" / "cpu.parquet").field("time").type.unit == "us"


def test_an_export_replaces_another_only_by_force(tmp_path):
    assert main(["export", RUNS[1], "-o", "out"]) == 0
    assert main(["export", RUNS[0], "-o", "out"]) == 1
    assert (tmp_path / "out" / "wakeups.parquet").exists()
    assert main(["export", RUNS[0], "-o", "out", "--force"]) == 0
    assert not (tmp_path / "out" / "wakeups.parquet").exists()


def test_csv_keeps_names_as_text(tmp_path, monkeypatch):
    monkeypatch.setattr(export, "_PIECE", 1)
    names = {"=1+1": "'=1+1", " @a": "' @a", "-bash": "'-bash", "007": "'007", "1e5": "'1e5"}
    names |= {"1-2": "'1-2", "a;=1": "a;'=1", 'é,"x"': 'é,"x"', "8": "8"}
    snapshots = [snapshot(n, server(comm=name)) for n, name in enumerate(names)]
    path = write(tmp_path / "names.zst", snapshots, labels={"=key": "+value"})
    assert main(["export", str(path), "-o", "out", "--format", "csv"]) == 0
    with (tmp_path / "out" / "faults.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [row["comm"] for row in rows] == list(names.values())
    assert (rows[1]["run"], rows[1]["'=key"], rows[1]["minor"]) == ("names", "'+value", "9")
    assert rows[1]["time"] == "2026-01-01T00:00:01.000000Z"
