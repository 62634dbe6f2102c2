//! What to change, and what it would save. A gain is the measured time of the activity that a step
//! removes. A step is given only on evidence that it leaves the program correct and no slower.
//! docs/advice.md gives each step's model and that evidence.

mod epoll;
mod load;
mod ring;

use serde::Serialize;

use super::limit::Bottleneck;
use super::uncertainty::Costs;
use load::Load;

/// Of a run's CPU time. A smaller gain is not worth a change, and no experiment here could show it.
pub const LEAST_GAIN: f64 = 0.02;
/// Nor is a step whose range begins under this share, since it may gain nothing.
const LEAST_SURE_GAIN: f64 = 0.002;
/// With this share of the CPU time at the limit, that is where a step's saving falls.
const MOSTLY: f64 = 0.8;

/// Seconds per unit that one step would save, if it were the only one taken.
#[derive(Clone, Debug, Serialize)]
pub struct Advice {
    pub run: String,
    pub id: &'static str,
    pub low: f64,
    pub high: f64,
    pub text: String,
    /// None where the time that it saves is not what limits the run.
    pub throughput: Option<Range>,
}

/// As fractions of the run's own.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Range {
    pub low: f64,
    pub high: f64,
}

impl Advice {
    /// What is saved where the CPU time runs out becomes throughput. `cost` is the run's.
    pub(super) fn predict_throughput(&mut self, limit: &Bottleneck, cost: f64) {
        // These move work from io_uring's threads to the loop, so they help only where all share a limit.
        let moves_work = matches!(self.id, "avoid-punt" | "drop-sqpoll");
        let is_on_limit = limit.cpu_share >= if moves_work { 1.0 } else { MOSTLY };
        let gain = |saved: f64| saved / (cost - saved).max(0.1 * cost);
        self.throughput = is_on_limit.then(|| Range { low: gain(self.low), high: gain(self.high) });
    }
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
        // Samples that were seen cannot stand for no time, so their error is taken as a factor.
        let low = if low > 0.0 { low * low / (low + costs.sampling_error(low)) } else { 0.0 };
        let is_worth_it =
            (low + high) / 2.0 >= LEAST_GAIN * load.cost() && low >= LEAST_SURE_GAIN * load.cost();
        let high = (high + costs.sampling_error(high)).min(load.cost());
        is_worth_it.then(|| Advice {
            run: costs.run.name.clone(),
            id,
            low,
            high,
            text,
            throughput: None,
        })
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
