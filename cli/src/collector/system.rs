//! The clocks and sizes that the probes and the collector must agree on, and the CPUs to spare.

use std::time::Duration;

use anyhow::Result;
use nix::time::{ClockId, clock_getres, clock_gettime};

pub fn page_size() -> u32 {
    // SAFETY: sysconf only reads.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as u32 }
}

/// By `isolcpus` or `nohz_full` at boot, or by a cpuset partition.
pub fn has_isolated_cpus() -> bool {
    let lists = [
        "/sys/devices/system/cpu/isolated",
        "/sys/devices/system/cpu/nohz_full",
        "/sys/fs/cgroup/cpuset.cpus.isolated",
    ];
    let mut lists = lists.iter().filter_map(|path| std::fs::read_to_string(path).ok());
    lists.any(|list| list.starts_with(|first: char| first.is_ascii_digit()))
}

pub fn tick() -> Result<Duration> {
    Ok(clock_getres(ClockId::CLOCK_MONOTONIC_COARSE)?.into())
}

/// The clock of `bpf_ktime_get_ns`, which a time namespace does not shift.
pub fn monotonic_ns() -> Result<u64> {
    let ours = Duration::from(clock_gettime(ClockId::CLOCK_MONOTONIC)?).as_nanos();
    let offsets = std::fs::read_to_string("/proc/self/timens_offsets").unwrap_or_default();
    Ok((ours as i128 - monotonic_offset(&offsets).unwrap_or(0)) as u64)
}

fn monotonic_offset(offsets: &str) -> Option<i128> {
    let line = offsets.lines().find_map(|line| line.strip_prefix("monotonic"))?;
    let mut numbers = line.split_whitespace().map(str::parse::<i128>);
    Some(numbers.next()?.ok()? * 1_000_000_000 + numbers.next()?.ok()?)
}

/// kernel.io_uring_disabled: 1 bars most users from io_uring, and 2 everyone.
pub fn io_uring_restriction() -> u8 {
    let level = std::fs::read_to_string("/proc/sys/kernel/io_uring_disabled").unwrap_or_default();
    level.trim().parse().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_namespace_may_be_ahead_or_behind() {
        assert_eq!(monotonic_offset("monotonic  -2  500\nboottime 7 0\n"), Some(-1_999_999_500));
        assert_eq!(monotonic_offset(""), None);
    }
}
