//! What the view remembers of the intervals it has seen. Every part has a bound.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::findings::{Expected, Judge};
use crate::measures::compare::Run;
use crate::measures::{Figures, sum_of};
use crate::recording::FIRST_FOLDED_PID;
use crate::snapshot::{Finding, Nanos, Process, Snapshot, Text};

pub type Identity = (u32, u64);

/// Intervals that a sparkline covers.
pub const TRAIL_LENGTH: u64 = 240;
/// The steps in which a verdict sees the time of the totals.
const COURSE_LENGTH: u64 = 128;
const MOST_EXITED: usize = 500;
/// Counts those too whose exit was never reported.
const MOST_PROCESSES: usize = 50_000;
const MOST_THREADS: usize = 512;
const MOST_RINGS: usize = 4096;
const MOST_FINDINGS: usize = 1000;
/// A finding that one interval raised stays long enough to be read.
const FINDING_LINGERS_NS: u64 = 30_000_000_000;
/// Long enough to hold several windows of a budget.
const RECENT_NS: u64 = 10_000_000_000;

/// What a sparkline can show, per second.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Series {
    Operations,
    Cpu,
    Syscalls,
    Switches,
}

#[derive(Clone, Default)]
struct Trail {
    last_seen: u64,
    /// By tick and `Series`. Idle intervals are left out.
    samples: VecDeque<(u64, [f32; 4])>,
    /// The operations and CPU time in the totals, by the interval with which each step begins.
    course: Vec<(u64, [f32; 2])>,
}

#[derive(Clone, Default)]
pub struct History {
    /// The names given to `--per`.
    pub per: Vec<Text>,
    pub expected: Expected,
    pub latest: Snapshot,
    pub totals: Snapshot,
    /// Has seen the intervals in the totals.
    pub judge: Judge,
    /// Intervals seen so far.
    pub ticks: u64,
    /// Intervals in the totals.
    pub totalled: u64,
    /// Processes dropped from the totals to bound them.
    pub forgotten: u64,
    /// The latest intervals under one budget, without their processes.
    recent: VecDeque<Snapshot>,
    trails: FxHashMap<Identity, Trail>,
    /// By service and id, with the end of the last interval that raised each.
    findings: BTreeMap<(u32, Text), (Finding, u64)>,
}

pub fn end_of(snapshot: &Snapshot) -> u64 {
    snapshot.start_ns.saturating_add(snapshot.seconds.0)
}

pub fn find(snapshot: &Snapshot, identity: Identity) -> Option<&Process> {
    let index = snapshot.processes.binary_search_by_key(&identity, Process::identity).ok()?;
    Some(&snapshot.processes[index])
}

impl History {
    pub fn counting(per: Vec<Text>, expected: Expected) -> Self {
        Self { per, expected, ..Self::default() }
    }

    /// The findings of the totals.
    pub fn overall_findings(&self) -> Vec<Finding> {
        let named =
            |it: &Process| Process { pid: it.pid, comm: it.comm.clone(), ..Process::default() };
        let mut judged =
            Snapshot { findings: self.judge.findings(&self.totals), ..Snapshot::default() };
        if !self.expected.is_empty() {
            judged.processes = self.totals.processes.iter().map(named).collect();
            self.expected.mark(&mut judged);
        }
        judged.findings
    }

    pub fn push(&mut self, mut interval: Snapshot) {
        self.expected.mark(&mut interval);
        self.ticks += 1;
        self.totalled += 1;
        self.totals.merge(&interval);
        self.judge.add(&interval);
        self.note_budget(&interval);
        self.latest = interval;
        self.extend_trails();
        self.extend_courses();
        self.note_findings();
        self.forget_processes();
        self.trim_tables();
    }

    fn note_budget(&mut self, interval: &Snapshot) {
        let limit = |of: &Snapshot| of.budget.map(|budget| budget.percent);
        self.recent.retain(|earlier| {
            limit(earlier) == limit(interval)
                && end_of(earlier).saturating_add(RECENT_NS) > end_of(interval)
        });
        let Snapshot { start_ns, seconds, budget, .. } = *interval;
        let estimated = interval.estimated.clone();
        self.recent.push_back(Snapshot {
            start_ns,
            seconds,
            budget,
            estimated,
            ..Snapshot::default()
        });
    }

    /// The mean of a figure over the last seconds, since one interval may hold no window.
    pub fn lately(&self, figure: impl Fn(&Snapshot) -> f64) -> f64 {
        self.recent.iter().map(figure).sum::<f64>() / self.recent.len().max(1) as f64
    }

    /// Starts the totals again from the latest interval.
    pub fn restart_totals(&mut self) {
        self.totals.processes.retain(|process| !process.exited);
        for process in &mut self.totals.processes {
            process.ledger = Default::default();
        }
        let processes = std::mem::take(&mut self.totals.processes);
        self.totals = Snapshot { processes, ..Snapshot::default() };
        self.totals.merge(&self.latest);
        self.judge.restart();
        self.judge.add(&self.latest);
        self.trails.retain(|identity, _| find(&self.totals, *identity).is_some());
        (self.totalled, self.forgotten) = (1, 0);
        for trail in self.trails.values_mut() {
            trail.course.clear();
        }
        self.extend_courses();
    }

    /// These processes over the totals, as the judge takes a run.
    pub fn run_of(&self, processes: &[&Process]) -> Run {
        const TICK_NS: u64 = 1_000_000_000;
        let width = self.step_width();
        let time = |step: u64| step * width * TICK_NS..(step + 1) * width * TICK_NS;
        let mut course =
            Vec::from_iter((0..self.totalled.div_ceil(width)).map(|it| (time(it), 0.0, 0.0)));
        let trails = processes.iter().filter_map(|process| self.trails.get(&process.identity()));
        for &(first, [operations, cpu]) in trails.flat_map(|trail| &trail.course) {
            let step = &mut course[(first / width) as usize];
            (step.1, step.2) = (step.1 + f64::from(operations), step.2 + f64::from(cpu));
        }
        Run::sketched(sum_of(processes).into_owned(), &self.totals, &self.per, &course)
    }

    /// In intervals.
    fn step_width(&self) -> u64 {
        self.totalled.div_ceil(COURSE_LENGTH).next_power_of_two()
    }

    fn extend_courses(&mut self) {
        let (width, seconds) = (self.step_width(), self.latest.seconds.seconds() as f32);
        for process in &self.latest.processes {
            let Some(Trail { samples, course, .. }) = self.trails.get_mut(&process.identity())
            else {
                continue;
            };
            if let Some((_, rates)) = samples.back().filter(|last| last.0 + 1 == self.ticks) {
                let amounts =
                    [Series::Operations, Series::Cpu].map(|it| rates[it as usize] * seconds);
                course.push((self.totalled - 1, amounts));
                course.dedup_by(|later, earlier| {
                    let joins = later.0 / width == earlier.0 / width;
                    if joins {
                        earlier.1 = [0, 1].map(|at| earlier.1[at] + later.1[at]);
                    }
                    joins
                });
            }
        }
    }

    /// Means of `step` intervals each, oldest first. Their edges stay put as time passes.
    pub fn trail(&self, of: &[&Process], series: Series, points: u64, step: u64) -> Vec<f64> {
        let Some(newest) = self.ticks.checked_sub(1) else { return Vec::new() };
        let first = (newest / step + 1).saturating_sub(points);
        let mut means = vec![0.0; (newest / step + 1 - first) as usize];
        let trails = of.iter().filter_map(|process| self.trails.get(&process.identity()));
        for (tick, sample) in trails.flat_map(|trail| &trail.samples) {
            if let Some(point) = (tick / step).checked_sub(first) {
                let intervals = step.min(self.ticks - tick / step * step);
                means[point as usize] += f64::from(sample[series as usize]) / intervals as f64;
            }
        }
        means
    }

    /// Each with the nanoseconds since it was last raised.
    pub fn recent_findings(&self) -> impl Iterator<Item = (&Finding, u64)> {
        let now = end_of(&self.latest);
        self.findings.values().map(move |(finding, raised)| (finding, now.saturating_sub(*raised)))
    }

    fn extend_trails(&mut self) {
        let tick = self.ticks - 1;
        let seconds = self.latest.seconds.seconds().max(1e-9);
        for process in &self.latest.processes {
            let figures = Figures::of(process, &self.latest, &self.per);
            let amounts = [
                figures.operations.count,
                Some(figures.cpu_total().0),
                figures.syscalls,
                figures.switches,
            ];
            let sample = amounts.map(|amount| (amount.unwrap_or(0) as f64 / seconds) as f32);
            let trail = self.trails.entry(process.identity()).or_default();
            trail.last_seen = tick;
            if sample != [0.0; 4] {
                while trail.samples.front().is_some_and(|old| old.0 + TRAIL_LENGTH <= tick) {
                    trail.samples.pop_front();
                }
                trail.samples.push_back((tick, sample));
            }
        }
    }

    fn note_findings(&mut self) {
        let now = end_of(&self.latest);
        let crowded = self.findings.len() + self.latest.findings.len() > MOST_FINDINGS;
        self.findings
            .retain(|_, (_, raised)| !crowded && now.abs_diff(*raised) < FINDING_LINGERS_NS);
        for finding in self.latest.findings.iter().take(MOST_FINDINGS) {
            let service = if finding.service == 0 { finding.pid } else { finding.service };
            self.findings.insert((service, finding.id.clone()), (finding.clone(), now));
        }
    }

    /// Keeps the exited processes that used the most CPU, and those that exited just now. The
    /// others of a living service become one row, so that its total stays whole.
    fn forget_processes(&mut self) {
        let processes = &mut self.totals.processes;
        let last_seen = |process: &Process| {
            self.trails.get(&process.identity()).map_or(0, |trail| trail.last_seen)
        };
        let living = processes.iter().filter(|process| !process.exited && process.service != 0);
        let living: FxHashSet<_> = living.map(|process| process.service).collect();
        let mut exited: Vec<_> = (processes.iter())
            .filter(|process| process.folded == 0 || !living.contains(&process.service))
            .filter(|process| process.exited && last_seen(process) + 1 < self.ticks)
            .collect();
        let mut dropped = FxHashSet::default();
        if exited.len() > MOST_EXITED {
            exited.sort_by_cached_key(|process| {
                Reverse(process.cpu.iter().map(|row| row.seconds).sum::<Nanos>())
            });
            dropped.extend(exited[MOST_EXITED..].iter().map(|process| process.identity()));
        }
        if processes.len() - dropped.len() > MOST_PROCESSES {
            let mut all: Vec<_> = processes.iter().collect();
            all.sort_by_cached_key(|process| Reverse(last_seen(process)));
            dropped.extend(all[MOST_PROCESSES..].iter().map(|process| process.identity()));
        }
        if dropped.is_empty() {
            return;
        }
        self.trails.retain(|identity, _| !dropped.contains(identity));
        let gone: Vec<_>;
        (gone, *processes) = std::mem::take(processes)
            .into_iter()
            .partition(|process| dropped.contains(&process.identity()));
        for process in gone {
            match living.contains(&process.service) {
                true => fold_into_service(processes, process),
                false => self.forgotten += process.folded.max(1),
            }
        }
    }

    /// Threads and rings come and go without end; those of the latest interval stay.
    fn trim_tables(&mut self) {
        for total in &mut self.totals.processes {
            if total.threads.len() <= MOST_THREADS && total.rings.len() <= MOST_RINGS {
                continue;
            }
            let Some(now) = find(&self.latest, total.identity()) else { continue };
            if total.threads.len() > MOST_THREADS {
                let mut times: Vec<_> = total.threads.iter().map(|row| row.seconds).collect();
                let median = *times.select_nth_unstable_by_key(MOST_THREADS / 2, |t| Reverse(*t)).1;
                let alive = |tid| now.threads.binary_search_by_key(&tid, |row| row.tid).is_ok();
                total.threads.retain(|row| row.seconds > median || alive(row.tid));
            }
            if total.rings.len() > MOST_RINGS {
                let open = |id| now.rings.binary_search_by_key(&id, |row| row.id).is_ok();
                total.rings.retain(|row| open(row.id));
            }
        }
    }
}

fn fold_into_service(processes: &mut Vec<Process>, mut process: Process) {
    let service = process.service;
    (process.pid, process.started_ns) = (FIRST_FOLDED_PID, u64::MAX - u64::from(service));
    (process.ppid, process.comm, process.folded) = (service, "(exited)".into(), 1);
    process.clear("threads");
    process.clear("rings");
    match processes.binary_search_by_key(&process.identity(), Process::identity) {
        Ok(at) => {
            processes[at].merge(&process);
            processes[at].folded += 1;
        }
        Err(at) => processes.insert(at, process),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::snapshot::{Cpu, Threads};

    const SECOND: u64 = 1_000_000_000;

    fn second(index: u64, processes: Vec<Process>) -> Snapshot {
        Snapshot {
            start_ns: index * SECOND,
            seconds: Nanos(SECOND),
            processes,
            ..Default::default()
        }
    }

    fn using_cpu(pid: u32, nanos: u64) -> Process {
        let mut process = Process { pid, ..Process::default() };
        process.cpu.add(Cpu { seconds: Nanos(nanos), ..Cpu::default() });
        process
    }

    #[test]
    fn churn_of_processes_and_threads_leaves_memory_bounded() {
        let mut history = History::default();
        for index in 0..300 {
            let mut server = using_cpu(1, 5);
            server.threads =
                (0..20).map(|n| Threads { tid: index * 20 + n, ..Default::default() }).collect();
            let brief =
                (0..20).map(|n| Process { exited: true, ..using_cpu(2 + index * 20 + n, 1) });
            history.push(second(index.into(), [server].into_iter().chain(brief).collect()));
        }
        let kept = history.totals.processes.len();
        assert_eq!((kept, history.trails.len()), (1 + MOST_EXITED + 20, kept));
        assert_eq!(history.forgotten, 6001 - kept as u64);
        let server = &history.totals.processes[0];
        assert_eq!(server.cpu[0].seconds, Nanos(1500));
        assert!(server.threads.len() <= MOST_THREADS);
        assert_eq!(history.trails[&(1, 0)].samples.len() as u64, TRAIL_LENGTH);
    }

    #[test]
    fn a_living_service_keeps_the_total_of_all_its_children() {
        let mut history = History::default();
        for index in 0..100 {
            let brief =
                (0..20).map(|n| Process { exited: true, ..using_cpu(2 + index * 20 + n, 1) });
            let all = [using_cpu(1, 0)].into_iter().chain(brief);
            history
                .push(second(index.into(), all.map(|one| Process { service: 1, ..one }).collect()));
        }
        let [service] = &crate::measures::services(&history.totals)[..] else { panic!("one") };
        assert_eq!((service.size(), service.total().cpu[0].seconds), (2001, Nanos(2000)));
        assert_eq!((service.processes.len(), history.forgotten), (MOST_EXITED + 22, 0));
    }

    #[test]
    fn a_trail_averages_its_steps_and_counts_absence_as_idle() {
        let mut history = History::default();
        for (index, nanos) in [Some(10), Some(30), None, Some(8), Some(7)].into_iter().enumerate() {
            history.push(second(index as u64, Vec::from_iter(nanos.map(|n| using_cpu(1, n)))));
        }
        assert_eq!(history.trail(&[&using_cpu(1, 0)], Series::Cpu, 10, 2), [20.0, 4.0, 7.0]);
        assert_eq!(history.trail(&[&using_cpu(1, 0)], Series::Cpu, 3, 1), [0.0, 8.0, 7.0]);
    }

    #[test]
    fn a_finding_lingers_and_then_goes() {
        let mut history = History::default();
        history.push(Snapshot { findings: vec![Finding::default()], ..second(0, vec![]) });
        history.push(second(5, vec![]));
        assert_eq!(history.recent_findings().map(|f| f.1).collect::<Vec<_>>(), [5 * SECOND]);
        history.push(second(31, vec![]));
        assert_eq!(history.recent_findings().count(), 0);
    }
}
