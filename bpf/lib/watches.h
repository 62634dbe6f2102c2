// The threads that run an event loop or answer requests. Each has a watch, through which the
// sampler's clock looks at it whether it runs or not.
#pragma once

#include "abi/watches.h"
#include "files.h"
#include "threads.h"

#define OCTAVES 32

struct watch {
    __u64 task; // zero when free. It may have been freed, so it is only peeked at
    __u32 kernel_pid;
    __u32 pid, tid;
    __u8 role;
    __u8 call;
    __u64 loop;

    // The last look.
    __u64 looked_ns, changed_ns, mark, site;
    __u64 quota; // the group whose name the collector was told
    __u32 switches;
    __u8 state;
    __u8 flags;
    __u8 unchanged_looks;

    // Written by the thread's own hot probes.
    __u32 steps CACHE_LINE;
    __u32 repeats;
    __u64 read_last; // a socket; zero after an answer
    __u64 repeated;  // the socket of the last repeat
    __u64 disk_bytes;
    __u64
        left_clock; // the scheduler's, when it left its CPU for the time that `left_switches` says
    __u32 left_switches;
    __u32 next_stay;
    __u8 woken_by[16];
    __u32 epoch;
    __u32 replies[OCTAVES], earlier_replies[OCTAVES];
    struct stay stays[STAYS];
};

struct watch watches[WATCHES] SEC(".bss.watches");

struct {
    __u32 highest; // that was ever taken
    __u32 taken;
} watching CACHE_LINE;

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 1 << 20);
} watch_records SEC(".maps");

static __always_inline void *reserve_watch_record(__u64 size)
{
    void *record = bpf_ringbuf_reserve(&watch_records, size, 0);

    if (!record)
        lose(LOST_LOOKS, 1);
    return record;
}

static __always_inline void submit_watch_record(void *record)
{
    bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
    if (bpf_ringbuf_query(&watch_records, BPF_RB_AVAIL_DATA) * 2 >
        bpf_ringbuf_query(&watch_records, BPF_RB_RING_SIZE))
        wake_collector();
}

static __always_inline struct watch *watch_at(__u32 index)
{
    barrier_var(index);
    return &watches[index & (WATCHES - 1)];
}

static __always_inline bool are_watches_full(void)
{
    return watching.taken >= WATCHES - 1;
}

struct watch_claim {
    __u64 task;
    __u32 index;
};

static long try_watch(__u32 step, struct watch_claim *claim)
{
    struct watch *watch = watch_at(step + 1);

    if (watch->task || __sync_val_compare_and_swap(&watch->task, 0, claim->task))
        return 0;
    claim->index = step + 1;
    return 1;
}

// Zero if all are taken.
__noinline __u32 claim_watch(__u64 task, __u32 role)
{
    struct watch_claim claim = {task};

    if (!options.watch_threads || are_watches_full() ||
        PEEK(struct task_struct, task, flags) & PF_EXITING)
        return 0;
    bpf_loop(WATCHES - 1, try_watch, &claim, 0);
    if (!claim.index)
        return 0;
    struct watch *watch = watch_at(claim.index);

    __sync_fetch_and_add(&watching.taken, 1);
    if (watching.highest < claim.index)
        watching.highest = claim.index;
    watch->pid = visible_id(PEEK(struct task_struct, task, group_leader));
    watch->tid = visible_id(task);
    watch->role = role;
    watch->loop = watch->read_last = watch->steps = watch->repeats = watch->epoch = 0;
    watch->switches = ~0U;
    watch->quota = watch->state = 0;
    for (int stay = 0; stay < STAYS; stay++)
        watch->stays[stay].back_ns = 0;
    // Looks begin with this.
    __sync_lock_test_and_set(&watch->kernel_pid, PEEK(struct task_struct, task, pid));
    return claim.index;
}

static __always_inline void release_watch(struct watch *watch)
{
    if (!__sync_lock_test_and_set(&watch->kernel_pid, 0))
        return;
    __sync_lock_test_and_set(&watch->task, 0);
    __sync_fetch_and_add(&watching.taken, -1);
}

// NULL if the thread has none, or has lost it to another.
static __always_inline struct watch *watch_of(__u64 task, struct thread *thread)
{
    struct watch *watch = watch_at(thread->watch);

    return thread->watch && watch->task == task ? watch : NULL;
}

static __always_inline struct watch *ensure_watch(__u64 task, struct thread *thread)
{
    if (RARELY(!watch_of(task, thread)))
        thread->watch = claim_watch(task, thread->role);
    return watch_of(task, thread);
}
