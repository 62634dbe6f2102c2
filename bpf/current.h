// The running thread, found without a helper call. Calls are what a probe spends most on, so each
// switch leaves the next task, and a working copy of its state, in per-CPU memory.
#pragma once

#include "threads.h"

#define SMALLEST_STACK_BYTES 16384

struct running {
    __u64 task;
    __u64 stack;
    struct thread copy; // up to OWN_STATE_BYTES; `process` is zero if there is none
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct running);
} running SEC(".maps");

static __always_inline struct running *running_here(void)
{
    __u32 zero = 0;

    return options.track_switches && options.can_cast ? bpf_map_lookup_elem(&running, &zero) : NULL;
}

static __always_inline void put_back_copy(struct running *cpu, struct task_struct *task,
                                          struct thread *previous)
{
    if (cpu && cpu->copy.process && cpu->task == ADDRESS(task))
        __builtin_memcpy(previous, &cpu->copy, OWN_STATE_BYTES);
}

// `next` is NULL for a bystander.
static __always_inline void take_copy(struct running *cpu, struct task_struct *task,
                                      struct thread *next)
{
    if (!cpu)
        return;
    cpu->task = ADDRESS(task);
    cpu->stack = ADDRESS(READ_ONLY(task)->stack);
    if (next)
        __builtin_memcpy(&cpu->copy, next, OWN_STATE_BYTES);
    else
        cpu->copy.process = 0;
}

// The running task, for reading only. Finding `regs` on the stack that we noted proves that no
// switch has gone untraced since.
static __always_inline struct task_struct *task_of_registers(struct running *cpu,
                                                             struct pt_regs *regs)
{
    if (!options.can_cast)
        return bpf_get_current_task_btf();
    __u64 task = cpu && ADDRESS(regs) - cpu->stack < SMALLEST_STACK_BYTES ? cpu->task
                                                                          : bpf_get_current_task();

    return bpf_rdonly_cast((void *)task, bpf_core_type_id_kernel(struct task_struct));
}

// `current` must be the running task, though it need not be a pointer that helpers accept.
static __always_inline struct thread *running_thread(struct running *cpu,
                                                     struct task_struct *current)
{
    if (cpu && cpu->task == ADDRESS(current) && cpu->copy.process)
        return &cpu->copy;
    return READ_ONLY(current)->bpf_storage ? thread_of(bpf_get_current_task_btf()) : NULL;
}

static __always_inline struct thread *current_thread(void)
{
    return running_thread(running_here(), bpf_get_current_task_btf());
}
