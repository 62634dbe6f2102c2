//! Reads the host's idle time, its disks' counters and the I/O limits of cgroups.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::Instant;

use crate::snapshot::{DiskUsage, HostUsage, IoLimit, Nanos, Process, Text};

/// /proc counts in USER_HZ, which is 100 on x86 and arm64.
const TICK_NS: u64 = 10_000_000;
const SECTOR_BYTES: u64 = 512;
/// Limits are looked up for this many processes: those with the most block requests.
const MOST_LIMITED: usize = 4;
const V1_LIMITS: [(&str, &str); 4] =
    [("riops", "read_iops"), ("wiops", "write_iops"), ("rbps", "read_bps"), ("wbps", "write_bps")];

/// The counters since boot.
pub struct Counters {
    read_at: Instant,
    idle: Vec<Nanos>,
    /// By `major:minor`.
    disks: BTreeMap<String, (Text, DiskUsage)>,
}

impl Counters {
    pub fn now() -> Self {
        Self {
            read_at: Instant::now(),
            idle: idle_times(&read("/proc/stat")),
            disks: disks(&read("/proc/diskstats")),
        }
    }

    /// From `before` to these. Empty where /proc cannot be read.
    pub fn since(&self, before: &Self, processes: &[Process]) -> HostUsage {
        if self.idle.is_empty() {
            return HostUsage::default();
        }
        let idle = self.idle.iter().zip(&before.idle);
        let used = self.disks.iter().filter_map(|(number, (name, now))| {
            let usage = now.combine(before.disks.get(number)?.1, u64::saturating_sub);
            let is_whole = || !Path::new(&format!("/sys/dev/block/{number}/partition")).exists();
            (usage.requests() > 0 && is_whole()).then(|| (name.clone(), usage))
        });
        let mut users = Vec::from_iter(processes.iter().filter(|one| !one.disk.is_empty()));
        users.sort_by_key(|one| std::cmp::Reverse(one.disk[0].count));
        let limits = users.into_iter().take(MOST_LIMITED).flat_map(|one| self.limits_over(one));
        HostUsage {
            seconds: Nanos((self.read_at - before.read_at).as_nanos() as u64),
            idle_seconds: idle.map(|(now, then)| Nanos(now.0.saturating_sub(then.0))).collect(),
            disks: used.collect(),
            io_limits: limits.collect(),
        }
    }

    fn limits_over(&self, process: &Process) -> Vec<IoLimit> {
        // On cgroup v1 each controller has its own path. That of a process that has gone is unknown.
        let listed = read(format!("/proc/{}/cgroup", process.pid));
        let own = listed.lines().find_map(|line| Some(line.split_once(":blkio:")?.1));
        let mut limits = Vec::new();
        for cgroup in Path::new(own.unwrap_or(&process.cgroup)).ancestors() {
            let cgroup = cgroup.to_string_lossy();
            let mut lines = read(format!("/sys/fs/cgroup{cgroup}/io.max"));
            for (kind, file) in V1_LIMITS {
                let path = format!("/sys/fs/cgroup/blkio{cgroup}/blkio.throttle.{file}_device");
                lines += &read(path).replace(' ', &format!(" {kind}="));
            }
            for (number, settings) in lines.lines().filter_map(|line| line.split_once(' ')) {
                limits.extend(settings.split(' ').filter_map(|setting| {
                    let (kind, limit) = setting.split_once('=')?;
                    Some(IoLimit {
                        pid: process.pid,
                        cgroup: (*cgroup).into(),
                        disk: self.disks.get(number)?.0.clone(),
                        kind: kind.into(),
                        limit: limit.parse().ok()?,
                    })
                }));
            }
        }
        limits
    }
}

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap_or_default()
}

/// With iowait, in which a CPU is free too. One that is offline has none.
fn idle_times(stat: &str) -> Vec<Nanos> {
    let mut idle = Vec::new();
    for line in stat.lines().filter_map(|line| line.strip_prefix("cpu")) {
        let numbers = Vec::from_iter(line.split(' ').map_while(|it| it.parse::<u64>().ok()));
        if let [cpu, _, _, _, free, iowait, ..] = numbers[..] {
            idle.resize(cpu as usize, Nanos(0));
            idle.push(Nanos((free + iowait) * TICK_NS));
        }
    }
    idle
}

fn disks(diskstats: &str) -> BTreeMap<String, (Text, DiskUsage)> {
    let disk = |line: &str| {
        let fields = Vec::from_iter(line.split_whitespace());
        let at = |index: usize| fields.get(index)?.parse::<u64>().ok();
        let usage = DiskUsage {
            reads: at(3)?,
            writes: at(7)?,
            read_bytes: at(5)? * SECTOR_BYTES,
            write_bytes: at(9)? * SECTOR_BYTES,
            request_seconds: Nanos((at(6)? + at(10)?) * 1_000_000),
        };
        Some((format!("{}:{}", fields[0], fields[1]), (fields[2].into(), usage)))
    };
    diskstats.lines().filter_map(disk).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_offline_cpu_keeps_its_place_and_a_disk_its_units() {
        let stat = "cpu  9 9 9 9 9\ncpu0 1 0 1 3 1 0\ncpu2 1 0 1 5 0 0\nintr 7\n";
        assert_eq!(idle_times(stat), [4, 0, 5].map(|ticks| Nanos(ticks * TICK_NS)));
        let (name, disk) = &disks(" 254  0 vda 10 0 80 3 2 0 16 4 0 5 7\n")["254:0"];
        assert_eq!((&**name, disk.requests(), disk.read_bytes), ("vda", 12, 40_960));
        assert_eq!(disk.request_seconds, Nanos(7_000_000));
    }
}
