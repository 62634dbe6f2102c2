"""`trace` and `stacks` on the oldest and newest kernels, and on arm64."""

import tempfile
from pathlib import Path

import pytest

from drilling import Stacks, Trace
from harness import BUILD, ROOT, URINGTOP, Background, workload

pytestmark = pytest.mark.guest
BOOT_PATIENCE = 900
SCRIPT = """
    set -e
    cp "$1" "$2" "$3" /run
    cd "$4"
    /run/uringtop trace -o trace.json -- /run/known nop n=20 async=1
    /run/uringtop stacks -o sleeps --weight count -- /run/known timeout n=5 us=100000
    /run/uringtop stacks -o wakers --wakers -- /run/known timeout n=5 us=100000
    /run/uringtop stacks -o punts --punts -- /run/known nop n=20 async=1
    /run/uringtop stacks -o faults --faults -- /run/known faults n=500
    /run/uringtop stacks -o cpu --cpu -- /run/known burn on=copy ms=200
    /run/uringtop stacks -o unwound --faults -- /run/calls 1 touch_for_reader=50
"""


@pytest.mark.parametrize("kernel", ["6.1", "7.3", "arm64-6.1"])
def test_every_mode(kernel):
    programs = [URINGTOP, workload("known"), workload("calls")]
    if kernel.startswith("arm64"):
        programs = [
            BUILD / "arm64" / path for path in ("uringtop", "workloads/known", "workloads/calls")
        ]
    with tempfile.TemporaryDirectory(dir=BUILD) as name:
        command = ("sh", "-c", SCRIPT, "sh", *programs, name)
        with Background(ROOT / "scripts/vm", kernel, "--", *command) as guest:
            guest.wait(0, BOOT_PATIENCE)
        timeline = Trace.read(Path(name, "trace.json"))
        sleeps, wakers, punts, faults, cpu, unwound = (
            Stacks(Path(name, mode).read_text())
            for mode in ("sleeps", "wakers", "punts", "faults", "cpu", "unwound")
        )
    assert [request.args["path"] for request in timeline.of("request")] == ["worker"] * 20
    assert any("(app)" in waker and "(worker)" in woken for waker, woken in timeline.arrows())
    assert sleeps.total("app;uring_wait;known;", ";main;", "io_uring_enter") > 0
    assert wakers.total("app;uring_wait;known;woken by irq;", "io_timeout_fn") > 0
    assert punts.total() == punts.total("app;forced;known;nop;", ";main;") == 20
    assert 500 <= faults.total("app;minor;known;", "touch_pages") <= 503
    assert cpu.total("app;copy;known;", "pread", "vfs_read_[k]") > 0
    assert unwound.total("", ";main;take_rounds;touch_for_reader;touch_pages") >= 50
