//! An Explanation as a short answer to paste into a pull request.

use std::io::{self, Write};

use super::advice;
use super::cells::wrap;
use super::functions::functions;
use super::grid::{Column, Grid, Kind};
use super::surroundings::{connections, files_and_buffers, pressing};
use super::verdict::{bounds, plural, verdicts};
use crate::format;
use crate::measures::compare::{ActivityChange, Event, Explanation, Gate, Profile, Relative};
use crate::snapshot::Activity;

const MOST_LINES: usize = 40;
const MOST_ROWS: usize = 12;
const MOST_WHYS: usize = 3;
pub(super) const WIDTH: usize = 100;
const BAR_WIDTH: usize = 6;
const EVENTS_WIDTH: usize = 44;
/// Markdown shows lines with this indent as they are.
const INDENT: &str = "    ";

/// One unit of time for a whole answer, so that its figures can be seen to add up.
#[derive(Clone, Copy)]
pub struct TimeUnit {
    pub name: &'static str,
    seconds: f64,
    decimals: usize,
}

impl TimeUnit {
    pub fn for_runs(runs: &[Profile]) -> Self {
        let costs = runs.iter().map(|run| run.cost.seconds);
        let least = costs.filter(|&cost| cost > 0.0).reduce(f64::min).unwrap_or(0.0);
        let units = [("s", 1.0), ("ms", 1e-3), ("µs", 1e-6)];
        let (name, seconds) =
            units.into_iter().find(|unit| least >= unit.1).unwrap_or(("ns", 1e-9));
        let decimals = [10.0, 100.0].iter().filter(|&&limit| least / seconds < limit).count();
        Self { name, seconds, decimals }
    }

    pub fn plain(self, seconds: f64) -> String {
        format!("{:.*}", self.decimals, seconds / self.seconds)
    }

    /// With as many more decimals as it takes to show that it is not zero.
    pub(super) fn above_zero(self, seconds: f64) -> String {
        let needed = (-(seconds / self.seconds).log10().floor()).clamp(0.0, 6.0) as usize;
        Self { decimals: self.decimals.max(needed), ..self }.plain(seconds)
    }

    pub(super) fn signed(self, seconds: f64) -> String {
        format!("{:+.*}", self.decimals, seconds / self.seconds)
    }
}

/// What has given way so that an answer fits. Each includes those before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Cut {
    Nothing,
    /// The blank lines within the prose, and the table of runs where another has their rates.
    Repeats,
    Connections,
    Waits,
    /// The functions, a tail's lesser causes, and that there is no advice.
    Asides,
    Advice,
    Figures,
}

/// Detail gives way until the answer fits. The verdicts and what weakens them are never cut.
pub fn write_explanation(
    out: &mut dyn Write,
    explanation: &Explanation,
    gate: Option<&Gate>,
) -> io::Result<()> {
    let rows_by_cut = [
        (Cut::Nothing, 6..=MOST_ROWS),
        (Cut::Repeats, 3..=MOST_ROWS),
        (Cut::Connections, 4..=6),
        (Cut::Waits, 3..=6),
        (Cut::Asides, 2..=6),
        (Cut::Asides, 0..=0),
        (Cut::Advice, 0..=0),
        (Cut::Figures, 0..=0),
    ];
    let layouts = rows_by_cut.into_iter().flat_map(|(cut, rows)| rows.rev().map(move |n| (n, cut)));
    let mut lines = Vec::new();
    for (rows, cut) in layouts {
        lines = page(explanation, gate, rows, cut);
        if lines.len() <= MOST_LINES {
            break;
        }
    }
    lines.iter().try_for_each(|line| writeln!(out, "{line}"))
}

/// With at most `rows` activities in each table.
fn page(explanation: &Explanation, gate: Option<&Gate>, rows: usize, cut: Cut) -> Vec<String> {
    let prose =
        |texts: Vec<String>| Vec::from_iter(texts.iter().flat_map(|text| wrap(text, WIDTH)));
    let until = |last: Cut, block: Vec<String>| if cut < last { block } else { Vec::new() };
    let spaced =
        |blocks: Vec<Vec<String>>| if cut < Cut::Repeats { blocks } else { vec![blocks.concat()] };
    let (first, later) = (&explanation.runs[0], &explanation.runs[1..]);
    let took_turns = first.by_turns.as_ref().is_some_and(|it| it.turns.quiet > 0);
    let mut blocks = vec![prose(verdicts(explanation, &str::to_owned))];
    let figures = super::replies::side_by_side(explanation).map(|(headings, rows)| {
        table(&Vec::from_iter(headings.iter().map(String::as_str)), 1..headings.len(), rows)
    });
    let fits = |lines: &Vec<String>| lines.iter().all(|line| line.chars().count() <= WIDTH);
    let figures = figures.filter(fits).or(took_turns.then(|| headline(explanation)));
    let runs_go_at = if figures.is_some() { Cut::Repeats } else { Cut::Figures };
    blocks.extend(figures.map(|lines| until(Cut::Figures, lines)));
    blocks.extend(spaced(vec![
        until(Cut::Figures, prose(super::limit::limits(explanation))),
        until(
            Cut::Figures,
            prose(super::slow::lines(explanation, if cut < Cut::Asides { 3 } else { 1 })),
        ),
    ]));
    if first.has_shares && rows > 0 {
        blocks.extend(later.is_empty().then(|| shares(explanation, first, rows)));
        blocks.extend(
            later.is_empty().then(|| until(Cut::Asides, functions(explanation, first, rows / 3))),
        );
        for run in later.iter().filter(|run| run.has_shares) {
            blocks.extend([
                changes(explanation, run, rows),
                until(Cut::Asides, functions(explanation, run, rows.div_ceil(3))),
            ]);
        }
    }
    blocks.extend(spaced(vec![
        until(Cut::Figures, prose(if rows == 0 { whys(explanation) } else { Vec::new() })),
        prose(bounds(explanation)),
        prose(pressing(explanation)),
        until(Cut::Figures, prose(files_and_buffers(explanation))),
        until(Cut::Connections, prose(Vec::from_iter(connections(explanation)))),
        until(Cut::Waits, prose(advice::waiting(explanation))),
        until(Cut::Advice, prose(advice::steps(explanation, (rows / 3).max(1), cut < Cut::Asides))),
    ]));
    blocks.extend((first.by_turns.is_none()).then(|| until(runs_go_at, runs(explanation))));
    blocks.extend(spaced(vec![
        Vec::from_iter((cut > Cut::Repeats).then(|| "... (--json has the rest)".into())),
        prose(explanation.notes.iter().map(|note| format!("Note: {note}")).collect()),
    ]));
    blocks.push(prose(gate.iter().flat_map(|it| &it.checks).map(ToString::to_string).collect()));
    blocks.retain(|block| !block.is_empty());
    blocks.join(&String::new())
}

/// The figures of the quiet turns.
fn headline(explanation: &Explanation) -> Vec<String> {
    let (unit, time) = (&explanation.unit, TimeUnit::for_runs(&explanation.runs));
    let is_narrowed = explanation.verdicts.iter().any(|it| it.narrowed_to.is_some());
    let figure = if is_narrowed { "narrowed_throughput" } else { "throughput" };
    let rate = |run: &Profile| Some(run.by_turns.as_ref()?.figures.get(figure)?.value);
    let row = |run: &Profile| {
        let verdict = explanation.verdict_on(&run.name);
        let throughput = verdict.and_then(|verdict| verdict.throughput);
        let level =
            throughput.zip(rate(&explanation.runs[0])).map(|(it, at)| at * (1.0 + it.change));
        let shown = |change: Option<Relative>| change.map(|it| it.to_string()).unwrap_or_default();
        let cost = Some(run.cost.seconds).filter(|&cost| cost > 0.0);
        vec![
            run.name.clone(),
            level.or(rate(run)).map_or(format::UNAVAILABLE.into(), format::short),
            shown(throughput),
            cost.map_or(format::UNAVAILABLE.into(), |it| {
                format!("{} {}", time.plain(it), time.name)
            }),
            shown(verdict.map(|verdict| verdict.cpu)),
            run.by_turns.as_ref().map_or(0, |it| it.turns.quiet).to_string(),
        ]
    };
    let (rate, cost) = (
        format!("{}/s{}", plural(unit), if is_narrowed { ", narrowed" } else { "" }),
        format!("CPU/{unit}"),
    );
    let headings = ["run", &rate, "change", &cost, "change", "turns"];
    table(&headings, 1..6, explanation.runs.iter().map(row).collect())
}

fn shares(explanation: &Explanation, run: &Profile, most: usize) -> Vec<String> {
    let time = TimeUnit::for_runs(&explanation.runs);
    let own = run.activities.iter().filter(|(activity, _)| **activity != Activity::Tracing);
    let mut own: Vec<_> = own.map(|(activity, seconds)| (*activity, *seconds)).collect();
    own.sort_by(|a, b| b.1.total_cmp(&a.1));
    let row = |label: String, seconds: f64, events: &[Event]| {
        let share = format::percent(seconds / run.cost.seconds);
        vec![label, time.plain(seconds), share, bar(seconds / own[0].1), listed(events)]
    };
    let (shown, rest) = split(&own, most, |row| row.1 / run.cost.seconds);
    let mut rows: Vec<_> = shown
        .iter()
        .map(|(one, seconds)| row(label(explanation, *one), *seconds, &run.events[one]))
        .collect();
    if !rest.is_empty() {
        rows.push(row(format!("{} others", rest.len()), rest.iter().map(|row| row.1).sum(), &[]));
    }
    rows.push(vec!["total".into(), time.plain(run.cost.seconds)]);
    if let Some(&seconds) = run.activities.get(&Activity::Tracing) {
        let remark = "the probes' own time, left out".into();
        rows.push(vec![
            "tracing".into(),
            time.plain(seconds),
            String::new(),
            String::new(),
            remark,
        ]);
    }
    let (title, events) = headings(explanation, time);
    table(&[&title, &run.name, "share", "", &events], 1..3, rows)
}

fn changes(explanation: &Explanation, run: &Profile, most: usize) -> Vec<String> {
    let (first, time) = (&explanation.runs[0], TimeUnit::for_runs(&explanation.runs));
    let changes = explanation.changes.iter().filter(|change| change.run == run.name);
    let (tracing, own): (Vec<_>, Vec<_>) =
        changes.partition(|one| one.activity == Activity::Tracing);
    if own.is_empty() {
        return Vec::new();
    }
    let size = |change: &&ActivityChange| change.difference.seconds.abs();
    let sums = |label: String, changes: &[&ActivityChange]| {
        let [before, after] = [first, run].map(|run| -> f64 {
            changes.iter().map(|one| run.activities.get(&one.activity).unwrap_or(&0.0)).sum()
        });
        vec![label, time.plain(before), time.plain(after), time.signed(after - before)]
    };
    let row = |change: &&ActivityChange| {
        let (margin, is_told) = (change.difference.margin(), change.difference.excludes_zero());
        let (bar, remark) = match change.activity {
            Activity::Tracing => {
                (String::new(), "the probes' own time, left out of the verdict".into())
            }
            _ if is_told => (bar(size(change) / size(&own[0])), listed(&change.events)),
            _ => (String::new(), "within the noise".into()),
        };
        let figures = sums(label(explanation, change.activity), &[change]);
        [figures, vec![time.plain(margin), bar, remark]].concat()
    };
    let (shown, rest) =
        split(&own, most, |change| size(change) / first.cost.seconds.min(run.cost.seconds));
    let mut rows: Vec<_> = shown.iter().map(row).collect();
    rows.extend((!rest.is_empty()).then(|| sums(format!("{} others", rest.len()), rest)));
    let verdict = explanation.verdict_on(&run.name);
    let margin = verdict.map(|verdict| time.plain(verdict.difference.margin()));
    rows.push(sums("total".into(), &own).into_iter().chain(margin).collect());
    rows.extend(tracing.iter().map(row));
    let (title, events) = headings(explanation, time);
    table(&[&title, &first.name, &run.name, "change", "±", "", &events], 1..5, rows)
}

/// The largest rows of each table of changes, for when the tables do not fit.
fn whys(explanation: &Explanation) -> Vec<String> {
    let time = TimeUnit::for_runs(&explanation.runs);
    let cause = |change: &ActivityChange| {
        let events = listed(&change.events);
        let events = if events.is_empty() { events } else { format!(" ({events})") };
        let (size, name) = (change.difference.seconds, label(explanation, change.activity));
        format!("{} {} {name}{events}", time.signed(size), time.name)
    };
    let why = |run: &Profile| {
        let own = explanation.changes.iter().filter(|change| change.run == run.name);
        let told =
            own.filter(|it| it.activity != Activity::Tracing && it.difference.excludes_zero());
        let causes = Vec::from_iter(told.take(MOST_WHYS).map(cause));
        (!causes.is_empty()).then(|| format!("Why {}: {}.", run.name, causes.join("; ")))
    };
    let can_tell = explanation.runs[0].has_shares;
    explanation.runs[1..].iter().filter(|run| can_tell && run.has_shares).filter_map(why).collect()
}

fn runs(explanation: &Explanation) -> Vec<String> {
    let row = |run: &Profile| {
        let per_second = |amount: f64| amount / run.seconds.seconds().max(1e-9);
        let count =
            |show: &dyn Fn(u64) -> String| run.operations.map_or(format::UNAVAILABLE.into(), show);
        vec![
            run.name.clone(),
            format!("{} ({})", run.comm, run.model),
            format::exact(run.processes as u64),
            format::duration(run.seconds),
            count(&format::exact),
            count(&|count| format::rate(per_second(count as f64))),
            format::percent(per_second(run.cpu_seconds.seconds())),
        ]
    };
    let units = match explanation.unit.as_str() {
        "request" => "requests",
        "reply" => "replies",
        _ => "operations",
    };
    let headings = ["run", "program", "processes", "length", units, "per second", "CPU"];
    table(&headings, 2..7, explanation.runs.iter().map(row).collect())
}

fn headings(explanation: &Explanation, time: TimeUnit) -> (String, String) {
    (format!("{}/{}", time.name, explanation.unit), format!("events per {}", explanation.unit))
}

fn label(explanation: &Explanation, activity: Activity) -> String {
    let is_whole_kernel = activity == Activity::Other && !explanation.sampled;
    if is_whole_kernel { "kernel".into() } else { activity.to_string() }
}

/// The rows worth a line of their own, and the rest. The rest is never just one.
fn split<R>(rows: &[R], most: usize, share: impl Fn(&R) -> f64) -> (&[R], &[R]) {
    let shown = rows.iter().take(most).filter(|row| share(row) >= 0.005).count().max(1);
    rows.split_at(if shown + 1 >= rows.len() { rows.len() } else { shown })
}

/// As many as fit.
fn listed(events: &[Event]) -> String {
    let texts = events.iter().map(|Event { name, values }| {
        let values: Vec<_> = values.iter().map(|&value| format::short(value)).collect();
        format!("{name} {}", values.join(" → "))
    });
    let longer = |line: String, text| {
        Some(format!("{line}, {text}"))
            .filter(|it| it.chars().count() <= EVENTS_WIDTH)
            .unwrap_or(line)
    };
    texts.reduce(longer).unwrap_or_default()
}

pub(super) fn bar(fill: f64) -> String {
    let eighths = (fill.clamp(0.0, 1.0) * (BAR_WIDTH * 8) as f64).ceil() as usize;
    "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8]
}

/// A short row leaves its last cells blank.
pub(super) fn table(
    headings: &[&str],
    numeric: std::ops::Range<usize>,
    rows: Vec<Vec<String>>,
) -> Vec<String> {
    let column = |(at, heading): (usize, &&str)| Column {
        heading: heading.to_string(),
        kind: if numeric.contains(&at) { Kind::Number } else { Kind::Label },
        optional: false,
        cells: rows.iter().map(|row| row.get(at).cloned().unwrap_or_default().into()).collect(),
    };
    let grid =
        Grid { title: "", table: "", columns: headings.iter().enumerate().map(column).collect() };
    grid.lines(usize::MAX).iter().map(|line| format!("{INDENT}{line}")).collect()
}
