"""`uringtop compare` on servers and commands whose work is known by construction."""

import json
import os
import shlex
import signal
import statistics
import sys
import tempfile
from pathlib import Path

import pytest

from harness import ROOT, URINGTOP, Background, need_root, run, tool, wait_until, workload

TOY = shlex.join([sys.executable, "-IS", str(ROOT / "tests/toy_server.py")])
SERVER = f"{TOY} serve {{port}} pid=pids"
LOAD = f"{TOY} load {{port}} 50"
#: Any spread will do, so it stops after the fewest rounds. The limit only bounds a hang.
BRIEF = ("--precision", 100, "--time-limit", 100)
#: Makes the file `now` in the fifth measured round. Only two are traced.
MIDWAY = """grep -v timed out/turns.jsonl | grep -q '"round":4' && touch now"""
#: For a test that counts loads, since a client that fills its CPU would bring extra rounds.
FREE = ("--narrow", "off")
NAMES = ("-n", "old", "-n", "new")
NOBODY = 65534


@pytest.fixture(autouse=True)
def home(scratch, monkeypatch):
    need_root()
    monkeypatch.chdir(scratch)
    monkeypatch.delenv("SUDO_UID", raising=False)
    yield
    assert left_behind() == []


def left_behind():
    lines = Path("pids").read_text().splitlines() if Path("pids").exists() else []
    return [line for line in lines if Path("/proc", line.split()[0]).exists()]


def compare(*arguments, status=0, **options):
    return run("compare", *arguments, status=status, **options)


def quiet_turns(name):
    log = Path("out/turns.jsonl")
    lines = log.read_text().split("\n")[:-1] if log.exists() else []
    turns = [turn for line in lines for turn in json.loads(line).get("turns", [])]
    return [
        turn for turn in turns if turn["run"] == name and not {"recording", "timed"} & turn.keys()
    ]


def midway(*commands, load=LOAD):
    arguments = (*commands, "--load", f"{MIDWAY}; {load}", *NAMES, *BRIEF, "-o", "out", "--json")
    return Background(URINGTOP, "compare", *arguments, *FREE)


def kept_rounds():
    return json.loads(run("explain", "out", "--json").stdout)["verdicts"][0]["rounds"]


def test_both_models_are_credited_with_the_clients_requests_and_the_folder_tells_the_same():
    resp, client = workload("resp"), tool("valkey-benchmark")
    servers = [f"'{resp}' serve {backend} {{port}}" for backend in ("epoll", "uring")]
    load = f"'{client}' -p {{port}} -t get -c 10 -n 5000 -q"
    shown = compare(*servers, "--load", load, *BRIEF, *FREE, "-o", "out", "--json").stdout
    answer = json.loads(shown)

    for name in ("epoll", "uring"):
        assert [turn["work"] for turn in quiet_turns(name)] == pytest.approx([5000] * 10, rel=0.02)
    [verdict] = answer["verdicts"]
    assert (answer["unit"], verdict["run"], verdict["rounds"]) == ("reply", "uring", 10)
    for figure in (verdict["cpu"], verdict["throughput"]):
        assert figure["low"] < figure["change"] < figure["high"]
    epoll, uring = answer["runs"]
    assert (epoll["model"], uring["model"]) == ("epoll", "io_uring")
    assert "epoll" in epoll["activities"] and "epoll" not in uring["activities"]
    assert json.loads(run("explain", "out", "--json").stdout) == answer
    for recording in Path("out").glob("1-epoll/*/recording.jsonl.zst"):
        report = json.loads(run("report", recording, "--json").stdout)
        reasons = {row["reason"] for each in report["processes"] for row in each["switches"]}
        assert "epoll_wait" in reasons and "signal" not in reasons


def test_a_load_of_fixed_time_is_counted_as_its_client_counts():
    resp = workload("resp")
    servers = [f"'{resp}' serve epoll {{port}} work={work}" for work in (0, 100_000)]
    load = f"'{resp}' load {{port}} 8 0.05 0 >> $(cat name-{{port}})"
    servers = [f"echo {n} > name-{{port}}; {s}" for n, s in zip(NAMES[1::2], servers, strict=True)]
    gate = ("--fail-above", "cpu=20")
    compare(*servers, "--load", load, *NAMES, *BRIEF, *FREE, *gate, "-o", "out", status=3)
    for name in ("old", "new"):
        counted = [turn["work"] for turn in quiet_turns(name)]
        told = [int(line.split()[0]) for line in Path(name).read_text().splitlines()]
        assert sum(counted) == pytest.approx(sum(told[-len(counted) :]), rel=0.03)


def test_a_loads_start_up_and_ending_are_not_in_its_time():
    load = f"{TOY} load {{port}} 20 start_up=0.15 >> times; sleep 0.1"
    servers = (f"{SERVER} delay=0.002", f"{SERVER} delay=0.002")
    compare(*servers, "--load", load, *NAMES, *BRIEF, "-o", "out")
    measured = [turn["seconds"] for name in ("old", "new") for turn in quiet_turns(name)]
    told = [float(line.split()[1]) for line in Path("times").read_text().splitlines()]
    assert statistics.median(measured) == pytest.approx(statistics.median(told[-20:]), abs=0.05)


def test_commands_on_a_disk_are_credited_with_the_same_work_under_both_models(fio):
    engines = ("libaio", "io_uring")
    commands = [shlex.join(map(str, fio(ioengine=one, iodepth=8, size="8M"))) for one in engines]
    answer = json.loads(compare(*commands, *BRIEF, "-o", "out", "--json").stdout)
    assert [each["name"] for each in answer["runs"]] == list(engines)
    assert answer["unit"] == "operation" and answer["verdicts"][0]["rounds"] == 10
    for engine in engines:
        assert max(turn["work"] for turn in quiet_turns(engine)) == pytest.approx(8 << 20, rel=0.02)


@pytest.mark.alone
def test_commands_of_fixed_time_that_no_counter_follows_are_traced_without_their_start_up(fio):
    keys = {"direct": 0, "invalidate": 0, "time_based": 1, "runtime": "300ms", "ioengine": "psync"}
    commands = [shlex.join(map(str, fio(**keys, bs=size))) for size in ("4k", "256k")]
    commands = [f"sleep 0.3; {command}" for command in commands]
    arguments = (*commands, *NAMES, *BRIEF, "-o", "out", "--json")
    with Background(URINGTOP, "compare", *arguments) as uringtop:
        uringtop.wait_until(lambda: len(quiet_turns("new")) >= 2, "two rounds")
        answer = json.loads(uringtop.stop(status=130).stdout)
    assert "every round was traced" in " ".join(answer["notes"])
    assert statistics.median(turn["seconds"] for turn in quiet_turns("old")) < 0.6


@pytest.mark.parametrize(
    ("order", "options", "status"),
    [(1, BRIEF, 3), (-1, BRIEF, 0), (1, ("--time-limit", 0.1), 4)],
    ids=["shown", "ruled out", "undecided"],
)
def test_the_gate(order, options, status):
    commands = ["sleep 0.005", "sleep 0.1"][::order]
    compare(*commands, "--fail-above", "throughput=5", *options, status=status)


@pytest.mark.parametrize(
    ("server", "load", "said"),
    [
        ("echo bad {port} >&2; exit 2", LOAD, "new failed: server exited early with status 2: bad"),
        ("no-such-server {port}", LOAD, "not found; check its name, and PATH"),
        ("echo $$ >> pids; exec sleep 999 # {port}", LOAD, "new failed: server did not listen on"),
        (SERVER, "echo refused {port}; exit 7", "failed: load exited with status 7: refused"),
        (SERVER, "true {port}", "load sent nothing to its server's TCP port"),
        (SERVER, f"{LOAD}; echo '  Non-2xx or 3xx responses: 50'", "load reported errors: Non-2xx"),
        (SERVER, "echo $$ >> pids; exec sleep 999 # {port}", "too few rounds fit in the time"),
    ],
    ids=["exits", "missing", "deaf", "load fails", "load misses", "load complains", "load hangs"],
)  # fmt: skip
def test_what_cannot_be_measured_gets_an_error_and_no_answer(server, load, said):
    limit = 6 if "sleep" in server + load else 100
    result = compare(SERVER, server, "--load", load, *NAMES, "--time-limit", limit, status=1)
    assert said in result.stderr and result.stdout == ""


@pytest.mark.parametrize(
    ("commands", "said"),
    [
        (
            [SERVER, f"{SERVER} fails=.", "--load", LOAD],
            "old sent 27 bytes a reply and new 3 bytes",
        ),
        ([f"dd if=/dev/zero of=/dev/null count={n}000" for n in (2, 4)], "new did 8,0"),
    ],
    ids=["errors", "amounts"],
)
def test_different_work_gets_no_verdict_unless_it_is_allowed(commands, said):
    refused = compare(*commands, *NAMES, *BRIEF, "--json", "--fail-above", "cpu=900", status=1)
    assert said in refused.stderr and json.loads(refused.stdout)["verdicts"] == []
    allowed = compare(*commands, *NAMES, *BRIEF, "--json", "--allow-different-work")
    answer = json.loads(allowed.stdout)
    assert answer["verdicts"] and said in " ".join(answer["notes"])


@pytest.mark.parametrize(
    ("fault", "said"),
    [("dies", "server exited early with status 1: out of luck"), ("fails", "bytes a reply to")],
)
def test_a_server_that_goes_wrong_midway_leaves_a_partial_answer(fault, said):
    with midway(SERVER, f"{SERVER} {fault}=now") as uringtop:
        result = uringtop.wait(1)
    answer = json.loads(result.stdout)
    assert "new failed in round 5" in result.stderr and said in answer["notes"][0]
    assert 4 == answer["verdicts"][0]["rounds"] == kept_rounds()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=str)
def test_however_it_ends_the_rounds_are_kept_and_no_process_is_left(stop):
    daemon = f"trap '' TERM; setsid {SERVER} &"
    load = f"{LOAD}; test ! -e now || {{ echo $$ >> pids; touch hung; exec sleep 999; }}"
    with midway(SERVER, daemon, load=load) as uringtop:
        uringtop.wait_until(Path("hung").exists, "the load to hang")
        states = [Path("/proc", line.split()[0], "stat").read_text() for line in left_behind()]
        assert sum(") T " in state for state in states) == 1
        os.killpg(uringtop.pid, stop)
        result = uringtop.wait(-stop if stop == signal.SIGKILL else 128 + stop)
    if stop == signal.SIGKILL:
        wait_until(lambda: not left_behind(), "the servers and the load to end")
    else:
        assert "Interrupted" in json.loads(result.stdout)["notes"][0]
    assert kept_rounds() == 4


def test_a_server_that_hangs_midway_does_not_pass_for_the_end_of_the_time():
    with midway(SERVER, SERVER, load=f"test -e now && sleep 999; {LOAD}") as uringtop:
        assert "load hung for" in uringtop.wait(1).stderr


def test_a_server_that_the_command_did_not_start_is_not_measured_as_free():
    daemon = f"until test -s port; do sleep 0.01; done; exec {TOY} serve $(cat port)"
    with Background("sh", "-c", daemon):
        commands = (SERVER, "echo {port} > port; sleep 999", "--load", f"{TOY} load {{port}} 20000")
        assert "did not start, as with Docker" in compare(*commands, *BRIEF, status=1).stderr


def test_a_server_that_cannot_bear_a_pause_runs_without():
    fragile = f"trap 'exit 9' CONT; {SERVER} & wait"
    result = compare(SERVER, fragile, "--load", LOAD, *NAMES, *BRIEF)
    assert "new exited after a pause" in result.stderr and "CPU per reply" in result.stdout


@pytest.mark.parametrize(("options", "uid"), [((), NOBODY), (("--as-root",), 0)])
def test_under_sudo_the_commands_and_the_files_are_the_callers(options, uid):
    caller = {"SUDO_UID": str(NOBODY), "SUDO_GID": str(NOBODY), "SUDO_USER": "nobody"}
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        commands = ["echo $(id -u) $(id -G) > /dev/stdout"] * 2
        compare(*commands, *BRIEF, *options, "-o", "a/b", cwd=folder, env=os.environ | caller)
        assert set(Path(folder, "a/b/1-A/turns/load.out").read_text().split()[:2]) == {str(uid)}
        assert {path.stat().st_uid for path in Path(folder).rglob("*")} == {uid}


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["a"], "give 2 to 8 commands"),
        (["a {port}", "b {port}"], "needs a client"),
        (["a {port}", "b 80", "--load", "c {port}"], "`b 80` has no {port}"),
        (["a", "b", "-n", "x"], "once for each"),
        (["a", "b", "-n", "x", "-n", "x"], "a name of its own"),
        (["a", "b", "--fail-above", "p99=5"], "give --load"),
        (["a", "b", "--precision", "nan"], "a percentage"),
    ],
)
def test_a_mistake_is_named(arguments, said):
    assert said in compare(*arguments, status=2).stderr


def test_a_folder_that_holds_files_is_left_alone():
    Path("turns.jsonl").write_text("mine")
    assert "new or empty folder" in compare("touch ran", "true", "-o", ".", status=1).stderr
    assert os.listdir() == ["turns.jsonl"] and Path("turns.jsonl").read_text() == "mine"
