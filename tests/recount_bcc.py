#!/usr/bin/python3
"""Counts one process's syscalls, switches and io_uring submissions with BCC.

It shares no code with uringtop, so it serves as a second opinion and as a baseline for cost.
It says "recount: measuring" on standard error, and prints JSON on SIGINT or SIGTERM.
"""

import argparse
import json
import os
import signal
import sys
from pathlib import Path

from bcc import BPF
from bcc.syscall import syscall_name

HEADERS = Path(__file__).resolve().parents[1] / "build/tools/linux-headers"

# No kernel structure is read, so the headers need not be the running kernel's.
PROGRAM = """
enum { SWITCHES = -1, SUBMISSIONS = -2 };
BPF_HASH(counts, int, u64);

static inline int count(int key)
{
    if (bpf_get_current_pid_tgid() >> 32 == TARGET)
        counts.atomic_increment(key);
    return 0;
}

int on_syscall(struct bpf_raw_tracepoint_args *context) { return count(context->args[1]); }
int on_switch(struct bpf_raw_tracepoint_args *context) { return count(SWITCHES); }
int on_submit(struct bpf_raw_tracepoint_args *context) { return count(SUBMISSIONS); }
"""


def attach(pid):
    if HEADERS.exists():
        os.environ.setdefault("BCC_KERNEL_SOURCE", str(HEADERS))
    bpf = BPF(text=PROGRAM, cflags=[f"-DTARGET={pid}", "-w"])
    # Two CPUs that insert the same key at once can lose a count.
    counts = bpf["counts"]
    for key in range(-2, 1024):
        counts[counts.Key(key)] = counts.Leaf(0)
    renamed = b"btf_trace_io_uring_submit_req" in Path("/sys/kernel/btf/vmlinux").read_bytes()
    submit = "io_uring_submit_req" if renamed else "io_uring_submit_sqe"
    hooks = {"sys_enter": "on_syscall", "sched_switch": "on_switch", submit: "on_submit"}
    for tracepoint, function in hooks.items():
        bpf.attach_raw_tracepoint(tp=tracepoint, fn_name=function)
    return bpf


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pid", type=int, help="as the initial PID namespace numbers it")
    endings = {signal.SIGINT, signal.SIGTERM}
    signal.pthread_sigmask(signal.SIG_BLOCK, endings)
    bpf = attach(parser.parse_args().pid)
    print("recount: measuring", file=sys.stderr, flush=True)
    signal.sigwait(endings)
    counts = {key.value: count.value for key, count in bpf["counts"].items() if count.value}
    totals = {"switches": counts.pop(-1, 0), "submissions": counts.pop(-2, 0)}
    syscalls = {syscall_name(number).decode(): count for number, count in counts.items()}
    print(json.dumps(totals | {"syscalls": syscalls}))


if __name__ == "__main__":
    main()
