/* CPU time spent in known ways. */
#include <linux/aio_abi.h>
#include <sys/epoll.h>

#include "known.h"

#define REGION (1 << 20)

static int memory_file, zeros, poller, watched[2], connection[2];
static char *buffer;
static struct io_uring *ring;

static void compute(void)
{
    for (volatile long i = 0; i < 300000; i++)
        ;
}

static void copy(void)
{
    for (int i = 0; i < 8; i++)
        SYS(pread(memory_file, buffer, REGION, 0));
}

static char *map_privately(int protection, int flags, int fd)
{
    char *pages = mmap(NULL, REGION, protection, MAP_PRIVATE | flags, fd, 0);
    if (pages == MAP_FAILED)
        err(1, "mmap");
    return pages;
}

static void write_and_unmap(char *pages)
{
    for (long offset = 0; offset < REGION; offset += BLOCK)
        pages[offset] = 1;
    SYS(munmap(pages, REGION));
}

static void fault(void)
{
    write_and_unmap(map_privately(PROT_READ | PROT_WRITE, MAP_ANONYMOUS, -1));
}

/* Populating a writable mapping would make the copies at once. */
static void copy_on_write(void)
{
    char *pages = map_privately(PROT_READ, MAP_POPULATE, memory_file);
    SYS(mprotect(pages, REGION, PROT_READ | PROT_WRITE));
    write_and_unmap(pages);
}

static void modify_interest(void)
{
    struct epoll_event event = {.events = EPOLLIN};
    for (int i = 0; i < 1000; i++)
        SYS(epoll_ctl(poller, EPOLL_CTL_MOD, watched[0], &event));
}

static void exchange(void)
{
    for (int i = 0; i < 100; i++) {
        put_byte(connection[1]);
        get_byte(connection[0]);
    }
}

static void submit_nops(void)
{
    ring = ring ?: open_ring(256, 0, 0);
    run_batches_of(ring, 4096, 256, prepare_nop);
}

/* No anchor names this driver, so it stands for any filesystem that uringtop does not know. */
static void read_zeros(void)
{
    for (int i = 0; i < 8; i++)
        expect(pread(zeros, buffer, REGION, 0), REGION, "a read");
}

static void prepare_read_of_zeros(struct io_uring_sqe *sqe, long index)
{
    (void)index;
    io_uring_prep_read(sqe, zeros, buffer, REGION, 0);
}

static void read_zeros_by_ring(void)
{
    ring = ring ?: open_ring(256, 0, 0);
    run_batches_of(ring, 8, 1, prepare_read_of_zeros);
}

static void read_zeros_by_aio(void)
{
    static aio_context_t context;
    struct iocb request = {.aio_lio_opcode = IOCB_CMD_PREAD,
                           .aio_fildes = zeros,
                           .aio_buf = (uintptr_t)buffer,
                           .aio_nbytes = REGION};
    struct io_event event;
    if (!context)
        SYS(syscall(SYS_io_setup, 1, &context));
    for (int i = 0; i < 8; i++) {
        SYS(syscall(SYS_io_submit, context, 1, (struct iocb *[]){&request}));
        expect(syscall(SYS_io_getevents, context, 1, 1, &event, NULL), 1, "an event");
    }
}

static const struct way {
    const char *name;
    void (*step)(void); /* long enough that reading the clock between steps costs nothing */
} ways[] = {
    {"user", compute},
    {"copy", copy},
    {"faults", fault},
    {"cow", copy_on_write},
    {"tcp", exchange},
    {"epoll", modify_interest},
    {"nops", submit_nops},
    {"zeros", read_zeros},
    {"ring_zeros", read_zeros_by_ring},
    {"aio_zeros", read_zeros_by_aio},
};

static const struct way *way_named(const char *name)
{
    for (size_t i = 0; i < LENGTH(ways); i++)
        if (!strcmp(ways[i].name, name))
            return &ways[i];
    errx(2, "on=%s: give user, copy, faults, cow, tcp, epoll, nops, zeros, ring_zeros or aio_zeros",
         name);
}

static void prepare(void)
{
    buffer = page_aligned(REGION);
    memory_file = SYS(memfd_create("burn", 0));
    SYS(write(memory_file, buffer, REGION));
    zeros = SYS(open("/dev/zero", O_RDONLY));
    open_channel("pipe", watched);
    poller = SYS(epoll_create1(0));
    SYS(epoll_ctl(poller, EPOLL_CTL_ADD, watched[0], &(struct epoll_event){.events = EPOLLIN}));
    open_channel("tcp", connection);
}

SCENARIO(burn, "on=user ms=300", "Spend ms of CPU time in each way in the list on=.")
{
    long steps = 0;
    char *list = strdup(text("on"));
    prepare();
    begin();
    while (list) {
        const struct way *way = way_named(strsep(&list, ","));
        long start = clock_ns(CLOCK_THREAD_CPUTIME_ID), spent;
        do {
            way->step();
            steps++;
            spent = clock_ns(CLOCK_THREAD_CPUTIME_ID) - start;
        } while (spent < number("ms") * 1000000);
        *truth(way->name) += spent;
    }
    return steps;
}

static bool has_spent(long milliseconds)
{
    return clock_ns(CLOCK_PROCESS_CPUTIME_ID) >= milliseconds * 1000000ull;
}

SCENARIO(idle_poller, "ms=300 idle_ms=600000", "An SQPOLL thread that finds nothing for ms.")
{
    struct io_uring *polled = open_ring(1, 0, IORING_SETUP_SQPOLL);
    begin();
    run_batches_of(polled, 1, 1, prepare_nop);
    while (!has_spent(number("ms")))
        sleep_us(20000);
    return 1;
}

/* struct io_uring_napi, which older headers lack. */
struct napi_request {
    uint32_t busy_poll_us;
    uint8_t prefer_busy_poll, operation, padding[2];
    uint32_t argument, reserved;
};

static void register_napi(struct io_uring *polled, struct napi_request request)
{
    const int opcode = 27;
    SYS(syscall(SYS_io_uring_register, polled->ring_fd, opcode, &request, 1));
}

/* With two ids the loop runs although no device has them, so this needs no network. Linux 6.13. */
SCENARIO(napi, "ms=300", "Waits that busy-poll NAPI ids on which nothing arrives.")
{
    enum {
        STATIC_TRACKING = 1,
        ADD_ID = 1,
        UNUSED_ID = 1 << 30
    };
    struct io_uring *polled = open_ring(1, 0, 0);
    long waits = 0;
    register_napi(polled,
                  (struct napi_request){.busy_poll_us = 10000, .argument = STATIC_TRACKING});
    for (unsigned id = UNUSED_ID; id < UNUSED_ID + 2; id++)
        register_napi(polled, (struct napi_request){.operation = ADD_ID, .argument = id});
    begin();
    for (struct io_uring_cqe *cqe; !has_spent(number("ms")); waits++)
        io_uring_wait_cqe_timeout(polled, &cqe, &(struct __kernel_timespec){.tv_nsec = 10000000});
    return waits;
}
