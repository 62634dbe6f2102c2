// Births and exits, and the walk that reads every measured task's own counters each interval.
#pragma once

#include "looks.h"
#include "rings.h"
#include "scheduler.h"
#include "targets.h"

COUNTER(forks, cpu, KEYS(enum role role : 8), VALUES(forks));

// Reading every ring's counts takes up to 0.1 ms, which a briefer thread is spared.
#define WORTH_A_VISIT_NS 20000000

enum scratch_user {
    SCRATCH_FOR_EXIT,
    SCRATCH_FOR_WALK,
    SCRATCH_USERS
};

// A process record is too big for the stack.
struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, SCRATCH_USERS);
    __type(key, __u32);
    __type(value, struct process_record);
} scratch SEC(".maps");

static __always_inline struct process_record *
describe_process(struct task_struct *task, struct tracked_task *leader, __u32 user)
{
    struct process_record *record = bpf_map_lookup_elem(&scratch, &user);

    if (!record)
        return NULL;
    task = READ_ONLY(task);
    record->kind = RECORD_PROCESS;
    record->process = leader->thread.process;
    record->started_ns = task->group_leader->start_boottime;
    record->pid = visible_id(ADDRESS(task->group_leader));
    record->ppid = visible_id(ADDRESS(task->real_parent->group_leader));
    record->exited = !task->signal->live.counter;
    record->is_barred = seccomp_bars_io_uring(task);
    bpf_probe_read_kernel(record->comm, sizeof(record->comm), task->group_leader->comm);
#pragma unroll
    for (int role = 0; role < ROLES; role++)
        record->peak_threads[role] =
            __sync_lock_test_and_set(&leader->peak_threads[role], leader->live_threads[role]);
    write_quota(ADDRESS(task), &record->quota);
    record->size =
        __builtin_offsetof(struct process_record, cgroup) + write_cgroup(ADDRESS(task), record);
    return record;
}

static __always_inline __u64 size_of_record(struct process_record *record)
{
    __u64 size = record->size;

    barrier_var(size);
    return size < sizeof(*record) ? size : sizeof(*record);
}

SEC("tp_btf/task_newtask")
int BPF_PROG(on_new_task, struct task_struct *task)
{
    struct tracked_task *leader = NULL;

    // An earlier task at this address still has its slot, if its last switch went untraced.
    release_thread_slot(task);
    // We can have other children, inherited or adopted. They must not be ended with the command.
    if (options.target == TARGET_COMMAND && task->pid == task->tgid &&
        bpf_get_current_pid_tgid() >> 32 == read_mostly.own_tgid)
        read_mostly.command_tgid = task->tgid;
    struct thread *parent =
        task->pid == task->tgid ? thread_at_any_time(bpf_get_current_task_btf()) : NULL;

    if (parent)
        COUNT_SHARED(forks, .process = parent->process, .role = parent->role, .forks = 1);
    if (task->pid == task->tgid ? is_target(task)
                                : !!(leader = tracked_task_of(task->group_leader)))
        track_task(task, leader);
    return 0;
}

// Only now does a worker differ from a poller. Starting to track it here instead would allocate
// under the runqueue's lock.
SEC("tp_btf/sched_wakeup_new")
int BPF_PROG(on_wakeup_new, struct task_struct *task)
{
    struct tracked_task *tracked = tracked_task_of(task),
                        *leader = tracked_task_of(task->group_leader);

    if (!tracked || !leader)
        return 0;
    struct thread *thread = thread_of_tracked(task, tracked);

    thread->role = tracked->thread.role = role_of(task);
    tracked->is_counted_live = true;
    thread->is_running = false;
    thread->expects_waker = true;
    count_live_thread(leader, thread->role, 1);
    COUNT_SHARED(scheduling, .process = thread->process, .role = thread->role,
                 .threads_started = 1);
    return note_waker(ctx, task);
}

SEC("tp_btf/sched_process_exec")
int BPF_PROG(on_exec, struct task_struct *task)
{
    struct tracked_task *tracked = tracked_task_of(task);

    if (!tracked) {
        if (options.target == TARGET_COMMAND && (__u32)task->tgid == read_mostly.command_tgid &&
            (__u32)task->real_parent->tgid == read_mostly.own_tgid)
            track_task(task, NULL);
        return 0;
    }
    // A refused io_uring_setup passes no rare tracepoint, and mostly comes as a program starts.
    if (is_between_windows() && (options.rings_are_restricted || is_under_seccomp(task)) &&
        !__sync_lock_test_and_set(&shared.wants_window, true))
        wake_collector();
    // Exec ends every other thread, and makes this one the leader if it was not.
    __builtin_memset(tracked->live_threads, 0, sizeof(tracked->live_threads));
    count_live_thread(tracked, ROLE_APP, 1);
    thread_of_tracked(task, tracked)->loop = 0;
    return 0;
}

// Apart from its caller, whose other calls leave no room on the stack for the record.
__noinline int send_rename(__u64 task, __u32 process, __u64 name)
{
    struct rename_record record = {RECORD_RENAME, sizeof(record), process};

    bpf_probe_read_kernel_str(record.comm, sizeof(record.comm), (void *)name);
    write_quota(task, &record.quota);
    send_record(&record, sizeof(record));
    return 0;
}

// The walk reads names before the collector reads counts. Without this record, what a process does
// just after an exec could be listed under its old name.
// Not inlined, since on 6.1 the stack has no room for this and leave_pool() at once.
static __noinline int rename_process(struct task_struct *task, const char *name)
{
    struct tracked_task *leader = tracked_task_of(task);

    if (!leader && options.target == TARGET_COMM && is_target_name(name)) {
        track_running(task);
        leader = tracked_task_of(task);
    }
    if (leader)
        send_rename(ADDRESS(task), leader->thread.process, ADDRESS(name));
    return 0;
}

SEC("tp_btf/task_rename")
int BPF_PROG(on_rename, struct task_struct *task, const char *name)
{
    note_rename(task);
    return task->pid == task->tgid ? rename_process(task, name) : 0;
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(on_exit, struct task_struct *task)
{
    struct tracked_task *leader = tracked_task_of(task->group_leader);

    if (!leader)
        return 0;
    struct tracked_task *tracked = tracked_task_of(task);

    if (tracked)
        tracked->exited_ns = bpf_ktime_get_ns();
    if (tracked && options.has_budget) {
        read_meters(task, tracked);
        if (task->io_uring && task->se.sum_exec_runtime > WORTH_A_VISIT_NS)
            visit_rings(tracked->thread.process);
    }
    // The last switch accounts for the teardown that follows.
    if (!options.track_switches || is_between_windows())
        account_exit(task);
    if (tracked && tracked->is_counted_live)
        count_live_thread(leader, tracked->thread.role, -1);
    if (task->signal->live.counter)
        return 0;
    struct process_record *record = describe_process(task, leader, SCRATCH_FOR_EXIT);

    if (record)
        send_record(record, size_of_record(record));
    return 0;
}

// The walk runs as uringtop itself, which tells it our PID namespace.
static __always_inline void learn_about_collector(void)
{
    struct task_struct *current = bpf_get_current_task_btf();

    read_mostly.registers_offset = ADDRESS(bpf_task_pt_regs(current)) - ADDRESS(current->stack);
    current = READ_ONLY(current);
    __u64 upid = ADDRESS(current->thread_pid) + bpf_core_field_offset(struct pid, numbers) +
                 current->thread_pid->level * bpf_core_type_size(struct upid);

    read_mostly.pid_level = current->thread_pid->level;
    read_mostly.own_tgid = current->tgid;
    read_mostly.sees_interrupts = preempt_count_is_readable(current);
    __sync_lock_test_and_set(&read_mostly.pid_namespace, PEEK(struct upid, upid, ns));
}

static __always_inline bool was_named(struct task_struct *task)
{
    if (options.target != TARGET_PIDS || !read_mostly.seeding)
        return false;
    __u32 id = visible_id(ADDRESS(task));
    __u32 *process_id = bpf_map_lookup_elem(&target_ids, &id);

    if (process_id)
        *process_id = visible_id(ADDRESS(task->group_leader));
    return process_id;
}

// Finds the targets that were there before us, and the threads of those that joined since.
SEC("iter/task")
int find_targets(struct bpf_iter__task *walk)
{
    struct task_struct *task = walk->task;

    if (!read_mostly.pid_namespace)
        learn_about_collector();
    if (!task || task->flags & PF_KTHREAD || !task->signal->live.counter)
        return 0;
    bool named = was_named(task);

    // After an exec, a dead thread can point to a leader that is freed. The kernel would follow it.
    if (tracked_task_of(task) || (task->pid != task->tgid && task->flags & PF_EXITING))
        return 0;
    struct tracked_task *leader = tracked_task_of(task->group_leader);

    if (!leader && (named || is_target(task->group_leader)))
        leader = track_task(task->group_leader, NULL);
    if (leader && task->pid != task->tgid)
        track_task(task, leader);
    return 0;
}

static __always_inline void write_thread(struct seq_file *out, struct task_struct *task,
                                         struct tracked_task *tracked)
{
    bool is_exiting = task->flags & PF_EXITING;
    struct thread_record record;

    // A zombie is walked again and again.
    if (is_exiting && task->se.sum_exec_runtime == tracked->accounted.cpu_ns)
        return;
    describe_thread(&record, task, tracked, is_exiting ? THREAD_EXITING : THREAD_ALIVE);
    bpf_seq_write(out, &record, sizeof(record));
}

// The collector reads in small pieces. A full buffer would make the kernel drop this program's
// output and run it again, with the counters already accounted for.
SEC("iter/task")
int walk_tasks(struct bpf_iter__task *walk)
{
    struct task_struct *task = walk->task;

    if (!task) {
        shared.jiffies = bpf_jiffies64();
        visit_rings(0);
        return 0;
    }
    if (options.has_budget && !walk->meta->seq_num)
        learn_clock_offset();
    struct tracked_task *tracked = tracked_task_of(task);

    if (!tracked)
        return 0;
    write_thread(walk->meta->seq, task, tracked);
    look_in_walk(task, thread_of_tracked(task, tracked));
    if (options.has_budget)
        read_meters(task, tracked);
    if (options.track_switches && !is_between_windows())
        account_time_off_cpu(task, thread_of_tracked(task, tracked));
    if (task->pid != task->tgid)
        return 0;
    struct process_record *record = describe_process(task, tracked, SCRATCH_FOR_WALK);

    if (record)
        bpf_seq_write(walk->meta->seq, record, size_of_record(record));
    return 0;
}
