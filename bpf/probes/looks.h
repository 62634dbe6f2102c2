// At each tick of the sampler's clock, a look at the watched threads. It needs no hot probe, so
// under a budget it is what finds a stalled loop, and what knows a thread's past when a window
// opens.
#pragma once

#include "held.h"
#include "lib/loops.h"
#include "lib/poses.h"
#include "lib/reasons.h"

// Each CPU's tick takes the next few threads that are off their CPUs. With more watches than that
// the looks at each get rarer, and the tick gets no dearer.
#define LOOKS_PER_TICK 8
// Under the sampler's period, so that one CPU's ticks suffice.
#define SHORTEST_LOOK_GAP_NS 900000
// When the watches run out, a thread that has slept this long gives up its own.
#define IDLE_ENOUGH_NS 1000000000
// A thread that has run this many ticks with no change in its loop has its connections searched.
#define SUSPECT_AFTER_LOOKS 24
#define LOOK_GAP_NS 1100000
#define MAX_QUOTA_DEPTH 8
#define NAMED_LOOKS 8
#define LOOKS_OF_A_NAME 4

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u32);
} next_watch SEC(".maps");

__noinline int describe_loop(struct look *look, __u64 task)
{
    if (!look || !look->event_loop)
        return 0;
    if (is_loop_call(kind_of_syscall(look->pose.syscall)))
        look->pose.flags |= POSE_IS_IN_CALL | POSE_IS_ATTENDED;
    else if (has_sleepers(look->event_loop, look->call))
        look->pose.flags |= POSE_IS_ATTENDED;
    if (look->pose.flags & POSE_IS_IN_CALL && look->pose.state == STATE_ASLEEP)
        describe_wait(&look->pose, task, look->event_loop, look->call);
    return look->call == CALL_EPOLL ? mark_epoll(look, task) : mark_ring(look);
}

// `syscall` is that of a running thread. Another's is in its registers.
__noinline int describe_thread_now(struct look *look, __u32 index, __u32 state, __u32 syscall)
{
    struct watch *watch = watch_at(index);
    __u64 task = watch->task;

    if (!look)
        return 0;
    if (state != STATE_RUNNING && watch->role == ROLE_APP)
        syscall = syscall_at(task);
    if (is_loop_call(kind_of_syscall(syscall)))
        learn_loop(watch, kind_of_syscall(syscall));
    look->kind = WATCH_LOOK;
    look->watch = index;
    look->role = watch->role;
    look->call = watch->call;
    look->pid = watch->pid;
    look->tid = watch->tid;
    look->sleeps = PEEK(struct task_struct, task, nvcsw);
    look->event_loop = watch->loop;
    look->pose.site = state == STATE_RUNNING ? watch->site : call_site_of(task);
    look->pose.steps = watch->steps;
    look->pose.repeats = watch->repeats;
    look->pose.syscall = syscall;
    look->pose.state = state;
    look->pose.waker = NO_WAKER;
    if (state == STATE_ASLEEP)
        look->pose.reason = watch->role == ROLE_APP
                                ? reason_at(task, syscall, PEEK(struct task_struct, task, __state))
                                : REASON_IDLE;
    if (state == STATE_QUEUED)
        name_rival(&look->pose, running_beside(task));
    return describe_loop(look, task);
}

__noinline int send_look(__u32 index, __u32 state, __u32 syscall, __u64 now)
{
    struct watch *watch = watch_at(index);
    struct look look = {.ns = now};

    describe_thread_now(&look, index, state, syscall);
    __u32 switches = look.sleeps + PEEK(struct task_struct, watch->task, nivcsw);
    // What follows a mark of zero is the first work to come, and no turn of the loop.
    bool has_turned =
        (watch->mark && look.mark != watch->mark) || look.pose.flags & POSE_IS_ATTENDED;
    bool is_same = state == watch->state && switches == watch->switches &&
                   look.mark == watch->mark && look.pose.flags == watch->flags;

    watch->looked_ns = now;
    watch->mark = look.mark;
    watch->state = state;
    watch->flags = look.pose.flags;
    watch->switches = switches;
    watch->unchanged_looks = has_turned ? 0 : watch->unchanged_looks + (state == STATE_RUNNING);
    if (is_same && state == STATE_ASLEEP)
        return 0;
    if (watch->unchanged_looks == SUSPECT_AFTER_LOOKS && state == STATE_RUNNING &&
        look.event_loop && owes_a_reply(watch->task, 2 * SUSPECT_AFTER_LOOKS * LOOK_GAP_NS))
        look.pose.flags |= POSE_KEEPS_WAITING;
    watch->changed_ns = now;
    struct look *record = reserve_watch_record(sizeof(look));

    if (record) {
        *record = look;
        submit_watch_record(record);
    }
    return 0;
}

// Of the groups over the task, the one whose quota has throttled it most often.
__noinline __u64 tightest_group(__u64 task)
{
    __u64 group = PEEK(struct task_struct, task, sched_task_group), tightest = group;
    __u32 most = 0;

    for (int depth = 0; has_cpu_quotas() && group && depth < MAX_QUOTA_DEPTH; depth++) {
        __u32 throttled = PEEK(struct task_group, group, cfs_bandwidth.nr_throttled);

        if (throttled > most) {
            most = throttled;
            tightest = group;
        }
        group = PEEK(struct task_group, group, parent);
    }
    return tightest;
}

struct quota_walk {
    struct quota_name *record;
    __u64 node;
};

static long write_quota_name(__u32 depth, struct quota_walk *walk)
{
    struct quota_name *record = walk->record;
    __u64 name = PEEK(struct kernfs_node, walk->node, name), offset = record->length;

    walk->node = parent_node(walk->node);
    barrier_var(offset);
    if (!walk->node || offset >= CGROUP_BYTES)
        return 1;
    record->length += bpf_probe_read_kernel_str(record->names + offset, NAME_BYTES, (void *)name);
    return 0;
}

__noinline int tell_quota(__u32 index)
{
    struct watch *watch = watch_at(index);
    __u64 group = tightest_group(watch->task);
    struct quota_name *record =
        group == watch->quota ? NULL : reserve_watch_record(sizeof(*record));

    if (!record)
        return 0;
    __u64 cgroup = PEEK(struct task_group, group, css.cgroup);
    struct quota_walk walk = {record, PEEK(struct cgroup, cgroup, kn)};

    watch->quota = group;
    record->kind = WATCH_QUOTA;
    record->watch = index;
    record->length = 0;
    record->pid = watch->pid;
    record->tid = watch->tid;
    bpf_loop(MAX_CGROUP_DEPTH, write_quota_name, &walk, 0);
    submit_watch_record(record);
    return 0;
}

__noinline int look_from_afar(__u32 index, __u64 now)
{
    struct watch *watch = watch_at(index);
    __u64 task = watch->task, looked = watch->looked_ns;
    __u32 pid = watch->kernel_pid;

    if (!pid || (__s64)(now - looked) < SHORTEST_LOOK_GAP_NS)
        return 0;
    if (PEEK(struct task_struct, task, pid) != pid ||
        PEEK(struct task_struct, task, flags) & PF_EXITING ||
        (are_watches_full() && watch->state == STATE_ASLEEP &&
         excess(now, watch->changed_ns) > IDLE_ENOUGH_NS)) {
        release_watch(watch);
        return 0;
    }
    // One that runs is left to its own CPU's tick.
    if (PEEK(struct task_struct, task, on_cpu) ||
        __sync_val_compare_and_swap(&watch->looked_ns, looked, now) != looked)
        return 0;
    enum run_state state = PEEK(struct task_struct, task, __state) ? STATE_ASLEEP
                           : is_throttled(task)                    ? STATE_THROTTLED
                                                                   : STATE_QUEUED;

    if (has_cpu_quotas() && state == STATE_THROTTLED && watch->state != state)
        tell_quota(index);
    return send_look(index, state, NO_SYSCALL, now);
}

struct round_of_looks {
    __u64 now;
    __u32 first, highest;
};

static long look_at_next(__u32 step, struct round_of_looks *round)
{
    look_from_afar((round->first + step) % round->highest + 1, round->now);
    return 0;
}

// At every tick, on whichever CPU and whatever it runs.
static __always_inline void look_around(void)
{
    __u32 zero = 0, highest = watching.highest;
    __u32 *next = bpf_map_lookup_elem(&next_watch, &zero);

    if (!next || !highest || read_mostly.stopped & STOPPED_FOR_GOOD)
        return;
    struct round_of_looks round = {bpf_ktime_get_ns(), *next, highest};

    *next = (*next + LOOKS_PER_TICK) % highest;
    bpf_loop(highest < LOOKS_PER_TICK ? highest : LOOKS_PER_TICK, look_at_next, &round, 0);
}

// At a tick that finds a measured thread running.
static __always_inline void look_at_current(struct task_struct *task, struct thread *thread,
                                            bool in_kernel)
{
    __u32 syscall = in_kernel && thread->role == ROLE_APP ? syscall_at(ADDRESS(task)) : NO_SYSCALL;

    notice_loop(thread, ADDRESS(task), syscall);
    struct watch *watch = watch_of(ADDRESS(task), thread);

    if (!watch)
        return;
    __u8 unchanged = watch->unchanged_looks;
    bool is_traced_server = watch->steps && !read_mostly.stopped;

    // A name costs a copy of the stack, so a long run keeps one for a few looks.
    if (unchanged <= NAMED_LOOKS || unchanged % LOOKS_OF_A_NAME == 0) {
        watch->site = call_site_of(ADDRESS(task));
        if (unchanged > 1 || is_traced_server)
            name_site(watch->site);
    }
    send_look(thread->watch, STATE_RUNNING, syscall, bpf_ktime_get_ns());
}

// The hot probes know of loops whose calls are too brief for the sampler to meet.
static __always_inline void adopt_loop(struct task_struct *task, struct thread *thread)
{
    struct event_loop *loop = loop_of(thread);
    bool is_loop = loop && loop->call != CALL_AIO && loop->turns >= TURNS_OF_A_LOOP;
    struct watch *watch = is_loop ? ensure_watch(ADDRESS(task), thread) : NULL;

    if (watch && !watch->loop) {
        watch->call = loop->call;
        watch->loop = loop->address;
    }
}

// For each measured thread, in the walk at the end of an interval.
static __always_inline void look_in_walk(struct task_struct *task, struct thread *thread)
{
    adopt_loop(task, thread);
    if (task->on_cpu)
        return;
    notice_loop(thread, ADDRESS(task), syscall_at(ADDRESS(task)));
    __u64 request = options.has_budget && thread->role == ROLE_WORKER ? request_of_worker(task) : 0;

    // A worker that sleeps in a request has held it at least since it last ran.
    if (request && task->__state)
        tell_held_request(request, PATH_WORKER, time_since_it_ran(ADDRESS(task)));
}
