/* Raises one of uringtop's findings on purpose, or narrowly avoids it. */
#include "pathology.h"

static const struct {
    const char *finding;
    void (*scenario)(const struct run *);
    long default_ms;
    const char *fault, *near_miss;
} scenarios[] = {
    {"worker-punts", worker_punts, 300,
     "reads with IOSQE_ASYNC; fsync=1: fsyncs; drain=1: IOSQE_IO_DRAIN", "without it"},
    {"worker-storm", worker_storm, 500, "48 workers outlive one burst", "they all have work"},
    {"hidden-cpu", hidden_cpu, 400, "workers copy large reads", "the application copies"},
    {"sqpoll-spin", sqpoll_spin, 1000, "a poller for 20 requests a second", "for full batches"},
    {"sqpoll-wakeups", sqpoll_wakeups, 300, "the poller naps between requests", "it stays up"},
    {"iopoll-not-polling", iopoll_not_polling, 100,
     "IOPOLL on a buffered file; device=PATH: on that device", "a plain ring"},
    {"no-batching", no_batching, 300,
     "a call per request; split=1: two; aio=1: Linux AIO; each=N [processes=N] [rest_ms=N]: "
     "bursts",
     "a call per 32"},
    {"cq-overflow", cq_overflow, 0, "more CQEs than fit; exit=1: only at the exit",
     "exactly as many as fit"},
    {"op-errors", op_errors, 0,
     "reads of a closed file; multishot=1: no buffers; skip=1: too few to matter; "
     "aio=1: misaligned",
     "expired and cancelled timeouts"},
    {"stuck-requests", stuck_requests, 4500, "a worker blocks on a FIFO",
     "sockets and timers idle"},
    {"pile-up", pile_up, 1300, "1,500 receives wait on one socket", "each on its own"},
    {"phantom-iowait", phantom_iowait, 600, "waits for an idle socket", "waits for the disk"},
    {"uring-refused", uring_refused, 0, "seccomp denies setup", "setup works when retried"},
    {"ring-unused", ring_unused, 300,
     "preads beside an empty ring; closed=1 [rest_ms=N]: a closed one; pollers=1: 60 with SQPOLL",
     "the ring reads too"},
    {"ring-churn", ring_churn, 0, "a ring is made and closed for each request", "they stay open"},
    {"epoll-busy-loop", epoll_busy_loop, 300, "a timeout of zero", "a timeout of 1 ms"},
    {"loop-stall", loop_stall, 400,
     "a handler sleeps; shape=tickers, shifts, spare, batch, sqpoll or compute",
     "the loop is attended"},
    {"loop-saturated", loop_saturated, 2200, "a loop always has work", "it mostly rests"},
    {"thread-spin", thread_spin, 2200, "an io-thread never sleeps", "it mostly does"},
    {"fault-bound", fault_bound, 500, "fresh memory each time", "the same memory"},
    {"cpu-contention", cpu_contention, 2200, "poller and application share a CPU", "and both rest"},
    {"loop-spin", loop_spin, 1200,
     "accept fails with EMFILE; shape=peek, zero_timeout, eof, writable, poll_add, self_wake, "
     "poll, recv_error, timer or stale; shape=compute: no loop, and harmless",
     "the loop blocks"},
    {"slow-submit", slow_submit, 0, "a submit copies large reads; shape=wait, aio or asleep",
     "many short calls"},
    {"submit-faults", submit_faults, 1200, "direct reads into fresh pages; shape=cached",
     "the pages stay"},
    {"zerocopy-wait", zerocopy_wait, 1200,
     "each send awaits its notification; shape=pipelined: harmless", "plain sends"},
    {"nagle-delay", nagle_delay, 1000, "replies in two small sends; shape=epoll", "TCP_NODELAY"},
    {"sqes-unsubmitted", sqes_unsubmitted, 3300, "a send is only prepared; shape=flushed or sqpoll",
     "it is submitted"},
    {"completions-deferred", completions_deferred, 3300,
     "DEFER_TASKRUN and a loop that peeks; shape=late or disk", "it asks for events"},
    {"cqes-unreaped", cqes_unreaped, 3300, "8 CQEs are left; shape=late or overflow",
     "reaped at once"},
    {"socket-unread", socket_unread, 3300, "part of a message is left; shape=ring or late",
     "all is read"},
    {"accept-queue", accept_queue, 2300, "40 clients meet a backlog of 4; shape=neglected",
     "there is room, and all are accepted"},
    {"accept-herd", accept_herd, 2300, "16 loops watch one listener", "with EPOLLEXCLUSIVE"},
    {"datagram-drops", datagram_drops, 2300, "a burst meets a small buffer", "a large one"},
    {"small-buffers", small_buffers, 2300, "8 KiB buffers carry a stream", "its reader is slow"},
    {"closed-socket", closed_socket, 3300,
     "receives hold 8 closed sockets; shape=two, multishot, direct or accept; shape=dup: harmless",
     "shut down first"},
    {"buffer-hazard", buffer_hazard, 0,
     "two receives overlap; kind=vector, unmapped or unregistered", "harmless uses of buffers"},
};

static int usage(void)
{
    fputs("usage: pathology FINDING [near=1] [ms=LENGTH] [dir=FOLDER_ON_A_DISK]\n\n", stderr);
    for (size_t i = 0; i < LENGTH(scenarios); i++)
        fprintf(stderr, "  %-20s %s (near=1: %s)\n", scenarios[i].finding, scenarios[i].fault,
                scenarios[i].near_miss);
    return 2;
}

int main(int argc, char **argv)
{
    for (size_t i = 0; argc > 1 && i < LENGTH(scenarios); i++) {
        if (strcmp(argv[1], scenarios[i].finding))
            continue;
        char **options = argv + 2;
        struct run run = {
            .near = number_option(options, "near", 0),
            .length_ns = number_option(options, "ms", scenarios[i].default_ms) * 1000000ull,
            .folder = text_option(options, "dir", "/var/tmp"),
            .options = options,
        };
        scenarios[i].scenario(&run);
        return 0;
    }
    return usage();
}
