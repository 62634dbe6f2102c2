//! Runs side by side, the largest differences first.

mod layout;
mod metrics;
mod render;
mod side;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use serde::Serialize;

use crate::measures::compare::{Basis, Explanation, Run, Timed};
use crate::measures::{self, COSTS, CPU, Change, Cost};
use metrics::{Metric, Section, Unit};
pub use render::{write_markdown, write_text};
pub use side::Side;
use side::{Condition, differing_conditions};

/// What `diff --json` prints. Every list within a row or a condition has one entry per run.
#[derive(Serialize)]
pub struct Comparison {
    runs: Vec<Side>,
    conditions: Vec<Condition>,
    /// What `per_unit` is per.
    unit: measures::Unit,
    explanation: Explanation,
    costs: Vec<CostRow>,
    rows: Vec<Row>,
}

#[derive(Serialize)]
struct CostRow {
    id: &'static str,
    name: &'static str,
    unit: Unit,
    #[serde(flatten)]
    amounts: Amounts,
}

#[derive(Serialize)]
struct Row {
    name: String,
    #[serde(flatten)]
    metric: Metric,
    #[serde(flatten)]
    amounts: Amounts,
}

/// One figure across the runs. None stands for what a run did not measure.
#[derive(Serialize)]
struct Amounts {
    /// The sum over the run, or the level.
    value: Vec<Option<f64>>,
    /// Levels, such as percentiles, have no rates.
    per_second: Option<Vec<Option<f64>>>,
    /// Only with `--ops`.
    per_op: Option<Vec<Option<f64>>>,
    /// Only where the runs have a better unit than the second.
    per_unit: Option<Vec<Option<f64>>>,
    /// Against the first run: of `per_unit`, or of the level.
    change: Vec<Option<String>>,
    /// For a time, whether the verdict's method tells that change from noise.
    told: Vec<Option<bool>>,
    /// None for what is no time.
    #[serde(skip)]
    timed: Option<Timed>,
}

impl Comparison {
    /// `sides` has one entry for each of `runs`.
    pub fn of(runs: &[Run], sides: Vec<Side>) -> Self {
        let (basis, explanation) = (Basis::of(runs), Explanation::of(runs));
        let cost_row = |cost: &Cost| {
            let (unit, scale) =
                if cost.is_time { (Unit::Seconds, 1e9) } else { (Unit::Count, 1.0) };
            let values =
                runs.iter().map(|run| Some(cost.of(&run.total, &run.period)? as f64 / scale));
            let timed = if cost.id == CPU.id { Timed::Cost } else { Timed::Other };
            let timed = cost.is_time.then_some(timed);
            let amounts = Amounts::of(values.collect(), true, timed, runs, &basis, &explanation);
            CostRow { id: cost.id, name: cost.title, unit, amounts }
        };
        let row = |metric: &Metric| {
            let values = sides.iter().map(|side| side.value_of(metric)).collect();
            let (adds_up, timed) = (metric.section.adds_up(), metric.timed());
            let amounts = Amounts::of(values, adds_up, timed, runs, &basis, &explanation);
            Row { name: metric.name(), metric: metric.clone(), amounts }
        };
        let metrics: BTreeSet<&Metric> = sides.iter().flat_map(Side::metrics).collect();
        let mut rows: Vec<Row> = metrics.into_iter().map(row).collect();
        rows.sort_by(|a, b| {
            let by_section = a.metric.section.cmp(&b.metric.section);
            by_section.then(b.difference().total_cmp(&a.difference()))
        });
        Self {
            conditions: differing_conditions(&sides),
            runs: sides,
            unit: basis.unit,
            costs: COSTS.iter().map(cost_row).collect(),
            explanation,
            rows,
        }
    }
}

impl Amounts {
    fn of(
        value: Vec<Option<f64>>,
        adds_up: bool,
        timed: Option<Timed>,
        runs: &[Run],
        basis: &Basis,
        explanation: &Explanation,
    ) -> Self {
        let divided_by = |divisor: &dyn Fn(&Run) -> Option<f64>| {
            let applies = adds_up && runs.iter().any(|run| divisor(run).is_some());
            let quotients = value.iter().zip(runs).map(|(value, run)| {
                Some((*value)? / divisor(run).filter(|&divisor| divisor > 0.0)?)
            });
            applies.then(|| Vec::from_iter(quotients))
        };
        let per_unit = divided_by(&|run| basis.lack.is_none().then(|| basis.units(run)));
        let compared = if adds_up { per_unit.as_ref() } else { Some(&value) };
        let change = |at: usize| Change::between(compared?[0], compared?[at]).filter(|_| at > 0);
        let told = |at: usize| Some(explanation.tells(&runs[at].name, timed?, change(at)?));
        Self {
            told: (0..runs.len()).map(told).collect(),
            timed,
            per_second: divided_by(&|run| Some(run.period.seconds.seconds())),
            per_op: divided_by(&|run| run.requests),
            change: (0..runs.len()).map(|at| change(at).map(|it| it.to_string())).collect(),
            per_unit,
            value,
        }
    }
}

impl Row {
    /// What a section is sorted by. Where its rows share a unit and add up, that is the gap between
    /// the extremes, so that one stray event cannot outrank a million. Elsewhere it is their ratio.
    fn difference(&self) -> f64 {
        let Amounts { per_unit, per_second, value, .. } = &self.amounts;
        let compared = per_unit.as_ref().or(per_second.as_ref()).unwrap_or(value);
        let measured = || compared.iter().flatten().copied();
        let (least, most) = (measured().fold(f64::MAX, f64::min), measured().fold(0.0, f64::max));
        let gap = (most - least).max(0.0);
        match self.metric.section {
            Section::Totals | Section::Latency | Section::Peaks if gap > 0.0 => gap / most,
            _ => gap,
        }
    }
}
