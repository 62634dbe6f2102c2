// Who woke each thread.
#pragma once

#include "lib/hooks.h"
#include "lib/stays.h"

// PREEMPT_RT and `threadirqs` run interrupt handlers in these kernel threads.
static __always_inline bool is_irq_thread(struct task_struct *task)
{
    return task->comm[0] == 'i' && task->comm[1] == 'r' && task->comm[2] == 'q' &&
           task->comm[3] == '/';
}

static __always_inline enum waker who_wakes(struct task_struct *task)
{
    struct task_struct *current = bpf_get_current_task_btf();
    __u32 count = preempt_count(current);

    if (count & options.hardirq_mask)
        return WAKER_IRQ;
    if (softirq_count(current, count) & SOFTIRQ_OFFSET)
        return WAKER_SOFTIRQ;
    if (current->flags & PF_KTHREAD)
        return is_irq_thread(current) ? WAKER_IRQ : WAKER_KTHREAD;
    if (current->tgid != task->tgid)
        return WAKER_PROCESS;
    if (!(current->flags & PF_IO_WORKER))
        return WAKER_APP;
    struct thread *waker = thread_of(current);

    return (waker ? waker->role : role_of(current)) == ROLE_WORKER ? WAKER_WORKER : WAKER_SQPOLL;
}

// The waker is only noted here. The count is made when the thread gets the CPU, which leaves out
// threads that never left it and keeps the counters on one CPU.
static __always_inline int note_waker(void *context, struct task_struct *task)
{
    struct thread *thread = first_thread_of(task);

    if (thread) {
        thread->waker = who_wakes(task);
        note_stay_waker(task, thread);
        if (options.drilling)
            drill_waking(context, task, thread);
    } else if (options.storage_can_be_busy && task->bpf_storage) {
        __u32 *deferred = deferred_waker_of(task->pid);

        if (deferred)
            *deferred = task->pid << 8 | who_wakes(task);
    }
    return 0;
}

SEC("tp_btf/sched_waking")
int BPF_PROG(on_waking, struct task_struct *task)
{
    return note_waker(ctx, task);
}
