// Under --budget the hot probes run in windows. These programs keep the edges from leaving a mark.
#pragma once

#include "looks.h"
#include "scheduler.h"

// What the thread did since the last window is unknown, as it was before the attach.
static __always_inline void forget_past(struct task_struct *task, struct thread *thread)
{
    thread->reason = REASON_OTHER;
    thread->waker = NO_WAKER;
    thread->is_running = task->on_cpu;
    thread->voluntary_switches = task->nvcsw;
    thread->iowait = thread->expects_waker = thread->has_switched = false;
    thread->in_syscall = false;
    thread->in_call = NO_CALL;
    thread->syscall_kind = SYSCALL_PLAIN;
    thread->off_cpu_since = thread->spinning_since = thread->issuing = 0;
    thread->polled_in_flight = thread->loop = 0;
}

// Runs just before a window opens, and just before it closes.
SEC("iter/task")
int cross_edge(struct bpf_iter__task *walk)
{
    struct task_struct *task = walk->task;

    if (!walk->meta->seq_num) {
        learn_clock_offset();
        shared.buffer_epoch++;
        if (is_between_windows())
            shared.window_opened_ns = bpf_ktime_get_ns();
    }
    struct tracked_task *tracked = task ? tracked_task_of(task) : NULL;

    if (!tracked)
        return 0;
    struct thread *thread = thread_of_tracked(task, tracked);

    read_meters(task, tracked);
    adopt_loop(task, thread);
    if (is_between_windows())
        forget_past(task, thread);
    if (options.track_switches)
        account_time_off_cpu(task, thread);
    return 0;
}

// Stands in for a thread's last switch, which accounts for its teardown, when that went untraced.
SEC("tp_btf/sched_process_free")
int BPF_PROG(on_task_freed, struct task_struct *task)
{
    struct tracked_task *tracked = tracked_task_of(task);

    if (tracked && tracked->accounted.cpu_ns < task->se.sum_exec_runtime)
        account_exit(task);
    return 0;
}
