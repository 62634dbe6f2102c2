//! The tables of what kept replies and event loops waiting.

use super::largest_first;
use crate::format;
use crate::measures::slow::causes;
use crate::render::grid::{Builder, Grid, Period};
use crate::snapshot::Process;

/// Smaller causes are left to the JSON.
const LEAST_SHARE: f64 = 0.005;

pub fn slow(period: Period, process: &Process) -> Grid {
    let mut rows = causes(process);
    rows.retain(|row| row.share >= LEAST_SHARE);
    Builder::new(period, "slow", "Slowest 1% of replies", rows)
        .label("CAUSE", |row| row.cause.as_str())
        .number("SHARE", |row| format::percent(row.share))
        .latency("EACH", |row| Some(row.seconds))
        .label("WHERE", |row| row.place.as_deref().unwrap_or("").to_owned())
        .build()
}

pub fn starved(period: Period, process: &Process) -> Grid {
    Builder::new(period, "starved", "Starved connections", process.starved.iter().collect())
        .label("PORT", |row| row.port.to_string())
        .number("STARVED", |row| format::exact(row.connections))
        .number("AMONG", |row| format::exact(row.among))
        .latency("THEIR P50", |row| row.time.quantile(0.5))
        .latency("USUAL", |row| Some(row.usual_seconds))
        .build()
}

pub fn stalls(period: Period, process: &Process) -> Grid {
    let rows = largest_first(&process.stalls, |row| row.seconds.0);
    Builder::new(period, "stalls", "Loop stalls", rows)
        .label("CALL", |row| row.call.as_str())
        .number("STALLS", |row| format::exact(row.count))
        .latency("LONGEST", |row| Some(row.longest_seconds))
        .label("CAUSE", |row| row.cause.as_str())
        .label("WHERE", |row| row.place.to_string())
        .build()
}
