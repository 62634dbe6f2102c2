//! An event loop that burns CPU and moves no data, whatever keeps it turning.

use super::cause::{Cause, Spinning};
use super::event_loop::busy_loop;
use super::rule::{Rule, Symptom};
use super::subject::Subject;
use super::thresholds::*;
use crate::measures::operation::{OPCODES, by_ring, by_syscall};
use crate::measures::pools::{hands_off_io, runnable};
use crate::measures::usage::completions_of;
use crate::measures::{share, total};
use crate::snapshot::{Activity, Nanos, Pools, Process};

pub const LOOP_SPIN: Rule = Rule {
    id: "loop-spin",
    needs: &["pools.syscalls", "waits", "failures", "syscalls.empty"],
    symptom: Symptom::Rate(|process| {
        spinning_pool(process).map_or(0.0, |pool| runnable(pool).seconds() / SPIN_CPUS)
    }),
    adds_up: false,
    find: spin,
};

const POLLS: &[&str] = &["poll", "ppoll", "ppoll_time64", "select", "pselect6", "pselect6_time64"];

/// Or stops another request from waiting.
fn only_waits(op: &str) -> bool {
    let kinds = ["poll_", "timeout", "link_timeout", "async_cancel", "epoll_"];
    kinds.iter().any(|kind| op.starts_with(kind))
}

pub fn is_spinning(subject: Subject) -> bool {
    LOOP_SPIN.lacks(subject.period.snapshot).is_none() && spin(subject).is_some()
}

fn turns(process: &Process) -> u64 {
    let polls = process.syscalls.iter().filter(|row| POLLS.contains(&row.name.as_str()));
    total(process.waits.iter().map(|row| row.calls).chain(polls.map(|row| row.count)))
}

/// Operations, and requests such as openat or nop that are a ring's purpose without being one.
fn work(process: &Process) -> u64 {
    let is_work = |op: &str| !OPCODES.contains(&op) && !only_waits(op);
    let done = process.completions.iter().filter(|row| is_work(&row.op)).map(|row| row.count);
    let unanswered = process.requests.iter().filter(|row| is_work(&row.op)).map(|row| row.skip_cqe);
    total(done.chain(unanswered).chain([by_ring(process, &[]), by_syscall(process, &[])]))
}

fn peeks(process: &Process) -> u64 {
    let user = process.activities.iter().filter(|row| row.activity == Activity::User);
    let (peeks, samples) = (user.clone().map(|row| row.peek_samples), user.map(|row| row.samples));
    let peeks = total(peeks);
    if peeks >= PEEK_SAMPLES && share(peeks, total(samples)) >= PEEK_SAMPLES_SHARE {
        peeks
    } else {
        0
    }
}

fn turns_in_vain(process: &Process, pool: &Pools) -> bool {
    let turns = turns(process);
    // Work that comes through shared memory moves no data here, but the loop sleeps between jobs.
    let is_handed_jobs = share(pool.switches, turns) >= SPIN_SLEEPS_PER_TURN
        && pool.user_seconds > pool.system_seconds;
    !is_handed_jobs
        && turns >= SPIN_TURNS.count
        && pool.syscalls >= turns / 2
        && pool.seconds.0 / turns <= SPIN_CPU_PER_TURN.0
        && share(work(process), turns) <= SPIN_WORK_PER_TURN
}

fn spinning_pool(process: &Process) -> Option<&Pools> {
    let peeks_in_vain = |pool: &Pools| {
        peeks(process) > 0
            && pool.user_seconds > pool.system_seconds
            && Nanos(pool.seconds.0 / work(process).max(1)) >= SPIN_CPU_PER_OPERATION
    };
    let pools = process.pools.iter().filter(|pool| pool.busiest_seconds >= LEAST_TIME);
    let pools = pools.filter(|pool| turns_in_vain(process, pool) || peeks_in_vain(pool));
    pools.max_by_key(|pool| runnable(pool))
}

fn spin(subject: Subject) -> Option<Cause> {
    let process = subject.process;
    let pool =
        spinning_pool(process).filter(|pool| subject.sustained(runnable(pool), SPIN_CPUS))?;
    let (turns, work) = (turns(process), work(process));
    let is_meant = hands_off_io(process) || subject.has_ring_with("IOPOLL") && work > 0;
    if is_meant || busy_loop(subject).is_some() {
        return None;
    }
    let makes_calls = turns_in_vain(process, pool);
    if makes_calls && !subject.frequent(turns, SPIN_TURNS) {
        return None;
    }
    Some(Cause::LoopSpin {
        pool: pool.name.clone(),
        cpu_seconds: pool.seconds,
        turns,
        operations: work,
        cause: match makes_calls {
            true => cause_of_turns(process, turns),
            false => Spinning::Peek { peek_samples: peeks(process) },
        },
        busiest_seconds: pool.busiest_seconds,
    })
}

fn cause_of_turns(process: &Process, turns: u64) -> Spinning {
    let is_cause = |count: u64| share(count, turns) >= SPIN_CAUSE_SHARE;
    let calls = process.failures.iter().map(|row| (row.count, &row.name, &row.errno));
    let requests = process.errors.iter().map(|row| (row.count, &row.op, &row.errno));
    let failures = calls.chain(requests).filter(|(count, _, errno)| {
        is_cause(*count) && !["EAGAIN", "ETIME", "EINTR"].contains(&errno.as_str())
    });
    let calls = process.syscalls.iter().map(|row| (row.empty, &row.name));
    let requests = process.completions.iter().map(|row| (row.empty, &row.op));
    let empty = Vec::from_iter(
        calls.chain(requests).filter(|(count, op)| is_cause(*count) && !only_waits(op)),
    );
    if let Some((failures, call, errno)) = failures.max() {
        Spinning::Error { call: call.clone(), errno: errno.clone(), failures }
    } else if empty.iter().any(|(_, call)| call.starts_with("write")) {
        Spinning::SelfWake
    } else if let Some((empty, call)) = empty.into_iter().max() {
        Spinning::EmptyRead { call: call.clone(), empty }
    } else if is_cause(completions_of(process, "timeout")) {
        Spinning::Timeout
    } else if is_cause(total(process.waits.iter().map(|row| row.empty))) {
        Spinning::ZeroTimeout
    } else {
        Spinning::Ready
    }
}
