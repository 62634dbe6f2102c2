"""What is concluded from paired rounds whose figures are given."""

import dataclasses
import math
import os
import shutil

import pytest
from lab_support import ROOT

from uringtop import judge
from uringtop.experiment import wording
from uringtop.experiment.bottleneck import is_load_bound
from uringtop.experiment.estimate import Estimate
from uringtop.experiment.outcome import Outcome
from uringtop.experiment.plan import Recipe
from uringtop.experiment.report import write_report
from uringtop.experiment.rounds import Round
from uringtop.experiment.spec import experiment_from
from uringtop.experiment.store import Store
from uringtop.experiment.summary import summarise

RECORDINGS = ROOT / "notebooks/recordings"
FILE = {
    "paired": True,
    "repeats": 40,
    "server": "serve {port}",
    "load": "load",
    "load_cpus": min(os.sched_getaffinity(0)),
    "variant": [{"name": "old"}, {"name": "new", "server": "other {port}"}],
}


def turn(cpu_us, load_cpus=0.5):
    figures = {"cpu_us": cpu_us, "throughput": 0.7e6 / cpu_us, "cpus": 0.7, "load_cpus": load_cpus}
    return Outcome(operations=1000, figures=figures)


@pytest.fixture
def conclude(tmp_path):
    def conclude(untraced, traced=0):
        """Each traced round has the same two recordings of real servers."""
        experiment, store = experiment_from(FILE | {"traced_rounds": traced}), Store(tmp_path)
        log = store.rounds(experiment.cases[0])
        for number, (old, new) in enumerate(untraced, 1):
            log.append(Round(number, False, 1, {"old": old, "new": new}))
        for number in range(1, traced + 1):
            log.append(Round(number, True, 1, {"old": turn(77.7), "new": turn(88.8)}))
            for name, source in (("old", "epoll"), ("new", "sqpoll")):
                (folder := tmp_path / f"runs/all/{name}/{number}-traced").mkdir(parents=True)
                shutil.copy(RECORDINGS / f"{source}.jsonl.zst", folder / "recording.jsonl.zst")
        summary = summarise(experiment, store, judge.default_program())
        write_report(experiment, summary, tmp_path / "report.html")
        return summary, (tmp_path / "report.html").read_text()

    return conclude


def test_a_change_is_told_through_a_drift_and_the_fields_of_old_remain(conclude):
    drift = [10 + 5 * math.sin(n) for n in range(40)]
    summary, page = conclude([(turn(cost), turn(cost * 1.03)) for cost in drift])
    change = summary.cases[0].variants[1].changes["cpu_us"]
    assert 0 < change.low < change.value == pytest.approx(0.03)
    assert "more CPU per request than old" in page and summary.cases[0].notes == []

    saved = dataclasses.asdict(summary)
    assert saved.keys() >= {"name", "machine", "cases", "failures", "runs_missing"}
    assert saved["cases"][0]["variants"][1].keys() >= {
        *("name", "untraced_runs", "traced_runs", "figures", "changes", "ledger"),
        *("differences", "tracing_cost", "findings"),
    }


def test_the_traced_cost_gives_only_shares_and_is_nowhere_on_the_page(conclude):
    summary, page = conclude([(turn(8), turn(10))] * 40, traced=1)
    old, new = summary.cases[0].variants
    assert [sum(each.activities.values()) for each in (old, new)] == pytest.approx([8, 10])
    assert sum(change.value for change in new.activity_changes.values()) == pytest.approx(2)
    assert "77.7" not in page and "88.8" not in page


@pytest.mark.parametrize(("cost", "is_beaten"), [(9.9, False), (1, True)])
def test_the_bound_is_given_most_of_all_when_a_variant_beats_it(conclude, cost, is_beaten):
    _, page = conclude([(turn(10), turn(cost))] * 40, traced=1)
    assert "no I/O model can gain more than" in page
    assert ("new saves more than" in page) == is_beaten


def test_spinning_while_the_load_starts_is_told(conclude):
    late = turn(10)
    late.figures["throughput"] *= 2
    summary, _ = conclude([(turn(10), late)] * 40, traced=1)
    assert "new spins, and 50% of each turn passes" in " ".join(summary.cases[0].notes)


@pytest.mark.parametrize("full", [0, 1], ids=["baseline", "other"])
def test_a_full_load_generator_allows_no_conclusion_about_throughput(conclude, full):
    pair = [turn(cost, load_cpus=0.99 if side == full else 0.5) for side, cost in enumerate((8, 9))]
    summary, page = conclude([pair] * 40)
    said = wording.headline(summary.cases[0].variants[1], "request")
    assert said["throughput"] == wording.NO_CONCLUSION
    assert said["CPU per request"].startswith("+12.5%")
    assert "load generator was the bottleneck with " + ("old", "new")[full] in page


@pytest.mark.parametrize(
    ("load", "server", "clocked", "load_cpus", "expected"),
    [
        (1.0, 0.7, 0.5, 1, True),  # half of the turn passes in starting
        (0.6, 1.0, 0.5, 1, False),
        (0.95, 1.0, 0.5, 1, False),
        (0.5, 0.5, 1, 1, False),  # a paced load
        (1.0, 0.7, 1, 4, True),  # one thread, with CPUs that it cannot use
        (2.0, 1.0, 1, 4, False),
    ],
)
def test_who_set_the_pace(load, server, clocked, load_cpus, expected):
    """`load` and `server` are the CPUs busy in the share of the turn that the load `clocked`."""
    figures = {"cpu_us": 10, "throughput": server * 1e5}
    figures |= {"cpus": server * clocked, "load_cpus": load * clocked}
    recipe = Recipe("load", server_cpus=(9,), load_cpus=tuple(range(load_cpus)))
    assert is_load_bound(recipe, {k: Estimate(v) for k, v in figures.items()}) == expected


def costing(cost):
    return dataclasses.replace(turn(10), figures=turn(10).figures | {"cpu_us": cost})


@pytest.mark.parametrize(
    ("costs", "warning"),
    [([12] * 20 + [10] * 20, "in the first half of the rounds"), ([0] * 40, "show no CPU time")],
    ids=["still warming", "no CPU time"],
)
def test_rounds_that_one_figure_would_misreport_earn_a_note(conclude, costs, warning):
    summary, _ = conclude([(turn(10), costing(cost)) for cost in costs])
    assert warning in " ".join(summary.cases[0].notes)


def test_rare_collections_are_paid_for(conclude):
    summary, _ = conclude([(turn(10), costing(cost)) for cost in ([10] * 19 + [200]) * 2])
    assert summary.cases[0].variants[1].changes["cpu_us"].value == pytest.approx(0.95)
