/* What the scenarios share. Each one sets up, calls begin(), and does a known amount of work. */
#pragma once

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/uring.h"

#define BLOCK 4096

/* main.c */

struct scenario {
    const char *name;
    const char *options; /* "key=default ...": both the help and the defaults */
    const char *summary;
    long (*run)(void); /* returns how many operations it did */
    struct scenario *next;
};

void add_scenario(struct scenario *scenario);

#define SCENARIO(id, defaults, text)                                                               \
    static long run_##id(void);                                                                    \
    __attribute__((constructor)) static void add_##id(void)                                        \
    {                                                                                              \
        static struct scenario scenario = {#id, defaults, text, run_##id, NULL};                   \
        add_scenario(&scenario);                                                                   \
    }                                                                                              \
    static long run_##id(void)

long number(const char *key);
const char *text(const char *key);
bool chosen(const char *key, const char *value);
/* Starts the measured phase, which ends when the scenario returns. */
void begin(void);

/* truth.c: the JSON that is printed at the end. Child processes write to the same one. */

void truth_init(void);
/* A counter that starts at zero. `key` is copied. */
long *truth(const char *key);
void truth_print(void);

/* observe.c: the kernel's own counters, read from outside the process. */

/* These fork. Only the child returns; the parent prints the truth with the kernel's counters. */
void observe(void);
void observe_held(void);
/* Waits for a child, and for its last context switch, so that rusage holds all of it. */
void reap_child(pid_t child);
long count_workers(void);
pid_t find_poller(void);
void wait_until_asleep(pid_t pid, pid_t tid);
void wait_until_others_sleep(void);

/* misses.c */

/* Over all loaded programs. Zero without the privilege to list them. */
long count_recursion_misses(void);

/* device.c */

/* Adds `sign` times the requests and interrupts of the disk under `fd` to the truth. */
void tally_device(int fd, int sign);
/* file=, or else an unnamed file of `size` bytes in $TMPDIR. */
int open_data(int flags, long size);

/* support.c */

/* A ring with the flags in ring=, plus `extra`. Zero `cq_entries` means the default. */
struct io_uring *open_ring(unsigned entries, unsigned cq_entries, unsigned extra);
/* Submits, and returns once the kernel has issued everything, also under SQPOLL. */
void submit(struct io_uring *ring);
/* Consumes `count` CQEs and adds them to the truth. Returns the last. */
struct io_uring_cqe reap(struct io_uring *ring, long count);
/* Submits `count` requests in batches of batch=, and waits for each batch. */
void run_batches(struct io_uring *ring, long count, void (*prepare)(struct io_uring_sqe *, long));
void run_batches_of(struct io_uring *ring, long count, long batch,
                    void (*prepare)(struct io_uring_sqe *, long));
void prepare_nop(struct io_uring_sqe *sqe, long index);
/* Exits unless the two are equal. */
void expect(long result, long expected, const char *what);
/* Two connected ends of a "pipe", "unix", "tcp", "mptcp" or "udp" channel. Read the first. */
void open_channel(const char *kind, int ends[2]);
void put_byte(int fd);
void get_byte(int fd);
/* fork() for a child that dies with its parent. */
pid_t spawn(void);
pthread_t start_thread(void *(*body)(void *), void *argument);
void pin_to_current_cpu(void);
