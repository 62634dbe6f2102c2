//! A rule, and how it is applied to the processes of one service.

use super::cause::{Cause, readable};
use super::subject::{Period, Subject};
use super::{severity, wording};
use crate::measures::sum_of;
use crate::snapshot::{Finding, Process, Snapshot};

pub struct Rule {
    pub id: &'static str,
    /// What must have been measured for a zero to mean zero.
    pub needs: &'static [&'static str],
    pub symptom: Symptom,
    /// Whether the symptom adds up over a service's processes.
    pub adds_up: bool,
    pub find: fn(Subject) -> Option<Cause>,
}

/// How much of what a rule looks for a process has. One with none is not judged.
pub enum Symptom {
    /// Judged over the whole period.
    Amount(fn(&Process) -> u64),
    /// In seconds: how long the process's events would last at the rule's least rate. Judged over
    /// the intervals that they fill.
    Rate(fn(&Process) -> f64),
}

impl Rule {
    pub fn lacks(&self, snapshot: &Snapshot) -> Option<&'static str> {
        self.needs.iter().copied().find(|name| !snapshot.has(name))
    }

    /// What unbroken tracing saw is still evidence in a sum that has estimates too.
    pub fn can_judge_sum(&self, total: &Snapshot) -> bool {
        self.needs.iter().all(|&name| total.has(name) || total.budget_withholds(name))
    }

    pub fn is_about_a_rate(&self) -> bool {
        matches!(self.symptom, Symptom::Rate(_))
    }

    pub fn weight(&self, process: &Process) -> f64 {
        match self.symptom {
            Symptom::Amount(amount) => amount(process) as f64,
            Symptom::Rate(seconds) => seconds(process),
        }
    }

    /// Those that have the symptom, the one with most of it first.
    pub fn affected<'a>(&self, all: impl IntoIterator<Item = &'a Process>) -> Vec<&'a Process> {
        let weighed = all.into_iter().map(|process| (self.weight(process), process));
        let mut affected: Vec<_> = weighed.filter(|(weight, _)| *weight > 0.0).collect();
        affected.sort_by(|a, b| b.0.total_cmp(&a.0));
        affected.into_iter().map(|(_, process)| process).collect()
    }

    /// Judges the sum of `affected` and `others`, and each of `affected` alone, so that a healthy
    /// process does not hide a sick one. The gravest finding stands, and the sum's among equals.
    pub fn apply(
        &self,
        period: Period,
        affected: &[&Process],
        others: Option<&Process>,
    ) -> Option<Finding> {
        let find = |process: &Process, is_sum| {
            let cause = (self.find)(Subject { period, process })?;
            Some((severity::of(&cause, period), cause, process.pid, is_sum))
        };
        let everyone = Vec::from_iter(affected.iter().copied().chain(others));
        let is_summed = self.adds_up && everyone.len() > 1;
        let together = is_summed.then(|| find(&sum_of(&everyone), true)).flatten();
        let alone = affected.iter().filter_map(|process| find(process, false));
        let (severity, cause, pid, is_sum) =
            together.into_iter().chain(alone).min_by_key(|found| std::cmp::Reverse(found.0))?;
        let (mut summary, mut evidence) = (wording::summary(&cause, period), cause.evidence());
        if is_sum {
            summary += " This is the sum of several processes of the service.";
        }
        if self.is_about_a_rate() {
            evidence.insert("active_seconds".into(), readable(period.seconds.seconds().into()));
        }
        Some(Finding {
            id: self.id.into(),
            severity,
            expected: false,
            pid,
            service: period.service,
            summary: summary.into(),
            evidence,
            advice: wording::advice(&cause, period).into(),
        })
    }
}
