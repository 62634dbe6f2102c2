/* Each scenario raises one finding, or with `near` does almost the same and must not. */
#pragma once

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/uring.h"

#define BLOCK 4096
#define FILE_BLOCKS 64
/* How long the shapes called "late" leave each piece of work. */
#define LATE_US 150000

struct run {
    bool near;
    /* How long the scenario's main loop lasts, at the least. */
    uint64_t length_ns;
    /* A folder on a real disk. */
    const char *folder;
    char **options;
};

/* Loops for the run's length, and for `least` turns however slow they are. */
#define REPEAT(run, least)                                                                         \
    for (uint64_t turn = 0, end_ns = now_ns() + (run)->length_ns;                                  \
         turn < (least) || now_ns() < end_ns; turn++)

/* One of the ways in which a scenario comes about. */
struct shape {
    const char *name;
    void (*body)(const struct run *);
};

/* support.c */
/* Runs the shape that the option `key` names, or else the first. */
void run_shape(const struct run *run, const char *key, const struct shape *shapes, size_t count);
int length_ms(const struct run *run);
void rest(const struct run *run);
void compute(uint64_t cpu_ns);
void *fresh_pages(size_t size);
struct io_uring *new_ring(unsigned entries, unsigned flags);
struct io_uring *new_sqpoll_ring(unsigned entries, unsigned idle_ms);
void submit_and_reap(struct io_uring *ring, unsigned count);
void run_nops(struct io_uring *ring, unsigned count);
/* Waits for a CQE, and exits unless it has this result. */
void expect_cqe(struct io_uring *ring, int result);
/* Waits on a ring that has nothing to deliver. */
void wait_in_vain(struct io_uring *ring, int timeout_ms);
int scratch_file(const struct run *run, int flags);
int scratch_file_of(const struct run *run, int flags, size_t size);
/* Reads a block `count` times by Linux AIO, in one call. Returns the last read's result. */
long read_by_aio(int file, long offset, unsigned count);
int idle_socket(void);
int stay_on_this_cpu(void);

/* sockets.c */
struct connection {
    int ours, theirs;
};
int tcp_listener(void);
int connect_to(int listener);
/* Over loopback, with TCP_NODELAY at both ends. */
struct connection tcp_connection(void);
void set_nodelay(int socket, int on);
/* Gives the far end to a child called "peer", which runs `body` and exits. Returns the near end. */
int start_peer(const struct run *run, void (*body)(const struct run *, int socket));
/* Closes the near end, and waits for the peer to succeed. */
void end_peer(int socket);
void send_bytes(int fd, size_t count);
int epoll_watching(int fd, unsigned events);
/* Whether an event came in time. */
bool await_event(int epoll, int timeout_ms);

/* workers.c */
void worker_punts(const struct run *run);
void worker_storm(const struct run *run);
void hidden_cpu(const struct run *run);

/* polling.c */
void sqpoll_spin(const struct run *run);
void sqpoll_wakeups(const struct run *run);
void iopoll_not_polling(const struct run *run);

/* requests.c */
void cq_overflow(const struct run *run);
void op_errors(const struct run *run);
void stuck_requests(const struct run *run);
void pile_up(const struct run *run);

/* setup.c */
void uring_refused(const struct run *run);
void ring_unused(const struct run *run);
void ring_churn(const struct run *run);

/* event_loop.c */
void no_batching(const struct run *run);
void epoll_busy_loop(const struct run *run);

/* stalls.c */
void loop_stall(const struct run *run);
void loop_saturated(const struct run *run);
void thread_spin(const struct run *run);

/* resources.c */
void phantom_iowait(const struct run *run);
void fault_bound(const struct run *run);
void cpu_contention(const struct run *run);

/* spins.c */
void loop_spin(const struct run *run);

/* submits.c */
void slow_submit(const struct run *run);
void submit_faults(const struct run *run);

/* sends.c */
void zerocopy_wait(const struct run *run);
void nagle_delay(const struct run *run);

/* untaken.c */
void sqes_unsubmitted(const struct run *run);
void completions_deferred(const struct run *run);
void cqes_unreaped(const struct run *run);
void socket_unread(const struct run *run);

/* listeners.c */
void accept_queue(const struct run *run);
void accept_herd(const struct run *run);
void datagram_drops(const struct run *run);
void small_buffers(const struct run *run);

/* closes.c */
void closed_socket(const struct run *run);

/* hazards.c */
void buffer_hazard(const struct run *run);
