//! When the hot probes may run: time earns credit, and what they cost spends it.

use std::time::Duration;

/// Of a budget, in percent: for the sampler and the collector, and for what the probes do to the caches.
const STANDING_COSTS: f64 = 0.7;
const LEAST_HOT_SHARE: f64 = 0.3;
/// How many gaps' worth can be saved up, which is what lets a short burst stay exact, and owed.
const MOST_SAVED_GAPS: f64 = 2.0;
const MOST_OWED_GAPS: f64 = 1.0;
/// A shorter window would hold little but its edges.
const SHORTEST_WINDOW: f64 = 0.002;
const LONGEST_WAIT: f64 = 0.25;

/// In seconds of one CPU.
pub struct Credit {
    /// Earned each second.
    income: f64,
    /// The mean time between windows. Opening and closing one takes a few milliseconds of credit.
    gap: f64,
    /// Windows then take half of the time at most, however cheap the probes are.
    wants_quiet: bool,
    pub left: f64,
    /// The time whose income has been paid already.
    advanced: f64,
    /// Spent each second while the probes ran, lately.
    rate: f64,
}

impl Credit {
    pub fn new(percent: f64, wants_quiet: bool) -> Self {
        let income = (percent - STANDING_COSTS).max(percent * LEAST_HOT_SHARE) / 100.0;
        // Those who want quiet time want an answer soon, too.
        let gap = if wants_quiet { 1.0 } else { 2.0 };
        let left = income * gap * MOST_SAVED_GAPS;
        Self { income, gap, wants_quiet, left, advanced: 0.0, rate: 0.0 }
    }

    /// `elapsed` has passed with the probes on, and has cost that much.
    pub fn run(&mut self, elapsed: f64, cost: f64) {
        let cost = if self.wants_quiet { cost.max(self.income * elapsed) } else { cost };
        self.rate = (cost / elapsed.max(1e-6)).max(self.rate / 2.0);
        self.rest(if self.wants_quiet { 0.0 } else { elapsed }, cost);
    }

    /// The same with the probes off.
    pub fn rest(&mut self, elapsed: f64, cost: f64) {
        let repaid = elapsed.min(self.advanced);
        self.advanced -= repaid;
        let (left, each_gap) =
            (self.left + self.income * (elapsed - repaid), self.income * self.gap);
        self.left = (left - cost).clamp(-each_gap * MOST_OWED_GAPS, each_gap * MOST_SAVED_GAPS);
    }

    /// Pays now what the coming `time` would earn, unless an earlier advance is still owed.
    pub fn advance(&mut self, time: Duration) -> bool {
        let is_granted = self.advanced == 0.0;
        if is_granted {
            self.rest(time.as_secs_f64(), 0.0);
            self.advanced = time.as_secs_f64();
        }
        is_granted
    }

    /// How long the probes can stay on before the next look. None if they must stop now.
    pub fn time_left(&self) -> Option<Duration> {
        let income = if self.wants_quiet { 0.0 } else { self.income };
        let seconds = self.left / (self.rate - income).max(1e-9);
        (seconds > SHORTEST_WINDOW / 4.0)
            .then(|| Duration::from_secs_f64(seconds.min(LONGEST_WAIT)))
    }

    pub fn first_look(&self) -> Duration {
        self.time_left().unwrap_or_default().max(Duration::from_secs_f64(SHORTEST_WINDOW))
    }

    /// Until the next window. `chance` is uniform in 0..1, so that no load stays in step with it.
    pub fn gap(&self, chance: f64) -> Duration {
        let owed = self.advanced - self.left.min(0.0) / self.income;
        Duration::from_secs_f64(self.gap * (0.5 + chance) + owed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The share of ten minutes that was traced, and what that cost, for a load that the probes
    /// slow by `rate`.
    fn simulate(mut credit: Credit, rate: f64, is_hasty: bool) -> (f64, f64) {
        let (mut now, mut traced) = (0.0, 0.0);
        while now < 600.0 {
            let mut look = Some(credit.first_look());
            while let Some(step) = look.filter(|_| now < 600.0) {
                // The probes wake the collector when they have spent the credit.
                let step = step.as_secs_f64().min((credit.left.max(0.0) + 1e-4) / rate);
                credit.run(step, step * rate);
                (now, traced) = (now + step, traced + step);
                look = credit.time_left();
            }
            let gap = credit.gap((now * 1e3).fract());
            let gap = if is_hasty && credit.advance(gap) { 0.0 } else { gap.as_secs_f64() };
            credit.rest(gap, 0.0);
            now += if now < 600.0 { gap } else { 0.0 };
        }
        (traced / now, traced / now * rate)
    }

    #[test]
    fn a_quiet_host_is_traced_all_the_time_and_a_busy_one_within_the_budget() {
        assert_eq!(simulate(Credit::new(1.0, false), 0.002, false).0, 1.0);
        for (rate, is_hasty) in [(0.02, false), (0.15, false), (0.15, true), (1.0, false)] {
            let (_, cost) = simulate(Credit::new(1.0, false), rate, is_hasty);
            assert!((0.002..0.0035).contains(&cost), "{rate}: {cost}");
        }
    }

    #[test]
    fn cheap_probes_leave_quiet_time_for_those_who_want_it() {
        let (coverage, _) = simulate(Credit::new(1.7, true), 0.0001, false);
        assert!((0.45..0.55).contains(&coverage), "{coverage}");
    }
}
