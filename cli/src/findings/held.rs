//! Findings about requests that outlast their purpose, and what they hold.

use super::cause::Cause;
use super::rule::{Rule, Symptom};
use super::subject::Subject;
use super::thresholds::*;
use super::untaken::{age, left_waiting};
use crate::measures::total;
use crate::snapshot::{BacklogKind, HazardKind, Path};

pub const PILE_UP: Rule = Rule {
    id: "pile-up",
    needs: &["backlog", "pending", "rings.in_flight"],
    symptom: Symptom::Amount(|process| {
        let piled = process.backlog.iter().filter(|row| row.kind == BacklogKind::Piled);
        total(piled.map(|row| row.count))
    }),
    adds_up: false,
    find: pile_up,
};

pub const CLOSED_SOCKET: Rule = Rule {
    id: "closed-socket",
    needs: &["backlog"],
    symptom: Symptom::Amount(|process| age(process, BacklogKind::Closed)),
    adds_up: false,
    find: closed_socket,
};

pub const BUFFER_HAZARD: Rule = Rule {
    id: "buffer-hazard",
    needs: &["hazards"],
    symptom: Symptom::Amount(|process| total(process.hazards.iter().map(|row| row.count))),
    adds_up: false,
    find: hazard,
};

/// A pool of requests that is kept waiting on purpose fits the CQ, since all may end at once.
fn pile_up(Subject { process, .. }: Subject) -> Option<Cause> {
    let polled = process.pending.iter().filter(|row| row.path == Path::FastPoll);
    let row = polled.max_by_key(|row| row.count)?;
    let room = process.rings.iter().filter(|ring| ring.requests > 0).map(|ring| ring.cq_entries);
    let least = PILED_REQUESTS.max(total(room.clone()).saturating_mul(PILED_PER_CQ_ENTRY));
    let cq_entries = room.max().filter(|_| row.count >= least)?;
    Some(Cause::PileUp { op: row.op.clone(), in_flight: row.count, cq_entries })
}

fn closed_socket(subject: Subject) -> Option<Cause> {
    let row = left_waiting(subject.process, BacklogKind::Closed)?;
    Some(Cause::ClosedSocket { requests: row.count, held_seconds: row.oldest_seconds })
}

fn hazard(subject: Subject) -> Option<Cause> {
    let rows = || subject.process.hazards.iter();
    let row = rows().max_by_key(|row| (row.kind != HazardKind::Unregistered, row.count))?.clone();
    let overlaps = row.kind == HazardKind::Overlap;
    Some(Cause::BufferHazard {
        kind: row.kind,
        op: row.op,
        user_data: row.user_data,
        hazards: total(rows().map(|row| row.count)),
        other_op: overlaps.then_some(row.other_op),
        other_user_data: overlaps.then_some(row.other_user_data),
        alike: row.count,
    })
}
