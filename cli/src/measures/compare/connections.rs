//! A run's connections, and the memory for each.

use serde::Serialize;

use super::run::Run;
use crate::measures::total;
use crate::snapshot::MemoryKind;

/// The bytes are null if no look found a connection open.
#[derive(Clone, Copy, Serialize)]
pub struct Connected {
    pub open: u64,
    pub opened_per_second: f64,
    /// The next three together. Provided buffers are a part of the process's own once used.
    pub bytes_each: Option<f64>,
    pub own_bytes_each: Option<f64>,
    pub socket_bytes_each: Option<f64>,
    pub ring_bytes_each: Option<f64>,
    pub provided_bytes_each: Option<f64>,
}

impl Connected {
    pub(super) fn of(run: &Run) -> Option<Self> {
        let ports = &run.total.connections;
        if ports.is_empty() || !run.period.has("connections") {
            return None;
        }
        let seconds = run.period.seconds.seconds().max(1e-9);
        let peak = total(ports.iter().map(|port| port.open));
        // The peaks of processes that have exited do not add up, though they may have lived at once.
        let mean = total(ports.iter().map(|port| port.open_seconds.0)) as f64 / 1e9 / seconds;
        let each = |kinds: &[MemoryKind]| {
            let rows = run.total.connection_memory.iter().filter(|row| kinds.contains(&row.kind));
            (peak > 0).then(|| total(rows.map(|row| row.bytes)) as f64 / peak as f64)
        };
        Some(Self {
            open: peak.max(mean as u64),
            opened_per_second: total(ports.iter().map(|port| port.opened)) as f64 / seconds,
            bytes_each: each(&[MemoryKind::Own, MemoryKind::Sockets, MemoryKind::Rings]),
            own_bytes_each: each(&[MemoryKind::Own]),
            socket_bytes_each: each(&[MemoryKind::Sockets]),
            ring_bytes_each: each(&[MemoryKind::Rings]),
            provided_bytes_each: each(&[MemoryKind::Provided]),
        })
    }

    /// How many more bytes `later` has for each connection. All that a process holds is divided by
    /// its connections, so the two must have about as many.
    pub(super) fn bytes_more(self, later: Self) -> Option<f64> {
        const ALIKE: f64 = 1.1;
        let is_alike = self.open.max(later.open) as f64 <= ALIKE * self.open.min(later.open) as f64;
        Some(later.bytes_each? - self.bytes_each?).filter(|_| is_alike)
    }
}
