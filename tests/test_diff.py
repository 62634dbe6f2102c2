"""`uringtop diff` on two real runs whose difference is known by construction."""

import json

import pytest

from harness import need_root, run, workload

pytestmark = pytest.mark.xdist_group("diff")

NOPS = 6400
MARKUP = "<b>|*x*`"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """The same requests, submitted one at a time and then 32 at a time."""
    need_root()
    folder = tmp_path_factory.mktemp("runs")
    paths = [folder / "single.jsonl.zst", folder / "batched.jsonl.zst"]
    for path, batch in zip(paths, (1, 32), strict=True):
        labels = ["--label", f"batch={batch}", "--label", f"note={MARKUP}"]
        nops = [workload("known"), "nop", f"n={NOPS}", f"batch={batch}"]
        run("record", "-o", path, *labels, "--", *nops)
    return paths


def compared(*arguments):
    comparison = json.loads(run("diff", "--json", *arguments).stdout)
    return comparison, {row["name"]: row for row in comparison["rows"]}


def test_rates_and_costs_follow_from_the_totals(runs):
    comparison, rows = compared(*runs, "--ops", NOPS)
    enters = rows["syscalls io_uring_enter"]
    assert enters["value"] == [NOPS, NOPS / 32]
    assert enters["per_op"] == [1, 1 / 32]
    for one, value, rate in zip(
        comparison["runs"], enters["value"], enters["per_second"], strict=True
    ):
        assert rate == pytest.approx(value / one["seconds"])
    assert rows["requests nop"]["per_op"] == [1, 1]
    assert [one["labels"]["batch"] for one in comparison["runs"]] == ["1", "32"]

    events = [row["per_op"] for row in comparison["rows"] if row["section"] == "events"]
    gaps = [abs(first - second) for first, second in events]
    assert gaps == sorted(gaps, reverse=True) and gaps[0] == 31 / 32


def test_each_run_may_have_its_own_operations(runs):
    _, rows = compared(*runs, runs[0], "--ops", f"{NOPS},{NOPS // 2},64")
    assert rows["requests nop"]["per_op"] == [1, 2, 100]


def test_text_lays_the_runs_side_by_side(runs):
    lines = [line.split() for line in run("diff", *runs, "--ops", NOPS).stdout.splitlines()]
    assert ["Runs", "single", "batched"] in lines
    assert ["label", "note", MARKUP, MARKUP] in lines
    [enters] = [line for line in lines if line[:2] == ["syscalls", "io_uring_enter"]]
    assert enters[-3:] == ["1", "0.031", "-97%"]


def test_markdown_keeps_labels_as_text(runs):
    markdown = run("diff", *runs, "--markdown").stdout
    assert "`` <b>\\|*x*` ``" in markdown
    for table in (block for block in markdown.split("\n\n") if block.startswith("|")):
        assert len({line.replace("\\|", "").count("|") for line in table.splitlines()}) == 1


def test_a_missing_probe_is_shown_as_unavailable(runs, tmp_path):
    blind = tmp_path / "blind.jsonl.zst"
    run("record", "-o", blind, "--probes", "uring", "--", workload("known"), "nop", "n=64")
    comparison, rows = compared(runs[0], blind)
    assert rows["syscalls io_uring_enter"]["value"] == [NOPS, None]
    assert {"name": "probes.sys_enter", "values": ["true", "false"]} in comparison["conditions"]


def test_comm_chooses_among_the_processes(runs):
    assert compared(*runs, "--comm", "known") == compared(*runs)
    assert "no process named nginx" in run("diff", *runs, "--comm", "nginx", status=1).stderr


@pytest.mark.parametrize("ops", ["0", "nan", "1,2,3", "100,000"])
def test_a_bad_number_of_operations_is_a_usage_error(ops):
    assert "--ops" in run("diff", "a", "b", "--ops", ops, status=2).stderr
