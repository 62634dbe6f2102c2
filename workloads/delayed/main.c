/*
 * A file in memory that takes a fixed time over every read, however many are in flight, as a
 * network disk does: delayed FILE MEBIBYTES MICROSECONDS. It covers FILE with a FUSE mount.
 */
#include <fcntl.h>
#include <linux/fuse.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "common/util.h"

enum {
    IN_FLIGHT = 128,
    MOST_BYTES = 1 << 20,
    REQUEST_BYTES = MOST_BYTES + 4096
};

static int device;
static char *content;
static uint64_t size;
static long delay_us;

static void answer(const struct fuse_in_header *request, int error, const void *body, size_t bytes)
{
    struct fuse_out_header header = {sizeof(header) + bytes, -error, request->unique};
    struct iovec parts[] = {{&header, sizeof(header)}, {(void *)body, bytes}};
    /* ENOENT is for a request that was interrupted meanwhile. */
    if (writev(device, parts, LENGTH(parts)) < 0 && errno != ENOENT)
        err(1, "answering");
}

#define ANSWER(request, type, ...) answer(request, 0, &(type){__VA_ARGS__}, sizeof(type))

static size_t within_file(uint64_t offset, size_t bytes)
{
    return offset >= size ? 0 : bytes < size - offset ? bytes : size - offset;
}

static void serve(const struct fuse_in_header *request)
{
    const struct fuse_read_in *reading = (const void *)(request + 1);
    const struct fuse_write_in *writing = (const void *)(request + 1);

    switch (request->opcode) {
    case FUSE_INIT:
        return ANSWER(request, struct fuse_init_out, .major = FUSE_KERNEL_VERSION,
                      .minor = FUSE_KERNEL_MINOR_VERSION, .max_background = IN_FLIGHT,
                      .congestion_threshold = IN_FLIGHT, .max_write = MOST_BYTES,
                      .max_pages = MOST_BYTES / 4096,
                      .flags = FUSE_ASYNC_READ | FUSE_ASYNC_DIO | FUSE_BIG_WRITES | FUSE_MAX_PAGES);
    case FUSE_GETATTR:
        return ANSWER(request, struct fuse_attr_out, .attr_valid = 86400,
                      .attr = {.ino = 1, .size = size, .mode = S_IFREG | 0600, .nlink = 1});
    case FUSE_OPEN:
        return ANSWER(request, struct fuse_open_out, .fh = 1);
    case FUSE_READ:
        sleep_us(delay_us);
        return answer(request, 0, content + reading->offset,
                      within_file(reading->offset, reading->size));
    case FUSE_WRITE:
        memcpy(content + writing->offset, writing + 1, within_file(writing->offset, writing->size));
        return ANSWER(request, struct fuse_write_out, .size = writing->size);
    case FUSE_FORGET:
    case FUSE_INTERRUPT:
        return;
    default:
        return answer(request, ENOSYS, NULL, 0);
    }
}

static void *serve_all(void *unused)
{
    void *request = page_aligned(REQUEST_BYTES);
    prctl(PR_SET_TIMERSLACK, 1);
    for (;;)
        if (read(device, request, REQUEST_BYTES) > 0)
            serve(request);
        else if (errno != EINTR && errno != ENOENT)
            exit(errno != ENODEV && errno != ECONNABORTED); /* These two mean it was unmounted. */
    return unused;
}

int main(int argc, char **argv)
{
    if (argc != 4 || atol(argv[2]) < 1 || atol(argv[3]) < 0)
        errx(2, "usage: delayed FILE MEBIBYTES MICROSECONDS");
    size = (uint64_t)atol(argv[2]) << 20;
    delay_us = atol(argv[3]);
    content = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE,
                   -1, 0);
    if (content == MAP_FAILED)
        err(1, "mmap");
    char options[64];
    device = SYS(open("/dev/fuse", O_RDWR));
    snprintf(options, sizeof(options), "fd=%d,rootmode=100000,user_id=0,group_id=0", device);
    SYS(mount("delayed", argv[1], "fuse", 0, options));
    /* It leaves the namespace, which it would otherwise keep alive, and ends with the mount. */
    SYS(unshare(CLONE_NEWNS));
    SYS(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
    SYS(umount2(argv[1], MNT_DETACH));
    SYS(daemon(1, 0));
    for (int i = 1; i < IN_FLIGHT; i++)
        URING(-pthread_create(&(pthread_t){0}, NULL, serve_all, NULL));
    serve_all(NULL);
}
