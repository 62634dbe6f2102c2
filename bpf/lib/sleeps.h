// What each thread sleeps for. A thread's slot has no room for that, and its storage is dear to
// reach, so only the sleeps that span a tick of a fine clock are counted, once for each tick.
#pragma once

#include "threads.h"

#define SLEEP_TICK_SHIFT 17 // 131 µs

static __always_inline __u32 kind_of_sleep(enum reason reason)
{
    switch (reason) {
    case REASON_SOCKET:
    case REASON_PIPE:
        return SLEEP_SOCKET;
    case REASON_DISK:
    case REASON_PAGE_FAULT:
    case REASON_HYBRID_SLEEP:
        return SLEEP_DISK;
    case REASON_FUTEX:
        return SLEEP_FUTEX;
    case REASON_LOCK:
    case REASON_OTHER:
        return SLEEP_KERNEL;
    case REASON_SLEEP:
        return SLEEP_TIMER;
    default:
        return SLEEP_EVENTS;
    }
}

// Call it before the time off the CPU since `since` is taken.
static __always_inline void sample_sleep(struct task_struct *task, struct thread *thread,
                                         __u64 since, __u64 now)
{
    __s64 ticks = (now >> SLEEP_TICK_SHIFT) - (since >> SLEEP_TICK_SHIFT);

    if (ticks <= 0 || !since || thread->reason <= REASON_YIELD)
        return;
    struct tracked_task *tracked = tracked_task_of(task);
    __u64 kind = kind_of_sleep(thread->reason);

    if (tracked && kind < SLEEP_KINDS)
        tracked->slept[kind] += ticks;
}

static __always_inline void take_sleeps(struct thread_record *record, struct tracked_task *tracked)
{
    __builtin_memcpy(record->slept, tracked->slept, sizeof(record->slept));
    __builtin_memset(tracked->slept, 0, sizeof(tracked->slept));
}
