// What is kept for each measured thread. A task without this storage is a bystander.
#pragma once

#include "timing.h"

// The task's own counters, as far as they have been added to the ledger.
struct usage {
    __u64 cpu_ns, user_ns, system_ns, runqueue_ns, migrations, minor_faults, major_faults;
};

struct thread {
    // State that only the thread itself changes. While it runs, current.h keeps this part per CPU.
    __u32 process; // a serial number, never reused; set last, when the rest is ready
    __u8 role;
    __u8 in_syscall;

    // The event-loop call in progress, and the end of the one before.
    __u8 in_call;
    __u8 wants_events;
    __u8 may_submit;
    __u32 returned_jiffies;
    __u64 entered_ring;
    __u64 entered_ns;
    __u64 returned_ns;
    struct sampler call_sampler;

    // The ring and the request of the last submission.
    __u64 ring_address;
    __u32 ring;
    __u32 ring_epoch;
    __u64 issuing;
    __u32 ring_flags; // of the ring last submitted to or entered

    __u32 polled_in_flight;
    __u64 spinning_since;

    // State that the scheduler's probes and the walks change, valid only in task storage.
    __u64 off_cpu_since;
    __u64 voluntary_switches;
    __u64 switches;
    __u32 claimed;
    __u8 reason; // of the last switch out
    __u8 waker;
    __u8 iowait;
    __u8 expects_waker;
    __u8 has_switched;
    __u8 is_running;
    __u8 is_counted_live;
    struct usage settled;

    // Kept in the thread group's leader only.
    __u32 live_threads[ROLES];
    __u32 peak_threads[ROLES];
};

#define OWN_STATE_BYTES __builtin_offsetof(struct thread, off_cpu_since)

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct thread);
} threads SEC(".maps");

static __always_inline struct thread *thread_of(struct task_struct *task)
{
    struct thread *thread =
        READ_ONLY(task)->bpf_storage ? bpf_task_storage_get(&threads, task, NULL, 0) : NULL;

    return thread && thread->process ? thread : NULL;
}

// A worker that is exiting looks like a poller, so prefer the role kept in struct thread.
static __always_inline enum role role_of(struct task_struct *task)
{
    if (!(task->flags & PF_IO_WORKER))
        return ROLE_APP;
    return READ_ONLY(task)->worker_private ? ROLE_WORKER : ROLE_SQPOLL;
}

// The task's id in our PID namespace, or zero if it is not visible there.
__noinline __u32 visible_id(__u64 task)
{
    __u64 pid = PEEK(struct task_struct, task, thread_pid);
    __u64 upid = pid + bpf_core_field_offset(struct pid, numbers) +
                 settled.pid_level * bpf_core_type_size(struct upid);

    if (!pid || PEEK(struct pid, pid, level) < settled.pid_level ||
        PEEK(struct upid, upid, ns) != settled.pid_namespace)
        return 0;
    return PEEK(struct upid, upid, nr);
}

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
static __always_inline struct usage settle(struct task_struct *task, struct thread *thread)
{
    struct usage gain = usage_of(task);
    __u32 process = thread->process, role = thread->role;

#pragma unroll
    for (unsigned i = 0; i < sizeof(gain) / sizeof(__u64); i++)
        ((__u64 *)&gain)[i] = advance((__u64 *)&thread->settled + i, ((__u64 *)&gain)[i]);
    add_shared(tag(process, COUNTER_CPU_TIME, role, 0, 0), gain.cpu_ns, gain.user_ns,
               gain.system_ns);
    add_shared(tag(process, COUNTER_SCHEDULING, role, 0, 0), gain.runqueue_ns, gain.migrations, 0);
    add_shared(tag(process, COUNTER_FAULTS, role, 0, 0), gain.minor_faults, gain.major_faults, 0);
    return gain;
}
