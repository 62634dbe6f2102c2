//! Findings about one pool of threads.

use super::cause::{BusyPool, Cause};
use super::rule::{Rule, Symptom};
use super::spin::is_spinning;
use super::subject::Subject;
use super::thresholds::*;
use crate::measures::pools::{runnable, spins, time_never_idle};
use crate::measures::{share, total};
use crate::snapshot::{Pools, Process};

pub const LOOP_SATURATED: Rule = Rule {
    id: "loop-saturated",
    needs: &["pools"],
    symptom: Symptom::Rate(|process| busiest(process, runs_loop).map_or(0.0, time_never_idle)),
    adds_up: false,
    find: saturated,
};

pub const THREAD_SPIN: Rule = Rule {
    id: "thread-spin",
    needs: &["pools"],
    symptom: Symptom::Rate(|process| busiest(process, spins).map_or(0.0, time_never_idle)),
    adds_up: false,
    find: spin,
};

fn runs_loop(process: &Process, pool: &Pools) -> bool {
    pool.event_loop && !spins(process, pool)
}

fn busiest(process: &Process, wanted: fn(&Process, &Pools) -> bool) -> Option<&Pools> {
    process.pools.iter().filter(|pool| wanted(process, pool)).max_by_key(|pool| runnable(pool))
}

fn saturated(subject: Subject) -> Option<Cause> {
    let pool = busiest(subject.process, runs_loop)?;
    let waits = || subject.process.waits.iter();
    let empty = share(total(waits().map(|row| row.empty)), total(waits().map(|row| row.waiting)));
    // A loop that mostly finds nothing is spinning, and has room for more.
    (pool.busiest_seconds >= SATURATED_CPU && empty <= EMPTY_WAITS_SHARE && !is_spinning(subject))
        .then(|| Cause::LoopSaturated(figures(subject, pool)))
}

fn spin(subject: Subject) -> Option<Cause> {
    let pool = busiest(subject.process, spins).filter(|pool| pool.seconds >= LEAST_TIME)?;
    Some(Cause::ThreadSpin(figures(subject, pool)))
}

fn figures(subject: Subject, pool: &Pools) -> BusyPool {
    let share_of_time = |time| subject.load(time).min(1.0);
    BusyPool {
        pool: pool.name.clone(),
        threads: pool.threads,
        cpu_seconds: pool.seconds,
        user_seconds: pool.user_seconds,
        busiest_seconds: pool.busiest_seconds,
        runqueue_seconds: pool.runqueue_seconds,
        queued_share: share_of_time(runnable(pool)) - share_of_time(pool.busiest_seconds),
    }
}
