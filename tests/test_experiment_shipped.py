"""The shipped experiments, run as a user runs them."""

import json
import os

import pytest

from harness import ROOT, URINGTOP, Background, need_root, tool
from uringtop import measures
from uringtop.experiment.spec import read_experiment


def quick(name, folder, *options):
    """For each case, each variant's ledger per operation."""
    need_root()
    command = (ROOT / "scripts" / "experiment", name, "--quick", "-o", folder / "out", *options)
    with Background(*command, env=os.environ | {"URINGTOP": str(URINGTOP)}) as experiment:
        experiment.wait(timeout=900)
    assert "confidence interval" in (folder / "out" / "report.html").read_text()
    return {
        case["name"]: {
            variant["name"]: {name: found["value"] for name, found in variant["ledger"].items()}
            for variant in case["variants"]
        }
        for case in json.loads((folder / "out" / "summary.json").read_text())["cases"]
    }


def test_resp_backends(scratch):
    tool("valkey-server")
    cases = quick("resp-backends", scratch, "--set", "client=valkey-benchmark")
    assert list(cases) == ["reads_per_write=1", "reads_per_write=100"]
    for ledgers in cases.values():
        assert ledgers["epoll"]["syscalls.sendto"] == pytest.approx(1, rel=0.02)
        assert ledgers["epoll"]["sqes"] == ledgers["Valkey"]["sqes"] == 0
        batched = ledgers["epoll, batched writes"]
        assert batched["syscalls.sendto"] + batched["sqes"] == pytest.approx(1, rel=0.02)
        assert ledgers["io_uring"]["sqes"] == pytest.approx(1, rel=0.05)
        assert ledgers["io_uring"]["syscalls"] < ledgers["epoll"]["syscalls"]
        assert ledgers["io_uring"]["cpu_us.sqpoll"] == 0
        assert ledgers["io_uring, SQPOLL"]["cpu_us.sqpoll"] > 0


def test_advice_is_a_valid_experiment_that_takes_every_step():
    cases = read_experiment(ROOT / "lab/experiments/advice.toml").cases
    assert {case.variants["after"].step for case in cases} == set(measures.STEPS)


def test_file_scan(scratch):
    cases = quick("file-scan", scratch)
    cold, warm = (cases[f"cache={cache}, threads=2, pin=1"] for cache in ("cold", "warm"))
    assert cold["mmap"]["faults.major"] > 0
    assert warm["mmap"]["sqes"] == 0 < warm["io_uring, buffered"]["sqes"]
    assert warm["io_uring, O_DIRECT"]["disk"] > warm["io_uring, buffered"]["disk"]
    assert cold["io_uring, buffered"]["disk"] > warm["io_uring, buffered"]["disk"]


def test_disk_engines(scratch):
    tool("fio")
    [ledgers] = quick("disk-engines", scratch, "--repeats", "1", "--set", "depth=8").values()
    assert ledgers["libaio"]["syscalls.io_submit"] > 0
    assert ledgers["io_uring"]["sqes"] == pytest.approx(1, rel=0.1)
    # fio's main thread works while it starts, and then only sleeps.
    [case] = json.loads((scratch / "out/summary.json").read_text())["cases"]
    assert "nanosleep" not in json.dumps(case["variants"][0]["limit"])


def test_netty_transports(scratch):
    tool("wrk")
    [ledgers] = quick("netty-transports", scratch).values()
    assert ledgers["epoll"]["sqes"] == 0
    assert ledgers["io_uring"]["sqes"] > 0.9


def test_netty_takes_its_advised_step(scratch):
    tool("wrk")
    [ledgers] = quick("netty-multishot", scratch).values()
    assert ledgers["multishot"]["sqes"] < 0.7 * ledgers["io_uring"]["sqes"]
    [case] = json.loads((scratch / "out/summary.json").read_text())["cases"]
    before, after = (variant["prediction"] for variant in case["variants"])
    assert before is None and after["step"] == "multishot-recv"


def test_monoio_drivers(scratch):
    [ledgers] = quick("monoio-drivers", scratch).values()
    assert ledgers["epoll"]["sqes"] == 0
    assert ledgers["io_uring"]["sqes"] == pytest.approx(2, rel=0.05)


def test_postgres_aio(scratch):
    tool("postgres")
    [ledgers] = quick("postgres-aio", scratch, "--repeats", "1").values()
    assert ledgers["sync"]["sqes"] == ledgers["worker"]["sqes"] == 0 < ledgers["io_uring"]["sqes"]


def test_the_twins_from_debian_are_valid_experiments():
    for name, variants in (
        ("qemu-img", {"native", "io_uring"}),
        ("asio-backends", {"epoll", "io_uring"}),
    ):
        cases = read_experiment(ROOT / f"lab/experiments/{name}.toml").cases
        assert [set(case.variants) for case in cases] == [variants] * 2
