// Under --budget no probe follows a request between windows. One that is stuck is found where it
// is held: by a worker, or in a disk's queue.
#pragma once

#include "lib/bios.h"
#include "lib/poses.h"
#include "rings.h"

#define LONG_AT_DISK_NS 1000000000

__noinline int tell_held_request(__u64 request, __u32 path, __u64 ns)
{
    struct held_request *record = reserve_watch_record(sizeof(*record));

    if (!record)
        return 0;
    __u64 submitter = submitter_at(request);

    *record = (struct held_request){
        .kind = WATCH_HELD_REQUEST,
        .op = PEEK(struct io_kiocb, request, opcode),
        .path = path,
        .pid = visible_id(PEEK(struct task_struct, submitter, group_leader)),
        .ns = ns,
        .request = request,
    };
    submit_watch_record(record);
    return 0;
}

// False unless `guess` is a read or write of a measured ring.
__noinline int tell_if_request(__u64 guess, __u32 is_polled, __u64 ns)
{
    __u64 address = PEEK(struct io_kiocb, guess, ctx);
    struct ring *ring = bpf_map_lookup_elem(&rings, &address);

    if (!ring || !(options.op_traits[(__u8)PEEK(struct io_kiocb, guess, opcode)] & OP_READ_WRITE))
        return false;
    bool is_hybrid = ring->record.flags & IORING_SETUP_HYBRID_IOPOLL;

    tell_held_request(guess, !is_polled ? PATH_IRQ : is_hybrid ? PATH_HYBRID : PATH_IOPOLL, ns);
    return true;
}

// True if the disk has had this block request for long, and it is a measured ring's.
__noinline int inspect_block_request(__u64 request, __u32 is_polled, __u64 now)
{
    __u64 began = PEEK(struct request, request, start_time_ns);

    if (!began || excess(now, began) < LONG_AT_DISK_NS ||
        !PEEK(struct request, request, ref.counter))
        return false;
    __u64 bio = PEEK(struct request, request, bio);

    // One that has just been reused has its new time by the time that it has a bio.
    if (!bio || PEEK(struct request, request, start_time_ns) != began)
        return false;
#pragma unroll
    for (int place = 0; place < KIOCB_PLACES; place++)
        if (tell_if_request(guess_kiocb(bio, place), is_polled, now - began))
            return true;
    return false;
}

struct queue_walk {
    __u64 requests, now;
    __u32 is_polled, held;
};

static long inspect_next_tag(__u32 tag, struct queue_walk *walk)
{
    __u64 request = peek_pointer(walk->requests + tag * sizeof(void *));

    walk->held += inspect_block_request(request, walk->is_polled, walk->now);
    return 0;
}

// Never attached. The collector runs it with a descriptor of a hardware queue's folder in sysfs.
// Returns how many requests it told of.
SEC("raw_tp")
int BPF_PROG(inspect_disk_queue, __u32 descriptor)
{
    __u64 file = file_at(bpf_get_current_task_btf(), descriptor);
    __u64 inode = PEEK(struct file, file, f_inode);
    __u64 node = PEEK(struct inode, inode, i_private);
    __u64 queue = CONTAINER(struct blk_mq_hw_ctx, PEEK(struct kernfs_node, node, priv), kobj);
    __u64 scheduled = PEEK(struct blk_mq_hw_ctx, queue, sched_tags);
    __u64 tags = scheduled ?: PEEK(struct blk_mq_hw_ctx, queue, tags);
    struct queue_walk walk = {PEEK(struct blk_mq_tags, tags, static_rqs), bpf_ktime_get_ns(),
                              PEEK(struct blk_mq_hw_ctx, queue, type) == HCTX_TYPE_POLL};

    bpf_loop(PEEK(struct blk_mq_tags, tags, nr_tags), inspect_next_tag, &walk, 0);
    return walk.held;
}
