// Stacks, each stored once and counted in the kernel.
#pragma once

#include "whole_stacks.h"

// The collector sizes these tables only when it takes stacks.

// By a 64-bit hash. The kernel's own stack map gives up on a stack whose bucket is taken.
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1);
    __type(key, __u64);
    __type(value, struct stack);
} stacks SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1);
    __type(key, struct stack_key);
    __type(value, struct stack_weight);
} stack_weights SEC(".maps");

struct sleeper {
    __u64 since_ns; // zero while on the CPU
    __u64 runtime_ns;
    struct stack_key key;
};

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1);
    __type(key, __u64);
    __type(value, struct sleeper);
} sleepers SEC(".maps");

// A stack is too big for the BPF stack. There is room for one on each CPU, and one for the walk,
// which probes can interrupt. The probes of one mode cannot interrupt each other.
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct stack);
} stack_scratch SEC(".maps");

#define WALK_SCRATCH 0

static __always_inline bool takes_stacks(void)
{
    return drill.mode > DRILL_TRACE;
}

struct frame_walk {
    struct stack *stack;
    __u64 mm;
    __u64 hash;
};

// Code without frame pointers sends the kernel's walk on into data. The stack ends there.
static long place_frame(__u64 index, struct frame_walk *walk)
{
    struct stack *stack = walk->stack;

    if (index >= MAX_FRAMES)
        return 1;
    __u64 address = stack->frames[index], place = place_in_file(walk->mm, address, stack->pid);

    if (!place && index)
        return 1;
    stack->frames[index] = place ?: address & ~IN_FILE;
    stack->depth++;
    walk->hash = mix(walk->hash, address);
    return 0;
}

// Returns the id of the stack in the scratch. `owner` is the task of a user stack, or zero.
__noinline __u64 store_stack(__u32 scratch, long bytes, __u64 owner)
{
    struct stack *stack = takes_stacks() ? bpf_map_lookup_elem(&stack_scratch, &scratch) : NULL;

    if (!stack || bytes <= 0)
        return bytes ? LOST_STACK : NO_STACK;
    // The same address is other code in another process, or after an exec.
    __u64 mm = PEEK(struct task_struct, owner, mm), depth = bytes / (__u64)sizeof(__u64);
    struct frame_walk walk = {stack, mm, mix(mm, PEEK(struct task_struct, owner, tgid))};
    __u64 id = walk.hash;

    for (__u64 index = 0; index < MAX_FRAMES && index < depth; index++)
        id = mix(id, stack->frames[index]);
    if (bpf_map_lookup_elem(&stacks, &id))
        return id;
    stack->depth = owner ? 0 : depth;
    if (owner) {
        stack->pid = visible_id(PEEK(struct task_struct, owner, group_leader));
        bpf_loop(depth, place_frame, &walk, 0);
        id = walk.hash;
        if (bpf_map_lookup_elem(&stacks, &id))
            return id;
    }
    bpf_map_update_elem(&stacks, &id, stack, BPF_NOEXIST);
    return bpf_map_lookup_elem(&stacks, &id) ? id : LOST_STACK;
}

static __noinline void take_stacks(void *context, struct stack_key *key, bool with_user)
{
    struct task_struct *current = bpf_get_current_task_btf();
    __u32 scratch = bpf_get_smp_processor_id() + 1;
    struct stack *stack = bpf_map_lookup_elem(&stack_scratch, &scratch);

    if (!stack)
        return;
    long bytes = bpf_get_stack(context, stack->frames, sizeof(stack->frames), 0);

    key->kernel = store_stack(scratch, bytes, 0);
    key->user = key->look = NO_STACK;
    if (!with_user || !has_user_stack(current))
        return;
    bytes = bpf_get_stack(context, stack->frames, sizeof(stack->frames), BPF_F_USER_STACK);
    key->user = store_stack(scratch, bytes, ADDRESS(current));
    if (drill.most_looks && drill.mode != DRILL_SAMPLES)
        key->look = look_sent(key->user);
}

static __noinline void weigh(struct stack_key *key, __u64 count, __u64 ns)
{
    struct stack_weight *weight = bpf_map_lookup_elem(&stack_weights, key);

    if (!weight) {
        bpf_map_update_elem(&stack_weights, key, &(struct stack_weight){}, BPF_NOEXIST);
        weight = bpf_map_lookup_elem(&stack_weights, key);
    }
    if (!weight) {
        __sync_fetch_and_add(&drilled.uncounted, count);
        return;
    }
    __sync_fetch_and_add(&weight->count, count);
    __sync_fetch_and_add(&weight->ns, ns);
}

static __always_inline void name_thread(struct stack_key *key, struct task_struct *task,
                                        struct thread *thread, __u32 cause)
{
    copy_comm(key->comm, task->group_leader);
    key->role = thread->role;
    key->cause = cause;
    if (drill.by_thread) {
        copy_comm(key->thread_comm, task);
        key->tid = visible_id(ADDRESS(task));
    }
}

static __noinline void take_and_weigh(void *context, struct thread *thread, __u32 cause,
                                      __u32 detail)
{
    struct task_struct *current = bpf_get_current_task_btf();
    struct stack_key key = {.detail = detail};

    if (is_collector(current))
        return;
    name_thread(&key, current, thread, cause);
    take_stacks(context, &key, true);
    if (drill.most_looks && drill.mode == DRILL_SAMPLES && key.user && send_running_stack(&key))
        return;
    weigh(&key, 1, 0);
}

// Counts one punt, fault or sample of the current thread.
static __always_inline void count_stack(void *context, struct thread *thread, __u32 cause,
                                        __u32 detail)
{
    announce_code();
    take_and_weigh(context, thread, cause, detail);
}

static __always_inline int count_fault(void *context, bool major)
{
    struct thread *thread = current_thread();

    if (thread && drills(DRILL_FAULTS))
        count_stack(context, thread, major, 0);
    return 0;
}

// Software perf events, because arm64 has no tracepoint for faults.
SEC("perf_event")
int on_minor_fault(void *context)
{
    return count_fault(context, false);
}

SEC("perf_event")
int on_major_fault(void *context)
{
    return count_fault(context, true);
}

// Sleeps, and the wakers that end them

static __noinline struct sleeper *sleeper_of(struct task_struct *task)
{
    return entry_of(&sleepers, task, &(struct sleeper){});
}

static __always_inline bool keeps_reason(struct thread *thread)
{
    return drill.causes >> thread->reason & 1;
}

static __noinline void stacks_waking(void *context, struct task_struct *task, __u32 waker)
{
    struct sleeper *sleeper = sleeper_of(task);

    if (!sleeper)
        return;
    // An interrupt has nothing to do with the thread that it lands on.
    take_stacks(context, &sleeper->key, waker != WAKER_IRQ);
    sleeper->key.detail = waker;
    if (waker == WAKER_PROCESS || waker == WAKER_KTHREAD)
        copy_comm(sleeper->key.waker_comm, bpf_get_current_task_btf()->group_leader);
    else
        __builtin_memset(sleeper->key.waker_comm, 0, sizeof(sleeper->key.waker_comm));
}

// Adds a finished stretch off the CPU to the stack at which it began, or to the one that ended it.
static __always_inline void end_sleep(struct sleeper *sleeper, __u64 ns)
{
    struct stack_key *key = &sleeper->key;
    bool is_kept = drill.causes >> key->cause & 1;

    if (drill.mode == DRILL_SLEEPS) {
        if (is_kept && ns)
            weigh(key, 0, ns);
    } else if (key->cause > REASON_YIELD && key->kernel != NO_STACK) {
        if (is_kept)
            weigh(key, 1, ns);
        key->kernel = key->user = key->look = NO_STACK;
    }
}

static __noinline void stacks_switch_out(void *context, struct task_struct *task,
                                         struct thread *thread, bool dead)
{
    struct sleeper *sleeper = sleeper_of(task);

    if (!sleeper)
        return;
    __u64 now = bpf_ktime_get_ns(), unended = sleeper->since_ns;

    if (RARELY(unended))
        end_sleep(sleeper, estimate_switch_in(task, unended, sleeper->runtime_ns, now) - unended);
    sleeper->since_ns = now;
    sleeper->runtime_ns = task->se.sum_exec_runtime;
    name_thread(&sleeper->key, task, thread, thread->reason);
    if (drill.mode == DRILL_SLEEPS && keeps_reason(thread)) {
        take_stacks(context, &sleeper->key, true);
        weigh(&sleeper->key, 1, 0);
    }
    if (dead)
        forget_entry(&sleepers, task);
}

static __noinline void stacks_switch_in(struct task_struct *task, struct thread *thread,
                                        __u32 waker)
{
    struct sleeper *sleeper = sleeper_of(task);

    if (!sleeper)
        return;
    __u64 since = __sync_lock_test_and_set(&sleeper->since_ns, 0);

    if (drill.mode == DRILL_WAKERS) {
        if (waker == NO_WAKER)
            return;
        name_thread(&sleeper->key, task, thread, thread->reason);
        // The ledger can learn of a waker that stacks_waking did not see.
        sleeper->key.detail = waker;
        if (sleeper->key.kernel == NO_STACK)
            sleeper->key.kernel = LOST_STACK;
    }
    end_sleep(sleeper, since ? bpf_ktime_get_ns() - since : 0);
}

// Another task's user stack is out of reach, but for the place where it entered the kernel.
static __always_inline void take_stacks_of(struct task_struct *task, struct stack_key *key)
{
    __u32 scratch = WALK_SCRATCH;
    struct stack *stack = bpf_map_lookup_elem(&stack_scratch, &scratch);
    struct pt_regs *regs = user_registers(task);

    if (!stack)
        return;
    long bytes = bpf_get_task_stack(task, stack->frames, sizeof(stack->frames), 0);

    key->kernel = store_stack(scratch, bytes, 0);
    if (!has_user_stack(task))
        return;
    stack->frames[0] = instruction_pointer(regs);
    key->user = store_stack(scratch, sizeof(__u64), ADDRESS(task));
}

// Starts the clock of a thread that was asleep before we came, or stops that of one still asleep.
static __always_inline void stacks_visit(struct task_struct *task, struct thread *thread)
{
    __u64 address = ADDRESS(task), stopped = drilled.stopped_ns;
    struct sleeper *known = bpf_map_lookup_elem(&sleepers, &address);

    if (stopped) {
        __u64 since = known ? __sync_lock_test_and_set(&known->since_ns, 0) : 0;

        if (known && since && since < stopped && drill.mode == DRILL_SLEEPS)
            end_sleep(known, stopped - since);
        return;
    }
    if (known || task->on_cpu || !keeps_reason(thread) || is_collector(task))
        return;
    struct sleeper sleeper = {bpf_ktime_get_ns(), task->se.sum_exec_runtime};

    name_thread(&sleeper.key, task, thread, thread->reason);
    if (drill.mode == DRILL_SLEEPS)
        take_stacks_of(task, &sleeper.key);
    entry_of(&sleepers, task, &sleeper);
}
