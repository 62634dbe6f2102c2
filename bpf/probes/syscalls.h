// Syscall counts, and the event loop's calls in detail.
#pragma once

#include "lib/blame.h"
#include "lib/budget.h"
#include "lib/buffers.h"
#include "lib/hooks.h"
#include "lib/loops.h"
#include "lib/reaping.h"
#include "lib/spinning.h"
#include "operations.h"
#include "rings.h"

COUNTER(syscalls, syscalls, KEYS(syscall_t name : 11), VALUES(count, avoidable));
DERIVED_COUNTER(syscall_errors, syscall_errors,
                KEYS(syscall_t name : 11; errno_t errno : 12; __u32 is_avoidable : 1),
                VALUES(count, errors, would_block));
COUNTER(refusals, refusals, KEYS(errno_t errno : 12), VALUES(count));
DERIVED_COUNTER(waits, waits,
                KEYS(enum call call : 8; __u32 is_submitting : 1; __u32 is_waiting : 1;
                     __u32 has_events : 1),
                VALUES(calls, submitted, events));
HISTOGRAM(wait_time, waits, time, KEYS(enum call call : 8));
HISTOGRAM(blocking, waits, blocking, KEYS(enum call call : 8));

#define SHORTEST_BLOCKING_NS 8000000

static __always_inline bool is_event_loop_call(enum syscall_kind kind)
{
    return kind >= SYSCALL_URING_ENTER && kind <= SYSCALL_AIO_SUBMIT;
}

static __always_inline enum call call_of(enum syscall_kind kind)
{
    return kind == SYSCALL_URING_ENTER  ? CALL_IO_URING_ENTER
           : kind == SYSCALL_EPOLL_WAIT ? CALL_EPOLL
                                        : CALL_AIO;
}

static __always_inline void look_up_ring(struct task_struct *task, struct thread *thread,
                                         struct pt_regs *regs)
{
    __u32 fd = FIRST_ARGUMENT(task, regs), flags = FOURTH_ARGUMENT(task, regs);
    __u64 file =
        flags & IORING_ENTER_REGISTERED_RING ? registered_ring_at(task, fd) : file_at(task, fd);
    __u64 ring = PEEK(struct file, file, private_data);

    thread->entered_ring = ring;
    thread->ring_flags = PEEK(struct io_ring_ctx, ring, flags);
}

static __always_inline void enter_ring(struct task_struct *task, struct thread *thread,
                                       struct pt_regs *regs)
{
    thread->wants_events = FOURTH_ARGUMENT(task, regs) & IORING_ENTER_GETEVENTS;
    thread->entered_ring = 0;
    // The first submission names the ring for nothing. If none is seen, the return looks it up.
    if (options.track_rings && (__u32)SECOND_ARGUMENT(task, regs) &&
        !(thread->ring_flags & POLLING_FLAGS))
        return;
    look_up_ring(task, thread, regs);
    if (RARELY((thread->ring_flags & POLLING_FLAGS) == IORING_SETUP_IOPOLL) && thread->wants_events)
        start_spinning(thread);
}

// For a call that submitted, and took `ns`.
__noinline int count_blocking(struct thread *thread, __u32 call, __u64 ns, __u32 submitted)
{
    if (!thread)
        return 0;
    struct task_struct *task = bpf_get_current_task_btf();
    __u16 passed = call_clock(task, thread) - thread->call_base;
    __u16 on_cpu = cpu_clock(task) - thread->call_cpu;
    __u64 other = (__u64)passed << CALL_CLOCK_SHIFT;

    if (!thread->wants_events)
        ns = excess(ns, other);
    // One that mostly slept was handling completions, and one on a polled ring was spinning.
    else if (other * 2 < ns || thread->ring_flags & IORING_SETUP_IOPOLL)
        return 0;
    else
        ns = other;
    if (thread->in_call == CALL_AWAKE)
        ns = time_awake(task, ns, (__u64)on_cpu << CALL_CLOCK_SHIFT);
    if (ns < SHORTEST_BLOCKING_NS)
        return 0;
    COUNT_DURATION(blocking, ns, 1, .process = thread->process, .call = call);
    return blame_for_slow_submit(thread, call, ns, submitted);
}

static __always_inline void begin_call(struct task_struct *task, struct thread *thread,
                                       struct pt_regs *regs, enum syscall_kind kind)
{
    __u32 jiffies = bpf_jiffies64();
    __u64 now = sample(&thread->call_sampler, jiffies) ? bpf_ktime_get_ns() : 0;

    enter_loop(task, thread, jiffies, now);
    thread->call_edge_ns = now;
    thread->in_call = CALL_AWAKE;
    if (kind == SYSCALL_URING_ENTER)
        enter_ring(task, thread, regs);
    else
        thread->wants_events = kind != SYSCALL_AIO_SUBMIT;
    thread->call_base = call_clock(task, thread);
    thread->call_cpu = cpu_clock(task);
}

static __always_inline __u32 completions_ready(__u64 ring)
{
    __u64 rings = PEEK(struct io_ring_ctx, ring, rings);

    return PEEK(struct io_rings, rings, cq.tail) - PEEK(struct io_rings, rings, cq.head);
}

static __always_inline void count_call(struct thread *thread, enum call call, __u64 submitted,
                                       __u64 events)
{
    COUNT(waits, .process = thread->process, .call = call, .is_submitting = !!submitted,
          .is_waiting = thread->wants_events, .has_events = !!events, .calls = 1,
          .submitted = submitted, .events = events);
}

static __always_inline void end_call(struct task_struct *task, struct thread *thread,
                                     struct pt_regs *regs, long result)
{
    const long timed_out = -62, interrupted = -4;
    enum syscall_kind kind = thread->syscall_kind;
    enum call call = call_of(kind);
    __u64 returned = result > 0 ? result : 0, submitted = 0, events = 0, loop = 0;

    if (kind == SYSCALL_URING_ENTER) {
        if (RARELY(!thread->entered_ring))
            look_up_ring(task, thread, regs);
        if (options.track_rings && RARELY(thread->entered_ring != thread->ring_address))
            note_waiter(thread);
        // With a poller the call returns the number that it was told, having submitted nothing.
        if (thread->entered_ring && !(thread->ring_flags & IORING_SETUP_SQPOLL))
            submitted = returned;
        if (thread->wants_events && (result >= 0 || result == timed_out || result == interrupted))
            events = completions_ready(thread->entered_ring);
        loop = thread->entered_ring;
    } else if (kind == SYSCALL_AIO_SUBMIT) {
        submitted = returned;
    } else if (is_event_loop_call(kind)) {
        events = returned;
        loop = FIRST_ARGUMENT(task, regs);
        if (kind == SYSCALL_EPOLL_WAIT)
            loop = file_at(task, loop);
    } else {
        // The call's own return was skipped, and this is a later one's.
        thread->in_call = NO_CALL;
        thread->call_edge_ns = thread->loop = 0;
        stop_spinning(thread);
        return;
    }
    count_call(thread, call, submitted, events);
    if (RARELY(call == CALL_AIO && returned))
        count_aio_results(thread->process, returned);
    __u64 now = thread->call_edge_ns ? bpf_ktime_get_ns() : 0;

    if (now)
        COUNT_DURATION(wait_time, now - thread->call_edge_ns,
                       1 << thread->call_sampler.weight_shift, .process = thread->process,
                       .call = call);
    // The sampler has the tick of the call's entry.
    __u32 ticks = bpf_jiffies64() - thread->call_sampler.jiffies;

    if (RARELY(ticks && submitted))
        count_blocking(thread, call, now ? now - thread->call_edge_ns : ticks * options.tick_ns,
                       submitted);
    thread->in_call = NO_CALL;
    leave_loop(task, thread, call, thread->wants_events ? loop : 0, now);
    if (RARELY(thread->spinning_since))
        stop_spinning(thread);
}

SEC("tp_btf/sys_enter")
int BPF_PROG(on_syscall, struct pt_regs *regs, long number)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct thread *thread = first_thread_of(task);

    charge(COST_OF_SYSCALL);
    if (!thread)
        return 0;
    __u32 slot = syscall_slot(task, number);
    enum syscall_kind kind = options.syscall_kinds[slot];

    thread->in_syscall = true;
    thread->syscalls++;
    thread->syscall_kind = kind;
    if (!can_be_operation(kind))
        COUNT(syscalls, .process = thread->process, .name = slot, .count = 1,
              .avoidable = RARELY(kind == SYSCALL_EPOLL_CTL) && changes_level_triggered_interest());
    watch_reaping(thread->entered_ring);
    if (options.check_buffers && (kind == SYSCALL_UNMAP || kind == SYSCALL_URING_REGISTER))
        tell_release(thread->process, kind == SYSCALL_UNMAP, thread->entered_ring);
    if (is_event_loop_call(kind))
        begin_call(task, thread, regs, kind);
    drill_syscall(task, thread, slot);
    return 0;
}

static __always_inline void count_result(struct task_struct *task, struct thread *thread,
                                         struct pt_regs *regs, long result)
{
    int number = syscall_number(regs);
    __u32 slot = syscall_slot(task, number);
    enum syscall_kind kind = options.syscall_kinds[slot];

    // sigreturn restores the interrupted code's registers, so its result means nothing.
    if (number < 0)
        return;
    bool is_avoidable = (kind == SYSCALL_READ || kind == SYSCALL_RECV) &&
                        is_needless_read(task, thread, regs, result);

    if (!is_error(result)) {
        if (can_be_operation(kind))
            count_operation(task, thread->process, regs, slot, result);
        return;
    }
    // seccomp refuses a call before sys_enter fires.
    COUNT(syscall_errors, .process = thread->process, .name = slot, .errno = -result,
          .is_avoidable = is_avoidable, .count = can_be_operation(kind) || !thread->in_syscall,
          .errors = 1, .would_block = -result == (kind == SYSCALL_CONNECT ? EINPROGRESS : EAGAIN));
    if (kind == SYSCALL_URING_SETUP)
        COUNT(refusals, .process = thread->process, .errno = -result, .count = 1);
}

SEC("tp_btf/sys_exit")
int BPF_PROG(on_return, struct pt_regs *regs, long result)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct thread *thread = first_thread_of(task);

    if (!thread)
        return 0;
    if (in_32_bit_call(task))
        result = (int)result;
    if (can_be_operation(thread->syscall_kind) || RARELY(is_error(result) || !thread->in_syscall))
        count_result(task, thread, regs, result);
    thread->in_syscall = false;
    if (thread->in_call)
        end_call(task, thread, regs, result);
    watch_reaping(thread->entered_ring);
    drill_return(task, thread, result);
    return 0;
}
