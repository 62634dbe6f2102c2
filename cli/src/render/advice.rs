//! The end of an explanation: where work waited, and what to change.

use super::explanation::TimeUnit;
use crate::format;
use crate::measures::Direction;
use crate::measures::compare::{Advice, Explanation, Profile, Wait, WaitChange};
use crate::snapshot::{Nanos, Stage};

pub fn next_steps(explanation: &Explanation) -> Vec<String> {
    [waiting(explanation), steps(explanation, usize::MAX, true)].concat()
}

fn place(stage: Stage) -> &'static str {
    match stage {
        Stage::Socket => "data waits in the socket",
        Stage::Runqueue => "a woken thread waits for a CPU",
        Stage::TaskWork => "a ready request waits for its task work",
        Stage::Reap => "a CQE waits to be reaped",
        Stage::Nagle => "a small send waits for Nagle's algorithm",
        Stage::Other => "work waits elsewhere",
    }
}

/// The stages that differ, or else each run's means.
pub fn waiting(explanation: &Explanation) -> Vec<String> {
    let Explanation { runs, verdicts, waits, .. } = explanation;
    let time = |seconds| format::duration(Nanos::from_seconds(seconds));
    let differences = runs[1..].iter().filter_map(|run| {
        let own = waits.iter().filter(|change| change.run == run.name);
        let stages = Vec::from_iter(own.map(|&WaitChange { stage, before, after, .. }| {
            format!("{} {} against {} (`{stage}`)", place(stage), time(after), time(before))
        }));
        let is_same =
            verdicts.iter().any(|it| it.run == run.name && it.direction == Direction::Same);
        let opening = if is_same { "Latency differs though CPU does not" } else { "Latency" };
        (!stages.is_empty()).then(|| format!("{opening}: in {}, {}.", run.name, stages.join("; ")))
    });
    let differences: Vec<_> = differences.collect();
    if differences.is_empty() { Vec::from_iter(means(runs)) } else { differences }
}

fn means(runs: &[Profile]) -> Option<String> {
    let mean = |wait: Option<&Wait>| match wait {
        None => "-".into(),
        Some(Wait { seconds, margin: Nanos(0), .. }) => format::duration(*seconds),
        Some(Wait { seconds, margin, .. }) => {
            format!("{}±{}", format::duration(*seconds), format::duration(*margin))
        }
    };
    let stages =
        Stage::ALL.iter().filter(|stage| runs.iter().any(|run| run.delays.contains_key(stage)));
    let stages = Vec::from_iter(stages.map(|stage| {
        let means = Vec::from_iter(runs.iter().map(|run| mean(run.delays.get(stage))));
        format!("{stage} {}", means.join(" → "))
    }));
    (!stages.is_empty()).then(|| format!("Mean waits: {}.", stages.join(", ")))
}

/// What would lift each run's limit, and then at most `most` steps that save CPU time.
pub fn steps(explanation: &Explanation, most: usize, says_none: bool) -> Vec<String> {
    let Explanation { runs, unit, .. } = explanation;
    let time = TimeUnit::for_runs(runs);
    let lift = |run: &Profile| run.limit.as_ref()?.advice.clone();
    let is_shared = runs.len() > 1 && runs.iter().all(|run| lift(run) == lift(&runs[0]));
    let of_run = |run: &Profile| {
        let step = |Advice { low, high, text, throughput, .. }: &Advice| {
            let [from, to] = [low, high].map(|gain| format::percent(gain / run.cost.seconds));
            let (low, high, name) = (time.above_zero(*low), time.above_zero(*high), time.name);
            let effect = match (throughput, &run.limit) {
                (Some(gain), _) => {
                    let [low, high] = [gain.low, gain.high].map(format::percent);
                    format!(", for {low} to {high} more throughput")
                }
                (None, Some(_)) => {
                    ", which is CPU time only: it is not what limits throughput".into()
                }
                (None, None) => String::new(),
            };
            format!(
                "{text}. That would save {low} to {high} {name} per {unit} ({from} to {to}){effect}."
            )
        };
        let own = explanation.advice.iter().filter(|advice| advice.run == run.name);
        let texts = lift(run).filter(|_| !is_shared).into_iter().chain(own.take(most).map(step));
        let whose = if runs.len() > 1 { format!(" for {}", run.name) } else { "".into() };
        let ranked =
            |(rank, text)| format!("{}{whose}: {text}", if rank == 0 { "Next" } else { "Or" });
        let is_news = says_none && (lift(run).is_none() || most == usize::MAX);
        let none = run.no_advice.clone().filter(|_| is_news);
        Vec::from_iter(texts.enumerate().map(ranked).chain(none))
    };
    let shared = lift(&runs[0]).filter(|_| is_shared).map(|text| format!("Next for each: {text}"));
    shared.into_iter().chain(runs.iter().flat_map(of_run)).collect()
}
