//! Findings about how the event loop calls the kernel.

use super::cause::Cause;
use super::rule::{Rule, Symptom};
use super::spin::is_spinning;
use super::subject::{Subject, runnable};
use super::thresholds::*;
use crate::measures::files::Culprit;
use crate::measures::pools::hands_off_io;
use crate::measures::usage::{waits_for_storage, waits_in};
use crate::measures::{ring_traffic, share, total};
use crate::snapshot::{
    Call, Histogram, Nanos, Path, Process, Reason, Role, Stalls, Trouble, Waits,
};

pub const NO_BATCHING: Rule = Rule {
    id: "no-batching",
    needs: &["waits", "requests"],
    symptom: Symptom::Rate(|process| {
        let calls = process.waits.iter().map(|waits| waits.calls.min(carried(process, waits).0));
        ENTERS.time_for(calls.max().unwrap_or(0))
    }),
    adds_up: true,
    find: no_batching,
};

pub const EPOLL_BUSY_LOOP: Rule = Rule {
    id: "epoll-busy-loop",
    needs: &["waits"],
    symptom: Symptom::Rate(|process| {
        EMPTY_WAITS.time_for(waits_in(process, Call::Epoll).map_or(0, |waits| waits.empty))
    }),
    adds_up: true,
    find: busy_loop,
};

pub const LOOP_STALL: Rule = Rule {
    id: "loop-stall",
    needs: &["waits.stalls"],
    symptom: Symptom::Amount(|process| {
        let stalled = process.waits.iter().filter(|waits| long_gaps(waits) > 0);
        let looked_at = process.stalls.iter().map(|row| row.longest_seconds);
        let longest = stalled.filter_map(|waits| waits.stalls.max()).chain(looked_at).max();
        longest.filter(|&it| it >= BRIEF_STALL).map_or(0, u64::from)
    }),
    adds_up: false,
    find: stall,
};

/// The requests that these calls carried, and their bytes.
fn carried(process: &Process, waits: &Waits) -> (u64, u64) {
    match waits.call {
        Call::IoUringEnter => {
            let rows = || process.completions.iter();
            let notifications = rows().filter(|row| row.path == Path::Notification);
            let notifications = total(notifications.map(|row| row.count));
            (
                ring_traffic(process).saturating_sub(notifications),
                total(rows().map(|row| row.bytes)),
            )
        }
        Call::Aio => {
            let rows = process.syscalls.iter().filter(|row| row.name.contains("getevents"));
            (waits.submitted, total(rows.map(|row| row.bytes)))
        }
        _ => (0, 0),
    }
}

fn no_batching(subject: Subject) -> Option<Cause> {
    let unbatched = |waits: &Waits| {
        let (operations, bytes) = carried(subject.process, waits);
        let each = share(waits.calls, operations);
        let submit_only = waits.calls.saturating_sub(waits.waiting).min(waits.submitting);
        let wait_only = waits.calls.saturating_sub(waits.submitting).min(waits.waiting);
        // Linux AIO has no call that does both.
        let split = waits.call == Call::IoUringEnter
            && share(submit_only.min(wait_only), waits.calls) >= SPLIT_SHARE;
        let least = if split { SPLIT_ENTERS_PER_OPERATION } else { ENTERS_PER_OPERATION };
        (subject.frequent(waits.calls.min(operations), ENTERS) && each >= least).then(|| {
            Cause::NoBatching {
                call: waits.call.as_str(),
                enters: waits.calls,
                operations,
                enters_per_operation: each,
                submit_only,
                wait_only,
                split,
                large: bytes / operations >= LARGE_REQUEST_BYTES,
                waits_for_storage: waits_for_storage(subject.process),
            }
        })
    };
    subject.process.waits.iter().find_map(unbatched).filter(|_| !is_spinning(subject))
}

pub fn busy_loop(subject: Subject) -> Option<Cause> {
    let &Waits { waiting: waits, empty, ref time, .. } = waits_in(subject.process, Call::Epoll)?;
    let empty_share = share(empty, waits);
    let is_busy = subject.frequent(empty, EMPTY_WAITS)
        && empty_share >= EMPTY_WAITS_SHARE
        && time.quantile(0.5).is_none_or(|median| median <= EMPTY_WAIT_MEDIAN);
    let hands_off_io = is_busy && hands_off_io(subject.process);
    is_busy.then_some(Cause::EpollBusyLoop { waits, empty, empty_share, hands_off_io })
}

fn long_gaps(waits: &Waits) -> u64 {
    let buckets = waits.stalls.buckets();
    total(buckets.filter(|gap| Histogram::bucket_start(gap.0) >= STALL).map(|gap| gap.1))
}

fn stall(subject: Subject) -> Option<Cause> {
    let process = subject.process;
    let long = (process.waits.iter())
        .filter(|waits| long_gaps(waits) > 0 && has_clients(subject, waits.call))
        .filter(|waits| subject.has_current_probes() || thread_gap_is_stall(subject, waits))
        .max_by_key(|waits| waits.stalls.max());
    let least = if long.is_some() { STALL } else { BRIEF_STALL };
    let seen = process.stalls.iter().filter(|row| {
        // The sampler's measure of a gap is a few ticks short.
        row.longest_seconds >= Nanos(least.0 / 2).max(BRIEF_STALL)
            && long.map_or(has_clients(subject, row.call), |waits| waits.call == row.call)
    });
    let worst = seen.clone().max_by_key(|row| row.longest_seconds);
    let (call, longest_seconds, stalls, least) = match long {
        Some(waits) => (waits.call, waits.stalls.max()?, long_gaps(waits), least),
        None => {
            // A row tells only its longest stall and their sum.
            let sure = |row: &Stalls| {
                let spare = row.seconds.0.saturating_sub(row.count.saturating_mul(least.0));
                (spare / (row.longest_seconds.0 - least.0).max(1)).clamp(1, row.count.max(1))
            };
            (worst?.call, worst?.longest_seconds, total(seen.map(sure)), least)
        }
    };
    Some(Cause::LoopStall {
        call: call.as_str(),
        longest_seconds,
        stalls,
        waits: waits_in(process, call).map_or(0, |waits| waits.waiting),
        cause: worst.map(|row| row.cause),
        place: worst.map(|row| row.place.clone()).filter(|place| !place.is_empty()),
        least,
        file: Culprit::of(process, Trouble::Blocked, |_| true).filter(|file| {
            let stalled = waits_in(process, call).map_or(0, |waits| waits.stalls.seconds.0);
            share(file.seconds.0, stalled) >= BLAMED_SHARE
        }),
    })
}

/// A gap keeps nobody waiting when a ring only does file I/O.
fn has_clients(subject: Subject, call: Call) -> bool {
    let process = subject.process;
    let polls = || {
        subject.completions(Path::FastPoll) > 0
            || !process.replies.is_empty()
            || process.pending.iter().any(|row| row.path == Path::FastPoll)
    };
    call == Call::Epoll || call == Call::IoUringEnter && polls()
}

/// A thread's gap may be its wait for a CPU, its rest while another has the loop, or a time in
/// which SQPOLL spared it every call.
fn thread_gap_is_stall(subject: Subject, waits: &Waits) -> bool {
    let parked = subject.process.switches.iter().filter(|row| row.reason == Reason::Futex);
    let parked = total(parked.map(|row| row.count));
    let queued = subject.cpu(Role::App).runqueue_seconds;
    let contended =
        share(queued.0, runnable(subject.process, &[Role::App]).0) >= STALL_QUEUED_SHARE;
    let was_queued = contended && Some(queued + queued) >= waits.stalls.max();
    let needs_no_call = waits.call == Call::IoUringEnter && subject.has_ring_with("SQPOLL");
    waits.waiting >= STALL_LOOP_WAITS
        && share(parked, waits.waiting) < STALL_FUTEX_PER_WAIT
        && !was_queued
        && !needs_no_call
}
