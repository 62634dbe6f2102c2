"""Paired turns on real processes. Nothing is traced, so they need no root."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from uringtop import InputError
from uringtop.experiment.api import run

#: Reports 10 operations in the time given, so the throughput is known exactly.
REPORTING = {
    "paired": True,
    "traced_rounds": 0,
    "pattern": r"(?P<operations>\d+) in (?P<seconds>\S+)",
    "load": "echo {label} >> order; {work} && echo 10 in {seconds}",
    "vars": {"label": "", "work": "true", "seconds": 1},
}


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def variant(name, keys=None, **variables):
    return {"name": name, "vars": {"label": name, **variables}, **(keys or {})}


def play(*variants, **keys):
    return run(REPORTING | {"variant": list(variants)} | keys, "out")


def words(name):
    return Path(name).read_text().split()


def rounds_of(summary):
    return [each.untraced_runs for each in summary.cases[0].variants]


def server(name, body="exec sleep 999"):
    return {"server": f"echo $$ >> {name}.pid; {body}", "ready": f"test -s {name}.pid"}


def test_each_round_loads_every_variant_once_in_an_order_that_varies():
    summary = play(variant("a"), variant("b", seconds=0.5), variant("c"), repeats=30)
    order = words("order")
    orders = [tuple(order[start : start + 3]) for start in range(0, len(order), 3)]
    assert len(orders) == 1 + 30  # with the warm-up
    assert all(sorted(each) == ["a", "b", "c"] for each in orders)
    assert len(set(orders)) > 1
    assert summary.cases[0].variants[1].changes["throughput"].value == pytest.approx(1)
    assert (summary.runs_missing, summary.failures) == (0, [])


@pytest.mark.parametrize("pause", [True, False])
def test_a_server_starts_once_and_is_stopped_during_the_turns_of_others(pause):
    look = "cut -d' ' -f3 /proc/$(cat a.pid)/stat >> {label}.saw"
    first = variant("a", server("a") | {"pause": pause}, work=look)
    play(first, variant("b", work=look), repeats=3)
    [pid] = words("a.pid")
    assert "T" not in words("a.saw")
    assert {state == "T" for state in words("b.saw")} == {pause}
    assert not Path("/proc", pid).exists()


def test_a_server_that_spins_is_charged_only_for_its_own_turns():
    spinner = variant("a", server("a", "while :; do :; done"), work="sleep 0.01")
    summary = play(spinner, variant("b", work="sleep 0.3"), repeats=2)
    seconds = summary.cases[0].variants[0].figures["cpu_us"].value * 10 / 1e6
    assert 0 < seconds < 0.25


def test_the_time_of_a_servers_children_survives_their_exit():
    burn = f"{sys.executable} -ISc 'import time\nwhile time.process_time() < 0.1: pass'"
    forks = server("a", f"while read -r _ < ask; do {burn}; echo > answer; done") | {"pause": False}
    os.mkfifo("ask")
    os.mkfifo("answer")
    summary = play(variant("a", forks, work="echo > ask; cat answer"), variant("b"), repeats=2)
    # The kernel gives the time of reaped children in ticks of 10 ms.
    assert 0.08 < summary.cases[0].variants[0].figures["cpu_us"].value * 10 / 1e6 < 0.2


def test_a_failed_variant_leaves_and_catches_up_later():
    fails_later = variant("c", work="{ test $(grep -c c order) -lt 4 || cat missing; }")
    summary = play(variant("a"), variant("b"), fails_later, repeats=5)
    [failure] = summary.failures
    assert "c, round 3, untraced: load exited with status 1: cat: missing" in failure
    assert rounds_of(summary) == [5, 5, 2]

    Path("missing").touch()
    summary = play(variant("a"), variant("b"), fails_later, repeats=5)
    assert (rounds_of(summary), summary.failures, summary.runs_missing) == ([8, 5, 5], [], 0)


def test_a_baseline_that_dies_ends_its_case_with_its_last_words():
    dies = variant("a", server("a", "echo no luck >&2; exit 3") | {"ready": "false"})
    summary = play(dies, variant("b"), repeats=5)
    assert "server exited early with status 3: no luck" in summary.failures[0]
    assert rounds_of(summary) == [0, 0] and summary.runs_missing == 5


def test_more_rounds_can_be_added_even_after_a_cut_but_not_other_commands():
    play(variant("a"), variant("b"), repeats=3)
    log = Path("out/runs/all/rounds.jsonl")
    log.write_bytes(log.read_bytes()[:-20])
    assert rounds_of(play(variant("a"), variant("b"), repeats=5)) == [5, 5]
    assert words("order").count("a") == (1 + 3) + (1 + 3)
    with pytest.raises(InputError, match="was run with load"):
        play(variant("a"), variant("b", seconds=2), repeats=5)


def test_a_time_limit_ends_the_rounds_and_a_missed_precision_is_told():
    slow = [variant(name, work="sleep 0.05") for name in "ab"]
    summary = play(*slow, precision=0.1, time_limit=0.3)
    seconds = [json.loads(line)["seconds"] for line in words("out/runs/all/rounds.jsonl")]
    assert sum(seconds[:-1]) < 0.3 <= sum(seconds)
    assert summary.runs_missing == 0
    assert "±0.1% was not reached" in " ".join(summary.cases[0].notes)


def test_a_precision_ends_the_rounds():
    summary = play(variant("a"), variant("b"), precision=100)
    assert rounds_of(summary) == [10, 10] and summary.runs_missing == 0


def test_an_earlier_releases_folder_is_left_alone():
    Path("out").mkdir()
    Path("out/experiment.json").write_text('{"runs": {"paired": true}}')
    with pytest.raises(InputError, match="another release"):
        play(variant("a"), variant("b"))


def test_a_failed_setup_gives_its_last_words_and_a_server_that_setup_rebuilt_is_noticed():
    with pytest.raises(InputError, match="setup exited with status 4: no compiler"):
        play(variant("a"), variant("b"), setup="echo no compiler >&2; exit 4")
    keys = {"setup": "echo true $$ > {data}/job.sh"}
    play(variant("a", work="sh {data}/job.sh"), variant("b"), repeats=2, **keys)
    shutil.rmtree("out/data")
    with pytest.raises(InputError, match=r"job\.sh has changed"):
        play(variant("a", work="sh {data}/job.sh"), variant("b"), repeats=3, **keys)
