//! How full the host's CPUs and disks were, whoever filled them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Nanos, Text};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HostUsage {
    /// The time that it covers.
    pub seconds: Nanos,
    /// By CPU number.
    pub idle_seconds: Vec<Nanos>,
    /// The disks that were in use, by name.
    pub disks: BTreeMap<Text, DiskUsage>,
    /// Those over the busiest of the measured processes.
    pub io_limits: Vec<IoLimit>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct DiskUsage {
    pub reads: u64,
    pub writes: u64,
    pub read_bytes: u64,
    pub write_bytes: u64,
    /// The requests' times, added up. Over the period's length, it is the mean number in flight.
    pub request_seconds: Nanos,
}

/// What a cgroup allows on one disk in a second.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct IoLimit {
    pub pid: u32,
    pub cgroup: Text,
    pub disk: Text,
    /// `riops`, `wiops`, `rbps` or `wbps`, as in `io.max`.
    pub kind: Text,
    pub limit: u64,
    /// What the cgroup did of that kind, and in how long.
    pub used: u64,
    pub seconds: Nanos,
}

impl IoLimit {
    pub fn key(&self) -> [&Text; 3] {
        [&self.cgroup, &self.disk, &self.kind]
    }
}

impl DiskUsage {
    /// Applies `with` to each counter of the two.
    pub fn combine(self, other: Self, with: fn(u64, u64) -> u64) -> Self {
        Self {
            reads: with(self.reads, other.reads),
            writes: with(self.writes, other.writes),
            read_bytes: with(self.read_bytes, other.read_bytes),
            write_bytes: with(self.write_bytes, other.write_bytes),
            request_seconds: Nanos(with(self.request_seconds.0, other.request_seconds.0)),
        }
    }

    pub fn requests(self) -> u64 {
        self.reads.saturating_add(self.writes)
    }
}

impl HostUsage {
    pub fn is_empty(&self) -> bool {
        self.seconds.0 == 0
    }

    pub(super) fn merge(&mut self, later: &Self) {
        self.seconds = self.seconds + later.seconds;
        self.idle_seconds.resize(self.idle_seconds.len().max(later.idle_seconds.len()), Nanos(0));
        self.idle_seconds
            .iter_mut()
            .zip(&later.idle_seconds)
            .for_each(|(sum, it)| *sum = *sum + *it);
        for (name, disk) in &later.disks {
            let sum = self.disks.entry(name.clone()).or_default();
            *sum = sum.combine(*disk, u64::saturating_add);
        }
        for now in &later.io_limits {
            let earlier = self.io_limits.iter().position(|it| it.key() == now.key());
            let sum = earlier.map(|at| self.io_limits.swap_remove(at)).unwrap_or_default();
            let (used, seconds) = (sum.used.saturating_add(now.used), sum.seconds + now.seconds);
            self.io_limits.push(IoLimit { used, seconds, ..now.clone() });
        }
    }
}
