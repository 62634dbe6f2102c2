/* Rings, files and sockets for the scenarios. They all last until the program exits. */
#include <limits.h>
#include <linux/aio_abi.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "pathology.h"

void run_shape(const struct run *run, const char *key, const struct shape *shapes, size_t count)
{
    const char *name = text_option(run->options, key, shapes[0].name);
    char names[256] = "";
    for (size_t i = 0; i < count; i++) {
        if (!strcmp(name, shapes[i].name))
            return shapes[i].body(run);
        size_t used = strlen(names);
        const char *joint = !i ? "" : i + 1 < count ? ", " : " or ";
        snprintf(names + used, sizeof(names) - used, "%s%s", joint, shapes[i].name);
    }
    errx(2, "%s=%s: give %s", key, name, names);
}

void rest(const struct run *run)
{
    sleep_us(run->length_ns / 1000);
}

int length_ms(const struct run *run)
{
    return run->length_ns / 1000000;
}

void compute(uint64_t cpu_ns)
{
    uint64_t end_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) + cpu_ns;
    while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns)
        for (volatile int i = 0; i < 10000; i++)
            ;
}

void *fresh_pages(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        err(1, "mmap");
    return memory;
}

static struct io_uring *ring_with(unsigned entries, struct io_uring_params parameters)
{
    struct io_uring *ring = page_aligned(sizeof(*ring));
    URING(io_uring_queue_init_params(entries, ring, &parameters));
    return ring;
}

struct io_uring *new_ring(unsigned entries, unsigned flags)
{
    return ring_with(entries, (struct io_uring_params){.flags = flags});
}

struct io_uring *new_sqpoll_ring(unsigned entries, unsigned idle_ms)
{
    struct io_uring_params parameters = {.flags = IORING_SETUP_SQPOLL, .sq_thread_idle = idle_ms};
    return ring_with(entries, parameters);
}

/* In one call, unless a signal cuts the wait short. */
void submit_and_reap(struct io_uring *ring, unsigned count)
{
    URING(io_uring_submit_and_wait(ring, count));
    while (count--)
        next_cqe(ring);
}

void run_nops(struct io_uring *ring, unsigned count)
{
    for (unsigned i = 0; i < count; i++)
        io_uring_prep_nop(next_sqe(ring));
    submit_and_reap(ring, count);
}

void expect_cqe(struct io_uring *ring, int result)
{
    int got = next_cqe(ring).res;
    if (got != result)
        errx(1, "a request gave %d instead of %d", got, result);
}

void wait_in_vain(struct io_uring *ring, int timeout_ms)
{
    struct __kernel_timespec timeout = {timeout_ms / 1000, timeout_ms % 1000 * 1000000L};
    struct io_uring_cqe *cqe;
    int result = io_uring_wait_cqe_timeout(ring, &cqe, &timeout);
    if (result != -ETIME && result != -EINTR)
        errx(1, "a wait on an idle ring gave %d", result);
}

/* A nameless file, both cached and on the disk. */
int scratch_file_of(const struct run *run, int flags, size_t size)
{
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/pathology-XXXXXX", run->folder);
    int writer = SYS(mkstemp(path));
    int file = open(path, O_RDWR | flags);
    SYS(unlink(path));
    SYS(file);
    SYS(write(writer, page_aligned(size), size));
    if (flags & O_DIRECT)
        SYS(fsync(writer));
    return file;
}

int scratch_file(const struct run *run, int flags)
{
    return scratch_file_of(run, flags, FILE_BLOCKS * BLOCK);
}

/* Ties this thread, and those that it starts, to one CPU. Returns that CPU. */
int stay_on_this_cpu(void)
{
    cpu_set_t one;
    int cpu = SYS(sched_getcpu());
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    SYS(sched_setaffinity(0, sizeof(one), &one));
    return cpu;
}

long read_by_aio(int file, long offset, unsigned count)
{
    static aio_context_t context;
    static char *buffer;
    struct iocb *list[count];
    struct io_event events[count];
    if (!context) {
        SYS(syscall(SYS_io_setup, FILE_BLOCKS, &context));
        buffer = page_aligned(BLOCK);
    }
    struct iocb read = {.aio_fildes = file,
                        .aio_buf = (uintptr_t)buffer,
                        .aio_nbytes = BLOCK,
                        .aio_offset = offset};
    for (unsigned i = 0; i < count; i++)
        list[i] = &read;
    long taken = SYS(syscall(SYS_io_submit, context, (long)count, list));
    SYS(syscall(SYS_io_getevents, context, taken, taken, events, NULL));
    return events[taken - 1].res;
}

int idle_socket(void)
{
    int ends[2];
    SYS(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    return ends[0];
}
