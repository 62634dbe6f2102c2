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
    if (PEEK(struct kiocb, request, ki_flags) & IOCB_DIRECT) {
        // Only an IOPOLL ring polls a disk. A pipe can be direct too, but then it armed a poll.
        if (!settled.any_iopoll && !flight->polled)
            flight->disk = DISK_IRQ + 1;
        return;
    }
    // Readahead of later pages keeps nobody waiting.
    __u64 page = ADDRESS(READ_ONLY(bio)->bi_io_vec->bv_page);

    if (page && PEEK(struct folio, page, index) << options.page_shift <=
                    PEEK(struct kiocb, request, ki_pos))
        flight->bio |= BIO_MISSED_CACHE;
}

// If the bio's last use is still on record, its completion was not traced.
__noinline int forget_last_use(__u64 bio)
{
    struct flight *flight = find_flight(bio);

    if (flight && flight->flags & FLIGHT_BIO) {
        lose(LOST_DISK, 1);
        end_flight(flight, bio);
    }
    return 0;
}

// Fires in the issuer's context for each bio that starts a request of its own.
SEC("tp_btf/block_getrq")
int BPF_PROG(on_block_request, struct bio *bio)
{
    struct thread *thread = first_thread_of(bpf_get_current_task_btf());

    if (!thread)
        return 0;
    __u64 address = ADDRESS(bio);
    struct flight *home = home_slot(address);

    if (RARELY(home->address || home->has_spilled))
        forget_last_use(address);
    struct flight *flight = begin_flight_from(home, address, false);

    if (flight) {
        flight->process = thread->process;
        flight->flags = FLIGHT_BIO;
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
    struct flight *flight = guess && !(guess & ADDRESS_EVICTABLE) ? find_flight(guess) : NULL;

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

    end_flight(flight, bio);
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
    else if (RARELY(settled.any_iopoll || bio->bi_next))
        process = finish_bios(ADDRESS(bio), how);
    else
        process = end_bio(ADDRESS(bio));
    if (process)
        add(tag(process, COUNTER_DISK, how, 0, 0), 0, 1, 0, 0);
    return 0;
}
