//! One side of a comparison, and the circumstances in which the sides differ.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::Serialize;
use serde_json::Value;

use super::metrics::{self, Metric, Section, Unit};
use crate::recording::{Header, Provenance, display_name};
use crate::snapshot::{Finding, Ledger, Model, Nanos, Snapshot, Text};

#[derive(Serialize)]
pub struct Run {
    /// What heads its columns.
    pub(super) name: String,
    pub(super) file: Text,
    pub(super) seconds: Nanos,
    pub(super) ops: Option<f64>,
    pub(super) processes: usize,
    pub(super) model: Model,
    pub(super) labels: BTreeMap<Text, Text>,
    pub(super) finished: bool,
    pub(super) lost: u64,
    pub(super) unavailable: BTreeMap<Text, Text>,
    pub(super) findings: Vec<Finding>,
    #[serde(skip)]
    amounts: BTreeMap<Metric, u64>,
    #[serde(skip)]
    conditions: Option<BTreeMap<String, Text>>,
}

impl Run {
    /// `total` holds the processes to add up, and `ops` the operations that they served.
    pub fn new(path: &Path, total: Snapshot, provenance: Provenance, ops: Option<f64>) -> Self {
        let lost = total.lost_total();
        let Snapshot { seconds, mut processes, unavailable, mut findings, .. } = total;
        findings.retain(|finding| processes.iter().any(|process| process.pid == finding.pid));
        let mut ledger = Ledger::default();
        for process in &mut processes {
            // It only repeats part of the `cpu` table.
            process.clear("threads");
            ledger.merge(process);
        }
        Self {
            name: String::new(),
            file: display_name(path),
            seconds,
            ops,
            processes: processes.len(),
            model: processes.iter().map(|process| process.model).fold(Model::Other, Model::and),
            conditions: provenance.header.as_ref().map(conditions_of),
            labels: provenance.header.map(|header| header.labels).unwrap_or_default(),
            finished: provenance.unfinished.is_empty(),
            lost,
            unavailable,
            findings,
            amounts: metrics::flatten(&ledger),
        }
    }

    pub(super) fn metrics(&self) -> impl Iterator<Item = &Metric> {
        self.amounts.keys()
    }

    /// None if it was not measured, or is the percentile of nothing.
    pub(super) fn value_of(&self, metric: &Metric) -> Option<f64> {
        let Metric { table, column, .. } = *metric;
        if [table, &format!("{table}.{column}")]
            .iter()
            .any(|&name| self.unavailable.contains_key(name))
        {
            return None;
        }
        let absent = (metric.section != Section::Latency).then_some(0);
        let amount = self.amounts.get(metric).copied().or(absent)?;
        Some(if metric.unit == Unit::Seconds { Nanos(amount).seconds() } else { amount as f64 })
    }
}

/// Names the runs after their files if those are short and distinct, and otherwise A, B, C.
pub fn name_runs(runs: &mut [Run]) {
    const LONGEST: usize = 12;
    let stem = |run: &Run| {
        let name = run.file.rsplit('/').next().unwrap_or_default();
        let suffixes = [".zst", ".jsonl", ".json"];
        suffixes.iter().fold(name, |name, end| name.strip_suffix(end).unwrap_or(name)).to_owned()
    };
    let fitting = runs.iter().map(stem).filter(|stem| (1..=LONGEST).contains(&stem.len()));
    let stems_will_do = fitting.collect::<BTreeSet<_>>().len() == runs.len();
    for (index, run) in runs.iter_mut().enumerate() {
        let letter = ('A'..='Z').nth(index).map_or_else(|| format!("#{}", index + 1), String::from);
        run.name = if stems_will_do { stem(run) } else { letter };
    }
}

/// A fact from the headers, such as `host.kernel`, that is not the same in every run.
#[derive(Serialize)]
pub struct Condition {
    pub name: String,
    pub values: Vec<Option<Text>>,
}

/// A run without a header has no say in whether a condition differs.
pub fn differing_conditions(runs: &[Run]) -> Vec<Condition> {
    let known = || runs.iter().filter_map(|run| run.conditions.as_ref());
    let names: BTreeSet<&String> = known().flat_map(BTreeMap::keys).collect();
    let differs =
        |name: &&String| known().map(|run| run.get(*name)).collect::<BTreeSet<_>>().len() > 1;
    let condition = |name: &String| Condition {
        name: name.clone(),
        values: runs.iter().map(|run| run.conditions.as_ref()?.get(name).cloned()).collect(),
    };
    names.into_iter().filter(differs).map(condition).collect()
}

fn conditions_of(header: &Header) -> BTreeMap<String, Text> {
    let processes = header.target.processes.iter();
    let affinities: BTreeSet<&str> = processes.filter_map(|one| one.affinity.as_deref()).collect();
    let affinity = (!affinities.is_empty()).then(|| Vec::from_iter(affinities).join(" "));
    let facts = serde_json::json!({
        "uringtop": header.uringtop,
        "host": header.host,
        "affinity": affinity,
        "probes": header.probes,
        "time_all": header.time_all,
    });
    let mut conditions = BTreeMap::new();
    add_leaves(&mut conditions, String::new(), facts);
    conditions
}

fn add_leaves(leaves: &mut BTreeMap<String, Text>, path: String, value: Value) {
    match value {
        Value::Null => {}
        Value::Object(fields) => {
            let dot = if path.is_empty() { "" } else { "." };
            for (name, value) in fields {
                add_leaves(leaves, format!("{path}{dot}{name}"), value);
            }
        }
        Value::String(text) => drop(leaves.insert(path, text.into())),
        other => drop(leaves.insert(path, other.to_string().into())),
    }
}
