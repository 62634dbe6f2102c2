// Context switches, and the time off the CPU that follows each.
#pragma once

#include "drilldown.h"
#include "reasons.h"
#include "spinning.h"
#include "usage.h"
#include "wakers.h"

// The low bit of off_cpu_since. Whoever takes the time counts the switch with it, which spares the
// switch a counter of its own.
#define UNCOUNTED 1ULL

static __always_inline __u64 time_between(__u64 since, __u64 now)
{
    since &= ~UNCOUNTED;
    return since && now > since ? now - since : 0;
}

// Ends the thread's time off the CPU at `now`, and counts its wakeup. Returns the waker.
static __always_inline __u32 count_return(struct thread *thread, __u32 pid, __u64 now)
{
    __u64 since = __sync_lock_test_and_set(&thread->off_cpu_since, 0);
    __u32 waker = thread->waker;
    __u32 *parked = options.storage_can_be_busy ? parked_waker_of(pid) : NULL;

    if (parked && *parked >> 8 == pid) {
        waker = *parked & 0xf;
        *parked = 0;
    }
    // A thread preempted on its way to sleep keeps its waker, who may still be about to wake it.
    thread->waker = thread->reason <= REASON_YIELD ? waker : NO_WAKER;
    if (thread->reason <= REASON_YIELD)
        waker = NO_WAKER;
    else if (RARELY(waker == NO_WAKER && thread->expects_waker))
        lose(LOST_WAKERS, 1);
    thread->is_running = true;
    add(tag(thread->process, COUNTER_OFF_CPU, thread->reason, thread->role,
            waker << 1 | thread->iowait),
        0, 1, time_between(since, now), since & UNCOUNTED);
    return waker;
}

__noinline int count_unseen_return(struct thread *thread, __u32 pid, __u64 when)
{
    return thread ? count_return(thread, pid, when) : 0;
}

__noinline int count_switch_now(struct thread *thread, __u64 now)
{
    if (!thread)
        return 0;
    thread->off_cpu_since = now & ~UNCOUNTED;
    // `exit` covers preemptions too, which must not pass an earlier waker off as a wakeup.
    if (thread->reason == REASON_EXIT && !thread->expects_waker)
        thread->waker = NO_WAKER;
    add(tag(thread->process, COUNTER_EXITING, thread->reason, thread->role, 0), 0, 0, 0, 1);
    return 0;
}

// When the scheduler last put the task on a CPU, or zero if that is not known on our clock.
static __always_inline __u64 last_arrival(struct task_struct *task)
{
    return has_runqueue() && bpf_core_field_exists(task->sched_info.last_arrival)
               ? task->sched_info.last_arrival
               : 0;
}

static __always_inline void switch_out(void *context, struct task_struct *task,
                                       struct thread *thread, bool preempted, __u32 state,
                                       __u64 now)
{
    // The state can read as running for a switch that the kernel counts as voluntary.
    __u32 voluntary_switches = task->nvcsw, switches = voluntary_switches + task->nivcsw;
    bool voluntary = voluntary_switches != thread->voluntary_switches;
    bool iowait = voluntary && in_iowait(task);
    enum reason reason;

    // Some kernels do not trace the switches away from certain tasks.
    if (RARELY(!thread->is_running))
        count_unseen_return(thread, task->pid, last_arrival(task));
    thread->is_running = false;
    if (RARELY(switches - thread->switches > 1 && thread->has_switched))
        lose(LOST_SWITCHES, switches - thread->switches - 1);
    // Without sighand the thread is reaped, and the kernel's totals for the process no longer grow.
    if (RARELY(task->flags & PF_EXITING) && (state & TASK_DEAD || !READ_ONLY(task)->sighand))
        reason = REASON_EXIT;
    else if (voluntary)
        reason = why_asleep(task, thread, state, iowait);
    else
        reason = preempted ? REASON_PREEMPTED : why_still_runnable(task, thread);

    thread->voluntary_switches = voluntary_switches;
    thread->switches = switches;
    thread->has_switched = true;
    thread->reason = reason;
    thread->iowait = iowait;
    thread->expects_waker = voluntary && task->__state;
    // An exiting thread may never come back, and the walk passes it by.
    if (RARELY(task->flags & PF_EXITING))
        count_switch_now(thread, now);
    else
        thread->off_cpu_since = now | UNCOUNTED;
    if (RARELY(thread->spinning_since))
        pause_spinning(thread, thread->reason);
    if (options.drilling)
        drill_switch_out(context, task, thread, state & TASK_DEAD);
}

static __always_inline void switch_in(void *context, struct task_struct *task,
                                      struct thread *thread, __u64 now)
{
    __u32 waker = count_return(thread, task->pid, now);

    if (RARELY(thread->spinning_since))
        start_spinning(thread);
    if (options.drilling)
        drill_switch_in(context, task, thread, waker);
}

// Time off the CPU belongs to the interval in which it passed, not to the one in which it ends.
static __always_inline void settle_time_off_cpu(struct task_struct *task, struct thread *thread)
{
    __u64 since = *(volatile __u64 *)&thread->off_cpu_since;
    __u64 now = scheduler_clock(bpf_get_current_task_btf()) & ~UNCOUNTED;

    if (task->on_cpu || task->flags & PF_EXITING)
        return;
    if (!since && !thread->has_switched) {
        // It has been off the CPU since before we came.
        __u32 state = task->__state;

        if (!task->nvcsw && !task->nivcsw)
            return;
        thread->iowait = state && in_iowait(task);
        thread->reason = state ? why_asleep(task, thread, state, thread->iowait) : REASON_PREEMPTED;
        __sync_val_compare_and_swap(&thread->off_cpu_since, 0, now);
        return;
    }
    __u64 key = tag(thread->process, COUNTER_STILL_OFF, thread->reason, thread->role,
                    NO_WAKER << 1 | thread->iowait);
    __u64 passed = time_between(since, now), settled_until = (since & ~UNCOUNTED) + passed;

    if (settled_until != since &&
        __sync_val_compare_and_swap(&thread->off_cpu_since, since, settled_until) == since)
        add(key, 0, 0, passed, since & UNCOUNTED);
}

// For the last event of a thread's that we see.
static __always_inline void see_off(struct task_struct *task)
{
    struct member *member = member_of(task);

    if (member)
        settle(task, member);
    leave_seat(task);
}

SEC("tp_btf/sched_switch")
int BPF_PROG(on_switch, bool preempted, struct task_struct *previous, struct task_struct *next,
             __u32 state)
{
    __u64 next_has_storage = ADDRESS(next->bpf_storage);
    struct thread *thread = first_thread_of(previous);
    __u64 now = 0;

    if (thread) {
        now = scheduler_clock(previous);
        switch_out(ctx, previous, thread, preempted, state, now);
        if (RARELY(state & TASK_DEAD))
            see_off(previous);
    }
    thread = next_has_storage ? find_thread(next) : NULL;
    if (thread)
        switch_in(ctx, next, thread, now ?: scheduler_clock(next));
    return 0;
}
