//! The sentences of a verdict, which every screen and page shares.

use super::explanation::TimeUnit;
use super::replies;
use crate::format;
use crate::measures::Direction;
use crate::measures::compare::{Explanation, Profile, Relative, Verdict};

/// The opening sentences. `quote` makes a run's name safe for where they go.
pub fn verdicts(explanation: &Explanation, quote: &dyn Fn(&str) -> String) -> Vec<String> {
    let Explanation { unit, runs, .. } = explanation;
    if let Some(reason) = &explanation.no_verdict {
        let opening = if runs.len() > 1 { "No verdict" } else { "No cost per operation" };
        return vec![format!("{opening}: {}.", quote(reason))];
    }
    let time = TimeUnit::for_runs(runs);
    let (first, before) = (quote(&runs[0].name), runs[0].cost.seconds);
    if runs.len() == 1 {
        let margin = Some(runs[0].cost.margin() / before).filter(|margin| margin.is_finite());
        let margin = margin.map_or(String::new(), |it| format!(" (±{})", format::percent(it)));
        let cost = time.plain(before);
        let cost = format!("{first} costs {cost} {} of CPU per {unit}{margin}.", time.name);
        let served = runs[0].replies.as_ref().filter(|_| unit == "reply" || unit == "request");
        return served.map(|it| replies::alone(&first, it)).into_iter().chain([cost]).collect();
    }
    let mut sentences = Vec::new();
    for run in &runs[1..] {
        let Some(verdict) = explanation.verdict_on(&run.name) else { continue };
        let name = quote(&run.name);
        let same = |what: &str| {
            format!("{name} and {first} show no difference that can be told in {what}")
        };
        let speed = verdict.throughput.map(|it| {
            let (size, range) = (it.percent().split_off(1), in_percent(it));
            let more = if it.change > 0.0 { "more" } else { "fewer" };
            let held =
                verdict.narrowed_to.map(|it| format!(" when each has {:.0}% of a CPU", 100.0 * it));
            let held = held.unwrap_or_default();
            match it.excludes_zero() {
                true => format!(
                    "{name} does {size} {more} {} a second than {first}{held} ({range})",
                    plural(unit)
                ),
                false => format!("{}{held} ({}, {range})", same("throughput"), it.percent()),
            }
        });
        let is_subject = verdict.throughput.is_some_and(Relative::excludes_zero);
        let tail = |whose: &str| verdict.p99.and_then(|p99| replies::tail(whose, p99));
        sentences.extend(match (speed, tail("its"), tail(&format!("{name}'s"))) {
            (Some(speed), Some(tail), _) if is_subject => Some(format!("{speed}, and {tail}.")),
            (Some(speed), _, Some(tail)) => Some(format!("{speed}. As for latency, {tail}.")),
            (Some(speed), ..) => Some(format!("{speed}.")),
            (None, _, tail) => tail.map(|tail| format!("Against {first}, {tail}.")),
        });
        let gap = format!("{} {}", time.plain(verdict.difference.seconds.abs()), time.name);
        let claim = match verdict.direction {
            Direction::Lower => format!("{name} costs {gap} less CPU per {unit} than {first}"),
            Direction::Higher => format!("{name} costs {gap} more CPU per {unit} than {first}"),
            Direction::Same => same(&format!("CPU per {unit}")),
        };
        let [after, before] = [run, &runs[0]].map(|it| time.plain(verdict.cost_of(it)));
        let change =
            if verdict.cpu.change < 1.0 { &verdict.change } else { &verdict.cpu.percent() };
        let range = in_percent(verdict.cpu);
        sentences
            .push(format!("{claim}: {after} against {before} {} ({change}, {range}).", time.name));
    }
    sentences
}

pub(super) fn in_percent(change: Relative) -> String {
    let range = change.range();
    if range.starts_with('±') { range + "%" } else { range }
}

pub(super) fn plural(unit: &str) -> String {
    match unit.strip_suffix('y').filter(|stem| !stem.ends_with(['a', 'e', 'o'])) {
        Some(stem) => format!("{stem}ies"),
        None if unit.ends_with(char::is_uppercase) => unit.into(),
        None => format!("{unit}s"),
    }
}

/// What bounds any gain.
pub fn bounds(Explanation { runs, verdicts, .. }: &Explanation) -> Vec<String> {
    let Profile { name, cost, model_seconds, has_shares: true, .. } = &runs[0] else {
        return Vec::new();
    };
    let of_first = |seconds: f64| format::percent(seconds / cost.seconds);
    let shared = verdicts.iter().filter_map(|verdict| verdict.shared_seconds).reduce(f64::min);
    let all = if runs.len() > 2 { "all" } else { "both" };
    let alone = model_seconds.filter(|_| runs.len() == 1).map(|seconds| {
        format!(
            "A change of I/O model could save at most {}: the time in syscall entry, the event \
             mechanism, spinning, switching, locks and receives that found nothing. A port that \
             also changes the rest of the work can save more.",
            of_first(seconds)
        )
    });
    let compared = shared.map(|seconds| {
        format!(
            "{} of {name}'s time is work that {all} pay (user code, network, files, copying). \
             While that work stays the same, no I/O model can gain more than {}.",
            of_first(seconds),
            of_first(cost.seconds - seconds)
        )
    });
    let beaten = verdicts.iter().filter_map(|Verdict { run, difference, .. }| {
        let most = model_seconds.filter(|&most| difference.high < -most)?;
        Some(format!(
            "{run} saves more than the {} that a change of I/O model alone could, so it also does \
             less of the other work.",
            of_first(most)
        ))
    });
    alone.into_iter().chain(compared).chain(beaten).collect()
}
