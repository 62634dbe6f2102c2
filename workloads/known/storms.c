/* Bursts that make a probe do its longest work. */
#include <poll.h>
#include <sys/eventfd.h>

#include "known.h"

SCENARIO(mass_wakeup, "n=20000 early=0 distinct=1",
         "n polls end at once, so that nearly all their CQEs overflow. With early=1 they are "
         "submitted before the work begins. With distinct=0 they share one user_data.")
{
    struct io_uring *ring = open_ring(64, 0, 0);
    int bell = SYS(eventfd(0, 0));
    if (!number("early"))
        begin();
    for (long left = number("n"); left > 0; left--) {
        struct io_uring_sqe *sqe = io_uring_get_sqe(ring);
        io_uring_prep_poll_add(sqe, bell, POLLIN);
        io_uring_sqe_set_data64(sqe, number("distinct") ? left : 0);
        if (!io_uring_sq_space_left(ring) || left == 1)
            submit(ring);
    }
    if (number("early"))
        begin();
    SYS(eventfd_write(bell, 1));
    reap(ring, number("n"));
    return number("n");
}
