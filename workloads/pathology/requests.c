/* Scenarios for the findings about requests that overflow, fail or never end. */
#include <limits.h>

#include <sys/resource.h>

#include "pathology.h"

/* The exit cancels them all at once, when nobody is left to mind a full queue. */
static void arm_receives(struct io_uring *ring, unsigned count)
{
    static char unused_byte;
    for (int socket = idle_socket(); count; count--)
        io_uring_prep_recv(next_sqe(ring), socket, &unused_byte, 1, 0);
    URING(io_uring_submit(ring));
}

void cq_overflow(const struct run *run)
{
    struct io_uring *ring = new_ring(8, 0);
    unsigned count = *ring->cq.kring_entries * (run->near ? 1 : 4);
    if (number_option(run->options, "exit", 0))
        return arm_receives(ring, 4 * *ring->cq.kring_entries);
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

/* Every receive ends with ENOBUFS, after 200 good CQEs. */
static void starve_multishot(const struct run *run)
{
    enum {
        BUFFERS = 200
    };
    static char buffers[BUFFERS], message[BUFFERS + 1];
    struct io_uring *ring = new_ring(256, 0);
    int ends[2];
    SYS(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    REPEAT(run, 30)
    {
        io_uring_prep_provide_buffers(next_sqe(ring), buffers, 1, BUFFERS, 0, 0);
        submit_and_reap(ring, 1);
        SYS(write(ends[1], message, sizeof(message)));
        struct io_uring_sqe *sqe = next_sqe(ring);
        io_uring_prep_recv_multishot(sqe, ends[0], NULL, 0, 0);
        io_uring_sqe_set_flags(sqe, IOSQE_BUFFER_SELECT);
        sqe->buf_group = 0;
        URING(io_uring_submit(ring));
        while (next_cqe(ring).flags & IORING_CQE_F_MORE)
            ;
    }
}

/* One write in 200 fails, and only those post a CQE. */
static void fail_rarely(const struct run *run)
{
    struct io_uring *ring = new_ring(256, 0);
    int sink = SYS(open("/dev/null", O_WRONLY));
    REPEAT(run, 30)
    {
        for (int i = 0; i < 200; i++) {
            struct io_uring_sqe *sqe = next_sqe(ring);
            io_uring_prep_write(sqe, i < 199 ? sink : -1, "", 1, 0);
            io_uring_sqe_set_flags(sqe, IOSQE_CQE_SKIP_SUCCESS);
        }
        submit_and_reap(ring, 1);
    }
}

void op_errors(const struct run *run)
{
    if (number_option(run->options, "multishot", 0))
        return starve_multishot(run);
    if (number_option(run->options, "skip", 0))
        return fail_rarely(run);
    if (number_option(run->options, "aio", 0)) {
        int file = scratch_file(run, O_DIRECT);
        REPEAT(run, 30)
        {
            read_by_aio(file, !run->near, 1);
        }
        return;
    }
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

/* With `near`, as many receives wait, each on a socket of its own. */
void pile_up(const struct run *run)
{
    static char byte;
    struct io_uring *ring = new_ring(32, 0);
    int socket = idle_socket();
    struct rlimit files;
    SYS(getrlimit(RLIMIT_NOFILE, &files));
    SYS(setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max}));
    for (int i = 0; i < 1500; i++) {
        struct io_uring_sqe *sqe = next_sqe(ring);
        io_uring_prep_recv(sqe, run->near ? idle_socket() : socket, &byte, 1, 0);
        sqe->user_data = i;
    }
    URING(io_uring_submit(ring));
    wait_in_vain(ring, length_ms(run));
}
