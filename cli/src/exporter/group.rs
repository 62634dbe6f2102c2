//! A group: the processes that share one set of series.

use std::collections::BTreeMap;
use std::time::Duration;

use super::catalog::{FINDINGS, LAYOUTS, PROCESSES};
use super::container;
use super::exposition::Labels;
use super::rows::{OTHER, Rows};
use crate::measures::Service;
use crate::snapshot::{Finding, Model, Process, Severity, Text, Value};

/// The labels that tell groups apart. Those without a value are left out.
pub const LABELS: [&str; 5] = ["comm", "pid", "cgroup", "container_id", "pod_uid"];

/// How long a finding stays at 1, so that a scrape every minute cannot miss it.
const FINDING_HOLD: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Grouping {
    /// One set of series per process name and cgroup
    Group,
    /// One set of series per process
    Pid,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct GroupKey {
    comm: Text,
    cgroup: Text,
    pid: Option<u32>,
}

impl GroupKey {
    pub fn of(process: &Process, grouping: Grouping) -> Self {
        let pid = (grouping == Grouping::Pid).then_some(process.pid);
        Self { comm: process.comm.clone(), cgroup: process.cgroup.clone(), pid }
    }

    /// The group of the processes that found no room.
    pub fn folded() -> Self {
        Self { comm: OTHER.into(), cgroup: Text::default(), pid: None }
    }
}

/// Times are measured from the start of serving.
#[derive(Debug)]
pub struct Group {
    pub labels: Labels,
    /// One for each of `LAYOUTS`.
    pub tables: Vec<Rows>,
    pub last_seen: Duration,
    /// Whether a client has been sent any of its series.
    pub was_shown: bool,
    /// Its processes that are alive, and those that have exited.
    pub living: u64,
    pub exited: u64,
    last_raised: BTreeMap<(Text, Severity), Duration>,
}

impl Group {
    pub fn new(key: &GroupKey) -> Self {
        let values = [
            key.comm.to_string(),
            key.pid.map(|pid| pid.to_string()).unwrap_or_default(),
            key.cgroup.to_string(),
            container::container_id(&key.cgroup).unwrap_or_default().into(),
            container::pod_uid(&key.cgroup).unwrap_or_default(),
        ];
        Self {
            labels: Labels::of(LABELS.into_iter().zip(values.iter().map(String::as_str))),
            tables: LAYOUTS.iter().map(|_| Rows::default()).collect(),
            last_seen: Duration::ZERO,
            was_shown: false,
            living: 0,
            exited: 0,
            last_raised: BTreeMap::new(),
        }
    }

    /// Readies the gauges for a new Snapshot: they describe the latest one alone.
    pub fn reset_gauges(&mut self) {
        self.living = 0;
        for (rows, layout) in self.tables.iter_mut().zip(LAYOUTS.iter()) {
            rows.reset_gauges(layout);
        }
    }

    /// `model` gives the way that a process has done its I/O so far.
    pub fn add(&mut self, service: &Service, model: impl Fn(&Process) -> Model, now: Duration) {
        self.last_seen = now;
        for (index, table) in service.total().tables().into_iter().enumerate() {
            for row in table.rows() {
                self.tables[index].add(&LAYOUTS[index], &row);
            }
        }
        for process in &service.processes {
            self.tally(PROCESSES, &[Value::Text(model(process).as_str())], !process.exited);
            *(if process.exited { &mut self.exited } else { &mut self.living }) += 1;
        }
    }

    pub fn absorb(&mut self, dead: Self, now: Duration) {
        self.last_seen = now;
        for ((rows, theirs), layout) in self.tables.iter_mut().zip(dead.tables).zip(&*LAYOUTS) {
            rows.absorb(layout, theirs);
        }
        for (finding, raised) in dead.last_raised {
            let latest = self.last_raised.entry(finding).or_default();
            *latest = raised.max(*latest);
        }
    }

    pub fn raise(&mut self, finding: &Finding, now: Duration) {
        self.last_raised.insert((finding.id.clone(), finding.severity), now);
    }

    /// Sets the findings' gauges, once per Snapshot.
    pub fn show_findings(&mut self, now: Duration) {
        let last_raised = std::mem::take(&mut self.last_raised);
        for ((id, severity), &raised) in &last_raised {
            let row = [Value::Text(id), Value::Text(severity.as_str())];
            self.tally(FINDINGS, &row, now - raised < FINDING_HOLD);
        }
        self.last_raised = last_raised;
    }

    fn tally(&mut self, table: usize, row: &[Value], counts: bool) {
        if counts {
            self.tables[table].add(&LAYOUTS[table], row);
        } else {
            self.tables[table].declare(&LAYOUTS[table], row);
        }
    }
}
