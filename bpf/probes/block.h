// Block requests: who issued each one, and whether an interrupt or polling ended it.
#pragma once

#include "lib/bios.h"
#include "lib/budget.h"
#include "lib/inflight.h"
#include "lib/spinning.h"

COUNTER(disk, disk, KEYS(enum disk_completion how : 8), VALUES(count));

#define MAX_MERGED_BIOS 4096

// On a fast device the I/O can end before its submission returns, and would pass for inline.
static __always_inline void note_bio_of_request(struct thread *thread, struct bio *bio)
{
    __u64 request = thread->issuing;
    struct inflight *inflight = request ? find_inflight(request) : NULL;

    if (!inflight || inflight->process != thread->process || inflight->flags ||
        !(options.op_traits[inflight->op] & OP_READ_WRITE))
        return;
    inflight->bio |= BIO_ISSUED;
    if (PEEK(struct kiocb, request, ki_flags) & IOCB_DIRECT) {
        // Only an IOPOLL ring polls a disk. A pipe can be direct too, but then it armed a poll.
        if (!read_mostly.any_iopoll && !inflight->polled)
            inflight->disk = DISK_IRQ + 1;
        return;
    }
    // Readahead of later pages keeps nobody waiting.
    __u64 page = ADDRESS(READ_ONLY(bio)->bi_io_vec->bv_page);

    if (page && PEEK(struct folio, page, index) << options.page_shift <=
                    PEEK(struct kiocb, request, ki_pos))
        inflight->bio |= BIO_MISSED_CACHE;
}

// If the bio's last use is still on record, its completion was not traced.
__noinline int forget_last_use(__u64 bio)
{
    struct inflight *inflight = find_inflight(bio);

    if (inflight && inflight->flags & INFLIGHT_BIO) {
        lose(LOST_DISK, 1);
        end_inflight(inflight, bio);
    }
    return 0;
}

// Fires in the issuer's context for each bio that starts a request of its own.
SEC("tp_btf/block_getrq")
int BPF_PROG(on_block_request, struct bio *bio)
{
    struct thread *thread = first_thread_of(bpf_get_current_task_btf());

    charge(COST_OF_BLOCK_REQUEST);
    if (!thread)
        return 0;
    __u64 address = ADDRESS(bio);
    struct inflight *home = home_slot(address);

    if (RARELY(home->address || home->has_spilled))
        forget_last_use(address);
    struct inflight *inflight = begin_inflight_from(home, address, false);

    if (inflight) {
        inflight->process = thread->process;
        inflight->flags = INFLIGHT_BIO;
    }
    note_bio_of_request(thread, bio);
    if (RARELY(thread->spinning_since) && thread->role == ROLE_APP)
        start_spinning(thread);
    return 0;
}

// A request begins with its kiocb or command, so a guess is right if it is in flight.
// Returns the request's process, or zero.
__noinline __u32 mark_request(__u64 guess, __u32 how)
{
    struct inflight *inflight = guess && !(guess & ADDRESS_EVICTABLE) ? find_inflight(guess) : NULL;

    if (!inflight || inflight->flags & INFLIGHT_BIO ||
        !(options.op_traits[inflight->op] & (OP_READ_WRITE | OP_WAITS_UNSEEN)))
        return 0;
    inflight->disk = how + 1;
    return inflight->process;
}

static __always_inline void mark_request_of_bio(__u64 bio, __u32 how)
{
#pragma unroll
    for (int place = 0; place < KIOCB_PLACES; place++)
        if (mark_request(guess_kiocb(bio, place), how))
            return;
}

// Returns the process that issued the bio, or zero.
static __always_inline __u32 end_bio(__u64 bio)
{
    struct inflight *inflight = find_inflight(bio);

    if (!inflight || !(inflight->flags & INFLIGHT_BIO))
        return 0;
    __u32 process = inflight->process;

    end_inflight(inflight, bio);
    return process;
}

__noinline __u32 finish_bio(__u64 bio, __u32 how)
{
    if (read_mostly.any_iopoll)
        mark_request_of_bio(bio, how);
    return end_bio(bio);
}

struct bio_walk {
    __u64 bio;
    __u32 how;
    __u32 process;
};

static long finish_merged_bio(__u32 step, struct bio_walk *walk)
{
    __u32 process = finish_bio(walk->bio, walk->how);

    if (!walk->process)
        walk->process = process;
    walk->bio = PEEK(struct bio, walk->bio, bi_next);
    return !walk->bio;
}

// Returns the first process that issued any of the chain, or zero.
__noinline __u32 finish_bios(__u64 first, __u32 how)
{
    struct bio_walk walk = {.bio = first, .how = how};

    bpf_loop(MAX_MERGED_BIOS, finish_merged_bio, &walk, 0);
    return walk.process;
}

SEC("tp_btf/block_rq_complete")
int BPF_PROG(on_block_done, struct request *request)
{
    struct bio *bio = request->bio;
    __u32 operation = request->cmd_flags & REQ_OP_MASK, process;
    // The queue's type tells the truth. A ring's flag and the context of this call do not.
    __u32 how = request->mq_hctx->type == HCTX_TYPE_POLL ? DISK_POLLED : DISK_IRQ;

    if (RARELY(operation == REQ_OP_DRV_IN || operation == REQ_OP_DRV_OUT))
        process = mark_request(ADDRESS(request->end_io_data), how);
    else if (!bio)
        return 0;
    else if (RARELY(read_mostly.any_iopoll || bio->bi_next))
        process = finish_bios(ADDRESS(bio), how);
    else
        process = end_bio(ADDRESS(bio));
    if (process)
        COUNT(disk, .process = process, .how = how, .count = 1);
    return 0;
}

// What a read or write in flight is waiting for, when no probe has told: its bio was merged, or
// is queued above the disk. Never attached; the collector runs it with the request's address.
SEC("raw_tp")
int BPF_PROG(path_of_pending, __u64 request)
{
    __u32 io_flags = PEEK(struct kiocb, request, ki_flags);
    __u64 ring = PEEK(struct io_kiocb, request, ctx);

    // Until its turn comes it has no file, and the flags may be an earlier request's.
    if (!PEEK(struct kiocb, request, ki_filp))
        return PATH_OTHER;
    if (!(io_flags & IOCB_DIRECT))
        return io_flags & IOCB_WAITQ ? PATH_PAGE_CACHE : PATH_OTHER;
    if (!(io_flags & IOCB_HIPRI))
        return PATH_IRQ;
    return PEEK(struct io_ring_ctx, ring, flags) & IORING_SETUP_HYBRID_IOPOLL ? PATH_HYBRID
                                                                              : PATH_IOPOLL;
}
