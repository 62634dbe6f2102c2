//! Findings about long work inside a call that should only hand requests over.

use super::cause::{Cause, InlineWork};
use super::rule::{Rule, Symptom};
use super::subject::Subject;
use super::thresholds::{self, *};
use crate::measures::files::Culprit;
use crate::measures::{delays, share, total};
use crate::snapshot::{Call, Nanos, Path, Process, Stage, Syscalls, Trouble, Waits};

pub const SLOW_SUBMIT: Rule = Rule {
    id: "slow-submit",
    needs: &["waits.blocking"],
    symptom: Symptom::Rate(|process| {
        slowest(process)
            .map_or(0.0, |waits| waits.blocking.seconds.seconds() / SLOW_SUBMITS_THREADS)
    }),
    adds_up: false,
    find: slow_submit,
};

pub const SUBMIT_FAULTS: Rule = Rule {
    id: "submit-faults",
    needs: &["syscalls.fault_seconds", "waits"],
    symptom: Symptom::Rate(|process| {
        faulting_call(process).map_or(0.0, |_| thresholds::SUBMIT_FAULTS.time_for(faults(process)))
    }),
    adds_up: true,
    find: submit_faults,
};

fn slow_calls(waits: &Waits) -> u64 {
    waits.blocking.count_from(thresholds::SLOW_SUBMIT)
}

fn slowest(process: &Process) -> Option<&Waits> {
    process.waits.iter().filter(|waits| slow_calls(waits) > 0).max_by_key(|it| it.blocking.seconds)
}

fn slow_submit(subject: Subject) -> Option<Cause> {
    let process = subject.process;
    let waits = slowest(process)?;
    let (longest, calls) = (waits.blocking.max()?, slow_calls(waits));
    if calls < SLOW_SUBMITS && longest < VERY_SLOW_SUBMIT {
        return None;
    }
    let inline = process.completions.iter().filter(|row| row.path == Path::Inline && row.bytes > 0);
    Some(Cause::SlowSubmit {
        call: if waits.call == Call::Aio { "io_submit" } else { "io_uring_enter" },
        slow_calls: calls,
        longest_seconds: longest,
        blocked_seconds: waits.blocking.seconds,
        has_clients: delays::at(process, Stage::Socket).is_some()
            || subject.completions(Path::FastPoll) > 0,
        file: Culprit::of(process, Trouble::Submit, |_| true)
            .filter(|file| share(file.seconds.0, waits.blocking.seconds.0) >= BLAMED_SHARE),
        largest: inline.max_by_key(|row| row.bytes).map(|row| InlineWork {
            op: row.op.clone(),
            inline_bytes: row.bytes,
            inline_requests: row.count,
        }),
    })
}

fn faults(process: &Process) -> u64 {
    total(process.faults.iter().flat_map(|row| [row.minor, row.major]))
}

fn faulting_call(process: &Process) -> Option<&Syscalls> {
    let submits = |row: &&Syscalls| row.name == "io_uring_enter" || row.name == "io_submit";
    let calls = process.syscalls.iter().filter(submits).filter(|row| row.fault_seconds.0 > 0);
    calls.max_by_key(|row| row.fault_seconds)
}

fn submit_faults(subject: Subject) -> Option<Cause> {
    let process = subject.process;
    let call = faulting_call(process)?;
    let everywhere: Nanos = process.faults.iter().map(|row| row.seconds).sum();
    // The kernel counts faults by thread and not by call, so the samples share them out.
    let inside =
        (faults(process) as f64 * share(call.fault_seconds.0, everywhere.0).min(1.0)) as u64;
    let requests = total(process.waits.iter().map(|row| row.submitted));
    let (each, part) = (share(inside, requests), share(call.fault_seconds.0, call.cpu_seconds.0));
    if !subject.frequent(inside, thresholds::SUBMIT_FAULTS)
        || each < SUBMIT_FAULTS_PER_REQUEST
        || part < SUBMIT_FAULTS_SHARE
    {
        return None;
    }
    Some(Cause::SubmitFaults {
        call: call.name.clone(),
        faults: faults(process),
        requests,
        fault_seconds: call.fault_seconds,
        call_seconds: call.cpu_seconds,
        faults_per_request: each,
    })
}
