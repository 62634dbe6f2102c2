// Copies the top of the current thread's user stack for the collector, which unwinds it and drops
// the copy.
#pragma once

#include "spaces.h"

// What it takes to get out of the libraries: from the program itself (which may have them linked
// in), from a call into the kernel, and from the depths of printf or malloc.
#define BYTES_FROM_PROGRAM 512
#define BYTES_FROM_KERNEL 1024
#define BYTES_FROM_LIBRARY 4096

// Kernel time is most of a server's and has few call sites, so fewer samples tell them apart.
#define KERNEL_STRIDE 4

static __always_inline bool has_user_stack(struct task_struct *task)
{
    return !(task->flags & (PF_KTHREAD | PF_IO_WORKER | PF_EXITING)) &&
           !BPF_CORE_READ_BITFIELD(task, in_execve);
}

// Whole chunks are copied, since one that is aligned lies in one page.
static __always_inline __u64 stack_base(void)
{
    return stack_pointer(user_registers(bpf_get_current_task_btf())) & -(__u64)STACK_CHUNK;
}

// The bytes from there that can hold frames. Above the main thread's lies its environment.
__noinline __u64 stack_extent(__u64 base)
{
    __u64 mm = PEEK(struct task_struct, bpf_get_current_task(), mm), area = area_at(mm, base);
    __u64 end = PEEK(struct vm_area_struct, area, vm_end);
    __u64 first_frame = PEEK(struct mm_struct, mm, start_stack);

    // Reading a device's registers can change its state.
    if (!area || PEEK(struct vm_area_struct, area, vm_flags) & (VM_IO | VM_PFNMAP))
        return 0;
    return (base <= first_frame && first_frame < end ? first_frame : end) - base;
}

__noinline __u64 find_area(__u64 address)
{
    __u64 area = area_at(PEEK(struct task_struct, bpf_get_current_task(), mm), address);

    return holds_code(area) ? area : 0;
}

// The caller gives it its label and sends it. `size` is a constant.
static __always_inline struct stack_record *copy_stack(enum code_record kind, __u32 size)
{
    struct task_struct *task = bpf_get_current_task_btf();
    __u64 area = find_area(instruction_pointer(user_registers(task)));
    __u32 pid = visible_id(PEEK(struct task_struct, task, group_leader));
    __u32 file = area ? file_of_area(PEEK(struct task_struct, task, mm), area, pid) : 0;

    // Files and mappings keep the last quarter, since every later stack needs them.
    if (bpf_ringbuf_query(&code_records, BPF_RB_AVAIL_DATA) >
        bpf_ringbuf_query(&code_records, BPF_RB_RING_SIZE) / 4 * 3)
        return NULL;
    struct stack_record *record = bpf_ringbuf_reserve(&code_records, sizeof(*record) + size, 0);

    if (!record)
        return NULL;
    struct pt_regs *regs = user_registers(bpf_get_current_task_btf());

    record->kind = kind;
    describe_area(&record->innermost, area, file, pid);
    record->ip = instruction_pointer(regs);
    record->sp = stack_pointer(regs);
    record->fp = frame_pointer(regs);
    record->lr = link_register(regs);
    record->space = space_of(bpf_get_current_task());
    record->base = record->sp & -(__u64)STACK_CHUNK;
    __u64 extent = stack_extent(record->base), at = 0;

    // A page that was never touched cannot be read, and holds no return address.
#pragma nounroll
    for (; at < size && at < extent; at += STACK_CHUNK) {
        barrier_var(extent);
        bpf_probe_read_user((__u8 *)(record + 1) + at, STACK_CHUNK, (void *)record->base + at);
    }
    record->bytes = at;
    return record;
}

static __always_inline void send_stack(struct stack_record *record)
{
    bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
    if (bpf_ringbuf_query(&code_records, BPF_RB_AVAIL_DATA) * 2 >
        bpf_ringbuf_query(&code_records, BPF_RB_RING_SIZE))
        wake_collector();
}

__noinline int send_top_of_stack(__u32 kind, __u32 size, __u64 first, __u32 second, __u32 third)
{
    struct stack_record *record = size == BYTES_FROM_PROGRAM ? copy_stack(kind, BYTES_FROM_PROGRAM)
                                  : size == BYTES_FROM_KERNEL
                                      ? copy_stack(kind, BYTES_FROM_KERNEL)
                                      : copy_stack(kind, BYTES_FROM_LIBRARY);

    if (!record)
        return false;
    record->label[0] = first;
    record->label[1] = second;
    record->label[2] = third;
    send_stack(record);
    return true;
}

// Has the collector find the function of the program's own that the current thread is in or under.
// `Code::take_callers` gives it with this label. False if it will not come.
static __always_inline bool send_caller(__u64 label)
{
    if (!has_user_stack(bpf_get_current_task_btf()))
        return false;
    announce_space(space_of(bpf_get_current_task()));
    return send_top_of_stack(CODE_CALLER, BYTES_FROM_LIBRARY, label, 0, 0);
}

// For the `functions` table.
__noinline int send_sample(__u32 process, __u32 activity)
{
    struct task_struct *task = bpf_get_current_task_btf();
    __u32 stride = code_state.stride * (activity == ACTIVITY_USER ? 1 : KERNEL_STRIDE);
    __u32 size = BYTES_FROM_KERNEL;

    if (!stride || !has_user_stack(task) || (stride > 1 && bpf_get_prandom_u32() % stride))
        return 0;
    if (activity == ACTIVITY_USER) {
        __u64 ip = instruction_pointer(user_registers(task));
        __u64 mm = PEEK(struct task_struct, task, mm);
        bool in_program = ip >= PEEK(struct mm_struct, mm, start_code) &&
                          ip < PEEK(struct mm_struct, mm, end_code);

        size = in_program ? BYTES_FROM_PROGRAM : BYTES_FROM_LIBRARY;
    }
    announce_space(space_of(bpf_get_current_task()));
    return send_top_of_stack(CODE_SAMPLE, size, process, activity, stride);
}
