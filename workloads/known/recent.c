/* Rings that use what recent kernels added. liburing 2.3 knows none of it. */
#include "known.h"

#define SETUP_CQE_MIXED (1U << 18)
#define SETUP_SQE_MIXED (1U << 19)
#define DEFERRED (IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN)

static void register_one(int ring_fd, unsigned opcode, void *argument)
{
    SYS(syscall(SYS_io_uring_register, ring_fd, opcode, argument, 1));
}

SCENARIO(resized, "", "A ring of 8 entries grows to 64. Needs Linux 6.13.")
{
    const unsigned resize_rings = 33;
    struct io_uring *ring = open_ring(8, 0, DEFERRED);
    begin();
    run_batches(ring, 3, prepare_nop);
    register_one(ring->ring_fd, resize_rings, &(struct io_uring_params){.sq_entries = 64});
    return 3;
}

SCENARIO(wide, "n=1000 queue=cq",
         "NOPs that each take two slots of the cq (Linux 6.18) or of the sq (6.19).")
{
    const unsigned batch = 16, nop128 = 63, wide_cqe = 1 << 5;
    bool in_sq = chosen("queue", "sq");
    struct io_uring *ring = open_ring(4 * batch, 0, in_sq ? SETUP_SQE_MIXED : SETUP_CQE_MIXED);
    long n = number("n") / batch * batch;
    begin();
    for (long done = 0; done < n; done += batch) {
        for (unsigned i = 0; i < batch; i++) {
            struct io_uring_sqe *sqe = next_sqe(ring);
            io_uring_prep_rw(in_sq ? nop128 : IORING_OP_NOP, sqe, -1, NULL, 0, 0);
            sqe->rw_flags = in_sq ? 0 : wide_cqe;
            if (in_sq)
                memset(next_sqe(ring), 0, sizeof(*sqe));
        }
        URING(io_uring_submit(ring));
        expect(io_uring_cq_ready(ring), in_sq ? batch : 2 * batch, "a batch's slots");
        expect(next_cqe(ring).res, 0, "a NOP");
        io_uring_cq_advance(ring, io_uring_cq_ready(ring));
    }
    return *truth("cqes") = n;
}

/* An area for recv_zc without a network device, into which the kernel copies. */
static void register_receive_area(struct io_uring *ring, size_t bytes)
{
    const unsigned zcrx_ifq = 32, without_device = 2, user_memory = 1;
    struct {
        uint64_t address, bytes, rest[4];
    } area = {.address = (uintptr_t)page_aligned(bytes), .bytes = bytes};
    struct {
        uint64_t address, bytes, flags, rest[5];
    } refill = {.address = (uintptr_t)page_aligned(BLOCK), .bytes = BLOCK, .flags = user_memory};
    struct {
        uint32_t interface, queue, refill_entries, flags;
        void *area, *refill;
        uint64_t rest[8];
    } queue = {.refill_entries = 8, .flags = without_device, .area = &area, .refill = &refill};
    register_one(ring->ring_fd, zcrx_ifq, &queue);
}

SCENARIO(recv_zc, "n=50",
         "recv_zc takes n messages of 100 bytes, and then the stream's end. The first is there "
         "before it is armed. Needs Linux 7.1.")
{
    const unsigned recv_zc = 58;
    static char data[100];
    struct io_uring *ring = open_ring(4, 0, DEFERRED | IORING_SETUP_CQE32);
    long n = number("n");
    int ends[2];
    open_channel("tcp", ends);
    register_receive_area(ring, (n + 1) * BLOCK);
    begin();
    for (long i = 0; i < n; i++) {
        SYS(send(ends[1], data, sizeof(data), 0));
        if (!i) {
            struct io_uring_sqe *sqe = next_sqe(ring);
            io_uring_prep_rw(recv_zc, sqe, ends[0], NULL, 0, 0);
            sqe->ioprio = IORING_RECV_MULTISHOT;
            submit(ring);
        }
        expect(reap(ring, 1).res, sizeof(data), "a message");
    }
    close(ends[1]);
    expect(reap(ring, 1).res, 0, "the end");
    return 2 * n;
}
