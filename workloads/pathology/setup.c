/* Scenarios for the findings about a process that does not use the io_uring it asked for. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "pathology.h"

/* What a container runtime's default profile does, applied to this process alone. */
static void deny_own_setup(void)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_io_uring_setup, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {LENGTH(filter), filter};
    SYS(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    SYS(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program));
}

void uring_refused(const struct run *run)
{
    const unsigned unknown_flag = 1u << 31;
    struct io_uring refused;
    if (!run->near)
        deny_own_setup();
    if (io_uring_queue_init(8, &refused, run->near ? unknown_flag : 0) == 0)
        errx(1, "io_uring_setup was meant to fail");
    if (run->near) {
        run_nops(new_ring(8, 0), 1);
        return;
    }
    int epoll = SYS(epoll_create1(0));
    struct epoll_event event;
    REPEAT(run, 3)
    {
        SYS(epoll_wait(epoll, &event, 1, 1));
    }
}

void ring_churn(const struct run *run)
{
    struct io_uring ring;
    for (int turn = 0; turn < 60; turn++) {
        URING(io_uring_queue_init(8, &ring, 0));
        run_nops(&ring, 1);
        /* As a server with a ring for each of its threads does, this one keeps them all. */
        if (!run->near)
            io_uring_queue_exit(&ring);
    }
}

static void start_pollers_in_vain(void)
{
    struct io_uring ring;
    for (int turn = 0; turn < 60; turn++) {
        URING(io_uring_queue_init(8, &ring, IORING_SETUP_SQPOLL));
        io_uring_queue_exit(&ring);
    }
}

void ring_unused(const struct run *run)
{
    if (number_option(run->options, "pollers", 0))
        return start_pollers_in_vain();
    struct io_uring *ring = new_ring(8, 0);
    int file = scratch_file(run, 0);
    char *buffer = page_aligned(BLOCK);
    if (number_option(run->options, "closed", 0))
        io_uring_queue_exit(ring);
    sleep_us(number_option(run->options, "rest_ms", 0) * 1000);
    REPEAT(run, 5000)
    {
        SYS(pread(file, buffer, BLOCK, 0));
        if (run->near && turn % 100 == 0) {
            io_uring_prep_read(next_sqe(ring), file, buffer, BLOCK, 0);
            submit_and_reap(ring, 1);
        }
    }
}
