/* A busy host in miniature: processes of 50 threads that each wake once a second. Some of the
 * threads own a ring and submit a NOP. Says "ready", and runs until its process group is killed. */
#include <pthread.h>
#include <unistd.h>

#include "common/uring.h"

enum {
    THREADS_PER_PROCESS = 50,
    STACK_BYTES = 1 << 17,
    SECOND_US = 1000000
};

static long thread_count, ring_count;
static int started[2];

static void *live(void *argument)
{
    long number = (long)argument;
    bool has_ring = number * ring_count % thread_count < ring_count;
    struct io_uring ring;

    if (has_ring)
        URING(io_uring_queue_init(2, &ring, 0));
    SYS(write(started[1], "", 1));
    sleep_us(number * SECOND_US / thread_count);
    for (;;) {
        if (has_ring) {
            io_uring_prep_nop(next_sqe(&ring));
            URING(io_uring_submit(&ring));
            next_cqe(&ring);
        }
        sleep_us(SECOND_US);
    }
    return NULL;
}

static void run_process(long first)
{
    pthread_attr_t attributes;
    pthread_t thread;

    URING(-pthread_attr_init(&attributes));
    URING(-pthread_attr_setstacksize(&attributes, STACK_BYTES));
    for (long next = first + 1; next < first + THREADS_PER_PROCESS && next < thread_count; next++)
        URING(-pthread_create(&thread, &attributes, live, (void *)next));
    live((void *)first);
}

int main(int count __attribute__((unused)), char **arguments)
{
    char byte;

    thread_count = number_option(arguments, "threads", 1000);
    ring_count = number_option(arguments, "rings", 100);
    SYS(pipe(started));
    for (long first = 0; first < thread_count; first += THREADS_PER_PROCESS)
        if (!SYS(fork()))
            run_process(first);
    for (long i = 0; i < thread_count; i++)
        SYS(read(started[0], &byte, 1));
    fputs("ready\n", stderr);
    pause();
}
