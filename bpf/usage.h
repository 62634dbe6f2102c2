// A task's own counters of CPU time, faults and migrations, added to the ledger as differences.
#pragma once

#include "threads.h"

static __always_inline struct usage usage_of(struct task_struct *task)
{
    return (struct usage){
        .cpu_ns = task->se.sum_exec_runtime,
        .user_ns = task->utime,
        .system_ns = task->stime,
        .runqueue_ns =
            bpf_core_field_exists(task->sched_info.run_delay) ? task->sched_info.run_delay : 0,
        .migrations = task->se.nr_migrations,
        .minor_faults = task->min_flt,
        .major_faults = task->maj_flt,
    };
}

// The periodic walk and an exit can settle one thread at once. Each gets its own part of the rise.
__noinline __u64 advance(__u64 *settled, __u64 now)
{
    for (int attempt = 0; settled && attempt < 2; attempt++) {
        __u64 before = *settled;

        if (now <= before)
            break;
        if (__sync_val_compare_and_swap(settled, before, now) == before)
            return now - before;
    }
    return 0;
}

// Adds what the task's own counters gained since the last call, and returns that gain.
static __always_inline struct usage settle(struct task_struct *task, struct member *member)
{
    struct usage gain = usage_of(task);
    __u32 process = member->thread.process, role = member->thread.role;

#pragma unroll
    for (unsigned i = 0; i < sizeof(gain) / sizeof(__u64); i++)
        ((__u64 *)&gain)[i] = advance((__u64 *)&member->settled + i, ((__u64 *)&gain)[i]);
    add_shared(tag(process, COUNTER_CPU_TIME, role, 0, 0), gain.cpu_ns, gain.user_ns,
               gain.system_ns);
    add_shared(tag(process, COUNTER_SCHEDULING, role, 0, 0), gain.runqueue_ns, gain.migrations, 0);
    add_shared(tag(process, COUNTER_FAULTS, role, 0, 0), gain.minor_faults, gain.major_faults, 0);
    return gain;
}
