//! What keeps a run from doing more, and the rate at which it would saturate.
//!
//! `pace` finds the time in which it had work, `evidence` says what its threads and disks did in
//! that time, `rules` names the limit and `capacity` looks ahead. docs/limits.md gives the method.

mod capacity;
mod evidence;
mod pace;
mod rules;
#[cfg(test)]
mod tests;

use serde::Serialize;

use super::uncertainty::Costs;
use evidence::Evidence;
pub(super) use pace::Pace;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum LimitKind {
    Thread,
    Cpus,
    Quota,
    Blocked,
    Device,
    Workers,
    Load,
}

#[derive(Clone, Debug, Serialize)]
pub struct Bottleneck {
    pub kind: LimitKind,
    /// The pool, cgroup, call or disk.
    #[serde(rename = "where")]
    pub place: Option<String>,
    /// Units a second.
    pub capacity: Option<f64>,
    /// The evidence.
    pub text: String,
    /// What would lift it.
    pub advice: Option<String>,
    /// The share of the run's CPU time that is spent at the limit, so that saving it adds throughput.
    #[serde(skip)]
    pub(super) cpu_share: f64,
}

impl Bottleneck {
    /// Or why it cannot be named.
    pub(super) fn of(costs: &Costs, pace: Pace) -> Result<Self, String> {
        let period = &costs.run.period;
        if let Some(why) = period.unavailable.get("pools") {
            return Err(format!("it has no `pools` ({why})"));
        }
        rules::name(&Evidence::new(costs, pace))
    }
}
