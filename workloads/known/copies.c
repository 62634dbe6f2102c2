/* Work that looks different to the kernel than it is: copies, commands and framed messages. */
#include <sys/eventfd.h>
#include <sys/sendfile.h>

#include "known.h"

static char data[BLOCK];

static int complete_one(struct io_uring *ring)
{
    submit(ring);
    return reap(ring, 1).res;
}

SCENARIO(copies, "n=50 model=read",
         "A block goes from one file to another, by read (and write), sendfile, range "
         "(copy_file_range), splice or uring (splices).")
{
    int from = SYS(memfd_create("from", 0)), to = SYS(memfd_create("to", 0)), pipe[2];
    struct io_uring *ring = open_ring(1, 0, 0);
    open_channel("pipe", pipe);
    SYS(ftruncate(from, BLOCK));
    begin();
    for (long i = number("n"), copied; i > 0; i--) {
        loff_t offset = 0;
        if (chosen("model", "sendfile")) {
            copied = sendfile(to, from, &offset, BLOCK);
        } else if (chosen("model", "range")) {
            copied = copy_file_range(from, &offset, to, NULL, BLOCK, 0);
        } else if (chosen("model", "splice")) {
            SYS(splice(from, &offset, pipe[1], NULL, BLOCK, 0));
            copied = splice(pipe[0], NULL, to, NULL, BLOCK, 0);
        } else if (chosen("model", "uring")) {
            io_uring_prep_splice(next_sqe(ring), from, 0, pipe[1], -1, BLOCK, 0);
            URING(complete_one(ring));
            io_uring_prep_splice(next_sqe(ring), pipe[0], -1, to, -1, BLOCK, 0);
            copied = complete_one(ring);
        } else {
            copied = write(to, data, SYS(pread(from, data, BLOCK, 0)));
        }
        expect(copied, BLOCK, "a copy");
    }
    return 2 * number("n");
}

static void ask_for_unread_bytes(struct io_uring *ring, int socket, unsigned command, int flags)
{
    struct io_uring_sqe *sqe = next_sqe(ring);
    io_uring_prep_rw(IORING_OP_URING_CMD, sqe, socket, NULL, 0, 0);
    sqe->cmd_op = command;
    sqe->flags = flags;
}

SCENARIO(commands, "n=20",
         "No operations: a command to a socket, with its CQE, without, and failing; and a write to "
         "an eventfd without its CQE. Needs Linux 6.7.")
{
    const unsigned unread_bytes = 0, unknown = 1000;
    static uint64_t one = 1;
    int ends[2], event = SYS(eventfd(0, 0));
    struct io_uring *ring = open_ring(4, 0, 0);
    open_channel("tcp", ends);
    begin();
    for (long i = number("n"); i > 0; i--) {
        struct io_uring_sqe *sqe = next_sqe(ring);
        io_uring_prep_write(sqe, event, &one, sizeof(one), 0);
        sqe->flags = IOSQE_CQE_SKIP_SUCCESS;
        ask_for_unread_bytes(ring, ends[0], unread_bytes, IOSQE_CQE_SKIP_SUCCESS);
        ask_for_unread_bytes(ring, ends[0], unread_bytes, 0);
        expect(complete_one(ring), 0, "a command");
        ask_for_unread_bytes(ring, ends[0], unknown, IOSQE_CQE_SKIP_SUCCESS);
        expect(complete_one(ring), -EOPNOTSUPP, "an unknown command");
    }
    return 0;
}

SCENARIO(framed, "n=50 early=0",
         "A multishot recvmsg takes n messages of 100 bytes from TCP, and then the stream's end. "
         "The first is there before it is armed. With early=1 it is armed during the set-up.")
{
    enum {
        NAME = 32,
        CONTROL = 64,
        HEADER = sizeof(struct io_uring_recvmsg_out) + NAME + CONTROL,
        ROOM = 256
    };
    struct msghdr shape = {.msg_namelen = NAME, .msg_controllen = CONTROL};
    struct io_uring *ring = open_ring(2, 0, 0);
    long n = number("n"), early = number("early");
    int ends[2];
    open_channel("tcp", ends);
    if (!early)
        begin();
    io_uring_prep_provide_buffers(next_sqe(ring), malloc((n + 2) * ROOM), ROOM, n + 2, 0, 0);
    submit(ring);
    early ? next_cqe(ring) : reap(ring, 1);
    if (!early)
        SYS(send(ends[1], data, 100, 0));
    struct io_uring_sqe *sqe = next_sqe(ring);
    io_uring_prep_recvmsg_multishot(sqe, ends[0], &shape, 0);
    sqe->flags = IOSQE_BUFFER_SELECT;
    sqe->buf_group = 0;
    submit(ring);
    if (early)
        begin();
    for (long i = 0; i < n; i++) {
        if (i || early)
            SYS(send(ends[1], data, 100, 0));
        expect(reap(ring, 1).res, HEADER + 100, "a message");
    }
    close(ends[1]);
    expect(reap(ring, 1).res, HEADER, "the end");
    return 2 * n;
}
