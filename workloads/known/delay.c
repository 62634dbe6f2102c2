/* A wait of a known length at one stage of a request, and next to none at the others. */
#include <sched.h>
#include <sys/epoll.h>

#include "known.h"

/* One of the two is in use, according to model=. */
static struct io_uring *ring;
static int epoll;
static int channel[2];
static long *planted_ns;

static void plant_wait(bool spinning)
{
    uint64_t start_ns = now_ns(), length_ns = number("ms") * 1000000;
    if (!spinning)
        sleep_us(length_ns / 1000);
    while (now_ns() - start_ns < length_ns)
        ;
    *planted_ns += now_ns() - start_ns;
}

static void open_loop(const char *over)
{
    open_channel(over, channel);
    if (chosen("model", "uring")) {
        ring = open_ring(2, 0, 0);
    } else {
        epoll = SYS(epoll_create1(0));
        SYS(epoll_ctl(epoll, EPOLL_CTL_ADD, channel[0], &(struct epoll_event){.events = EPOLLIN}));
    }
}

static void take_byte(bool from_socket)
{
    char byte;
    if (!ring) {
        SYS(epoll_wait(epoll, &(struct epoll_event){0}, 1, -1));
        return get_byte(channel[0]);
    }
    if (from_socket)
        io_uring_prep_recv(next_sqe(ring), channel[0], &byte, 1, 0);
    else
        io_uring_prep_read(next_sqe(ring), channel[0], &byte, 1, 0);
    URING(io_uring_submit_and_wait(ring, 1));
    expect(reap(ring, 1).res, 1, "taking a byte");
}

static void wait_in_socket(long n)
{
    open_loop(text("over"));
    begin();
    while (n--) {
        put_byte(channel[1]);
        plant_wait(number("spin"));
        take_byte(true);
    }
}

/* Nothing wakes this child but its own timer, so it takes the CPU only when it means to. */
static _Noreturn void wake_and_hold_cpu(pid_t sleeper, long n)
{
    while (n--) {
        sleep_us(1000);
        wait_until_asleep(sleeper, sleeper);
        put_byte(channel[1]);
        plant_wait(true);
    }
    /* An exit would lengthen the last wait. */
    for (;;)
        pause();
}

/* The byte comes through a pipe, since in a socket it would wait as long as the thread. */
static void wait_for_cpu(long n)
{
    pid_t self = getpid();
    open_loop("pipe");
    pin_to_current_cpu();
    begin();
    pid_t holder = spawn();
    if (!holder) {
        if (sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){.sched_priority = 1}))
            err(1, "stage=runqueue needs the privilege to use SCHED_FIFO");
        wake_and_hold_cpu(self, n);
    }
    /* If the child fails, the next read ends instead of hanging. */
    SYS(close(channel[1]));
    while (n--)
        take_byte(false);
    /* Left to die with us, it would sometimes pass to an iou-wrk thread and stay our child. */
    SYS(kill(holder, SIGKILL));
    reap_child(holder);
}

static void wait_in_cq(long n)
{
    if (!chosen("model", "uring"))
        errx(2, "stage=reap needs model=uring: epoll has no CQEs");
    ring = open_ring(2, 0, 0);
    begin();
    while (n--) {
        prepare_nop(next_sqe(ring), n);
        URING(io_uring_submit_and_wait(ring, 1));
        plant_wait(number("spin"));
        reap(ring, 1);
    }
    /* The kernel learns that the last CQE was consumed only from another call. */
    URING(io_uring_get_events(ring));
}

SCENARIO(delay, "stage=socket model=uring ms=5 n=40 spin=0 over=tcp",
         "n waits of `ms` at one stage (socket, runqueue or reap), under epoll or uring. "
         "spin=1 spins through them instead of sleeping.")
{
    long n = number("n");
    planted_ns = truth("planted_ns");
    if (!chosen("model", "uring") && !chosen("model", "epoll"))
        errx(2, "model=%s: give epoll or uring", text("model"));
    if (chosen("stage", "socket"))
        wait_in_socket(n);
    else if (chosen("stage", "runqueue"))
        wait_for_cpu(n);
    else if (chosen("stage", "reap"))
        wait_in_cq(n);
    else
        errx(2, "stage=%s: give socket, runqueue or reap", text("stage"));
    return n;
}
