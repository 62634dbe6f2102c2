// Why a thread left its CPU.
#pragma once

#include "files.h"
#include "threads.h"

// The request that an iou-wrk thread is working on, or zero.
static __always_inline __u64 request_of_worker(struct task_struct *task)
{
    __u64 worker = ADDRESS(READ_ONLY(task)->worker_private);
    __u64 work = worker ? PEEK(struct io_worker, worker, cur_work) : 0;

    return work ? CONTAINER(struct io_kiocb, work, work) : 0;
}

static __always_inline enum reason reason_to_wait_on(__u64 file, bool uninterruptible)
{
    switch (kind_of_file_inline(file)) {
    case FILE_SOCKET:
        return uninterruptible ? REASON_LOCK : REASON_SOCKET;
    case FILE_PIPE:
    case FILE_ANON:
    case FILE_CHAR:
        return uninterruptible ? REASON_LOCK : REASON_PIPE;
    default:
        return uninterruptible ? REASON_LOCK : REASON_OTHER;
    }
}

static __always_inline enum reason why_kernel_thread_sleeps(struct task_struct *task,
                                                            struct thread *thread,
                                                            bool uninterruptible, bool iowait)
{
    if (iowait)
        return uninterruptible || thread->role == ROLE_WORKER ? REASON_DISK : REASON_HYBRID_SLEEP;
    __u64 request = request_of_worker(task);

    if (!request)
        return uninterruptible ? REASON_LOCK : REASON_IDLE;
    __u16 traits = options.op_traits[(__u8)PEEK(struct io_kiocb, request, opcode)];

    // Waiting for the journal is not marked as iowait, but it is the disk all the same.
    if (traits & OP_SYNCS)
        return REASON_DISK;
    return reason_to_wait_on(traits & OP_HAS_FILE ? PEEK(struct io_kiocb, request, file) : 0,
                             uninterruptible);
}

static __always_inline enum reason why_asleep(struct task_struct *task, struct thread *thread,
                                              __u32 state, bool iowait)
{
    bool uninterruptible = state & TASK_UNINTERRUPTIBLE;

    if (state & TASK_STOPPED_OR_TRACED)
        return REASON_SIGNAL;
    // PREEMPT_RT's spinlocks sleep.
    if (state & TASK_RTLOCK_WAIT)
        return REASON_LOCK;
    // These threads carry a copy of their creator's registers, which would mislead.
    if (thread->role != ROLE_APP)
        return why_kernel_thread_sleeps(task, thread, uninterruptible, iowait);

    struct pt_regs *regs = user_registers(task);
    int number = syscall_number(regs);

    if (number < 0)
        return task->flags & PF_EXITING ? REASON_OTHER : REASON_PAGE_FAULT;
    if (uninterruptible && iowait)
        return REASON_DISK;
    __u32 slot = syscall_slot(task, number);
    enum reason reason = options.syscall_reasons[slot];

    if (is_on_file(options.syscall_kinds[slot]))
        return reason_to_wait_on(file_at(task, FIRST_ARGUMENT(task, regs)), uninterruptible);
    if (uninterruptible && reason != REASON_DISK && reason != REASON_CHILD)
        return REASON_LOCK;
    // With a poller it is the poller that naps, and the application waits as usual.
    if (reason == REASON_URING_WAIT && thread->ring_flags & IORING_SETUP_HYBRID_IOPOLL &&
        !(thread->ring_flags & IORING_SETUP_SQPOLL))
        return REASON_HYBRID_SLEEP;
    return reason == REASON_YIELD ? REASON_OTHER : reason;
}

static __always_inline enum reason why_still_runnable(struct task_struct *task,
                                                      struct thread *thread)
{
    int number = syscall_number(user_registers(task));
    bool yields = options.syscall_reasons[syscall_slot(task, number)] == REASON_YIELD;
    // The registers still name the call when the thread is preempted on its way out of it.
    bool has_returned = options.track_syscalls && !thread->in_syscall;

    return yields && !has_returned && thread->role == ROLE_APP ? REASON_YIELD : REASON_PREEMPTED;
}

static __always_inline bool in_iowait(struct task_struct *task)
{
    return BPF_CORE_READ_BITFIELD(task, in_iowait);
}
