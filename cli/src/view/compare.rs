//! Two subjects side by side, per operation, so that unequal loads compare fairly.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};

use super::charts::{bar, blank, stacked_bar};
use super::history::Series;
use super::panels::{Lines, beside, rule};
use super::scene::{Scene, Shown};
use super::{notices, replies, vitals};
use crate::format::{self, UNAVAILABLE};
use crate::measures::compare::{Explanation, Timed, Timing, name_runs};
use crate::measures::{COSTS, CPU, Change, Direction, activity_mix, delays, share, total};
use crate::render::cells::{pad, wrap};
use crate::render::grid::Tone;
use crate::render::verdicts;
use crate::snapshot::{Activity, Nanos, Process, Role, Stage, Waits};

const CHANGE_WIDTH: usize = 7;
const FIGURE_WIDTH: usize = 9;
const ROWS_PER_TABLE: usize = 8;

#[derive(Clone, Copy)]
enum Kind {
    Count,
    Time,
}

/// One row's amounts. None where it was not measured.
type Amounts = [Option<u64>; 2];

struct Row {
    label: String,
    tone: Tone,
    /// For each side, the amount and the amount per operation.
    texts: [[String; 2]; 2],
    /// What the bars and the change compare.
    sizes: [Option<f64>; 2],
    per_operation: bool,
    /// False where a change would mislead.
    compares: bool,
    /// None for a count.
    timed: Option<Timed>,
}

impl Row {
    fn plain(label: &str, texts: [String; 2], sizes: [Option<f64>; 2]) -> Self {
        let texts = texts.map(|text| [text, String::new()]);
        let (label, tone) = (label.into(), Tone::Plain);
        Self { label, tone, texts, sizes, per_operation: false, compares: true, timed: None }
    }

    fn largest(&self) -> f64 {
        self.sizes.into_iter().flatten().fold(f64::MIN_POSITIVE, f64::max)
    }
}

pub struct Pair<'a> {
    scene: &'a Scene<'a>,
    sides: [Shown<'a>; 2],
    /// Of the totals, whatever the period on show.
    explanation: Explanation,
    label_width: usize,
    side_width: usize,
}

impl<'a> Pair<'a> {
    pub fn new(scene: &'a Scene<'a>, sides: [Shown<'a>; 2]) -> Self {
        let label_width = (scene.width / 4).clamp(20, 24);
        let side_width = scene.width.saturating_sub(label_width + CHANGE_WIDTH) / 2;
        let mut runs = sides.each_ref().map(|side| scene.history.run_of(&side.known.processes));
        let names = sides.iter().map(|side| side.name().to_owned()).collect();
        name_runs(&mut runs, &[names, vec!["left".into(), "right".into()]], usize::MAX);
        let explanation = Explanation::of(&runs);
        Self {
            scene,
            sides,
            explanation,
            label_width,
            side_width: side_width.max(2 * FIGURE_WIDTH + 1),
        }
    }

    /// The lines that stay in place above the rows.
    pub fn header(&self, height: usize) -> Lines {
        let width = self.side_width - 2;
        let [left, right] = self.sides.each_ref().map(|side| {
            let mut lines = vec![vitals::identity(self.scene, side, width)];
            let height = (height / 9).clamp(2, 5);
            let trend = |series| vitals::trend(self.scene, side, series, (width - 1) / 2, height);
            lines.extend(beside(
                trend(Series::Operations),
                trend(Series::Cpu),
                width.div_ceil(2) + 1,
            ));
            lines
        });
        let both = beside(left, right, self.side_width);
        let served = self.sides.iter().zip(&self.explanation.runs);
        let served = served.flat_map(|(side, run)| replies::named(self.scene, side, &run.name));
        let mut lines = Vec::from_iter(served.chain((height >= 30).then(Line::default)));
        lines.extend(beside(Lines::new(), both, self.label_width));
        let amount = self.scene.period.heading("AMOUNT");
        let side = pad(&amount, FIGURE_WIDTH, true) + &pad("PER OP", FIGURE_WIDTH, true);
        let side = pad(&side, self.side_width, false);
        let headings =
            " ".repeat(self.label_width) + &side + &side + &pad("CHANGE", CHANGE_WIDTH, true);
        lines.push(headings.dim().into());
        lines
    }

    pub fn content(&self) -> Lines {
        let mut lines = self.headline();
        self.activities(&mut lines);
        self.delays(&mut lines);
        self.breakdown(&mut lines, "Syscalls", "syscalls", |process| {
            process.syscalls.iter().map(|row| (row.name.to_string(), row.count)).collect()
        });
        self.breakdown(&mut lines, "Context switches", "switches", |process| {
            let rows = process.switches.iter();
            rows.map(|row| (format!("{} {}", row.role, row.reason), row.count)).collect()
        });
        self.breakdown(&mut lines, "Wakeups", "wakeups", |process| {
            let rows = process.wakeups.iter();
            rows.map(|row| (format!("{} by {}", row.role, row.by), row.count)).collect()
        });
        self.breakdown(&mut lines, "Completions", "completions", |process| {
            let rows = process.completions.iter();
            rows.map(|row| (format!("{} {}", row.op, row.path), row.count)).collect()
        });
        self.event_loop(&mut lines);
        for side in &self.sides {
            let findings = notices::headlines(self.scene, side);
            if !findings.is_empty() {
                self.section(&mut lines, &format!("Findings: {} {}", side.name(), side.head().pid));
                lines.extend(findings);
            }
        }
        lines
    }

    fn headline(&self) -> Lines {
        let operations = self.sides.each_ref().map(|side| side.figures.operations);
        let shown = self.sides.each_ref().map(|side| {
            self.scene
                .period
                .mark_operations(self.amount(side.figures.operations.count, Kind::Count))
        });
        let sizes = operations.map(|operations| operations.count.map(|count| count as f64));
        let mut rows = vec![Row::plain("operations", shown, sizes)];
        rows[0].compares = self.compares();
        for cost in COSTS {
            let snapshot = self.scene.period.snapshot;
            let amounts = self.sides.each_ref().map(|side| cost.of(&side.process, snapshot));
            let kind = if cost.is_time { Kind::Time } else { Kind::Count };
            let mut row = self.cost(cost.title, cost.terms[0].table, amounts, kind);
            if cost.id == CPU.id {
                row.timed = Some(Timed::Cost);
            }
            rows.extend((amounts != [Some(0); 2]).then_some(row));
        }
        let mut caveats = BTreeSet::from_iter(operations.iter().filter_map(|it| it.caveat));
        if !self.compares() {
            caveats.insert("no change is given: that needs operations of one kind on both sides");
        }
        let caveats = caveats.into_iter().flat_map(|caveat| wrap(caveat, self.scene.width));
        let caveats = caveats.map(|text| Line::styled(text, self.scene.theme.ink(Color::Yellow)));
        let rows = rows.iter().map(|row| self.line(row, row.largest()));
        self.verdict().into_iter().chain(caveats).chain(rows).collect()
    }

    fn verdict(&self) -> Lines {
        let length = format::duration(self.scene.history.totals.seconds);
        let mut text = match self.explanation.verdicts.first() {
            None => format!("In {length} there is too little work for a verdict on times."),
            Some(_) => {
                format!("Over {length}, {}", verdicts(&self.explanation, &str::to_owned).join(" "))
            }
        };
        if self.explanation.verdicts.iter().any(|verdict| verdict.timing == Timing::Apart) {
            text += " They worked at different times; `uringtop compare` gives a real answer.";
        }
        if !self.scene.theme.unicode {
            text = text.replace('±', "+-");
        }
        wrap(&text, self.scene.width).into_iter().map(|line| Line::from(line).bold()).collect()
    }

    fn compares(&self) -> bool {
        self.sides[0].figures.operations.compares_with(&self.sides[1].figures.operations)
    }

    /// A stacked bar for each role, then the activities that took most.
    fn activities(&self, lines: &mut Lines) {
        let mut sums = BTreeMap::<Activity, [u64; 2]>::new();
        for (index, side) in self.sides.iter().enumerate() {
            for row in side.process.activities.iter() {
                let nanos = &mut sums.entry(row.activity).or_default()[index];
                *nanos = total([*nanos, row.seconds.0]);
            }
        }
        self.open_section(lines, "Where the CPU went", "activities", !sums.is_empty());
        lines.extend(Role::ALL.iter().filter_map(|&role| self.role_bars(role)));
        let tracing = sums.remove(&Activity::Tracing);
        let mut sums = Vec::from_iter(sums);
        sums.sort_by_key(|(_, sides)| Reverse(total(*sides)));
        sums.truncate(ROWS_PER_TABLE);
        let row = |(activity, sides): (Activity, [u64; 2])| {
            let mut row = self.cost(activity.as_str(), "activities", sides.map(Some), Kind::Time);
            if activity == Activity::Tracing {
                (row.label, row.compares) = ("tracing (left out)".into(), false);
            }
            Row { tone: Tone::Activity(activity), timed: Some(Timed::Activity(activity)), ..row }
        };
        let all = sums.into_iter().chain(tracing.map(|sides| (Activity::Tracing, sides)));
        self.extend(lines, all.map(row).collect());
    }

    fn role_bars(&self, role: Role) -> Option<Line<'static>> {
        let theme = self.scene.theme;
        let mixes = self.sides.each_ref().map(|side| activity_mix(&side.process, role));
        let label = pad(role.as_str(), self.label_width, false);
        let mut line = Line::from(Span::styled(label, theme.tone(Tone::Role(role))));
        for (mix, side) in mixes.iter().zip(&self.sides) {
            let time = self.scene.period.time(side.figures.cpu[role as usize]);
            line.extend([pad(&time, FIGURE_WIDTH, true).into(), blank(1)]);
            line.extend(stacked_bar(
                theme,
                mix,
                self.side_width - FIGURE_WIDTH - 2,
                Tone::Activity,
            ));
            line.push_span(blank(1));
        }
        mixes.iter().any(|mix| !mix.is_empty()).then_some(line)
    }

    fn open_section(&self, lines: &mut Lines, title: &str, table: &str, has_rows: bool) {
        let reason = self.scene.period.snapshot.unavailable.get(table);
        if has_rows || reason.is_some() {
            self.section(lines, title);
        }
        lines.extend(reason.map(|reason| format!("unavailable: {reason}").into()));
    }

    /// With bars on one scale.
    fn extend(&self, lines: &mut Lines, rows: Vec<Row>) {
        let largest = rows.iter().map(Row::largest).fold(0.0, f64::max);
        lines.extend(rows.iter().map(|row| self.line(row, largest)));
    }

    fn breakdown(
        &self,
        lines: &mut Lines,
        title: &str,
        table: &str,
        rows_of: fn(&Process) -> Vec<(String, u64)>,
    ) {
        let mut rows = BTreeMap::<String, [u64; 2]>::new();
        for (index, side) in self.sides.iter().enumerate() {
            for (label, count) in rows_of(&side.process).into_iter().filter(|row| row.1 > 0) {
                rows.entry(label).or_default()[index] = count;
            }
        }
        let mut rows = Vec::from_iter(rows);
        rows.sort_by_key(|row| Reverse(total(row.1)));
        self.open_section(lines, title, table, !rows.is_empty());
        let rows = rows.iter().take(ROWS_PER_TABLE);
        self.extend(
            lines,
            rows.map(|row| self.cost(&row.0, table, row.1.map(Some), Kind::Count)).collect(),
        );
    }

    fn delays(&self, lines: &mut Lines) {
        let row = |&stage: &Stage| {
            let rows = self.sides.each_ref().map(|side| delays::at(&side.process, stage));
            let means = rows.map(|row| row?.time.mean());
            let text = |mean: Option<Nanos>| {
                self.scene.period.mark("delays", mean.map_or("-".into(), format::duration))
            };
            let compares = rows.iter().flatten().all(|row| delays::margin(row).is_none());
            let label = format!("{stage}{}", if compares { "" } else { " (bracketed)" });
            let sizes = means.map(|mean| mean.map(|mean| mean.0 as f64));
            (means != [None; 2]).then(|| Row {
                compares,
                timed: Some(Timed::Other),
                ..Row::plain(&label, means.map(text), sizes)
            })
        };
        let rows = Vec::from_iter(Stage::ALL.iter().filter_map(row));
        self.open_section(lines, "Mean waits", "delays", !rows.is_empty());
        self.extend(lines, rows);
    }

    fn event_loop(&self, lines: &mut Lines) {
        let busiest =
            self.sides.each_ref().map(|side| side.process.waits.iter().max_by_key(|row| row.calls));
        if busiest == [None, None] {
            return;
        }
        self.section(lines, "Event loop");
        let mut row = |label, size: fn(&Waits) -> Option<f64>, show: fn(f64) -> String, timed| {
            let sizes = busiest.map(|waits| waits.and_then(size));
            let text =
                |size: Option<f64>| self.scene.period.mark("waits", size.map_or("-".into(), show));
            let row = Row { timed, ..Row::plain(label, sizes.map(text), sizes) };
            lines.push(self.line(&row, row.largest()));
        };
        fn mean(sum: u64, calls: u64) -> Option<f64> {
            (calls > 0).then(|| share(sum, calls))
        }
        row(
            "requests per submit",
            |waits| mean(waits.submitted, waits.submitting),
            format::short,
            None,
        );
        row("events per wait", |waits| mean(waits.events, waits.waiting), format::short, None);
        row("empty waits", |waits| mean(waits.empty, waits.waiting), format::percent, None);
        row(
            "longest stall",
            |waits| waits.stalls.max().map(|max| max.0 as f64),
            format::nanoseconds,
            Some(Timed::Other),
        );
    }

    fn section(&self, lines: &mut Lines, title: &str) {
        lines.push(rule(self.scene.theme, title, self.scene.width));
    }

    fn amount(&self, amount: Option<u64>, kind: Kind) -> String {
        let text = match (amount, kind) {
            (None, _) => UNAVAILABLE.into(),
            (Some(nanos), Kind::Time) => self.scene.period.time(Nanos(nanos)),
            (Some(count), Kind::Count) => self.scene.period.count(count),
        };
        amount
            .filter(|_| text.chars().count() > FIGURE_WIDTH)
            .map_or(text, |n| format::short(n as f64))
    }

    /// An amount, and what that is per operation. Only the latter is compared.
    fn cost(&self, label: &str, table: &str, amounts: Amounts, kind: Kind) -> Row {
        let show = match kind {
            Kind::Count => format::short,
            Kind::Time => format::nanoseconds,
        };
        let each = [0, 1].map(|side| self.sides[side].figures.operations.each(amounts[side]));
        let texts = [0, 1].map(|side| {
            let each =
                self.scene.period.per_operation(&self.sides[side].figures, amounts[side], show);
            [self.scene.period.mark(table, self.amount(amounts[side], kind)), each]
        });
        let compares = self.compares();
        let sizes = if compares { each } else { amounts.map(|n| n.map(|n| n as f64)) };
        let (label, tone) = (label.into(), Tone::Plain);
        let timed = matches!(kind, Kind::Time).then_some(Timed::Other);
        Row { label, tone, texts, sizes, per_operation: compares, compares, timed }
    }

    /// A size of `largest` fills its bar.
    fn line(&self, row: &Row, largest: f64) -> Line<'static> {
        let Row { ref label, tone, ref texts, sizes, per_operation, compares, timed } = *row;
        let theme = self.scene.theme;
        let mut line =
            Line::from(Span::styled(pad(label, self.label_width, false), theme.tone(tone)));
        for ((texts, size), colour) in texts.iter().zip(sizes).zip([Color::Blue, Color::Cyan]) {
            for (text, compared) in texts.iter().zip([!per_operation, per_operation]) {
                let style = match &**text {
                    "0" | "0%" | "-" => Style::new().dim(),
                    _ if compared => Style::new().bold(),
                    _ => Style::new(),
                };
                line.push_span(Span::styled(pad(text, FIGURE_WIDTH, true), style));
            }
            let room = self.side_width - 2 * FIGURE_WIDTH;
            let filled = bar(theme, size.unwrap_or(0.0) / largest, room.saturating_sub(3));
            line.push_span(blank(1));
            line.push_span(Span::styled(pad(&filled, room - 1, false), theme.ink(colour)));
        }
        if let Some(change) = Change::between(sizes[0], sizes[1]).filter(|_| compares) {
            let right = &self.explanation.runs[1].name;
            let is_told = timed.is_none_or(|what| self.explanation.tells(right, what, change));
            let style = match change.direction() {
                _ if !is_told => Style::new().dim(),
                Direction::Lower if per_operation => theme.ink(Color::Green),
                Direction::Higher if per_operation => theme.ink(Color::Red),
                _ => Style::new(),
            };
            let change = self.explanation.worded(right, timed, change);
            line.push_span(Span::styled(format!("{change:>CHANGE_WIDTH$}"), style));
        }
        line
    }
}
