//! Snapshots as plain text.

use std::io::{self, Write};

use crate::snapshot::Snapshot;

/// The totals of a whole period, as `stat` and `report` print them.
pub fn write_summary(out: &mut dyn Write, snapshot: &Snapshot) -> io::Result<()> {
    writeln!(out, "{snapshot:#?}")
}
