// Which processes are measured, and how one starts to be.
#pragma once

#include "lib/budget.h"
#include "lib/cgroups.h"
#include "lib/reasons.h"
#include "lib/usage.h"

// From each id given with -p to its process's id, which the first walks fill in.
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u32);
} target_ids SEC(".maps");

static __always_inline bool is_target_name(const void *name)
{
    __u64 words[2] = {};
    const volatile __u64 *wanted = (const volatile __u64 *)options.comm;

    bpf_probe_read_kernel_str(words, sizeof(words), name);
    return words[0] == wanted[0] && words[1] == wanted[1];
}

static __always_inline bool is_target(struct task_struct *leader)
{
    if (options.target == TARGET_HOST)
        return true;
    if (options.follow_children && tracked_task_of(leader->real_parent->group_leader))
        return true;
    if (options.target == TARGET_COMM)
        return is_target_name(leader->comm);
    return options.target == TARGET_CGROUP && in_target_cgroup(ADDRESS(leader));
}

static __always_inline void count_live_thread(struct tracked_task *leader, __u32 role, int change)
{
    if (role >= ROLES)
        return;
    __u32 live = __sync_fetch_and_add(&leader->live_threads[role], change) + change;

    for (int attempt = 0; attempt < 2; attempt++) {
        __u32 peak = leader->peak_threads[role];

        if ((int)live <= (int)peak ||
            __sync_val_compare_and_swap(&leader->peak_threads[role], peak, live) == peak)
            break;
    }
}

static __always_inline void begin_thread(struct thread *thread, struct task_struct *task,
                                         __u32 process)
{
    thread->role = role_of(task);
    thread->reason = REASON_OTHER;
    thread->waker = NO_WAKER;
    thread->is_running = task->on_cpu;
    thread->voluntary_switches = task->nvcsw;
    __sync_lock_test_and_set(&thread->process, process);
}

// Starts measuring a thread from now on. Without a `leader` it is the leader of a new process.
static __always_inline struct tracked_task *track_task(struct task_struct *task,
                                                       struct tracked_task *leader)
{
    if (!read_mostly.pid_namespace || task->flags & PF_KTHREAD || !visible_id(ADDRESS(task)))
        return NULL;
    struct tracked_task *tracked =
        bpf_task_storage_get(&tracked_tasks, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
    bool is_exiting = task->flags & PF_EXITING;

    if (!tracked) {
        if (!is_exiting)
            lose(LOST_THREADS, 1);
        return NULL;
    }
    if (__sync_val_compare_and_swap(&tracked->claimed, 0, 1))
        return NULL;
    tracked->thread.role = role_of(task);
    tracked->accounted = usage_of(task);
    reset_meters(task, tracked);
    tracked->last_edge_ns = tracked->joined_pool_ns = bpf_ktime_get_ns();
    tracked->tid = visible_id(ADDRESS(task));
    tracked->is_counted_live = !is_exiting && !(task->__state & TASK_NEW);
    if (tracked->is_counted_live)
        count_live_thread(leader ?: tracked, tracked->thread.role, 1);
    __sync_fetch_and_add(&shared.tasks_tracked, 1);
    // The top bit of a tag is the collector's.
    __u32 process = leader ? leader->thread.process
                           : __sync_fetch_and_add(&shared.last_process, 1) % 0x7fffffff + 1;

    release_thread_slot(task);
    struct thread *slot = is_exiting ? NULL : claim_thread_slot(task);

    if (slot)
        begin_thread(slot, task, process);
    begin_thread(&tracked->thread, task, process);
    return tracked;
}

// Tracks a process that has just become a target. Its other threads follow at the next walk.
static __always_inline void track_running(struct task_struct *task)
{
    struct task_struct *leader = task->group_leader;

    if (!tracked_task_of(leader) && track_task(leader, NULL) &&
        READ_ONLY(leader)->signal->live.counter > 1)
        wake_collector();
}

SEC("tp_btf/cgroup_attach_task")
int BPF_PROG(on_cgroup_move, struct cgroup *cgroup, const char *path, struct task_struct *task)
{
    if (in_target_cgroup(ADDRESS(task)))
        track_running(task);
    return 0;
}

// Follows the target's path when its directories are made anew, as when systemd restarts a service.
// No task can enter the cgroup before this has run.
SEC("tp_btf/cgroup_mkdir")
int BPF_PROG(on_new_cgroup, struct cgroup *cgroup)
{
    __u64 node = ADDRESS(cgroup->kn), parent = parent_node(node);
    __u64 parent_id = PEEK(struct kernfs_node, parent, id), name[NAME_BYTES / sizeof(__u64)] = {};

    if (!parent_id || cgroup->root->hierarchy_id != options.cgroup_hierarchy)
        return 0;
    bpf_probe_read_kernel_str(name, sizeof(name), (void *)PEEK(struct kernfs_node, node, name));
    for (int up = 0; up < MAX_CGROUP_DEPTH - 1; up++) {
        if (target_cgroup[up + 1].id != parent_id)
            continue;
        __u64 difference = 0;

        for (unsigned word = 0; word < sizeof(name) / sizeof(*name); word++)
            difference |= name[word] ^ ((__u64 *)target_cgroup[up].name)[word];
        if (!difference)
            target_cgroup[up].id = PEEK(struct kernfs_node, node, id);
        break;
    }
    return 0;
}
