/* liburing, the constants that version 2.3 lacks, and ring flags by name. */
#pragma once

#include <liburing.h>

#include "util.h"

#ifndef IORING_SETUP_HYBRID_IOPOLL
#define IORING_SETUP_HYBRID_IOPOLL (1U << 17)
#endif
#ifndef IORING_ENTER_NO_IOWAIT
#define IORING_ENTER_NO_IOWAIT (1U << 7)
#endif

/* Setup flags from a list such as "sqpoll,iopoll". Each name brings the flags that it needs. */
static inline unsigned ring_flags(const char *list)
{
    static const struct {
        const char *name;
        unsigned flags;
    } modes[] = {
        {"plain", 0},
        {"sqpoll", IORING_SETUP_SQPOLL},
        {"iopoll", IORING_SETUP_IOPOLL},
        {"hybrid", IORING_SETUP_IOPOLL | IORING_SETUP_HYBRID_IOPOLL},
        {"coop", IORING_SETUP_COOP_TASKRUN},
        {"defer", IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN},
    };
    unsigned flags = 0;
    while (*list) {
        size_t length = strcspn(list, ","), i = 0;
        while (strlen(modes[i].name) != length || strncmp(modes[i].name, list, length))
            if (++i == LENGTH(modes))
                errx(2, "ring=%s: give plain, sqpoll, iopoll, hybrid, coop or defer", list);
        flags |= modes[i].flags;
        list += length + (list[length] == ',');
    }
    return flags;
}

/* A free SQE. Submits what is queued if the submission queue is full. */
static inline struct io_uring_sqe *next_sqe(struct io_uring *ring)
{
    struct io_uring_sqe *sqe;
    while (!(sqe = io_uring_get_sqe(ring))) {
        URING(io_uring_submit(ring));
        URING(io_uring_sqring_wait(ring));
    }
    return sqe;
}

/* Waits for one CQE and consumes it. */
static inline struct io_uring_cqe next_cqe(struct io_uring *ring)
{
    struct io_uring_cqe *slot;
    int result;
    do
        result = io_uring_wait_cqe(ring, &slot);
    while (result == -EINTR || result == -EAGAIN);
    check_negative(result, "io_uring_wait_cqe");
    struct io_uring_cqe cqe = *slot;
    io_uring_cqe_seen(ring, slot);
    return cqe;
}
