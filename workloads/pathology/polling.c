/* Scenarios for the findings about SQPOLL and IOPOLL. */
#include "pathology.h"

#define NEVER_IDLE_MS 60000

void sqpoll_spin(const struct run *run)
{
    struct io_uring *ring = new_sqpoll_ring(1024, NEVER_IDLE_MS);
    REPEAT(run, 4)
    {
        run_nops(ring, run->near ? 1024 : 1);
        if (!run->near)
            sleep_us(50000);
    }
}

void sqpoll_wakeups(const struct run *run)
{
    struct io_uring *ring = new_sqpoll_ring(8, run->near ? NEVER_IDLE_MS : 1);
    REPEAT(run, 40)
    {
        do
            sleep_us(2000);
        while (!run->near && !(IO_URING_READ_ONCE(*ring->sq.kflags) & IORING_SQ_NEED_WAKEUP));
        run_nops(ring, 1);
    }
}

/* No kernel polls a buffered file. A device without poll queues is refused too, or before
 * Linux 6.12 silently served by interrupts. */
void iopoll_not_polling(const struct run *run)
{
    const char *device = text_option(run->options, "device", NULL);
    int file = device ? SYS(open(device, O_RDONLY | O_DIRECT)) : scratch_file(run, 0);
    struct io_uring *ring = new_ring(8, run->near ? 0 : IORING_SETUP_IOPOLL);
    char *buffer = page_aligned(BLOCK);
    REPEAT(run, 100)
    {
        io_uring_prep_read(next_sqe(ring), file, buffer, BLOCK, turn % FILE_BLOCKS * BLOCK);
        submit_and_reap(ring, 1);
    }
}
