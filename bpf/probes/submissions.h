// io_uring requests from submission on: the count, and the evidence of how each one waits.
#pragma once

#include "lib/blame.h"
#include "lib/buffers.h"
#include "lib/hooks.h"
#include "lib/inflight.h"
#include "lib/spinning.h"
#include "multishots.h"

// The detail is the ring. The cell holds a struct sampler, which begins with the count.
DERIVED_COUNTER(requests, requests,
                KEYS(opcode_t op : 8; __u32 is_malformed : 1; __u32 features : 13), VALUES(count));
// The detail is the filesystem's name.
DERIVED_COUNTER(punts, punts,
                KEYS(opcode_t op : 8; enum punt_reason reason : 8; __u32 file_kind : 8),
                VALUES(count));

// A zero-copy send's second CQE comes from a request of its own, which is never submitted.
__noinline int expect_notification(__u64 send, __u64 submitted_ns, __u32 process, __u32 ring,
                                   __u32 op_and_weight)
{
    __u64 notification = PEEK(struct io_sr_msg, send, notif);
    struct inflight *inflight = notification ? begin_inflight(notification, false) : NULL;

    if (!inflight)
        return 0;
    inflight->process = process;
    inflight->ring = ring;
    inflight->op = op_and_weight;
    inflight->weight_shift = op_and_weight >> 8;
    inflight->submitted_ns = submitted_ns;
    inflight->flags = INFLIGHT_NOTIFICATION;
    inflight->submitted_jiffies = bpf_jiffies64();
    return 0;
}

// A request that has not been issued has not looked up its file yet.
__noinline __u64 file_of_request(__u64 request)
{
    __u64 file = PEEK(struct io_kiocb, request, file);
    __u32 fd = PEEK(struct io_kiocb, request, cqe.fd);

    if (file)
        return file;
    if (PEEK(struct io_kiocb, request, flags) & REQ_F_FIXED_FILE)
        return fixed_file_at(PEEK(struct io_kiocb, request, ctx), fd);
    return file_at(bpf_get_current_task_btf(), fd);
}

// A command to a character device is its I/O, as NVMe's and ublk's are. To a socket or a block
// device it is the likes of setsockopt or ioctl.
static __always_inline bool is_control_command(__u64 file)
{
    return kind_of_file(file) != FILE_CHAR;
}

// Whether a request is no operation even if it succeeds. One that skips its CQE cannot show that.
__noinline int carries_no_data(__u64 request)
{
    __u16 traits = options.op_traits[(__u8)PEEK(struct io_kiocb, request, opcode)];

    if (traits & OP_COMMAND)
        return is_control_command(file_of_request(request));
    if (traits & OP_RECEIVES)
        return !!(PEEK(struct io_sr_msg, request, msg_flags) & NOT_CONSUMING);
    return traits & OP_READ_WRITE && kind_of_file(file_of_request(request)) == FILE_ANON;
}

// As bits of enum feature_bit.
static __always_inline __u32 features_of(struct io_kiocb *request, struct io_ring_ctx *ring,
                                         __u16 traits)
{
    __u32 features = request->flags & SQE_FLAGS;

    if (traits & OP_SOCKET_FLAGS)
        features |= PEEK(struct io_sr_msg, request, flags) << 8 &
                    (USES_POLL_FIRST | USES_FIXED_BUFFER | USES_BUNDLE);
    if (traits & OP_RECEIVES &&
        PEEK(struct io_sr_msg, request, msg_flags) & (MSG_WAITALL | NOT_CONSUMING))
        features |= USES_EXACT_RECEIVE;
    if (RARELY(features & USES_SKIP_CQE) && carries_no_data(ADDRESS(request)))
        features |= USES_SKIP_WITHOUT_DATA;
    // The kernel sets this flag by itself too.
    if (RARELY(features & USES_ASYNC) &&
        (traits & (OP_ALWAYS_ASYNC | OP_SOMETIMES_ASYNC) || is_draining(ring)))
        features &= ~USES_ASYNC;
    return features | (is_multishot(request, traits) ? USES_MULTISHOT : 0);
}

static __always_inline void note_unusual_request(struct io_kiocb *request, struct io_ring_ctx *ring,
                                                 struct inflight *inflight, __u32 features)
{
    __u16 traits = options.op_traits[inflight->op];

    // The kernel sets this flag on whatever it drains, and on the requests behind that.
    if (request->flags & REQ_F_FORCE_ASYNC && is_draining(ring))
        inflight->flags |= INFLIGHT_DRAINING;
    // A poll for a hangup alone lasts as long as its connection, and that is no latency.
    if (traits & OP_POLL_ADD && !(PEEK(struct io_poll, request, events) & EPOLL_READINESS))
        inflight->submitted_ns = 0;
    if (features & USES_MULTISHOT) {
        inflight->flags |= INFLIGHT_MULTISHOT;
        remember_multishot(ADDRESS(ring), request->cqe.user_data, ADDRESS(request));
    }
    if (traits & OP_ZERO_COPY)
        expect_notification(ADDRESS(request), inflight->submitted_ns, inflight->process,
                            inflight->ring, inflight->op | inflight->weight_shift << 8);
}

static __always_inline int submit(struct io_kiocb *request, bool prepared)
{
    struct io_ring_ctx *ring = request->ctx;
    struct thread *thread = first_thread_of(bpf_get_current_task_btf());

    charge(COST_OF_SUBMISSION);
    if (!thread)
        return 0;
    __u64 address = ADDRESS(request);
    struct inflight *home = fetch_home_slot(address);
    __u32 id = cached_ring_id(thread, ADDRESS(ring)), jiffies = bpf_jiffies64();
    __u8 op = request->opcode;
    __u32 features = prepared ? features_of(request, ring, options.op_traits[op]) : 0;
    bool skips_cqe = features & USES_SKIP_CQE;
    struct inflight *inflight;

    if (!prepared) {
        // Before 6.4 a linked request can still fail after it was traced as submitted.
        inflight = find_inflight(address);
        if (inflight && inflight->ring == id && inflight->sq_position == ring->cached_sq_head)
            return 0;
    }
    struct cell *cell = cell_for(CELL(requests, .process = thread->process, .op = op,
                                      .is_malformed = !prepared, .features = features)
                                     .tag,
                                 id);
    bool timed = cell && sample((struct sampler *)cell->value, jiffies);

    // A call's entry has looked already.
    if (!thread->in_call)
        watch_reaping(ADDRESS(ring));
    else if (RARELY(jiffies != thread->call_sampler.jiffies))
        vote_for_last_request(thread, jiffies, thread->entered_ring); // zero before the first
    thread->issuing = address;
    thread->entered_ring = ADDRESS(ring);
    thread->ring_flags = ring->flags;
    if (RARELY(thread->ring_flags & IORING_SETUP_IOPOLL))
        note_polled_submission(thread);
    if (options.has_budget && RARELY(thread->ring_flags & IORING_SETUP_SQE_MIXED))
        note_slot_use(ADDRESS(ring), QUEUE_SQ, ring->cached_sq_head);
    inflight = begin_inflight_from(home, address, skips_cqe);
    if (!inflight)
        return 0;
    inflight->process = thread->process;
    inflight->ring = id;
    inflight->sq_position = ring->cached_sq_head;
    inflight->submitted_jiffies = jiffies;
    inflight->op = op;
    inflight->flags = ring->submit_state.link.head ? INFLIGHT_LINKED : 0;
    if (timed) {
        inflight->submitted_ns = bpf_ktime_get_ns();
        inflight->weight_shift = ((struct sampler *)cell->value)->weight_shift;
    }
    if (prepared && RARELY(request->flags & (REQ_F_FORCE_ASYNC | options.multishot_flags) ||
                           options.op_traits[op] & (OP_POLL_ADD | OP_TIMEOUT | OP_ZERO_COPY)))
        note_unusual_request(request, ring, inflight, features);
    if (options.check_buffers && prepared &&
        tell_buffers(address, thread->process, features, inflight->flags & INFLIGHT_DRAINING))
        inflight->flags |= INFLIGHT_CHECKED;
    if (options.drilling)
        drill_submit(bpf_get_current_task_btf(), thread, inflight);
    return 0;
}

// The collector attaches this to io_uring_submit_sqe where it still has that name.
SEC("tp_btf/io_uring_submit_req")
int BPF_PROG(on_submit, struct io_kiocb *request)
{
    return submit(request, true);
}

SEC("tp_btf/io_uring_req_failed")
int BPF_PROG(on_bad_request, const void *sqe, struct io_kiocb *request)
{
    return submit(request, false);
}

static __always_inline enum punt_reason why_punted(struct io_kiocb *request, __u16 traits,
                                                   __u8 inflight_flags)
{
    bool forced = request->flags & REQ_F_FORCE_ASYNC;

    if (traits & OP_ALWAYS_ASYNC || (forced && traits & OP_SOMETIMES_ASYNC))
        return PUNT_ALWAYS;
    if (!forced)
        return PUNT_WOULD_BLOCK;
    // A chain's head inherits REQ_F_IO_DRAIN from a later member, after its own submission.
    return request->flags & REQ_F_IO_DRAIN || inflight_flags & INFLIGHT_DRAINING ? PUNT_DRAIN
                                                                                 : PUNT_FORCED;
}

SEC("tp_btf/io_uring_queue_async_work")
int BPF_PROG(on_punt, struct io_kiocb *request)
{
    struct thread *thread = current_thread();

    if (!thread)
        return 0;
    struct inflight *inflight = find_inflight(ADDRESS(request));
    __u8 inflight_flags = 0;

    if (inflight) {
        if (inflight->punted)
            return 0;
        inflight->punted = true;
        inflight_flags = inflight->flags;
    }
    __u8 op = request->opcode;
    __u16 traits = options.op_traits[op];
    __u64 file = traits & OP_HAS_FILE ? file_of_request(ADDRESS(request)) : 0;
    __u32 kind = kind_of_file(file), why = why_punted(request, traits, inflight_flags);

    COUNT(punts, .process = thread->process, .op = op, .reason = why, .file_kind = kind,
          .detail = kind == FILE_ON_FILESYSTEM ? filesystem_of(file) : 0, .count = 1);
    if (has_path(kind))
        blame_for_punt(thread->process, ADDRESS(request), file, why);
    drill_punt(ctx, thread, inflight, op, why);
    return 0;
}

SEC("tp_btf/io_uring_poll_arm")
int BPF_PROG(on_poll_armed, struct io_kiocb *request)
{
    struct inflight *inflight = find_inflight(ADDRESS(request));

    if (inflight) {
        if (RARELY(inflight->op == IORING_OP_RECV_ZC))
            count_recv_zc(ADDRESS(request->ctx));
        drill_poll(inflight);
        inflight->polled = true;
    }
    return 0;
}

// Zero for an untracked task's request.
static __always_inline __u32 process_of_request(struct io_kiocb *request)
{
    struct task_struct *task = submitter_of(request);

    if (!task->bpf_storage || !(task = get_task(task)))
        return 0;
    struct thread *thread = thread_of(task);
    __u32 process = thread ? thread->process : 0;

    put_task(task);
    return process;
}

// Runs in the waker's context. It is the only sight we get of a multishot request that was armed
// before the attach, which a server may keep for its whole life, or of any that waited since before
// the window.
SEC("tp_btf/io_uring_task_add")
int BPF_PROG(on_ready, struct io_kiocb *request)
{
    request = READ_ONLY(request);
    __u64 address = ADDRESS(request), ring = ADDRESS(request->ctx);
    struct inflight *inflight = find_inflight(address);

    if (!inflight) {
        __u8 op = request->opcode;
        bool multishot = is_multishot(request, options.op_traits[op]);
        __u32 process = multishot || options.has_budget ? process_of_request(request) : 0;

        if (!process || !(inflight = begin_inflight(address, request->flags & REQ_F_CQE_SKIP)))
            return 0;
        inflight->process = process;
        inflight->ring = ring_id(ring, process);
        inflight->submitted_jiffies = bpf_jiffies64();
        inflight->op = op;
        inflight->flags = multishot ? INFLIGHT_MULTISHOT : 0;
    }
    drill_poll(inflight);
    inflight->polled = true;
    if (times_task_work()) {
        charge(2 * COST_OF_DELAY);
        *ready_ns(inflight) = bpf_ktime_get_ns();
    }
    // Its user_data may have been updated, or be shared with a request that has ended.
    if (inflight->flags & INFLIGHT_MULTISHOT)
        remember_multishot(ring, request->cqe.user_data, address);
    return 0;
}
