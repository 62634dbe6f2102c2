/* Random 4 KiB direct reads on a ring of any kind. Opens the disk read-only. */
#include <fcntl.h>
#include <unistd.h>

#include "common/uring.h"

enum {
    BLOCK_BYTES = 4096,
    MAX_DEPTH = 1024
};

static void start_read(struct io_uring *ring, int fd, char *buffer, uint64_t blocks)
{
    struct io_uring_sqe *sqe = next_sqe(ring);
    io_uring_prep_read(sqe, fd, buffer, BLOCK_BYTES, (uint64_t)random() % blocks * BLOCK_BYTES);
    io_uring_sqe_set_data(sqe, buffer);
}

int main(int argc, char **argv)
{
    if (argc < 2)
        errx(2, "usage: randread DISK [ring=plain|iopoll|hybrid] [depth=1] [reads=10000]");
    long depth = number_option(argv + 2, "depth", 1);
    long reads = number_option(argv + 2, "reads", 10000);
    if (depth < 1 || depth > MAX_DEPTH)
        errx(2, "depth=%ld: give 1 to %d", depth, MAX_DEPTH);
    int fd = (int)check_errno(open(argv[1], O_RDONLY | O_DIRECT), argv[1]);
    uint64_t blocks = (uint64_t)SYS(lseek(fd, 0, SEEK_END)) / BLOCK_BYTES;
    if (!blocks)
        errx(1, "%s is smaller than one block", argv[1]);

    struct io_uring ring;
    unsigned flags = ring_flags(text_option(argv + 2, "ring", "plain")) | ring_flags("defer");
    check_negative(io_uring_queue_init((unsigned)depth, &ring, flags),
                   "io_uring_setup (needs Linux 6.1, and 6.13 for hybrid)");
    char *buffers = page_aligned((size_t)depth * BLOCK_BYTES);

    long started = 0;
    uint64_t start = now_ns();
    for (; started < depth && started < reads; started++)
        start_read(&ring, fd, buffers + started * BLOCK_BYTES, blocks);
    for (long done = 0; done < reads; done++) {
        if (!io_uring_cq_ready(&ring))
            URING(io_uring_submit_and_wait(&ring, 1));
        struct io_uring_cqe cqe = next_cqe(&ring);
        if (cqe.res == -EOPNOTSUPP)
            errx(1, "%s cannot poll: load its driver with poll_queues=1 or more", argv[1]);
        if (check_negative(cqe.res, "read") != BLOCK_BYTES)
            errx(1, "short read");
        if (started++ < reads)
            start_read(&ring, fd, io_uring_cqe_get_data(&cqe), blocks);
    }
    printf("%ld requests in %.6f seconds\n", reads, (double)(now_ns() - start) / 1e9);
    return 0;
}
