/* Habits that a step of advice removes. Whether that is safe depends on the options. */
#include <sys/epoll.h>

#include "known.h"

static char data[BLOCK];

SCENARIO(drains, "n=100 over=tcp trigger=level room=4096 repeats=1",
         "An epoll loop reads each message of 100 bytes on to EAGAIN, and then `repeats` its "
         "interest, which is level, edge or oneshot. A read asks for `room` bytes.")
{
    int ends[2], epoll = SYS(epoll_create1(0));
    long room = number("room"), repeats = number("repeats");
    unsigned events = EPOLLIN | (chosen("trigger", "edge") ? EPOLLET : 0) |
                      (chosen("trigger", "oneshot") ? EPOLLONESHOT : 0);
    open_channel(text("over"), ends);
    SYS(epoll_ctl(epoll, EPOLL_CTL_ADD, ends[0], &(struct epoll_event){.events = events}));
    begin();
    for (long i = number("n"); i > 0; i--) {
        SYS(send(ends[1], data, 100, 0));
        SYS(epoll_wait(epoll, &(struct epoll_event){0}, 1, -1));
        while (recv(ends[0], data, room, MSG_DONTWAIT) > 0)
            ;
        for (long j = 0; j < repeats; j++)
            SYS(epoll_ctl(epoll, EPOLL_CTL_MOD, ends[0], &(struct epoll_event){.events = events}));
    }
    return 2 * number("n");
}

static struct io_uring *ring;
static int ends[2];

static void *echo_bytes(void *count)
{
    int flags = number("waitall") ? MSG_WAITALL : 0;
    for (long i = (long)count; i > 0; i--) {
        io_uring_prep_recv(next_sqe(ring), ends[0], data, 1, flags);
        URING(io_uring_submit(ring));
        put_byte(ends[1]);
        URING(io_uring_submit_and_wait(ring, 1));
        expect(reap(ring, 1).res, 1, "a receive");
    }
    return NULL;
}

static void *only_wait(void *unused)
{
    URING(io_uring_get_events(ring));
    return unused;
}

SCENARIO(receives, "n=100 waitall=0 other=none",
         "A recv for each byte, with MSG_WAITALL if waitall=1. Another thread then does nothing "
         "(other=none), `submits` one more, or only `waits`.")
{
    open_channel("unix", ends);
    ring = open_ring(2, 0, 0);
    begin();
    echo_bytes((void *)number("n"));
    if (!chosen("other", "none"))
        pthread_join(start_thread(chosen("other", "waits") ? only_wait : echo_bytes, (void *)1),
                     NULL);
    return 2 * number("n");
}

SCENARIO(ordered, "n=100", "A write, an fsync with IOSQE_IO_DRAIN, and eight reads behind it.")
{
    int file = SYS(memfd_create("log", 0));
    ring = open_ring(16, 0, 0);
    begin();
    for (long i = number("n"); i > 0; i--) {
        io_uring_prep_write(next_sqe(ring), file, data, 512, 0);
        struct io_uring_sqe *sync = next_sqe(ring);
        io_uring_prep_fsync(sync, file, 0);
        sync->flags = IOSQE_IO_DRAIN;
        for (int j = 1; j <= 8; j++)
            io_uring_prep_read(next_sqe(ring), file, data + 256 * j, 256, 0);
        submit(ring);
        reap(ring, 10);
    }
    return 10 * number("n");
}
