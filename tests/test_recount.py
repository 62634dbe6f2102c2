"""An independent BCC script counts the same process at the same time."""

import json
import os
import subprocess

from harness import ROOT, Background, Held, Uringtop, need_root, unavailable

SYSTEM_PYTHON = "/usr/bin/python3"
INITIAL_PID_NAMESPACE = 0xEFFFFFFC


def test_bcc_agrees_on_syscalls_switches_and_submissions():
    need_root()
    if subprocess.run([SYSTEM_PYTHON, "-c", "import bcc"], check=False).returncode:
        unavailable("python3-bpfcc is not installed: run scripts/setup")
    if os.stat("/proc/self/ns/pid").st_ino != INITIAL_PID_NAMESPACE:
        unavailable("the BCC script needs the initial PID namespace")
    with (
        Held("threads n=200 wave=10 nops=64 batch=4 async=1") as load,
        Background(SYSTEM_PYTHON, ROOT / "tests/recount_bcc.py", load.target) as bcc,
    ):
        bcc.wait_for("recount: measuring")
        with Uringtop("stat", "--json", "-p", load.target) as uringtop:
            load.work()
            process = uringtop.snapshot().process()
        recount = json.loads(bcc.stop().stdout)
    assert process.total("requests") == recount["submissions"] == 200 * 64
    assert process.total("switches") == recount["switches"]
    assert process.total("syscalls") == sum(recount["syscalls"].values())
    # BCC's table of names ends before the newer calls.
    named = {name: count for name, count in recount["syscalls"].items() if "unknown" not in name}
    assert len(named) >= 5
    assert named.items() <= process.by("syscalls", "name").items()
