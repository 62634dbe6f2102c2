/* Programs in which one known file, or a ring of buffers of a known size, is to blame. */
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/uring.h"

enum {
    BLOCK = 4096
};

static int create(const char *path, int flags)
{
    return SYS(open(path, O_RDWR | O_CREAT | O_TRUNC | flags, 0600));
}

static void expect(struct io_uring *ring, int result)
{
    int actual = URING(next_cqe(ring).res);
    if (actual != result)
        errx(1, "a request gave %d, and not %d", actual, result);
}

/* Appends `count` blocks to each of `files` files. All but the first have a number added. */
static void appends(struct io_uring *ring, char **options)
{
    const char *path = text_option(options, "file", "");
    long count = number_option(options, "count", 100), files = number_option(options, "files", 1);
    int flags = switch_option(options, "direct", false) ? O_DIRECT : 0;
    char *block = page_aligned(BLOCK), *name;
    for (long number = 0; number < files; number++) {
        SYS(asprintf(&name, "%s%.0ld", path, number));
        int file = create(name, flags);
        for (long at = 0; at < count; at++) {
            struct io_uring_sqe *sqe = next_sqe(ring);
            io_uring_prep_write(sqe, file, block, BLOCK, at * BLOCK);
            io_uring_sqe_set_flags(sqe, switch_option(options, "async", false) ? IOSQE_ASYNC : 0);
            URING(io_uring_submit(ring));
            expect(ring, BLOCK);
        }
        SYS(close(file));
        free(name);
    }
}

/* Each call copies 1 GiB from `file`, between reads of one byte from `decoy`. */
static void copies(struct io_uring *ring, char **options)
{
    enum {
        BYTES = 16 << 20,
        READS = 64
    };
    char *contents = page_aligned(BYTES);
    int file = create(text_option(options, "file", ""), 0);
    int decoy = create(text_option(options, "decoy", ""), 0);
    SYS(write(file, contents, BYTES));
    SYS(write(decoy, contents, 1));
    for (long call = number_option(options, "count", 3); call; call--) {
        for (int i = 0; i < READS; i++) {
            io_uring_prep_read(next_sqe(ring), file, contents, BYTES, 0);
            io_uring_prep_read(next_sqe(ring), decoy, contents, 1, 0);
        }
        URING(io_uring_submit(ring));
        for (int i = 0; i < 2 * READS; i++)
            URING(next_cqe(ring).res);
    }
}

/* Syncs each line that it logs. With loop=0 it never waits for events, so it keeps nobody waiting.
 */
static void syncs(struct io_uring *ring, char **options)
{
    (void)ring;
    int file = create(text_option(options, "file", ""), O_APPEND), epoll = SYS(epoll_create1(0));
    for (long line = number_option(options, "count", 20); line; line--) {
        if (switch_option(options, "loop", true))
            SYS(epoll_wait(epoll, &(struct epoll_event){0}, 1, 0));
        SYS(write(file, "line\n", 5));
        SYS(fsync(file));
    }
}

static void receive_into_group(struct io_uring *ring, int socket, int group)
{
    struct io_uring_sqe *sqe = next_sqe(ring);
    io_uring_prep_recv_multishot(sqe, socket, NULL, 0, 0);
    io_uring_sqe_set_flags(sqe, IOSQE_BUFFER_SELECT);
    sqe->buf_group = group;
    URING(io_uring_submit(ring));
}

/* `count` times, `burst` messages wait for a ring of `entries` buffers. */
static void bursts(struct io_uring *ring, char **options)
{
    enum {
        BYTES = 64
    };
    int entries = number_option(options, "entries", 16), group = number_option(options, "group", 0);
    int mask = entries - 1, ends[2];
    char *memory = page_aligned(entries * BYTES);
    struct io_uring_buf_ring *buffers = page_aligned(entries * sizeof(struct io_uring_buf));
    struct io_uring_buf_reg registration = {
        .ring_addr = (uintptr_t)buffers, .ring_entries = entries, .bgid = group};
    URING(io_uring_register_buf_ring(ring, &registration, 0));
    for (int id = 0; id < entries; id++)
        io_uring_buf_ring_add(buffers, memory + id * BYTES, BYTES, id, mask, id);
    io_uring_buf_ring_advance(buffers, entries);
    SYS(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends));
    bool is_armed = false;
    for (long round = number_option(options, "count", 20); round; round--) {
        long left = number_option(options, "burst", 10);
        for (long message = 0; message < left; message++)
            SYS(write(ends[1], "x", 1));
        while (left) {
            if (!is_armed)
                receive_into_group(ring, ends[0], group);
            int taken = 0;
            for (is_armed = true; left && is_armed;) {
                struct io_uring_cqe cqe = next_cqe(ring);
                unsigned id = cqe.flags >> IORING_CQE_BUFFER_SHIFT;
                is_armed = cqe.flags & IORING_CQE_F_MORE;
                if (cqe.res == -ENOBUFS)
                    break;
                left -= URING(cqe.res);
                io_uring_buf_ring_add(buffers, memory + id * BYTES, BYTES, id, mask, taken++);
            }
            io_uring_buf_ring_advance(buffers, taken);
        }
    }
}

int main(int argc, char **argv)
{
    void (*const cases[])(struct io_uring *, char **) = {appends, copies, syncs, bursts};
    int chosen =
        argc > 1 ? position_in("appends|copies|syncs|bursts", argv[1], strlen(argv[1])) : -1;
    if (chosen < 0)
        errx(2, "usage: culprits appends|copies|syncs|bursts [KEY=VALUE...]");
    allow_options(argv + 2, argv[1],
                  "file|decoy|count|files|direct|async|loop|entries|group|burst");
    struct io_uring ring;
    URING(io_uring_queue_init(256, &ring, 0));
    cases[chosen](&ring, argv + 2);
}
