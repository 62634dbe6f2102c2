// The last few times that a thread that answers requests was off its CPU, exactly. Looks are a
// millisecond apart, which is too coarse for most replies.
#pragma once

#include "poses.h"

// `previous` had the CPU until `clock`, which is the scheduler's.
__noinline int note_stay(struct thread *thread, __u64 previous, __u64 clock, __u64 queued_ns,
                         __u32 waker)
{
    if (!thread)
        return 0;
    struct watch *watch = watch_at(thread->watch);
    __u32 next = watch->next_stay++;

    barrier_var(next);
    struct stay *stay = &watch->stays[next & (STAYS - 1)];
    __u64 task = watch->task, now = bpf_ktime_get_ns(), disk_bytes = disk_bytes_at(task);
    __u32 syscall = syscall_at(task);
    __u32 switches = PEEK(struct task_struct, task, nvcsw) + PEEK(struct task_struct, task, nivcsw);
    // Otherwise it left before this window, or before its first step.
    __u64 off_ns = switches == watch->left_switches ? excess(clock, watch->left_clock)
                                                    : excess(now, shared.window_opened_ns ?: now);
    bool slept = thread->reason > REASON_YIELD;

    stay->back_ns = now;
    stay->left_ns = now - off_ns;
    stay->queued_ns = slept && queued_ns < off_ns ? now - queued_ns : stay->left_ns;
    stay->pose = (struct pose){
        .site = call_site_of(task),
        .steps = watch->steps,
        .repeats = watch->repeats,
        .syscall = syscall,
        .state = STATE_ASLEEP,
        .reason = thread->reason,
        .flags = disk_bytes != watch->disk_bytes ? POSE_USED_DISK : 0,
        .waker = waker,
    };
    watch->disk_bytes = disk_bytes;
    __builtin_memcpy(stay->woken_by, watch->woken_by, sizeof(stay->woken_by));
    watch->woken_by[0] = 0;
    name_rival(&stay->pose, previous);
    if (slept && is_loop_call(kind_of_syscall(syscall))) {
        if (!watch->loop)
            learn_loop(watch, kind_of_syscall(syscall));
        describe_wait(&stay->pose, task, watch->loop, watch->call);
    }
    return 0;
}

// NULL unless the thread has read or answered a request.
static __always_inline struct watch *watch_of_server(struct task_struct *task,
                                                     struct thread *thread)
{
    struct watch *watch = thread->watch ? watch_of(ADDRESS(task), thread) : NULL;

    return watch && watch->steps ? watch : NULL;
}

static __always_inline void begin_stay(struct task_struct *task, struct thread *thread, __u64 now)
{
    struct watch *watch = watch_of_server(task, thread);
    bool waits = thread->reason == REASON_URING_WAIT || thread->reason == REASON_EPOLL_WAIT;

    if (watch) {
        watch->left_clock = now;
        watch->left_switches = thread->switches;
    }
    // A loop that is mostly idle is seldom found by the sampler.
    if (RARELY(!thread->watch && waits && !are_watches_full()))
        notice_loop(thread, ADDRESS(task), syscall_at(ADDRESS(task)));
    else if (RARELY(thread->watch && !waits && thread->reason > REASON_YIELD))
        name_site(call_site_of(ADDRESS(task)));
}

// In the waker's context.
static __always_inline void note_stay_waker(struct task_struct *task, struct thread *thread)
{
    bool is_by_thread = thread->waker == WAKER_APP || thread->waker == WAKER_PROCESS;
    struct watch *watch = is_by_thread ? watch_of_server(task, thread) : NULL;

    if (watch)
        bpf_get_current_comm(watch->woken_by, sizeof(watch->woken_by));
}
