//! The answer for runs that took turns. Quiet turns say how long the work takes, and traced turns
//! only how that time is shared out, since probes slow each run differently.

use super::basis::Basis;
use super::explanation::{self, Estimate, Explanation, Profile, TurnCounts, TurnFigures};
use super::interval::Level;
use super::limit::Pace;
use super::notes;
use super::pair::{Pair, Timing};
use super::parts::is_own;
use super::placement;
use super::rounds::{Figure, Rounds, Turns};
use super::run::Run;
use super::uncertainty::{Chosen, Costs};
use super::verdict::Verdict;
use crate::measures::Unit;
use crate::snapshot::{Activity, Nanos};

impl Explanation {
    /// `traced` has a named Run for each of the runs that had traced turns, in their order.
    pub fn of_rounds(rounds: &Rounds, mut traced: Vec<Run>) -> Self {
        let place = |run: &Run| rounds.runs.iter().position(|name| *name == run.name);
        let work = |run: &Run| rounds.turns_of(place(run)?, true).sum(|turn| turn.work);
        if traced.first().and_then(place) != Some(0) {
            traced.clear();
        }
        // One of `work` is `scale` of `unit`.
        let (unit, scale) = match (&rounds.unit, traced.first()) {
            (Some(unit), _) => (unit.clone(), 1.0),
            (None, first) => first
                .and_then(|run| operations_in(run, work(run)?))
                .unwrap_or_else(|| ("load".into(), 1.0)),
        };
        let is_counted = traced.iter().all(|run| work(run).is_some());
        for run in &mut traced {
            run.requests = work(run).filter(|_| is_counted).map(|work| work * scale);
            run.at_work.iter_mut().for_each(|part| part.requests = run.requests);
        }
        let has_quiet = rounds.turns.iter().any(|turn| turn.recording.is_none() && !turn.timed);
        let mut answer = if has_quiet || traced.is_empty() {
            let mut answer = Self::of_quiet(rounds, unit, scale);
            if is_counted && !traced.is_empty() {
                answer.share_out(&traced, |run| Pace::of_turns(rounds, place(run)?, scale));
            }
            answer
        } else {
            let answer = Self::of(&traced);
            if is_counted { Self { unit, ..answer } } else { answer }
        };
        if rounds.no_verdict.is_some() {
            answer.no_verdict.clone_from(&rounds.no_verdict);
            answer.verdicts.clear();
        }
        answer.add_figures(rounds, scale);
        answer.add_timed_turns(rounds);
        answer.notes.extend(rounds.narrowed_to().map(|share| {
            format!(
                "So that the servers and not the load set the pace, throughput is from extra rounds \
                 in which a cgroup held each server to {:.0}% of a CPU. The other figures are not.",
                100.0 * share
            )
        }));
        answer.notes.splice(..0, rounds.notes.iter().cloned());
        answer.with_surroundings_weighed()
    }

    fn of_quiet(rounds: &Rounds, unit: String, scale: f64) -> Self {
        let mut answer = Self { unit, ..Self::default() };
        let baseline = rounds.turns_of(0, false);
        let mut lacks = Vec::new();
        for (at, name) in rounds.runs.iter().enumerate() {
            let turns = rounds.turns_of(at, false);
            let mut profile = quiet_profile(name, &turns, scale);
            match rounds.change(at, Figure::Cpu) {
                _ if at == 0 => {}
                Some(cpu) => {
                    let before = answer.runs[0].cost.seconds;
                    // A run that missed rounds met another machine, so it is put at the baseline's speed.
                    profile.cost =
                        profile.cost.times(before * (1.0 + cpu.change) / profile.cost.seconds);
                    let difference = Estimate { seconds: cpu.change, low: cpu.low, high: cpu.high };
                    answer.verdicts.push(Verdict {
                        rounds: Some(rounds.pairs(at)),
                        throughput: rounds.change(at, Figure::Throughput),
                        narrowed_to: rounds.narrowed_to(),
                        ..Verdict::new(name, difference.times(before), cpu, Timing::Paired)
                    });
                }
                None if rounds.pairs(at) < 2 => {
                    lacks.push(format!("{name} finished fewer than two rounds. Allow more time"));
                }
                None => lacks.push(format!("{name}'s rounds show no CPU time. Lengthen the load")),
            }
            answer.notes.extend(turns.shift(&baseline).map(|[early, late]| {
                format!(
                    "{name}'s change in CPU was {early} in the first half of the rounds and {late} \
                     in the second, so a server or the machine was not steady. Warm up for longer."
                )
            }));
            answer.runs.push(profile);
        }
        if answer.verdicts.is_empty() {
            let is_empty = answer.runs[0].cost.seconds == 0.0;
            answer.no_verdict =
                lacks.into_iter().next().or(is_empty.then(|| "no round finished".into()));
        } else {
            answer.notes.extend(lacks.iter().map(|lack| format!("{lack}.")));
            let is_untimed = answer.verdicts.iter().any(|it| it.throughput.is_none());
            answer.notes.extend(
                is_untimed.then(|| "The load was not timed, so throughput is unknown.".into()),
            );
        }
        answer
    }

    /// Splits each run's cost by the activities of its traced turns.
    fn share_out(&mut self, traced: &[Run], pace: impl Fn(&Run) -> Option<Pace>) {
        let basis = Basis::of(traced);
        let costs = explanation::costs_of(traced, &basis);
        let Self { sampled, runs, waits, mut advice, no_verdict, .. } =
            Self::of_costs(&costs, &basis);
        (self.sampled, self.waits) = (sampled, waits);
        self.notes.extend(notes::on(&costs, &basis, sampled));
        self.notes.extend(no_verdict.map(|why| format!("In the traced turns, {why}.")));
        for seen in runs {
            let Some(own) = self.runs.iter_mut().find(|run| run.name == seen.name) else {
                continue;
            };
            let factor = own.cost.seconds / seen.cost.seconds.max(f64::MIN_POSITIVE);
            for step in advice.iter_mut().filter(|step| step.run == seen.name) {
                (step.low, step.high) = (step.low * factor, step.high * factor);
            }
            let activities = seen.activities.iter().filter(|(activity, _)| is_own(**activity));
            *own = Profile {
                seconds: own.seconds,
                operations: own.operations,
                cpu_seconds: own.cpu_seconds,
                cost: own.cost,
                activities: activities.map(|(&one, seconds)| (one, seconds * factor)).collect(),
                model_seconds: seen.model_seconds.map(|seconds| seconds * factor),
                has_shares: seen.has_shares && factor > 0.0,
                placement: seen.placement.map(|placement| placement.at_cost(factor)),
                ..seen
            };
        }
        self.notes.extend(placement::note_on_waking(&self.runs, &self.unit));
        advice.retain(|step| step.high > 0.0);
        self.advice = advice;
        for costs in &costs {
            let pace = pace(costs.run).unwrap_or_else(|| Pace::of(costs, basis.unit));
            // It holds all the time that was measured, unless the start-up was timed too.
            let is_whole = |part: &&Run| part.period.seconds.seconds() >= 0.9 * pace.seconds;
            let at_work = costs.run.at_work.as_deref().filter(is_whole);
            let at_work = at_work.map(|part| Costs::new(part, &basis, costs.detail));
            self.name_limit(at_work.as_ref().unwrap_or(costs), pace);
        }
        for later in &costs[1..] {
            self.split_the_difference(&Pair::new(&costs[0], later));
        }
        self.name_functions(traced);
    }

    /// Two errors make an activity's interval: that of its shares, and its part of the verdict's.
    fn split_the_difference(&mut self, pair: &Pair) {
        let cost =
            |of: &Costs| self.runs.iter().find(|it| it.name == of.run.name).map(|it| it.cost);
        let verdict = self.verdicts.iter_mut().find(|it| it.run == pair.later.run.name);
        let (Some(before), Some(after), Some(verdict)) =
            (cost(pair.first), cost(pair.later), verdict)
        else {
            return;
        };
        let (before, after) = (before.seconds, after.seconds);
        let share =
            |of: &Costs, chosen: Chosen| of.of(chosen) / of.of(&is_own).max(f64::MIN_POSITIVE);
        let gap = |chosen: Chosen| {
            let shares = [pair.first, pair.later].map(|side| share(side, chosen));
            let of_the_whole = shares[0].max(shares[1]) * verdict.difference.margin();
            let margin = pair.margin_of_shares(chosen, [before, after]).hypot(of_the_whole);
            Estimate::new(shares[1] * after - shares[0] * before, margin)
        };
        let changes = explanation::changes(pair, gap).into_iter();
        self.changes.extend(changes.filter(|change| change.activity != Activity::Tracing));
        let parts = |of: &Costs, cost: f64| of.parts.map(|part| part * cost / of.of(&is_own));
        let shared = explanation::shared(&parts(pair.first, before), &parts(pair.later, after));
        verdict.shared_seconds = self.sampled.then_some(shared);
    }

    fn add_figures(&mut self, rounds: &Rounds, scale: f64) {
        let of = |at| [false, true].map(|traced| rounds.turns_of(at, traced));
        let baseline = of(0);
        for (at, name) in rounds.runs.iter().enumerate() {
            let [quiet, traced] = of(at);
            if let Some(run) = self.runs.iter_mut().find(|run| run.name == *name) {
                let mut figures = quiet.each(|name| level(&quiet, name, scale));
                let narrowed = rounds.narrowed_turns_of(at);
                let narrowed = narrowed.and_then(|turns| level(&turns, "throughput", scale));
                figures.extend(narrowed.map(|level| ("narrowed_throughput".into(), level)));
                run.by_turns = Some(TurnFigures {
                    turns: TurnCounts { quiet: quiet.0.len(), traced: traced.0.len() },
                    figures,
                    traced_figures: traced.each(|name| level(&traced, name, scale)),
                    traced_differences: traced.each(|name| {
                        traced
                            .difference(&baseline[1], name)
                            .filter(|_| at > 0 && name.parse::<Figure>().is_err())
                    }),
                    tracing_cost: traced.each(|name| traced.apart_from(&quiet, name)),
                });
            }
            if let Some(verdict) = self.verdicts.iter_mut().find(|verdict| verdict.run == *name) {
                verdict.figures =
                    quiet.each(|name| Some(quiet.against(&baseline[0], name)?.change()));
            }
        }
    }
}

/// What the run's operations are called, and how many there are in each of its `work`.
fn operations_in(run: &Run, work: f64) -> Option<(String, f64)> {
    let basis = Basis::of(std::slice::from_ref(run));
    (basis.unit != Unit::Second).then(|| (basis.unit.to_string(), basis.units(run) / work))
}

fn level(turns: &Turns, name: &str, scale: f64) -> Option<Level> {
    let factor = match name.parse() {
        Ok(Figure::Cpu) => 1.0 / scale,
        Ok(Figure::Throughput) => scale,
        _ => 1.0,
    };
    Some(turns.ratio(name)?.times(factor).into())
}

fn quiet_profile(name: &str, turns: &Turns, scale: f64) -> Profile {
    let time = |of| Nanos::from_seconds(turns.sum(of).unwrap_or(0.0));
    let cost = level(turns, "cpu", scale);
    Profile {
        name: name.into(),
        seconds: time(|turn| turn.seconds),
        operations: turns.sum(|turn| turn.work).map(|work| (work * scale).round() as u64),
        cpu_seconds: time(|turn| turn.cpu_seconds),
        cost: cost
            .map(|it| Estimate { seconds: it.value, low: it.low, high: it.high })
            .unwrap_or_default(),
        ..Profile::default()
    }
}
