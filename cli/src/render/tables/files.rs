//! The tables of files and of provided buffers.

use std::cmp::Reverse;

use super::largest_first;
use crate::format;
use crate::measures::files::{entries_needed, low_water};
use crate::render::grid::{Builder, Grid, Period};
use crate::snapshot::Process;

pub fn files(period: Period, process: &Process) -> Grid {
    let mut rows = Vec::from_iter(process.files.iter());
    rows.sort_by_key(|row| Reverse((row.seconds, row.count)));
    Builder::new(period, "files", "Files that kept work waiting", rows)
        .label("TROUBLE", |row| row.trouble.as_str())
        .label("OP", |row| row.op.as_str())
        .label("REASON", |row| row.reason.as_str())
        .count("COUNT", |row| row.count)
        .time("TIME", |row| row.seconds)
        .unless_zero()
        .label("FILESYSTEM", |row| row.filesystem.as_str())
        .label("FILE", |row| row.file.as_str())
        .build()
}

pub fn buffer_rings(period: Period, process: &Process) -> Grid {
    let rows = largest_first(&process.buffer_rings, |row| row.refusals);
    Builder::new(period, "buffer_rings", "Provided-buffer rings", rows)
        .number("RING", |row| row.ring.to_string())
        .number("GROUP", |row| row.group.to_string())
        .number("ENTRIES", |row| format::exact(row.entries))
        .number("EACH", |row| format::bytes(row.buffer_bytes as f64))
        .number("LOW WATER", |row| format::exact(low_water(row)))
        .alarm("ENOBUFS", |row| row.refusals)
        .number("NEEDED", |row| entries_needed(row).map_or("-".into(), format::exact))
        .unless_zero()
        .build()
}
