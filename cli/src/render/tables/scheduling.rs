//! The tables of CPU time and scheduling.

use super::{largest_first, per_operation};
use crate::format;
use crate::measures::pools::{spins, time_never_idle};
use crate::measures::{share, total};
use crate::render::grid::{Builder, Cell, Grid, Period, Tone};
use crate::snapshot::{Nanos, Pools, Process};

pub fn cpu(period: Period, process: &Process) -> Grid {
    Builder::new(period, "cpu", "CPU", process.cpu.iter().collect())
        .label("ROLE", |row| row.role)
        .time("CPU", |row| row.seconds)
        .time("USER", |row| row.user_seconds)
        .needs("user_seconds")
        .time("SYSTEM", |row| row.system_seconds)
        .needs("system_seconds")
        .time("QUEUED", |row| row.runqueue_seconds)
        .needs("runqueue_seconds")
        .number("THREADS", |row| format::exact(row.threads))
        .count("STARTED", |row| row.threads_started)
        .optional()
        .time("QUIET", |row| row.quiet_seconds)
        .optional()
        .unless_zero()
        .time("UNSEEN", |row| row.unseen_seconds)
        .unless_zero()
        .count("FORKS", |row| row.forks)
        .needs("forks")
        .optional()
        .unless_zero()
        .count("MIGRATED", |row| row.migrations)
        .needs("migrations")
        .optional()
        .build()
}

pub fn activities(period: Period, process: &Process) -> Grid {
    let figures = period.figures(process);
    let whole = total(process.activities.iter().map(|row| row.seconds.0));
    let rows = largest_first(&process.activities, |row| row.seconds.0);
    Builder::new(period, "activities", "Where the CPU went", rows)
        .label("ROLE", |row| row.role)
        .label("ACTIVITY", |row| row.activity)
        .time("CPU", |row| row.seconds)
        .number("SHARE", |row| format::percent(share(row.seconds.0, whole)))
        .number("PER OP", |row| {
            period.per_operation(&figures, Some(row.seconds.0), format::nanoseconds)
        })
        .optional()
        .unless_zero()
        .time("UNCHARGED", |row| row.uncharged_seconds)
        .unless_zero()
        .number("SAMPLES", |row| format::exact(row.samples))
        .optional()
        .bar(|row| (row.seconds.0, Tone::Activity(row.activity)))
        .build()
}

pub fn sleeps(period: Period, process: &Process) -> Grid {
    let rows = largest_first(&process.sleeps, |row| row.seconds.0);
    Builder::new(period, "sleeps", "What working threads sleep for", rows)
        .label("POOL", |row| row.pool.as_str())
        .label("KIND", |row| row.kind.as_str())
        .time("ASLEEP", |row| row.seconds)
        .build()
}

pub fn pools(period: Period, process: &Process) -> Grid {
    let rows = largest_first(&process.pools, |row| row.seconds.0);
    let is_never_idle = |pool: &Pools| time_never_idle(pool) >= period.snapshot.seconds.seconds();
    let alarm = |text: &str| Cell { tone: Tone::Alarm, ..text.into() };
    Builder::new(period, "pools", "Thread pools", rows)
        .label("NAME", |row| row.name.as_str())
        .number("THREADS", |row| format::exact(row.threads))
        .time("CPU", |row| row.seconds)
        .time("BUSIEST", |row| row.busiest_seconds)
        .time("SYSTEM", |row| row.system_seconds)
        .optional()
        .time("QUEUED", |row| row.runqueue_seconds)
        .needs("runqueue_seconds")
        .optional()
        .count("SYSCALLS", |row| row.syscalls)
        .needs("syscalls")
        .optional()
        .count("SWITCHES", |row| row.switches)
        .optional()
        .label("STATE", |row| match (row.event_loop, is_never_idle(row)) {
            (_, true) if spins(process, row) => alarm("spinning"),
            (true, true) => alarm("saturated loop"),
            (true, false) => "event loop".into(),
            (false, true) => "never idle".into(),
            (false, false) => "".into(),
        })
        .unless_zero()
        .build()
}

pub fn throttling(period: Period, process: &Process) -> Grid {
    Builder::new(period, "throttling", "CPU quota", process.throttling.iter().collect())
        .number("CPUS", |row| row.quota.as_str())
        .number(
            "LEVELS UP",
            |row| if row.levels_up > 0 { row.levels_up.to_string() } else { "-".into() },
        )
        .unless_zero()
        .time("THROTTLED", |row| row.seconds)
        .number("OF PERIODS", |row| format::percent(share(row.throttled_periods, row.periods)))
        .build()
}

pub fn switches(period: Period, process: &Process) -> Grid {
    let per_operation = per_operation(period, process);
    let rows = largest_first(&process.switches, |row| row.count);
    Builder::new(period, "switches", "Context switches", rows)
        .label("ROLE", |row| row.role)
        .label("REASON", |row| row.reason.as_str())
        .main_count("COUNT", |row| row.count)
        .number("PER OP", |row| per_operation(row.count))
        .optional()
        .unless_zero()
        .time("OFF CPU", |row| row.seconds)
        .needs("seconds")
        .latency("MEAN", |row| row.seconds.0.checked_div(row.count).map(Nanos))
        .needs("seconds")
        .optional()
        .time("IOWAIT", |row| row.iowait_seconds)
        .needs("iowait_seconds")
        .optional()
        .unless_zero()
        .bar(|row| (row.count, Tone::Role(row.role)))
        .build()
}

pub fn wakeups(period: Period, process: &Process) -> Grid {
    let per_operation = per_operation(period, process);
    Builder::new(period, "wakeups", "Wakeups", largest_first(&process.wakeups, |row| row.count))
        .label("ROLE", |row| row.role)
        .label("WOKEN BY", |row| row.by.as_str())
        .main_count("COUNT", |row| row.count)
        .number("PER OP", |row| per_operation(row.count))
        .optional()
        .unless_zero()
        .bar(|row| (row.count, Tone::Role(row.role)))
        .build()
}

pub fn faults(period: Period, process: &Process) -> Grid {
    Builder::new(period, "faults", "Page faults", process.faults.iter().collect())
        .label("ROLE", |row| row.role)
        .count("MINOR", |row| row.minor)
        .count("MAJOR", |row| row.major)
        .time("CPU", |row| row.seconds)
        .needs("seconds")
        .time("COPY-ON-WRITE", |row| row.cow_seconds)
        .needs("cow_seconds")
        .build()
}

pub fn threads(period: Period, process: &Process) -> Grid {
    let rows = largest_first(&process.threads, |row| row.seconds.0);
    Builder::new(period, "threads", "Threads", rows)
        .number("TID", |row| row.tid.to_string())
        .label("NAME", |row| row.name.as_str())
        .label("ROLE", |row| row.role)
        .time("CPU", |row| row.seconds)
        .time("QUEUED", |row| row.runqueue_seconds)
        .needs("runqueue_seconds")
        .count("MIGRATED", |row| row.migrations)
        .needs("migrations")
        .number("ON CPU", |row| row.cpu.to_string())
        .optional()
        .bar(|row| (row.seconds.0, Tone::Role(row.role)))
        .build()
}
