//! Findings about requests that overflow, fail or never end.

use super::cause::Cause;
use super::polling::is_iopoll_refusal;
use super::rule::{Rule, Symptom};
use super::severity::of_error;
use super::subject::Subject;
use super::thresholds::*;
use super::untaken::left_waiting;
use crate::measures::files::Shortage;
use crate::measures::usage::{completions_of, is_multishot, requests_of, waits_in};
use crate::measures::{share, total};
use crate::snapshot::{BacklogKind, Call, Errors, Path, Pending, Process, Reason, Role, Severity};

pub const CQ_OVERFLOW: Rule = Rule {
    id: "cq-overflow",
    needs: &["rings.overflows"],
    symptom: Symptom::Amount(|process| total(process.rings.iter().map(|ring| ring.overflows))),
    adds_up: true,
    find: cq_overflow,
};

pub const OP_ERRORS: Rule = Rule {
    id: "op-errors",
    needs: &["errors", "requests"],
    symptom: Symptom::Amount(|process| total(failures(process).map(|(_, row)| row.count))),
    adds_up: true,
    find: op_errors,
};

pub const STUCK_REQUESTS: Rule = Rule {
    id: "stuck-requests",
    needs: &["pending"],
    symptom: Symptom::Amount(|process| {
        process.pending.iter().map(|row| row.oldest_seconds.0).max().unwrap_or(0)
    }),
    adds_up: false,
    find: stuck,
};

fn cq_overflow(subject: Subject) -> Option<Cause> {
    let process = subject.process;
    let ring =
        process.rings.iter().filter(|ring| ring.overflows > 0).max_by_key(|r| r.overflows)?;
    let overflows = total(process.rings.iter().map(|ring| ring.overflows));
    let cancelled = process.errors.iter().filter(|row| row.errno == "ECANCELED");
    if !subject.has_current_probes() && overflows <= total(cancelled.map(|row| row.count)) {
        return None;
    }
    let completions = total(process.completions.iter().map(|row| row.count)).max(overflows);
    Some(Cause::CqOverflow { overflows, completions, ring: ring.id, cq_entries: ring.cq_entries })
}

const AIO_PREFIX: &str = "aio_";

/// Those of rings and of Linux AIO, without the results that are negative by design.
fn failures(process: &Process) -> impl Iterator<Item = (Severity, Errors)> {
    let of_aio = process.failures.iter().filter(|row| row.name.starts_with(AIO_PREFIX));
    let of_aio = of_aio.map(|row| Errors {
        op: row.name.clone(),
        errno: row.errno.clone(),
        count: row.count,
    });
    let all = process.errors.iter().cloned().chain(of_aio);
    all.filter_map(|row| Some((of_error(&row.op, &row.errno)?, row)))
}

fn op_errors(subject: Subject) -> Option<Cause> {
    let process = subject.process;
    // A multishot request posts many CQEs and fails once, and a request may post none unless it fails.
    let requests = |row: &Errors| match waits_in(process, Call::Aio) {
        Some(aio) if row.op.starts_with(AIO_PREFIX) => aio.submitted.max(row.count),
        _ => requests_of(process, &row.op).max(row.count),
    };
    let faults = failures(process).filter(|(severity, row)| {
        let is_common =
            row.count >= ERRORS_COUNT && share(row.count, requests(row)) >= ERRORS_SHARE;
        (*severity == Severity::Critical || is_common) && !is_iopoll_refusal(subject, row)
    });
    let (_, row) = faults.max_by_key(|(severity, row)| (*severity, row.count))?;
    Some(Cause::OpErrors {
        requests: requests(&row),
        completions: completions_of(process, &row.op).max(row.count),
        multishot: is_multishot(process, &row.op),
        shortage: Shortage::of(process).filter(|_| row.errno == "ENOBUFS"),
        errors: row.count,
        op: row.op,
        errno: row.errno,
    })
}

fn stuck(subject: Subject) -> Option<Cause> {
    let old = subject.process.pending.iter().filter(|row| row.oldest_seconds >= STUCK_AGE);
    let row = old.filter(|row| should_end(subject, row)).max_by_key(|row| row.oldest_seconds)?;
    let Pending { op, path, count: in_flight, oldest_seconds } = row.clone();
    Some(Cause::StuckRequests { op, path, in_flight, oldest_seconds })
}

/// False for requests that wait for a peer or a clock, which may rightly take for ever.
fn should_end(subject: Subject, row: &Pending) -> bool {
    const OPEN_ENDED: &[&str] =
        &["accept", "recv", "poll", "epoll", "timeout", "futex", "waitid", "splice", "tee"];
    match row.path {
        // The disk may have answered long ago.
        _ if left_waiting(subject.process, BacklogKind::Deferred).is_some() => false,
        Path::Irq | Path::Iopoll | Path::Hybrid | Path::PageCache => true,
        Path::Worker if OPEN_ENDED.iter().any(|op| row.op.starts_with(op)) => false,
        Path::Worker => {
            // A read of an idle socket keeps this path after its worker has armed a poll and left.
            let blocked = subject.off_cpu(Role::Worker, |reason| reason != Reason::Idle);
            let busy = blocked + subject.cpu(Role::Worker).seconds;
            busy.0 >= subject.period.seconds.min(STUCK_AGE).0 / 2
        }
        _ => false,
    }
}
