//! Findings about the making of rings: refused, in vain, or again and again.

use super::cause::Cause;
use super::rule::{Rule, Symptom};
use super::subject::{Subject, runnable};
use super::thresholds::*;
use crate::measures::{operation, total};
use crate::snapshot::{Model, Process, Rings, Role};

pub const URING_REFUSED: Rule = Rule {
    id: "uring-refused",
    needs: &["refusals"],
    symptom: Symptom::Amount(|process| {
        let barred = process.barred.iter().map(|row| row.processes);
        total(process.refusals.iter().map(|row| row.count).chain(barred))
    }),
    adds_up: false,
    find: refused,
};

pub const RING_UNUSED: Rule = Rule {
    id: "ring-unused",
    needs: &["rings", "requests", "syscalls"],
    symptom: Symptom::Rate(|process| {
        let bypassing = BYPASSING_SYSCALLS.time_for(operation::by_syscall(process, &[]));
        let polling = runnable(process, &[Role::Sqpoll]).seconds() / HIDDEN_CPUS;
        bypassing.max(polling).max(REPLACED_RINGS.time_for(replaced_rings(process)))
    }),
    adds_up: true,
    find: ring_unused,
};

pub const RING_CHURN: Rule = Rule {
    id: "ring-churn",
    needs: &["rings.fd"],
    symptom: Symptom::Rate(|process| REPLACED_RINGS.time_for(replaced_rings(process))),
    // Two processes have the same descriptors.
    adds_up: false,
    find: ring_churn,
};

fn refused(Subject { process, .. }: Subject) -> Option<Cause> {
    // Libraries find the flags that a kernel knows by trying them.
    let has_ring =
        !process.rings.is_empty() || matches!(process.model, Model::IoUring | Model::Mixed);
    let model = process.model;
    let cause = match process.refusals.iter().max_by_key(|row| row.count) {
        Some(row) => Cause::UringRefused { errno: row.errno.clone(), refusals: row.count, model },
        None => Cause::UringBarred { barred_by: process.barred.first()?.by.clone(), model },
    };
    (!has_ring).then_some(cause)
}

/// The rings whose descriptor a later ring got. Those that are only closed at the exit are none.
fn replaced_rings(process: &Process) -> u64 {
    let mut descriptors = Vec::from_iter(process.rings.iter().filter_map(|ring| ring.fd));
    descriptors.sort_unstable();
    descriptors.windows(2).filter(|pair| pair[0] == pair[1]).count() as u64
}

fn ring_unused(subject: Subject) -> Option<Cause> {
    let process = subject.process;
    let rings = Some(subject.unused_rings).filter(|&rings| rings > 0)?;
    let io_syscalls = operation::by_syscall(process, &[]);
    // In a sum, the rings of processes that live side by side have the same descriptors.
    let replaced =
        replaced_rings(process).saturating_sub(subject.cpu(Role::App).threads.max(1) - 1);
    let pollers_are_busy = subject.sustained(runnable(process, &[Role::Sqpoll]), HIDDEN_CPUS);
    let matters = pollers_are_busy
        || subject.frequent(io_syscalls, BYPASSING_SYSCALLS)
        || subject.frequent(replaced, REPLACED_RINGS);
    let positioned = |name: &str| name.starts_with("pread") || name.starts_with("pwrite");
    let on_files = process.syscalls.iter().filter(|row| positioned(&row.name));
    matters.then(|| Cause::RingUnused {
        rings,
        replaced,
        io_syscalls,
        file_syscalls: total(on_files.map(|row| row.count)),
        sqpoll_seconds: subject.cpu(Role::Sqpoll).seconds,
        pollers_are_busy,
    })
}

fn ring_churn(subject: Subject) -> Option<Cause> {
    let made = || subject.process.rings.iter().filter(|ring| ring.fd.is_some());
    let replaced = replaced_rings(subject.process);
    let is_brief = |ring: &&Rings| ring.requests < CHURN_REQUESTS_PER_RING;
    let (rings, requests) = (
        made().filter(is_brief).count() as u64,
        total(made().filter(is_brief).map(|ring| ring.requests)),
    );
    subject.frequent(replaced.min(rings), REPLACED_RINGS).then_some(Cause::RingChurn {
        rings,
        replaced,
        requests,
    })
}
