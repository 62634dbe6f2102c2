/* Both ends of a connection in one thread, so that nothing but the exchange itself takes time. */
#include <arpa/inet.h>
#include <time.h>
#include <unistd.h>

#include "common/uring.h"

#ifndef IORING_FEAT_RECVSEND_BUNDLE
#define IORING_FEAT_RECVSEND_BUNDLE (1U << 14)
#define IORING_RECVSEND_BUNDLE (1U << 4)
#endif

enum {
    MESSAGE_BYTES = 32,
    /* A request fills two, which a bundle takes at once. */
    BUFFER_BYTES = MESSAGE_BYTES / 2,
    BUFFERS = 8
};

static char message[MESSAGE_BYTES];

static void put(int fd)
{
    if (send(fd, message, sizeof(message), 0) != sizeof(message))
        err(1, "send");
}

static void take(int fd)
{
    if (recv(fd, message, sizeof(message), MSG_WAITALL) != sizeof(message))
        err(1, "recv");
}

static void with_syscalls(int listener, int client, long count)
{
    int server = accept(listener, NULL, NULL);
    for (long i = 0; i < count; i++) {
        put(client);
        take(server);
        put(server);
        take(client);
    }
}

static int complete(struct io_uring *ring, const char *what)
{
    URING(io_uring_submit(ring));
    int result = next_cqe(ring).res;
    check_negative(result, what);
    return result;
}

/* The connection never has a descriptor, and its receives are bundles if the kernel has them. */
static void with_direct_files(int listener, int client, long count)
{
    static char buffers[BUFFERS][BUFFER_BYTES];
    static struct io_uring_buf entries[BUFFERS] __attribute__((aligned(65536)));
    struct io_uring_buf_ring *group = (struct io_uring_buf_ring *)entries;
    struct io_uring_buf_reg wanted = {.ring_addr = (unsigned long)group, .ring_entries = BUFFERS};
    struct io_uring ring;
    URING(io_uring_queue_init(8, &ring, 0));
    URING(io_uring_register_files_sparse(&ring, 1));
    URING(io_uring_register_buf_ring(&ring, &wanted, 0));
    io_uring_prep_accept_direct(next_sqe(&ring), listener, NULL, NULL, 0, 0);
    complete(&ring, "accept");
    for (long i = 0; i < count; i++) {
        for (int half = 0; half < 2; half++) {
            int id = (int)(2 * i + half) % BUFFERS;
            io_uring_buf_ring_add(group, buffers[id], BUFFER_BYTES, id, BUFFERS - 1, half);
        }
        io_uring_buf_ring_advance(group, 2);
        put(client);
        for (int left = MESSAGE_BYTES; left > 0; left -= complete(&ring, "recv")) {
            struct io_uring_sqe *sqe = next_sqe(&ring);
            io_uring_prep_recv(sqe, 0, NULL, 0, 0);
            sqe->flags = IOSQE_FIXED_FILE | IOSQE_BUFFER_SELECT;
            sqe->buf_group = 0;
            sqe->ioprio = ring.features & IORING_FEAT_RECVSEND_BUNDLE ? IORING_RECVSEND_BUNDLE : 0;
        }
        struct io_uring_sqe *sqe = next_sqe(&ring);
        io_uring_prep_send(sqe, 0, message, sizeof(message), 0);
        sqe->flags = IOSQE_FIXED_FILE;
        complete(&ring, "send");
        take(client);
    }
}

int main(int argc, char **argv)
{
    long count = argc == 3 ? atol(argv[2]) : 0;
    bool is_direct = count > 0 && !strcmp(argv[1], "direct");
    if (count <= 0 || !(is_direct || !strcmp(argv[1], "syscalls")))
        errx(2, "usage: exchange syscalls|direct COUNT\nPrints the CPU time of each, in ns.");
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t length = sizeof(address);
    int listener = socket(AF_INET, SOCK_STREAM, 0), client = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, (struct sockaddr *)&address, length) || listen(listener, 1) ||
        getsockname(listener, (struct sockaddr *)&address, &length) ||
        connect(client, (struct sockaddr *)&address, length))
        err(1, "connecting over loopback");
    clock_t start = clock();
    (is_direct ? with_direct_files : with_syscalls)(listener, client, count);
    printf("%.0f\n", (double)(clock() - start) * 1e9 / CLOCKS_PER_SEC / (double)count);
    return 0;
}
