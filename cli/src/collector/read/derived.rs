//! The counters that are not simply columns of one table: each `DERIVED_COUNTER` in bpf/ names a
//! function here.

use super::counters::*;
use super::process::Interval;
use super::threads::OTHER_POOL;
use crate::collector::budget::meters::Meters;
use crate::collector::budget::replies::Flow;
use crate::collector::names::{Names, nth, uring};
use crate::collector::skeleton::types::{feature_bit, file_kind};
use crate::snapshot::*;

pub fn off_cpu(to: &mut Interval, _: &Names, counts: OffCpuCounts) {
    let (reason, role) = (nth(Reason::ALL, counts.reason), nth(Role::ALL, counts.role));
    if let Some(&by) = Waker::ALL.get(counts.waker).filter(|_| counts.count > 0) {
        to.ledger.wakeups.add(Wakeups { role, by, count: counts.count });
    }
    let count = if counts.has_switch == 0 { 0 } else { counts.count };
    if (count, counts.ns, counts.iowait_ns) == (0, 0, 0) {
        return;
    }
    let (seconds, iowait_seconds) = (Nanos(counts.ns), Nanos(counts.iowait_ns));
    to.ledger.switches.add(Switches { role, reason, count, seconds, iowait_seconds });
    if reason == Reason::HybridSleep && counts.ns > 0 {
        to.ledger.polling.add(Polling { role, sleep_seconds: seconds, ..Polling::default() });
    }
}

pub fn waits(to: &mut Interval, _: &Names, counts: WaitsCounts) {
    let WaitsCounts { calls, submitted, events, .. } = counts;
    let calls_if = |condition| if condition { calls } else { 0 };
    to.ledger.waits.add(Waits {
        call: nth(Call::ALL, counts.call),
        calls,
        submitting: calls_if(counts.is_submitting != 0),
        waiting: calls_if(counts.is_waiting != 0),
        empty: calls_if(counts.is_waiting != 0 && counts.has_events == 0),
        submitted,
        events,
        ..Waits::default()
    });
}

pub fn requests(to: &mut Interval, names: &Names, counts: RequestsCounts) {
    let RequestsCounts { op, count, detail: ring, .. } = counts;
    if count > 0 {
        let (op, mut skip_cqe) = (names.opcode(op), 0);
        for feature in uring::features(&op, counts.features as u32) {
            skip_cqe += if feature == Feature::SkipCqe { count } else { 0 };
            to.ledger.usage.add(Usage { op: op.clone(), feature, count });
        }
        let count_if = |bit: feature_bit| count * u64::from(counts.features as u32 & bit.0 != 0);
        let skip_empty = count_if(feature_bit::USES_SKIP_WITHOUT_DATA);
        let exact = count_if(feature_bit::USES_EXACT_RECEIVE);
        to.ledger.requests.add(Requests { op, count, skip_cqe, skip_empty, exact });
        to.ring(ring as u32).requests += count;
    }
}

pub fn completions(to: &mut Interval, names: &Names, counts: CompletionsCounts) {
    let CompletionsCounts { count, errors, bytes, detail: full_ring, .. } = counts;
    to.ledger.completions.add(Completions {
        op: names.opcode(counts.op),
        path: nth(Path::ALL, counts.path),
        count,
        errors,
        bytes,
        empty: count * counts.is_empty as u64,
        skip_failed: count * counts.skip_failed as u64,
        ..Completions::default()
    });
    if full_ring != 0 {
        to.ring(full_ring as u32).overflows += count;
    }
}

pub fn syscall_errors(to: &mut Interval, names: &Names, counts: SyscallErrorsCounts) {
    let SyscallErrorsCounts { count, errors, would_block, .. } = counts;
    let (name, errno) = (names.syscall(counts.name), names.errno(counts.errno));
    to.ledger.failures.add(Failures { name: name.clone(), errno, count: errors });
    let avoidable = errors * counts.is_avoidable as u64;
    let row = Syscalls { name, count, errors, would_block, avoidable, ..Syscalls::default() };
    to.ledger.syscalls.add(row);
}

pub fn aio_failures(to: &mut Interval, names: &Names, counts: AioFailuresCounts) {
    let name = match (counts.is_read, counts.is_sync) {
        (0, 0) => "aio_write",
        (0, _) => "aio_fsync",
        _ => "aio_read",
    };
    let errno = names.errno(counts.errno);
    to.ledger.failures.add(Failures { name: name.into(), errno, count: counts.count });
}

pub fn delays(to: &mut Interval, _: &Names, counts: DelaysCounts) {
    let mut time = Histogram::default();
    time.add_to_bucket(counts.time_bucket, counts.weight);
    (time.timed, time.seconds) = (counts.timed, Nanos(counts.weighted_ns));
    let stage = nth(Stage::ALL, counts.stage);
    to.ledger.delays.add(Delays { stage, count: counts.weight, time, ..Delays::default() });
}

pub fn replies(to: &mut Interval, _: &Names, counts: RepliesCounts) {
    let mut time = Histogram::default();
    time.add_to_bucket(counts.time_bucket, counts.weight);
    (time.timed, time.seconds) = (counts.timed, Nanos(counts.weighted_ns));
    let port = counts.port as u32;
    to.ledger.replies.add(Replies { port, count: counts.weight, time, ..Replies::default() });
}

pub fn traffic(to: &mut Interval, _: &Names, counts: TrafficCounts) {
    let TrafficCounts { is_out, bytes, segments, .. } = counts;
    let port = counts.port as u32;
    let traffic = to.exact.traffic.0.entry(port).or_default();
    if counts.is_traced != 0 {
        traffic.traced[is_out] += Flow { bytes, segments };
    } else {
        traffic.all[is_out] += Flow { bytes, segments };
        let (bytes_in, bytes_out) = if is_out == 0 { (bytes, 0) } else { (0, bytes) };
        to.ledger.replies.add(Replies { port, bytes_in, bytes_out, ..Replies::default() });
    }
}

pub fn backlog(to: &mut Interval, _: &Names, counts: BacklogCounts) {
    let kind = nth(BacklogKind::ALL, counts.what);
    let earlier = to.ledger.backlog.iter().find(|row| row.kind == kind).map_or(0, |row| row.count);
    let (count, oldest_seconds) = (earlier + counts.count, Nanos(counts.detail));
    to.ledger.backlog.add(Backlog { kind, count, oldest_seconds });
}

pub fn unpooled(to: &mut Interval, _: &Names, counts: UnpooledCounts) {
    let UnpooledCounts { role, switches, preemptions, syscalls, .. } = counts;
    to.exact.add_switches(nth(Role::ALL, role), switches, preemptions);
    to.ledger.pools.add(Pools { name: OTHER_POOL.into(), switches, syscalls, ..Pools::default() });
}

pub fn metered(to: &mut Interval, _: &Names, counts: MeteredCounts) {
    let MeteredCounts { ns, io_calls, disk_bytes, .. } = counts;
    let meters = Meters { cpu: ns, io_calls, disk_bytes, ..Meters::default() };
    to.exact.add_meters(nth(Role::ALL, counts.role), counts.in_window != 0, meters);
}

pub fn lone_overflows(to: &mut Interval, _: &Names, counts: LoneOverflowsCounts) {
    if counts.is_teardown == 0 {
        to.ring(counts.detail as u32).overflows += counts.count;
    }
}

pub fn punts(to: &mut Interval, names: &Names, counts: PuntsCounts) {
    let target = match file_kind(counts.file_kind as u32) {
        file_kind::FILE_ON_FILESYSTEM => Text::from_c_bytes(&counts.detail.to_ne_bytes()),
        file_kind::FILE_SOCKET => "socket".into(),
        file_kind::FILE_PIPE => "pipe".into(),
        file_kind::FILE_BLOCK => "block".into(),
        file_kind::FILE_CHAR => "char".into(),
        file_kind::FILE_ANON => "anon".into(),
        _ => "none".into(),
    };
    let (op, reason) = (names.opcode(counts.op), nth(PuntReason::ALL, counts.reason));
    to.ledger.punts.add(Punts { op, reason, target, count: counts.count });
}

pub fn blamed(to: &mut Interval, _: &Names, counts: BlamedCounts) {
    to.blamed.push(counts);
}

pub fn samples(to: &mut Interval, _: &Names, counts: SamplesCounts) {
    to.samples.push(counts);
}
