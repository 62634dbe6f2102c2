//! 95% intervals over rounds, by Student's t. docs/explain.md gives the method.

use std::fmt;

use serde::Serialize;

/// How far two copies of one server differ for as long as they live, as their memory lies
/// differently. No number of rounds shows it.
pub const BETWEEN_COPIES: f64 = 0.01;
/// Neighbouring rounds can be alike, so the spread is also taken between this many batches.
const BATCHES: usize = 10;

/// Student's t at 97.5%.
pub fn student(freedom: usize) -> f64 {
    let fisher = |n: f64| 1.96 + 2.3724 / n + 2.8225 / n.powi(2) + 2.5558 / n.powi(3);
    let exact = [f64::INFINITY, 12.706, 4.303, 3.182, 2.776];
    exact.get(freedom).copied().unwrap_or_else(|| fisher(freedom as f64))
}

/// How much wider an interval must be to hold at every look at once, however often it is looked
/// at. It is Lai's confidence sequence for a mean of unknown variance.
pub fn widening_for_any_time(rounds: usize) -> f64 {
    let n = rounds as f64;
    let root = (0.05f64.powi(2) / (n + 1.0)).powf(1.0 / n);
    let squared = (n - 1.0) * (n + 1.0) * (1.0 - root) / (root * (n + 1.0) - 1.0).max(0.0);
    squared.sqrt() / student(rounds.saturating_sub(1))
}

/// One total divided by another. A rare, dear round weighs in it as it does in the server's bill.
#[derive(Clone, Debug)]
pub struct Ratio {
    pub value: f64,
    /// How far each round pulls the value. They add up to zero.
    pulls: Vec<f64>,
}

impl Ratio {
    /// From each round's amount and divisor. None if there is nothing to divide by.
    pub fn of(rounds: &[(f64, f64)]) -> Option<Self> {
        let (amount, divisor) = rounds.iter().fold((0.0, 0.0), |a, b| (a.0 + b.0, a.1 + b.1));
        let value = amount / divisor;
        let pulls = rounds.iter().map(|round| (round.0 - value * round.1) / divisor).collect();
        value.is_finite().then_some(Self { value, pulls })
    }

    pub fn times(&self, factor: f64) -> Self {
        let pulls = self.pulls.iter().map(|pull| pull * factor).collect();
        Self { value: self.value * factor, pulls }
    }

    /// The difference over the same rounds. Whatever moved both in a round cancels.
    pub fn minus(&self, other: &Self) -> Self {
        let pulls = self.pulls.iter().zip(&other.pulls).map(|(ours, theirs)| ours - theirs);
        Self { value: self.value - other.value, pulls: pulls.collect() }
    }

    /// Half the interval's width. It is infinite for one round.
    pub fn margin(&self) -> f64 {
        let rounds = self.pulls.len();
        let between = |batches: usize| {
            let edge = |batch: usize| batch * rounds / batches;
            let sum = |at| self.pulls[edge(at)..edge(at + 1)].iter().sum::<f64>();
            let squares: f64 = (0..batches).map(|at| sum(at).powi(2)).sum();
            student(batches - 1) * (squares * batches as f64 / (batches - 1) as f64).sqrt()
        };
        if rounds < 2 { f64::INFINITY } else { between(rounds).max(between(rounds.min(BATCHES))) }
    }

    /// For so few rounds that their spread is itself a guess: three imagined rounds, which alone
    /// would give the `expected` margin, are pooled with them.
    pub fn margin_pooled_with(&self, expected: f64) -> f64 {
        const IMAGINED: usize = 3;
        let seen = self.pulls.len().saturating_sub(1);
        let squares = seen as f64 * (self.margin() / student(seen)).powi(2)
            + IMAGINED as f64 * (expected / student(usize::MAX)).powi(2);
        student(seen + IMAGINED) * (squares / (seen + IMAGINED) as f64).sqrt()
    }

    /// Half the width of the interval of its logarithm's difference from that of `before`.
    pub fn spread_against(&self, before: &Self) -> f64 {
        self.times(1.0 / self.value).minus(&before.times(1.0 / before.value)).margin()
    }
}

/// A figure and its 95% interval, whose ends are null where one round leaves them unknown.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Level {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

impl From<Ratio> for Level {
    fn from(ratio: Ratio) -> Self {
        let (value, margin) = (ratio.value, ratio.margin());
        Self { value, low: value - margin, high: value + margin }
    }
}

/// A change and its 95% interval, as fractions of the first run: -0.1 is a tenth less.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Relative {
    pub change: f64,
    pub low: f64,
    pub high: f64,
}

impl Relative {
    /// The interval is even on logarithms, so swapping the runs gives the same verdict.
    pub(super) fn around(ratio: f64, spread: f64) -> Self {
        let end = |side: f64| ratio * (side * spread).exp() - 1.0;
        Self { change: ratio - 1.0, low: end(-1.0), high: end(1.0) }
    }

    pub fn margin(self) -> f64 {
        (self.high - self.low) / 2.0
    }

    pub fn excludes_zero(self) -> bool {
        self.low > 0.0 || self.high < 0.0
    }

    /// `+11%`, or `-3.2%` where the tenths matter.
    pub fn percent(self) -> String {
        format!("{:+.*}%", self.decimals(), self.change * 100.0)
    }

    /// `±2`, in points, or both ends where the interval is lopsided: `-20% to +222%`.
    pub fn range(self) -> String {
        let [low, high, margin] = [self.low, self.high, self.margin()].map(|it| it * 100.0);
        match (1.0 + self.high) / (1.0 + self.low) {
            ..1.6 => format!("±{margin:.*}", self.decimals()),
            ..100.0 => format!("{low:+.0}% to {high:+.0}%"),
            _ => "too few rounds to bound".into(),
        }
    }

    fn decimals(self) -> usize {
        usize::from(self.margin() < 0.0995)
    }
}

impl fmt::Display for Relative {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.low >= 9.0 {
            let [ratio, low, high] = [self.change, self.low, self.high].map(|it| 1.0 + it);
            return formatter.pad(&format!("{ratio:.0}× ({low:.0}× to {high:.0}×)"));
        }
        let range = self.range();
        let range = if range.starts_with('±') { range } else { format!("({range})") };
        formatter.pad(&format!("{} {range}", self.percent()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_of_a_mean_is_the_textbooks() {
        let published = [(5, 2.571), (9, 2.262), (29, 2.045), (120, 1.980)];
        assert!(published.iter().all(|&(freedom, t)| (student(freedom) - t).abs() < 0.004));
        // The standard deviation of 1 to 5 is 1.581.
        let mean = Ratio::of(&[1.0, 2.0, 3.0, 4.0, 5.0].map(|value| (value, 1.0))).unwrap();
        assert!(mean.value == 3.0 && (mean.margin() - 1.963).abs() < 0.001);
        assert_eq!(Ratio::of(&[(1.0, 1.0)]).unwrap().margin(), f64::INFINITY);
        assert!(Ratio::of(&[]).is_none());
    }

    #[test]
    fn a_lopsided_interval_is_given_by_its_ends() {
        assert_eq!(Relative::around(1.11, 0.02).to_string(), "+11.0% ±2.2");
        assert_eq!(Relative::around(1.5, 2f64.ln()).to_string(), "+50% (-25% to +200%)");
        assert_eq!(Relative::around(300.0, 2f64.ln()).to_string(), "300× (150× to 600×)");
    }
}
