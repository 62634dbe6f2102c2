"""`explain` on twins whose difference is known by construction."""

import json
from pathlib import Path

import pytest

from harness import (
    ROOT,
    Background,
    Netty,
    Postgres,
    Uringtop,
    known,
    loaded,
    need_root,
    run,
    workload,
)

OLD = ROOT / "tests/recordings/without-activities"
PER = ("--per", "sendto,send")


def explain(*arguments):
    return json.loads(run("explain", "--json", *arguments).stdout)


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    """One recording of epoll beside io_uring."""
    path = tmp_path_factory.mktemp("twins") / "twins.jsonl.zst"
    with loaded("epoll") as epoll, loaded("uring") as uring:
        run("record", "-i", 0.25, "-d", 3, "-o", path, "-p", epoll, uring)
    return path


@pytest.mark.parametrize(
    ("planted", "activity", "event"),
    [("faults=8", "memory", "page faults"), ("work=20000", "user", None)],
)
@pytest.mark.alone
def test_a_planted_difference_comes_first(planted, activity, event):
    with loaded("epoll") as plain, loaded("epoll", planted) as dearer:
        answer = explain("-p", plain, dearer, "-d", 3)
    first = next(change for change in answer["changes"] if change["activity"] != "tracing")
    assert first["activity"] == activity and first["low"] > 0
    assert answer["verdicts"][0]["direction"] == "higher"
    if event:
        assert first["events"][0]["name"] == event
        assert first["events"][0]["values"] == pytest.approx([0, 8], abs=0.1)


def test_by_default_times_are_from_between_windows_and_exact_counts_every_event():
    with loaded("epoll") as server:
        quiet, exact = (explain("-p", server, "-d", 3, *flags) for flags in ([], ["--exact"]))
    assert any("from between them" in note for note in quiet["notes"])
    assert not any("estimated from windows" in note for note in exact["notes"])


def test_recordings_that_alternate_are_paired(tmp_path):
    """How often twins are called different is a rate, which bench/verdicts.py measures."""
    folders = [tmp_path / name for name in "ab"]
    with loaded("epoll", "work=20000") as server:
        for turn, name in enumerate("abbaab"):
            (tmp_path / name).mkdir(exist_ok=True)
            run("record", "-d", 0.8, "-o", tmp_path / name / f"{turn}.zst", "-p", server)
    [paired] = explain(*folders)["verdicts"]
    assert (paired["timing"], paired["rounds"]) == ("paired", 3)


def children(pid):
    return Path(f"/proc/{pid}/task/{pid}/children").read_text().split()


def test_a_master_and_its_workers_are_one_run(tmp_path):
    with Postgres(tmp_path) as postgres:
        master, workers = postgres.pid, children(postgres.pid)
        for pids in ([workers[0], master], [master, workers[0]], [*workers, master]):
            [only] = explain("-d", 0.3, "-p", *pids)["runs"]
            assert only["processes"] >= len(workers)
        with loaded("epoll") as other:
            run("record", "-d", 0.3, "-o", tmp_path / "both.zst", "-p", workers[0], other, master)
    answer = explain(tmp_path / "both.zst")
    assert [each["name"] for each in answer["runs"]] == ["postgres", "resp-epoll"]
    assert not any("Unrelated" in note for note in answer["notes"])


@pytest.mark.xdist_group("explained twins")
def test_the_changes_add_up_and_the_verdict_leaves_tracing_out(twins):
    answer = explain(twins, *PER)
    epoll, uring = answer["runs"]
    assert (answer["unit"], epoll["name"], uring["name"]) == (
        "operation",
        "resp-epoll",
        "resp-uring",
    )
    changes = {change["activity"]: change["seconds"] for change in answer["changes"]}
    whole = [each["cpu_seconds"] / each["operations"] for each in (epoll, uring)]
    assert sum(changes.values()) == pytest.approx(whole[1] - whole[0])
    assert answer["verdicts"][0]["seconds"] == pytest.approx(
        whole[1] - whole[0] - changes["tracing"]
    )
    assert changes["epoll"] < 0 < changes["uring_submit"] and changes["syscall"] < 0
    assert not any("different times" in note for note in answer["notes"])


@pytest.mark.xdist_group("explained twins")
def test_the_text_is_short_and_names_the_events(twins):
    text = run("explain", twins, *PER).stdout
    lines = text.splitlines()
    assert len(lines) <= 40 and "CPU per operation" in " ".join(lines[: lines.index("")])
    assert "syscalls 2." in text and "left out of the verdict" in text and "both pay" in text


def steps(*arguments):
    return [advice["id"] for advice in explain(*arguments)["advice"]]


@pytest.mark.parametrize(
    ("server", "step"),
    [
        ("uring recv=poll_then_recv", "multishot-recv"),
        ("uring async=1", "avoid-punt"),
        ("uring zerocopy=1", "drop-zerocopy"),
        ("sqpoll", "drop-sqpoll"),
    ],
)
@pytest.mark.alone
def test_the_step_that_undoes_a_planted_cost_is_advised(server, step):
    with loaded(*server.split(), rate=0) as pid:
        assert step in steps("-p", pid, "-d", 3)


@pytest.mark.alone
def test_a_tuned_server_is_not_told_to_do_what_it_does():
    with loaded("uring", rate=0) as pid:
        assert set(steps("-p", pid, "-d", 2, *PER)) <= {"register-files"}


@pytest.mark.alone
def test_reads_are_told_to_batch_until_they_do(tmp_path):
    need_root()
    (tmp_path / "data").write_bytes(bytes(1 << 20))
    reads = ("--", workload("randread"), tmp_path / "data", "cached=1", "depth=32", "reads=1500000")
    assert steps(*reads, "batch=0")[0] == "batch"
    assert "batch" not in steps(*reads)


@pytest.mark.alone
def test_netty_is_told_to_use_multishot_receive():
    need_root()
    with Netty("io_uring") as netty:
        netty.wrk(seconds=4, connections=32)
        with Background(*netty.wrk_command(seconds=60, connections=32)):
            assert "multishot-recv" in steps("-p", netty.pid, "-d", 8)


@pytest.mark.alone
def test_a_planted_wait_is_named_as_the_cause_of_latency(tmp_path):
    need_root()
    paths = {ms: tmp_path / f"{ms}.zst" for ms in (0, 5)}
    for ms, path in paths.items():
        run("record", "-o", path, "--", *known(f"delay stage=socket ms={ms} n=100"))
    answer = explain(*paths.values())
    assert answer["waits"][0]["stage"] == "socket" and answer["waits"][0]["after"] > 0.004
    assert "data waits in the socket" in answer["next"][0]


@pytest.mark.alone
def test_around_a_command_it_bounds_the_gain_and_keeps_the_status():
    need_root()
    script = '"$@" >/dev/null; exit 7'
    result = run("explain", "--", "sh", "-c", script, "sh", *known("burn on=tcp ms=500"), status=7)
    assert "net_softirq" in result.stdout
    assert "A change of I/O model could save at most" in result.stdout


def test_a_signal_ends_a_live_run_with_its_answer():
    with loaded("uring") as server, Uringtop("explain", "--json", "-d", 600, "-p", server) as top:
        assert json.loads(top.stop().stdout)["runs"][0]["comm"] == "resp-uring"


def test_the_first_release_gets_the_answer_that_it_allows():
    answer = explain(OLD / "epoll.jsonl.zst", OLD / "sqpoll.jsonl.zst")
    assert not answer["sampled"] and answer["verdicts"][0]["direction"] == "higher"
    assert {change["activity"] for change in answer["changes"]} == {"user", "other"}
    assert any("has no activities" in note for note in answer["notes"])


@pytest.mark.parametrize(
    ("command", "message"),
    [(["true"], "too few samples"), (known("burn ms=300"), "Measure under load")],
    ids=["no time", "no operations"],
)
def test_too_little_gets_a_plain_message(command, message):
    need_root()
    assert message in " ".join(run("explain", "--", *command).stdout.split())


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([ROOT / "README.md"], 1, "not a recording"),
        ([ROOT / "missing"], 1, "No such file"),
        ([], 2, "needs recordings"),
        ([OLD / "epoll.jsonl.zst"] * 9, 2, "at most 8"),
        ([OLD / "epoll.jsonl.zst"] * 2 + ["--ops", "1,2,3"], 2, "3 numbers for 2 runs"),
        ([OLD / "epoll.jsonl.zst", "--comm", "nobody"], 1, "no process named nobody"),
    ],
)
def test_a_mistake_is_named(arguments, status, message):
    assert message in run("explain", *arguments, status=status).stderr
