//! The answer, as `explain --json` prints it. Times are seconds per unit unless they say otherwise.

use std::collections::BTreeMap;

use serde::Serialize;

use super::advice::{self, Advice};
use super::basis::Basis;
use super::curve::Point;
use super::events::{self, Event};
use super::functions::{Code, CodeChanges};
use super::interval::{Level, Relative};
use super::latency::{self, Wait, WaitChange};
use super::limit::{Bottleneck, Pace};
use super::notes;
use super::pair::Pair;
use super::parts::{self, Detail, Parts, depends_on_model, is_own};
use super::placement::{self, Placement};
use super::replies::{self, ReplyFigures};
use super::run::Run;
use super::surroundings::Surroundings;
use super::uncertainty::{Chosen, Costs};
use super::verdict::Verdict;
use crate::format;
use crate::measures::{Unit, total};
use crate::snapshot::{Activity, Model, Nanos, Stage, Text};

/// With fewer, a share is not known to within ten points.
const FEWEST_SAMPLES: u64 = 100;
/// The same limit for runs without samples.
const LEAST_CPU: Nanos = Nanos(100_000_000);

#[derive(Default, Serialize)]
pub struct Explanation {
    /// What the costs are per, as a noun.
    pub unit: String,
    /// False if a run has no activities. All the kernel's time but `spin` is then `other`.
    pub sampled: bool,
    pub runs: Vec<Profile>,
    /// Each later run against the first.
    pub verdicts: Vec<Verdict>,
    pub changes: Vec<ActivityChange>,
    #[serde(flatten)]
    pub code: CodeChanges,
    /// Why there is no verdict, and what would give one.
    pub no_verdict: Option<String>,
    /// The stages at which a later run's mean wait differs from the first's.
    pub waits: Vec<WaitChange>,
    /// Each run's steps, the largest gain first.
    pub advice: Vec<Advice>,
    pub notes: Vec<String>,
}

/// A figure and its 95% interval.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Estimate {
    pub seconds: f64,
    pub low: f64,
    pub high: f64,
}

impl Estimate {
    pub(super) fn new(seconds: f64, margin: f64) -> Self {
        Self { seconds, low: seconds - margin, high: seconds + margin }
    }

    pub(super) fn times(self, factor: f64) -> Self {
        Self { seconds: self.seconds * factor, low: self.low * factor, high: self.high * factor }
    }

    pub fn margin(self) -> f64 {
        (self.high - self.low) / 2.0
    }

    pub fn excludes_zero(self) -> bool {
        self.low > 0.0 || self.high < 0.0
    }
}

#[derive(Default, Serialize)]
pub struct Profile {
    pub name: String,
    pub comm: Text,
    pub model: Model,
    pub processes: usize,
    /// The length of the run.
    pub seconds: Nanos,
    /// The load generator's requests if they were given, or else what the costs are per.
    pub operations: Option<u64>,
    /// Of the whole run, tracing included.
    pub cpu_seconds: Nanos,
    pub samples: u64,
    /// Without tracing.
    pub cost: Estimate,
    pub activities: BTreeMap<Activity, f64>,
    pub events: BTreeMap<Activity, Vec<Event>>,
    #[serde(flatten)]
    pub code: Code,
    /// The most that a change of I/O model could save.
    pub model_seconds: Option<f64>,
    pub delays: BTreeMap<Stage, Wait>,
    pub replies: Option<ReplyFigures>,
    pub limit: Option<Bottleneck>,
    /// After a sweep, a point for each value.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub curve: Vec<Point>,
    pub placement: Option<Placement>,
    #[serde(flatten)]
    pub surroundings: Surroundings,
    /// Why it has no advice, where it has a cost.
    pub no_advice: Option<String>,
    /// Whether its activities are known well enough to show.
    #[serde(skip)]
    pub has_shares: bool,
    #[serde(flatten)]
    pub by_turns: Option<TurnFigures>,
}

/// What a runner measured of one run, by the figure's name.
#[derive(Serialize)]
pub struct TurnFigures {
    pub turns: TurnCounts,
    /// Of the quiet turns.
    pub figures: BTreeMap<String, Level>,
    pub traced_figures: BTreeMap<String, Level>,
    /// From the first run's.
    pub traced_differences: BTreeMap<String, Level>,
    /// From the quiet turns to the traced ones.
    pub tracing_cost: BTreeMap<String, Relative>,
}

#[derive(Serialize)]
pub struct TurnCounts {
    pub quiet: usize,
    pub traced: usize,
}

#[derive(Serialize)]
pub struct ActivityChange {
    pub run: String,
    pub activity: Activity,
    #[serde(flatten)]
    pub difference: Estimate,
    pub events: Vec<Event>,
}

impl Explanation {
    /// `runs` is not empty, and their names differ.
    pub fn of(runs: &[Run]) -> Self {
        let basis = Basis::of(runs);
        let costs = costs_of(runs, &basis);
        let mut answer = Self::of_costs(&costs, &basis);
        costs.iter().for_each(|costs| answer.name_limit(costs, Pace::of(costs, basis.unit)));
        answer.name_functions(runs);
        answer.with_surroundings_weighed()
    }

    pub(super) fn of_costs(costs: &[Costs], basis: &Basis) -> Self {
        let sampled = costs[0].detail == Detail::Sampled;
        let mut profiles: Vec<_> = costs.iter().map(|costs| profile(costs, sampled)).collect();
        for (costs, profile) in costs.iter().zip(&mut profiles) {
            if basis.unit == Unit::Reply {
                profile.operations = Some(costs.units.round() as u64);
            }
        }
        let lack = basis.lack.as_ref().map(|lack| {
            format!("{lack}. Measure under load, or say what to count with --ops or --per")
        });
        let no_verdict = profiles.iter().find_map(|run| too_little(run, sampled)).or(lack);
        let can_advise = sampled && no_verdict.is_none();
        let mut advice = Vec::new();
        for (costs, profile) in costs.iter().zip(&mut profiles).filter(|_| can_advise) {
            let steps = advice::for_run(costs);
            profile.no_advice = steps.is_empty().then(|| advice::why_none(costs));
            advice.extend(steps);
        }
        let pairs = Vec::from_iter(costs[1..].iter().map(|later| Pair::new(&costs[0], later)));
        let judged = if no_verdict.is_none() { &pairs[..] } else { &[] };
        let waits = |pair: &Pair| latency::changes(pair.first.run, pair.later.run);
        let mut notes = notes::on(costs, basis, sampled);
        notes.extend(notes::on_loads(costs, basis));
        notes.extend(notes::on_timing(judged));
        let runs = Vec::from_iter(costs.iter().map(|costs| costs.run));
        notes.extend(replies::notes(&runs, basis.unit == Unit::Reply));
        for note in [placement::note, placement::note_on_waking] {
            notes.extend(note(&profiles, &basis.unit.to_string()).filter(|_| no_verdict.is_none()));
        }
        Self {
            unit: basis.unit.to_string(),
            sampled,
            runs: profiles,
            verdicts: judged.iter().map(|pair| verdict(pair, sampled)).collect(),
            changes: pairs.iter().flat_map(|it| changes(it, |one| it.gap(one).0)).collect(),
            code: CodeChanges::default(),
            waits: pairs.iter().flat_map(waits).collect(),
            notes,
            advice,
            no_verdict,
        }
    }
}

pub(super) fn costs_of<'a>(runs: &'a [Run], basis: &Basis) -> Vec<Costs<'a>> {
    let detail = if runs.iter().all(has_activities) { Detail::Sampled } else { Detail::Ticks };
    runs.iter().map(|run| Costs::new(run, basis, detail)).collect()
}

pub(super) fn has_activities(run: &Run) -> bool {
    run.period.has("activities")
}

fn too_little(run: &Profile, sampled: bool) -> Option<String> {
    let is_short = if sampled { run.samples < FEWEST_SAMPLES } else { run.cpu_seconds < LEAST_CPU };
    let (name, cpu) = (&run.name, format::duration(run.cpu_seconds));
    let samples = if sampled { format!(" ({})", run.samples) } else { String::new() };
    is_short.then(|| {
        format!(
            "{name} used {cpu} of CPU, which gives too few samples{samples}. \
             Measure for longer, or under more load"
        )
    })
}

fn present(costs: &[&Costs]) -> Vec<Activity> {
    let is_used = |&one: &Activity| costs.iter().any(|run| run.parts[one as usize] > 0.0);
    Activity::ALL.iter().copied().filter(is_used).collect()
}

fn profile(costs: &Costs, sampled: bool) -> Profile {
    let Costs { run, parts, .. } = costs;
    let futile = parts[Activity::NetRecv as usize] * events::futile_share(&run.total);
    let activities = present(&[costs]);
    let profile = Profile {
        name: run.name.clone(),
        comm: run.total.comm.clone(),
        model: run.total.model,
        processes: run.processes,
        seconds: run.period.seconds,
        operations: run.requests.map(|requests| requests as u64).or(run.operations.count),
        cpu_seconds: run.total.cpu.iter().map(|row| row.seconds).sum(),
        samples: total(run.total.activities.iter().map(|row| row.samples)),
        cost: Estimate::new(costs.of(&is_own), costs.margin(&is_own)),
        activities: activities.iter().map(|&one| (one, parts[one as usize])).collect(),
        events: activities.iter().map(|&one| (one, events::behind(one, &[costs]))).collect(),
        model_seconds: sampled.then(|| costs.of(&depends_on_model) + futile),
        delays: latency::waits(run),
        surroundings: Surroundings::of(costs),
        replies: ReplyFigures::of(run),
        placement: Placement::of(costs),
        ..Profile::default()
    };
    Profile { has_shares: too_little(&profile, sampled).is_none(), ..profile }
}

fn verdict(pair: &Pair, sampled: bool) -> Verdict {
    let (difference, cpu) = pair.gap(&is_own);
    let [p50, p99] = replies::latency_changes(pair, cpu);
    Verdict {
        p50,
        p99,
        shared_seconds: sampled.then(|| shared(&pair.first.parts, &pair.later.parts)),
        rounds: pair.rounds(),
        clock: pair.slowdown().map(|factor| factor - 1.0),
        throughput: pair.throughput(cpu),
        ..Verdict::new(&pair.later.run.name, difference, cpu, pair.timing)
    }
}

/// The work that both pay, whatever their I/O model.
pub(super) fn shared(first: &Parts, later: &Parts) -> f64 {
    let least = std::array::from_fn(|at| first[at].min(later[at]));
    parts::sum(&least, |one| is_own(one) && !depends_on_model(one))
}

/// The largest first.
pub(super) fn changes(pair: &Pair, gap: impl Fn(Chosen) -> Estimate) -> Vec<ActivityChange> {
    let both = [pair.first, pair.later];
    let change = |activity| ActivityChange {
        run: pair.later.run.name.clone(),
        activity,
        difference: gap(&|one| one == activity),
        events: events::behind(activity, &both),
    };
    let mut changes: Vec<_> = present(&both).into_iter().map(change).collect();
    changes.sort_by(|a, b| b.difference.seconds.abs().total_cmp(&a.difference.seconds.abs()));
    changes
}
