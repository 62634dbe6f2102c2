/* Scenarios for the findings about requests that overflow, fail or never end. */
#include <limits.h>

#include "pathology.h"

void cq_overflow(const struct run *run)
{
    struct io_uring *ring = new_ring(8, 0);
    unsigned count = *ring->cq.kring_entries * (run->near ? 1 : 4);
    REPEAT(run, 10)
    {
        for (unsigned i = 0; i < count; i++) {
            io_uring_prep_nop(next_sqe(ring));
            URING(io_uring_submit(ring));
        }
        for (unsigned i = 0; i < count; i++)
            next_cqe(ring);
    }
}

/* ETIME, ECANCELED, and ENOENT from cancelling what is already gone. */
static void expire_and_cancel(struct io_uring *ring)
{
    enum {
        CANCELLED = 1
    };
    struct __kernel_timespec soon = {.tv_nsec = 1000}, never = {.tv_sec = 3600};
    struct io_uring_sqe *sqe = next_sqe(ring);
    io_uring_prep_timeout(sqe, &never, 0, 0);
    io_uring_sqe_set_data64(sqe, CANCELLED);
    for (int i = 0; i < 2; i++) {
        io_uring_prep_cancel64(sqe = next_sqe(ring), CANCELLED, 0);
        io_uring_sqe_set_data64(sqe, 0);
    }
    io_uring_prep_timeout(next_sqe(ring), &soon, 0, 0);
    submit_and_reap(ring, 4);
}

void op_errors(const struct run *run)
{
    struct io_uring *ring = new_ring(4, 0);
    int closed = idle_socket();
    SYS(close(closed));
    char byte;
    REPEAT(run, 30)
    {
        if (run->near) {
            expire_and_cancel(ring);
        } else {
            io_uring_prep_read(next_sqe(ring), closed, &byte, 1, 0);
            submit_and_reap(ring, 1);
        }
    }
}

static void submit_open_ended(struct io_uring *ring)
{
    static char byte;
    static struct __kernel_timespec hour = {.tv_sec = 3600};
    struct io_uring_sqe *sqe;
    io_uring_prep_recv(next_sqe(ring), idle_socket(), &byte, 1, 0);
    io_uring_prep_read(sqe = next_sqe(ring), idle_socket(), &byte, 1, 0);
    io_uring_sqe_set_flags(sqe, IOSQE_ASYNC);
    io_uring_prep_timeout(next_sqe(ring), &hour, 0, 0);
    io_uring_prep_nop(sqe = next_sqe(ring));
    io_uring_sqe_set_flags(sqe, IOSQE_ASYNC | IOSQE_CQE_SKIP_SUCCESS);
    URING(io_uring_submit(ring));
}

/* Opening a FIFO blocks until someone opens its other end. */
void stuck_requests(const struct run *run)
{
    struct io_uring *ring = new_ring(8, 0);
    char fifo[PATH_MAX];
    snprintf(fifo, sizeof(fifo), "%s/pathology-%d.fifo", run->folder, getpid());
    SYS(mkfifo(fifo, 0600));
    if (run->near) {
        submit_open_ended(ring);
    } else {
        struct io_uring_sqe *sqe = next_sqe(ring);
        io_uring_prep_openat(sqe, AT_FDCWD, fifo, O_RDONLY, 0);
        io_uring_sqe_set_flags(sqe, IOSQE_ASYNC);
        URING(io_uring_submit(ring));
    }
    sleep_us(run->length_ns / 1000);
    SYS(unlink(fifo));
}
