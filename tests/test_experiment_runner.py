"""`uringtop-lab run` on small experiments whose answers are known."""

import json
import os
import signal
import socket
import sys
from pathlib import Path

import pytest

from harness import ROOT, URINGTOP, Background, need_root, tool, wait_until, workload

#: Reports 10 operations in the time given, so the throughput is known exactly.
REPORTING = """
pattern = '(?P<operations>\\d+) in (?P<seconds>\\S+)'
load = "echo {label} >> order; {work} && echo 10 in {seconds}"
[vars]
label = ""
work = "true"
seconds = 1
"""


@pytest.fixture
def lab(scratch):
    need_root()
    home = scratch / "a folder's name"
    home.mkdir()

    def start(toml, *options):
        (home / "test.toml").write_text(toml)
        command = (sys.executable, "-m", "uringtop", "run", "test.toml", "-o", "out", *options)
        environment = {"PYTHONPATH": str(ROOT / "lab" / "src"), "URINGTOP": str(URINGTOP)}
        return Background(*command, cwd=home, env=os.environ | environment)

    def run(toml, *options, status=0):
        with start(toml, *options) as runner:
            return runner.wait(status)

    def variants():
        [case] = json.loads((home / "out" / "summary.json").read_text())["cases"]
        return {variant["name"]: variant for variant in case["variants"]}

    run.home, run.start, run.variants = home, start, variants
    return run


def variant(name, *lines):
    return "\n".join(["[[variant]]", f'name = "{name}"', f'vars.label = "{name[0]}"', *lines, ""])


def is_gone(pid_file):
    return not Path("/proc", pid_file.read_text().strip()).exists()


def test_a_known_difference_is_measured_and_accounted_for(lab):
    toml = REPORTING + variant("a") + variant("b<i>")
    toml += variant(
        "c", "vars.seconds = 0.5", "vars.work = 'dd if=/dev/zero of=/dev/null count=5000'"
    )
    result = lab(toml, "--repeats", "2")

    order = (lab.home / "order").read_text().split()
    assert [sorted(order[at : at + 3]) for at in range(0, len(order), 3)] == [["a", "b", "c"]] * 4
    assert "[12/12" in result.stderr
    assert "throughput: no difference that can be told" in result.stdout
    faster = lab.variants()["c"]
    assert faster["changes"]["throughput"]["value"] == pytest.approx(1)
    assert faster["tracing_cost"]["throughput"]["value"] == pytest.approx(0)
    assert faster["differences"]["syscalls.write"]["value"] == pytest.approx(500, abs=2)
    page = (lab.home / "out" / "report.html").read_text()
    assert "b&lt;i&gt;" in page and "b<i>" not in page
    assert len(list(lab.home.glob("out/runs/all/*/*-traced/recording.jsonl.zst"))) == 6


def test_only_the_servers_measured_window_is_recorded(lab):
    resp = workload("resp")
    lab(
        f"""
        server = "'{resp}' serve epoll {{port}}"
        warmup = "'{resp}' load {{port}} 2 1 2000"
        load = "'{resp}' load {{port}} 2 1 200"
        pattern = '(?P<operations>\\d+) requests'
        repeats = 1
        {variant("epoll")}"""
    )
    ledger = lab.variants()["epoll"]["ledger"]
    assert ledger["syscalls.sendto"]["value"] == 1
    assert "syscalls.bind" not in ledger and "syscalls.connect" not in ledger


def test_paired_turns_give_one_cpu_figure_and_split_it_by_activity(lab):
    resp, client = workload("resp"), tool("valkey-benchmark")
    toml = f"""
        paired = true
        repeats = 3
        traced_rounds = 2
        server = "'{resp}' serve {{label}} {{port}}"
        load = "'{client}' -p {{port}} -t get -c 10 -n 4000"
        [[variant]]
        name = "old"
        vars.label = "epoll"
        [[variant]]
        name = "new"
        vars.label = "uring"
    """
    assert "CPU per request" in lab(toml).stdout
    old, new = lab.variants().values()
    assert (new["untraced_runs"], new["traced_runs"]) == (3, 2)
    assert old["ledger"]["syscalls.sendto"]["value"] == pytest.approx(1, rel=0.02)
    costs = [found["figures"]["cpu_us"]["value"] for found in (old, new)]
    assert [sum(found["activities"].values()) for found in (old, new)] == pytest.approx(costs)
    moved = new["activity_changes"].values()
    assert sum(change["value"] for change in moved) == pytest.approx(costs[1] - costs[0])
    assert all(change["low"] <= change["value"] <= change["high"] for change in moved)
    assert "tracing" not in old["activities"] and "epoll" not in new["activities"]
    assert 0 < old["model_share"] < 1
    page = (lab.home / "out" / "report.html").read_text()
    assert page.index("net_send") < page.rindex("Against old")
    assert "not explained" not in page
    assert (lab.home / "out" / new["recording"]).is_file()


def test_paired_commands_without_a_server_are_traced_too(lab):
    toml = "paired = true\nrepeats = 1\n" + REPORTING + variant("a")
    lab(toml + variant("b", "vars.work = 'dd if=/dev/zero of=/dev/null count=5000'"))
    writes = lab.variants()["b"]["differences"]["syscalls.write"]
    assert writes["value"] == pytest.approx(500, abs=2)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL], ids=str)
def test_a_paused_server_is_stopped_however_the_runner_ends(lab, stop):
    toml = "paired = true\ntraced_rounds = 0\n" + REPORTING
    toml += variant("first", "server = 'echo $$ > paused; exec sleep 999'", "ready = 'cat paused'")
    toml += variant("second", "vars.work = '{ echo $$ > load; sleep 999; }'")
    paused, load = lab.home / "paused", lab.home / "load"
    with lab.start(toml) as runner:
        runner.wait_until(lambda: load.exists() and load.read_text(), "the load")
        runner.stop(stop, status=-stop if stop == signal.SIGKILL else 130)
    wait_until(lambda: is_gone(paused) and is_gone(load), "the server and the load to end")


def test_failed_runs_are_reported_and_only_they_run_again(lab):
    toml = REPORTING + variant("good") + variant("bad", "vars.work = 'cat missing'")
    toml += variant("slow", "vars.work = '{ test -e missing || sleep 999; }'", "timeout = 0.2")
    toml += variant("dead", "server = 'cat missing && sleep 999'", "ready = 'test -e missing'")
    result = lab(toml, "--repeats", "1", status=1)
    assert "bad, repeat 1, traced: load exited with status 1: cat: missing" in result.stderr
    assert "slow, repeat 1, untraced: load was still running after 0.2 s" in result.stderr
    assert "dead, repeat 1, traced: server exited early with status 1" in result.stderr
    assert [found["traced_runs"] for found in lab.variants().values()] == [1, 0, 0, 0]
    assert "cat: missing" in (lab.home / "out" / "report.html").read_text()

    (lab.home / "missing").touch()
    result = lab(toml.replace("timeout = 0.2", ""), "--repeats", "1")
    assert "[3/8]" in result.stderr and "[2/8]" not in result.stderr
    assert (lab.home / "order").read_text().count("g") == 2

    result = lab(toml, "--set", "seconds=2", status=1)
    assert "good was run with load" in result.stderr and "new folder" in result.stderr


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=str)
def test_a_daemon_is_stopped_however_the_runner_ends_and_the_rest_resumes(lab, stop):
    toml = REPORTING + variant("first")
    toml += variant(
        "second",
        "server = \"setsid sh -c 'echo $$ > daemon; exec sleep 999' &\"",
        "ready = 'test -s daemon'",
        "vars.work = '{ test -e load || { echo $$ > load; sleep 999; }; }'",
    )
    daemon, load = lab.home / "daemon", lab.home / "load"
    with lab.start(toml, "--repeats", "1") as runner:
        runner.wait_until(lambda: load.exists() and load.read_text(), "the load")
        assert not is_gone(daemon)
        runner.stop(stop, status=-stop if stop == signal.SIGKILL else 130)
    wait_until(lambda: is_gone(daemon) and is_gone(load), "the server and the load to end")

    if stop == signal.SIGINT:
        assert "Unfinished" in (lab.home / "out" / "report.html").read_text()
        assert "[4/4]" in lab(toml, "--repeats", "1").stderr
        assert (lab.home / "order").read_text().count("f") == 2


def test_different_answers_and_a_taken_port_fail_the_experiment(lab):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        toml = "same_output = true\ntimings = false\n" + REPORTING + variant("a")
        toml += variant("b", "vars.seconds = 2")
        toml += variant("c", "server = 'sleep 999'", f"port = {port}")
        result = lab(toml, "--repeats", "1", status=1)
    assert "repeat 1, traced: its output differs" in result.stderr
    assert f"port {port} cannot be used" in result.stderr
    counted = lab.variants()["b"]
    assert counted["figures"] == {} and "cpu_us" not in counted["ledger"]


def test_cold_files_are_read_from_the_disk_and_warm_ones_are_not(lab):
    toml = """
        setup = "head -c 4M /dev/urandom > {data}/input"
        load = "cat {data}/input > /dev/null"
        files = ["{data}"]
        result = "none"
        operations = 1
        repeats = 1
    """
    lab(toml + variant("cold", "cache = 'cold'") + variant("warm", "cache = 'warm'"))
    cold, warm = (found["ledger"]["disk"]["value"] for found in lab.variants().values())
    assert cold > warm


def test_nothing_starts_after_a_mistake_or_in_a_folder_of_other_files(lab):
    toml = "setup = 'touch started'\n" + REPORTING + variant("a")
    assert "variant[1].lode" in lab(toml + "lode = 'x'", status=1).stderr
    (lab.home / "out").mkdir()
    (lab.home / "out" / "report.html").write_text("mine")
    assert "holds other files" in lab(toml, status=1).stderr
    assert (lab.home / "out" / "report.html").read_text() == "mine"
    assert not (lab.home / "started").exists()


def test_a_run_never_reads_the_result_of_another_or_of_its_warmup(lab):
    toml = """
        result = "figures"
        pattern = '(?P<operations>\\d+) in (?P<seconds>\\S+)'
        timings = false
        repeats = 1
        [[variant]]
        name = "writes"
        load = "echo 10 in 1 > figures"
        [[variant]]
        name = "silent"
        warmup = "echo 20 in 1 > figures"
        load = "echo 30 in 1 > elsewhere"
        [[variant]]
        name = "complains"
        load = "echo no luck >> figures"
    """
    said = lab(toml, status=1).stderr
    assert "silent, repeat 1, traced: load wrote no result" in said
    assert "complains, repeat 1, traced: pattern matches nothing" in said
    assert [found["traced_runs"] for found in lab.variants().values()] == [1, 0, 0]
    assert (lab.home / "out/runs/all/writes/1-traced/load.result").read_text() == "10 in 1\n"
