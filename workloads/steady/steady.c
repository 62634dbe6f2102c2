/* Repeats one hot path until it is killed. It times slices of about 0.2 ms, and keeps the latest in
 * the file `slices`, where reading them does not disturb the work. A slice is short enough to often
 * escape whatever else the machine or its hypervisor does, and long enough to include sampled work.
 *
 *   steady nop|cached|getppid|pingpong slices=FILE [batch=1] [ring=plain] [file=] */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/uring.h"

enum {
    SLICE_NS = 200000,
    KEPT_SLICES = 4095,
    STEPS_PER_CLOCK_READ = 32,
    READ_BYTES = 4096
};

struct slices {
    uint64_t taken;
    uint64_t picoseconds_per_operation[KEPT_SLICES];
};

static struct io_uring ring;
static long batch;
static int file = -1, there[2], back[2];
static char *buffer;

/* Each step returns the operations that it did. */
static long submit_batch(void)
{
    for (long i = 0; i < batch; i++) {
        if (file < 0)
            io_uring_prep_nop(next_sqe(&ring));
        else
            io_uring_prep_read(next_sqe(&ring), file, buffer, READ_BYTES, i * READ_BYTES);
    }
    URING(io_uring_submit(&ring));
    while (io_uring_cq_ready(&ring) < batch)
        if (!(ring.flags & IORING_SETUP_SQPOLL))
            URING(io_uring_submit_and_wait(&ring, batch));
    io_uring_cq_advance(&ring, batch);
    return batch;
}

static long call_getppid(void)
{
    return syscall(SYS_getppid) >= 0;
}

static long switch_twice(void)
{
    SYS(write(there[1], buffer, 1));
    SYS(read(back[0], buffer, 1));
    return 2;
}

static void *echo(void *unused)
{
    for (char byte; SYS(read(there[0], &byte, 1));)
        SYS(write(back[1], &byte, 1));
    return unused;
}

static void start_echo_on_this_cpu(void)
{
    cpu_set_t here;
    pthread_t thread;

    CPU_ZERO(&here);
    CPU_SET(sched_getcpu(), &here);
    SYS(sched_setaffinity(0, sizeof(here), &here));
    SYS(pipe(there));
    SYS(pipe(back));
    URING(-pthread_create(&thread, NULL, echo, NULL));
}

static volatile struct slices *map_slices(const char *path)
{
    int descriptor = SYS(open(path, O_RDWR));
    void *slices = mmap(NULL, sizeof(struct slices), PROT_WRITE, MAP_SHARED, descriptor, 0);

    SYS(slices == MAP_FAILED ? -1 : 0);
    return slices;
}

int main(int count, char **arguments)
{
    const char *load = count > 1 ? arguments[1] : "";
    long (*step)(void) = submit_batch;

    batch = number_option(arguments, "batch", 1);
    buffer = page_aligned(READ_BYTES);
    if (!strcmp(load, "getppid")) {
        step = call_getppid;
    } else if (!strcmp(load, "pingpong")) {
        step = switch_twice;
        start_echo_on_this_cpu();
    } else if (!strcmp(load, "nop") || !strcmp(load, "cached")) {
        URING(
            io_uring_queue_init(batch, &ring, ring_flags(text_option(arguments, "ring", "plain"))));
        if (!strcmp(load, "cached"))
            file = SYS(open(text_option(arguments, "file", ""), O_RDONLY));
    } else {
        errx(2, "give nop, cached, getppid or pingpong");
    }
    volatile struct slices *slices = map_slices(text_option(arguments, "slices", ""));

    for (uint64_t now = now_ns();; slices->taken++) {
        uint64_t start = now, operations = 0;
        while ((now = now_ns()) - start < SLICE_NS || !operations)
            for (int i = 0; i < STEPS_PER_CLOCK_READ; i++)
                operations += step();
        slices->picoseconds_per_operation[slices->taken % KEPT_SLICES] =
            (now - start) * 1000 / operations;
    }
}
