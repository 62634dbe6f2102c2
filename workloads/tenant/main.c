/*
 * One of a host's many io_uring users, which puts rows in most tables.
 *
 * A round is 8 NOPs, a NOP forced to a worker, a read of 64 bytes, a read that fails with EBADF,
 * a receive that waits for a send, a timeout and one getppid.
 *
 *   rounds=N     how many; by default, until killed
 *   pause_us=N   the sleep between two rounds
 *   name=TEXT    its process name
 *   copies=N     run in N children instead, named TEXT0, TEXT1...
 *   direct=PATH  add an O_DIRECT read of this file to each round
 *   refused=1    begin with an io_uring_setup that fails with EINVAL
 */
#include <fcntl.h>
#include <limits.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/uring.h"

enum {
    NOPS = 8,
    SMALL = 64,
    BLOCK = 4096
};

struct tenant {
    struct io_uring ring;
    int zero, direct, sockets[2];
    char *buffer;
};

static void run_round(struct tenant *tenant)
{
    struct io_uring *ring = &tenant->ring;
    struct __kernel_timespec brief = {.tv_nsec = 20000};

    for (int i = 0; i < NOPS; i++)
        io_uring_prep_nop(next_sqe(ring));
    struct io_uring_sqe *forced = next_sqe(ring);
    io_uring_prep_nop(forced);
    io_uring_sqe_set_flags(forced, IOSQE_ASYNC);
    io_uring_prep_read(next_sqe(ring), tenant->zero, tenant->buffer, SMALL, 0);
    io_uring_prep_read(next_sqe(ring), -1, tenant->buffer, SMALL, 0);
    io_uring_prep_recv(next_sqe(ring), tenant->sockets[0], tenant->buffer, SMALL, 0);
    io_uring_prep_send(next_sqe(ring), tenant->sockets[1], tenant->buffer, SMALL, 0);
    io_uring_prep_timeout(next_sqe(ring), &brief, 0, 0);
    if (tenant->direct >= 0)
        io_uring_prep_read(next_sqe(ring), tenant->direct, tenant->buffer, BLOCK, 0);

    unsigned requests = io_uring_sq_ready(ring);
    URING(io_uring_submit_and_wait(ring, requests));
    while (requests--)
        next_cqe(ring);
    getppid();
}

static void run(char **options, const char *name)
{
    long rounds = number_option(options, "rounds", LONG_MAX);
    long pause_us = number_option(options, "pause_us", 0);
    const char *direct = text_option(options, "direct", NULL);

    SYS(prctl(PR_SET_NAME, name));
    struct tenant tenant = {
        .zero = SYS(open("/dev/zero", O_RDONLY)),
        .direct = direct ? SYS(open(direct, O_RDONLY | O_DIRECT)) : -1,
        .buffer = page_aligned(BLOCK),
    };
    SYS(socketpair(AF_UNIX, SOCK_STREAM, 0, tenant.sockets));
    if (number_option(options, "refused", 0) && io_uring_queue_init(0, &tenant.ring, 0) != -EINVAL)
        errx(1, "a ring without entries was not refused");
    URING(io_uring_queue_init(32, &tenant.ring, 0));
    for (long round = 0; round < rounds; round++) {
        if (round && pause_us)
            sleep_us(pause_us);
        run_round(&tenant);
    }
}

int main(int argc, char **argv)
{
    char **options = argv + (argc > 0);
    const char *name = text_option(options, "name", "tenant");
    long copies = number_option(options, "copies", 0);

    if (!copies)
        run(options, name);
    for (long copy = 0; copy < copies; copy++) {
        if (SYS(fork()))
            continue;
        char numbered[32];
        snprintf(numbered, sizeof(numbered), "%s%ld", name, copy);
        run(options, numbered);
        return 0;
    }
    int status, failed = 0;
    while (wait(&status) > 0)
        failed |= status != 0;
    return failed;
}
