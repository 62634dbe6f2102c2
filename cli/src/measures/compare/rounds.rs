//! Runs that took turns, and what the turns' own figures say.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::gate::{Decision, Gate, Limit};
use super::interval::{BETWEEN_COPIES, Level, Ratio, Relative, widening_for_any_time};
use super::replies::{REQUEST_SIZE, is_unlike};
use crate::snapshot::Text;

/// Fewer rounds can agree by luck, and would then stop with too narrow an interval.
const FEWEST_TO_STOP: usize = 10;
/// Halves with fewer rounds say little of whether a change held steady.
const FEWEST_IN_A_HALF: usize = 15;
/// A narrowed server that used this much of its share was held back by it.
const USED_UP: f64 = 0.85;
/// Of a change. Connecting, and a cold start after each pause, cost narrowed servers alike.
const DILUTED_BY_NARROWING: f64 = 0.2;

/// One load against one run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Turn {
    pub run: String,
    /// Turns with one number, both quiet or both traced, are a pair.
    pub round: u32,
    /// In `Rounds::unit`.
    pub work: Option<f64>,
    /// Of load, without its start-up.
    pub seconds: Option<f64>,
    pub cpu_seconds: Option<f64>,
    /// Any others, such as the client's.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub figures: BTreeMap<String, f64>,
    /// A traced turn's, which holds its run's processes alone. A quiet turn has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recording: Option<PathBuf>,
    /// Only its replies were traced, for the latencies among its `figures`. It is not a quiet turn.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub timed: bool,
    /// The share of one CPU that a narrowed turn's server was held to. It gives only throughput.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu_share: Option<f64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rounds {
    /// The baseline comes first.
    pub runs: Vec<String>,
    /// What one of `work` is called. Without it, `work` is any measure in proportion to the work,
    /// and the baseline's traced turns turn it into operations.
    pub unit: Option<String>,
    pub per: Vec<Text>,
    pub turns: Vec<Turn>,
    pub notes: Vec<String>,
    /// Why the runs must not be compared.
    pub no_verdict: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::Display, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Figure {
    Cpu,
    Throughput,
    P50,
    P99,
}

impl Figure {
    pub const LATENCIES: [Self; 2] = [Self::P50, Self::P99];

    pub fn is_latency(self) -> bool {
        Self::LATENCIES.contains(&self)
    }
}

/// A figure as an amount and its divisor.
type Fraction = (f64, f64);

impl Turn {
    /// A quota is enforced only at ticks, so a short turn gets more or less than its share.
    fn seconds_at_share(&self) -> Option<f64> {
        let seconds = self.seconds?;
        let due = self.cpu_share.zip(self.cpu_seconds).map(|(share, cpu)| cpu / share);
        Some(due.filter(|&due| due >= USED_UP * seconds).unwrap_or(seconds))
    }

    fn fraction(&self, name: &str) -> Option<Fraction> {
        let (amount, divisor) = match name.parse() {
            Ok(Figure::Cpu) => (self.cpu_seconds?, self.work?),
            Ok(Figure::Throughput) => (self.work?, self.seconds_at_share()?),
            _ => (*self.figures.get(name)?, 1.0),
        };
        (amount.is_finite() && divisor > 0.0).then_some((amount, divisor))
    }
}

/// One run's quiet turns or its traced ones, by round.
pub(super) struct Turns<'a>(pub BTreeMap<u32, &'a Turn>);

impl Turns<'_> {
    pub fn sum(&self, of: fn(&Turn) -> Option<f64>) -> Option<f64> {
        self.0.values().map(|turn| of(turn)).sum::<Option<f64>>().filter(|&sum| sum > 0.0)
    }

    pub fn ratio(&self, name: &str) -> Option<Ratio> {
        Ratio::of(&Vec::from_iter(self.0.values().filter_map(|turn| turn.fraction(name))))
    }

    /// What `of` makes of each figure that some turn has.
    pub fn each<T>(&self, of: impl Fn(&str) -> Option<T>) -> BTreeMap<String, T> {
        let named = self.0.values().flat_map(|turn| turn.figures.keys().map(String::as_str));
        let names: BTreeSet<_> = named.chain(["cpu", "throughput"]).collect();
        names.into_iter().filter_map(|name| Some((name.into(), of(name)?))).collect()
    }

    /// A figure of `baseline` and of these, in the rounds where both have it.
    fn pairs(&self, baseline: &Self, name: &str) -> (Vec<Fraction>, Vec<Fraction>) {
        let pair = |(round, turn): (_, &&Turn)| {
            baseline.0.get(round)?.fraction(name).zip(turn.fraction(name))
        };
        self.0.iter().filter_map(pair).unzip()
    }

    pub fn against(&self, baseline: &Self, name: &str) -> Option<Paired> {
        let (before, after) = self.pairs(baseline, name);
        Paired::of(&before, &after)
    }

    pub fn difference(&self, baseline: &Self, name: &str) -> Option<Level> {
        let (before, after) = self.pairs(baseline, name);
        Some(Ratio::of(&after)?.minus(&Ratio::of(&before)?).into())
    }

    /// The change from turns that were not taken beside these.
    pub fn apart_from(&self, others: &Self, name: &str) -> Option<Relative> {
        let [before, after] = [others, self].map(|it| it.ratio(name).filter(|it| it.value > 0.0));
        let (before, after) = before.zip(after)?;
        let spread = (before.margin() / before.value).hypot(after.margin() / after.value);
        Some(Relative::around(after.value / before.value, spread))
    }

    /// The change in CPU in each half of the rounds, if the two are clearly not the same.
    pub fn shift(&self, baseline: &Self) -> Option<[Relative; 2]> {
        let (before, after) = self.pairs(baseline, "cpu");
        let half = Some(before.len() / 2).filter(|&half| half >= FEWEST_IN_A_HALF)?;
        let early = Paired::of(&before[..half], &after[..half])?.change();
        let late = Paired::of(&before[half..], &after[half..])?.change();
        (early.high < late.low || late.high < early.low).then_some([early, late])
    }
}

/// One figure of a run over the baseline's, in the rounds that have both.
#[derive(Clone, Copy)]
pub(super) struct Paired {
    ratio: f64,
    /// On logarithms, and from the rounds alone.
    spread: f64,
    /// Likewise, for what more rounds cannot mend.
    allowance: f64,
    rounds: usize,
}

impl Paired {
    fn of(before: &[Fraction], after: &[Fraction]) -> Option<Self> {
        let rounds = before.len();
        let (before, after) = (Ratio::of(before)?, Ratio::of(after)?);
        let (ratio, spread) = (after.value / before.value, after.spread_against(&before));
        (rounds > 1 && before.value > 0.0 && ratio > 0.0).then_some(Self {
            ratio,
            spread,
            allowance: BETWEEN_COPIES,
            rounds,
        })
    }

    pub fn change(self) -> Relative {
        Relative::around(self.ratio, self.spread.hypot(self.allowance))
    }

    fn narrowed(self) -> Self {
        Self { allowance: self.allowance.hypot(DILUTED_BY_NARROWING * self.ratio.ln()), ..self }
    }

    fn at_any_time(self) -> Option<Relative> {
        let spread = self.spread * widening_for_any_time(self.rounds);
        (self.rounds >= FEWEST_TO_STOP).then(|| Self { spread, ..self }.change())
    }

    /// It looks at the spread alone, since stopping on the change's size or sign would bias it.
    fn is_precise(self, precision: f64) -> bool {
        let can_narrow = self.spread > precision / 2.0;
        self.rounds >= FEWEST_TO_STOP
            && (self.spread.hypot(BETWEEN_COPIES) <= precision || !can_narrow)
    }
}

impl Rounds {
    /// With every name and note safe to print, wherever the file came from.
    pub fn printable(&self) -> Self {
        let mut all = self.clone();
        let Self { runs, unit, turns, notes, no_verdict, .. } = &mut all;
        let of_turns = turns.iter_mut().map(|turn| &mut turn.run);
        for text in runs.iter_mut().chain(unit).chain(notes).chain(no_verdict).chain(of_turns) {
            *text = Text::from(text.as_str()).to_string();
        }
        all
    }

    pub(super) fn turns_of(&self, run: usize, traced: bool) -> Turns<'_> {
        self.turns_where(run, |turn| {
            turn.recording.is_some() == traced && !turn.timed && turn.cpu_share.is_none()
        })
    }

    fn turns_where(&self, run: usize, is_wanted: impl Fn(&Turn) -> bool) -> Turns<'_> {
        let own = self.turns.iter().filter(|turn| Some(&turn.run) == self.runs.get(run));
        Turns(own.filter(|turn| is_wanted(turn)).map(|turn| (turn.round, turn)).collect())
    }

    /// The least share of a CPU that the servers were held to for three rounds or more.
    pub fn narrowed_to(&self) -> Option<f64> {
        let shares = self.turns.iter().filter_map(|turn| turn.cpu_share);
        let share = shares.reduce(f64::min)?;
        let turns = self.turns.iter().filter(|turn| turn.cpu_share == Some(share));
        (BTreeSet::from_iter(turns.map(|turn| turn.round)).len() > 2).then_some(share)
    }

    pub(super) fn narrowed_turns_of(&self, run: usize) -> Option<Turns<'_>> {
        let share = self.narrowed_to()?;
        Some(self.turns_where(run, |turn| turn.cpu_share == Some(share)))
    }

    pub(super) fn timed_turns_of(&self, run: usize) -> Turns<'_> {
        self.turns_where(run, |turn| turn.timed)
    }

    /// How many times the baseline's request bytes an exchange of this run holds.
    pub(super) fn request_sizes(&self, run: usize) -> Option<f64> {
        let size = |run| Some(self.timed_turns_of(run).ratio(REQUEST_SIZE)?.value);
        Some(size(run)? / size(0)?)
    }

    /// How many quiet rounds the run at this index shares with the baseline.
    pub fn pairs(&self, run: usize) -> usize {
        let baseline = self.turns_of(0, false);
        self.turns_of(run, false).0.keys().filter(|round| baseline.0.contains_key(round)).count()
    }

    fn paired(&self, run: usize, figure: Figure) -> Option<Paired> {
        let is_measured = !figure.is_latency() || !self.request_sizes(run).is_some_and(is_unlike);
        let turns = |run| {
            if figure.is_latency() {
                return self.timed_turns_of(run);
            }
            let narrowed = self.narrowed_turns_of(run).filter(|_| figure == Figure::Throughput);
            narrowed.unwrap_or_else(|| self.turns_of(run, false))
        };
        let is_narrowed = figure == Figure::Throughput && self.narrowed_to().is_some();
        let paired = turns(run).against(&turns(0), &figure.to_string());
        let paired = paired.map(|it| if is_narrowed { it.narrowed() } else { it });
        paired.filter(|_| is_measured && self.no_verdict.is_none())
    }

    /// Against the baseline, in the quiet turns or for a latency the timed ones. None under two pairs.
    pub fn change(&self, run: usize, figure: Figure) -> Option<Relative> {
        self.paired(run, figure).map(Paired::change)
    }

    /// Whether to stop. With `limits`, once the gate is settled by an interval that allows for
    /// being looked at after every round. Without, once every change is within ±`precision`.
    pub fn is_enough(&self, precision: f64, limits: &[Limit]) -> bool {
        if !limits.is_empty() {
            let change = |run, figure| self.paired(run, figure)?.at_any_time();
            return Gate::of(&self.runs, limits, change).decision != Decision::Undecided;
        }
        (1..self.runs.len()).all(|run| {
            let [cpu, throughput] =
                [Figure::Cpu, Figure::Throughput].map(|it| self.paired(run, it));
            cpu.is_some_and(|it| it.is_precise(precision))
                && throughput.is_none_or(|it| it.is_precise(precision))
        })
    }

    /// The same for the timed rounds, whose `limits` are on latencies.
    pub fn is_timed_enough(&self, precision: f64, limits: &[Limit]) -> bool {
        if !limits.is_empty() {
            return self.is_enough(precision, limits);
        }
        let is_precise =
            |run| self.paired(run, Figure::P99).is_some_and(|it| it.is_precise(precision));
        (1..self.runs.len()).all(is_precise)
    }

    /// By the intervals that the answer shows. Ask once, when the rounds have ended.
    pub fn gate(&self, limits: &[Limit]) -> Gate {
        Gate::of(&self.runs, limits, |run, figure| self.change(run, figure))
    }
}
