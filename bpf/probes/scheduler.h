// Context switches, and the time off the CPU that follows each.
#pragma once

#include "lib/blame.h"
#include "lib/budget.h"
#include "lib/hooks.h"
#include "lib/pools.h"
#include "lib/reaping.h"
#include "lib/reasons.h"
#include "lib/spinning.h"
#include "lib/stays.h"
#include "wakers.h"

// One for each program that counts: at a thread's return, in the walk, and at a switch from which
// the thread may never come back.
#define OFF_CPU_COUNTER(name)                                                                      \
    DERIVED_COUNTER(name, off_cpu,                                                                 \
                    KEYS(enum reason reason : 8; enum role role : 8; enum waker waker : 8;         \
                         __u32 has_switch : 1),                                                    \
                    VALUES(count, ns, iowait_ns))
OFF_CPU_COUNTER(off_cpu);
OFF_CPU_COUNTER(still_off_cpu);
OFF_CPU_COUNTER(exiting);

// The low bit of off_cpu_since. Whoever takes the time counts the switch with it, which spares the
// switch a counter of its own.
#define UNCOUNTED 1ULL

static __always_inline __u64 time_between(__u64 since, __u64 now)
{
    since &= ~UNCOUNTED;
    return since && now > since ? now - since : 0;
}

// The wait for a CPU so far: on the last runqueue, and on any that the thread was moved from.
static __always_inline __u64 time_queued(struct task_struct *task, struct thread *thread, __u64 now)
{
    __u64 queued = last_queued(task);

    return (queued ? excess(now, queued) : 0) + ((__u32)run_delay(task) - thread->run_delay);
}

// When the thread's iowait ended, or zero if it was in none. The kernel's ends at the wakeup.
static __always_inline __u64 end_of_iowait(struct task_struct *task, struct thread *thread,
                                           __u64 now)
{
    return thread->iowait ? now - time_queued(task, thread, now) : 0;
}

static __always_inline void note_iowait(struct task_struct *task, struct thread *thread,
                                        bool iowait)
{
    thread->iowait = iowait;
    if (iowait || options.track_delays || thread->watch)
        thread->run_delay = run_delay(task);
}

// Ends the thread's time off the CPU at `now`, and counts its wakeup. Returns the waker.
static __always_inline __u32 count_return(struct thread *thread, __u32 pid, __u64 now,
                                          __u64 iowait_end)
{
    __u64 since = __sync_lock_test_and_set(&thread->off_cpu_since, 0);
    __u32 waker = thread->waker;
    __u32 *deferred = options.storage_can_be_busy ? deferred_waker_of(pid) : NULL;

    if (deferred && *deferred >> 8 == pid) {
        waker = *deferred & 0xf;
        *deferred = 0;
    }
    // A thread preempted on its way to sleep keeps its waker, who may still be about to wake it.
    thread->waker = thread->reason <= REASON_YIELD ? waker : NO_WAKER;
    if (thread->reason <= REASON_YIELD)
        waker = NO_WAKER;
    else if (RARELY(waker == NO_WAKER && thread->expects_waker))
        lose(LOST_WAKERS, 1);
    thread->is_running = true;
    COUNT(off_cpu, .process = thread->process, .reason = thread->reason, .role = thread->role,
          .waker = waker, .has_switch = since & UNCOUNTED, .count = 1,
          .ns = time_between(since, now), .iowait_ns = time_between(since, iowait_end));
    return waker;
}

__noinline int count_unseen_return(struct thread *thread, __u32 pid, __u64 when, __u64 iowait_end)
{
    return thread ? count_return(thread, pid, when, iowait_end) : 0;
}

__noinline int count_switch_now(struct thread *thread, __u64 now)
{
    if (!thread)
        return 0;
    thread->off_cpu_since = now & ~UNCOUNTED;
    // `exit` covers preemptions too, which must not pass an earlier waker off as a wakeup.
    if (thread->reason == REASON_EXIT && !thread->expects_waker)
        thread->waker = NO_WAKER;
    COUNT(exiting, .process = thread->process, .reason = thread->reason, .role = thread->role,
          .waker = (__u32)NO_WAKER, .has_switch = true, .count = 1);
    return 0;
}

static __always_inline void switch_out(void *context, struct task_struct *task,
                                       struct thread *thread, bool preempted, __u32 state,
                                       __u64 now)
{
    // The state can read as running for a switch that the kernel counts as voluntary.
    __u32 voluntary_switches = task->nvcsw, switches = voluntary_switches + task->nivcsw;
    bool voluntary = (__u16)voluntary_switches != thread->voluntary_switches;
    bool iowait = voluntary && in_iowait(task);
    enum reason reason;

    // Some kernels do not trace the switches away from certain tasks.
    if (RARELY(!thread->is_running)) {
        sample_sleep(task, thread, thread->off_cpu_since, last_arrival(task));
        count_unseen_return(thread, task->pid, last_arrival(task),
                            last_arrival(task) ? end_of_iowait(task, thread, last_arrival(task))
                                               : 0);
    }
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
    if (voluntary && thread->in_call)
        thread->in_call = CALL_HAS_SLEPT;
    note_iowait(task, thread, iowait);
    thread->expects_waker = voluntary && task->__state;
    // An exiting thread may never come back, and the walk passes it by.
    if (RARELY(task->flags & PF_EXITING))
        count_switch_now(thread, now);
    else
        thread->off_cpu_since = now | UNCOUNTED;
    begin_stay(task, thread, now);
    if (RARELY(thread->spinning_since))
        pause_spinning(thread, thread->reason);
    if (!thread->in_syscall)
        watch_reaping(thread->entered_ring);
    if (options.drilling)
        drill_switch_out(context, task, thread, state & TASK_DEAD);
}

static __always_inline void switch_in(void *context, struct task_struct *task,
                                      struct thread *thread, __u64 now)
{
    if (RARELY(may_sleep_on_file(thread))) {
        __u64 queued = thread->iowait || options.track_delays ? time_queued(task, thread, now) : 0;

        blame_for_sleep(task, thread, time_between(thread->off_cpu_since, now - queued), false);
    }
    // Without a time off the CPU, `run_delay` was never noted.
    bool is_timed = thread->off_cpu_since || !task->se.sum_exec_runtime;

    sample_sleep(task, thread, thread->off_cpu_since, now);
    __u32 waker = count_return(thread, task->pid, now, end_of_iowait(task, thread, now));

    if (options.track_delays && waker != NO_WAKER && is_timed)
        count_delay(thread->process, STAGE_RUNQUEUE, time_queued(task, thread, now), 1);
    if (watch_of_server(task, thread))
        note_stay(thread, ADDRESS(bpf_get_current_task_btf()), now, time_queued(task, thread, now),
                  waker);
    if (!options.track_syscalls)
        watch_reaping(thread->entered_ring);
    if (RARELY(thread->spinning_since))
        start_spinning(thread);
    if (options.drilling)
        drill_switch_in(context, task, thread, waker);
}

// Time off the CPU belongs to the interval in which it passed, not to the one in which it ends.
static __always_inline void account_time_off_cpu(struct task_struct *task, struct thread *thread)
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
        note_iowait(task, thread, state && in_iowait(task));
        thread->reason = state ? why_asleep(task, thread, state, thread->iowait) : REASON_PREEMPTED;
        __sync_val_compare_and_swap(&thread->off_cpu_since, 0, now);
        return;
    }
    __u64 passed = time_between(since, now), accounted_until = (since & ~UNCOUNTED) + passed;

    sample_sleep(task, thread, since, now);
    if (may_sleep_on_file(thread) && task->__state)
        blame_for_sleep(task, thread, passed, true);
    if (accounted_until != since &&
        __sync_val_compare_and_swap(&thread->off_cpu_since, since, accounted_until) == since)
        COUNT(still_off_cpu, .process = thread->process, .reason = thread->reason,
              .role = thread->role, .waker = (__u32)NO_WAKER, .has_switch = since & UNCOUNTED,
              .count = 1, .ns = passed,
              .iowait_ns = time_between(since, end_of_iowait(task, thread, now)));
}

// For the last event of a thread's that we see.
static __always_inline void account_exit(struct task_struct *task)
{
    struct tracked_task *tracked = tracked_task_of(task);

    if (tracked) {
        leave_pool(task, tracked, THREAD_EXITED);
        tracked->thread.syscalls = thread_of_tracked(task, tracked)->syscalls;
    }
    release_thread_slot(task);
}

SEC("tp_btf/sched_switch")
int BPF_PROG(on_switch, bool preempted, struct task_struct *previous, struct task_struct *next,
             __u32 state)
{
    __u64 next_has_storage = ADDRESS(next->bpf_storage);
    struct thread *thread = first_thread_of(previous);
    __u64 now = 0;

    charge(COST_OF_SWITCH);
    if (thread) {
        now = scheduler_clock(previous);
        switch_out(ctx, previous, thread, preempted, state, now);
        if (RARELY(state & TASK_DEAD))
            account_exit(previous);
    }
    thread = next_has_storage ? find_thread(next) : NULL;
    if (thread)
        switch_in(ctx, next, thread, now ?: scheduler_clock(next));
    return 0;
}
