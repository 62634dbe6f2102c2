// Context switches and wakeups.
#pragma once

#include "drilldown.h"
#include "reasons.h"
#include "spinning.h"
#include "usage.h"

#define PARKED_WAKERS 1024

// Before 6.2, task storage is out of reach for an interrupt that lands inside another lookup.
// The waker then waits here, as pid << 8 | waker.
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, PARKED_WAKERS);
    __type(key, __u32);
    __type(value, __u32);
} parked_wakers SEC(".maps");

static __always_inline __u32 *parked_waker_of(struct task_struct *task)
{
    __u32 index = (__u32)task->pid % PARKED_WAKERS;

    return options.storage_can_be_busy ? bpf_map_lookup_elem(&parked_wakers, &index) : NULL;
}

static __always_inline enum waker who_wakes(struct task_struct *task)
{
    struct task_struct *current = bpf_get_current_task_btf();
    __u32 count = preempt_count(current);

    if (count & options.hardirq_mask)
        return WAKER_IRQ;
    if (bpf_core_field_exists(current->softirq_disable_cnt))
        count = current->softirq_disable_cnt; // PREEMPT_RT
    if (count & SOFTIRQ_OFFSET)
        return WAKER_SOFTIRQ;
    if (current->flags & PF_KTHREAD)
        return WAKER_KTHREAD;
    if (current->tgid != task->tgid)
        return WAKER_PROCESS;
    if (!(current->flags & PF_IO_WORKER))
        return WAKER_APP;
    struct thread *waker = thread_of(current);

    return (waker ? waker->role : role_of(current)) == ROLE_WORKER ? WAKER_WORKER : WAKER_SQPOLL;
}

// The waker is only noted here. The count is made when the thread gets the CPU, which leaves out
// threads that never left it and keeps the counters on one CPU.
static __always_inline int note_waker(void *context, struct task_struct *task)
{
    struct thread *thread = thread_of(task);

    if (thread) {
        thread->waker = who_wakes(task);
        drill_waking(context, task, thread);
    } else if (options.storage_can_be_busy && task->bpf_storage) {
        __u32 *parked = parked_waker_of(task);

        if (parked)
            *parked = task->pid << 8 | who_wakes(task);
    }
    return 0;
}

SEC("tp_btf/sched_waking")
int BPF_PROG(on_waking, struct task_struct *task)
{
    return note_waker(ctx, task);
}

// Ends the thread's time off the CPU at `now`, and counts its wakeup. Returns the waker.
static __always_inline __u32 count_return(struct task_struct *task, struct thread *thread,
                                          __u64 now)
{
    __u64 since = __sync_lock_test_and_set(&thread->off_cpu_since, 0);
    __u32 waker = thread->waker, *parked = parked_waker_of(task);

    if (parked && *parked >> 8 == (__u32)task->pid) {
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
        0, 1, since && now > since ? now - since : 0, 0);
    return waker;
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
        count_return(task, thread, last_arrival(task));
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
    thread->off_cpu_since = now;
    add(tag(thread->process, COUNTER_SWITCH_OUT, thread->reason, thread->role, 0), 0, 1, 0, 0);
    if (RARELY(thread->spinning_since))
        pause_spinning(thread, thread->reason);
    drill_switch_out(context, task, thread, state & TASK_DEAD);
}

static __always_inline void switch_in(void *context, struct task_struct *task,
                                      struct thread *thread, __u64 now)
{
    __u32 waker = count_return(task, thread, now);

    if (RARELY(thread->spinning_since))
        start_spinning(thread);
    drill_switch_in(context, task, thread, waker);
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
    struct thread *thread = thread_of(previous);
    __u64 now = 0;

    if (thread) {
        now = scheduler_clock(previous);
        switch_out(ctx, previous, thread, preempted, state, now);
        if (RARELY(state & TASK_DEAD))
            see_off(previous);
    }
    thread = thread_of(next);
    if (thread)
        switch_in(ctx, next, thread, now ?: scheduler_clock(next));
    return 0;
}
