//! Findings about SQPOLL and IOPOLL rings.

use super::cause::Cause;
use super::rule::{Rule, Symptom};
use super::subject::{Subject, runnable};
use super::thresholds::*;
use crate::measures::usage::has_flag;
use crate::measures::{ring_traffic, share, total};
use crate::snapshot::{Errors, Nanos, Path, Process, Role, Waker};

pub const SQPOLL_SPIN: Rule = Rule {
    id: "sqpoll-spin",
    needs: &["requests"],
    symptom: Symptom::Rate(|process| runnable(process, &[Role::Sqpoll]).seconds() / SPIN_CPUS),
    adds_up: true,
    find: sqpoll_spin,
};

pub const SQPOLL_WAKEUPS: Rule = Rule {
    id: "sqpoll-wakeups",
    needs: &["wakeups", "requests"],
    symptom: Symptom::Rate(|process| POLLER_WAKEUPS.time_for(poller_wakeups(process))),
    adds_up: true,
    find: sqpoll_wakeups,
};

pub const IOPOLL_NOT_POLLING: Rule = Rule {
    id: "iopoll-not-polling",
    needs: &["rings", "completions"],
    symptom: Symptom::Amount(|process| {
        let polls = process.rings.iter().any(|ring| has_flag(ring, "IOPOLL"));
        let interrupts = process.completions.iter().filter(|row| row.path == Path::Irq);
        let errors = process.errors.iter().map(|row| row.count);
        if polls { total(interrupts.map(|row| row.count).chain(errors)) } else { 0 }
    }),
    adds_up: true,
    find: iopoll_not_polling,
};

fn sqpoll_spin(subject: Subject) -> Option<Cause> {
    let (cpu, operations) = (subject.cpu(Role::Sqpoll).seconds, ring_traffic(subject.process));
    let each = Nanos(cpu.0 / operations.max(1));
    let spins = subject.sustained(runnable(subject.process, &[Role::Sqpoll]), SPIN_CPUS);
    let queued = subject.cpu(Role::App).runqueue_seconds;
    (spins && each >= SPIN_CPU_PER_OPERATION).then(|| Cause::SqpollSpin {
        sqpoll_seconds: cpu,
        operations,
        seconds_per_operation: each,
        app_is_starved: subject.sustained(queued, SPIN_STARVED_SHARE),
    })
}

/// Only the wakeups by a submitter cost it a syscall.
fn poller_wakeups(process: &Process) -> u64 {
    let rows = process.wakeups.iter().filter(|row| row.role == Role::Sqpoll);
    total(rows.filter(|row| row.by == Waker::App).map(|row| row.count))
}

fn sqpoll_wakeups(subject: Subject) -> Option<Cause> {
    let (wakeups, operations) = (poller_wakeups(subject.process), ring_traffic(subject.process));
    let each = share(wakeups, operations.max(1));
    (subject.frequent(wakeups, POLLER_WAKEUPS) && each >= POLLER_WAKEUPS_PER_OPERATION)
        .then_some(Cause::SqpollWakeups { wakeups, operations, wakeups_per_operation: each })
}

/// Whether this error is an IOPOLL ring turning down a file that cannot be polled.
pub fn is_iopoll_refusal(subject: Subject, row: &Errors) -> bool {
    let is_io = ["read", "write", "uring_cmd"].iter().any(|op| row.op.starts_with(op));
    matches!(&*row.errno, "EOPNOTSUPP" | "ENOTSUP") && is_io && subject.has_ring_with("IOPOLL")
}

fn iopoll_not_polling(subject: Subject) -> Option<Cause> {
    let process = subject.process;
    let requests_where = |iopoll| {
        let rings = process.rings.iter().filter(|ring| has_flag(ring, "IOPOLL") == iopoll);
        total(rings.map(|ring| ring.requests))
    };
    let requests = requests_where(true);
    let refusals = process.errors.iter().filter(|row| is_iopoll_refusal(subject, row));
    let refused = total(refusals.map(|row| row.count));
    // Completions do not name their ring, so the other rings get the benefit of the doubt.
    let by_interrupt = subject.completions(Path::Irq).saturating_sub(requests_where(false));
    let polled = total([Path::Iopoll, Path::Hybrid].map(|path| subject.completions(path)));
    let is_unpolled =
        by_interrupt >= UNPOLLED_COUNT && share(by_interrupt, requests) >= UNPOLLED_SHARE;
    (refused > 0 || is_unpolled).then_some(Cause::IopollNotPolling {
        requests,
        refused,
        by_interrupt,
        polled,
    })
}
