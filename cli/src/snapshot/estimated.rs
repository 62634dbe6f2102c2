//! What a Snapshot says of itself when a budget kept the probes off for some of its period.

use serde::{Deserialize, Serialize};

use super::{Ledger, Nanos, Snapshot, UnderBudget};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Estimated {
    /// The share of the time in which it was counted.
    pub coverage: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Budget {
    /// None while it is lifted.
    pub percent: Option<f64>,
    /// The host has isolated CPUs, so no window follows the first.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub spares_isolated_cpus: bool,
    /// The time that the hot probes are reckoned to have taken from the CPU that they cost most.
    pub seconds: Nanos,
}

impl Snapshot {
    /// The least coverage of any table. None if everything is exact.
    pub fn coverage(&self) -> Option<f64> {
        self.estimated.values().map(|estimated| estimated.coverage).reduce(f64::min)
    }

    /// Why the estimates rest on the first window alone, if they do.
    pub fn why_one_window(&self) -> Option<&'static str> {
        let why = "Only the start was traced, since each window would interrupt this host's \
                   isolated CPUs; --interrupt-isolated allows that.";
        self.budget.filter(|it| it.spares_isolated_cpus).and(self.coverage()).map(|_| why)
    }

    /// Whether a budget is reason enough for this `table` or `table.column` to be unavailable.
    pub fn budget_withholds(&self, name: &str) -> bool {
        self.budget.is_some() && Ledger::under_budget(UnderBudget::Unavailable).any(|it| it == name)
    }

    /// Call it before the periods' lengths are added.
    pub(super) fn merge_estimates(&mut self, later: &Self) {
        for name in later.estimated.keys() {
            self.estimated.entry(name.clone()).or_insert(Estimated { coverage: 1.0 });
        }
        let weight = later.seconds.0 as f64 / (self.seconds + later.seconds).0.max(1) as f64;
        for (name, Estimated { coverage }) in &mut self.estimated {
            let theirs = later.estimated.get(name).map_or(1.0, |estimated| estimated.coverage);
            *coverage += (theirs - *coverage) * weight;
        }
        if let Some(budget) = later.budget {
            let seconds = budget.seconds + self.budget.unwrap_or_default().seconds;
            self.budget = Some(Budget { seconds, ..budget });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn coverage_is_averaged_over_time_and_an_exact_period_is_whole() {
        let period = |seconds, coverage: Option<f64>| Snapshot {
            seconds: Nanos(seconds),
            estimated: coverage
                .iter()
                .map(|&coverage| ("a".into(), Estimated { coverage }))
                .collect(),
            ..Snapshot::default()
        };
        let mut total = Snapshot::default();
        total.merge(&period(1, None));
        assert_eq!(total.coverage(), None);
        total.merge(&period(3, Some(0.0)));
        total.merge(&period(4, None));
        assert_eq!(total.coverage(), Some(0.625));
    }
}
