/* Rings, channels and helpers for the scenarios. */
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <sys/prctl.h>

#include "known.h"

static long *cqes, *failures;

struct io_uring *open_ring(unsigned entries, unsigned cq_entries, unsigned extra)
{
    struct io_uring *ring = calloc(1, sizeof(*ring));
    struct io_uring_params params = {
        .flags = ring_flags(text("ring")) | extra | (cq_entries ? IORING_SETUP_CQSIZE : 0),
        .cq_entries = cq_entries,
        .sq_thread_idle = number("idle_ms") ?: 10,
    };
    URING(io_uring_queue_init_params(entries, ring, &params));
    cqes = truth("cqes");
    failures = truth("failures");
    return ring;
}

void submit(struct io_uring *ring)
{
    URING(io_uring_submit(ring));
    while (io_uring_sq_ready(ring)) {
        sleep_us(50);
        URING(io_uring_submit(ring));
    }
}

struct io_uring_cqe reap(struct io_uring *ring, long count)
{
    struct io_uring_cqe last = {0};
    long failed = 0;
    for (long left = count; left > 0;) {
        struct io_uring_cqe *ready[64];
        long found = io_uring_peek_batch_cqe(ring, ready, left < 64 ? left : 64);
        if (!found) {
            last = next_cqe(ring);
            failed += last.res < 0;
            left--;
            continue;
        }
        for (long i = 0; i < found; i++)
            failed += ready[i]->res < 0;
        last = *ready[found - 1];
        io_uring_cq_advance(ring, found);
        left -= found;
    }
    __atomic_add_fetch(cqes, count, __ATOMIC_RELAXED);
    __atomic_add_fetch(failures, failed, __ATOMIC_RELAXED);
    return last;
}

void run_batches_of(struct io_uring *ring, long count, long batch,
                    void (*prepare)(struct io_uring_sqe *, long))
{
    unsigned flags = number("async") ? IOSQE_ASYNC : 0;
    for (long done = 0; done < count; done += batch) {
        if (batch > count - done)
            batch = count - done;
        for (long i = 0; i < batch; i++) {
            struct io_uring_sqe *sqe = next_sqe(ring);
            prepare(sqe, done + i);
            sqe->flags |= flags;
        }
        int result = io_uring_submit_and_wait(ring, batch);
        if (result != -EINTR)
            URING(result);
        reap(ring, batch);
    }
}

void run_batches(struct io_uring *ring, long count, void (*prepare)(struct io_uring_sqe *, long))
{
    run_batches_of(ring, count, number("batch") ?: 1, prepare);
}

void prepare_nop(struct io_uring_sqe *sqe, long index)
{
    io_uring_prep_nop(sqe);
    sqe->user_data = index;
}

void expect(long result, long expected, const char *what)
{
    if (result != expected)
        errx(1, "%s gave %ld instead of %ld", what, result, expected);
}

static int bound_socket(int type, int protocol, struct sockaddr_in *address)
{
    socklen_t length = sizeof(*address);
    *address = (struct sockaddr_in){AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {0}};
    int fd = SYS(socket(AF_INET, type, protocol));
    SYS(bind(fd, address, length));
    SYS(getsockname(fd, address, &length));
    return fd;
}

void open_channel(const char *kind, int ends[2])
{
    struct sockaddr_in addresses[2];
    if (!strcmp(kind, "pipe")) {
        SYS(pipe(ends));
    } else if (!strcmp(kind, "unix")) {
        SYS(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    } else if (!strcmp(kind, "udp")) {
        for (int i = 0; i < 2; i++)
            ends[i] = bound_socket(SOCK_DGRAM, 0, &addresses[i]);
        for (int i = 0; i < 2; i++)
            SYS(connect(ends[i], &addresses[!i], sizeof(*addresses)));
    } else if (!strcmp(kind, "tcp") || !strcmp(kind, "mptcp")) {
        int protocol = *kind == 'm' ? IPPROTO_MPTCP : 0;
        int listener = bound_socket(SOCK_STREAM, protocol, addresses), on = 1;
        SYS(listen(listener, 1));
        ends[1] = SYS(socket(AF_INET, SOCK_STREAM, protocol));
        SYS(connect(ends[1], addresses, sizeof(*addresses)));
        ends[0] = SYS(accept(listener, NULL, NULL));
        for (int i = 0; i < 2; i++)
            SYS(setsockopt(ends[i], IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)));
        close(listener);
    } else {
        errx(2, "over=%s: give pipe, unix, tcp, mptcp or udp", kind);
    }
}

void put_byte(int fd)
{
    SYS(write(fd, "x", 1));
}

void get_byte(int fd)
{
    char byte;
    if (SYS(read(fd, &byte, 1)) != 1)
        errx(1, "the peer went away");
}

pid_t spawn(void)
{
    pid_t child = SYS(fork());
    if (!child)
        SYS(prctl(PR_SET_PDEATHSIG, SIGKILL));
    return child;
}

pthread_t start_thread(void *(*body)(void *), void *argument)
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 256 << 10);
    URING(-pthread_create(&thread, &attributes, body, argument));
    pthread_attr_destroy(&attributes);
    return thread;
}

void pin_to_current_cpu(void)
{
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(SYS(sched_getcpu()), &cpus);
    SYS(sched_setaffinity(0, sizeof(cpus), &cpus));
}
