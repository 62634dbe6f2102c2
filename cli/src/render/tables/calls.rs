//! The tables of system calls.

use std::cmp::Reverse;

use super::{largest_first, per_operation, ratio};
use crate::format;
use crate::measures::share;
use crate::render::grid::{Builder, Grid, Period, Tone};
use crate::snapshot::Process;

pub fn waits(period: Period, process: &Process) -> Grid {
    let empty = |empty, waiting| match waiting {
        0 => "-".into(),
        _ => format::percent(share(empty, waiting)),
    };
    Builder::new(period, "waits", "Event loop", process.waits.iter().collect())
        .label("CALL", |row| row.call.as_str())
        .count("CALLS", |row| row.calls)
        .number("BATCH", |row| ratio(row.submitted, row.submitting))
        .needs("submitted")
        .unless_zero()
        .number("EVENTS", |row| ratio(row.events, row.waiting))
        .needs("events")
        .number("EMPTY", |row| empty(row.empty, row.waiting))
        .needs("empty")
        .latency("MAX STALL", |row| row.stalls.max())
        .needs("stalls")
        .latency("P50", |row| row.time.quantile(0.5))
        .needs("time")
        .optional()
        .latency("P99", |row| row.time.quantile(0.99))
        .needs("time")
        .optional()
        .latency("MAX", |row| row.time.max())
        .needs("time")
        .optional()
        .count("STALLS", |row| row.stalls.count())
        .needs("stalls")
        .optional()
        .latency("SLOWEST SUBMIT", |row| row.blocking.max())
        .unless_zero()
        .build()
}

pub fn refusals(period: Period, process: &Process) -> Grid {
    Builder::new(period, "refusals", "Failed io_uring_setup", process.refusals.iter().collect())
        .label("ERRNO", |row| row.errno.as_str())
        .alarm("COUNT", |row| row.count)
        .build()
}

pub fn barred(period: Period, process: &Process) -> Grid {
    Builder::new(period, "barred", "Barred from io_uring", process.barred.iter().collect())
        .label("BY", |row| row.by.as_str())
        .number("PROCESSES", |row| format::exact(row.processes))
        .build()
}

pub fn syscalls(period: Period, process: &Process) -> Grid {
    let per_operation = per_operation(period, process);
    let mut rows = largest_first(&process.syscalls, |row| row.count);
    rows.sort_by_key(|row| Reverse(row.cpu_seconds));
    Builder::new(period, "syscalls", "Syscalls", rows)
        .label("NAME", |row| row.name.as_str())
        .main_count("COUNT", |row| row.count)
        .time("CPU", |row| row.cpu_seconds)
        .needs("cpu_seconds")
        .unless_zero()
        .time("IN FAULTS", |row| row.fault_seconds)
        .optional()
        .unless_zero()
        .bytes(|row| row.bytes)
        .needs("bytes")
        .unless_zero()
        .number("PER OP", |row| per_operation(row.count))
        .optional()
        .unless_zero()
        .count("ERRORS", |row| row.errors)
        .needs("errors")
        .optional()
        .unless_zero()
        .bar(|row| (row.count, Tone::Plain))
        .build()
}

pub fn failures(period: Period, process: &Process) -> Grid {
    let rows = largest_first(&process.failures, |row| row.count);
    Builder::new(period, "failures", "Failed syscalls", rows)
        .label("NAME", |row| row.name.as_str())
        .label("ERRNO", |row| row.errno.as_str())
        .main_count("COUNT", |row| row.count)
        .build()
}
