"""CPU quotas, against the cgroup's own cpu.stat."""

import pytest

from exporting import Exporter
from harness import Background, known, stat
from harness.cgroups import quota


@pytest.mark.parametrize("mode", [[], ["--budget", 1]])
@pytest.mark.alone
def test_a_poller_that_spins_the_quota_away(mode):
    with quota(20_000) as (inside, counters):
        snapshot = stat(*mode, "--", *inside, *known("idle_poller ms=1500"))
        kernel = counters()
    (row,) = snapshot.together().rows("throttling")
    seconds = int(kernel.get("throttled_time") or int(kernel["throttled_usec"]) * 1000) / 1e9
    assert row["quota"] == "0.20"
    # The period in which the process exits is closed after it.
    assert row["throttled_periods"] == pytest.approx(int(kernel["nr_throttled"]), abs=1)
    assert row["seconds"] == pytest.approx(seconds, abs=0.2) and seconds > 0.8
    (found,) = [found for found in snapshot["findings"] if found["id"] == "cpu-throttled"]
    assert found["severity"] == "warn" and "SQPOLL" in found["advice"]


@pytest.mark.parametrize("own", [None, 18_000, 20_000])
def test_a_parents_quota_that_a_sibling_helps_to_spend(own):
    with (
        quota(20_000, children=[own, None]) as (_, _, inside, beside),
        Background(*beside, *known("spin ms=0")),
    ):
        snapshot = stat("--", *inside, *known("spin ms=1500"))
    (found,) = [found for found in snapshot["findings"] if found["id"] == "cpu-throttled"]
    evidence = found["evidence"]
    assert (evidence["quota"], evidence["levels_up"]) == ("0.20", 1)
    assert evidence["throttled_periods"] >= 8 and "The parent cgroup" in found["summary"]


def test_a_quota_with_room_raises_nothing():
    with quota(400_000) as (inside, _):
        snapshot = stat("--", *inside, *known("spin ms=700"))
    total = snapshot.together().total
    assert total("throttling", "periods") >= 5 and total("throttling", "throttled_periods") == 0
    assert "cpu-throttled" not in snapshot.finding_ids()


def test_the_metric_counts_it():
    with (
        quota(20_000) as (inside, _),
        Background(*inside, *known("spin ms=0")) as spinner,
        Exporter("-p", spinner.pid) as exporter,
    ):
        page = exporter.scrape_until(
            lambda page: (page.total("throttling_seconds_total") or 0) > 0.3, "throttling"
        )
    assert page.total("throttling_throttled_periods_total", quota="0.20") >= 3
