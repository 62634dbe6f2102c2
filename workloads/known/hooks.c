/* CPU time that goes to BPF programs which are not uringtop's. */
#include <linux/bpf.h>

#include "known.h"

#define CLOCK_READS 1200

/* It reads the clock many times, if the caller is this process or `for_anyone` is set. */
static int load_slow_program(enum bpf_prog_type type, bool for_anyone)
{
    struct bpf_insn code[CLOCK_READS + 5], *next = code;
    if (!for_anyone) {
        *next++ = (struct bpf_insn){BPF_JMP | BPF_CALL, .imm = BPF_FUNC_get_current_pid_tgid};
        *next++ = (struct bpf_insn){BPF_ALU64 | BPF_RSH | BPF_K, .imm = 32};
        *next++ = (struct bpf_insn){BPF_JMP | BPF_JNE | BPF_K, .off = CLOCK_READS, .imm = getpid()};
    }
    for (int i = 0; i < CLOCK_READS; i++)
        *next++ = (struct bpf_insn){BPF_JMP | BPF_CALL, .imm = BPF_FUNC_ktime_get_ns};
    /* To a socket filter, this many bytes of the packet are kept. */
    *next++ = (struct bpf_insn){BPF_ALU64 | BPF_MOV | BPF_K, .imm = BLOCK};
    *next++ = (struct bpf_insn){.code = BPF_JMP | BPF_EXIT};
    union bpf_attr load;
    memset(&load, 0, sizeof(load));
    load.prog_type = type;
    load.insn_cnt = next - code;
    load.insns = (uintptr_t)code;
    load.license = (uintptr_t) "GPL";
    return SYS(syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof(load)));
}

static int attach_to_syscalls(int program)
{
    union bpf_attr open;
    memset(&open, 0, sizeof(open));
    open.raw_tracepoint.name = (uintptr_t) "sys_enter";
    open.raw_tracepoint.prog_fd = program;
    return SYS(syscall(SYS_bpf, BPF_RAW_TRACEPOINT_OPEN, &open, sizeof(open)));
}

SCENARIO(hooked, "at=socket ms=500",
         "Datagrams, with a slow BPF program as their socket's filter or at=syscall.")
{
    bool is_filter = chosen("at", "socket");
    int program = load_slow_program(
        is_filter ? BPF_PROG_TYPE_SOCKET_FILTER : BPF_PROG_TYPE_RAW_TRACEPOINT, is_filter);
    int ends[2];
    long datagrams = 0;
    open_channel("udp", ends);
    if (is_filter)
        SYS(setsockopt(ends[0], SOL_SOCKET, SO_ATTACH_BPF, &program, sizeof(program)));
    begin();
    int hook = is_filter ? program : attach_to_syscalls(program);
    uint64_t until = clock_ns(CLOCK_THREAD_CPUTIME_ID) + number("ms") * 1000000;
    for (; clock_ns(CLOCK_THREAD_CPUTIME_ID) < until; datagrams += 20) {
        for (int i = 0; i < 20; i++) {
            put_byte(ends[1]);
            get_byte(ends[0]);
        }
    }
    SYS(close(hook));
    return datagrams;
}
