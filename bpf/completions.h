// io_uring completions: one count per CQE, whether it reached the queue or overflowed.
#pragma once

#include "paths.h"
#include "reasons.h"
#include "submissions.h"

#define MAX_BATCH 65536

struct completion {
    __u64 ring;
    __u64 request; // zero if the CQE came without one
    __u64 user_data;
    int result;
    __u32 flags;
    __u32 overflowed;
};

static __always_inline void count_completion(struct completion *cqe, __u32 process, __u8 op,
                                             enum request_path path)
{
    // A notification's result is a set of flags.
    int result = cqe->flags & IORING_CQE_F_NOTIF ? 0 : cqe->result;
    bool failed = is_error(result);
    __u64 bytes = result > 0 && options.op_traits[op] & OP_MOVES_BYTES ? result : 0;

    if (cqe->overflowed)
        add(tag(process, COUNTER_OVERFLOWS, op, path, 0), ring_id(cqe->ring, process), 1, failed,
            bytes);
    else
        add(tag(process, COUNTER_COMPLETIONS, op, path, 0), 0, 1, failed, bytes);
    if (RARELY(failed))
        add_shared(tag(process, COUNTER_ERRORS, op, 0, -result), 1, 0, 0);
}

static __always_inline __u64 submitter_at(__u64 request)
{
    if (!bpf_core_field_exists(struct io_kiocb, tctx))
        return PEEK(struct io_kiocb___before_6_13, request, task);
    __u64 context = PEEK(struct io_kiocb, request, tctx);

    return PEEK(struct io_uring_task, context, task);
}

// A CQE whose submission we did not see. It is posted by a thread of the submitting process.
static __always_inline void count_stranger(struct completion *cqe)
{
    struct thread *thread = current_thread();
    __u64 request = cqe->request;

    if (!thread)
        return;
    // Messages from other rings and resource tags have no request on this ring.
    enum request_path path = cqe->flags & IORING_CQE_F_MORE ? PATH_UNKNOWN : PATH_OTHER;
    __u8 op = UNKNOWN_OP;

    if (request && !(cqe->flags & IORING_CQE_F_NOTIF)) {
        __u64 submitter = submitter_at(request);

        if ((int)PEEK(struct task_struct, submitter, tgid) != bpf_get_current_task_btf()->tgid)
            return;
        op = PEEK(struct io_kiocb, request, opcode);
        path = PEEK(struct io_kiocb, request, flags) & REQ_F_CQE_SKIP ? PATH_OTHER : PATH_UNKNOWN;
    }
    count_completion(cqe, thread->process, op, path);
    drill_complete(thread->process, NULL, op, path, cqe->user_data, cqe->result, true);
}

// A slot left by a request that skipped its CQE may now match a bystander's request.
static __always_inline bool is_leftover(struct flight *flight)
{
    if (!(flight->address & ADDRESS_EVICTABLE))
        return false;
    struct thread *thread = current_thread();

    return !thread || thread->process != flight->process;
}

static __always_inline void tell_poller(__u64 ring)
{
    bool has_poller = (PEEK(struct io_ring_ctx, ring, flags) & POLLING_FLAGS) == POLLING_FLAGS;
    struct thread *poller = has_poller ? current_thread() : NULL;

    if (poller)
        note_polled_completion(poller);
}

static __always_inline int complete(struct completion *cqe)
{
    __u64 request = cqe->request;
    bool is_last = request;

    if (!request && cqe->flags & IORING_CQE_F_MORE) {
        struct multishot_key key = {cqe->ring, cqe->user_data};
        __u64 *multishot = bpf_map_lookup_elem(&multishots, &key);

        request = multishot ? *multishot : 0;
    }
    struct flight *flight = request ? find_flight(request) : NULL;

    if (!flight || RARELY(is_leftover(flight))) {
        count_stranger(cqe);
        return 0;
    }
    enum request_path path = path_of(cqe->ring, request, flight, cqe->result);

    count_completion(cqe, flight->process, flight->op, path);
    drill_complete(flight->process, flight, flight->op, path, cqe->user_data, cqe->result, is_last);
    if (!is_last)
        return 0;
    // The age of a multishot request is no latency.
    if (RARELY(flight->flags & FLIGHT_MULTISHOT))
        bpf_map_delete_elem(&multishots, &(struct multishot_key){cqe->ring, cqe->user_data});
    else if (flight->submitted_ns)
        add_duration(tag(flight->process, COUNTER_LATENCY, flight->op, path, 0),
                     bpf_ktime_get_ns() - flight->submitted_ns, flight->weight_shift);
    end_flight(flight, request);
    if (RARELY(settled.any_iopoll))
        tell_poller(cqe->ring);
    return 0;
}

static __always_inline struct completion posted(void *ring, __u64 request, __u64 user_data,
                                                int result, __u32 flags)
{
    return (struct completion){ADDRESS(ring), as_number(request), user_data, result, flags};
}

SEC("tp_btf/io_uring_complete")
int BPF_PROG(on_complete, void *ring, __u64 request, struct io_uring_cqe *entry)
{
    struct completion cqe = posted(ring, request, entry->user_data, entry->res, entry->flags);

    return complete(&cqe);
}

// Before 6.13 the tracepoint passes the CQE's fields one by one.
SEC("tp_btf/io_uring_complete")
int BPF_PROG(on_complete_fields, void *ring, __u64 request, __u64 user_data, int result,
             __u32 flags)
{
    struct completion cqe = posted(ring, request, user_data, result, flags);

    return complete(&cqe);
}

// The overflow tracepoint names no request, but the kernel is then working through a list of them.
struct overflow_search {
    __u64 ring, user_data, node, found;
};

// Where the last search on this CPU ended, so that a long batch is walked once.
struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct overflow_search);
} overflow_cursor SEC(".maps");

__noinline int awaits_this_cqe(__u64 request, __u64 ring, __u64 user_data)
{
    return request && PEEK(struct io_kiocb, request, cqe.user_data) == user_data &&
           PEEK(struct io_kiocb, request, ctx) == ring &&
           !(PEEK(struct io_kiocb, request, flags) & REQ_F_CQE_SKIP) && find_flight(request);
}

static long try_next_request(__u32 step, struct overflow_search *search)
{
    __u64 request = CONTAINER(struct io_kiocb, search->node, comp_list);

    if (!search->node)
        return 1;
    search->node = peek_pointer(search->node);
    if (!awaits_this_cqe(request, search->ring, search->user_data))
        return 0;
    search->found = request;
    return 1;
}

__noinline __u64 overflowed_request(__u64 ring, __u64 user_data)
{
    __u32 zero = 0;
    struct overflow_search *cursor = bpf_map_lookup_elem(&overflow_cursor, &zero);
    __u64 on_worker = request_of_worker(bpf_get_current_task_btf());

    if (!cursor || awaits_this_cqe(on_worker, ring, user_data))
        return on_worker;
    struct overflow_search search = {ring, user_data, cursor->ring == ring ? cursor->node : 0};

    bpf_loop(1, try_next_request, &search, 0);
    if (!search.found) {
        search.node = PEEK(struct io_ring_ctx, ring, submit_state.compl_reqs.first);
        bpf_loop(MAX_BATCH, try_next_request, &search, 0);
    }
    *cursor = search;
    return search.found;
}

SEC("tp_btf/io_uring_cqe_overflow")
int BPF_PROG(on_overflow, void *ring, __u64 user_data, int result, __u32 flags)
{
    __u64 address = ADDRESS(ring);

    // A ring that no target uses is not worth a search.
    if (!bpf_map_lookup_elem(&rings, &address))
        return 0;
    struct completion cqe =
        posted(ring, overflowed_request(address, user_data), user_data, result, flags);

    cqe.overflowed = true;
    return complete(&cqe);
}
