/* Scenarios for the findings about how an event loop calls the kernel. */
#include <sys/wait.h>

#include "pathology.h"

/* After a rest, each of some processes makes `each` requests, a call for each. */
static void bursts(const struct run *run, long each)
{
    sleep_us(number_option(run->options, "rest_ms", 0) * 1000);
    for (long left = number_option(run->options, "processes", 1); left; left--) {
        if (SYS(fork()))
            continue;
        struct io_uring *ring = new_ring(1, 0);
        while (each--)
            run_nops(ring, 1);
        exit(0);
    }
    while (wait(NULL) > 0)
        ;
}

void no_batching(const struct run *run)
{
    long each = number_option(run->options, "each", 0);
    if (each)
        return bursts(run, each);
    if (number_option(run->options, "aio", 0)) {
        int file = scratch_file(run, 0);
        REPEAT(run, 5000)
        {
            read_by_aio(file, 0, run->near ? 32 : 1);
        }
        return;
    }
    struct io_uring *ring = new_ring(32, 0);
    bool split = number_option(run->options, "split", 0);
    REPEAT(run, 5000)
    {
        if (split) {
            io_uring_prep_nop(next_sqe(ring));
            URING(io_uring_submit(ring));
            URING(io_uring_get_events(ring));
            next_cqe(ring);
        } else {
            run_nops(ring, run->near ? 32 : 1);
        }
    }
}

void epoll_busy_loop(const struct run *run)
{
    int epoll = SYS(epoll_create1(0));
    struct epoll_event event;
    REPEAT(run, run->near ? 20u : 5000u)
    {
        SYS(epoll_wait(epoll, &event, 1, run->near ? 1 : 0));
    }
}
