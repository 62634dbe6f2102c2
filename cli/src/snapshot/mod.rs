//! The Snapshot: everything measured over one period. All outputs are functions of it.

mod estimated;
mod files;
mod histogram;
mod host_usage;
mod keys;
mod ledger;
mod table;
mod units;

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};

use serde::{Deserialize, Serialize};

pub use estimated::{Budget, Estimated};
pub use histogram::{BUCKETS, Histogram};
pub use host_usage::{DiskUsage, HostUsage, IoLimit};
pub use keys::*;
pub use ledger::*;
pub use table::{AnyTable, Column, Merge, Row, Schema, Table, UnderBudget, Value};
pub use units::{Nanos, Text};

pub const SCHEMA_VERSION: u32 = 1;
/// The rows that a sum keeps in one process's `rings`.
const MOST_RINGS: usize = 1 << 17;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    pub schema: u32,
    /// Start of the period, in nanoseconds since the Unix epoch.
    pub start_ns: u64,
    pub seconds: Nanos,
    #[serde(default)]
    pub host: Host,
    #[serde(default, skip_serializing_if = "HostUsage::is_empty")]
    pub host_usage: HostUsage,
    /// In order of `Process::identity`.
    pub processes: Vec<Process>,
    /// Events that could not be counted, by cause. Every cause is listed, zero or not.
    #[serde(default)]
    pub lost: BTreeMap<Text, u64>,
    /// Why a `table` or `table.column` was not measured. Its emptiness then means nothing.
    #[serde(default)]
    pub unavailable: BTreeMap<Text, Text>,
    /// Each `table` or `table.column` that was counted only part of the time.
    #[serde(default)]
    pub estimated: BTreeMap<Text, Estimated>,
    /// Present only with `--budget`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub budget: Option<Budget>,
    /// Present only with `--check-buffers`. Without it, an empty `hazards` means nothing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub checked_buffers: bool,
    #[serde(default)]
    pub findings: Vec<Finding>,
    /// What each BPF program cost. Present only with `--overhead`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub overhead: BTreeMap<Text, ProbeCost>,
}

/// What findings need to know to give advice that fits the machine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Host {
    pub kernel: Text,
    pub cpus: u32,
    /// Those of `defer_taskrun`, `hybrid_iopoll` and `no_iowait` that the kernel offers.
    pub features: Vec<Text>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    #[serde(default)]
    pub ppid: u32,
    pub comm: Text,
    #[serde(default)]
    pub cgroup: Text,
    #[serde(default)]
    pub model: Model,
    /// When it started, in nanoseconds since boot. Tells apart two users of one PID.
    #[serde(default)]
    pub started_ns: u64,
    #[serde(default)]
    pub exited: bool,
    /// The PID that heads the process's service. Zero where the recording does not say.
    #[serde(default)]
    pub service: u32,
    /// In a long sum, how many exited processes this row adds up. Zero for a real process.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub folded: u64,
    #[serde(flatten)]
    pub ledger: Ledger,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub id: Text,
    pub severity: Severity,
    /// Named by `--expect`. Its severity is then info.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub expected: bool,
    /// The process of the service that shows it most.
    pub pid: u32,
    /// The PID that heads the service. Zero where the recording does not say.
    #[serde(default)]
    pub service: u32,
    pub summary: Text,
    /// The measurements behind the finding, by name.
    pub evidence: BTreeMap<Text, serde_json::Value>,
    pub advice: Text,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ProbeCost {
    pub runs: u64,
    pub seconds: Nanos,
}

impl Default for Snapshot {
    fn default() -> Self {
        Self {
            schema: SCHEMA_VERSION,
            start_ns: 0,
            seconds: Nanos(0),
            host: Host::default(),
            host_usage: HostUsage::default(),
            processes: Vec::new(),
            lost: BTreeMap::new(),
            unavailable: BTreeMap::new(),
            estimated: BTreeMap::new(),
            budget: None,
            checked_buffers: false,
            findings: Vec::new(),
            overhead: BTreeMap::new(),
        }
    }
}

impl Snapshot {
    /// Extends this period by a later one. Findings do not add up, so they are dropped:
    /// evaluate them again on the sum.
    pub fn merge(&mut self, later: &Self) {
        if self.start_ns == 0 {
            self.start_ns = later.start_ns;
        }
        self.merge_estimates(later);
        self.seconds = self.seconds + later.seconds;
        self.host.clone_from(&later.host);
        self.host_usage.merge(&later.host_usage);
        self.checked_buffers |= later.checked_buffers;
        self.merge_processes(&later.processes);
        for (cause, count) in &later.lost {
            let total = self.lost.entry(cause.clone()).or_default();
            *total = total.saturating_add(*count);
        }
        self.unavailable.extend(later.unavailable.clone());
        for (probe, cost) in &later.overhead {
            let total = self.overhead.entry(probe.clone()).or_default();
            total.runs = total.runs.saturating_add(cost.runs);
            total.seconds = total.seconds + cost.seconds;
        }
        self.findings.clear();
    }

    fn merge_processes(&mut self, later: &[Process]) {
        let known = self.processes.len();
        for process in later {
            let earlier = &mut self.processes[..known];
            match earlier.binary_search_by_key(&process.identity(), Process::identity) {
                Ok(index) => earlier[index].merge(process),
                Err(_) => self.processes.push(process.clone()),
            }
        }
        if self.processes.len() > known {
            self.processes.sort_by_key(Process::identity);
        }
    }

    pub fn without_processes(&self) -> Self {
        Self {
            host: self.host.clone(),
            host_usage: self.host_usage.clone(),
            processes: Vec::new(),
            lost: self.lost.clone(),
            unavailable: self.unavailable.clone(),
            estimated: self.estimated.clone(),
            findings: self.findings.clone(),
            overhead: self.overhead.clone(),
            ..*self
        }
    }

    /// Whether a `table` or `table.column` was measured.
    pub fn has(&self, name: &str) -> bool {
        let table = name.split('.').next().unwrap_or(name);
        !self.unavailable.contains_key(name) && !self.unavailable.contains_key(table)
    }

    pub fn lost_total(&self) -> u64 {
        self.lost.values().fold(0, |total, &count| total.saturating_add(count))
    }
}

impl Process {
    pub fn identity(&self) -> (u32, u64) {
        (self.pid, self.started_ns)
    }

    pub fn merge(&mut self, later: &Self) {
        self.ppid = later.ppid;
        self.comm.clone_from(&later.comm);
        self.cgroup.clone_from(&later.cgroup);
        self.model = self.model.and(later.model);
        self.exited |= later.exited;
        self.service = later.service;
        self.ledger.merge(&later.ledger);
        // Workers come and go all day, and a sum must not grow with them.
        if self.threads.len() > 1024 {
            self.threads = busiest(self.threads.to_vec(), 512);
        }
        if self.files.len() > 1024 {
            self.files = Files::folded(&self.files, 128);
        }
        if self.buffer_rings.len() > MOST_RINGS {
            self.buffer_rings = self.buffer_rings[MOST_RINGS / 2..].iter().cloned().collect();
        }
        if self.rings.len() > MOST_RINGS {
            self.fold_oldest_rings();
        }
    }

    /// Adds the older half of the rings into one row with id 0, which keeps the totals.
    fn fold_oldest_rings(&mut self) {
        let (old, recent) = self.rings.split_at(self.rings.len() - MOST_RINGS / 2);
        let folded = old.iter().map(|ring| Rings {
            requests: ring.requests,
            overflows: ring.overflows,
            ..Rings::default()
        });
        self.rings = folded.chain(recent.iter().cloned()).collect();
    }
}

/// The table of the `most` threads that used the most CPU.
pub fn busiest(mut threads: Vec<Threads>, most: usize) -> Table<Threads> {
    if threads.len() > most {
        threads.select_nth_unstable_by_key(most, |thread| {
            (std::cmp::Reverse(thread.seconds), thread.tid)
        });
        threads.truncate(most);
    }
    threads.into()
}

impl Deref for Process {
    type Target = Ledger;
    fn deref(&self) -> &Ledger {
        &self.ledger
    }
}

impl DerefMut for Process {
    fn deref_mut(&mut self) -> &mut Ledger {
        &mut self.ledger
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn interval(pid: u32, started_ns: u64, model: Model, threads: u64) -> Snapshot {
        let mut process = Process { pid, started_ns, model, ..Process::default() };
        process.cpu.add(Cpu { seconds: Nanos(7), threads, ..Cpu::default() });
        Snapshot {
            start_ns: 5,
            seconds: Nanos(10),
            processes: vec![process],
            ..Snapshot::default()
        }
    }

    #[test]
    fn counters_add_and_peaks_do_not() {
        let mut total = interval(1, 1, Model::Epoll, 4);
        total.merge(&interval(1, 1, Model::IoUring, 2));
        let [process] = &total.processes[..] else { panic!("one process") };
        assert_eq!((process.cpu[0].seconds, process.cpu[0].threads), (Nanos(14), 4));
        assert_eq!((process.model, total.seconds), (Model::Mixed, Nanos(20)));
    }

    #[test]
    fn a_reused_pid_stays_a_separate_process() {
        let mut total = interval(1, 1, Model::Other, 1);
        total.merge(&interval(1, 2, Model::Other, 1));
        assert_eq!(total.processes.len(), 2);
    }

    #[test]
    fn a_sum_of_endless_rings_is_bounded_and_keeps_its_total() {
        let mut later = Process::default();
        let ids = 1..=MOST_RINGS as u32 + 1;
        later.rings = ids.map(|id| Rings { id, requests: 1, ..Rings::default() }).collect();
        let mut total = Process::default();
        total.merge(&later);
        assert_eq!(total.rings.len(), MOST_RINGS / 2 + 1);
        assert_eq!(
            total.rings.iter().map(|ring| ring.requests).sum::<u64>(),
            MOST_RINGS as u64 + 1
        );
    }

    #[test]
    fn json_round_trips() {
        let snapshot = interval(1, 1, Model::Aio, 3);
        let json = serde_json::to_string(&snapshot).unwrap();
        assert_eq!(serde_json::from_str::<Snapshot>(&json).unwrap(), snapshot);
    }
}
