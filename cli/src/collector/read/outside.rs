//! Shares out the samples of bpf/probes/outside.h. docs/sockets.md gives the method.

use std::fs;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::records::Record;
use crate::collector::names::nth;
use crate::collector::sampler::PERIOD;
use crate::collector::skeleton::types::{outside_key, packet_stage};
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
    /// By kind.
    stages: [Stages; OutsideKind::ALL.len()],
}

/// The host's latest samples, by `packet_stage`.
#[derive(Clone, Copy, Default)]
struct Stages([f64; 4]);

impl Stages {
    fn fade(&mut self) {
        let fading = (REMEMBERED_SAMPLES / self.0.iter().sum::<f64>()).min(1.0);
        self.0 = self.0.map(|count| count * fading);
    }

    /// How many samples one at a socket stands for. The interrupts are shared by all softirqs.
    fn factor(self) -> f64 {
        let of = |stage: packet_stage| self.0[stage.0 as usize];
        let at_socket = of(packet_stage::AT_SOCKET).max(1.0);
        let packets = at_socket + of(packet_stage::BEFORE_SOCKET);
        let softirqs = packets + of(packet_stage::IN_OTHER_SOFTIRQ);
        let interrupts = 1.0 + of(packet_stage::IN_INTERRUPT) / softirqs;
        (packets / at_socket).min(MOST_WORK_PER_SOCKET_WORK) * interrupts
    }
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
        self.stages.iter_mut().for_each(Stages::fade);
        for (key, count) in samples.iter().filter(|(key, _)| key.owner == 0) {
            match kind_of(key) {
                OutsideKind::Disk => on_disk += *count as f64,
                kind => self.stages[kind as usize].0[usize::from(key.stage)] += *count as f64,
            }
        }
        // What ran in a fellow worker's thread is in the service's own time.
        let is_kin = |key: &outside_key| {
            names.get(&key.running).is_some_and(|name| Some(name) == names.get(&key.owner))
        };
        let owned = samples.iter().filter(|(key, _)| key.owner != 0 && !is_kin(key));
        let mut rows = Vec::from_iter(owned.map(|(key, count)| {
            let factor = self.stages[kind_of(key) as usize].factor();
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

    fn key(owner: u32, running: u32, kind: OutsideKind, stage: packet_stage) -> outside_key {
        outside_key { owner, running, kind: kind as u16, stage: stage.0 as u16 }
    }

    fn in_samples(rows: Vec<(u32, Outside)>) -> Vec<(u32, f64)> {
        let samples = |row: Outside| (row.seconds.seconds() / PERIOD.as_secs_f64()).round();
        rows.into_iter().map(|(process, row)| (process, samples(row))).collect()
    }

    #[test]
    fn the_way_to_the_sockets_is_shared_like_the_work_at_them() {
        let names = [(1, [1; 16]), (2, [1; 16]), (3, [3; 16])].into_iter().collect();
        let at = |owner, running, stage| key(owner, running, OutsideKind::Network, stage);
        let samples = [
            (at(0, 0, packet_stage::BEFORE_SOCKET), 100),
            (at(0, 0, packet_stage::AT_SOCKET), 200),
            (at(1, 0, packet_stage::AT_SOCKET), 40),
            (at(1, 2, packet_stage::AT_SOCKET), 30),
            (at(1, 3, packet_stage::AT_SOCKET), 10),
        ];
        let rows = OutsideWork { names, ..OutsideWork::default() }.close(&samples, PERIOD, None);
        assert_eq!(in_samples(rows), [(1, 60.0), (1, 15.0)]);
    }

    #[test]
    fn packets_get_their_share_of_the_interrupts() {
        let at = |owner, stage| key(owner, 0, OutsideKind::Network, stage);
        let samples = [
            (at(0, packet_stage::AT_SOCKET), 100),
            (at(0, packet_stage::IN_OTHER_SOFTIRQ), 300),
            (at(0, packet_stage::IN_INTERRUPT), 200),
            (at(1, packet_stage::AT_SOCKET), 100),
        ];
        assert_eq!(in_samples(OutsideWork::default().close(&samples, PERIOD, None)), [(1, 150.0)]);
    }

    #[test]
    fn the_disks_workers_are_shared_by_bytes() {
        let mut work = OutsideWork::default();
        work.close(&[], PERIOD, Some(1000));
        work.disk_bytes.insert(1, 500);
        let rows = work.close(
            &[(key(0, 0, OutsideKind::Disk, packet_stage::BEFORE_SOCKET), 80)],
            PERIOD,
            Some(3000),
        );
        assert_eq!(in_samples(rows), [(1, 20.0)]);
    }
}
