//! Shares out the samples of bpf/probes/outside.h. docs/sockets.md gives the method.

use std::fs;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::records::Record;
use crate::collector::names::nth;
use crate::collector::sampler::PERIOD;
use crate::collector::skeleton::types::outside_key;
use crate::measures::total;
use crate::snapshot::{Nanos, Outside, OutsideKind};

/// Past this, most packets reach no socket, as on a router, and their cost is nobody's.
const MOST_WORK_PER_SOCKET_WORK: f64 = 5.0;
/// The ratio of the two is taken from about this many of the latest samples.
const REMEMBERED_SAMPLES: f64 = 2000.0;

#[derive(Default)]
pub struct OutsideWork {
    /// These two are by process, for the open interval.
    names: FxHashMap<u32, [u8; 16]>,
    disk_bytes: FxHashMap<u32, u64>,
    host_disk_bytes: Option<u64>,
    /// The most samples that any CPU had taken at the end of the last interval, and when that was.
    ticks: Option<(u64, Instant)>,
    /// By kind, the host's samples before a socket was reached, and at one.
    stages: [[f64; 2]; OutsideKind::ALL.len()],
}

/// All that the host has submitted to its block devices.
pub fn host_disk_bytes() -> Option<u64> {
    let counters = fs::read_to_string("/proc/vmstat").ok()?;
    let kibibytes = |name| counters.lines().find_map(|it| it.strip_prefix(name)?.parse().ok());
    Some(total([kibibytes("pgpgin ")?, kibibytes("pgpgout ")?]) * 1024)
}

impl OutsideWork {
    pub fn note(&mut self, record: &Record) {
        match record {
            Record::Process(it, _) => drop(self.names.insert(it.process, it.comm)),
            Record::Thread(it) if it.usage.disk_bytes > 0 => {
                *self.disk_bytes.entry(it.process).or_default() += it.usage.disk_bytes;
            }
            _ => {}
        }
    }

    /// The time that a sample has stood for since the last call. It is longer than the sampler's
    /// period where the kernel throttles perf events.
    pub fn time_per_sample(&mut self, ticks: u64) -> Duration {
        let earlier = self.ticks.replace((ticks, Instant::now()));
        let mean = earlier.and_then(|(before, then)| {
            then.elapsed().checked_div(ticks.checked_sub(before)?.try_into().ok()?)
        });
        mean.unwrap_or(PERIOD).max(PERIOD)
    }

    /// Ends an interval. Each row comes with its process.
    pub fn close(
        &mut self,
        samples: &[(outside_key, u64)],
        each: Duration,
        host_disk_bytes: Option<u64>,
    ) -> Vec<(u32, Outside)> {
        let (names, disk_bytes) =
            (std::mem::take(&mut self.names), std::mem::take(&mut self.disk_bytes));
        let row = |kind, samples: f64| Outside {
            kind,
            seconds: Nanos::from_seconds(samples * each.as_secs_f64()),
        };
        let kind_of = |key: &outside_key| nth(OutsideKind::ALL, key.kind.into());
        let mut on_disk = 0.0;
        for stages in &mut self.stages {
            let fading = (REMEMBERED_SAMPLES / (stages[0] + stages[1])).min(1.0);
            *stages = stages.map(|count| count * fading);
        }
        for (key, count) in samples.iter().filter(|(key, _)| key.owner == 0) {
            match kind_of(key) {
                OutsideKind::Disk => on_disk += *count as f64,
                kind => {
                    self.stages[kind as usize][usize::from(key.is_at_socket != 0)] += *count as f64
                }
            }
        }
        // What ran in a fellow worker's thread is in the service's own time.
        let is_kin = |key: &outside_key| {
            names.get(&key.running).is_some_and(|name| Some(name) == names.get(&key.owner))
        };
        let owned = samples.iter().filter(|(key, _)| key.owner != 0 && !is_kin(key));
        let mut rows = Vec::from_iter(owned.map(|(key, count)| {
            let [before, at_socket] = self.stages[kind_of(key) as usize];
            let factor = (1.0 + before / at_socket.max(1.0)).min(MOST_WORK_PER_SOCKET_WORK);
            (key.owner, row(kind_of(key), *count as f64 * factor))
        }));
        let earlier = std::mem::replace(&mut self.host_disk_bytes, host_disk_bytes);
        let of_host =
            host_disk_bytes.zip(earlier).map_or(0, |(now, then)| now.saturating_sub(then));
        let all = of_host.max(total(disk_bytes.values().copied())) as f64;
        let shares = disk_bytes.into_iter().filter(|_| on_disk > 0.0);
        rows.extend(
            shares.map(|(it, bytes)| (it, row(OutsideKind::Disk, on_disk * bytes as f64 / all))),
        );
        rows
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(owner: u32, running: u32, kind: OutsideKind, is_at_socket: bool) -> outside_key {
        outside_key { owner, running, kind: kind as u16, is_at_socket: is_at_socket.into() }
    }

    fn in_samples(rows: Vec<(u32, Outside)>) -> Vec<(u32, f64)> {
        let samples = |row: Outside| (row.seconds.seconds() / PERIOD.as_secs_f64()).round();
        rows.into_iter().map(|(process, row)| (process, samples(row))).collect()
    }

    #[test]
    fn the_way_to_the_sockets_is_shared_like_the_work_at_them() {
        let names = [(1, [1; 16]), (2, [1; 16]), (3, [3; 16])].into_iter().collect();
        let at =
            |owner, running, is_at_socket| key(owner, running, OutsideKind::Network, is_at_socket);
        let samples = [
            (at(0, 0, false), 100),
            (at(0, 0, true), 200),
            (at(1, 0, true), 40),
            (at(1, 2, true), 30),
            (at(1, 3, true), 10),
        ];
        let rows = OutsideWork { names, ..OutsideWork::default() }.close(&samples, PERIOD, None);
        assert_eq!(in_samples(rows), [(1, 60.0), (1, 15.0)]);
    }

    #[test]
    fn the_disks_workers_are_shared_by_bytes() {
        let mut work = OutsideWork::default();
        work.close(&[], PERIOD, Some(1000));
        work.disk_bytes.insert(1, 500);
        let rows = work.close(&[(key(0, 0, OutsideKind::Disk, false), 80)], PERIOD, Some(3000));
        assert_eq!(in_samples(rows), [(1, 20.0)]);
    }
}
