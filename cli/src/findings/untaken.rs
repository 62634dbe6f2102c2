//! Findings about work that is ready and not taken, at each stage of a request's way.

use super::cause::{Cause, Untaken};
use super::rule::{Rule, Symptom};
use super::subject::Subject;
use super::thresholds::*;
use crate::measures::delays;
use crate::snapshot::{Backlog, BacklogKind, Process, Stage};

pub const SQES_UNSUBMITTED: Rule = Rule {
    id: "sqes-unsubmitted",
    needs: &["backlog"],
    symptom: Symptom::Amount(|process| age(process, BacklogKind::Unsubmitted)),
    adds_up: false,
    find: unsubmitted,
};

pub const COMPLETIONS_DEFERRED: Rule = Rule {
    id: "completions-deferred",
    needs: &["backlog", "delays"],
    symptom: Symptom::Amount(|process| deferred_work(process).map_or(0, |it| it.waited_seconds.0)),
    adds_up: false,
    find: deferred,
};

pub const CQES_UNREAPED: Rule = Rule {
    id: "cqes-unreaped",
    needs: &["backlog", "delays"],
    symptom: Symptom::Amount(|process| unreaped_work(process).map_or(0, |it| it.waited_seconds.0)),
    adds_up: false,
    find: |subject| unreaped_work(subject.process).map(Cause::CqesUnreaped),
};

pub const SOCKET_UNREAD: Rule = Rule {
    id: "socket-unread",
    needs: &["backlog", "delays"],
    symptom: Symptom::Amount(|process| unread_data(process).map_or(0, |it| it.waited_seconds.0)),
    adds_up: false,
    find: unread,
};

pub fn left_waiting(process: &Process, kind: BacklogKind) -> Option<&Backlog> {
    process.backlog.iter().find(|row| row.kind == kind && row.oldest_seconds >= UNTAKEN_AGE)
}

pub fn age(process: &Process, kind: BacklogKind) -> u64 {
    left_waiting(process, kind).map_or(0, |row| row.oldest_seconds.0)
}

impl Untaken {
    fn still_waiting(row: &Backlog) -> Self {
        Self { waiting: row.count, late: 0, waited_seconds: row.oldest_seconds }
    }

    fn of(process: &Process, kind: BacklogKind, stage: Stage) -> Option<Self> {
        if let Some(row) = left_waiting(process, kind) {
            return Some(Self::still_waiting(row));
        }
        let time = &delays::at(process, stage)?.time;
        let late = time.count_from(LATE);
        // A lone wait that ended between two inspections counts if it could have spanned them.
        let is_often = late >= LATE_COUNT || time.count_from(UNTAKEN_AGE + UNTAKEN_AGE) > 0;
        let untaken = Self { waiting: 0, late, waited_seconds: time.max()? };
        (is_often && late >= time.count().div_ceil(2)).then_some(untaken)
    }
}

fn deferred_work(process: &Process) -> Option<Untaken> {
    Untaken::of(process, BacklogKind::Deferred, Stage::TaskWork)
}

fn unreaped_work(process: &Process) -> Option<Untaken> {
    Untaken::of(process, BacklogKind::Unreaped, Stage::Reap)
}

/// A ring that is stuck at another stage leaves its sockets unread too, and is the cause.
fn unread_data(process: &Process) -> Option<Untaken> {
    let is_explained = left_waiting(process, BacklogKind::Unsubmitted).is_some()
        || deferred_work(process).or(unreaped_work(process)).is_some();
    Untaken::of(process, BacklogKind::Unread, Stage::Socket).filter(|_| !is_explained)
}

fn unsubmitted(subject: Subject) -> Option<Cause> {
    let untaken = Untaken::still_waiting(left_waiting(subject.process, BacklogKind::Unsubmitted)?);
    Some(Cause::SqesUnsubmitted { untaken, has_poller: subject.has_ring_with("SQPOLL") })
}

fn deferred(subject: Subject) -> Option<Cause> {
    let untaken = deferred_work(subject.process)?;
    // An idle ring may have no row, but only one with the flag can have a backlog of this kind.
    (untaken.waiting > 0 || subject.has_ring_with("DEFER_TASKRUN"))
        .then_some(Cause::CompletionsDeferred(untaken))
}

fn unread(Subject { process, .. }: Subject) -> Option<Cause> {
    Some(Cause::SocketUnread { untaken: unread_data(process)?, model: process.model })
}
