//! Two recorded runs: how they were timed against each other, and so how well they show a gap.

use std::ops::Range;

use serde::Serialize;

use super::alternation::{self, Course};
use super::explanation::Estimate;
use super::interval::{BETWEEN_COPIES, Ratio, Relative};
use super::parts::{Detail, is_own};
use super::uncertainty::{Chosen, Costs, combine, over_time};
use crate::snapshot::Activity;

/// The factor by which one program's cost can differ between runs taken at different times. Nothing
/// within a run shows it: a virtual disk or a neighbour keeps its pace for seconds on end.
const BETWEEN_RUNS: f64 = 2.5;
/// How far identical servers differ even at the same time, since each keeps to CPUs of its own.
const PLACEMENT: f64 = 0.12;
/// The most that our probes add to a syscall, request or switch, for runs that have no samples.
const PROBE_SECONDS: f64 = 400e-9;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Timing {
    /// They took turns.
    Paired,
    /// Most of their work was done at the same time.
    Together,
    Apart,
}

pub struct Pair<'a> {
    pub first: &'a Costs<'a>,
    pub later: &'a Costs<'a>,
    pub timing: Timing,
    /// The share of their work that was done at the same time.
    overlap: f64,
    /// For each run, the step at which each round begins.
    beginnings: Option<[Vec<usize>; 2]>,
}

impl<'a> Pair<'a> {
    pub fn new(first: &'a Costs<'a>, later: &'a Costs<'a>) -> Self {
        let courses = [first, later].map(Costs::course);
        let overlap = overlap(&courses[0], &courses[1]);
        let beginnings = alternation::rounds([&courses[0], &courses[1]]).filter(|_| overlap < 0.5);
        let timing = match beginnings {
            Some(_) => Timing::Paired,
            None if overlap < 0.5 => Timing::Apart,
            None => Timing::Together,
        };
        Self { first, later, timing, overlap, beginnings }
    }

    pub fn rounds(&self) -> Option<usize> {
        self.beginnings.as_ref().map(|sides| sides[0].len())
    }

    /// How much more the later run spends in some activities, in seconds and as a change.
    pub fn gap(&self, chosen: Chosen) -> (Estimate, Relative) {
        let (first, later) = (self.first, self.later);
        let (before, after) = (first.of(chosen), later.of(chosen));
        let hides_probes = first.detail == Detail::Ticks && chosen(Activity::Other);
        let probes = (first.probed_events() - later.probed_events()).abs() * PROBE_SECONDS;
        let estimating = first.of_estimating(chosen).hypot(later.of_estimating(chosen));
        let margin = self.of_measuring(chosen).hypot(estimating);
        // Half of the drift may have slowed one run, and half have sped the other up.
        let apart = if self.timing == Timing::Paired { 0.0 } else { 1.0 - self.overlap };
        let drift = BETWEEN_RUNS.powf(apart / 2.0);
        let seconds = after - before;
        let reach = |drift: f64| {
            let drifted = after * drift - before / drift - seconds;
            drifted.hypot(margin) + if hides_probes { probes } else { 0.0 }
        };
        let (low, high) = (seconds - reach(1.0 / drift), seconds + reach(drift));
        let relative = Relative {
            change: seconds / before,
            low: (low / (before * drift)).max(-1.0),
            high: high * drift / before,
        };
        (Estimate { seconds, low, high }, relative)
    }

    fn of_measuring(&self, chosen: Chosen) -> f64 {
        let (first, later) = (self.first, self.later);
        let (before, after) = (first.of(chosen), later.of(chosen));
        let sampling = first.of_sampling(chosen).hypot(later.of_sampling(chosen));
        let allowing = |share: f64| share * (before + after) / 2.0;
        if let Some([ours, theirs]) = self.by_round(chosen, |costs| costs.weights.clone()) {
            return theirs.minus(&ours).margin().max(sampling).hypot(allowing(BETWEEN_COPIES));
        }
        let times = |costs: &'a Costs| costs.run.steps.iter().map(|step| &step.time);
        let measured = if self.timing == Timing::Together && times(first).eq(times(later)) {
            // Whatever slowed both at once cancels.
            let weights = combine(&first.weights, &later.weights, |a, b| (a + b) / 2.0);
            let gaps = combine(&first.residuals(chosen), &later.residuals(chosen), |a, b| b - a);
            over_time(&weights, &gaps, before.hypot(after)).max(sampling)
        } else {
            first.of_measuring(chosen).hypot(later.of_measuring(chosen))
        };
        measured.hypot(allowing(PLACEMENT))
    }

    /// The margin of a gap that is each run's share of some activities, times a `cost` that was
    /// measured apart.
    pub fn margin_of_shares(&self, chosen: Chosen, cost: [f64; 2]) -> f64 {
        let sides = [(self.first, cost[0]), (self.later, cost[1])];
        let scaled =
            |of: &dyn Fn(&Costs) -> f64| sides.map(|(it, cost)| of(it) * cost / it.of(&is_own));
        let (sampling, parts) = (scaled(&|it| it.of_sampling(chosen)), scaled(&|it| it.of(chosen)));
        let sampling = sampling[0].hypot(sampling[1]);
        let expected = sampling.hypot(PLACEMENT * (parts[0] + parts[1]) / 2.0);
        let Some([ours, theirs]) = self.by_round(chosen, |costs| costs.by_step(&is_own)) else {
            return expected;
        };
        theirs.times(cost[1]).minus(&ours.times(cost[0])).margin_pooled_with(expected).max(sampling)
    }

    /// Each run's time in some activities, over a `divisor` that is given for each of its steps.
    fn by_round(&self, chosen: Chosen, divisor: fn(&Costs) -> Vec<f64>) -> Option<[Ratio; 2]> {
        let side = |costs: &Costs, beginnings: &[usize]| {
            let (amounts, divisors) = (costs.by_step(chosen), divisor(costs));
            let ends = beginnings[1..].iter().copied().chain([amounts.len()]);
            let round = |(&from, to): (&usize, usize)| {
                (amounts[from..to].iter().sum(), divisors[from..to].iter().sum())
            };
            Ratio::of(&Vec::from_iter(beginnings.iter().zip(ends).map(round)))
        };
        let [ours, theirs] = self.beginnings.as_ref()?;
        Some([side(self.first, ours)?, side(self.later, theirs)?])
    }
}

fn overlap(ours: Course, theirs: Course) -> f64 {
    let shared = |(ours, our_work): &(Range<u64>, f64),
                  (theirs, their_work): &(Range<u64>, f64)| {
        let both = ours.end.min(theirs.end).saturating_sub(ours.start.max(theirs.start));
        let of = |time: &Range<u64>| both as f64 / time.end.abs_diff(time.start).max(1) as f64;
        (our_work * of(ours)).min(their_work * of(theirs))
    };
    ours.iter().flat_map(|a| theirs.iter().map(move |b| shared(a, b))).sum::<f64>().min(1.0)
}
