//! How CPU time and work went over the course of a run, in bounded memory.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::Deserialize;

use super::alternation::touches;
use super::limit::Threads;
use super::parts::{self, Detail, Parts};
use crate::measures::{operation, replies, services};
use crate::snapshot::{Histogram, Process, Snapshot, Text};

/// Past this many, neighbouring steps are joined.
const MOST_STEPS: usize = 512;
/// Later services are kept together, and cannot be told apart.
const MOST_SERVICES: usize = 64;

/// What some processes did in one step.
#[derive(Clone, Debug, Default)]
pub struct Step {
    /// In nanoseconds since the Unix epoch.
    pub time: Range<u64>,
    pub operations: f64,
    pub other_requests: f64,
    /// Received on accepted connections.
    pub request_bytes: f64,
    pub reply_times: Histogram,
    /// CPU time in which no hot probe was attached.
    pub quiet_seconds: f64,
    /// Indexed by `Detail`.
    pub seconds: [Parts; 2],
}

impl Step {
    pub(super) fn of(process: &Process, per: &[Text]) -> Self {
        let counts = [operation::by_ring(process, per), operation::by_syscall(process, per)];
        let replies = replies::served(process);
        Self {
            time: 0..0,
            request_bytes: replies.bytes_in as f64,
            reply_times: replies.time,
            operations: counts.map(|count| count as f64).iter().sum(),
            other_requests: operation::other_requests(process) as f64,
            quiet_seconds: process.cpu.iter().map(|row| row.quiet_seconds.seconds()).sum(),
            seconds: [Detail::Sampled, Detail::Ticks].map(|detail| parts::seconds(process, detail)),
        }
    }

    /// The share of its CPU time in which the hot probes ran.
    pub(super) fn traced(&self) -> f64 {
        let cpu: f64 = self.seconds[Detail::Ticks as usize].iter().sum();
        if cpu > 0.0 { 1.0 - self.quiet_seconds / cpu } else { 0.0 }
    }

    fn add(&mut self, other: &Self) {
        self.quiet_seconds += other.quiet_seconds;
        self.operations += other.operations;
        self.other_requests += other.other_requests;
        self.request_bytes += other.request_bytes;
        self.reply_times.merge(&other.reply_times);
        let pairs = self.seconds.iter_mut().flatten().zip(other.seconds.iter().flatten());
        pairs.for_each(|(sum, part)| *sum += part);
    }
}

/// Which processes count. A list that is absent allows all.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Selection {
    pub pids: Option<Vec<u32>>,
    pub names: Option<Vec<Text>>,
}

#[derive(Default)]
pub struct Series {
    pub(super) per: Vec<Text>,
    selection: Selection,
    times: Vec<Range<u64>>,
    /// By service, one step for each of `times`.
    steps: BTreeMap<u32, Vec<Step>>,
    /// By service.
    threads: BTreeMap<u32, Threads>,
    /// A step holds up to 2 to this power intervals, and the latest may take `room` more.
    joinings: u32,
    room: u64,
    /// The most services in one interval. A command that is run again and again is only one.
    pub(super) most_at_once: usize,
}

impl Series {
    pub fn new(per: &[Text], selection: Selection) -> Self {
        Self { per: per.into(), selection, ..Self::default() }
    }

    pub fn counts(&self, process: &Process) -> bool {
        let Selection { pids, names } = &self.selection;
        pids.as_ref().is_none_or(|pids| pids.contains(&process.pid))
            && names.as_ref().is_none_or(|names| names.contains(&process.comm))
    }

    pub fn add(&mut self, interval: &Snapshot) {
        let time = interval.start_ns..interval.start_ns.saturating_add(interval.seconds.0);
        match self.times.last_mut().filter(|last| self.room > 0 && touches(last, &time)) {
            Some(last) => (last.end, self.room) = (time.end, self.room - 1),
            None => {
                if self.times.len() == MOST_STEPS {
                    self.join_neighbours();
                }
                self.times.push(time);
                self.room = (1 << self.joinings.min(63)) - 1;
            }
        }
        let at = self.times.len() - 1;
        let mut present = services(interval);
        present.retain(|service| service.processes.iter().any(|one| self.counts(one)));
        self.most_at_once = self.most_at_once.max(present.len());
        for service in present {
            if self.threads.len() < MOST_SERVICES || self.threads.contains_key(&service.id()) {
                let counted =
                    Vec::from_iter(service.processes.iter().copied().filter(|it| self.counts(it)));
                let work = counted
                    .iter()
                    .map(|it| Step::of(it, &[]))
                    .map(|it| it.operations + it.other_requests);
                self.threads.entry(service.id()).or_default().add(
                    &counted,
                    interval.seconds,
                    work.sum(),
                );
            }
            for process in &service.processes {
                if !self.counts(process) {
                    continue;
                }
                let fits = self.steps.len() < MOST_SERVICES;
                let id = Some(service.id()).filter(|id| fits || self.steps.contains_key(id));
                let steps = self.steps.entry(id.unwrap_or(0)).or_default();
                steps.resize(at + 1, Step::default());
                steps[at].add(&Step::of(process, &self.per));
            }
        }
    }

    /// Joins steps in twos. A gap may hold another run's turn, so it is kept unless most are gaps.
    fn join_neighbours(&mut self) {
        self.joinings += 1;
        let keeps_gaps = self.times.chunk_by(touches).count() <= MOST_STEPS * 3 / 4;
        let stretches = self.times.chunk_by(|a, b| !keeps_gaps || touches(a, b));
        let twos = Vec::from_iter(stretches.flat_map(|stretch| stretch.chunks(2)));
        for steps in self.steps.values_mut() {
            let mut halves = std::mem::take(steps).into_iter();
            steps.extend(twos.iter().map(|two| {
                let mut step = Step::default();
                halves.by_ref().take(two.len()).for_each(|half| step.add(&half));
                step
            }));
        }
        self.times = twos.iter().map(|two| two[0].start..two[two.len() - 1].end).collect();
    }

    /// Of some services. None if it did not keep them all apart.
    pub(super) fn threads_of(&self, ids: impl Iterator<Item = u32>) -> Option<Threads> {
        let is_whole = self.threads.len() < MOST_SERVICES;
        let each = Vec::from_iter(ids.filter_map(|id| self.threads.get(&id)));
        (is_whole && !each.is_empty()).then(|| Threads::of_all(&each, self.most_at_once > 1))
    }

    /// The steps of some services, added up.
    pub(super) fn steps_of(&self, chosen: impl Fn(u32) -> bool) -> Vec<Step> {
        let empty = |time: &Range<u64>| Step { time: time.clone(), ..Step::default() };
        let mut sums: Vec<_> = self.times.iter().map(empty).collect();
        for (_, steps) in self.steps.iter().filter(|(id, _)| chosen(**id)) {
            sums.iter_mut().zip(steps).for_each(|(sum, step)| sum.add(step));
        }
        sums
    }
}
