//! The rules of limits whose plants would depend on the host's disk and CPUs.

use super::*;
use crate::measures::compare::limit::{Bottleneck, LimitKind};
use crate::snapshot::{Connections, Disk, DiskUsage, Pools, Reason, Sleep, Sleeps, Switches};

const MILLISECOND: u64 = SECOND / 1000;

/// One second of a pool whose threads share the work evenly, on two CPUs. Times are in milliseconds.
fn second_of(threads: u64, running: u64, queued: u64) -> Snapshot {
    let [seconds, runqueue_seconds] = [running, queued].map(|ms| Nanos(ms * MILLISECOND));
    let mut process = Process { pid: 1, ..Process::default() };
    process.cpu.add(Cpu { seconds, runqueue_seconds, ..Cpu::default() });
    process.activities.add(Activities { activity: User, seconds, ..Activities::default() });
    process.pools.add(Pools {
        name: "main".into(),
        threads,
        seconds,
        runqueue_seconds,
        busiest_seconds: Nanos(seconds.0 / threads),
        ..Pools::default()
    });
    let mut second =
        Snapshot { seconds: Nanos(SECOND), processes: vec![process], ..Snapshot::default() };
    second.host.cpus = 2;
    second
}

/// Adds 1,000 reads of 1 ms each, for which the pool slept this long.
fn reading(mut second: Snapshot, disk: &str, asleep: u64) -> Snapshot {
    let (process, seconds) = (&mut second.processes[0], Nanos(asleep * MILLISECOND));
    process.disk.add(Disk { count: 1000, ..Disk::default() });
    process.sleeps.add(Sleeps { pool: "main".into(), kind: Sleep::Disk, seconds });
    let usage = DiskUsage { reads: 1000, request_seconds: Nanos(SECOND), ..DiskUsage::default() };
    second.host_usage.disks.insert(disk.into(), usage);
    second
}

fn limit(second: &Snapshot) -> Option<Bottleneck> {
    let mut series = Series::default();
    series.add(second);
    let mut runs = [Run::whole(second, &series)];
    name_runs(&mut runs, &[], 0);
    Explanation::of(&runs).runs[0].limit.clone()
}

#[test]
fn a_disk_that_readahead_keeps_busy_is_no_limit() {
    let kind = |running, asleep| {
        limit(&reading(second_of(1, running, 0), "vda", asleep)).map(|limit| limit.kind)
    };
    assert_eq!(kind(200, 800), Some(LimitKind::Device));
    assert_eq!(kind(700, 0), None);
}

#[test]
fn a_loop_device_that_is_short_of_cpus_is_not_told_to_deepen_its_queue() {
    let kind = |disk, queued| limit(&reading(second_of(4, 1550, queued), disk, 1000)).unwrap().kind;
    assert_eq!(kind("loop0", 500), LimitKind::Cpus);
    assert_eq!([kind("loop0", 0), kind("vda", 500)], [LimitKind::Device; 2]);
}

#[test]
fn one_connection_cannot_be_spread_over_the_loops() {
    let advice = |open| {
        let mut second = second_of(1, 990, 0);
        let process = &mut second.processes[0];
        process.pools.add(Pools {
            name: "main".into(),
            threads: 4,
            event_loop: true,
            ..Pools::default()
        });
        let (reason, seconds) = (Reason::EpollWait, Nanos(3 * SECOND));
        process.switches.add(Switches { reason, seconds, ..Switches::default() });
        process.connections.add(Connections { open, ..Connections::default() });
        limit(&second).unwrap().advice.unwrap()
    };
    assert!(advice(16).starts_with("Spread the connections"));
    assert!(advice(1).starts_with("Send the work over more connections"));
}
