//! Empties the kernel's tables of files, buffer rings, sockets and work outside the threads.

use std::time::{Duration, Instant};

use anyhow::Result;
use libbpf_rs::{MapCore, MapFlags};

use super::holdings::{drain, take_health, take_holdings};
use super::outside;
use crate::collector::Collector;
use crate::collector::skeleton::decode;
use crate::collector::skeleton::types::{buffer_ring, buffer_ring_key};
use crate::snapshot::BufferRings;

impl Collector {
    /// After each walk over the sockets.
    pub(super) fn read_holdings(&mut self) -> Result<()> {
        let since = std::mem::replace(&mut self.sockets_walked, Instant::now()).elapsed();
        let (maps, to) = (&self.skeleton.maps, &mut *self.accumulator.borrow_mut());
        take_holdings(&maps.holdings, since, to)?;
        take_health(&maps.socket_health, to)
    }

    pub(in crate::collector) fn begin_outside_work(&mut self) {
        let disk_bytes = outside::host_disk_bytes();
        self.accumulator.borrow_mut().outside.close(&[], Duration::ZERO, disk_bytes);
        if disk_bytes.is_none() {
            self.unavailable.entry("outside".into()).or_insert("/proc/vmstat is hidden".into());
        }
    }

    /// At the end of an interval, after its counts and records were read.
    pub(in crate::collector) fn read_surroundings(&self) -> Result<()> {
        let (maps, to) = (&self.skeleton.maps, &mut *self.accumulator.borrow_mut());
        to.files.take_from(&maps.blamed_files)?;
        for (key, seen) in drain::<_, buffer_ring>(&maps.buffer_rings)? {
            to.ledger_of(seen.process).buffer_rings.add(buffer_ring_row(key, seen));
        }
        let samples = drain(&maps.outside_samples)?;
        let ticks = maps.sampler_ticks.lookup_percpu(&[0; 4], MapFlags::ANY)?;
        let ticks = ticks.iter().flatten().map(|bytes| decode::<u64>(bytes)).max();
        let each = to.outside.time_per_sample(ticks.unwrap_or(0));
        for (process, row) in to.outside.close(&samples, each, outside::host_disk_bytes()) {
            to.ledger_of(process).outside.add(row);
        }
        Ok(())
    }
}

fn buffer_ring_row(key: buffer_ring_key, seen: buffer_ring) -> BufferRings {
    BufferRings {
        ring: seen.ring,
        group: key.group as u32,
        entries: seen.entries.into(),
        buffer_bytes: seen.buffer_bytes.into(),
        most_empty: seen.entries.saturating_sub(seen.fewest).into(),
        refusals: seen.refusals.into(),
        shortfall: seen.worst_shortfall.into(),
    }
}
