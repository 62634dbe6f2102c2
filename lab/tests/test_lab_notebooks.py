"""The notebooks run, and their recordings show what their text says."""

import json

import nbclient
import nbformat
import pytest
from lab_support import RECORDINGS, ROOT
from pytest import approx

import uringtop
from uringtop import spikes

NOTEBOOKS = ["post-mortem", "io_uring-versus-epoll", "irq-versus-polling"]


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_it_runs_and_draws(name, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "lab" / "src"))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    notebook = nbformat.read(RECORDINGS.parent / f"{name}.ipynb", as_version=4)
    nbclient.execute(notebook, cwd=str(RECORDINGS.parent), timeout=600, startup_timeout=600)
    assert json.dumps(notebook).count('"image/png"') >= 2


def costs(name, requests):
    return uringtop.cost_per_request(uringtop.load(RECORDINGS / f"{name}.jsonl.zst"), requests)


def test_the_spike_is_the_whole_file_coming_back_from_the_disk():
    run = uringtop.load(RECORDINGS / "spike.jsonl.zst").window(1, -0.5)
    start, end = spikes.find(run).loc[0, ["start", "end"]]
    sharpest = spikes.explain(run, start, end).index[:3]
    assert set(sharpest) == {"completions.page_cache", "disk", "disk.irq"}
    completions = run.window(start, end).total("completions", "path")
    assert completions.loc["page_cache", "bytes"] == 16 << 20
    assert (set(completions.index), completions["errors"].sum()) == ({"inline", "page_cache"}, 0)


def test_fio_and_the_ledger_count_the_same_reads():
    assert costs("spike", uringtop.load_benchmark(RECORDINGS / "spike.fio.json"))["sqes"] == 1


def test_the_back_ends():
    epoll, uring, sqpoll = (
        costs(name, uringtop.load_benchmark(RECORDINGS / f"{name}.valkey.txt"))
        for name in ("epoll", "uring", "sqpoll")
    )
    assert epoll[["syscalls.recvfrom", "syscalls.sendto"]].tolist() == approx([1, 1], rel=0.01)
    assert epoll["syscalls"] > uring["syscalls"] > sqpoll["syscalls"]
    assert sqpoll["cpu_us.app"] < uring["cpu_us"] < sqpoll["cpu_us"]
    assert sqpoll["wakeups.sqpoll"] > sqpoll["wakeups"] / 2


def test_polling():
    irq, iopoll, hybrid, no_queue = (
        costs(name, 2000) for name in ("irq", "iopoll", "hybrid", "iopoll-no-queue")
    )
    assert irq["disk.irq"] == no_queue["disk.irq"] == 1
    assert iopoll["disk.polled"] == hybrid["disk.polled"] == 1
    assert min(irq["switches.uring_wait"], hybrid["switches.hybrid_sleep"]) > 10 * iopoll["wakeups"]
