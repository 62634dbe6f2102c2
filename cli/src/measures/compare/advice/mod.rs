//! What to change, and what it would save. A gain is the measured time of the activity that a step
//! removes. A step is given only on evidence that it leaves the program correct and no slower.
//! docs/advice.md gives each step's model and that evidence.

mod epoll;
mod load;
mod ring;

use serde::Serialize;

use super::uncertainty::Costs;
use load::Load;

/// Of a run's CPU time. A smaller gain is not worth a change, and no experiment here could show it.
pub const LEAST_GAIN: f64 = 0.02;

/// Seconds per unit that one step would save, if it were the only one taken.
#[derive(Clone, Debug, Serialize)]
pub struct Advice {
    pub run: String,
    pub id: &'static str,
    pub low: f64,
    pub high: f64,
    pub text: String,
}

struct Gain {
    low: f64,
    high: f64,
    text: String,
}

/// An id, what must have been measured, and the model.
type Step = (&'static str, &'static [&'static str], fn(&Load) -> Option<Gain>);

/// The steps worth taking, the largest gain first.
pub fn for_run(costs: &Costs) -> Vec<Advice> {
    let load = Load { costs, ledger: &costs.run.total };
    let advise = |&(id, _, model): &Step| {
        let Gain { low, high, text } = model(&load)?;
        let low = (low - costs.sampling_error(low)).max(0.0);
        let is_worth_it = (low + high) / 2.0 >= LEAST_GAIN * load.cost();
        let high = (high + costs.sampling_error(high)).min(load.cost());
        is_worth_it.then(|| Advice { run: costs.run.name.clone(), id, low, high, text })
    };
    let mut advice =
        Vec::from_iter(steps().filter(|it| lack(costs, it).is_none()).filter_map(advise));
    advice.sort_by(|a, b| (b.low + b.high).total_cmp(&(a.low + a.high)));
    advice
}

/// Why a run has no advice.
pub fn why_none(costs: &Costs) -> String {
    let name = &costs.run.name;
    match steps().find_map(|step| lack(costs, step)) {
        Some(table) => format!("Advice for {name} needs `{table}`, which was not measured."),
        None => format!(
            "Within its I/O model, no change that is known to be safe for {name} would gain {}%.",
            100.0 * LEAST_GAIN
        ),
    }
}

pub fn step_ids() -> Vec<&'static str> {
    steps().map(|step| step.0).collect()
}

fn steps() -> impl Iterator<Item = &'static Step> {
    ring::STEPS.iter().chain(epoll::STEPS)
}

fn lack(costs: &Costs, &(_, needs, _): &Step) -> Option<&'static str> {
    needs.iter().copied().find(|name| !costs.run.period.has(name))
}
