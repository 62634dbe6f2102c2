// Multishot requests. Their CQEs name no request, only its ring and user_data.
#pragma once

#include "lib/inflight.h"
#include "rings.h"

COUNTER(recv_zc, completions, KEYS(opcode_t op : 8; enum request_path path : 8),
        VALUES(count, bytes));

struct multishot_key {
    __u64 ring;
    __u64 user_data;
};

struct multishot {
    __u64 request;
    __u64 header_bytes; // the part of each result that is not data
};

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, struct multishot_key);
    __type(value, struct multishot);
} multishots SEC(".maps");

static __always_inline struct multishot *find_multishot(__u64 ring, __u64 user_data)
{
    return bpf_map_lookup_elem(&multishots, &(struct multishot_key){ring, user_data});
}

static __always_inline bool is_multishot(struct io_kiocb *request, __u16 traits)
{
    if (traits & OP_POLL_ADD)
        return !(PEEK(struct io_poll, request, events) & EPOLLONESHOT);
    if (traits & OP_TIMEOUT)
        return PEEK(struct io_timeout_data, ADDRESS(READ_ONLY(request)->async_data), flags) &
               IORING_TIMEOUT_MULTISHOT;
    return request->flags & options.multishot_flags;
}

// A multishot recvmsg puts a struct io_uring_recvmsg_out, and room for a name and control data,
// before each message. An older kernel has not yet copied their sizes when it is submitted.
static __always_inline __u32 recvmsg_header_bytes(__u64 ring, __u64 request)
{
    const __u32 fixed_part = 16;
    __u64 copy = PEEK(struct io_kiocb, request, async_data);

    if (copy)
        return fixed_part + PEEK(struct io_async_msghdr, copy, namelen) +
               PEEK(struct io_async_msghdr, copy, controllen);
    // These are the second and the sixth word of a struct msghdr.
    __u64 message = PEEK(struct io_sr_msg, request, buf), word = is_32_bit_ring(ring) ? 4 : 8;
    __u32 name, control;

    bpf_probe_read_user(&name, sizeof(name), (void *)(message + word));
    bpf_probe_read_user(&control, sizeof(control), (void *)(message + 5 * word));
    return fixed_part + name + control;
}

// Never zero, which is what a new ring has.
static __always_inline __u64 this_window(void)
{
    return shared.window_opened_ns | 1;
}

static __always_inline void expect_recv_zc(__u64 address)
{
    struct ring *ring = bpf_map_lookup_elem(&rings, &address);

    if (!read_mostly.any_recv_zc)
        read_mostly.any_recv_zc = true;
    if (ring && ring->scanned_window != this_window()) {
        ring->scanned_tail = PEEK(struct io_ring_ctx, address, cached_cq_tail);
        ring->scanned_window = this_window();
    }
}

__noinline int remember_multishot(__u64 ring, __u64 user_data, __u64 request)
{
    const __u16 recvmsg = OP_RECEIVES | OP_VECTORED;
    __u8 op = PEEK(struct io_kiocb, request, opcode);
    struct multishot *known = find_multishot(ring, user_data), multishot = {request};

    if ((options.op_traits[op] & recvmsg) == recvmsg)
        multishot.header_bytes = recvmsg_header_bytes(ring, request);
    if (has_recv_zc() && RARELY(op == IORING_OP_RECV_ZC))
        expect_recv_zc(ring);
    if (known)
        *known = multishot;
    else if (bpf_map_update_elem(&multishots, &(struct multishot_key){ring, user_data}, &multishot,
                                 BPF_ANY))
        lose(LOST_REQUESTS, 1);
    return 0;
}

struct cq_scan {
    __u64 ring, cqes;
    __u32 position, tail, mask, slot_bytes;
};

__noinline int scan_cqe(struct cq_scan *scan)
{
    if (!scan || (__s32)(scan->tail - scan->position) <= 0)
        return 1;
    __u64 cqe = scan->cqes + (__u64)(scan->position & scan->mask) * scan->slot_bytes;
    __u32 flags = PEEK(struct io_uring_cqe, cqe, flags);

    scan->position += flags & IORING_CQE_F_32 && scan->slot_bytes == 16 ? 2 : 1;
    if (!(flags & IORING_CQE_F_MORE))
        return 0;
    struct multishot *multishot =
        find_multishot(scan->ring, PEEK(struct io_uring_cqe, cqe, user_data));
    struct inflight *inflight = multishot ? find_inflight(multishot->request) : NULL;

    if (!inflight || inflight->op != IORING_OP_RECV_ZC)
        return 0;
    COUNT_SHARED(recv_zc, .process = inflight->process, .op = IORING_OP_RECV_ZC,
                 .path = inflight->polled ? PATH_FAST_POLL : PATH_INLINE, .count = 1,
                 .bytes = (__u32)PEEK(struct io_uring_cqe, cqe, res));
    if (options.has_budget && scan->slot_bytes == 16)
        note_slot_use(scan->ring, QUEUE_CQ, scan->position);
    charge(COST_OF_COMPLETION);
    return 0;
}

static long next_cqe(__u32 step, struct cq_scan *scan)
{
    return !!scan_cqe(scan);
}

// recv_zc writes its CQEs past every tracepoint, so they are read from the queue. It needs
// DEFER_TASKRUN, so only this thread posts, and it does so only just before one of these looks.
__noinline int scan_cq(__u64 address)
{
    struct ring *ring = bpf_map_lookup_elem(&rings, &address);

    if (!ring || ring->scanned_window != this_window())
        return 0;
    __u64 queues = PEEK(struct io_ring_ctx, address, rings);
    __u32 entries = PEEK(struct io_ring_ctx, address, cq_entries);
    struct cq_scan scan = {
        .ring = address,
        .cqes = queues + bpf_core_field_offset(struct io_rings, cqes),
        .position = ring->scanned_tail,
        .tail = PEEK(struct io_ring_ctx, address, cached_cq_tail),
        .mask = entries - 1,
        .slot_bytes = ring->record.flags & IORING_SETUP_CQE32 ? 32 : 16,
    };

    // Other requests' CQEs have gone round the queue since the last look.
    if (scan.tail - scan.position > entries)
        scan.position = PEEK(struct io_rings, queues, cq.head);
    ring->scanned_tail = scan.tail;
    bpf_loop(entries, next_cqe, &scan, 0);
    return 0;
}

static __always_inline void count_recv_zc(__u64 ring)
{
    if (has_recv_zc() && RARELY(read_mostly.any_recv_zc))
        scan_cq(ring);
}

// For its last CQE. Returns its header's size.
__noinline __u32 end_multishot(__u64 ring, __u64 user_data)
{
    struct multishot *multishot = find_multishot(ring, user_data);
    __u32 header_bytes = multishot ? multishot->header_bytes : 0;

    count_recv_zc(ring);
    bpf_map_delete_elem(&multishots, &(struct multishot_key){ring, user_data});
    return header_bytes;
}

SEC("tp_btf/io_uring_local_work_run")
int BPF_PROG(on_deferred_work, void *ring)
{
    count_recv_zc(ADDRESS(ring));
    return 0;
}
