//! The table of what a service answered.

use crate::render::grid::{Builder, Grid, Period};
use crate::snapshot::Process;

pub fn replies(period: Period, process: &Process) -> Grid {
    Builder::new(period, "replies", "Replies", process.replies.iter().collect())
        .label("PORT", |row| row.port.to_string())
        .main_count("COUNT", |row| row.count)
        .latency("P50", |row| row.time.quantile(0.5))
        .latency("P99", |row| row.time.quantile(0.99))
        .latency("MAX", |row| row.time.max())
        .optional()
        .named_bytes("IN", |row| row.bytes_in)
        .optional()
        .named_bytes("OUT", |row| row.bytes_out)
        .optional()
        .count("AMBIGUOUS", |row| row.ambiguous)
        .unless_zero()
        .count("UNANSWERED", |row| row.unanswered)
        .unless_zero()
        .build()
}
