// What differs between x86-64 and arm64: syscall registers and the interrupt context.
#pragma once

#include "compat.h"

// A user register of a task that is known by a bare address, and may be on another CPU.
#define REGISTER_AT(task, name)                                                                    \
    ({                                                                                             \
        __u64 saved = PEEK(struct task_struct, task, stack) + read_mostly.registers_offset;        \
        PEEK(struct pt_regs, saved, name);                                                         \
    })

#if defined(__TARGET_ARCH_x86)

static __always_inline bool in_32_bit_call(struct task_struct *task)
{
    return task->thread_info.status & TS_COMPAT;
}

// Negative when the kernel was entered by a fault or an interrupt.
static __always_inline int syscall_number(struct pt_regs *regs)
{
    return regs->orig_ax;
}

static __always_inline __u32 without_abi_bit(int number)
{
    return number & ~X32_SYSCALL_BIT;
}

static __always_inline __u64 instruction_pointer(struct pt_regs *regs)
{
    return regs->ip;
}

static __always_inline __u64 stack_pointer(struct pt_regs *regs)
{
    return regs->sp;
}

static __always_inline __u64 frame_pointer(struct pt_regs *regs)
{
    return regs->bp;
}

static __always_inline __u64 link_register(struct pt_regs *regs)
{
    return 0;
}

static __always_inline __u64 without_signature(__u64 return_address)
{
    return return_address;
}

// Both loads come first: the verifier rejects a load whose offset depends on a branch.
#define ARGUMENT(task, regs, native, compat)                                                       \
    ({                                                                                             \
        __u64 wide = (regs)->native, narrow = (__u32)(regs)->compat;                               \
        barrier_var(wide);                                                                         \
        barrier_var(narrow);                                                                       \
        in_32_bit_call(task) ? narrow : wide;                                                      \
    })
#define FIRST_ARGUMENT(task, regs) ARGUMENT(task, regs, di, bx)
#define SECOND_ARGUMENT(task, regs) ARGUMENT(task, regs, si, cx)
#define THIRD_ARGUMENT(task, regs) ARGUMENT(task, regs, dx, dx)
#define FOURTH_ARGUMENT(task, regs) ARGUMENT(task, regs, r10, si)

static __always_inline bool in_32_bit_call_at(__u64 task)
{
    return PEEK(struct task_struct, task, thread_info.status) & TS_COMPAT;
}

static __always_inline int syscall_number_at(__u64 task)
{
    return REGISTER_AT(task, orig_ax);
}

static __always_inline __u64 user_address_at(__u64 task)
{
    return REGISTER_AT(task, ip);
}

#define FIRST_ARGUMENT_AT(task)                                                                    \
    (in_32_bit_call_at(task) ? REGISTER_AT(task, bx) : REGISTER_AT(task, di))
#define THIRD_ARGUMENT_AT(task) REGISTER_AT(task, dx)
#define FOURTH_ARGUMENT_AT(task)                                                                   \
    (in_32_bit_call_at(task) ? REGISTER_AT(task, si) : REGISTER_AT(task, r10))

// Under FRED a call leaves no mark in the registers. A 32-bit call returns as if from `int 0x80`.
static __always_inline bool is_back_from_syscall(struct pt_regs *regs)
{
    const __u16 syscall = 0x050f, int_0x80 = 0x80cd, code_of_32_bits = 0x23;
    __u16 previous;

    return !bpf_probe_read_user(&previous, sizeof(previous), (__u16 *)regs->ip - 1) &&
           previous == ((__u16)regs->cs == code_of_32_bits ? int_0x80 : syscall);
}

// Whether seccomp, audit or a debugger makes its syscalls take the path that our probes need.
static __always_inline bool has_slow_syscalls_anyway(struct task_struct *task)
{
    return task->thread_info.syscall_work & ~SYSCALL_WORK_TRACEPOINT;
}

// The resume flag stays set until the instruction that faulted has run. An interrupt in the middle
// of a string instruction sets it too.
static __always_inline bool is_back_from_fault(struct pt_regs *regs)
{
    const __u8 rep = 0xf3, repne = 0xf2, operand_size = 0x66;
    __u8 code[2];

    if (!(regs->flags & X86_EFLAGS_RF) || bpf_probe_read_user(code, sizeof(code), (void *)regs->ip))
        return false;
    __u8 prefix = code[0] == operand_size ? code[1] : code[0];

    return prefix != rep && prefix != repne;
}

// Per-CPU variables cannot be named without CONFIG_KALLSYMS_ALL. The runqueue is one of them and
// the current task points to it, so the others are at known distances from there.
static __always_inline __u64 per_cpu_word(struct task_struct *current, __s64 distance)
{
    return has_runqueue() ? peek_pointer(ADDRESS(READ_ONLY(current)->se.cfs_rq->rq) + distance) : 0;
}

static __always_inline __u32 preempt_count(struct task_struct *current)
{
    return per_cpu_word(current, options.runqueue_to_preempt_count);
}

static __always_inline bool preempt_count_is_readable(struct task_struct *current)
{
    return per_cpu_word(current, options.runqueue_to_current_task) == ADDRESS(current);
}

#else

static __always_inline bool in_32_bit_call(struct task_struct *task)
{
    return task->thread_info.flags & TIF_32BIT;
}

static __always_inline int syscall_number(struct pt_regs *regs)
{
    return regs->syscallno;
}

static __always_inline __u32 without_abi_bit(int number)
{
    return number;
}

static __always_inline __u64 instruction_pointer(struct pt_regs *regs)
{
    return regs->pc;
}

static __always_inline __u64 stack_pointer(struct pt_regs *regs)
{
    return regs->sp;
}

static __always_inline __u64 frame_pointer(struct pt_regs *regs)
{
    return regs->regs[29];
}

static __always_inline __u64 link_register(struct pt_regs *regs)
{
    return regs->regs[30];
}

// Pointer authentication signs one in its top bits.
static __always_inline __u64 without_signature(__u64 return_address)
{
    return return_address << 16 >> 16;
}

#define FIRST_ARGUMENT(task, registers) ((registers)->orig_x0)
#define SECOND_ARGUMENT(task, registers) ((registers)->regs[1])
#define THIRD_ARGUMENT(task, registers) ((registers)->regs[2])
#define FOURTH_ARGUMENT(task, registers) ((registers)->regs[3])

static __always_inline bool in_32_bit_call_at(__u64 task)
{
    return PEEK(struct task_struct, task, thread_info.flags) & TIF_32BIT;
}

static __always_inline int syscall_number_at(__u64 task)
{
    return REGISTER_AT(task, syscallno);
}

static __always_inline __u64 user_address_at(__u64 task)
{
    return REGISTER_AT(task, pc);
}

#define FIRST_ARGUMENT_AT(task) REGISTER_AT(task, orig_x0)
#define THIRD_ARGUMENT_AT(task) REGISTER_AT(task, regs[2])
#define FOURTH_ARGUMENT_AT(task) REGISTER_AT(task, regs[3])

static __always_inline bool is_back_from_syscall(struct pt_regs *regs)
{
    const __u32 svc = 0xd4000001;
    __u32 previous;

    return !bpf_probe_read_user(&previous, sizeof(previous), (__u32 *)regs->pc - 1) &&
           previous == svc;
}

static __always_inline bool has_slow_syscalls_anyway(struct task_struct *task)
{
    return task->thread_info.flags & TIF_TRACE_AUDIT_OR_SECCOMP;
}

// Nothing in the registers tells.
static __always_inline bool is_back_from_fault(struct pt_regs *regs)
{
    return false;
}

static __always_inline __u32 preempt_count(struct task_struct *current)
{
    return current->thread_info.preempt.count;
}

static __always_inline bool preempt_count_is_readable(struct task_struct *current)
{
    return true;
}

#endif

static __always_inline __u32 slot_of_call(bool is_32_bit, int number)
{
    __u32 slot = without_abi_bit(number);

    if (slot >= SYSCALLS_PER_ABI)
        slot = SYSCALLS_PER_ABI - 1;
    slot += is_32_bit ? SYSCALLS_PER_ABI : 0;
    barrier_var(slot);
    return slot & (SYSCALL_SLOTS - 1);
}

static __always_inline __u32 syscall_slot(struct task_struct *task, int number)
{
    return slot_of_call(in_32_bit_call(task), number);
}
