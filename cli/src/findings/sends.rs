//! Findings about sends that are held up.

use super::cause::Cause;
use super::rule::{Rule, Symptom};
use super::subject::Subject;
use super::thresholds::*;
use crate::measures::operation::{by_ring, by_syscall};
use crate::measures::usage::waits_in;
use crate::measures::{delays, share, total};
use crate::snapshot::{Call, Completions, Nanos, Path, Process, Stage};

pub const ZEROCOPY_WAIT: Rule = Rule {
    id: "zerocopy-wait",
    needs: &["completions.latency", "waits"],
    symptom: Symptom::Rate(|process| {
        ZEROCOPY_SENDS.time_for(notifications(process).map_or(0, |row| row.count))
    }),
    adds_up: false,
    find: zerocopy_wait,
};

pub const NAGLE_DELAY: Rule = Rule {
    id: "nagle-delay",
    needs: &["delays"],
    symptom: Symptom::Rate(|process| NAGLE_HOLDS.time_for(long_holds(process))),
    adds_up: true,
    find: nagle,
};

fn notifications(process: &Process) -> Option<&Completions> {
    let rows = process.completions.iter().filter(|row| row.path == Path::Notification);
    rows.max_by_key(|row| row.count)
}

fn zerocopy_wait(subject: Subject) -> Option<Cause> {
    let process = subject.process;
    let Completions { op, count: sends, latency, .. } = notifications(process)?;
    let operations = total([by_ring(process, &[]), by_syscall(process, &[])]);
    let rings = process.rings.iter().filter(|ring| ring.requests > 0).count().max(1);
    // By Little's law. Sends that are pipelined or batched overlap, and give more.
    let awaited = subject.load(Nanos(latency.mean()?.0.saturating_mul(*sends))) / rings as f64;
    let enters = waits_in(process, Call::IoUringEnter)?;
    if !subject.frequent(*sends, ZEROCOPY_SENDS)
        || share(*sends, operations) < ZEROCOPY_SHARE
        || share(enters.submitting.min(enters.waiting), *sends) < ZEROCOPY_SHARE
        || !ZEROCOPY_AWAITED.contains(&awaited)
    {
        return None;
    }
    Some(Cause::ZerocopyWait {
        op: op.clone(),
        sends: *sends,
        bytes: total(process.completions.iter().filter(|row| row.op == *op).map(|row| row.bytes)),
        notification_seconds: latency.mean()?,
        awaited,
    })
}

fn long_holds(process: &Process) -> u64 {
    delays::at(process, Stage::Nagle).map_or(0, |row| row.time.count_from(NAGLE_HOLD))
}

fn nagle(subject: Subject) -> Option<Cause> {
    let time = &delays::at(subject.process, Stage::Nagle)?.time;
    let sends = long_holds(subject.process);
    let held_seconds = time.quantile(1.0 - share(sends, time.count()) / 2.0)?;
    subject.frequent(sends, NAGLE_HOLDS).then_some(Cause::NagleDelay { sends, held_seconds })
}
