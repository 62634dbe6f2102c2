//! Whether a later run differs from the first, and so what any table may say of a time.

use std::collections::BTreeMap;

use serde::Serialize;

use super::explanation::{Estimate, Explanation};
use super::interval::Relative;
use super::pair::Timing;
use crate::measures::{Change, Direction};
use crate::snapshot::Activity;

#[derive(Serialize)]
pub struct Verdict {
    pub run: String,
    /// `same` where no difference can be told.
    pub direction: Direction,
    pub change: String,
    /// The difference, without tracing.
    #[serde(flatten)]
    pub difference: Estimate,
    /// The work that both runs pay whatever their I/O model.
    pub shared_seconds: Option<f64>,
    pub timing: Timing,
    /// How many rounds were paired, if the runs took turns.
    pub rounds: Option<usize>,
    /// How much longer the kernel work that both runs share took, where they did not take turns.
    pub clock: Option<f64>,
    pub cpu: Relative,
    /// Present where work moved into or out of the threads. `cpu` then counts that work too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu_in_threads: Option<Relative>,
    /// How much more memory it has for each connection.
    pub bytes_each: Option<f64>,
    pub throughput: Option<Relative>,
    /// The share of one CPU that each server was held to for `throughput`, if any.
    pub narrowed_to: Option<f64>,
    pub p50: Option<Relative>,
    pub p99: Option<Relative>,
    /// The change in each figure of the quiet turns.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub figures: BTreeMap<String, Relative>,
}

impl Verdict {
    pub(super) fn new(run: &str, difference: Estimate, cpu: Relative, timing: Timing) -> Self {
        let worded = Change { before: 1.0, after: 1.0 + cpu.change };
        Self {
            run: run.into(),
            direction: match cpu {
                Relative { low, .. } if low > 0.0 => Direction::Higher,
                Relative { high, .. } if high < 0.0 => Direction::Lower,
                _ => Direction::Same,
            },
            change: if timing == Timing::Paired { cpu.percent() } else { worded.to_string() },
            difference,
            shared_seconds: None,
            timing,
            rounds: None,
            clock: None,
            cpu,
            cpu_in_threads: None,
            bytes_each: None,
            throughput: None,
            narrowed_to: None,
            p50: None,
            p99: None,
            figures: BTreeMap::new(),
        }
    }
}

/// A time that a table sets beside the first run's.
#[derive(Clone, Copy, PartialEq)]
pub enum Timed {
    /// The CPU time per unit, which the verdict is about.
    Cost,
    /// One activity's time per unit, or a part of it.
    Activity(Activity),
    Other,
}

impl Explanation {
    pub fn verdict_on(&self, run: &str) -> Option<&Verdict> {
        self.verdicts.iter().find(|verdict| verdict.run == run)
    }

    /// What a table says of a change. A count stands as it is, and a time only if it can be told.
    pub fn worded(&self, run: &str, timed: Option<Timed>, change: Change) -> String {
        match (timed, self.verdict_on(run)) {
            (Some(_), None) => String::new(),
            (Some(what), _) if !self.tells(run, what, change) => "noise".into(),
            (Some(_), _) if change.direction() == Direction::Same => {
                format!("{:+.1}%", 100.0 * (change.after / change.before - 1.0))
            }
            _ => change.to_string(),
        }
    }

    /// Whether a change in a time, from the first run to `run`, is more than noise. Every table
    /// asks here, so that none says what the verdict would not.
    pub fn tells(&self, run: &str, what: Timed, change: Change) -> bool {
        let Some(Verdict { cpu, direction, .. }) = self.verdict_on(run) else { return false };
        let ratio = change.after / change.before;
        let is_clear = ratio * (1.0 + cpu.low) > 1.0 + cpu.change
            || ratio * (1.0 + cpu.high) < 1.0 + cpu.change;
        match what {
            Timed::Cost => *direction != Direction::Same && (ratio > 1.0) == (cpu.change > 0.0),
            Timed::Activity(activity) => {
                let mut rows = self.changes.iter();
                let row = rows.find(|row| row.run == run && row.activity == activity);
                is_clear && row.is_some_and(|row| row.difference.excludes_zero())
            }
            Timed::Other => is_clear,
        }
    }
}
