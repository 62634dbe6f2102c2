// The overflow tracepoint names no request, but the kernel is then working through a batch of them,
// in order and under the ring's lock. A search from the start for each CQE would be quadratic.
#pragma once

#include "inflight.h"
#include "reasons.h"

// A millisecond or two of each CPU's tick, whatever the batches hold.
#define SEARCH_STEPS_PER_TICK 65536

// Where the last search on this CPU ended.
struct overflow_cursor {
    // These name the batch: a request cannot be in another without a new submission.
    __u64 ring, first;
    __u32 sq_head;

    __u32 jiffies, steps_left;
    __u64 node;
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct overflow_cursor);
} overflow_cursor SEC(".maps");

struct overflow_search {
    __u64 ring, user_data, node, found;
    // Requests before the cursor have had their CQE, and may share this one's user_data.
    __u32 is_past_cursor;
};

static __always_inline bool posts_this_cqe(__u64 request, __u64 ring, __u64 user_data)
{
    return request && PEEK(struct io_kiocb, request, cqe.user_data) == user_data &&
           PEEK(struct io_kiocb, request, ctx) == ring &&
           !(PEEK(struct io_kiocb, request, flags) & REQ_F_CQE_SKIP);
}

// True at the end. Without a better one, `found` is left at the first that we never saw submitted.
__noinline int try_request(struct overflow_search *search)
{
    if (!search || !search->node)
        return true;
    __u64 request = CONTAINER(struct io_kiocb, search->node, comp_list);

    search->node = peek_pointer(search->node);
    if (!posts_this_cqe(request, search->ring, search->user_data))
        return false;
    bool is_sure = search->is_past_cursor || find_inflight(request);

    if (is_sure || !search->found)
        search->found = request;
    return is_sure;
}

static long try_next_request(__u32 step, struct overflow_search *search)
{
    return !!try_request(search);
}

static __always_inline void search_batch(struct overflow_cursor *cursor,
                                         struct overflow_search *search)
{
    long steps = bpf_loop(cursor->steps_left, try_next_request, search, 0);

    cursor->steps_left = excess(cursor->steps_left, steps);
}

// Zero if the CQE has no request, or none that we saw submitted.
__noinline __u64 overflowed_request(__u64 ring, __u64 user_data)
{
    __u32 zero = 0, jiffies = bpf_jiffies64();
    struct overflow_cursor *cursor = bpf_map_lookup_elem(&overflow_cursor, &zero);
    __u64 on_worker = request_of_worker(bpf_get_current_task_btf());

    if (!cursor || (posts_this_cqe(on_worker, ring, user_data) && find_inflight(on_worker)))
        return on_worker;
    __u64 first = PEEK(struct io_ring_ctx, ring, submit_state.compl_reqs.first);
    __u32 sq_head = PEEK(struct io_ring_ctx, ring, cached_sq_head);
    struct overflow_search search = {ring, user_data, cursor->node, .is_past_cursor = true};

    if (cursor->jiffies != jiffies)
        cursor->steps_left = SEARCH_STEPS_PER_TICK;
    cursor->jiffies = jiffies;
    if (cursor->ring == ring && cursor->first == first && cursor->sq_head == sq_head)
        search_batch(cursor, &search);
    if (!search.found) {
        search.node = first;
        search.is_past_cursor = false;
        search_batch(cursor, &search);
    }
    if (!search.found) {
        if (search.node)
            lose(LOST_REQUESTS, 1);
        return 0;
    }
    cursor->ring = ring;
    cursor->first = first;
    cursor->sq_head = sq_head;
    cursor->node = peek_pointer(search.found + bpf_core_field_offset(struct io_kiocb, comp_list));
    return find_inflight(search.found) ? search.found : 0;
}
