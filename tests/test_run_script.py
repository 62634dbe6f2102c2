"""scripts/run, a newcomer's first command."""

import pytest

from harness import ROOT, Background, need_root

RUN = ROOT / "scripts/run"
# It builds first, if `make test` has not.
BUILD_PATIENCE = 1800


@pytest.mark.alone
def test_without_arguments_it_compares_three_servers_and_advises_the_naive_one():
    need_root()
    with Background(RUN) as demo:
        shown = demo.wait(timeout=BUILD_PATIENCE).stdout
    assert "Why ported:" in shown or "events per reply" in shown
    for expected in ("CPU per reply", "replies/s", "tuned", "Next for ported"):
        assert expected in shown


@pytest.mark.parametrize("status", [0, 7])
def test_arguments_directory_and_exit_status_pass_through(status, tmp_path):
    need_root()
    arguments = ("stat", "--json", "-o", "a file.json", "--", "sh", "-c", f"exit {status}")
    with Background(RUN, *arguments, cwd=tmp_path) as run:
        assert run.wait(status, BUILD_PATIENCE).stdout == ""
    assert '"comm":"sh"' in (tmp_path / "a file.json").read_text()
