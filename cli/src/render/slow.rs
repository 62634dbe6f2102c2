//! The lines of `explain` and `compare` that say why the slowest replies were slow.

use crate::format::{duration, exact, percent};
use crate::measures::compare::{Explanation, Profile};
use crate::measures::slow::{SlowCause, main_difference, mean};
use crate::snapshot::Starved;

/// A further cause is named from this share.
const LEAST_SHARE: f64 = 0.15;
/// One tail is longer than another from this ratio of their means. A tail is a hundredth of the
/// replies, so it moves that much by chance.
const LONGER: f64 = 1.5;

/// With at most `most` causes for each run.
pub fn lines(explanation: &Explanation, most: usize) -> Vec<String> {
    let runs = &explanation.runs;
    let whose =
        |run: &Profile| if runs.len() > 1 { format!(" of {}", run.name) } else { "".into() };
    let mut lines = Vec::new();
    for run in runs.iter().filter(|run| !causes(run).is_empty()) {
        lines.push(format!("Slow 1%{}: {}", whose(run), told(causes(run), most)));
    }
    lines.extend(runs[1..].iter().filter_map(|run| why_longer(explanation, run)));
    for run in runs {
        let starved = run.replies.iter().flat_map(|replies| &replies.starved);
        lines.extend(starved.map(|row| format!("Starved{}: {}", whose(run), starving(row))));
    }
    lines
}

fn causes(run: &Profile) -> &[SlowCause] {
    run.replies.as_ref().and_then(|replies| replies.slow.as_deref()).unwrap_or_default()
}

fn told(causes: &[SlowCause], most: usize) -> String {
    let mut text = format!(
        "{} each, {} of it {}",
        duration(mean(causes)),
        percent(causes[0].share),
        causes[0]
    );
    for cause in causes[1..].iter().take(most - 1).filter(|cause| cause.share >= LEAST_SHARE) {
        text += &format!("; {} {cause}", percent(cause.share));
    }
    text + "."
}

fn why_longer(explanation: &Explanation, later: &Profile) -> Option<String> {
    let mut pair = [&explanation.runs[0], later];
    pair.sort_by_key(|run| mean(causes(run)));
    let [short, long] = pair.map(|run| mean(causes(run)).0);
    // The causes are from traced time, which the verdict overrules.
    let p99 = explanation.verdict_on(&later.name).and_then(|verdict| verdict.p99);
    let is_later_longer = pair[1].name == later.name;
    let is_refuted =
        p99.is_some_and(|it| it.excludes_zero() && (it.change > 0.0) != is_later_longer);
    if short == 0 || (long as f64) < LONGER * short as f64 || is_refuted {
        return None;
    }
    let (cause, added) = main_difference(causes(pair[1]), causes(pair[0]))?;
    Some(format!(
        "The tail of {} is longer than {}'s: it spends {} more {cause}.",
        pair[1].name,
        pair[0].name,
        duration(added)
    ))
}

fn starving(row: &Starved) -> String {
    format!(
        "on port {}, {} of {} connections had replies of {} where {} was usual.",
        row.port,
        exact(row.connections),
        exact(row.among),
        duration(row.time.quantile(0.5).unwrap_or_default()),
        duration(row.usual_seconds)
    )
}
