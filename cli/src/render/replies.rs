//! The words and the table for a verdict on requests and their latency.

use super::verdict::{in_percent, plural};
use crate::format::{self, UNAVAILABLE};
use crate::measures::compare::{Explanation, Profile, Relative, ReplyFigures, Verdict};

/// A latency that is given in seconds.
pub fn latency(seconds: Option<f64>) -> String {
    seconds.map_or(UNAVAILABLE.into(), |seconds| format::nanoseconds(seconds * 1e9))
}

/// For a run by itself.
pub fn alone(name: &str, replies: &ReplyFigures) -> String {
    let times = [("half", replies.p50), ("99%", replies.p99)].into_iter();
    let times = times.filter(|(_, time)| time.is_some());
    let times = times.map(|(part, time)| format!(", {part} within {}", latency(time)));
    let rate = format::rate(replies.per_second);
    format!("{name} sends {rate} replies a second{}.", String::from_iter(times))
}

/// A verdict on p99 as a clause, if it shows a difference. `whose` is a possessive.
pub fn tail(whose: &str, p99: Relative) -> Option<String> {
    let (size, range) = (p99.percent().split_off(1), in_percent(p99));
    let way = if p99.change > 0.0 { "longer" } else { "less time" };
    p99.excludes_zero().then(|| format!("{whose} slowest 1% take {size} {way} ({range})"))
}

/// The headings and rows of a table with a column for each run, and one for each verdict. None
/// unless several runs have replies.
pub fn side_by_side(explanation: &Explanation) -> Option<(Vec<String>, Vec<Vec<String>>)> {
    let Explanation { unit, runs, verdicts, .. } = explanation;
    if verdicts.is_empty() || runs.iter().any(|run| run.replies.is_none()) {
        return None;
    }
    let row = |name: String,
               level: &dyn Fn(&Profile) -> String,
               change: fn(&Verdict) -> Option<Relative>| {
        let mut cells = vec![name, level(&runs[0])];
        for run in &runs[1..] {
            let change = explanation.verdict_on(&run.name).and_then(change);
            cells.extend([level(run), change.map(|it| it.to_string()).unwrap_or_default()]);
        }
        cells
    };
    let rate = |run: &Profile| run.operations.map(|count| count as f64 / run.seconds.seconds());
    // A run that missed rounds met another machine, so its level follows from its change.
    let rate = |run: &Profile| {
        let change = explanation.verdict_on(&run.name).and_then(|verdict| verdict.throughput);
        let level = change.zip(rate(&runs[0])).map(|(it, first)| first * (1.0 + it.change));
        level.or(rate(run)).map_or(UNAVAILABLE.into(), format::short)
    };
    let cost = |run: &Profile| latency(Some(run.cost.seconds));
    let rows = vec![
        row(format!("{}/s", plural(unit)), &rate, |verdict| verdict.throughput),
        row("p50".into(), &|run| latency(run.replies.as_ref().and_then(|it| it.p50)), |it| it.p50),
        row("p99".into(), &|run| latency(run.replies.as_ref().and_then(|it| it.p99)), |it| it.p99),
        row(format!("CPU/{unit}"), &cost, |verdict| Some(verdict.cpu)),
    ];
    let later = runs[1..].iter().flat_map(|run| [run.name.clone(), "change".into()]);
    Some(([String::new(), runs[0].name.clone()].into_iter().chain(later).collect(), rows))
}
