//! The table of the program's own functions.

use super::largest_first;
use crate::render::grid::{Builder, Grid, Period, Tone};
use crate::snapshot::{Process, Role, Text};

/// In characters. JSON has the whole name.
const WIDEST_NAME: usize = 32;
const MOST_ROWS: usize = 20;

/// Keeps the end, since a long name begins with its namespaces.
pub fn function_name(name: &Text) -> String {
    match name.chars().count().checked_sub(WIDEST_NAME) {
        Some(over @ 1..) => std::iter::once('…').chain(name.chars().skip(over + 1)).collect(),
        _ => name.to_string(),
    }
}

pub fn functions(period: Period, process: &Process) -> Grid {
    let mut rows = largest_first(&process.functions, |row| row.seconds.0);
    rows.truncate(MOST_ROWS);
    Builder::new(period, "functions", "Busiest functions", rows)
        .label("FUNCTION", |row| function_name(&row.name))
        .label("CALLING", |row| function_name(&row.callee))
        .optional()
        .label("ACTIVITY", |row| row.activity.as_str())
        .time("CPU", |row| row.seconds)
        .bar(|row| (row.seconds.0, Tone::Role(Role::App)))
        .build()
}
