//! A trace being written: its events, and the account of it that ends the file.

use std::io;
use std::time::{Duration, Instant};

use serde_json::json;

use super::chrome::{Counts, Encoder};
use super::destination::Destination;
use super::trace_file::TraceFile;
use crate::collector::SlowReply;
use crate::collector::trace::{Dropped, Span};
use crate::snapshot::Snapshot;

/// Text is written once there is this much of it, or once it is this old.
const PIECE_BYTES: usize = 1 << 18;
const PIECE_AGE: Duration = Duration::from_millis(200);

pub struct Timeline {
    encoder: Encoder,
    file: TraceFile,
    origin_ns: u64,
    latest_ns: u64,
    last_write: Instant,
    /// Before compression.
    pub bytes: u64,
    dropped: Dropped,
    blind_spots: Snapshot,
    /// Nothing more is written after it.
    error: Option<io::Error>,
}

impl Timeline {
    pub fn begin(output: &mut Destination, origin_ns: u64) -> io::Result<Self> {
        let (file, can_overwrite) = output.begin()?;
        Ok(Self {
            encoder: Encoder::new(origin_ns),
            file: TraceFile::new(file, can_overwrite, output.has_extension("gz")),
            origin_ns,
            latest_ns: origin_ns,
            last_write: Instant::now(),
            bytes: 0,
            dropped: Dropped::default(),
            blind_spots: Snapshot::default(),
            error: None,
        })
    }

    pub fn add(&mut self, span: &Span) {
        self.latest_ns = self.latest_ns.max(span.end_ns);
        self.encoder.span(span);
        if self.encoder.text.len() >= PIECE_BYTES {
            self.write(false);
        }
    }

    pub fn add_reply(&mut self, reply: &SlowReply) {
        self.encoder.reply(reply);
    }

    pub fn mark(&mut self, name: &str, at_ns: u64, details: serde_json::Value) {
        self.encoder.mark(name, at_ns, details);
    }

    /// Takes the totals so far, and marks any rise in the dropped events.
    pub fn account(&mut self, dropped: Dropped, blind_spots: &Snapshot) {
        let more = dropped.total() - self.dropped.total();
        if more > 0 {
            self.mark(
                &format!("dropped {more} events"),
                self.latest_ns,
                json!({ "so_far": dropped }),
            );
        }
        self.dropped = dropped;
        self.blind_spots.clone_from(blind_spots);
        if self.bytes == 0 || self.last_write.elapsed() >= PIECE_AGE {
            self.write(false);
        }
    }

    pub fn has_failed(&self) -> bool {
        self.error.is_some()
    }

    pub fn close(mut self) -> io::Result<Counts> {
        self.write(true);
        self.error.map_or_else(|| self.file.close(), Err)?;
        Ok(self.encoder.counts)
    }

    fn write(&mut self, is_last: bool) {
        if self.error.is_none() {
            self.error = self.append(is_last).err();
        }
        self.bytes += self.encoder.text.len() as u64;
        self.encoder.text.clear();
        self.last_write = Instant::now();
    }

    fn append(&mut self, is_last: bool) -> io::Result<()> {
        let ending = Encoder::ending(&json!({
            "uringtop": env!("CARGO_PKG_VERSION"),
            "kernel": self.blind_spots.host.kernel,
            "start_ns": self.blind_spots.start_ns,
            "start_monotonic_ns": self.origin_ns,
            "complete": is_last,
            "written": self.encoder.counts,
            "dropped": self.dropped,
            "lost": self.blind_spots.lost,
            "unavailable": self.blind_spots.unavailable,
        }))?;
        self.file.append(&self.encoder.text, ending.as_bytes())
    }
}
