// The clocks by which an event loop's call, or the gap between two, is judged slow.
#pragma once

#include "threads.h"

// The unit of these clocks, about a millisecond.
#define CALL_CLOCK_SHIFT 20

static __always_inline __u16 cpu_clock(struct task_struct *task)
{
    return task->se.sum_exec_runtime >> CALL_CLOCK_SHIFT;
}

// A call that asks for events may rightly sleep, so only its CPU time counts against it. Against
// any other call, all but its wait for a CPU counts.
static __always_inline __u16 call_clock(struct task_struct *task, struct thread *thread)
{
    __u64 on_cpu = task->se.sum_exec_runtime, queued = run_delay(task);

    barrier_var(on_cpu);
    barrier_var(queued);
    return (thread->wants_events ? on_cpu : queued) >> CALL_CLOCK_SHIFT;
}

// For a stretch of `ns` in which the task never slept. The time beyond its CPU time is not its
// doing: a hypervisor had its CPU, or had the one that counts jiffies, which then jump.
static __always_inline __u64 time_awake(struct task_struct *task, __u64 ns, __u64 cpu_ns)
{
    // The kernel adds to a running task's CPU time at each tick, or once a second without one.
    __u64 most = cpu_ns + options.tick_ns + (1 << CALL_CLOCK_SHIFT);

    return ns > most && tickless_mode(task) < VTIME_SYS ? most : ns;
}
