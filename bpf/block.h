// Block requests: who issued each one, and whether an interrupt or polling ended it.
#pragma once

#include "flights.h"
#include "spinning.h"

#define MAX_MERGED_BIOS 4096

// On a fast device the I/O can end before its submission returns, and would pass for inline.
static __always_inline void note_bio_of_request(struct thread *thread, struct bio *bio)
{
    __u64 request = thread->issuing;
    struct flight *flight = request ? find_flight(request) : NULL;

    if (!flight || flight->process != thread->process || flight->flags ||
        !(options.op_traits[flight->op] & OP_READ_WRITE))
        return;
    flight->bio |= BIO_ISSUED;
    if (PEEK(struct kiocb, request, ki_flags) & IOCB_DIRECT)
        return;
    // Readahead of later pages keeps nobody waiting.
    __u64 page = ADDRESS(bio->bi_io_vec->bv_page);

    if (page && PEEK(struct folio, page, index) << options.page_shift <=
                    PEEK(struct kiocb, request, ki_pos))
        flight->bio |= BIO_MISSED_CACHE;
}

// Fires in the issuer's context for each bio that starts a request of its own.
SEC("tp_btf/block_getrq")
int BPF_PROG(on_block_request, struct bio *bio)
{
    struct thread *thread = current_thread();

    if (!thread)
        return 0;
    // The bio's last use is still on record, so its completion was not traced.
    struct flight *flight = find_flight(ADDRESS(bio));

    if (RARELY(flight && flight->flags & FLIGHT_BIO)) {
        lose(LOST_DISK, 1);
        end_flight(ADDRESS(bio));
    }
    flight = begin_flight(ADDRESS(bio), false);

    if (flight) {
        flight->process = thread->process;
        flight->flags = FLIGHT_BIO;
    }
    note_bio_of_request(thread, READ_ONLY(bio));
    if (RARELY(thread->spinning_since) && thread->role == ROLE_APP)
        start_spinning(thread);
    return 0;
}

// A request begins with its kiocb or command, so a guess is right if it is in flight.
// Returns the request's process, or zero.
__noinline __u32 mark_request(__u64 guess, __u32 how)
{
    struct flight *flight = guess && !(guess & EVICTABLE) ? find_flight(guess) : NULL;

    if (!flight || flight->flags & FLIGHT_BIO ||
        !(options.op_traits[flight->op] & (OP_READ_WRITE | OP_WAITS_UNSEEN)))
        return 0;
    flight->disk = how + 1;
    return flight->process;
}

// Direct I/O keeps its kiocb behind bi_private, or in a struct around the bio.
static __always_inline void mark_request_of_bio(__u64 bio, __u32 how)
{
    __u64 private = PEEK(struct bio, bio, bi_private);

    if (private && bpf_core_type_exists(struct iomap_dio) &&
        mark_request(PEEK(struct iomap_dio, private, iocb), how))
        return;
    if (private && mark_request(PEEK(struct blkdev_dio, private, iocb), how))
        return;
    if (mark_request(PEEK(struct blkdev_dio, CONTAINER(struct blkdev_dio, bio, bio), iocb), how))
        return;
    if (bpf_core_type_exists(struct iomap_dio_simple))
        mark_request(
            PEEK(struct iomap_dio_simple, CONTAINER(struct iomap_dio_simple, bio, bio), iocb), how);
}

// Returns the process that issued the bio, or zero.
static __always_inline __u32 end_bio(__u64 bio)
{
    struct flight *flight = find_flight(bio);

    if (!flight || !(flight->flags & FLIGHT_BIO))
        return 0;
    __u32 process = flight->process;

    end_flight(bio);
    return process;
}

__noinline __u32 finish_bio(__u64 bio, __u32 how)
{
    if (settled.any_iopoll)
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

SEC("tp_btf/block_rq_complete")
int BPF_PROG(on_block_done, struct request *request)
{
    // The queue's type tells the truth. A ring's flag and the context of this call do not.
    __u32 how = request->mq_hctx->type == HCTX_TYPE_POLL ? DISK_POLLED : DISK_IRQ;
    __u32 operation = request->cmd_flags & REQ_OP_MASK;
    struct bio_walk walk = {.bio = ADDRESS(request->bio), .how = how};

    if (RARELY(operation == REQ_OP_DRV_IN || operation == REQ_OP_DRV_OUT))
        walk.process = mark_request(ADDRESS(request->end_io_data), how);
    else if (!walk.bio)
        return 0;
    else if (!RARELY(settled.any_iopoll || PEEK(struct bio, walk.bio, bi_next)))
        walk.process = end_bio(walk.bio);
    else
        bpf_loop(MAX_MERGED_BIOS, finish_merged_bio, &walk, 0);
    if (walk.process)
        add(tag(walk.process, COUNTER_DISK, how, 0, 0), 0, 1, 0, 0);
    return 0;
}
