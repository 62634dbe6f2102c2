//! What a rule looks at.

use std::ops::Deref;

use super::thresholds::{Floor, LEAST_TIME};
use crate::measures::total;
use crate::measures::usage::has_flag;
use crate::snapshot::{Cpu, Nanos, Path, Process, Reason, Role, Snapshot};

/// The time that one service is judged over.
#[derive(Clone, Copy)]
pub struct Period<'a> {
    /// Only for its host and what it has: its processes and length may cover more.
    pub snapshot: &'a Snapshot,
    pub service: u32,
    pub seconds: Nanos,
    /// The rings that the service has had, if none of them ever carried a request.
    pub unused_rings: u64,
}

impl<'a> Period<'a> {
    pub fn of(snapshot: &'a Snapshot, service: u32, seconds: Nanos) -> Self {
        Self { snapshot, service, seconds, unused_rings: 0 }
    }

    pub fn per_second(&self, count: u64) -> f64 {
        count as f64 / self.seconds.seconds().max(1e-9)
    }

    /// How many CPUs or threads this much time keeps occupied.
    pub fn load(&self, time: Nanos) -> f64 {
        self.per_second(time.0) / 1e9
    }

    pub fn frequent(&self, count: u64, floor: Floor) -> bool {
        count >= floor.count && self.per_second(count) >= floor.per_second
    }

    pub fn sustained(&self, time: Nanos, load: f64) -> bool {
        time >= LEAST_TIME && self.load(time) >= load
    }

    pub fn kernel_offers(&self, feature: &str) -> bool {
        self.snapshot.host.features.iter().any(|offered| *offered == feature)
    }
}

/// A process, or the sum of several, over one period.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub period: Period<'a>,
    pub process: &'a Process,
}

impl<'a> Deref for Subject<'a> {
    type Target = Period<'a>;
    fn deref(&self) -> &Period<'a> {
        &self.period
    }
}

impl Subject<'_> {
    pub fn cpu(&self, role: Role) -> Cpu {
        self.process.cpu.iter().find(|row| row.role == role).cloned().unwrap_or_default()
    }

    /// False in an older recording, whose stalls are those of threads and whose overflows include
    /// what an exit cancelled. Such a recording names no services either.
    pub fn has_current_probes(&self) -> bool {
        self.process.service != 0
    }

    pub fn off_cpu(&self, role: Role, wanted: impl Fn(Reason) -> bool) -> Nanos {
        let rows = self.process.switches.iter().filter(|row| row.role == role);
        rows.filter(|row| wanted(row.reason)).map(|row| row.seconds).sum()
    }

    pub fn completions(&self, path: Path) -> u64 {
        total(self.process.completions.iter().filter(|row| row.path == path).map(|row| row.count))
    }

    pub fn has_ring_with(&self, flag: &str) -> bool {
        self.process.rings.iter().any(|ring| has_flag(ring, flag))
    }
}

/// The CPU time that these roles would have used on an idle host.
pub fn runnable(process: &Process, roles: &[Role]) -> Nanos {
    let rows = process.cpu.iter().filter(|row| roles.contains(&row.role));
    rows.map(|row| row.seconds + row.runqueue_seconds).sum()
}
