//! What keeps a run from doing more, and the rate at which it would saturate.
//!
//! `pace` finds the time in which it had work, `evidence` says what its threads and disks did in
//! that time, `rules` names the limit and `capacity` looks ahead. docs/limits.md gives the method.

mod blocking;
mod capacity;
mod cpu;
mod evidence;
mod link;
mod pace;
mod rules;
mod storage;
mod threads;

use serde::Serialize;

use super::explanation::Explanation;
use super::uncertainty::Costs;
use evidence::Evidence;
pub(super) use pace::Pace;
pub(super) use threads::Threads;

/// In seconds. /proc counts idle time in hundredths.
const SHORTEST: f64 = 0.1;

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

impl Explanation {
    /// Gives a run its limit, or a note that says why it has none.
    pub(super) fn name_limit(&mut self, costs: &Costs, pace: Pace) {
        let (name, period) = (&costs.run.name, &costs.run.period);
        let limit = match period.unavailable.get("pools") {
            Some(why) => Err(format!("it has no `pools` ({why})")),
            None if pace.seconds < SHORTEST => Err("it worked for too short a time".into()),
            None => rules::name(&Evidence::new(costs, pace)),
        };
        match (limit, self.runs.iter_mut().find(|run| run.name == *name)) {
            (Ok(limit), Some(run)) => {
                let steps = self.advice.iter_mut().filter(|step| step.run == *name);
                steps.for_each(|step| step.predict_throughput(&limit, run.cost.seconds));
                run.limit = Some(limit);
            }
            (Err(why), _) => self.notes.push(format!("What limits {name} is not known: {why}.")),
            _ => {}
        }
    }
}
