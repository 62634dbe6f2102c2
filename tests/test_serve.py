"""What `uringtop serve` exports."""

import json
import os
import re
import uuid
from pathlib import Path

import pytest

from exporting import Exporter, Shell, run_tenant, tenant
from harness import ROOT, Background, need_root, run, unavailable, workload
from harness.cgroups import new_cgroups, own_cgroups


@pytest.fixture
def shell():
    with Shell() as target:
        yield target


@pytest.fixture
def name():
    """A process name that nothing else on the host has."""
    return uuid.uuid4().hex[:10]


def test_known_counts_are_exact_in_the_very_next_scrape(shell):
    with Exporter("-p", shell.pid, "-i", "1h", "--time-all") as exporter:
        shell.run(*tenant(rounds=500))
        page = exporter.scrape()

    def total(metric, **labels):
        return page.total(metric, comm="tenant", **labels)

    assert total("requests_total", op="nop") == 4500
    assert total("completions_total", op="nop", path="inline") == 4000
    assert total("completions_total", op="nop", path="worker") == 500
    assert total("completions_bytes_total", op="read") == 500 * 64
    assert total("errors_total", op="read", errno="EBADF") == 500
    assert total("punts_total", op="nop", reason="forced") == 500
    assert total("syscalls_total", name="getppid") == 500
    assert total("rings_requests_total") == total("requests_total") == 500 * 14
    assert total("completions_latency_seconds_count", op="timeout") == 500
    assert total("completions_latency_timed_total", op="timeout") == 500
    assert total("completions_latency_seconds_bucket", op="timeout", le="0.000016384") == 0
    assert total("waits_time_seconds_count") == total("waits_calls_total")
    assert page.values_of("pid", "cpu_seconds_total", comm="sh") >= {str(shell.pid)}
    assert page.lint() == ""


def test_every_table_that_has_rows_is_exported_and_documented(shell, scratch):
    (scratch / "block").write_bytes(bytes(4096))
    schema = json.loads(run("generate", "schema").stdout)
    with Exporter("-p", shell.pid, "--overhead", "--check-buffers") as exporter:
        shell.run(workload("pathology"), "buffer-hazard")
        command = tenant(pause_us=5000, refused=1, direct=scratch / "block")
        shell.run(*command, background=True)
        # These need a device that polls, a request that is in flight at a scrape, a quota,
        # and work that is never taken.
        rare = {"polling", "pending", "throttling", "backlog"}
        # These need TCP clients, a stall, a file that blocks or a buffer ring.
        rare |= {"replies", "slow", "starved", "connections", "connection_memory", "sockets"}
        rare |= {"outside", "stalls", "files", "buffer_rings", "barred"}
        rare |= {"functions"}  # Never exported.
        tables = {table["name"] for table in schema} - rare
        page = exporter.scrape_until(
            lambda page: tables <= {metric.split("_")[0] for metric, _ in page.series}, "all tables"
        )
    documented = re.findall(r"^\| `(\w+)`", (ROOT / "docs/metrics.md").read_text(), re.MULTILINE)
    assert set(re.findall(r"^# TYPE (\w+)", page.text, re.MULTILINE)) <= set(documented)
    assert not re.search(r"[{,]tid=|iou-wrk-\d", page.text)
    assert page.total("build_info", kernel=os.uname().release) == 1
    assert page.total("probe_attached") > 0 and page.total("probe_runs_total") > 0
    assert page.total("lost_total") is not None


def test_a_host_groups_its_asynchronous_processes_and_keeps_the_counts_of_the_dead(name, tmp_path):
    (tmp_path / f"{name}-plain").symlink_to("/bin/sh")
    with Exporter("--max-groups", 10_000) as exporter:
        with Background(tmp_path / f"{name}-plain", "-c", "exit") as plain:
            plain.wait()
        for runs in (1, 2, 3):
            run_tenant(name=name, rounds=10)
            page = exporter.scrape()
            assert page.total("requests_total", comm=name, op="nop") == 90 * runs
    ((labels, _),) = page.rows("requests_total", comm=name, op="nop")
    assert "pid" not in labels and labels["cgroup"].startswith("/")
    assert f"{name}-plain" not in page.text
    assert page.lint() == ""


def test_by_pid_tells_namesakes_apart(name):
    with Exporter("--by", "pid", "--max-groups", 10_000) as exporter:
        rounds_by_pid = {}
        for rounds in (1, 2):
            with Background(*tenant(name=name, rounds=rounds)) as program:
                program.wait()
                rounds_by_pid[str(program.pid)] = rounds
        rows = exporter.scrape().rows("requests_total", comm=name, op="send")
    assert {labels["pid"]: value for labels, value in rows} == rounds_by_pid


def test_groups_past_the_limit_are_folded_and_nothing_is_lost(shell):
    with Exporter("-p", shell.pid, "--by", "group", "--max-groups", 4, "-i", "1h") as exporter:
        shell.run(*tenant(name="t", copies=10, rounds=5))
        page = exporter.scrape()
    assert page.total("groups") == page.total("groups_limit") == 4
    # The shell, the tenant and its ten children compete for four places.
    assert page.total("groups_folded_total") == 8
    assert page.total("requests_total", op="send") == 50
    assert page.total("requests_total", op="send", comm="(other)") >= 35


def test_a_dead_group_expires_and_an_idle_one_stays(shell):
    with Exporter("-p", shell.pid, "--by", "group", "--expire", 0.2, "-i", "1h") as exporter:
        shell.run(*tenant(rounds=1))
        assert exporter.scrape().total("requests_total", comm="tenant") == 14
        page = exporter.scrape_until(lambda page: page.total("groups_expired_total"), "the expiry")
    assert page.values_of("comm", "cpu_seconds_total") == {"sh"}
    assert page.total("groups_expired_total") == 1


def test_an_unavailable_table_is_named_and_has_no_series(shell):
    with Exporter("-p", shell.pid, "--probes", "uring") as exporter:
        shell.run(*tenant(rounds=1))
        page = exporter.scrape()
    assert page.total("requests_total") == 14
    assert page.total("unavailable", measurement="syscalls") == 1
    assert page.total("syscalls_total") is None and page.total("switches_total") is None
    assert 0 in {value for _, value in page.rows("probe_attached")}


def test_a_finding_becomes_a_gauge(shell):
    with Exporter("-p", shell.pid) as exporter:
        shell.run(*tenant(pause_us=2000), background=True)
        labels = {"comm": "tenant", "id": "op-errors"}
        page = exporter.scrape_until(lambda page: page.total("findings", **labels), "a finding")
    assert page.total("findings", **labels) == 1
    assert page.values_of("severity", "findings", **labels) <= {"info", "warn", "critical"}


def test_any_process_name_gives_valid_output(name):
    tag = name[:6].encode()
    labels = {
        tag + b'"} 1\n#': '"} 1\\x0a#',
        tag + b"\\n\\": "\\n\\",
        tag + b"\xff\x1b[2J": "\\xff\\x1b[2J",
        # The kernel cuts a name at 15 bytes, here inside a character.
        tag + "ééééé".encode(): "éééé\\xc3",
    }
    with Exporter("--max-groups", 10_000) as exporter:
        for comm in [*labels, b"", b"(other)"]:
            with Background(workload("tenant"), "rounds=1", b"name=" + comm) as program:
                program.wait()
        page = exporter.scrape()
    assert page.lint() == ""
    for shown in labels.values():
        assert page.total("requests_total", comm=name[:6] + shown) == 14


@pytest.mark.parametrize("version", [1, 2])
def test_series_carry_the_container_and_the_pod(version, name):
    need_root()
    parents = list(own_cgroups(version))
    if not parents:
        unavailable(f"cgroup v{version} is not mounted")
    if version == 1 and "0::/\n" not in Path("/proc/self/cgroup").read_text():
        unavailable("this process has a cgroup v2 path, which hides the v1 ones")
    pod, container = str(uuid.uuid4()), os.urandom(32).hex()
    path = {
        1: f"pod{pod}/{container}",
        2: f"kubepods-pod{pod.replace('-', '_')}.slice/cri-containerd-{container}.scope",
    }[version]
    labels = {"comm": name, "container_id": container, "pod_uid": pod}
    with (
        new_cgroups(parents, path) as inside,
        Exporter("--max-groups", 10_000) as exporter,
        Background(*inside, *tenant(name=name, pause_us=10_000)),
    ):
        page = exporter.scrape_until(lambda page: page.total("requests_total", **labels), "series")
    (cgroup,) = page.values_of("cgroup", "requests_total", **labels)
    assert cgroup.endswith(path)
