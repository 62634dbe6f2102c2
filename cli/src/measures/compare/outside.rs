//! Work done for a run outside its threads, and a verdict that stays fair when that work moves.

use serde::Serialize;

use super::explanation::{Estimate, Profile};
use super::interval::Relative;
use super::uncertainty::Costs;
use super::verdict::Verdict;
use crate::snapshot::{Nanos, OutsideKind};

/// Of a run's own cost. Less neither gets a line nor changes a verdict.
const LEAST_SHARE: f64 = 0.03;
/// How far the sharing out of samples can be off, beyond chance.
const ESTIMATE_ERROR: f64 = 0.1;

/// Near enough to the period of the sampler for a margin.
const SAMPLE_SECONDS: f64 = 0.001;

/// In seconds per unit.
#[derive(Clone, Copy, Default, Serialize)]
pub struct OutsideCost {
    pub network: f64,
    pub peers: f64,
    pub disk: f64,
    /// What one sample adds.
    #[serde(skip)]
    grain: f64,
}

impl OutsideCost {
    pub(super) fn of(Costs { run, units, .. }: &Costs) -> Option<Self> {
        let of = |kind| {
            let rows = run.total.outside.iter().filter(|row| row.kind == kind);
            rows.map(|row| row.seconds).sum::<Nanos>().seconds() / units
        };
        run.period.has("outside").then(|| Self {
            network: of(OutsideKind::Network),
            peers: of(OutsideKind::Peers),
            disk: of(OutsideKind::Disk),
            grain: SAMPLE_SECONDS / units,
        })
    }

    pub fn all(self) -> f64 {
        self.network + self.peers + self.disk
    }

    /// Over loopback each end does the other's receiving, which is a fair swap and no news.
    pub fn matters_to(self, run: &Profile) -> bool {
        self.network + self.disk >= LEAST_SHARE * run.cost.seconds
    }

    /// Samples arrive by chance, and each of those at a socket stands for about two.
    fn margin(self) -> f64 {
        2.0 * (2.0 * self.all() * self.grain).sqrt()
    }
}

impl Verdict {
    /// The cost of one of its two runs, as it counts that.
    pub fn cost_of(&self, run: &Profile) -> f64 {
        let outside = run.surroundings.outside.filter(|_| self.cpu_in_threads.is_some());
        run.cost.seconds + outside.map_or(0.0, OutsideCost::all)
    }
}

/// Counts the work outside the threads into the verdict, if the two runs clearly differ in it.
pub(super) fn keep_fair(verdict: &mut Verdict, first: &Profile, later: &Profile) {
    let (Some(before), Some(after)) = (first.surroundings.outside, later.surroundings.outside)
    else {
        return;
    };
    let (own, moved) = (first.cost.seconds, after.all() - before.all());
    let margin = before.margin().hypot(after.margin()).hypot(ESTIMATE_ERROR * moved);
    let matters = before.matters_to(first) || after.matters_to(later);
    if !matters || own <= 0.0 || moved.abs() < margin.max(LEAST_SHARE * own) {
        return;
    }
    let in_threads = verdict.cpu;
    let whole = own + before.all();
    let change = (in_threads.change * own + moved) / whole;
    let reach = |to: f64| ((to - in_threads.change) * own).hypot(margin) / whole;
    let (low, high) = (change - reach(in_threads.low), change + reach(in_threads.high));
    let difference = Estimate { seconds: change, low, high }.times(whole);
    let cpu = Relative { change, low: low.max(-1.0), high };
    let fair = Verdict::new(&verdict.run, difference, cpu, verdict.timing);
    (verdict.direction, verdict.change) = (fair.direction, fair.change);
    (verdict.difference, verdict.cpu) = (difference, cpu);
    verdict.cpu_in_threads = Some(in_threads);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::measures::Direction;
    use crate::measures::compare::Timing;

    /// Each run is its own cost and its `network`, in µs. The threads' change is known to 2%.
    fn judged(runs: [(f64, f64); 2]) -> Verdict {
        let [first, later] = runs.map(|(own, network)| {
            let mut run = Profile { cost: Estimate::new(own * 1e-6, 0.0), ..Profile::default() };
            let outside =
                OutsideCost { network: network * 1e-6, grain: 1e-9, ..Default::default() };
            run.surroundings.outside = Some(outside);
            run
        });
        let change = runs[1].0 / runs[0].0 - 1.0;
        let cpu = Relative { change, low: change - 0.02, high: change + 0.02 };
        let difference = Estimate::new(change, 0.02).times(first.cost.seconds);
        let mut verdict = Verdict::new("later", difference, cpu, Timing::Paired);
        keep_fair(&mut verdict, &first, &later);
        verdict
    }

    #[test]
    fn work_that_only_moved_into_the_threads_is_no_difference() {
        let verdict = judged([(8.0, 2.0), (10.0, 0.0)]);
        assert_eq!(verdict.direction, Direction::Same);
        assert_eq!(verdict.cpu_in_threads.map(|own| own.change), Some(0.25));
    }

    #[test]
    fn work_that_was_pushed_out_of_the_threads_is_still_paid_for() {
        let verdict = judged([(10.0, 0.0), (9.0, 3.0)]);
        assert_eq!(verdict.direction, Direction::Higher);
        assert!((verdict.difference.seconds - 2e-6).abs() < 1e-12);
    }

    #[test]
    fn the_same_work_outside_both_leaves_the_verdict_alone() {
        let verdict = judged([(8.0, 2.0), (10.0, 2.05)]);
        assert_eq!((verdict.cpu.change, verdict.cpu_in_threads.is_some()), (0.25, false));
    }
}
