//! A recorded run's costs, and how well it shows them. docs/explain.md gives the method.

use std::ops::Range;

use super::basis::Basis;
use super::explanation::Estimate;
use super::interval::student;
use super::parts::{self, Detail, Parts};
use super::run::Run;
use super::series::Step;
use crate::measures::operation::unseen_share;
use crate::measures::{Unit, share, total};
use crate::snapshot::{Activity, Cpu, Nanos};

/// Neighbouring intervals are alike, so the variation is taken between this many long batches.
const BATCHES: usize = 10;
/// A few batches can agree by luck, so three imagined ones that vary by 5% are pooled with them.
const PRIOR_BATCHES: usize = 3;
const PRIOR_VARIATION: f64 = 0.05;
const NORMAL: f64 = 1.96;
/// How far a count of operations can be off when a budget has it estimated from CPU time alone.
const ESTIMATE_ERROR: f64 = 0.1;
/// Of a run's work, for its figures to be taken from its quiet steps.
const LEAST_QUIET_WORK: f64 = 0.25;
/// Shares of a step's CPU time in windows. Up to the second, the collector had enough quiet time to
/// tell what the probes added.
const BARELY_TRACED: f64 = 0.05;
const MOSTLY_TRACED: f64 = 0.75;

/// Some of the activities.
pub type Chosen<'a> = &'a dyn Fn(Activity) -> bool;

/// A run's costs per unit.
pub struct Costs<'a> {
    pub run: &'a Run,
    pub units: f64,
    pub parts: Parts,
    pub(super) detail: Detail,
    counts_operations: bool,
    pub(super) weights: Vec<f64>,
}

impl<'a> Costs<'a> {
    pub fn new(run: &'a Run, basis: &Basis, detail: Detail) -> Self {
        let units = basis.units(run);
        let parts = parts::seconds(&run.total, detail).map(|seconds| seconds / units);
        let counts_operations =
            !matches!(basis.unit, Unit::Second | Unit::Reply) && run.requests.is_none();
        let weights = basis.weights(run);
        let costs = Self { run, units, parts, detail, counts_operations, weights };
        // Time in which operations went uncounted is no part of the cost of the others.
        let lacks = counts_operations && basis.unit == Unit::Operation;
        let seen = if lacks { 1.0 - unseen_share(&run.total) } else { 1.0 };
        Self { parts: costs.of_quiet_steps().unwrap_or(parts).map(|part| part * seen), ..costs }
    }

    /// Cheap probes stay on for whole steps. The work of those is priced as that of the others, and
    /// what it cost beyond that is the probes'. None if there is no such step, or too few others.
    fn of_quiet_steps(&self) -> Option<Parts> {
        let idle = self.weights.iter().copied().fold(0.0, f64::max) / 10.0;
        let steps = self.run.steps.iter().zip(&self.weights);
        let (kept, traced): (Vec<_>, Vec<_>) =
            steps.partition(|(step, weight)| step.traced() < MOSTLY_TRACED || **weight < idle);
        let quiet = kept.iter().filter(|(step, _)| step.quiet_seconds > 0.0);
        if traced.is_empty() || quiet.map(|it| it.1).sum::<f64>() < LEAST_QUIET_WORK {
            return None;
        }
        let units = kept.iter().map(|it| it.1).sum::<f64>() * self.units;
        let mut parts: Parts = std::array::from_fn(|at| {
            kept.iter().map(|(step, _)| step.seconds[self.detail as usize][at]).sum::<f64>() / units
        });
        if self.detail == Detail::Sampled {
            let beyond = self.of(&|_| true) - parts::sum(&parts, parts::is_own);
            parts[Activity::Tracing as usize] = beyond.max(0.0);
        }
        Some(parts)
    }

    pub fn of(&self, chosen: Chosen) -> f64 {
        parts::sum(&self.parts, chosen)
    }

    /// Units per second, while there were any.
    pub fn load(&self) -> f64 {
        let busy = self.course().into_iter().filter(|(_, weight)| *weight > 0.0);
        let nanos = total(busy.map(|(time, _)| time.end.saturating_sub(time.start)));
        self.units * 1e9 / nanos.max(1) as f64
    }

    pub fn margin(&self, chosen: Chosen) -> f64 {
        self.of_measuring(chosen).hypot(self.of_estimating(chosen))
    }

    pub(super) fn of_measuring(&self, chosen: Chosen) -> f64 {
        over_time(&self.weights, &self.residuals(chosen), self.of(chosen))
            .max(self.of_sampling(chosen))
    }

    pub(super) fn of_estimating(&self, chosen: Chosen) -> f64 {
        let cpu = |time: fn(&Cpu) -> Nanos| total(self.run.total.cpu.iter().map(|it| time(it).0));
        let metered = share(cpu(|row| row.metered_seconds), cpu(|row| row.seconds));
        let untraced = match cpu(|row| row.quiet_seconds) {
            0 => 1.0 - self.run.period.coverage().unwrap_or(1.0),
            quiet => share(quiet, cpu(|row| row.seconds)),
        };
        let error = ESTIMATE_ERROR * (untraced - metered).max(0.0);
        if self.counts_operations { error * self.of(chosen) } else { 0.0 }
    }

    /// Units a second in the busy steps that no window touched, if those hold much of the work.
    pub(super) fn quiet_rate(&self) -> Option<Estimate> {
        let steps = Vec::from_iter(self.run.steps.iter().zip(&self.weights));
        let idle = self.weights.iter().copied().fold(0.0, f64::max) / 100.0;
        let is_busy = |(_, weight): &(&Step, &f64)| **weight > idle;
        // The first and the last step of a load hold its start-up and its ending.
        let busy =
            steps.get(steps.iter().position(is_busy)? + 1..steps.iter().rposition(is_busy)?)?;
        let quiet = busy.iter().filter(|(step, _)| step.traced() < BARELY_TRACED);
        let (seconds, work): (Vec<_>, Vec<_>) = quiet
            .map(|(step, weight)| (step.time.end.abs_diff(step.time.start) as f64 / 1e9, **weight))
            .unzip();
        let (all_seconds, all_work) = (seconds.iter().sum::<f64>(), work.iter().sum::<f64>());
        if all_work < LEAST_QUIET_WORK || all_seconds == 0.0 {
            return None;
        }
        let rate = all_work * self.units / all_seconds;
        let weights = Vec::from_iter(seconds.iter().map(|seconds| seconds / all_seconds));
        let residuals = combine(&work, &weights, |work, weight| (work / all_work - weight) * rate);
        Some(Estimate::new(rate, over_time(&weights, &residuals, rate)))
    }

    /// The time of each step, and its share of the run's work.
    pub(super) fn course(&self) -> Vec<(Range<u64>, f64)> {
        let times = self.run.steps.iter().map(|step| step.time.clone());
        times.zip(self.weights.iter().copied()).collect()
    }

    /// Each step's seconds, per unit of the whole run.
    pub(super) fn by_step(&self, chosen: Chosen) -> Vec<f64> {
        let steps = self.run.steps.iter().map(|step| &step.seconds[self.detail as usize]);
        steps.map(|step| parts::sum(step, chosen) / self.units).collect()
    }

    /// What each step cost beyond its share of the run.
    pub(super) fn residuals(&self, chosen: Chosen) -> Vec<f64> {
        let costs = self.by_step(chosen);
        let whole: f64 = costs.iter().sum();
        combine(&costs, &self.weights, |cost, weight| cost - whole * weight)
    }

    pub(super) fn of_sampling(&self, chosen: Chosen) -> f64 {
        const TICKS_PER_SECOND: f64 = 100.0;
        let whole = self.of(&|_| true);
        let samples = match self.detail {
            Detail::Sampled => parts::samples(&self.run.total).iter().sum(),
            Detail::Ticks if chosen(Activity::User) && chosen(Activity::Other) => return 0.0,
            Detail::Ticks => whole * self.units * TICKS_PER_SECOND,
        };
        binomial_error(self.of(chosen), whole, samples)
    }

    /// For any part of the cost that samples measured.
    pub fn sampling_error(&self, part: f64) -> f64 {
        binomial_error(part, self.of(&|_| true), parts::samples(&self.run.total).iter().sum())
    }

    pub fn probed_events(&self) -> f64 {
        let ledger = &self.run.total;
        let syscalls = ledger.syscalls.iter().map(|row| row.count);
        let completions = ledger.completions.iter().map(|row| row.count);
        let switches = ledger.switches.iter().map(|row| row.count);
        let coverage = self.run.period.coverage().unwrap_or(1.0);
        total(syscalls.chain(completions).chain(switches)) as f64 * coverage / self.units
    }
}

/// After Agresti and Coull.
fn binomial_error(part: f64, whole: f64, samples: f64) -> f64 {
    let share = ((part / whole.max(f64::MIN_POSITIVE)).min(1.0) * samples + 2.0) / (samples + 4.0);
    NORMAL * whole * (share * (1.0 - share) / (samples + 4.0)).sqrt()
}

pub(super) fn combine(left: &[f64], right: &[f64], with: impl Fn(f64, f64) -> f64) -> Vec<f64> {
    left.iter().zip(right).map(|(&left, &right)| with(left, right)).collect()
}

/// The method of batch means, for a ratio. Batches hold equal work, not equal time.
pub(super) fn over_time(weights: &[f64], residuals: &[f64], mean: f64) -> f64 {
    let (mut batches, mut done) = ([(0.0, 0.0); BATCHES], 0.0);
    for (weight, residual) in weights.iter().zip(residuals) {
        let at = (((done + weight / 2.0) * BATCHES as f64) as usize).min(BATCHES - 1);
        batches[at] = (batches[at].0 + weight, batches[at].1 + residual);
        done += weight;
    }
    // Uneven batches are worth fewer even ones.
    let count = 1.0 / batches.iter().map(|batch| batch.0.powi(2)).sum::<f64>();
    let count = count.round().clamp(1.0, BATCHES as f64);
    let seen: f64 = batches.iter().map(|batch| (batch.1 * count).powi(2)).sum();
    let imagined = PRIOR_BATCHES as f64 * (PRIOR_VARIATION * mean).powi(2);
    let variance = (seen + imagined) / (count - 1.0 + PRIOR_BATCHES as f64);
    student(count as usize - 1 + PRIOR_BATCHES) * (variance / count).sqrt()
}
