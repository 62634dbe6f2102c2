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
pub fn lines(Explanation { runs, .. }: &Explanation, most: usize) -> Vec<String> {
    let whose =
        |run: &Profile| if runs.len() > 1 { format!(" of {}", run.name) } else { "".into() };
    let mut lines = Vec::new();
    for run in runs.iter().filter(|run| !causes(run).is_empty()) {
        lines.push(format!("Slow 1%{}: {}", whose(run), told(causes(run), most)));
    }
    lines.extend(runs[1..].iter().filter_map(|run| why_longer(&runs[0], run)));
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

fn why_longer(first: &Profile, later: &Profile) -> Option<String> {
    let mut pair = [first, later];
    pair.sort_by_key(|run| mean(causes(run)));
    let [short, long] = pair.map(|run| mean(causes(run)).0);
    if short == 0 || (long as f64) < LONGER * short as f64 {
        return None;
    }
    let (cause, added) = main_difference(causes(pair[1]), causes(pair[0]))?;
    Some(format!(
        "The tail of {} is the longer because its slowest replies spend {} more {cause}.",
        pair[1].name,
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
