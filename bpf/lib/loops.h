// Event loops, and their stalls. A loop is an epoll instance, a ring or an AIO context. It stalls
// when no thread attends to it, so threads may take turns.
#pragma once

#include "call_clock.h"
#include "files.h"
#include "threads.h"

HISTOGRAM(stalls, waits, stalls, KEYS(enum call call : 8));

#define SHORTEST_STALL_NS 1000000
#define SHORTEST_STALL_TICKS 2
#define LONG_GAP_NS 50000000
// A runtime may poll once or twice while it starts, long before it serves.
#define TURNS_OF_A_LOOP 4
// A pool's thread that waits a few times for each job, and then parks, keeps nobody waiting.
#define TURNS_OF_A_JOB 16

#define LOOP_BITS 12
#define LOOPS (1 << LOOP_BITS)
#define LOOP_PROBES 4

// Threads write this without locks. A race costs the accuracy of one gap.
struct event_loop {
    __u64 address; // of the epoll file or the ring; an AIO context's id
    __u64 waiter;  // one of the tasks that are in a call, or zero
    __u32 process;

    // The last return from a call, and the counters of the task that returned.
    __u32 left_jiffies;
    __u64 left_ns; // zero if it was not timed
    __u64 left_by;
    __u64 runqueue_ns;
    __u64 cpu_ns;
    __u32 sleeps;

    __u8 turns; // since the last long gap
    __u8 is_established;
    __u8 call;
    __u8 has_poller;
};

struct event_loop event_loops[LOOPS] SEC(".bss.loops");

// `thread->loop` is the slot of the loop that the thread last waited in, with this bit set.
#define HAS_LOOP LOOPS

static __always_inline struct event_loop *loop_at(__u32 slot)
{
    barrier_var(slot);
    return &event_loops[slot & (LOOPS - 1)];
}

// NULL if the thread has none, or another process has taken the slot.
static __always_inline struct event_loop *loop_of(struct thread *thread)
{
    struct event_loop *loop = loop_at(thread->loop);

    return thread->loop && loop->process == thread->process ? loop : NULL;
}

// No tracepoint marks a loop's end, so a new one takes the slot that was left longest ago.
__noinline __u32 find_loop(__u64 address, __u32 process, __u32 jiffies)
{
    __u32 home = (address + process) * HASH_FACTOR >> (64 - LOOP_BITS), stalest = home, age = 0;

    for (__u32 slot = home, probe = 0; probe < LOOP_PROBES; slot++, probe++) {
        struct event_loop *loop = loop_at(slot);
        __u32 unused_for = loop->process ? jiffies - loop->left_jiffies : ~0U;

        if (loop->address == address && loop->process == process)
            return slot | HAS_LOOP;
        if (unused_for > age) {
            age = unused_for;
            stalest = slot;
        }
    }
    *loop_at(stalest) = (struct event_loop){.address = address, .process = process};
    return stalest | HAS_LOOP;
}

// `waiter` names one thread at most, and none that has been waiting since before the attach.
static __always_inline bool has_sleepers(__u64 loop, enum call call)
{
    __u64 queue;

    if (call == CALL_EPOLL)
        queue = PEEK(struct file, loop, private_data) +
                bpf_core_field_offset(struct eventpoll, wq.head);
    else if (call == CALL_IO_URING_ENTER)
        queue = loop + bpf_core_field_offset(struct io_ring_ctx, cq_wait.head);
    else
        return false;
    __u64 first = peek_pointer(queue);

    return first && first != queue;
}

// Counts the part of a gap that is the program's doing, which waiting for a CPU is not.
__noinline int count_stall(struct thread *thread, __u64 gap)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct event_loop *loop = thread ? loop_of(thread) : NULL;

    if (!loop || (loop->waiter && loop->waiter != ADDRESS(task)) ||
        has_sleepers(loop->address, loop->call))
        return 0;
    __u64 left_by = loop->left_by;
    __u8 turns = loop->turns;

    if (!loop->is_established && turns < TURNS_OF_A_LOOP)
        return 0;
    loop->is_established = true;
    if (gap >= LONG_GAP_NS) {
        loop->turns = 0;
        if (thread->reason == REASON_FUTEX && turns < TURNS_OF_A_JOB)
            return 0;
    }
    gap = excess(gap, excess(run_delay_at(left_by), loop->runqueue_ns));
    if (left_by != ADDRESS(task)) {
        // The last walk is the only earlier reading of this thread's.
        struct tracked_task *tracked = tracked_task_of(task);

        if (tracked)
            gap = excess(gap, excess(run_delay(task), tracked->accounted.runqueue_ns));
    }
    __u64 cpu_ns = excess(PEEK(struct task_struct, left_by, se.sum_exec_runtime), loop->cpu_ns);
    __u32 sleeps = PEEK(struct task_struct, left_by, nvcsw) - loop->sleeps;

    // With a poller, a thread that runs may be serving without a call. Only a sleep is sure to
    // stall it, and the longest sleep is at least their mean.
    if (loop->has_poller)
        gap = sleeps ? excess(gap, cpu_ns) / sleeps : 0;
    else if (!sleeps && left_by == ADDRESS(task))
        gap = time_awake(task, gap, cpu_ns);
    if (gap >= SHORTEST_STALL_NS)
        COUNT_DURATION(stalls, gap, 1, .process = thread->process, .call = loop->call);
    return 0;
}

// Any event-loop call ends a gap of the loop that the thread last waited in: a server may well
// submit to a ring between two epoll waits. `now` is zero if the call is not timed.
static __always_inline void enter_loop(struct task_struct *task, struct thread *thread,
                                       __u32 jiffies, __u64 now)
{
    struct event_loop *loop = loop_of(thread);

    if (!loop)
        return;
    __s32 ticks = jiffies - loop->left_jiffies;

    if (RARELY(now || ticks >= SHORTEST_STALL_TICKS)) {
        // A stall must not depend on the sampling, so an untimed gap is measured in ticks.
        __u64 left_ns = loop->left_ns;
        __u64 gap = ticks >= SHORTEST_STALL_TICKS ? ticks * options.tick_ns : 0;

        if (now && left_ns)
            gap = excess(now, left_ns);
        if (gap >= SHORTEST_STALL_NS)
            count_stall(thread, gap);
    }
    if (!loop->waiter)
        loop->waiter = ADDRESS(task);
}

// `address` is that of the loop in which the call waited, or zero if it did not ask for events.
static __always_inline void leave_loop(struct task_struct *task, struct thread *thread,
                                       enum call call, __u64 address, __u64 now)
{
    struct event_loop *loop = loop_at(thread->loop);
    __u32 jiffies = bpf_jiffies64();

    if (loop->waiter == ADDRESS(task))
        loop->waiter = 0;
    if (RARELY(loop->address != address || !loop_of(thread))) {
        if (address) {
            thread->loop = find_loop(address, thread->process, jiffies);
            loop = loop_at(thread->loop);
            loop->call = call;
            loop->has_poller =
                call == CALL_IO_URING_ENTER && thread->ring_flags & IORING_SETUP_SQPOLL;
        } else if (!loop_of(thread)) {
            return;
        }
    }
    loop->turns += loop->turns < TURNS_OF_A_JOB;
    loop->left_jiffies = jiffies;
    loop->left_ns = now;
    loop->left_by = ADDRESS(task);
    loop->runqueue_ns = run_delay(task);
    loop->cpu_ns = task->se.sum_exec_runtime;
    loop->sleeps = task->nvcsw;
}
