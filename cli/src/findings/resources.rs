//! Findings about the machine under the process: its disks, memory and CPUs.

use super::cause::{Cause, Faulting};
use super::rule::{Rule, Symptom};
use super::subject::{Subject, runnable};
use super::thresholds::*;
use crate::measures::usage::memory_releases;
use crate::measures::{share, total};
use crate::snapshot::{Nanos, Path, Process, Reason, Role};

pub const PHANTOM_IOWAIT: Rule = Rule {
    id: "phantom-iowait",
    needs: &["switches.iowait_seconds", "disk", "completions", "pending", "rings.in_flight"],
    symptom: Symptom::Rate(|process| ring_iowait(process).seconds() / IOWAIT_THREADS),
    adds_up: true,
    find: phantom_iowait,
};

pub const FAULT_BOUND: Rule = Rule {
    id: "fault-bound",
    needs: &["faults"],
    symptom: Symptom::Rate(|process| {
        let minor = total(process.faults.iter().map(|row| row.minor)) as f64;
        let busy = runnable(process, Role::ALL).seconds() / FAULTING_CPUS;
        let cpu: Nanos = process.cpu.iter().map(|row| row.seconds).sum();
        let faulting = if minor >= cpu.seconds() * FAULTS_PER_CPU_SECOND { busy } else { 0.0 };
        faulting.max(fault_waits(process).seconds() / FAULT_WAIT_THREADS)
    }),
    adds_up: true,
    find: fault_bound,
};

pub const CPU_CONTENTION: Rule = Rule {
    id: "cpu-contention",
    needs: &["cpu"],
    symptom: Symptom::Rate(|process| {
        let (queued, migrations) = queued_and_moved(process);
        (queued.seconds() / QUEUED_THREADS).max(MIGRATIONS.time_for(migrations))
    }),
    adds_up: true,
    find: cpu_contention,
};

fn ring_iowait(process: &Process) -> Nanos {
    let ring_waits = process.switches.iter().filter(|row| row.reason == Reason::UringWait);
    ring_waits.map(|row| row.iowait_seconds).sum()
}

fn fault_waits(process: &Process) -> Nanos {
    let waits = process.switches.iter().filter(|row| row.reason == Reason::PageFault);
    waits.map(|row| row.seconds).sum()
}

fn queued_and_moved(process: &Process) -> (Nanos, u64) {
    let rows = process.cpu.iter();
    (rows.clone().map(|row| row.runqueue_seconds).sum(), total(rows.map(|row| row.migrations)))
}

fn phantom_iowait(subject: Subject) -> Option<Cause> {
    let process = subject.process;
    let iowait = ring_iowait(process);
    if !subject.sustained(iowait, IOWAIT_THREADS) {
        return None;
    }
    let may_be_disk = |path| {
        matches!(path, Path::Irq | Path::Iopoll | Path::Hybrid | Path::PageCache | Path::Worker)
    };
    let ended = process.completions.iter().filter(|row| may_be_disk(row.path));
    let open = process.pending.iter().filter(|row| may_be_disk(row.path));
    let disk_time: Nanos =
        ended.map(|row| row.latency.seconds).chain(open.map(|row| row.oldest_seconds)).sum();
    (share(disk_time.0, iowait.0) < IOWAIT_DISK_SHARE).then(|| Cause::PhantomIowait {
        iowait_seconds: iowait,
        disk_seconds: disk_time,
        block_requests: total(process.disk.iter().map(|row| row.count)),
    })
}

fn fault_bound(subject: Subject) -> Option<Cause> {
    let process = subject.process;
    let minor = total(process.faults.iter().map(|row| row.minor));
    let major = total(process.faults.iter().map(|row| row.major));
    let cpu_seconds: Nanos = process.cpu.iter().map(|row| row.seconds).sum();
    let fault_wait_seconds = fault_waits(process);
    let waits = subject.sustained(fault_wait_seconds, FAULT_WAIT_THREADS);
    let cause = if major >= MAJOR_FAULTS_COUNT && waits {
        Faulting::Major
    } else if minor < FAULTS_COUNT
        || share(minor, cpu_seconds.0) * 1e9 < FAULTS_PER_CPU_SECOND
        || !subject.sustained(runnable(process, Role::ALL), FAULTING_CPUS)
    {
        return None;
    } else if share(memory_releases(process), minor) >= RELEASES_PER_FAULT {
        Faulting::Churn
    } else {
        Faulting::FirstTouch
    };
    let model = process.model;
    Some(Cause::FaultBound { minor, major, cpu_seconds, fault_wait_seconds, cause, model })
}

fn cpu_contention(subject: Subject) -> Option<Cause> {
    let cpu_seconds: Nanos = subject.process.cpu.iter().map(|row| row.seconds).sum();
    let (queued, migrations) = queued_and_moved(subject.process);
    let is_queueing = subject.sustained(queued, QUEUED_THREADS)
        && share(queued.0, (cpu_seconds + queued).0) >= QUEUED_SHARE;
    (is_queueing || subject.frequent(migrations, MIGRATIONS)).then(|| Cause::CpuContention {
        cpu_seconds,
        runqueue_seconds: queued,
        migrations,
        shared_cpu: shared_cpu(subject).filter(|_| is_queueing && subject.unused_rings == 0),
        is_queueing,
    })
}

/// The CPU that both the busiest poller and the busiest application thread stay on.
fn shared_cpu(subject: Subject) -> Option<u32> {
    let busiest = |role| {
        let threads = subject.process.threads.iter().filter(|thread| thread.role == role);
        let thread = threads.max_by_key(|thread| thread.seconds)?;
        (!subject.frequent(thread.migrations, PINNED_MIGRATIONS)).then_some(thread.cpu)
    };
    let poller = busiest(Role::Sqpoll)?;
    (busiest(Role::App)? == poller).then_some(poller)
}
