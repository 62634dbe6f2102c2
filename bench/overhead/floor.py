"""Empty BPF programs on the hot tracepoints: the least that any tracer of them can cost."""

import contextlib
import ctypes
import os
import platform
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path

SYSCALL_TRACEPOINTS = ("sys_enter", "sys_exit")
SYS_BPF = {"x86_64": 321, "aarch64": 280}[platform.machine()]
PROG_LOAD, RAW_TRACEPOINT_OPEN, TYPE_RAW_TRACEPOINT = 5, 17, 17
RETURN_ZERO = struct.pack("<QQ", 0xB7, 0x95)

libc = ctypes.CDLL(None, use_errno=True)


def hot_tracepoints() -> list[str]:
    renamed = b"btf_trace_io_uring_submit_req" in Path("/sys/kernel/btf/vmlinux").read_bytes()
    submit = "io_uring_submit_req" if renamed else "io_uring_submit_sqe"
    others = (
        "io_uring_complete",
        "sched_switch",
        "sched_waking",
        "block_getrq",
        "block_rq_complete",
    )
    return [submit, *others, *SYSCALL_TRACEPOINTS]


def bpf(command: int, attributes: bytes) -> int:
    descriptor: int = libc.syscall(SYS_BPF, command, attributes, len(attributes))
    if descriptor < 0:
        raise SystemExit(f"bpf(): {os.strerror(ctypes.get_errno())}; run the benchmark as root")
    return descriptor


@contextlib.contextmanager
def empty_programs(tracepoints: Sequence[str]) -> Iterator[None]:
    code, licence = ctypes.create_string_buffer(RETURN_ZERO), ctypes.create_string_buffer(b"GPL")
    load = struct.pack("IIQQ", TYPE_RAW_TRACEPOINT, 2, *map(ctypes.addressof, (code, licence)))
    with contextlib.ExitStack() as attached:
        for tracepoint in tracepoints:
            program = bpf(PROG_LOAD, load)
            attached.callback(os.close, program)
            name = ctypes.create_string_buffer(tracepoint.encode())
            link = bpf(RAW_TRACEPOINT_OPEN, struct.pack("QI", ctypes.addressof(name), program))
            attached.callback(os.close, link)
        yield
