/* The ways in which a process comes by a ring. */
#include "known.h"

SCENARIO(registered, "n=1000 batch=4", "NOPs through a registered ring whose fd is closed.")
{
    struct io_uring *ring = open_ring(number("batch"), 0, 0);
    URING(io_uring_register_ring_fd(ring));
    SYS(close(ring->ring_fd));
    begin();
    run_batches(ring, number("n"), prepare_nop);
    return number("n");
}

SCENARIO(inherited, "n=100 batch=4 children=3",
         "Child number k submits k times n NOPs on its parent's ring.")
{
    struct io_uring *ring = open_ring(number("batch"), 0, 0);
    /* Each child starts from the queue positions at which the last one stopped. */
    struct io_uring *shared =
        mmap(NULL, sizeof(*ring), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    *shared = *ring;
    begin();
    for (long k = 1; k <= number("children"); k++) {
        pid_t child = spawn();
        if (!child) {
            run_batches(shared, k * number("n"), prepare_nop);
            _exit(0);
        }
        reap_child(child);
    }
    return *truth("cqes");
}

SCENARIO(rings, "n=100 keep=0", "Rings that each get one NOP, and are closed unless keep=1.")
{
    begin();
    for (long i = number("n"); i > 0; i--) {
        struct io_uring *ring = open_ring(1, 0, 0);
        run_batches(ring, 1, prepare_nop);
        if (!number("keep")) {
            io_uring_queue_exit(ring);
            free(ring);
        }
    }
    return number("n");
}

SCENARIO(alternate, "n=100",
         "Rounds of four calls: 3 NOPs, a claim to submit from an empty queue, 2 NOPs on a second "
         "ring that has a poller, and 4 NOPs on the first again.")
{
    struct io_uring *ring = open_ring(4, 0, 0), *polled = open_ring(4, 0, IORING_SETUP_SQPOLL);
    begin();
    for (long i = number("n"); i > 0; i--) {
        run_batches_of(ring, 3, 3, prepare_nop);
        SYS(syscall(SYS_io_uring_enter, ring->ring_fd, 1, 0, IORING_ENTER_GETEVENTS, NULL, 0));
        run_batches_of(polled, 2, 2, prepare_nop);
        run_batches_of(ring, 4, 4, prepare_nop);
    }
    return number("n");
}

SCENARIO(refused, "n=10", "io_uring_setup calls that fail with EINVAL.")
{
    begin();
    for (long i = number("n"); i > 0; i--) {
        struct io_uring_params params = {0};
        if (syscall(SYS_io_uring_setup, 0, &params) != -1 || errno != EINVAL)
            errx(1, "a ring of no entries was not refused");
    }
    return number("n");
}
