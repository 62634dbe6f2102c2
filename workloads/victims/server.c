/* One event loop, on epoll or on a ring, that ends when the client hangs up. */
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "victims.h"

#define BELL CONNECTIONS
#define SENT (CONNECTIONS + 1)
#define HELD_OUT_FOR 64

static const struct plan *plan;
static const int *sockets;
static struct io_uring ring;
static int bell;
static sem_t job;
static atomic_bool is_job_done;
/* When the first connection's reply is due, if it was put off. */
static uint64_t due_ns;
static bool holds_out;

__attribute__((noipa)) static void do_ordinary_work(void)
{
    compute_for(plan->work_ns);
}

__attribute__((noipa)) static void rehash_table(void)
{
    /* CPU time, so that a busy host takes nothing from the plant. */
    uint64_t end = clock_ns(CLOCK_THREAD_CPUTIME_ID) + plan->plant_ns;

    while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < end)
        compute_for(MS / 4);
}

__attribute__((noipa)) static void flush_journal(uint64_t ns)
{
    SYS(nanosleep(&(struct timespec){ns / (1000 * MS), ns % (1000 * MS)}, NULL));
}

static void *help(void *unused)
{
    pthread_setname_np(pthread_self(), "helper");
    while (!sem_wait(&job)) {
        sleep_us(plan->plant == HELPER ? plan->plant_ns / 1000 : 200);
        is_job_done = true;
        if (plan->plant == HELPER)
            SYS(eventfd_write(bell, 1));
    }
    return unused;
}

static void reply(int connection)
{
    if (!plan->uses_ring) {
        send(sockets[connection], "r", 1, MSG_NOSIGNAL);
        return;
    }
    struct io_uring_sqe *sqe = next_sqe(&ring);

    io_uring_prep_send(sqe, sockets[connection], "r", 1, MSG_NOSIGNAL);
    sqe->user_data = SENT;
}

static void handle(int connection, char kind)
{
    enum plant plant = kind == PLANTED ? plan->plant : NONE;

    do_ordinary_work();
    if (plan->plant == STARVE && !connection) {
        due_ns = now_ns() + plan->plant_ns;
        return;
    }
    if (plant == HELPER || plant == TIMEOUT) {
        SYS(sem_post(&job));
        return;
    }
    if (plant == BURST) {
        while (recv(sockets[connection], &kind, 1, MSG_DONTWAIT) == 1)
            do_ordinary_work();
        return;
    }
    if (plant == CPU)
        rehash_table();
    /* For Nagle, long enough for the client's second request to come. */
    if (plant == BLOCKED || plant == NAGLE)
        flush_journal(plant == BLOCKED ? plan->plant_ns : 3 * MS);
    holds_out |= plant == BATCH;
    reply(connection);
}

static void reply_if_due(void)
{
    if (atomic_exchange(&is_job_done, false) || (due_ns && now_ns() >= due_ns)) {
        due_ns = 0;
        reply(0);
    }
}

static void serve_on_epoll(void)
{
    int epoll = SYS(epoll_create1(0));
    struct epoll_event events[CONNECTIONS + 1];

    for (int i = 0; i < plan->connections; i++)
        SYS(epoll_ctl(epoll, EPOLL_CTL_ADD, sockets[i], &(struct epoll_event){EPOLLIN, {.fd = i}}));
    SYS(epoll_ctl(epoll, EPOLL_CTL_ADD, bell,
                  &(struct epoll_event){EPOLLIN | EPOLLET, {.fd = BELL}}));
    for (;; reply_if_due()) {
        int ready = epoll_wait(epoll, events, LENGTH(events), plan->plant_ns / MS);

        for (int i = 0; i < ready; i++) {
            int connection = events[i].data.fd;
            char kind;

            if (connection == BELL)
                continue;
            if (recv(sockets[connection], &kind, 1, 0) != 1)
                return;
            handle(connection, kind);
        }
    }
}

static char received[CONNECTIONS];

static void arm(int connection)
{
    static eventfd_t rings;
    struct io_uring_sqe *sqe = next_sqe(&ring);

    if (connection == BELL)
        io_uring_prep_read(sqe, bell, &rings, sizeof(rings), 0);
    else
        io_uring_prep_recv(sqe, sockets[connection], &received[connection], 1, 0);
    sqe->user_data = connection;
}

static void serve_on_ring(void)
{
    struct __kernel_timespec timeout = {plan->plant_ns / (1000 * MS), plan->plant_ns % (1000 * MS)};
    struct io_uring_cqe *cqe;

    URING(io_uring_queue_init(1024, &ring, plan->ring_flags));
    for (int i = 0; i < plan->connections; i++)
        arm(i);
    for (arm(BELL);; reply_if_due()) {
        io_uring_submit_and_wait_timeout(&ring, &cqe, holds_out ? HELD_OUT_FOR : 1, &timeout, NULL);
        for (holds_out = false; !io_uring_peek_cqe(&ring, &cqe);) {
            int source = cqe->user_data, result = cqe->res;

            io_uring_cqe_seen(&ring, cqe);
            if (source == SENT)
                continue;
            if (result <= 0)
                return;
            if (source != BELL)
                handle(source, received[source]);
            arm(source);
        }
    }
}

void serve(const struct plan *chosen, const int *accepted)
{
    plan = chosen;
    sockets = accepted;
    bell = SYS(eventfd(0, 0));
    SYS(sem_init(&job, 0, 0));
    URING(-pthread_create(&(pthread_t){0}, NULL, help, NULL));
    if (plan->uses_ring)
        serve_on_ring();
    else
        serve_on_epoll();
}
