//! Rules find a `Cause`, `severity` grades it and `wording` tells it. The judge applies the rules
//! to each service.

mod cause;
mod event_loop;
mod expected;
mod held;
mod judge;
mod polling;
mod pools;
mod quota;
mod requests;
mod resources;
mod rule;
mod sends;
mod setup;
mod severity;
mod sockets;
mod spin;
mod subject;
mod submits;
#[cfg(test)]
mod tests;
mod thresholds;
mod untaken;
mod wording;
mod workers;

pub use expected::Expected;
pub use judge::Judge;
use rule::Rule;

use crate::snapshot::{Finding, Ledger, Snapshot, UnderBudget};

const RULES: &[Rule] = &[
    workers::WORKER_PUNTS,
    workers::WORKER_STORM,
    workers::HIDDEN_CPU,
    polling::SQPOLL_SPIN,
    polling::SQPOLL_WAKEUPS,
    polling::IOPOLL_NOT_POLLING,
    event_loop::NO_BATCHING,
    requests::CQ_OVERFLOW,
    requests::OP_ERRORS,
    requests::STUCK_REQUESTS,
    held::PILE_UP,
    resources::PHANTOM_IOWAIT,
    setup::URING_REFUSED,
    setup::RING_UNUSED,
    setup::RING_CHURN,
    event_loop::EPOLL_BUSY_LOOP,
    event_loop::LOOP_STALL,
    pools::LOOP_SATURATED,
    pools::THREAD_SPIN,
    resources::FAULT_BOUND,
    resources::CPU_CONTENTION,
    spin::LOOP_SPIN,
    submits::SLOW_SUBMIT,
    submits::SUBMIT_FAULTS,
    sends::ZEROCOPY_WAIT,
    sends::NAGLE_DELAY,
    untaken::SQES_UNSUBMITTED,
    untaken::COMPLETIONS_DEFERRED,
    untaken::CQES_UNREAPED,
    untaken::SOCKET_UNREAD,
    sockets::ACCEPT_QUEUE,
    sockets::ACCEPT_HERD,
    sockets::DATAGRAM_DROPS,
    sockets::SMALL_BUFFERS,
    held::CLOSED_SOCKET,
    held::BUFFER_HAZARD,
    quota::CPU_THROTTLED,
];

/// Tuning is beside the point where `RING_UNUSED` was found.
const MOOT_IF_UNUSED: &[Rule] =
    &[workers::HIDDEN_CPU, polling::SQPOLL_SPIN, polling::SQPOLL_WAKEUPS, setup::RING_CHURN];

/// The findings of one interval, the most severe first. A sum of several needs a `Judge`.
pub fn evaluate(snapshot: &Snapshot) -> Vec<Finding> {
    Judge::default().alone(snapshot)
}

/// The id of each rule that could not run, with the first `table` or `table.column` that it lacks.
pub fn skipped(snapshot: &Snapshot) -> Vec<(&'static str, &'static str)> {
    let is_unseen = |&name: &&str| {
        Ledger::under_budget(UnderBudget::Glimpsed).any(|table| table == name)
            && snapshot.estimated.contains_key(name)
    };
    let lacks = |rule: &Rule| rule.lacks(snapshot).or(rule.needs.iter().copied().find(is_unseen));
    let is_wanted = |rule: &&Rule| rule.id != held::BUFFER_HAZARD.id || snapshot.checked_buffers;
    RULES.iter().filter(is_wanted).filter_map(|rule| Some((rule.id, lacks(rule)?))).collect()
}

/// Whether it tells of trouble at a socket, which no figure of CPU time shows.
pub fn is_at_socket(finding: &Finding) -> bool {
    use sockets::*;
    [ACCEPT_QUEUE, ACCEPT_HERD, DATAGRAM_DROPS, SMALL_BUFFERS].iter().any(|it| finding.id == it.id)
}

/// The id of every finding that can be raised.
pub fn ids() -> impl Iterator<Item = &'static str> {
    RULES.iter().map(|rule| rule.id)
}
