/* Scenarios for the findings about how an event loop calls the kernel. */
#include "pathology.h"

void no_batching(const struct run *run)
{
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

void loop_stall(const struct run *run)
{
    int epoll = SYS(epoll_create1(0));
    struct epoll_event event = {.events = EPOLLOUT};
    int always_ready = idle_socket(), pause_ms = run->length_ns / 1000000;
    SYS(epoll_ctl(epoll, EPOLL_CTL_ADD, always_ready, &event));
    for (int turn = 0; turn < 100; turn++)
        SYS(epoll_wait(epoll, &event, 1, -1));
    SYS(epoll_ctl(epoll, EPOLL_CTL_DEL, always_ready, NULL));
    if (!run->near)
        sleep_us(pause_ms * 1000l);
    SYS(epoll_wait(epoll, &event, 1, run->near ? pause_ms : 0));
}
