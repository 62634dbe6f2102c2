// Under --budget: what the hot probes cost each CPU, and how much of the work they have seen.
#pragma once

#include "threads.h"

DERIVED_COUNTER(metered, metered, KEYS(enum role role : 8; __u32 in_window : 1),
                VALUES(ns, io_calls, disk_bytes));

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

// The calls of read's and write's kind. Zero without CONFIG_TASK_XACCT.
static __always_inline __u64 io_calls_of(struct task_struct *task)
{
    return bpf_core_field_exists(task->ioac.syscr) ? task->ioac.syscr + task->ioac.syscw : 0;
}

// Zero without CONFIG_TASK_IO_ACCOUNTING.
static __always_inline __u64 disk_bytes_of(struct task_struct *task)
{
    return bpf_core_field_exists(task->ioac.read_bytes)
               ? task->ioac.read_bytes + task->ioac.write_bytes
               : 0;
}

// Starts a thread's meters, at an attach or at its birth.
static __always_inline void reset_meters(struct task_struct *task, struct tracked_task *tracked)
{
    tracked->traced_cpu_ns = tracked->accounted.cpu_ns;
    tracked->io_calls = io_calls_of(task);
    tracked->disk_bytes = disk_bytes_of(task);
}

// Counts what the kernel has metered of a thread since the last edge of a window or an interval.
static __always_inline void read_meters(struct task_struct *task, struct tracked_task *tracked)
{
    const __u64 millisecond = 1000000;
    __u64 cpu_ns = cpu_time_now(task), ns = excess(cpu_ns, tracked->traced_cpu_ns);
    __u64 since = tracked->last_edge_ns, now = bpf_ktime_get_ns(), lease_end = shared.lease_end_ns;
    __u64 io_calls = io_calls_of(task) - tracked->io_calls;
    __u64 disk_bytes = disk_bytes_of(task) - tracked->disk_bytes;
    bool in_window = !is_between_windows();

    tracked->traced_cpu_ns = cpu_ns;
    tracked->io_calls += io_calls;
    tracked->disk_bytes += disk_bytes;
    tracked->last_edge_ns = now;
    // Nothing read the thread's meters when the lease ran out. It is taken to have run evenly, and
    // its work to have come later.
    if (in_window && now > lease_end) {
        ns = ns / ((now - since) / millisecond + 1) * (excess(lease_end, since) / millisecond);
        COUNT_SHARED(metered, .process = tracked->thread.process, .role = tracked->thread.role,
                     .in_window = true, .ns = ns);
        in_window = false;
    }
    if (ns | io_calls | disk_bytes)
        COUNT_SHARED(metered, .process = tracked->thread.process, .role = tracked->thread.role,
                     .in_window = in_window, .ns = ns, .io_calls = io_calls,
                     .disk_bytes = disk_bytes);
}
