"""A step's measured gain against its predicted range."""

import pytest

from uringtop import InputError
from uringtop.experiment.estimate import Estimate
from uringtop.experiment.predictions import judge
from uringtop.experiment.spec import experiment_from

ADVICE = [{"id": "batch", "low_share": 0.05, "high_share": 0.15}]


@pytest.mark.parametrize(
    ("step", "change", "outcome"),
    [
        ("batch", -0.10, "inside"),
        ("batch", -0.16, "above"),
        ("batch", -0.04, "below"),
        ("batch", 0.01, "below"),
        ("batch", 0.03, "worse"),
        ("poll-first", -0.10, "not advised"),
    ],
)
def test_the_outcome(step, change, outcome):
    found = judge(step, Estimate(change, change - 0.02, change + 0.02), ADVICE)
    assert found.outcome == outcome
    assert found.gain.low < found.gain.value == -change < found.gain.high


def test_a_mistyped_step_is_refused_with_the_known_ones():
    variants = [{"name": "before"}, {"name": "after", "step": "batching"}]
    with pytest.raises(InputError, match=r"variant\[2\]\.step.*one of batch, "):
        experiment_from({"load": "true", "variant": variants})


def test_a_step_that_saves_time_and_loses_throughput_is_worse():
    more = {"low": 0.05, "high": 0.25}
    advice = [{"id": "batch", "low_share": 0.05, "high_share": 0.2, "throughput": more}]
    saved = Estimate(-0.1, -0.12, -0.08)
    assert judge("batch", saved, advice, Estimate(-0.1, -0.15, -0.05)).outcome == "worse"
    found = judge("batch", saved, advice, Estimate(0.1, 0.05, 0.15))
    assert (found.outcome, found.throughput_range) == ("inside", more)
