//! How each table of a process's ledger is laid out, in text and in the live view alike.

mod calls;
mod code;
mod files;
mod replies;
mod requests;
mod rings;
mod scheduling;
mod slowness;
mod sockets;
mod waiting;

use std::cmp::Reverse;

pub use calls::*;
pub use code::*;
pub use files::*;
pub use replies::*;
pub use requests::*;
pub use rings::*;
pub use scheduling::*;
pub use slowness::*;
pub use sockets::*;
pub use waiting::*;

use super::grid::{Builder, Grid, Period};
use crate::format;
use crate::measures::{share, total};
use crate::snapshot::{Nanos, Process};

pub type Layout = fn(Period, &Process) -> Grid;

/// Every table, in reading order.
pub const ALL: &[Layout] = &[
    replies,
    cpu,
    activities,
    outside,
    pools,
    sleeps,
    throttling,
    slow,
    starved,
    switches,
    wakeups,
    waits,
    stalls,
    delays,
    backlog,
    connections,
    connection_memory,
    sockets,
    requests,
    completions,
    errors,
    hazards,
    punts,
    files,
    pending,
    polling,
    disk,
    rings,
    buffer_rings,
    checklist,
    usage,
    refusals,
    barred,
    syscalls,
    failures,
    faults,
    functions,
    threads,
];

fn largest_first<R>(rows: &[R], size: impl Fn(&R) -> u64) -> Vec<&R> {
    let mut rows: Vec<_> = rows.iter().collect();
    rows.sort_by_key(|row| Reverse(size(row)));
    rows
}

fn ratio(part: u64, whole: u64) -> String {
    if whole == 0 { "-".into() } else { format::short(share(part, whole)) }
}

fn per_operation(period: Period, process: &Process) -> impl Fn(u64) -> String + use<> {
    let operations = period.figures(process).operations.count.unwrap_or(0);
    move |count| ratio(count, operations)
}

/// What each BPF program cost, with `--overhead`.
pub fn overhead(period: Period) -> Grid {
    let costs = &period.snapshot.overhead;
    let mut rows: Vec<_> =
        costs.iter().map(|(probe, cost)| (probe.as_str(), cost.runs, cost.seconds)).collect();
    rows.sort_by_key(|row| Reverse(row.2));
    if !rows.is_empty() {
        let runs = total(rows.iter().map(|row| row.1));
        rows.push(("total", runs, rows.iter().map(|row| row.2).sum()));
    }
    Builder::new(period, "overhead", "Probe overhead", rows)
        .label("PROBE", |row| row.0)
        .count("RUNS", |row| row.1)
        .latency("PER RUN", |row| row.2.0.checked_div(row.1).map(Nanos))
        .number("OF A CPU", |row| format::percent(period.per_second(row.2.0) / 1e9))
        .build()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::render::grid::Scale;
    use crate::snapshot::{Ledger, Snapshot};

    #[test]
    fn every_table_of_the_ledger_has_a_layout() {
        let period = Period { snapshot: &Snapshot::default(), scale: Scale::Totals, per: &[] };
        let laid_out: Vec<_> =
            ALL.iter().map(|layout| layout(period, &Process::default()).table).collect();
        for schema in Ledger::SCHEMAS {
            assert!(laid_out.contains(&schema.name), "{} has no layout", schema.name);
        }
    }
}
