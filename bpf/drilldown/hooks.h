// Where `trace` and `stacks` hook into the ledger's probes.
#pragma once

#include "stacks.h"
#include "trace.h"

static __always_inline void drill_waking(void *context, struct task_struct *task,
                                         struct thread *thread)
{
    // A birth is seen even without the scheduler's probes.
    if (drills(DRILL_TRACE) && options.track_switches) {
        trace_waking(task, thread);
    } else if (drills(DRILL_WAKERS)) {
        if (thread->waker != WAKER_IRQ)
            announce_code();
        stacks_waking(context, task, thread->waker);
    }
}

static __always_inline void drill_switch_out(void *context, struct task_struct *task,
                                             struct thread *thread, bool dead)
{
    if (drills(DRILL_SLEEPS))
        announce_code();
    if (drills(DRILL_TRACE))
        trace_switch_out(task, thread, dead);
    else if (drills(DRILL_SLEEPS) || drills(DRILL_WAKERS))
        stacks_switch_out(context, task, thread, dead);
}

static __always_inline void drill_switch_in(void *context, struct task_struct *task,
                                            struct thread *thread, __u32 waker)
{
    if (drills(DRILL_TRACE))
        trace_switch_in(task, thread, waker);
    else if (drills(DRILL_SLEEPS) || drills(DRILL_WAKERS))
        stacks_switch_in(task, thread, waker);
}

static __always_inline void drill_syscall(struct task_struct *task, struct thread *thread,
                                          __u32 slot)
{
    if (drills(DRILL_TRACE) && drill.keeps_syscall[slot])
        WITHOUT_PREEMPTION(trace_syscall(task, thread, slot));
}

static __always_inline void drill_return(struct task_struct *task, struct thread *thread,
                                         long result)
{
    if (drills(DRILL_TRACE))
        WITHOUT_PREEMPTION(trace_return(task, thread, result));
}

static __always_inline void drill_submit(struct task_struct *task, struct thread *thread,
                                         struct inflight *inflight)
{
    // Even before the trace is on, so that no timed request has another's notes.
    if (is_set_to(DRILL_TRACE))
        trace_submit(task, thread, inflight);
}

static __always_inline void drill_punt(void *context, struct thread *thread,
                                       struct inflight *inflight, __u8 op, enum punt_reason why)
{
    if (is_set_to(DRILL_TRACE) && inflight)
        notes_of(inflight)->punt = microseconds_in_flight(inflight) << 2 | why;
    else if (drills(DRILL_PUNTS))
        count_stack(context, thread, why, op);
}

static __always_inline void drill_sample(void *context, struct thread *thread,
                                         enum activity activity)
{
    if (drills(DRILL_SAMPLES) && drill.causes >> activity & 1)
        count_stack(context, thread, activity, 0);
}

static __always_inline void drill_poll(struct inflight *inflight)
{
    if (is_set_to(DRILL_TRACE))
        notes_of(inflight)->polled_us = microseconds_in_flight(inflight);
}

static __always_inline void drill_complete(__u32 process, struct inflight *inflight, __u8 op,
                                           enum request_path path, __u64 user_data, int result,
                                           bool is_last)
{
    if (drills(DRILL_TRACE))
        trace_complete(process, inflight, op, path, user_data, result, is_last);
}

// Runs at the start, for the threads that are already there, and at the end, for what is open.
SEC("iter/task")
int drill_threads(struct bpf_iter__task *walk)
{
    struct task_struct *task = walk->task;
    struct thread *thread = task ? thread_of(task) : NULL;

    if (!task || !thread || task->flags & PF_EXITING)
        return 0;
    if (drill.mode == DRILL_TRACE)
        trace_visit(task, thread);
    else if (drill.mode == DRILL_SLEEPS || drill.mode == DRILL_WAKERS)
        stacks_visit(task, thread);
    return 0;
}
