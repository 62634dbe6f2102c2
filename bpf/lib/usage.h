// A task's own counters of CPU time, faults and migrations, added to the ledger as differences.
#pragma once

#include "budget.h"

// For usage that no thread record carries. User and system time are in ticks.
COUNTER(cpu_time, cpu, KEYS(enum role role : 8), VALUES(seconds, user_seconds, system_seconds));
COUNTER(scheduling, cpu, KEYS(enum role role : 8),
        VALUES(runqueue_seconds, migrations, threads_started));
COUNTER(faults, faults, KEYS(enum role role : 8), VALUES(minor, major));
DERIVED_COUNTER(unpooled, unpooled, KEYS(enum role role : 8),
                VALUES(switches, preemptions, syscalls));

static __always_inline struct usage usage_of(struct task_struct *task)
{
    struct usage usage = {
        .cpu_ns = task->se.sum_exec_runtime,
        .user_ns = task->utime,
        .system_ns = task->stime,
        .runqueue_ns = run_delay(task),
        .migrations = task->se.nr_migrations,
        .minor_faults = task->min_flt,
        .major_faults = task->maj_flt,
        .disk_bytes = disk_bytes_of(task),
        .switches = task->nvcsw + task->nivcsw,
        .preemptions = task->nivcsw,
    };
    enum vtime_state mode = tickless_mode(task);

    if (mode < VTIME_SYS)
        return usage;
    // Without a tick the kernel adds a running task's time once a second, with its runqueue's
    // clock, and its user or system time only when the mode changes.
    __s64 lag = scheduler_clock(bpf_get_current_task_btf()) - scheduler_clock(task);

    usage.cpu_ns += lag > 0 ? lag : 0;
    __s64 unsplit = usage.cpu_ns - usage.user_ns - usage.system_ns;

    if (unsplit > 0 && mode == VTIME_SYS)
        usage.system_ns += unsplit;
    else if (unsplit > 0)
        usage.user_ns += unsplit;
    return usage;
}

// The periodic walk and an exit can account for one thread at once. Each gets its own part of the
// rise.
__noinline __u64 advance(__u64 *accounted, __u64 now)
{
    for (int attempt = 0; accounted && attempt < 2; attempt++) {
        __u64 before = *accounted;

        if (now <= before)
            break;
        if (__sync_val_compare_and_swap(accounted, before, now) == before)
            return now - before;
    }
    return 0;
}

// Fills `delta` with what the task's own counters gained since the last call.
static __always_inline void take_usage(struct usage *delta, struct task_struct *task,
                                       struct tracked_task *tracked, struct thread *thread)
{
    __u64 syscalls = tracked->accounted.syscalls;
    int more_syscalls = thread->syscalls - syscalls;

    *delta = usage_of(task);
    delta->syscalls = more_syscalls > 0 ? syscalls + more_syscalls : 0;
#pragma unroll
    for (unsigned i = 0; i < sizeof(*delta) / sizeof(__u64); i++)
        ((__u64 *)delta)[i] = advance((__u64 *)&tracked->accounted + i, ((__u64 *)delta)[i]);
}

static __always_inline void count_without_pool(struct usage *delta, __u32 process, __u32 role)
{
    COUNT_SHARED(cpu_time, .process = process, .role = role, .seconds = delta->cpu_ns,
                 .user_seconds = delta->user_ns, .system_seconds = delta->system_ns);
    COUNT_SHARED(scheduling, .process = process, .role = role,
                 .runqueue_seconds = delta->runqueue_ns, .migrations = delta->migrations);
    COUNT_SHARED(faults, .process = process, .role = role, .minor = delta->minor_faults,
                 .major = delta->major_faults);
    COUNT_SHARED(unpooled, .process = process, .role = role, .switches = delta->switches,
                 .preemptions = delta->preemptions, .syscalls = delta->syscalls);
}
