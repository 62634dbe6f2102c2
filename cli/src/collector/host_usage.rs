//! Reads the host's idle time, its disks' counters and the I/O limits of cgroups.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::Instant;

use crate::snapshot::{DiskUsage, HostUsage, IoLimit, Nanos, Process, Text};

/// /proc counts in USER_HZ, which is 100 on x86 and arm64.
const TICK_NS: u64 = 10_000_000;
const SECTOR_BYTES: u64 = 512;
/// Limits are looked up for this many processes: those that use most CPU time.
const MOST_LIMITED: usize = 4;
/// Each limit's name in `io.max`, its counter in `io.stat`, and on cgroup v1 its file, the file of
/// its counter and the word that marks it there.
const LIMITS: [[&str; 5]; 4] = [
    ["riops", "rios", "read_iops", "io_serviced", "Read"],
    ["wiops", "wios", "write_iops", "io_serviced", "Write"],
    ["rbps", "rbytes", "read_bps", "io_service_bytes", "Read"],
    ["wbps", "wbytes", "write_bps", "io_service_bytes", "Write"],
];

/// The counters since boot.
pub struct Counters {
    read_at: Instant,
    idle: Vec<Nanos>,
    /// By `major:minor`.
    disks: BTreeMap<String, (Text, DiskUsage)>,
    busy_disks: Vec<String>,
    limits: Vec<IoLimit>,
}

impl Counters {
    pub fn now() -> Self {
        let diskstats = read("/proc/diskstats");
        Self {
            read_at: Instant::now(),
            limits: Vec::new(),
            idle: idle_times(&read("/proc/stat")),
            disks: disks(&diskstats),
            busy_disks: busy_disks(&diskstats),
        }
    }

    /// Those with requests in flight, as `major:minor`.
    pub fn busy_disks(&self) -> impl Iterator<Item = &str> {
        self.busy_disks.iter().map(String::as_str)
    }

    /// From `before` to these. Empty where /proc cannot be read.
    pub fn since(&mut self, before: &Self, processes: &[Process]) -> HostUsage {
        if self.idle.is_empty() {
            return HostUsage::default();
        }
        let idle = self.idle.iter().zip(&before.idle);
        let used = self.disks.iter().filter_map(|(number, (name, now))| {
            let usage = now.combine(before.disks.get(number)?.1, u64::saturating_sub);
            let is_whole = || !Path::new(&format!("/sys/dev/block/{number}/partition")).exists();
            (usage.requests() > 0 && is_whole()).then(|| (name.clone(), usage))
        });
        let seconds = Nanos((self.read_at - before.read_at).as_nanos() as u64);
        let idle_seconds = idle.map(|(now, then)| Nanos(now.0.saturating_sub(then.0))).collect();
        let disks = BTreeMap::from_iter(used);
        // A request that a limit held back is issued by a kernel thread, so `disk` does not tell whose.
        let mut users = Vec::from_iter(processes.iter().filter(|_| !disks.is_empty()));
        users.sort_by_cached_key(|one| {
            Reverse(one.cpu.iter().map(|row| row.seconds).sum::<Nanos>())
        });
        let limits = users.into_iter().take(MOST_LIMITED).flat_map(|one| self.limits_over(one));
        for limit in Vec::from_iter(limits) {
            if self.limits.iter().all(|known| known.key() != limit.key()) {
                self.limits.push(limit);
            }
        }
        let io_limits = self.limits.iter().filter_map(|now| {
            let then = before.limits.iter().find(|then| then.key() == now.key())?;
            Some(IoLimit { used: now.used.saturating_sub(then.used), seconds, ..now.clone() })
        });
        HostUsage { seconds, idle_seconds, disks, io_limits: io_limits.collect() }
    }

    /// Each with all that its cgroup has ever used.
    fn limits_over(&self, process: &Process) -> Vec<IoLimit> {
        // On cgroup v1 each controller has its own path. That of a process that has gone is unknown.
        let listed = read(format!("/proc/{}/cgroup", process.pid));
        let v1 = listed.lines().find_map(|line| Some(line.split_once(":blkio:")?.1));
        let mut limits = Vec::new();
        for cgroup in Path::new(v1.unwrap_or(&process.cgroup)).ancestors().filter_map(Path::to_str)
        {
            let of_v1 =
                |file: &str| read(format!("/sys/fs/cgroup/blkio{cgroup}/blkio.throttle.{file}"));
            let of_v2 = |file: &str| read(format!("/sys/fs/cgroup{cgroup}/{file}"));
            let maxima = if v1.is_some() { String::new() } else { of_v2("io.max") };
            for [kind, counter, v1_limit, v1_counter, v1_word] in LIMITS {
                let set = match v1 {
                    Some(_) => numbers_after("", &of_v1(&format!("{v1_limit}_device"))),
                    None => numbers_after(kind, &maxima),
                };
                limits.extend(set.into_iter().filter_map(|(number, limit)| {
                    let used = match v1 {
                        Some(_) => {
                            numbers_after(v1_word, &of_v1(&format!("{v1_counter}_recursive")))
                        }
                        None => numbers_after(counter, &of_v2("io.stat")),
                    };
                    Some(IoLimit {
                        pid: process.pid,
                        cgroup: cgroup.into(),
                        disk: self.disks.get(&number)?.0.clone(),
                        kind: kind.into(),
                        limit,
                        used: used.get(&number).copied().unwrap_or(0),
                        seconds: Nanos(0),
                    })
                }));
            }
        }
        limits
    }
}

/// By the disk that begins each line, the number that follows `word`, or else the disk itself.
fn numbers_after(word: &str, text: &str) -> BTreeMap<String, u64> {
    let of_line = |line: &str| {
        let words = Vec::from_iter(line.split([' ', '=']));
        let at = words.iter().position(|it| word.is_empty() || *it == word)?;
        Some((words[0].to_owned(), words.get(at + 1)?.parse().ok()?))
    };
    text.lines().filter_map(of_line).collect()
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

fn busy_disks(diskstats: &str) -> Vec<String> {
    let busy = |line: &str| {
        let fields = Vec::from_iter(line.split_whitespace());
        (*fields.get(11)? != "0").then(|| format!("{}:{}", fields[0], fields[1]))
    };
    diskstats.lines().filter_map(busy).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limits_and_counters_are_read_as_both_versions_of_cgroups_write_them() {
        let only = |number| BTreeMap::from([("8:0".to_owned(), number)]);
        let maxima = "8:0 rbps=max wbps=max riops=200 wiops=max\n8:16 rbps=9 riops=max\n";
        assert_eq!(numbers_after("riops", maxima), only(200));
        assert_eq!(numbers_after("Write", "8:0 Read 5\n8:0 Write 7\nTotal 12\n"), only(7));
        assert_eq!(numbers_after("", "8:0 300\n"), only(300));
    }

    #[test]
    fn an_offline_cpu_keeps_its_place_and_a_disk_its_units() {
        let stat = "cpu  9 9 9 9 9\ncpu0 1 0 1 3 1 0\ncpu2 1 0 1 5 0 0\nintr 7\n";
        assert_eq!(idle_times(stat), [4, 0, 5].map(|ticks| Nanos(ticks * TICK_NS)));
        let (name, disk) = &disks(" 254  0 vda 10 0 80 3 2 0 16 4 0 5 7\n")["254:0"];
        assert_eq!((&**name, disk.requests(), disk.read_bytes), ("vda", 12, 40_960));
        assert_eq!(disk.request_seconds, Nanos(7_000_000));
    }
}
