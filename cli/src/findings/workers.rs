//! Findings about iou-wrk threads.

use std::cmp::Reverse;

use super::cause::Cause;
use super::rule::{Rule, Symptom};
use super::subject::{Subject, runnable};
use super::thresholds::*;
use crate::measures::files::Culprit;
use crate::measures::usage::{SYNCS, needs_no_worker};
use crate::measures::{share, total};
use crate::snapshot::{Feature, Process, PuntReason, Punts, Reason, Role, Trouble};

pub const WORKER_PUNTS: Rule = Rule {
    id: "worker-punts",
    needs: &["punts", "requests"],
    symptom: Symptom::Rate(|process| PUNTS.time_for(punted(process))),
    adds_up: true,
    find: punts,
};

pub const WORKER_STORM: Rule = Rule {
    id: "worker-storm",
    needs: &["switches.seconds"],
    symptom: Symptom::Amount(|process| {
        total(process.cpu.iter().filter(|row| row.role == Role::Worker).map(|row| row.threads))
    }),
    adds_up: false,
    find: storm,
};

pub const HIDDEN_CPU: Rule = Rule {
    id: "hidden-cpu",
    needs: &["cpu"],
    symptom: Symptom::Rate(|process| runnable(process, HIDDEN).seconds() / HIDDEN_CPUS),
    adds_up: true,
    find: hidden_cpu,
};

const HIDDEN: &[Role] = &[Role::Worker, Role::Sqpoll];

fn punted(process: &Process) -> u64 {
    total(process.punts.iter().map(|row| row.count))
}

fn punts(subject: Subject) -> Option<Cause> {
    let process = subject.process;
    let punted = punted(process);
    // Requests submitted in one interval may be punted in the next.
    let requests = total(process.requests.iter().map(|row| row.count)).max(punted);
    if !subject.frequent(punted, PUNTS) || share(punted, requests) < PUNTS_SHARE {
        return None;
    }
    // The kernel may copy the flag to the request after a chain that has it.
    let draining = process.usage.iter().filter(|row| row.feature == Feature::Drain);
    let drained_by = draining.max_by_key(|row| (SYNCS.contains(&row.op.as_str()), row.count));
    let is_avoidable = |row: &Punts| match row.reason {
        PuntReason::Always => false,
        PuntReason::Forced => needs_no_worker(process, row),
        _ => true,
    };
    let avoidable =
        total(process.punts.iter().filter(|row| is_avoidable(row)).map(|row| row.count));
    let many_are_avoidable = share(avoidable, requests) >= AVOIDABLE_PUNTS_SHARE;
    let mut commonest = process.punts.to_vec();
    commonest.sort_by_key(|row| Reverse((many_are_avoidable && is_avoidable(row), row.count)));
    commonest.truncate(3);
    let top = commonest[0].clone();
    Some(Cause::WorkerPunts {
        punts: punted,
        avoidable,
        requests,
        worker_seconds: subject.cpu(Role::Worker).seconds,
        needs_no_worker: needs_no_worker(process, &top),
        file: Culprit::of(process, Trouble::Punt, |row| row.op == top.op),
        op: top.op,
        reason: top.reason,
        target: top.target,
        drained_by: drained_by.map(|row| row.op.clone()),
        commonest,
    })
}

fn storm(subject: Subject) -> Option<Cause> {
    let workers = subject.cpu(Role::Worker);
    let rings = subject.process.rings.iter().filter(|ring| ring.requests > 0).count() as u64;
    if workers.threads < STORM_WORKERS.max(rings * STORM_WORKERS_PER_RING) {
        return None;
    }
    let idle = subject.off_cpu(Role::Worker, |reason| reason == Reason::Idle);
    let lifetime = workers.seconds + subject.off_cpu(Role::Worker, |_| true);
    let idle_share = share(idle.0, lifetime.0);
    // With a cap on the workers, a request that waits for a later one would wait for ever.
    let is_on_file = |row: &Punts| {
        !["socket", "pipe", "char", "anon"].contains(&row.target.as_str())
            && !["splice", "tee", "openat", "openat2"].contains(&row.op.as_str())
    };
    let punts = &subject.process.punts;
    (idle_share >= STORM_IDLE_SHARE).then(|| Cause::WorkerStorm {
        peak_workers: workers.threads,
        workers_started: workers.threads_started,
        mean_busy_workers: subject.load(lifetime) - subject.load(idle),
        idle_share,
        only_files: !punts.is_empty() && punts.iter().all(is_on_file),
    })
}

fn hidden_cpu(subject: Subject) -> Option<Cause> {
    let [app_seconds, worker_seconds, sqpoll_seconds] =
        [Role::App, Role::Worker, Role::Sqpoll].map(|role| subject.cpu(role).seconds);
    let hidden = worker_seconds + sqpoll_seconds;
    let hidden_share = share(hidden.0, (app_seconds + hidden).0);
    let is_busy = subject.sustained(runnable(subject.process, HIDDEN), HIDDEN_CPUS);
    (is_busy && hidden_share >= HIDDEN_CPU_SHARE).then_some(Cause::HiddenCpu {
        app_seconds,
        worker_seconds,
        sqpoll_seconds,
        hidden_share,
    })
}
