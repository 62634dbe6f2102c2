/* Scenarios for the findings about an event loop that is left unattended, or never rests. */
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <sys/prctl.h>

#include "pathology.h"

#define WARM_TURNS 100

static int epoll;
static sem_t baton[2];

static pthread_t start_thread(void *(*body)(void *), const void *argument)
{
    pthread_t thread;
    URING(-pthread_create(&thread, NULL, body, (void *)argument));
    return thread;
}

static void wait_in_epoll(int turns, int timeout_ms)
{
    struct epoll_event event;
    while (turns--)
        SYS(epoll_wait(epoll, &event, 1, timeout_ms));
}

static void pause_in_handler(const struct run *run)
{
    wait_in_epoll(WARM_TURNS, 0);
    if (!run->near)
        sleep_us(run->length_ns / 1000);
    wait_in_epoll(1, run->near ? length_ms(run) : 0);
}

static void *tick(void *never)
{
    for (;;) {
        uint64_t due_ns = clock_ns(CLOCK_REALTIME) + 3000000;
        sem_timedwait(never, &(struct timespec){due_ns / 1000000000, due_ns % 1000000000});
    }
    return NULL;
}

static void beside_tickers(const struct run *run)
{
    for (int i = 0; i < 3; i++)
        start_thread(tick, &baton[0]);
    pause_in_handler(run);
}

/* The loop changes hands twice. Unless `near`, the second thread sleeps before it hands back. */
static void *second_shift(void *argument)
{
    const struct run *run = argument;
    sem_wait(&baton[1]);
    wait_in_epoll(WARM_TURNS, 0);
    for (int ms = 0; ms < length_ms(run); ms += 10)
        wait_in_epoll(1, 10);
    if (!run->near)
        sleep_us(run->length_ns / 1000);
    sem_post(&baton[0]);
    return NULL;
}

static void in_shifts(const struct run *run)
{
    pthread_t other = start_thread(second_shift, run);
    wait_in_epoll(WARM_TURNS, 0);
    sem_post(&baton[1]);
    sem_wait(&baton[0]);
    wait_in_epoll(1, 0);
    pthread_join(other, NULL);
}

static void *keep_watch(void *unused)
{
    sem_post(&baton[0]);
    wait_in_epoll(1, -1);
    return unused;
}

/* With `near`, another thread waits in the loop throughout. */
static void with_a_spare(const struct run *run)
{
    if (run->near) {
        start_thread(keep_watch, NULL);
        sem_wait(&baton[0]);
    }
    pause_in_handler(&(struct run){.length_ns = run->length_ns});
}

/* The gap ends with a call on a ring that does no more than batch the loop's writes. */
static void before_a_batch(const struct run *run)
{
    struct io_uring *ring = new_ring(8, 0);
    run_nops(ring, 1);
    wait_in_epoll(WARM_TURNS, run->near ? length_ms(run) / WARM_TURNS : 0);
    if (!run->near)
        sleep_us(run->length_ns / 1000);
    run_nops(ring, 1);
    wait_in_epoll(1, 0);
}

/* With `near` the loop is served all along, by looking at the CQ and with no call. */
static void with_a_poller(const struct run *run)
{
    static char unused_byte;
    struct io_uring *ring = new_sqpoll_ring(8, 60000);
    io_uring_prep_recv(next_sqe(ring), idle_socket(), &unused_byte, 1, 0);
    URING(io_uring_submit(ring));
    for (int turn = 0; turn < WARM_TURNS; turn++)
        URING(io_uring_get_events(ring));
    if (!run->near)
        sleep_us(run->length_ns / 1000);
    for (uint64_t end_ns = now_ns() + run->length_ns; run->near && now_ns() < end_ns;) {
        io_uring_prep_nop(next_sqe(ring));
        URING(io_uring_submit(ring));
        while (!io_uring_cq_ready(ring))
            ;
        io_uring_cq_advance(ring, 1);
    }
    URING(io_uring_get_events(ring));
}

static void *hog(void *unused)
{
    for (;;)
        compute(1000000);
    return unused;
}

/* The handler computes. With `near` it is brief, and is kept off its CPU for the rest of the gap.
 */
static void computing(const struct run *run)
{
    if (run->near) {
        stay_on_this_cpu();
        start_thread(hog, NULL);
    }
    wait_in_epoll(WARM_TURNS, 0);
    if (!run->near)
        compute(run->length_ns / 2);
    for (uint64_t end_ns = now_ns() + run->length_ns; run->near && now_ns() < end_ns;)
        sched_yield();
    wait_in_epoll(1, 0);
}

void loop_stall(const struct run *run)
{
    static const struct shape shapes[] = {
        {"plain", pause_in_handler}, {"tickers", beside_tickers}, {"shifts", in_shifts},
        {"spare", with_a_spare},     {"batch", before_a_batch},   {"sqpoll", with_a_poller},
        {"compute", computing},
    };
    epoll = SYS(epoll_create1(0));
    for (size_t i = 0; i < LENGTH(baton); i++)
        SYS(sem_init(&baton[i], 0, 0));
    run_shape(run, "shape", shapes, LENGTH(shapes));
}

/* Every wait finds an event. With `near`, the loop rests for most of each turn. */
void loop_saturated(const struct run *run)
{
    struct epoll_event writable = {.events = EPOLLOUT};
    epoll = SYS(epoll_create1(0));
    SYS(epoll_ctl(epoll, EPOLL_CTL_ADD, idle_socket(), &writable));
    REPEAT(run, run->near ? 4u : 500u)
    {
        wait_in_epoll(1, -1);
        compute(1000000);
        if (run->near)
            sleep_us(50000);
    }
}

/* Spins for a millisecond before each job, which is a write. */
static void *await_jobs(void *argument)
{
    const struct run *run = argument;
    int sink = SYS(open("/dev/null", O_WRONLY));
    SYS(prctl(PR_SET_NAME, "io_thd_1"));
    REPEAT(run, run->near ? 4u : 200u)
    {
        compute(1000000);
        SYS(write(sink, "x", 1));
        if (run->near)
            sleep_us(50000);
    }
    return NULL;
}

void thread_spin(const struct run *run)
{
    pthread_t helper = start_thread(await_jobs, run);
    epoll = SYS(epoll_create1(0));
    while (pthread_tryjoin_np(helper, NULL)) {
        wait_in_epoll(1, 1);
        compute(1000000);
    }
}
