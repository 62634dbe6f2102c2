// io_uring completions: one count per CQE, whether it reached the queue or overflowed.
#pragma once

#include "lib/buffer_rings.h"
#include "lib/overflows.h"
#include "lib/paths.h"
#include "submissions.h"

// One for each program that counts. The detail is the ring whose queue a CQE found full.
#define COMPLETION_COUNTER(name)                                                                   \
    DERIVED_COUNTER(name, completions,                                                             \
                    KEYS(opcode_t op : 8; enum request_path path : 8; __u32 is_empty : 1;          \
                         __u32 skip_failed : 1),                                                   \
                    VALUES(count, errors, bytes))
COMPLETION_COUNTER(completions);
COMPLETION_COUNTER(overflows);
// The detail is the ring.
DERIVED_COUNTER(lone_overflows, lone_overflows, KEYS(__u32 is_teardown : 1), VALUES(count));
COUNTER(cancelled_silently, completions, KEYS(opcode_t op : 8; enum request_path path : 8),
        VALUES(skip_failed));
COUNTER(errors, errors, KEYS(opcode_t op : 8; errno_t errno : 12), VALUES(count));
HISTOGRAM(latency, completions, latency, KEYS(opcode_t op : 8; enum request_path path : 8));

struct completion {
    __u64 ring;
    __u64 request; // zero if the CQE came without one
    __u64 user_data;
    int result;
    __u32 flags;
    __u32 overflowed;
    __u32 header_bytes; // of the result
};

// Whether a positive result only woke the event loop, or left the data where it was.
static __always_inline bool moved_no_data(__u64 request, __u16 traits, int result)
{
    if (traits & OP_RECEIVES)
        return PEEK(struct io_sr_msg, request, msg_flags) & NOT_CONSUMING;
    return result && RARELY(could_be_notification(result)) &&
           kind_of_file(PEEK(struct io_kiocb, request, file)) == FILE_ANON;
}

// Exit, exec and a ring's teardown cancel every request at once, when nobody reaps any more. A
// kernel thread posts CQEs only in place of a task that has exited.
static __always_inline bool is_teardown(__u64 ring)
{
    struct task_struct *current = bpf_get_current_task_btf();

    return current->flags & (PF_EXITING | PF_KTHREAD) ||
           BPF_CORE_READ_BITFIELD(current, in_execve) ||
           READ_ONLY(current)->signal->flags & SIGNAL_GROUP_EXIT || is_ring_closed(ring);
}

// `request` is the one that the CQE is about, even if it came without one.
static __always_inline void count_completion(struct completion *cqe, __u64 request, __u32 process,
                                             __u8 op, enum request_path path, bool skip_failed)
{
    // A notification's result is a set of flags.
    int result = cqe->flags & IORING_CQE_F_NOTIF ? 0 : cqe->result;
    __u16 traits = options.op_traits[op];
    bool failed = is_error(result), is_empty = false;
    __u64 bytes = 0;

    if (traits & OP_MOVES_BYTES && result >= 0) {
        bytes = moved_no_data(request, traits, result) ? 0 : excess(result, cqe->header_bytes);
        is_empty = !bytes;
    } else if (RARELY(traits & OP_COMMAND) && !failed) {
        is_empty = is_control_command(PEEK(struct io_kiocb, request, file));
    }
    // Its submission was not taken for an operation, so there is none to take back.
    if (RARELY(skip_failed) && carries_no_data(request))
        skip_failed = false;
    if (options.has_budget && !cqe->overflowed &&
        RARELY(PEEK(struct io_ring_ctx, cqe->ring, flags) & IORING_SETUP_CQE_MIXED))
        note_slot_use(cqe->ring, QUEUE_CQ, PEEK(struct io_ring_ctx, cqe->ring, cached_cq_tail));
    if (cqe->overflowed)
        COUNT(overflows, .process = process, .op = op, .path = path, .is_empty = is_empty,
              .skip_failed = skip_failed,
              .detail = is_teardown(cqe->ring) ? 0 : ring_id(cqe->ring, process), .count = 1,
              .errors = failed, .bytes = bytes);
    else
        COUNT(completions, .process = process, .op = op, .path = path, .is_empty = is_empty,
              .skip_failed = skip_failed, .count = 1, .errors = failed, .bytes = bytes);
    if (options.track_delays && !cqe->overflowed)
        note_posted(cqe->ring, process);
    if (RARELY(failed))
        COUNT_SHARED(errors, .process = process, .op = op, .errno = -result, .count = 1);
}

// A CQE whose submission we did not see. It is posted by a thread of the submitting process.
static __always_inline void count_untracked_cqe(struct completion *cqe)
{
    struct thread *thread = current_thread();
    __u64 request = cqe->request;

    if (!thread)
        return;
    if (options.check_buffers && cqe->overflowed && !request && !(cqe->flags & IORING_CQE_F_MORE))
        lose_buffer_event();
    // Messages from other rings and resource tags have no request on this ring.
    enum request_path path = cqe->flags & IORING_CQE_F_MORE ? PATH_UNKNOWN : PATH_OTHER;
    __u8 op = UNKNOWN_OP;
    bool skip_failed = false;

    if (cqe->flags & IORING_CQE_F_NOTIF) {
        path = PATH_NOTIFICATION;
    } else if (request) {
        __u64 submitter = submitter_at(request);

        if ((int)PEEK(struct task_struct, submitter, tgid) != bpf_get_current_task_btf()->tgid)
            return;
        op = PEEK(struct io_kiocb, request, opcode);
        __u32 flags = PEEK(struct io_kiocb, request, flags);

        // A request that asked for no CQE gives up its slot to any other.
        skip_failed = flags & (REQ_F_CQE_SKIP | options.skip_failed_flag);
        path = !skip_failed                  ? PATH_UNKNOWN
               : flags & options.polled_flag ? PATH_FAST_POLL
                                             : PATH_OTHER;
    }
    count_completion(cqe, request, thread->process, op, path, skip_failed);
    drill_complete(thread->process, NULL, op, path, cqe->user_data, cqe->result, true);
}

// A slot left by a request that skipped its CQE may now match an untracked task's request.
static __always_inline bool is_leftover(struct inflight *inflight)
{
    if (!(inflight->address & ADDRESS_EVICTABLE))
        return false;
    struct thread *thread = current_thread();

    return !thread || thread->process != inflight->process;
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
        struct multishot *multishot = find_multishot(cqe->ring, cqe->user_data);

        if (multishot) {
            request = multishot->request;
            cqe->header_bytes = multishot->header_bytes;
        }
    }
    struct inflight *inflight = request ? find_inflight(request) : NULL;

    if (!inflight || RARELY(is_leftover(inflight))) {
        count_untracked_cqe(cqe);
        return 0;
    }
    if (is_last && RARELY(inflight->flags & INFLIGHT_MULTISHOT))
        cqe->header_bytes = end_multishot(cqe->ring, cqe->user_data);
    enum request_path path = path_of(cqe->ring, request, inflight, cqe->result);

    count_completion(cqe, request, inflight->process, inflight->op, path,
                     is_last && inflight->address & ADDRESS_EVICTABLE);
    if (cqe->flags & IORING_CQE_F_BUFFER || RARELY(cqe->result == -ENOBUFS))
        note_buffer_use(request, inflight->process, inflight->ring, cqe->result == -ENOBUFS);
    drill_complete(inflight->process, inflight, inflight->op, path, cqe->user_data, cqe->result,
                   is_last);
    if (times_task_work() && *ready_ns(inflight)) {
        count_delay(inflight->process, STAGE_TASK_WORK,
                    excess(bpf_ktime_get_ns(), *ready_ns(inflight)), 1);
        *ready_ns(inflight) = 0;
    }
    if (!is_last)
        return 0;
    if (options.check_buffers && inflight->flags & INFLIGHT_CHECKED)
        tell_buffers_ended(request, inflight->process);
    // The age of a multishot request is no latency.
    if (inflight->submitted_ns && !(inflight->flags & INFLIGHT_MULTISHOT))
        COUNT_DURATION(latency, bpf_ktime_get_ns() - inflight->submitted_ns,
                       1 << inflight->weight_shift, .process = inflight->process,
                       .op = inflight->op, .path = path);
    end_inflight(inflight, request);
    if (RARELY(read_mostly.any_iopoll))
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

    charge(COST_OF_COMPLETION);
    return complete(&cqe);
}

// Before 6.13 the tracepoint passes the CQE's fields one by one.
SEC("tp_btf/io_uring_complete")
int BPF_PROG(on_complete_fields, void *ring, __u64 request, __u64 user_data, int result,
             __u32 flags)
{
    struct completion cqe = posted(ring, request, user_data, result, flags);

    charge(COST_OF_COMPLETION);
    return complete(&cqe);
}

SEC("tp_btf/io_uring_cqe_overflow")
int BPF_PROG(on_overflow, void *ring, __u64 user_data, int result, __u32 flags)
{
    __u64 address = ADDRESS(ring);
    struct ring *known = bpf_map_lookup_elem(&rings, &address);

    // A ring that no target uses is not worth a search.
    if (!known)
        return 0;
    if (is_between_windows()) {
        COUNT(lone_overflows, .process = known->record.process, .detail = known->record.id,
              .is_teardown = is_teardown(address), .count = 1);
        return 0;
    }
    struct completion cqe =
        posted(ring, overflowed_request(address, user_data), user_data, result, flags);

    cqe.overflowed = true;
    return complete(&cqe);
}

// When a request that skips its CQE fails, the rest of its chain is cancelled without any. One that
// asked for no CQE would then pass for a success.
SEC("tp_btf/io_uring_fail_link")
int BPF_PROG(on_broken_link, struct io_kiocb *failed, struct io_kiocb *request)
{
    if (!(request->flags & REQ_F_CQE_SKIP))
        return 0;
    struct inflight *inflight = find_inflight(ADDRESS(request));
    // Of the requests that we saw submitted, only those that asked for no CQE can lack a slot.
    bool asked_to_skip = !inflight || inflight->address & ADDRESS_EVICTABLE;
    struct thread *thread = asked_to_skip ? current_thread() : NULL;

    if (thread && !carries_no_data(ADDRESS(request)))
        COUNT(cancelled_silently, .process = thread->process, .op = request->opcode,
              .path = PATH_OTHER, .skip_failed = 1);
    if (inflight && options.check_buffers)
        tell_buffers_ended(ADDRESS(request), inflight->process);
    if (inflight)
        release_inflight(ADDRESS(request));
    return 0;
}
