/*
 * NOPs at a steady rate. It starts at the first byte on standard input, or at its end, and prints
 * the rate that it reached.
 *
 *   n=N      how many
 *   rate=N   per second
 *   batch=N  per io_uring_enter
 */
#include <unistd.h>

#include "common/uring.h"

int main(int argc, char **argv)
{
    (void)argc;
    long n = number_option(argv + 1, "n", 200000), rate = number_option(argv + 1, "rate", 200000);
    long batch = number_option(argv + 1, "batch", 32);
    if (n < 1 || rate < 1 || batch < 1)
        errx(2, "n, rate and batch must be above zero");
    struct io_uring ring;
    char go;
    URING(io_uring_queue_init(batch, &ring, 0));
    SYS(read(STDIN_FILENO, &go, 1));

    uint64_t start = now_ns();
    for (long done = 0; done < n; done += batch) {
        long early_us = done * 1e6 / rate - (now_ns() - start) / 1e3;
        if (early_us > 0)
            sleep_us(early_us);
        if (batch > n - done)
            batch = n - done;
        for (long i = 0; i < batch; i++) {
            struct io_uring_sqe *sqe = next_sqe(&ring);
            io_uring_prep_nop(sqe);
            sqe->user_data = done + i;
        }
        URING(io_uring_submit(&ring));
        for (long i = 0; i < batch; i++)
            next_cqe(&ring);
    }
    printf("%.0f\n", n * 1e9 / (now_ns() - start));
    return 0;
}
