//! Runs side by side, the largest differences first.

mod layout;
mod metrics;
mod render;
mod run;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use serde::Serialize;

use metrics::{Metric, Section};
pub use render::{write_markdown, write_text};
pub use run::Run;
use run::{Condition, differing_conditions, name_runs};

/// What `diff --json` prints. Every list within a row or a condition has one entry per run.
#[derive(Serialize)]
pub struct Comparison {
    runs: Vec<Run>,
    conditions: Vec<Condition>,
    rows: Vec<Row>,
}

/// One metric across the runs. None stands for what a run did not measure.
#[derive(Serialize)]
struct Row {
    name: String,
    #[serde(flatten)]
    metric: Metric,
    /// The sum over the run, or the level.
    value: Vec<Option<f64>>,
    /// Levels, such as percentiles, have no rates.
    per_second: Option<Vec<Option<f64>>>,
    per_op: Option<Vec<Option<f64>>>,
}

impl Comparison {
    pub fn of(mut runs: Vec<Run>) -> Self {
        name_runs(&mut runs);
        let metrics: BTreeSet<&Metric> = runs.iter().flat_map(Run::metrics).collect();
        let mut rows: Vec<Row> = metrics.into_iter().map(|metric| Row::of(metric, &runs)).collect();
        rows.sort_by(|a, b| {
            let by_section = a.metric.section.cmp(&b.metric.section);
            by_section.then(b.difference().total_cmp(&a.difference()))
        });
        Self { conditions: differing_conditions(&runs), runs, rows }
    }
}

impl Row {
    fn of(metric: &Metric, runs: &[Run]) -> Self {
        let value: Vec<_> = runs.iter().map(|run| run.value_of(metric)).collect();
        let divided_by = |divisor: fn(&Run) -> Option<f64>| {
            let applies = metric.section.adds_up() && runs.iter().any(|run| divisor(run).is_some());
            let quotients = value.iter().zip(runs).map(|(value, run)| {
                Some((*value)? / divisor(run).filter(|&divisor| divisor > 0.0)?)
            });
            applies.then(|| quotients.collect())
        };
        Self {
            name: metric.name(),
            metric: metric.clone(),
            per_second: divided_by(|run| Some(run.seconds.seconds())),
            per_op: divided_by(|run| run.ops),
            value,
        }
    }

    /// What a section is sorted by. Where its rows share a unit and add up, that is the gap between
    /// the extremes, so that one stray event cannot outrank a million. Elsewhere it is their ratio.
    fn difference(&self) -> f64 {
        let compared = self.per_op.as_ref().or(self.per_second.as_ref()).unwrap_or(&self.value);
        let measured = || compared.iter().flatten().copied();
        let (least, most) = (measured().fold(f64::MAX, f64::min), measured().fold(0.0, f64::max));
        let gap = (most - least).max(0.0);
        match self.metric.section {
            Section::Totals | Section::Latency | Section::Peaks if gap > 0.0 => gap / most,
            _ => gap,
        }
    }
}
