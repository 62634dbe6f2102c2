// Where `trace` and `stacks` hook into the ledger's probes.
#pragma once

#include "stacks.h"
#include "trace.h"

// Rust bindings are generated only for the types that a global variable leads to.
struct {
    enum drill_mode mode;
    enum span_kind span_kind;
    enum span_flag span_flag;
    enum stack_limit stack_limit;
    struct request_span request;
    struct syscall_span syscall;
    struct run_span run;
    struct wait_span wait;
} drill_bindings;

static __always_inline void drill_waking(void *context, struct task_struct *task,
                                         struct thread *thread)
{
    // A birth is seen even without the scheduler's probes.
    if (drills(DRILL_TRACE) && options.track_switches)
        trace_waking(task, thread);
    else if (drills(DRILL_WAKERS))
        stacks_waking(context, task, thread->waker);
}

static __always_inline void drill_switch_out(void *context, struct task_struct *task,
                                             struct thread *thread, bool dead)
{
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

extern void bpf_preempt_disable(void) __ksym __weak;
extern void bpf_preempt_enable(void) __ksym __weak;

// From 7.0 a probe can be preempted, and the switch would find the thread's track half changed.
// The field came with the verifier's leave to call global functions while preemption is off.
#define WITHOUT_PREEMPTION(call)                                                                   \
    do {                                                                                           \
        if (bpf_core_field_exists(((struct bpf_subprog_info___allows_calls *)0)->might_sleep)) {   \
            bpf_preempt_disable();                                                                 \
            call;                                                                                  \
            bpf_preempt_enable();                                                                  \
        } else {                                                                                   \
            call;                                                                                  \
        }                                                                                          \
    } while (0)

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
                                         struct flight *flight)
{
    // Even before the trace is on, so that no timed flight has another request's notes.
    if (is_set_to(DRILL_TRACE))
        trace_submit(task, thread, flight);
}

static __always_inline void drill_punt(void *context, struct thread *thread, struct flight *flight,
                                       __u8 op, enum punt why)
{
    if (is_set_to(DRILL_TRACE) && flight)
        notes_of(flight)->punt = microseconds_in_flight(flight) << 2 | why;
    else if (drills(DRILL_PUNTS))
        count_stack(context, thread, why, op);
}

static __always_inline void drill_poll(struct flight *flight)
{
    if (is_set_to(DRILL_TRACE))
        notes_of(flight)->polled_us = microseconds_in_flight(flight);
}

static __always_inline void drill_complete(__u32 process, struct flight *flight, __u8 op,
                                           enum request_path path, __u64 user_data, int result,
                                           bool is_last)
{
    if (drills(DRILL_TRACE))
        trace_complete(process, flight, op, path, user_data, result, is_last);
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
