//! What the runs' costs are divided by.

use super::replies::{count_like, is_a_service};
use super::run::Run;
use super::series::Step;
use crate::format;
use crate::measures::Unit;
use crate::measures::operation::NONE_NAMED;
use crate::measures::replies::served;
use crate::snapshot::Replies;

/// Any program makes a few reads and writes as it starts and ends.
const FEWEST_OPERATIONS: u64 = 100;

pub struct Basis {
    pub unit: Unit,
    /// Why nothing better than a second exists.
    pub lack: Option<String>,
    /// The first run's, which set the size of a reply.
    replies: Replies,
}

impl Basis {
    pub fn of(runs: &[Run]) -> Self {
        let replies = served(&runs[0].total);
        if runs.iter().all(|run| run.requests.is_some()) {
            return Self { unit: Unit::Request, lack: None, replies };
        }
        if runs.iter().all(|run| !run.is_per_named_call && is_a_service(run)) {
            return Self { unit: Unit::Reply, lack: None, replies };
        }
        let unit = runs[0].operations.unit;
        let lack = runs.iter().find_map(|Run { name, operations, .. }| {
            let caveat = operations.caveat.unwrap_or_default();
            Some(match operations.count {
                None => format!("in {name}, {caveat}"),
                Some(0) if caveat == NONE_NAMED => format!("in {name}, {caveat}"),
                Some(0) => format!("{name} did no operations"),
                Some(few @ ..FEWEST_OPERATIONS) => {
                    format!("{name} did only {}", format::counted(few, "operation", "operations"))
                }
                _ if operations.unit != unit => "only some of the runs move data".into(),
                _ => return None,
            })
        });
        Self { unit: if lack.is_some() { Unit::Second } else { unit }, lack, replies }
    }

    pub fn units(&self, run: &Run) -> f64 {
        match self.unit {
            Unit::Second => run.period.seconds.seconds().max(1e-9),
            Unit::Reply => count_like(&self.replies, &served(&run.total)),
            _ => run.requests.or(run.operations.count.map(|count| count as f64)).unwrap_or(1.0),
        }
    }

    /// Each step's share of the run's units. A load generator gives only a total, so its requests
    /// are taken to follow the bytes received, or else the operations.
    pub(super) fn weights(&self, run: &Run) -> Vec<f64> {
        let counted = self.unit != Unit::Second && run.operations.count >= Some(FEWEST_OPERATIONS);
        let follows_replies = matches!(self.unit, Unit::Reply | Unit::Request) && is_a_service(run);
        let amount = |step: &Step| match run.operations.unit {
            _ if follows_replies => step.request_bytes,
            _ if !counted => step.time.end.saturating_sub(step.time.start) as f64,
            Unit::Request => step.other_requests,
            _ => step.operations,
        };
        let whole = run.steps.iter().map(amount).sum::<f64>().max(f64::MIN_POSITIVE);
        run.steps.iter().map(|step| amount(step) / whole).collect()
    }
}
