//! The kernel work that two runs share, as a clock for how fast the host ran each of them.

use super::parts::{Detail, is_own};
use super::uncertainty::{Chosen, Costs, combine, over_time};
use crate::snapshot::Activity::{self, *};

/// Of a run's cost. A smaller part says little of the speed at which the rest ran.
const LEAST_SHARE: f64 = 0.25;

/// Whether it is the I/O itself, which every I/O model has the kernel do.
pub fn ticks(activity: Activity) -> bool {
    matches!(activity, NetSend | NetRecv | NetConnect | NetSoftirq | File | Block | Copy)
}

/// By what factor that work took longer in the later run. None if they have too little of it.
pub fn slowdown(first: &Costs, later: &Costs) -> Option<f64> {
    let has_clock = |run: &Costs| {
        run.detail == Detail::Sampled && run.of(&ticks) > LEAST_SHARE * run.of(&is_own)
    };
    (has_clock(first) && has_clock(later)).then(|| later.of(&ticks) / first.of(&ticks))
}

/// The margin of a run's time in some activities, as that clock measures it. Whatever slows the
/// whole host for a while cancels.
pub fn margin(run: &Costs, chosen: Chosen) -> f64 {
    let (amount, clock) = (run.of(chosen), run.of(&ticks));
    let against_clock = |own: f64, ticks: f64| own - ticks * amount / clock;
    let residuals = combine(&run.by_step(chosen), &run.by_step(&ticks), against_clock);
    let sampling = run.of_sampling(chosen).hypot(run.of_sampling(&ticks) * amount / clock);
    over_time(&run.weights, &residuals, amount).max(sampling)
}
