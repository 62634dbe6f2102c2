//! The file that is most to blame, and how large a provided-buffer ring should be.

use serde::Serialize;

use super::total;
use crate::snapshot::{BufferRings, FileReason, Files, Ledger, Nanos, Text, Trouble};

/// The kernel's limit on a provided-buffer ring.
pub const MOST_BUFFERS: u64 = 32_768;

/// The file with most of one trouble.
#[derive(Clone, Debug, Serialize)]
pub struct Culprit {
    pub file: Text,
    pub filesystem: Text,
    #[serde(rename = "file_op")]
    pub op: Text,
    #[serde(rename = "file_reason")]
    pub reason: FileReason,
    /// Of all files' punts, or of their time.
    #[serde(rename = "file_share")]
    pub share: f64,
    #[serde(skip)]
    pub seconds: Nanos,
}

impl Culprit {
    /// Among the rows that `is_wanted` lets through.
    pub fn of(
        ledger: &Ledger,
        trouble: Trouble,
        is_wanted: impl Fn(&Files) -> bool,
    ) -> Option<Self> {
        let size = |row: &Files| if trouble == Trouble::Punt { row.count } else { row.seconds.0 };
        let rows = ledger.files.iter().filter(|row| row.trouble == trouble);
        let named = rows.clone().filter(|row| row.file != Files::OTHERS && is_wanted(row));
        let worst = named.max_by_key(|row| size(row))?;
        let share = super::share(size(worst), total(rows.map(size)));
        let Files { file, filesystem, op, reason, seconds, .. } = worst.clone();
        Some(Self { file, filesystem, op, reason, share, seconds })
    }

    /// `write on /var/log/app (ext4)`.
    pub fn what(&self) -> String {
        format!("{} on {} ({})", self.op, self.file, self.filesystem)
    }

    /// Follows "because".
    pub fn why(&self) -> &'static str {
        match self.reason {
            FileReason::NoNowait => "this filesystem has no non-blocking I/O",
            FileReason::BufferedWrite => "this filesystem has no non-blocking buffered writes",
            FileReason::Extends => "a direct write that makes the file longer has to block",
            FileReason::Sync => "it waits until the data is on the disk",
            FileReason::Forced => "it has IOSQE_ASYNC",
            FileReason::Always => "it has no non-blocking form",
            FileReason::Drain => "IOSQE_IO_DRAIN holds it back",
            FileReason::WouldBlock => "it needed a lock, metadata, new blocks or room in a queue",
            FileReason::Inline => "the work is done inside the call",
            FileReason::Disk => "it waits for the disk",
            FileReason::Lock => "it waits for a lock, the journal or writeback",
            FileReason::Other => "the filesystem makes it wait",
        }
    }
}

/// The fewest buffers that a ring was seen to hold.
pub fn low_water(ring: &BufferRings) -> u64 {
    ring.entries.saturating_sub(ring.most_empty)
}

/// The size that would have been enough for the worst shortage. None if there was none.
pub fn entries_needed(ring: &BufferRings) -> Option<u64> {
    total([ring.entries, ring.shortfall]).checked_next_power_of_two().filter(|_| ring.refusals > 0)
}

/// The provided-buffer ring that ran out most often.
#[derive(Clone, Debug, Serialize)]
pub struct Shortage {
    pub buffer_group: u32,
    pub buffer_entries: u64,
    pub entries_needed: u64,
}

impl Shortage {
    pub fn of(ledger: &Ledger) -> Option<Self> {
        let ring = ledger.buffer_rings.iter().max_by_key(|ring| ring.refusals)?;
        let entries_needed = entries_needed(ring)?;
        Some(Self { buffer_group: ring.group, buffer_entries: ring.entries, entries_needed })
    }

    pub fn in_words(&self) -> String {
        let Self { buffer_group, buffer_entries, entries_needed } = self;
        let cure = match *entries_needed {
            ..=MOST_BUFFERS => format!("{entries_needed} would have held all that was waiting"),
            _ => "no ring can hold all that was waiting, so the buffers must be larger".into(),
        };
        format!("Buffer group {buffer_group} ran out with {buffer_entries} entries; {cure}.")
    }
}
