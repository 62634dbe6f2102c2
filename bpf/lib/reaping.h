// How long CQEs wait to be reaped. No tracepoint marks that, so one CQE of each ring at a time is
// followed, and the CQ's head is read whenever a probe runs for the ring or its thread. That
// brackets the moment.
#pragma once

#include "delays.h"

#define CQ_WATCH_BITS 11
// Two periods of the sampler, which looks in on a thread that makes no call.
#define WIDEST_BRACKET_NS 4100000
// While a CQE is followed, every call reads the clock. A busy ring rests this many times as long.
#define RESTING 7
#define LONGEST_REST 4096

struct cq_watch {
    __u64 ring;
    __u64 posted_ns; // zero when no CQE is being followed
    union {
        __u64 unreaped_ns; // when it was last seen in the queue
        __u64 rests_until; // the sampler's events, before which no other is followed
    };
    struct sampler sampler;
    __u32 counted;  // the sampler's events that earlier CQEs stood for
    __u32 position; // the head that has passed it
    __u32 queues;   // the low half of the ring's `rings`, which changes if that is freed or resized
    __u32 process;
};

struct cq_watch cq_watches[1 << CQ_WATCH_BITS] SEC(".bss.reaping");

static __always_inline struct cq_watch *cq_watch_of(__u64 ring)
{
    return &cq_watches[ring * HASH_FACTOR >> (64 - CQ_WATCH_BITS)];
}

// A clock read is spared where `notes_unreaped` is false.
__noinline int look_at_cq_head(__u64 ring, bool notes_unreaped)
{
    struct cq_watch *watch = cq_watch_of(ring);
    __u64 queues = PEEK(struct io_ring_ctx, ring, rings), posted = watch->posted_ns;

    if ((__u32)queues != watch->queues || !is_in_window(posted)) {
        watch->posted_ns = 0;
        watch->counted = watch->sampler.events;
        return 0;
    }
    if ((__s32)(PEEK(struct io_rings, queues, cq.head) - watch->position) < 0) {
        if (notes_unreaped)
            watch->unreaped_ns = bpf_ktime_get_ns();
        return 0;
    }
    __u64 least = excess(watch->unreaped_ns, posted);
    __u64 width = excess(bpf_ktime_get_ns(), posted + least);
    __u32 events = watch->sampler.events, weight = events - watch->counted;

    if (__sync_val_compare_and_swap(&watch->posted_ns, posted, 0) != posted)
        return 0;
    watch->counted = events;
    __u32 posted_since = PEEK(struct io_ring_ctx, ring, cached_cq_tail) - watch->position;

    watch->rests_until =
        watch->sampler.events + (watch->sampler.weight_shift ? RESTING * posted_since : 0);
    if (width > WIDEST_BRACKET_NS && width > least) {
        COUNT_SHARED(brackets, .process = watch->process, .stage = STAGE_REAP, .count = weight,
                     .unresolved = weight);
        return 0;
    }
    COUNT_SHARED(brackets, .process = watch->process, .stage = STAGE_REAP,
                 .margin_seconds = width / 2 * weight);
    count_delay(watch->process, STAGE_REAP, least + width / 2, weight);
    return 0;
}

static __always_inline void watch_reaping(__u64 ring)
{
    if (!options.track_delays || !ring)
        return;
    struct cq_watch *watch = cq_watch_of(ring);

    if (watch->posted_ns && watch->ring == ring)
        look_at_cq_head(ring, true);
}

__noinline int follow_cqe(__u64 ring, __u32 process)
{
    struct cq_watch *watch = cq_watch_of(ring);
    __u64 now = bpf_ktime_get_ns();

    if (watch->ring != ring) {
        if (watch->posted_ns && now - watch->posted_ns < LONGEST_CLAIM_NS)
            return 0;
        watch->posted_ns = 0;
        watch->ring = ring;
        watch->counted = watch->sampler.events++;
    }
    watch->process = process;
    watch->queues = PEEK(struct io_ring_ctx, ring, rings);
    watch->position = PEEK(struct io_ring_ctx, ring, cached_cq_tail);
    watch->unreaped_ns = now;
    __sync_lock_test_and_set(&watch->posted_ns, now);
    return 0;
}

// For a CQE that reached the queue.
static __always_inline void note_posted(__u64 ring, __u32 process)
{
    struct cq_watch *watch = cq_watch_of(ring);

    if (RARELY(watch->ring != ring)) {
        follow_cqe(ring, process);
        return;
    }
    if (watch->posted_ns)
        look_at_cq_head(ring, false);
    if (sample(&watch->sampler, bpf_jiffies64()) && !watch->posted_ns &&
        watch->rests_until - watch->sampler.events >= LONGEST_REST)
        follow_cqe(ring, process);
}

static __always_inline void forget_cq_watch(__u64 ring)
{
    struct cq_watch *watch = cq_watch_of(ring);

    if (watch->ring == ring)
        watch->ring = watch->posted_ns = 0;
}
