//! One side of a comparison.

use std::collections::BTreeSet;
use std::ops::Range;

use super::limit::Threads;
use super::series::{Series, Step};
use crate::measures::{Operations, Service, families, services, sum_of};
use crate::snapshot::{Process, Snapshot, Text};

pub struct Run {
    pub name: String,
    /// The period and its findings, without the processes.
    pub period: Snapshot,
    /// The processes, added up.
    pub total: Process,
    pub processes: usize,
    pub operations: Operations,
    /// The requests that the load generator counted.
    pub requests: Option<f64>,
    /// The same turns of a command without its start-up, whose threads would hide its limit.
    pub at_work: Option<Box<Self>>,
    /// Whether `--per` says what to count.
    pub(super) is_per_named_call: bool,
    /// How many unrelated services were added up.
    pub(super) services: usize,
    pub(super) steps: Vec<Step>,
    pub(super) pids: BTreeSet<u32>,
    pub(super) threads: Threads,
}

impl Run {
    /// `sum` is the sum of the intervals that `series` saw.
    pub fn whole(sum: &Snapshot, series: &Series) -> Self {
        Self::of(&services(sum), series.steps_of(|_| true), sum, series)
    }

    /// One run for each service that holds a target, in order of their first targets. An older
    /// recording splits a service at each target and each change of name, so its parts are joined.
    pub fn each_target(targets: &[u32], sum: &Snapshot, series: &Series) -> Vec<Self> {
        let families = families(targets, sum);
        let run = |own: &Vec<Service>| {
            let steps = series.steps_of(|id| own.iter().any(|service| service.id() == id));
            Self { services: 1, ..Self::of(own, steps, sum, series) }
        };
        families.iter().map(run).filter(|run| run.processes > 0).collect()
    }

    /// From a sum and the time, operations and CPU time of each step, for a caller that keeps no
    /// Series. Every step is taken to have the sum's mix of activities.
    pub fn sketched(
        total: Process,
        sum: &Snapshot,
        per: &[Text],
        course: &[(Range<u64>, f64, f64)],
    ) -> Self {
        let whole = Step::of(&total, per);
        let cpu = course.iter().map(|step| step.2).sum::<f64>().max(f64::MIN_POSITIVE);
        let steps = course.iter().map(|(time, operations, part)| Step {
            time: time.clone(),
            operations: *operations,
            other_requests: *operations,
            request_bytes: *operations,
            reply_times: Default::default(),
            quiet_seconds: whole.quiet_seconds * part / cpu,
            seconds: whole.seconds.map(|parts| parts.map(|seconds| seconds * part / cpu)),
        });
        Self {
            name: String::new(),
            operations: Operations::seen_in(&total, sum, per),
            requests: None,
            at_work: None,
            is_per_named_call: !per.is_empty(),
            processes: 1,
            services: 1,
            period: sum.without_processes(),
            pids: [total.pid].into(),
            threads: Threads::of_sum(&total, sum.seconds),
            total,
            steps: steps.collect(),
        }
    }

    fn of(services: &[Service], steps: Vec<Step>, sum: &Snapshot, series: &Series) -> Self {
        let processes = services.iter().flat_map(|service| service.processes.iter().copied());
        let processes: Vec<_> = processes.filter(|process| series.counts(process)).collect();
        let total = sum_of(&processes).into_owned();
        let threads = series.threads_of(services.iter().map(Service::id));
        let mut period = sum.without_processes();
        period.findings.retain(|finding| processes.iter().any(|one| one.pid == finding.pid));
        Self {
            name: String::new(),
            operations: Operations::seen_in(&total, &period, &series.per),
            requests: None,
            at_work: None,
            is_per_named_call: !series.per.is_empty(),
            processes: processes.len(),
            services: series.most_at_once,
            pids: processes.iter().map(|one| one.pid).collect(),
            threads: threads.unwrap_or_else(|| Threads::of_sum(&total, sum.seconds)),
            period,
            total,
            steps,
        }
    }
}

/// Uses the first way of naming that tells all runs apart in `longest` bytes, or else A, B, C.
pub fn name_runs(runs: &mut [Run], ways: &[Vec<String>], longest: usize) {
    let will_do = |names: &&Vec<String>| {
        let fitting = names.iter().filter(|name| (1..=longest).contains(&name.len()));
        fitting.collect::<BTreeSet<_>>().len() == runs.len()
    };
    let names = ways.iter().find(will_do);
    for (index, run) in runs.iter_mut().enumerate() {
        let letter = ('A'..='Z').nth(index).map_or_else(|| format!("#{}", index + 1), String::from);
        run.name = names.map_or(letter, |names| names[index].clone());
    }
}
