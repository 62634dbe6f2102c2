//! The metric families of a group, derived from the tables' schemas.

use std::sync::LazyLock;

use super::exposition::Kind;
use crate::snapshot::{Column, Ledger, Merge, Pools, Row, Schema};

/// Histogram bounds, as powers of two of nanoseconds: edges of the kernel's buckets, so that no
/// count is split. They double from 1 µs to 17 ms, where I/O lives, and quadruple outside.
pub const BOUND_POWERS: [u32; 21] =
    [8, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 26, 28, 30, 32, 34];

/// A histogram's cells are one per bound, one for the rest, then these two.
pub const SUM_CELL: usize = BOUND_POWERS.len() + 1;
pub const TIMED_CELL: usize = SUM_CELL + 1;

/// The descriptive columns that have few enough values to be labels. A thread's name has not.
const DESCRIPTIVE_LABELS: [&str; 2] = ["role", "flags"];

/// These have no bound, and paths are private. Rows that differ only in one are added up.
const NEVER_LABELS: [&str; 3] = ["file", "place", "band"];

/// Their keys are a program's own words, which would make series without end.
pub const UNEXPORTED: &[&str] = &["functions"];

/// Rows of one table in one group. A program can invent error numbers, so even the kernel's
/// vocabulary needs a limit.
pub const MAX_ROWS: usize = 512;
/// A program names its threads as it likes, and may name each after a client or a job.
pub const MAX_POOLS: usize = 64;

/// What feeds a family.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// The column at this position.
    Column(usize),
    /// Each row counts as one.
    Rows,
    /// The histogram before it, which fills this cell too.
    Histogram,
}

#[derive(Debug)]
pub struct Family {
    pub name: String,
    pub help: String,
    pub kind: Kind,
    /// Whether its cells hold nanoseconds.
    pub is_time: bool,
    pub source: Source,
    /// Its name in `Snapshot::unavailable`.
    pub measurement: String,
    /// Position of its first cell in a row.
    pub cell: usize,
}

/// The families that share one table's labels.
#[derive(Debug)]
pub struct Layout {
    pub table: &'static str,
    /// Each label's name and the position of its column.
    pub labels: Vec<(&'static str, usize)>,
    pub families: Vec<Family>,
    /// Cells in a row.
    pub width: usize,
    pub max_rows: usize,
}

/// Positions in `LAYOUTS` of the two tables that the exporter keeps itself.
pub const PROCESSES: usize = Ledger::SCHEMAS.len();
pub const FINDINGS: usize = PROCESSES + 1;

/// The ledger's tables in their order, then `PROCESSES` and `FINDINGS`.
pub static LAYOUTS: LazyLock<Vec<Layout>> = LazyLock::new(|| {
    let own = [
        Layout::tally("processes", &["model"], "Living processes, by how they do their I/O."),
        Layout::tally("findings", &["id", "severity"], "1 for a minute after it is raised."),
    ];
    Ledger::SCHEMAS.iter().map(|schema| Layout::of(schema)).chain(own).collect()
});

/// Every family of a group, as the Markdown table in docs/metrics.md.
pub fn reference() -> String {
    let mut text = String::from("| Metric | Type | Labels | Meaning |\n|---|---|---|---|\n");
    for layout in LAYOUTS.iter() {
        let labels = Vec::from_iter(layout.labels.iter().map(|label| label.0)).join(", ");
        for Family { name, kind, help, .. } in &layout.families {
            text += &format!("| `{name}` | {kind} | {labels} | {help} |\n");
        }
    }
    text
}

impl Layout {
    fn of(schema: &Schema) -> Self {
        let mut layout = Self::empty(schema.name);
        if UNEXPORTED.contains(&schema.name) {
            return layout;
        }
        for (position, column) in schema.columns.iter().enumerate() {
            match (column.kind, column.merge) {
                _ if NEVER_LABELS.contains(&column.name) || column.name == "group" => {}
                // Ring and thread ids are unbounded: their rows are added up, and counted.
                ("id", Merge::Key) if column.name != "port" => {
                    layout.count_rows(&format!("How many there are. {}", schema.help));
                }
                ("count" | "seconds" | "histogram" | "flag", _) => layout.export(position, column),
                (_, merge) if merge == Merge::Key || DESCRIPTIVE_LABELS.contains(&column.name) => {
                    layout.labels.push((column.name, position));
                }
                _ => {}
            }
        }
        layout
    }

    fn tally(table: &'static str, labels: &[&'static str], help: &str) -> Self {
        let mut layout = Self::empty(table);
        layout.labels = labels.iter().copied().zip(0..).collect();
        layout.count_rows(help);
        layout
    }

    fn empty(table: &'static str) -> Self {
        let max_rows = if table == Pools::SCHEMA.name { MAX_POOLS } else { MAX_ROWS };
        Self { table, labels: Vec::new(), families: Vec::new(), width: 0, max_rows }
    }

    fn count_rows(&mut self, help: &str) {
        self.families.push(Family {
            name: format!("uringtop_{}", self.table),
            help: help.into(),
            kind: Kind::Gauge,
            is_time: false,
            source: Source::Rows,
            measurement: self.table.into(),
            cell: self.width,
        });
        self.width += 1;
    }

    fn export(&mut self, position: usize, column: &Column) {
        let stem = match column.name {
            "count" => format!("uringtop_{}", self.table),
            name => format!("uringtop_{}_{name}", self.table),
        };
        let kind = match (column.kind, column.merge) {
            ("histogram", _) => Kind::Histogram,
            (_, Merge::Sum) => Kind::Counter,
            _ => Kind::Gauge,
        };
        let is_time = matches!(column.kind, "seconds" | "histogram");
        let unit = if is_time && !stem.ends_with("_seconds") { "_seconds" } else { "" };
        let total = if kind == Kind::Counter { "_total" } else { "" };
        let measurement = format!("{}.{}", self.table, column.name);
        self.families.push(Family {
            name: format!("{stem}{unit}{total}"),
            help: column.help.into(),
            kind,
            is_time,
            source: Source::Column(position),
            measurement: measurement.clone(),
            cell: self.width,
        });
        if kind == Kind::Histogram {
            self.width += TIMED_CELL;
            self.families.push(Family {
                name: format!("{stem}_timed_total"),
                help: format!("Events really timed for {stem}{unit}, which may be sampled."),
                kind: Kind::Counter,
                is_time: false,
                source: Source::Histogram,
                measurement,
                cell: self.width,
            });
        }
        self.width += 1;
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::exporter::group::LABELS;

    #[test]
    fn every_table_is_exported_under_names_of_its_own() {
        let mut names = BTreeSet::new();
        for layout in LAYOUTS.iter() {
            let is_left_out = UNEXPORTED.contains(&layout.table);
            assert_eq!(layout.families.is_empty(), is_left_out, "{}", layout.table);
            for family in &layout.families {
                // OpenMetrics names a counter's family without its suffix.
                let name = family.name.trim_end_matches("_total");
                assert!(names.insert(name), "{name} is used twice");
            }
        }
    }

    #[test]
    fn no_table_has_a_label_that_is_taken() {
        for layout in LAYOUTS.iter() {
            for (label, _) in &layout.labels {
                let taken = LABELS.contains(label) || ["le", "job", "instance"].contains(label);
                assert!(!taken, "{}.{label} needs another name", layout.table);
            }
        }
    }
}
