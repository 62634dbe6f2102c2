//! How a run went while it had work. A start-up or a wait for the load says nothing of its limit.

use crate::measures::Unit;
use crate::measures::compare::parts;
use crate::measures::compare::rounds::{Rounds, Turns};
use crate::measures::compare::uncertainty::Costs;
use crate::snapshot::Activity;

/// A step at either end is idle if it has less than this share of the run's mean rate.
const IDLE_RATE: f64 = 0.2;

#[derive(Clone, Copy, Debug)]
pub struct Pace {
    /// The part of the recorded period in which it had work.
    pub seconds: f64,
    /// Whether the intervals with work hold idle time too, as the recording of a turn does.
    pub is_padded: bool,
    /// How many CPUs it used meanwhile.
    pub cpus: f64,
    /// Units a second. None if there is no unit.
    pub rate: Option<f64>,
    /// The share of that CPU time that went to the probes.
    pub tracing: f64,
    /// Its CPU time for a unit when it was held back until it saturated, over that at this pace.
    pub lasting: Option<f64>,
}

impl Pace {
    /// The recordings of traced turns, at the pace of the quiet ones. `scale` turns work into units.
    pub(in crate::measures::compare) fn of_turns(
        rounds: &Rounds,
        run: usize,
        scale: f64,
    ) -> Option<Self> {
        let [quiet, traced] = [false, true].map(|traced| rounds.turns_of(run, traced));
        let cost = |turns: &Turns| Some(turns.ratio("cpu")?.value);
        let seconds = quiet.sum(|turn| turn.seconds)?;
        Some(Self {
            seconds: traced.sum(|turn| turn.seconds)?,
            cpus: quiet.sum(|turn| turn.cpu_seconds)? / seconds,
            rate: Some(quiet.sum(|turn| turn.work)? * scale / seconds),
            is_padded: true,
            tracing: 0.0,
            lasting: rounds.narrowed_turns_of(run).and_then(|it| Some(cost(&it)? / cost(&quiet)?)),
        })
    }

    /// From the steps between the first and the last with work, which it only partly filled.
    pub fn of(costs: &Costs, unit: Unit) -> Self {
        let steps = costs.run.steps.iter().zip(&costs.weights).map(|(step, &weight)| {
            let seconds = step.time.end.saturating_sub(step.time.start) as f64 / 1e9;
            [seconds, weight, parts::sum(&step.seconds[costs.detail as usize], |_| true)]
        });
        let steps = Vec::from_iter(steps);
        let whole = costs.run.period.seconds.seconds().max(1e-9);
        let has_work = |&[seconds, weight, _]: &[f64; 3]| weight * whole > IDLE_RATE * seconds;
        let busy = match (steps.iter().position(has_work), steps.iter().rposition(has_work)) {
            (Some(first), Some(last)) if last >= first + 3 => &steps[first + 1..last],
            (Some(first), Some(last)) => &steps[first..=last],
            _ => &[[whole, 1.0, costs.of(&|_| true) * costs.units]],
        };
        let [seconds, weight, cpu] = [0, 1, 2].map(|at| busy.iter().map(|it| it[at]).sum::<f64>());
        let seconds = seconds.max(1e-9);
        Self {
            seconds: (seconds / weight).min(whole),
            cpus: cpu / seconds,
            rate: (unit != Unit::Second).then(|| weight * costs.units / seconds),
            tracing: costs.of(&|one| one == Activity::Tracing) / costs.of(&|_| true).max(1e-18),
            lasting: None,
            is_padded: false,
        }
    }
}
