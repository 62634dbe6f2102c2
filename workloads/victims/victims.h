/* A request-and-reply server with one planted cause of slow replies, and its client. */
#pragma once

#include "common/uring.h"

#define STEADY_CONNECTIONS 8
/* With plant=queue, these all ask at once. */
#define CROWD 200
#define CONNECTIONS (STEADY_CONNECTIONS + CROWD)
#define MS 1000000ull

#define PLANTS "none|cpu|blocked|queue|burst|runqueue|helper|timeout|batch|nagle|starve"
enum plant {
    NONE,
    CPU,      /* a request computes in rehash_table() */
    BLOCKED,  /* a request sleeps in flush_journal() */
    QUEUE,    /* many ordinary requests come at once */
    BURST,    /* one connection sends many messages, and the loop reads them all in one turn */
    RUNQUEUE, /* the process `rival` takes the server's CPU */
    HELPER,   /* a request goes to the thread `helper`, which wakes the loop */
    TIMEOUT,  /* the same, but the loop learns of it only when its wait times out */
    BATCH,    /* the ring's wait holds out for 64 completions */
    NAGLE,    /* a reply follows another that is not yet acknowledged */
    STARVE,   /* every reply of one connection is put off */
};

/* A request is one byte. */
#define ORDINARY 'o'
#define PLANTED 'p'

struct plan {
    enum plant plant;
    bool uses_ring;
    unsigned ring_flags;
    uint64_t work_ns; /* of an ordinary request */
    uint64_t plant_ns, every_ns, run_ns;
    uint64_t pause_ns; /* between a connection's reply and its next request */
    int connections;
};

void serve(const struct plan *plan, const int *sockets);
void ask(const struct plan *plan, const int *sockets);

/* Reads the clock seldom, so that a sample finds the caller and not the clock. */
static inline __attribute__((always_inline)) void compute_for(uint64_t ns)
{
    for (uint64_t end = now_ns() + ns; now_ns() < end;)
        for (volatile int step = 0; step < 1000; step++)
            ;
}
