// Thread records, from which the collector adds up `cpu`, `faults`, `pools` and `threads`. The walk
// writes one for every thread, and a thread sends one when it leaves its pool.
#pragma once

#include "sleeps.h"
#include "usage.h"

// A thread is born with its creator's name. One that changes it this early never was in that pool.
#define FIRST_NAMING_CPU_NS 10000000

static __always_inline bool runs_event_loop(struct thread *thread)
{
    return thread->call_sampler.events || thread->reason == REASON_URING_WAIT ||
           thread->reason == REASON_EPOLL_WAIT || thread->reason == REASON_AIO_WAIT;
}

// Takes the thread's usage since its last record.
static __always_inline void describe_thread(struct thread_record *record, struct task_struct *task,
                                            struct tracked_task *tracked, enum thread_state state)
{
    struct thread *thread = thread_of_tracked(task, tracked);

    *record = (struct thread_record){
        .kind = RECORD_THREAD,
        .size = sizeof(*record),
        .process = tracked->thread.process,
        .joined_ns = tracked->joined_pool_ns,
        .left_ns = tracked->exited_ns ?: bpf_ktime_get_ns(),
        .tid = tracked->tid = visible_id(ADDRESS(task)) ?: tracked->tid,
        .cpu = task_cpu(task),
        .role = tracked->thread.role,
        .state = state,
        .runs_event_loop = runs_event_loop(thread),
        .allowed_cpus = task->nr_cpus_allowed,
    };
    take_sleeps(record, tracked);
    take_usage(&record->usage, task, tracked, thread);
    bpf_probe_read_kernel(record->comm, sizeof(record->comm), task->comm);
}

// Not inlined, so that its record is not on the stack below the drill-down's deep calls.
static __noinline void leave_pool(struct task_struct *task, struct tracked_task *tracked,
                                  enum thread_state why)
{
    struct thread_record record;

    describe_thread(&record, task, tracked, why);
    tracked->joined_pool_ns = record.left_ns;
    // The other half of the buffer is kept for the records that nothing can stand in for.
    if (bpf_ringbuf_query(&records, BPF_RB_AVAIL_DATA) <
        bpf_ringbuf_query(&records, BPF_RB_RING_SIZE) / 2)
        send_record(&record, sizeof(record));
    else
        count_without_pool(&record.usage, record.process, record.role);
}

// Called while the task still has its old name.
static __always_inline void note_rename(struct task_struct *task)
{
    struct tracked_task *tracked = tracked_task_of(task);

    if (!tracked)
        return;
    if (tracked->was_renamed || task->se.sum_exec_runtime > FIRST_NAMING_CPU_NS)
        leave_pool(task, tracked, THREAD_RENAMED);
    tracked->was_renamed = true;
}
