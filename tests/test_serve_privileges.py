"""What `uringtop serve` gives up after attaching, and that it still works."""

import signal
import uuid
from pathlib import Path

import pytest

from exporting import Exporter, run_tenant, tenant
from harness import need_root, run, wait_until

NOBODY = 65534
CAP_KILL = 1 << 5
AMBIENT = [
    *("setpriv", "--reuid=1234", "--regid=1234", "--clear-groups"),
    # The last capability lets it reach a checkout in a private home folder.
    "--securebits=+no_setuid_fixup",
    "--inh-caps=+bpf,+perfmon,+dac_read_search",
    "--ambient-caps=+bpf,+perfmon,+dac_read_search",
]
BARE_ROOT = ["setpriv", "--bounding-set=-all,+bpf,+perfmon,+dac_read_search"]


def threads(pid):
    for task in Path(f"/proc/{pid}/task").iterdir():
        lines = (task / "status").read_text().splitlines()
        yield {key: value.split() for key, _, value in (line.partition(":") for line in lines)}


def assert_runs_as(pid, uid, capabilities=0):
    statuses = list(threads(pid))
    assert len(statuses) == 2
    for status in statuses:
        assert status["Uid"] == status["Gid"] == [str(uid)] * 4
        assert status["NoNewPrivs"] == ["1"]
        sets = [int(status[name][0], 16) for name in ("CapEff", "CapPrm", "CapInh", "CapAmb")]
        assert sets == [capabilities, capabilities, 0, 0]


@pytest.mark.parametrize(
    ("prefix", "options", "uid"),
    [([], [], NOBODY), ([], ["--user", "4321"], 4321), (AMBIENT, [], 1234), (BARE_ROOT, [], 0)],
    ids=["root", "chosen-user", "ambient", "root-that-cannot-setuid"],
)
def test_it_keeps_no_capability_and_still_sees_new_processes(prefix, options, uid):
    name = uuid.uuid4().hex[:10]
    with Exporter("--max-groups", 10_000, *options, prefix=prefix) as exporter:
        assert_runs_as(exporter.pid, uid)
        run_tenant(name=name, rounds=3)
        page = exporter.scrape()
        assert page.total("requests_total", comm=name) == 42
        assert page.total("cpu_seconds_total", comm=name) > 0
        assert ("staying uid 0" in exporter.stop().stderr) == (uid == 0)


def test_root_also_loses_its_groups_and_its_bounding_set():
    with Exporter("--comm", "absent", prefix=["setpriv", "--groups=0,6"]) as exporter:
        for status in threads(exporter.pid):
            assert (status["Groups"], int(status["CapBnd"][0], 16)) == ([], 0)


def test_a_user_that_cannot_be_assumed_is_an_error():
    need_root()
    arguments = ("serve", "--listen", "127.0.0.1:0", "--comm", "absent", "--user", "4321")
    assert "cannot become uid 4321" in run(*arguments, prefix=AMBIENT, status=1).stderr


def test_a_command_keeps_its_user_is_measured_and_is_ended():
    with Exporter("--", *tenant(pause_us=10_000), "name=served") as exporter:
        assert_runs_as(exporter.pid, NOBODY, CAP_KILL)
        exporter.scrape_until(lambda page: page.total("requests_total", comm="served"), "requests")
        (command,) = Path(f"/proc/{exporter.pid}/task/{exporter.pid}/children").read_text().split()
        status = next(threads(command))
        assert (status["Uid"][0], status["NoNewPrivs"]) == ("0", ["0"])
        exporter.stop(signal.SIGTERM)
        wait_until(lambda: not Path(f"/proc/{command}").exists(), "the command's end")


def test_the_exit_status_of_a_command_becomes_ours():
    need_root()
    run("serve", "--listen", "127.0.0.1:0", "--", "sh", "-c", "exit 7", status=7)
