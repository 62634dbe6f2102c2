//! Two recorded runs: how they were timed against each other, and so how well they show a gap.

use std::ops::Range;

use serde::Serialize;

use super::alternation::{self, Course};
use super::clock;
use super::explanation::Estimate;
use super::interval::{BETWEEN_COPIES, Ratio, Relative};
use super::parts::{Detail, is_own};
use super::uncertainty::{Chosen, Costs, combine, over_time};
use crate::snapshot::Activity;

/// Where runs share no clock: the factor by which one program's cost can differ between runs taken
/// at different times. Nothing within a run shows it, as a neighbour keeps its pace for seconds.
const BETWEEN_RUNS: f64 = 2.5;
/// Likewise, how far identical servers differ at the same time, each on CPUs of its own.
const PLACEMENT: f64 = 0.12;
/// How far the work of the clock itself can differ between two I/O models, and within one, while a
/// change in the host's speed hides that.
const HIDDEN_WORK: [f64; 2] = [0.15, 0.05];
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

    /// By what factor the kernel work that both runs share took longer in the later one.
    pub fn slowdown(&self) -> Option<f64> {
        clock::slowdown(self.first, self.later).filter(|_| self.timing != Timing::Paired)
    }

    /// The least and the most by which the host may have slowed the later run. The clock's reading
    /// may be the host's doing or the program's, so they allow for either.
    fn drift(&self) -> [f64; 2] {
        let unclocked = BETWEEN_RUNS.powf(self.apart());
        let Some(slowdown) = self.slowdown() else { return [1.0 / unclocked, unclocked] };
        // Past what a host is known to do, it is the host only if the user code slowed as well.
        let user = [self.first, self.later].map(|run| run.parts[Activity::User as usize]);
        let user = (user[1] / user[0]).max(user[0] / user[1]).min(BETWEEN_RUNS);
        let most = unclocked.max(1.0 + PLACEMENT).max(user);
        [slowdown.clamp(1.0 / most, 1.0), slowdown.clamp(1.0, most)]
    }

    /// The share of their work that was not done at the same time, nor in turns.
    fn apart(&self) -> f64 {
        if self.timing == Timing::Paired { 0.0 } else { 1.0 - self.overlap }
    }

    /// How much more the later run spends in some activities, in seconds and as a change.
    pub fn gap(&self, chosen: Chosen) -> (Estimate, Relative) {
        let (first, later) = (self.first, self.later);
        let (before, after) = (first.of(chosen), later.of(chosen));
        let hides_probes = first.detail == Detail::Ticks && chosen(Activity::Other);
        let probes = (first.probed_events() - later.probed_events()).abs() * PROBE_SECONDS;
        let estimating = first.of_estimating(chosen).hypot(later.of_estimating(chosen));
        let margin = self.of_measuring(chosen).hypot(estimating);
        let margin = margin + if hides_probes { probes } else { 0.0 };
        // Half of the drift may have slowed one run, and half have sped the other up.
        let end = |drift: f64, side: f64| {
            let (before, after) = (before * drift.sqrt(), after / drift.sqrt());
            let seconds = after - before + side * margin;
            (seconds, (seconds / before).max(-1.0))
        };
        let [least, most] = self.drift();
        let (low, high, seconds) = (end(most, -1.0), end(least, 1.0), after - before);
        (
            Estimate { seconds, low: low.0, high: high.0 },
            Relative { change: seconds / before, low: low.1, high: high.1 },
        )
    }

    /// The change in units a second, if both runs were mostly quiet. Each had a load of its own, so
    /// the interval reaches to what equal CPU time would have given at the change in `cpu`.
    pub fn throughput(&self, cpu: Relative) -> Option<Relative> {
        let (before, after) = (self.first.quiet_rate()?, self.later.quiet_rate()?);
        let spread = (before.margin() / before.seconds).hypot(after.margin() / after.seconds);
        let seen = Relative::around(after.seconds / before.seconds, spread);
        let by_cost = |cost: f64| 1.0 / (1.0 + cost) - 1.0;
        let (low, high) = (seen.low.min(by_cost(cpu.high)), seen.high.max(by_cost(cpu.low)));
        high.is_finite().then_some(Relative { low, high, ..seen })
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
        let has_clock = self.slowdown().is_some();
        let measured = if self.timing == Timing::Together && times(first).eq(times(later)) {
            // Whatever slowed both at once cancels.
            let weights = combine(&first.weights, &later.weights, |a, b| (a + b) / 2.0);
            let gaps = combine(&first.residuals(chosen), &later.residuals(chosen), |a, b| b - a);
            over_time(&weights, &gaps, before.hypot(after)).max(sampling)
        } else if has_clock {
            clock::margin(first, chosen).hypot(clock::margin(later, chosen))
        } else {
            first.of_measuring(chosen).hypot(later.of_measuring(chosen))
        };
        let hidden = HIDDEN_WORK[usize::from(first.run.total.model == later.run.total.model)];
        measured.hypot(allowing(if has_clock { hidden * self.apart() } else { PLACEMENT }))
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
