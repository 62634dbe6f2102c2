/* The ways of getting a thread's blocks to the parser. */
#include "common/uring.h"
#include "scan.h"

enum {
    DEPTH = 4
};

static size_t block_length(const struct share *share, size_t block)
{
    size_t left = share->file_bytes - block * BLOCK_BYTES;
    return left < READ_BYTES ? left : READ_BYTES;
}

void *read_mapping(void *argument)
{
    const struct share *share = argument;
    for (size_t block = share->first_block; block < share->end_block; block++)
        stations_scan(share->stations, share->mapping + block * BLOCK_BYTES,
                      block_length(share, block), block == 0);
    return NULL;
}

struct reader {
    struct io_uring ring;
    char *buffers;
    bool registered;
};

static void start_read(struct reader *reader, int fd, size_t block, size_t slot)
{
    struct io_uring_sqe *sqe = next_sqe(&reader->ring);
    char *buffer = reader->buffers + slot * READ_BYTES;
    if (reader->registered)
        io_uring_prep_read_fixed(sqe, fd, buffer, READ_BYTES, block * BLOCK_BYTES, 0);
    else
        io_uring_prep_read(sqe, fd, buffer, READ_BYTES, block * BLOCK_BYTES);
    sqe->user_data = block * DEPTH + slot;
}

/* A ring per thread, with the next reads in flight while one block is parsed. */
void *read_with_ring(void *argument)
{
    const struct share *share = argument;
    struct reader reader = {.buffers = aligned_alloc(4096, DEPTH * READ_BYTES)};
    if (!reader.buffers)
        err(1, "aligned_alloc");
    URING(io_uring_queue_init(DEPTH, &reader.ring, ring_flags("coop")));
    /* Registering fails where RLIMIT_MEMLOCK is low; plain reads give the same answer. */
    struct iovec all = {reader.buffers, DEPTH * READ_BYTES};
    reader.registered = io_uring_register_buffers(&reader.ring, &all, 1) == 0;

    size_t next = share->first_block;
    for (size_t slot = 0; slot < DEPTH && next < share->end_block; slot++)
        start_read(&reader, share->fd, next++, slot);
    for (size_t left = share->end_block - share->first_block; left; left--) {
        URING(io_uring_submit(&reader.ring));
        struct io_uring_cqe cqe = next_cqe(&reader.ring);
        size_t block = cqe.user_data / DEPTH, slot = cqe.user_data % DEPTH;
        size_t length = (size_t)check_negative(cqe.res, "read");
        if (length != block_length(share, block))
            errx(1, "short read in block %zu: did the file change?", block);
        stations_scan(share->stations, reader.buffers + slot * READ_BYTES, length, block == 0);
        if (next < share->end_block)
            start_read(&reader, share->fd, next++, slot);
    }
    io_uring_queue_exit(&reader.ring);
    free(reader.buffers);
    return NULL;
}
