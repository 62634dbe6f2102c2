// Under --budget: what the hot probes cost each CPU, and how much CPU time they have seen.
#pragma once

#include "threads.h"

DERIVED_COUNTER(traced, traced, KEYS(enum role role : 8), VALUES(ns));

TABLE(struct cpu_cost, cpu_costs);

// For every event, a bystander's too.
static __always_inline void charge(enum event_cost cost)
{
    if (!options.has_budget)
        return;
    __u64 cpu = bpf_get_smp_processor_id();

    barrier_var(cpu);
    if (cpu >= options.cpus)
        return;
    struct cpu_cost *account = SLOT(cpu_costs, cpu);

    account->spent += cost;
    if (RARELY(account->spent > account->limit)) {
        account->limit = ~0ULL;
        wake_collector();
    }
}

static __always_inline bool is_between_windows(void)
{
    return options.has_budget && read_mostly.stopped & STOPPED_BETWEEN_WINDOWS;
}

// The collector has the kernel read its runqueue's clock just before each walk.
static __always_inline void learn_clock_offset(void)
{
    shared.clock_offset = scheduler_clock(bpf_get_current_task_btf()) - bpf_ktime_get_ns();
}

// The kernel's count can be a tick old, and a window may last no longer than that.
static __always_inline __u64 cpu_time_now(struct task_struct *task)
{
    return task->se.sum_exec_runtime +
           uncounted_run_time(task, bpf_ktime_get_ns() + shared.clock_offset);
}

static __always_inline void count_traced_time(struct tracked_task *tracked, __u64 cpu_ns)
{
    const __u64 millisecond = 1000000;
    __u64 ns = excess(cpu_ns, tracked->traced_cpu_ns), lease_end = shared.lease_end_ns;
    __u64 since = tracked->last_edge_ns, now = bpf_ktime_get_ns();

    tracked->traced_cpu_ns = cpu_ns;
    tracked->last_edge_ns = now;
    // Nothing read the thread's time when the lease ran out, so it is taken to have run evenly.
    if (now > lease_end)
        ns = ns / ((now - since) / millisecond + 1) * (excess(lease_end, since) / millisecond);
    if (!is_between_windows())
        COUNT_SHARED(traced, .process = tracked->thread.process, .role = tracked->thread.role,
                     .ns = ns);
}
