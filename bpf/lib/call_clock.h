// The clock by which an event loop's call is judged slow.
#pragma once

#include "threads.h"

// The unit of `call_clock`, about a millisecond.
#define CALL_CLOCK_SHIFT 20

// A call that asks for events may rightly sleep, so only its CPU time counts against it. Against
// any other call, all but its wait for a CPU counts.
static __always_inline __u16 call_clock(struct task_struct *task, struct thread *thread)
{
    __u64 on_cpu = task->se.sum_exec_runtime, queued = run_delay(task);

    barrier_var(on_cpu);
    barrier_var(queued);
    return (thread->wants_events ? on_cpu : queued) >> CALL_CLOCK_SHIFT;
}
