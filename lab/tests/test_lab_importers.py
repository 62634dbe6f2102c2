"""The importers, on the files in benchmarks/ and on those files as people save them."""

import json
import math
import random
import re

import pytest
from lab_support import BENCHMARKS
from pytest import approx

from uringtop import InputError, load_benchmark
from uringtop.cli import main

FILES = sorted({path.name for path in BENCHMARKS.iterdir()} - {"README.md", "hyperfine.txt"})


def text_of(name):
    return (BENCHMARKS / name).read_bytes().decode()


@pytest.fixture
def read(tmp_path):
    def read(text):
        path = tmp_path / "saved"
        path.write_bytes(text.encode())
        return load_benchmark(path)

    return read


@pytest.mark.parametrize(
    ("file", "name", "requests", "rate", "latency"),
    [
        ("memtier.json", None, 4000, 1600, {"mean": 0.6e-3, "p99.9": 2.9e-3}),
        ("memtier.json", "Gets", 3000, 1200, {"mean": 0.5e-3}),
        ("valkey.csv", "GET", None, 44444.45, {"mean": 62e-6, "p99": 143e-6}),
        ("valkey.csv", None, None, 2 / (1 / 41237.11 + 1 / 44444.45), {"max": 2.591e-3}),
        ("valkey-quiet.txt", "SET", None, 42643.92, {"p50": 63e-6}),
        ("valkey.txt", "SET", 20000, 39525.69, {"mean": 70e-6, "p99": 215e-6}),
        ("valkey.txt", None, 40000, 40000 / 1.247, {}),
        ("fio.json", "reader read", 1000, 18867.924528, {"mean": 210011.952e-9, "p50": 97792e-9}),
        ("fio.json", None, 1500, 1500 / 0.057, {"max": 12226296e-9}),
        ("fio-status.json", None, 500, 199.920032, {}),
        ("db_bench.txt", "readrandom", 40000, 502708, {"mean": 3.839e-6, "p99": 3.66e-6}),
        ("pgbench.txt", None, 400, 6445.271588, {"mean": 0.31e-3}),
        ("wrk.txt", None, 50, 45.45, {"mean": 42.42e-3, "p90": 44.58e-3}),
        ("hyperfine.json", "sleep 0.05", 3, 1 / 0.051397031, {"p50": 0.051390848}),
        ("hyperfine-once.json", None, 1, 1 / 0.02137273, {}),
    ],
)
def test_loads(file, name, requests, rate, latency):
    result = load_benchmark(BENCHMARKS / file).result(name)
    assert (result.requests, result.requests_per_second) == (requests, approx(rate))
    assert {key: result.latency[key] for key in latency} == approx(latency)


@pytest.mark.parametrize(
    ("file", "metrics"),
    [
        ("perf.txt", {"task-clock_seconds": 2.81e-3, "page-faults": 160, "cycles": None}),
        ("perf.csv", {"task-clock_seconds": 3.46e-3, "page-faults": 157, "cycles": None}),
        ("perf.json", {"task-clock_seconds": 2.503847e-3, "page-faults": 164, "cycles": None}),
        ("perf-repeat.txt", {"context-switches": 4, "page-faults:u": 156}),
        ("perf-intervals.csv", {"task-clock_seconds": 0.77e-3}),
        ("perf-en_US.txt", {"task-clock_seconds": 11e-3, "page-faults": 4177}),
        ("perf-fr_FR.txt", {"task-clock_seconds": 9.05e-3, "page-faults": 4178}),
        ("perf-de_DE.txt", {"system_seconds": 0.014027, "page-faults": 4178}),
        ("perf-de_DE.csv", {"task-clock_seconds": 8.91e-3, "page-faults": 4178}),
        ("perf-de_DE-semicolons.csv", {"task-clock_seconds": 8.77e-3, "page-faults": 4178}),
        ("perf-de_DE.json", {"task-clock_seconds": 8.931213e-3, "page-faults": 4179}),
        ("strace.txt", {"syscalls": 2119, "syscalls.read": 1003, "syscalls.openat": 32}),
        ("strace-columns.txt", {"syscalls": 2119, "syscalls.read": 1003, "syscalls.openat": 32}),
    ],
)
def test_profilers(file, metrics):
    result = load_benchmark(BENCHMARKS / file).result()
    assert {key: result.metrics.get(key) for key in metrics} == approx(metrics)
    assert not result.is_load


@pytest.mark.parametrize("file", FILES)
def test_a_saved_file_reads_like_a_clean_one(read, file):
    text, clean = text_of(file), load_benchmark(BENCHMARKS / file)
    assert read("\ufeff" + text.replace("\n", "\r\n")) == clean
    assert read("WARNING: could not fetch {CONFIG}, 3 tries\n\n" + text + "\n\n") == clean


@pytest.mark.parametrize("file", FILES)
def test_a_damaged_file_never_crashes(read, file):
    text, chance = text_of(file), random.Random(file)
    outcomes = set()
    for _ in range(30):
        at = chance.randrange(len(text))
        filler = chance.choice(["", "0", "-nan", ",", ".", '"', "\n", "9" * 400])
        try:
            outcomes.add(read(text[:at] + filler + text[at + chance.choice([1, 5, 10**6]) :]).tool)
        except InputError:
            continue
    assert outcomes == {load_benchmark(BENCHMARKS / file).tool}


def test_memtier_series():
    benchmark = load_benchmark(BENCHMARKS / "memtier.json")
    total = benchmark.result()
    assert [result.name for result in benchmark.results] == ["Sets", "Gets"]
    assert (total.start_ns, total.seconds) == (1_767_225_601 * 10**9, 2.5)
    assert total.series["requests_per_second"].tolist() == [2400, 0, 3200]
    assert total.series["latency_mean"].tolist() == approx([8e-4, math.nan, 3e-4], nan_ok=True)
    assert total.series["latency_min"].max() == 0.15e-3


def test_memtiers_password_is_never_kept(capsys, read):
    assert main(["import", str(BENCHMARKS / "memtier.json"), "--json"]) == 0
    printed = capsys.readouterr().out
    assert json.loads(printed)["total"]["requests"] == 4000
    with pytest.raises(InputError) as error:
        read(text_of("memtier.json").replace('"swordfish"', '"sword"fish"'))
    assert "fish" not in printed + str(error.value)


def test_memtiers_runs_are_alternatives_and_their_average_has_no_clock(read):
    stats = json.loads(re.sub(r"-nan|\binf\b", "null", text_of("memtier.json")))["ALL STATS"]
    average = "AGGREGATED AVERAGE RESULTS (3 runs)"
    benchmark = read(json.dumps({"BEST RUN RESULTS": stats, average: stats}))
    with pytest.raises(InputError, match="choose one of 'BEST RUN RESULTS'"):
        benchmark.result()
    assert [result.start_ns is None for result in benchmark.results] == [False, True]


def test_an_old_memtier_counts_from_its_plan(read):
    plan = {"Threads": 2, "Connections per thread": 5, "Requests per client": 100}
    stats = {"Ops/sec": 500.0, "Latency": 1.5}
    document = {"run information": plan, "ALL STATS": {"Gets": stats, "Totals": stats, "GET": []}}
    total = read(json.dumps(document)).result()
    assert (total.requests, total.seconds, total.latency["mean"]) == (1000, 2, 1.5e-3)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ('"GET","1234.50"\n', "GET"),
        ('"test","rps"\n"SET k {"a":1,"b":[2,3]}","1234.50"', 'SET k {"a":1,"b":[2,3]}'),
        ('"RPS", "Test",\n1.2345E+03, GET,\n,,\n1234.5,Total', "GET"),
        ('"test","rps",\n"GET","1234.50",\n', "GET"),
        ("\x1b[1mGET:\xa01234.50\xa0requests per second\x1b[0m", "GET"),
        ("test;rps;p50_latency_ms\nGET;1.234,5;1,839\n", "GET"),
        (
            "====== GET ======\n 9 requests completed in 1 seconds\n1234.50 requests per second",
            "GET",
        ),
    ],
)
def test_older_and_resaved_valkey_results(read, text, name):
    [result] = read(text).results
    assert (result.name, result.requests_per_second) == (name, 1234.5)


def test_series_of_fio_and_pgbench():
    fio = load_benchmark(BENCHMARKS / "fio-status.json").result()
    assert fio.series["requests"].tolist() == [177, 201, 122]
    pgbench = load_benchmark(BENCHMARKS / "pgbench-progress.txt").result()
    assert pgbench.series["requests_per_second"].tolist() == [24210, 33770.5, 27809]
    assert pgbench.start_ns == 1_798_196_272_834 * 10**6


def test_fio_percentiles_combine_only_from_histograms():
    assert "p50" not in load_benchmark(BENCHMARKS / "fio.json").result().latency
    plus = load_benchmark(BENCHMARKS / "fio-plus.json")
    low, high = sorted(result.latency["p50"] for result in plus.results)
    assert low <= plus.result().latency["p50"] <= high


def test_fio_says_when_its_percentiles_leave_out_submission():
    assert "--lat_percentiles=1" in load_benchmark(BENCHMARKS / "fio.json").notes[0]
    assert load_benchmark(BENCHMARKS / "fio-status.json").notes == []


def test_the_import_command_prints_a_table(capsys):
    assert main(["import", str(BENCHMARKS / "wrk.txt")]) == 0
    assert re.search(r"requests +50\n.*latency_p99 +48.0 ms", capsys.readouterr().out, re.DOTALL)


def test_older_pgbench_and_db_bench(read):
    pgbench = "number of transactions actually processed: 10/10\n"
    pgbench += "tps = 4,000000 (including connections)\ntps = 5,000000 (excluding connections)\n"
    assert read(pgbench).result().seconds == 2
    result = read("readseq : 2.000 micros/op 500000 ops/sec;\n").result()
    assert (result.requests, result.requests_per_second) == (None, 500_000)


def test_wrk_errors_and_credentials(read):
    text = text_of("wrk-errors.txt").replace("//", "//user:secret@")
    text = text.replace("  Non", "  Socket errors: connect 1, read 2, write 0, timeout 4\n  Non")
    result = read(text).result()
    assert (result.errors, result.name) == (1734, "http://127.0.0.1:17393/missing")


def test_perf_on_a_hybrid_cpu(read):
    benchmark = read(
        " Performance counter stats for 'x':\n\n"
        "   1,000,000      cpu_core/cycles/u    #  1.0 GHz   (60.00%)\n"
        "       2,000      cpu_atom/cycles/u                 (40.00%)\n"
        "<not counted>     cpu_atom/instructions/            (0.00%)\n"
    )
    assert benchmark.result().metrics["cycles:u"] == 1_002_000
    assert "could not count cpu_atom/instructions/" in benchmark.notes[0]
    assert "estimated" in benchmark.notes[1]


def test_straces_tables_for_two_abis_add_up(read):
    table = text_of("strace.txt")
    result = read(f"{table}System call usage summary for 32 bit mode:\n{table}").result()
    assert (result.metrics["syscalls"], result.errors) == (2 * 2119, 2 * 14)


@pytest.mark.parametrize(
    "file", ["wrk.txt", "pgbench.txt", "perf.csv", "strace.txt", "db_bench.txt"]
)
def test_appended_runs_must_be_chosen_among(read, file):
    with pytest.raises(InputError, match="do not add up.* #2"):
        read(text_of(file) * 2).result()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no results found"),
        ('"test","rps"\n', "wrote no result"),
        ('test,rps\nGET,"41,237"\n', "line 2: in '41,237'.* decimals or thousands"),
        ("test,rps\nGET,41237,11\n", "line 2: it has 3 cells"),
        (text_of("perf.csv").replace("157", "1 57"), "not a row of perf stat"),
        (text_of("hyperfine.txt"), "--export-json"),
        (text_of("fio.json")[:3000], "cut short"),
        (text_of("fio.json") + text_of("fio-plus.json"), "several runs"),
        (text_of("valkey.txt")[:1000], "SET are cut short"),
        (text_of("strace.txt")[:900], "cut short"),
        (text_of("strace.txt").replace("1003", "3"), "not its total"),
    ],
    ids=lambda value: value[:12],
)
def test_refusals_name_the_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)
