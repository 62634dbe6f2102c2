// What is kept for each measured thread. A task without our storage is not tracked.
#pragma once

#include "timing.h"

enum call_state {
    NO_CALL,
    CALL_AWAKE,
    CALL_HAS_SLEPT
};

// What the hot probes need. It fills two cache lines, and a switch needs only the first.
struct thread {
    __u64 owner;   // the task that has this slot; zero when the slot is free
    __u32 process; // a serial number, never reused; set last, when the rest is ready
    __u8 role;

    // The last switch, and the wakeup after it. The counts are the low bits of the task's own.
    __u8 reason;
    __u8 waker;
    __u8 iowait;
    __u64 off_cpu_since;
    __u32 switches;
    __u16 voluntary_switches;
    __u16 polled_in_flight;
    __u8 expects_waker : 1, has_switched : 1;
    __u8 watch; // zero if it has none; see watches.h
    __u8 is_running;

    __u8 in_syscall;
    __u32 ring_flags; // of the ring last submitted to or entered
    __u64 spinning_since;
    __u32 syscalls;

    // The event-loop call in progress.
    __u8 syscall_kind;
    __u8 in_call; // an enum call_state
    __u8 wants_events;
    __u8 short_read;    // names the descriptor, if its last read was short; see operations.h
    __u16 loop;         // zero until it has waited in one; see loops.h
    __u16 call_base;    // what `call_clock` was at its entry
    __u32 run_delay;    // the low half of the task's, when it last left its CPU
    __u64 call_edge_ns; // its entry; zero if it is not timed
    __u64 entered_ring; // zero until it is known
    struct sampler call_sampler;

    // The ring and the request of the last submission.
    __u64 ring_address;
    __u32 ring;
    __u16 ring_epoch; // the low half of the global one
    __u16 call_cpu;   // `cpu_clock` at the entry of the call in progress
    __u64 issuing;
};

_Static_assert(sizeof(struct thread) == 128, "thread slots must not share a cache line");

struct tracked_task {
    struct thread thread;   // while the thread has a slot, only its process and role are kept up
    struct usage accounted; // as far as it has been added to the ledger
    __u64 traced_cpu_ns;    // its CPU time at the last edge of a window or an interval
    __u64 io_calls;         // its I/O accounting, likewise
    __u64 disk_bytes;
    __u64 last_edge_ns;
    __u64 joined_pool_ns;
    __u64 exited_ns;
    __u32 tid; // a reaped task no longer has one
    __u32 claimed;
    __u32 slept[SLEEP_KINDS];
    __u8 was_renamed;
    __u8 is_counted_live;

    // Kept in the thread group's leader only.
    __u32 live_threads[ROLES];
    __u32 peak_threads[ROLES];
    __u8 were_sockets_walked;
};

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct tracked_task);
} tracked_tasks SEC(".maps");

// Reaching task storage takes a helper call, which costs more than the rest of a probe. So a thread
// keeps its state in the slot that its address leads to, unless another thread has that slot.
TABLE(struct thread, task_slots);

static __always_inline struct thread *thread_slot(struct task_struct *task)
{
    return SLOT(task_slots, ADDRESS(task) * HASH_FACTOR >> options.thread_slot_shift);
}

// Returns NULL if it is taken.
static __always_inline struct thread *claim_thread_slot(struct task_struct *task)
{
    struct thread *slot = thread_slot(task);

    if (__sync_val_compare_and_swap(&slot->owner, 0, ADDRESS(task)))
        return NULL;
    __builtin_memset(&slot->owner + 1, 0, sizeof(*slot) - sizeof(slot->owner));
    return slot;
}

static __always_inline void release_thread_slot(struct task_struct *task)
{
    struct thread *slot = thread_slot(task);

    if (slot->owner == ADDRESS(task)) {
        slot->process = 0;
        __sync_lock_test_and_set(&slot->owner, 0);
    }
}

static __always_inline struct tracked_task *tracked_task_of(struct task_struct *task)
{
    struct tracked_task *tracked =
        READ_ONLY(task)->bpf_storage ? bpf_task_storage_get(&tracked_tasks, task, NULL, 0) : NULL;

    return tracked && tracked->thread.process ? tracked : NULL;
}

// For a task that has storage, though it may be another tool's.
static __always_inline struct thread *find_thread(struct task_struct *task)
{
    struct thread *thread = thread_slot(task);

    if (RARELY(thread->owner != ADDRESS(task)) &&
        !(thread = bpf_task_storage_get(&tracked_tasks, task, NULL, 0)))
        return NULL;
    return thread->process && !read_mostly.stopped ? thread : NULL;
}

static __always_inline struct thread *thread_of(struct task_struct *task)
{
    return READ_ONLY(task)->bpf_storage ? find_thread(task) : NULL;
}

// The same without the cast, for a hot probe that has not branched yet.
static __always_inline struct thread *first_thread_of(struct task_struct *task)
{
    return task->bpf_storage ? find_thread(task) : NULL;
}

static __always_inline struct thread *thread_of_tracked(struct task_struct *task,
                                                        struct tracked_task *tracked)
{
    struct thread *slot = thread_slot(task);

    return slot->owner == ADDRESS(task) ? slot : &tracked->thread;
}

// For the probes that stay on between windows.
static __always_inline struct thread *thread_at_any_time(struct task_struct *task)
{
    struct tracked_task *tracked =
        read_mostly.stopped & STOPPED_FOR_GOOD ? NULL : tracked_task_of(task);

    return tracked ? thread_of_tracked(task, tracked) : NULL;
}

static __always_inline struct thread *current_thread(void)
{
    return thread_of(bpf_get_current_task_btf());
}

// A worker that is exiting looks like a poller, so prefer the role kept in struct thread.
static __always_inline enum role role_of(struct task_struct *task)
{
    if (!(task->flags & PF_IO_WORKER))
        return ROLE_APP;
    return READ_ONLY(task)->worker_private ? ROLE_WORKER : ROLE_SQPOLL;
}

// The task's id in our PID namespace, or zero if it is not visible there.
__noinline __u32 visible_id(__u64 task)
{
    __u64 pid = PEEK(struct task_struct, task, thread_pid);
    __u64 upid = pid + bpf_core_field_offset(struct pid, numbers) +
                 read_mostly.pid_level * bpf_core_type_size(struct upid);

    if (!pid || PEEK(struct pid, pid, level) < read_mostly.pid_level ||
        PEEK(struct upid, upid, ns) != read_mostly.pid_namespace)
        return 0;
    return PEEK(struct upid, upid, nr);
}
