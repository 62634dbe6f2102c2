import os

import pytest

from uringtop.experiment.outcome import ResultFile, RunError, read_load
from uringtop.experiment.plan import Recipe


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "figures"
    path.write_text("10 in 1\n")
    os.utime(path, (1, 1))
    return path


@pytest.mark.parametrize(
    ("mode", "written"), [("w", "20 in 1\n"), ("w", "10 in 1\n"), ("w", ""), ("a", "oops\n")]
)
def test_only_what_the_load_wrote_is_read(path, mode, written):
    result = ResultFile(path)
    with path.open(mode) as file:
        file.write(written)
    assert result.copy_new_part(path.parent).read_text() == written


def test_an_earlier_file_is_no_result_and_is_left_alone(path):
    with pytest.raises(RunError, match="figures is as it was before the load"):
        ResultFile(path).copy_new_part(path.parent)
    assert path.read_text() == "10 in 1\n"
    with pytest.raises(RunError, match="does not exist"):
        ResultFile(path.with_name("other")).copy_new_part(path.parent)


def test_results_with_no_total_are_timed_by_the_clock_if_the_file_counts_them(path):
    path.write_text("SET: 100.00 requests per second\nGET: 400.00 requests per second\n")
    assert read_load(Recipe("x", operations=200), path, 1.25).figures == {"throughput": 160}
    with pytest.raises(RunError, match="do not add up"):
        read_load(Recipe("x"), path, 1.25)
