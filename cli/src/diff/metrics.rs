//! A ledger as a flat set of named numbers, found by walking its schema.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};

use crate::measures::compare::Timed;
use crate::snapshot::{Column, Histogram, Ledger, Merge, Value};

/// The columns whose sums over a whole table are rows too.
const TOTALS: [(&str, &str); 10] = [
    ("cpu", "seconds"),
    ("cpu", "runqueue_seconds"),
    ("switches", "count"),
    ("wakeups", "count"),
    ("syscalls", "count"),
    ("faults", "minor"),
    ("faults", "major"),
    ("requests", "count"),
    ("punts", "count"),
    ("disk", "count"),
];

const PERCENTILES: [(&str, f64); 2] = [("p50", 0.5), ("p99", 0.99)];

/// Rows whose differences can be ranked against each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Section {
    Totals,
    Activities,
    Cpu,
    Events,
    OffCpu,
    Bytes,
    Latency,
    Peaks,
}

impl Section {
    /// Whether its values grow with the length of a run.
    pub fn adds_up(self) -> bool {
        !matches!(self, Self::Latency | Self::Peaks)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    Count,
    Seconds,
    Bytes,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Metric {
    pub section: Section,
    pub table: &'static str,
    pub column: &'static str,
    /// Empty for a whole table's total.
    #[serde(serialize_with = "as_object")]
    pub keys: Vec<(&'static str, String)>,
    pub percentile: Option<&'static str>,
    pub unit: Unit,
}

fn as_object<S: Serializer>(keys: &[(&str, String)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(keys.iter().map(|(name, value)| (name, value)))
}

impl Metric {
    pub fn timed(&self) -> Option<Timed> {
        let activity = self.keys.iter().find(|key| key.0 == "activity");
        let activity = activity.and_then(|key| key.1.parse().ok());
        (self.unit == Unit::Seconds).then_some(activity.map_or(Timed::Other, Timed::Activity))
    }

    /// `switches app futex`, `cpu.seconds worker`, `completions.latency read irq p99`.
    pub fn name(&self) -> String {
        let column = match self.column {
            "count" => self.table.into(),
            column => format!("{}.{column}", self.table),
        };
        let keys = self.keys.iter().map(|(_, value)| value.as_str());
        [column.as_str()]
            .into_iter()
            .chain(keys)
            .chain(self.percentile)
            .collect::<Vec<_>>()
            .join(" ")
    }
}

/// Counts, bytes and nanoseconds. What is zero is left out.
pub fn flatten(ledger: &Ledger) -> BTreeMap<Metric, u64> {
    let mut metrics = BTreeMap::new();
    let mut histograms = BTreeMap::<Metric, Histogram>::new();
    for table in ledger.tables() {
        let schema = table.schema();
        for row in table.rows() {
            let cells = || schema.columns.iter().zip(&row);
            // Ids mean nothing in another run, so rows that differ only by id are added up.
            let keys: Vec<_> = cells()
                .filter_map(|(column, value)| match (column.merge, value) {
                    (Merge::Key, Value::Text(text)) => Some((column.name, (*text).to_owned())),
                    _ => None,
                })
                .collect();
            for (column, value) in cells().filter(|cell| !repeats(schema.name, cell.0.name)) {
                if let Value::Histogram(histogram) = value {
                    let (section, unit, keys) = (Section::Latency, Unit::Seconds, keys.clone());
                    let (table, column) = (schema.name, column.name);
                    let metric = Metric { section, table, column, keys, percentile: None, unit };
                    histograms.entry(metric).or_default().merge(histogram);
                }
                for (metric, amount) in metrics_of(schema.name, column, &keys, *value) {
                    let sum: &mut u64 = metrics.entry(metric).or_default();
                    *sum = sum.saturating_add(amount);
                }
            }
        }
    }
    for (metric, histogram) in histograms {
        for &(name, quantile) in PERCENTILES.iter() {
            let metric = Metric { percentile: Some(name), ..metric.clone() };
            metrics.extend(histogram.quantile(quantile).map(|time| (metric, time.0)));
        }
    }
    metrics.retain(|_, amount| *amount > 0);
    metrics
}

/// Whether a column only says again what another does.
fn repeats(table: &str, column: &str) -> bool {
    table == "threads"
        || table == "functions"
        || table == "pools" && column != "seconds"
        || column == "samples"
}

fn metrics_of(
    table: &'static str,
    column: &Column,
    keys: &[(&'static str, String)],
    value: Value,
) -> Vec<(Metric, u64)> {
    let metric = |section, unit| {
        let keys = if section == Section::Totals { Vec::new() } else { keys.to_vec() };
        Metric { section, table, column: column.name, keys, percentile: None, unit }
    };
    let (section, unit, amount) = match value {
        Value::Count(bytes) if column.name.starts_with("bytes") => {
            (Section::Bytes, Unit::Bytes, bytes)
        }
        Value::Count(count) => (Section::Events, Unit::Count, count),
        Value::Seconds(time) => match (table, column.name) {
            ("activities", _) => (Section::Activities, Unit::Seconds, time.0),
            ("switches", _) | (_, "sleep_seconds") => (Section::OffCpu, Unit::Seconds, time.0),
            _ => (Section::Cpu, Unit::Seconds, time.0),
        },
        Value::Histogram(_) | Value::Id(_) | Value::Flag(_) | Value::Text(_) | Value::Names(_) => {
            return Vec::new();
        }
    };
    let sections: &[Section] = match column.merge {
        Merge::Sum if TOTALS.contains(&(table, column.name)) => &[Section::Totals, section],
        Merge::Sum => &[section],
        Merge::Peak => &[Section::Peaks],
        Merge::Key | Merge::Latest => &[],
    };
    sections.iter().map(|&section| (metric(section, unit), amount)).collect()
}
