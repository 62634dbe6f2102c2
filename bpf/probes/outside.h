// Work done for a process outside its threads: its packets' way up the network stack, and the end
// of its disk I/O. The sampler sees every CPU, so this needs no probe of its own.
#pragma once

#include "lib/connections.h"
#include "lib/socket_health.h"
#include "sampler.h"

// From the innermost frame. The frames that have the socket lie within these.
#define SEARCHED_WORDS 256
#define SOFTIRQ_MASK 0xff00

// The collector empties this at the end of each interval.
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 4096);
    __type(key, struct outside_key);
    __type(value, __u64);
} outside_samples SEC(".maps");

struct anchors_met {
    __u32 activities; // a bit for each
    __u32 is_at_socket;
};

// True at an interrupt's frame, beyond which lies other work.
__noinline int meet_anchor(struct anchors_met *met, __u32 index)
{
    __u32 anchor = anchor_of_frame(index), reach = anchor >> 8, activity = anchor & 31;

    if (!met || reach == REACH_INTERRUPT)
        return true;
    if (reach == REACH_OUR_PROGRAM || reach == REACH_DISPATCH)
        met->activities |= 1 << ACTIVITY_TRACING;
    else if (reach == REACH_OWN_CODE)
        met->is_at_socket |= activity == ACTIVITY_NET_SOFTIRQ;
    else if (reach == REACH_CALLEES)
        met->activities |= 1 << activity;
    return false;
}

static long next_anchor(__u64 index, struct anchors_met *met)
{
    return !!meet_anchor(met, index);
}

// The word is only compared with known sockets. Following it could read a device's registers.
__noinline __u32 owner_of_socket(__u64 word)
{
    const __u64 slab_alignment = 64;

    if ((__s64)word >= 0 || word % slab_alignment)
        return 0;
    struct connection *connection = bpf_map_lookup_elem(&connections, &word);

    if (connection)
        return connection->process;
    struct watched_socket *watched = bpf_map_lookup_elem(&watched_sockets, &word);

    return watched && inode_of_socket(word) == watched->inode ? watched->process
                                                              : owner_of_young_socket(word);
}

struct socket_search {
    __u64 registers, stack;
    __u32 owner;
};

static long search_next_word(__u32 index, struct socket_search *search)
{
    __u64 at = index < GENERAL_REGISTERS
                   ? search->registers + index * sizeof(__u64)
                   : search->stack + (index - GENERAL_REGISTERS) * sizeof(__u64);
    __u64 word;

    // The stack ends at a guard page.
    if (bpf_probe_read_kernel(&word, sizeof(word), (void *)at))
        return 1;
    search->owner = owner_of_socket(word);
    return !!search->owner;
}

// Code that works on a socket keeps its address in a register, or has saved it on the stack.
__noinline __u32 owner_of_work(__u64 registers)
{
    struct socket_search search = {registers, PEEK(struct pt_regs, registers, sp)};

    bpf_loop(GENERAL_REGISTERS + SEARCHED_WORDS, search_next_word, &search, 0);
    return search.owner;
}

__noinline int count_outside(__u32 owner, __u32 running, __u32 kind, __u32 stage)
{
    struct outside_key key = {owner, running, kind, stage};
    __u64 one = 1, *count = bpf_map_lookup_elem(&outside_samples, &key);

    if (count)
        __sync_fetch_and_add(count, 1);
    else if (bpf_map_update_elem(&outside_samples, &key, &one, BPF_NOEXIST) == -E2BIG)
        lose(LOST_COUNTERS, 1);
    return 0;
}

static __always_inline void sample_outside(void *context, struct task_struct *task, __u64 *frames,
                                           __u32 running)
{
    const __u32 on_disk = 1 << ACTIVITY_FILE | 1 << ACTIVITY_BLOCK;
    const __u32 in_socket_call =
        1 << ACTIVITY_NET_SEND | 1 << ACTIVITY_NET_RECV | 1 << ACTIVITY_NET_CONNECT;
    bool is_kernel_thread = task->flags & PF_KTHREAD && task->pid;
    struct anchors_met met = {};

    if (!is_kernel_thread && !(softirq_count(task, preempt_count(task)) & SOFTIRQ_MASK))
        return;
    long bytes = bpf_get_stack(context, frames, SAMPLED_FRAMES * sizeof(*frames), 0);

    bpf_loop(bytes > 0 ? (__u64)bytes / sizeof(*frames) : 0, next_anchor, &met, 0);
    if (met.activities & 1 << ACTIVITY_TRACING)
        return;
    bool is_for_disk = met.activities & (is_kernel_thread ? on_disk : 1 << ACTIVITY_BLOCK);

    if (is_for_disk && !running)
        count_outside(0, 0, OUTSIDE_DISK, BEFORE_SOCKET);
    // Timers and RCU run in softirqs too.
    if (is_for_disk || !(met.activities & 1 << ACTIVITY_NET_SOFTIRQ) ||
        met.activities & 1 << ACTIVITY_IRQ) {
        if (!is_kernel_thread && softirq_count(task, preempt_count(task)) & SOFTIRQ_OFFSET)
            count_outside(0, 0, OUTSIDE_NETWORK, met.activities ? IN_OTHER_SOFTIRQ : IN_INTERRUPT);
        return;
    }
    // Over loopback or veth, a sender takes its own packet up to the receiver's socket.
    __u32 kind = met.activities & in_socket_call ? OUTSIDE_PEERS : OUTSIDE_NETWORK;
    __u64 registers = PEEK(struct bpf_perf_event_data_kern, ADDRESS(context), regs);
    __u32 owner = met.is_at_socket ? owner_of_work(registers) : 0;

    // Some kernels leave softirqs out of the time of the thread that they interrupt.
    if (kind == OUTSIDE_NETWORK && times_interrupts_apart(task) &&
        softirq_count(task, preempt_count(task)) & SOFTIRQ_OFFSET)
        running = 0;
    count_outside(0, 0, kind, met.is_at_socket ? AT_SOCKET : BEFORE_SOCKET);
    if (owner && owner != running)
        count_outside(owner, running, kind, AT_SOCKET);
}
