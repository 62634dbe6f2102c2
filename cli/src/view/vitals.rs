//! The few lines that sum up one subject: who it is, its recent past, and where its time goes.

use std::fmt::Display;

use ratatui::style::{Color, Stylize};
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::charts::{columns, stacked_bar};
use super::history::{Series, TRAIL_LENGTH};
use super::panels::{Lines, beside};
use super::scene::{Scene, Shown};
use super::subject::Subject;
use crate::format::{self, UNAVAILABLE};
use crate::measures::{Unit, activity_mix, share, total};
use crate::render::cells::{clip, pad};
use crate::render::grid::Tone;
use crate::snapshot::{Faults, Nanos, Role};

/// The name gives way if `width` is short.
pub fn identity(scene: &Scene, shown: &Shown, width: usize) -> Line<'static> {
    let pid = match shown.subject {
        Subject::Cgroup(_) => " ".into(),
        _ => format!(" {} ", shown.head().pid),
    };
    let mut line = Line::from(pid);
    line.push_span(Span::styled(shown.model.as_str(), scene.theme.model(shown.model)));
    if shown.has_exited() {
        line.push_span(Span::styled(" exited", scene.theme.tone(Tone::Alarm)));
    }
    let size = format!(", {}", format::counted(shown.size, "process", "processes"));
    if shown.is_total() && line.width() + size.len() + shown.name().len().min(8) <= width {
        line.push_span(size);
    }
    line.spans.insert(0, clip(shown.name(), width.saturating_sub(line.width()).min(24)).bold());
    line
}

/// A chart of the last minutes under its current value, `height` rows in all.
pub fn trend(scene: &Scene, shown: &Shown, series: Series, width: usize, height: usize) -> Lines {
    let (period, figures) = (scene.period, &shown.figures);
    let count = |count: Option<u64>| count.map_or(UNAVAILABLE.into(), |count| period.count(count));
    let (name, value, colour) = match series {
        Series::Operations => (period.heading("ops"), period.operations(figures), Color::Cyan),
        Series::Cpu => ("CPU".into(), period.time(figures.cpu_total()), Color::Green),
        Series::Syscalls => (
            period.heading("syscalls"),
            period.mark("syscalls", count(figures.syscalls)),
            Color::Blue,
        ),
        Series::Switches => (period.heading("switches"), count(figures.switches), Color::Magenta),
    };
    let points = width.max(1) as u64;
    let step = scene.history.ticks.div_ceil(points).min(TRAIL_LENGTH / points).max(1);
    let values = scene.history.trail(&shown.known.processes, series, points, step);
    let rows = columns(scene.theme, &values, height.saturating_sub(1)).into_iter();
    let rows =
        rows.map(|row| Span::styled(pad(&row, width, false), scene.theme.ink(colour)).into());
    let room = width.saturating_sub(value.width());
    let mut name = clip(&format!(" {name}"), room);
    let span = format!("  {}", span(scene, (points * step).min(scene.history.ticks)));
    if series == Series::Cpu && name.len() + span.width() <= room {
        name += &pad(&span, room - name.len(), true);
    }
    [Line::from(vec![value.bold(), name.dim()])].into_iter().chain(rows).collect()
}

/// How far back that many intervals reach.
fn span(scene: &Scene, intervals: u64) -> String {
    let each = scene.history.totals.seconds.seconds() / scene.history.totalled.max(1) as f64;
    match each * intervals as f64 {
        seconds @ ..119.5 => format!("last {seconds:.0}s"),
        seconds => format!("last {:.0}m", seconds / 60.0),
    }
}

/// All four trends in a row.
pub fn trends(scene: &Scene, shown: &Shown, height: usize) -> Lines {
    let all = [Series::Operations, Series::Cpu, Series::Syscalls, Series::Switches];
    let pitch = (scene.width + 2) / all.len();
    all.into_iter().enumerate().fold(Lines::new(), |left, (index, series)| {
        beside(left, trend(scene, shown, series, pitch.saturating_sub(2), height), index * pitch)
    })
}

/// What one operation costs, and which threads use the CPU.
pub fn costs(scene: &Scene, shown: &Shown) -> Line<'static> {
    let figures = &shown.figures;
    let mut line = Line::default();
    for role in Role::ALL.iter().copied().filter(|&role| figures.cpu[role as usize].0 > 0) {
        line.push_span(Span::styled(role.as_str(), scene.theme.tone(Tone::Role(role))));
        line.push_span(format!(" {}  ", scene.period.time(figures.cpu[role as usize])));
    }
    let each = [
        (figures.operations.each(figures.own_cpu).map(format::nanoseconds), " CPU  "),
        (figures.operations.each(figures.syscalls).map(format::short), " sys  "),
        (figures.operations.each(figures.switches).map(format::short), " csw"),
    ];
    if each[0].0.is_some() {
        let unit = if figures.operations.unit == Unit::Request { "request" } else { "op" };
        line.push_span(format!("per {unit}: ").dim());
    }
    let caveat = figures.operations.caveat.filter(|_| each[0].0.is_none());
    line.extend(caveat.map(|caveat| caveat.dim()));
    for (value, unit) in each {
        line.extend(
            value
                .into_iter()
                .flat_map(|value| [scene.period.mark_operations(value).into(), unit.dim()]),
        );
    }
    line
}

/// A stacked bar with its legend for each role's activities, and for the completions' paths.
pub fn mixes(scene: &Scene, shown: &Shown) -> Lines {
    let bar_width = ((scene.width + 2) / 4).saturating_sub(2);
    let activities = Role::ALL.iter().filter_map(|&role| {
        let mix = activity_mix(&shown.process, role);
        let title = Span::styled(format!("  {role}:"), scene.theme.tone(Tone::Role(role)));
        with_legend(scene, &mix, Tone::Activity, bar_width, title)
    });
    let paths = shown.figures.path_mix();
    let is_estimate = scene.period.snapshot.estimated.contains_key("completions");
    let title = if is_estimate { "  ~CQEs:" } else { "  CQEs:" };
    activities.chain(with_legend(scene, &paths, Tone::Path, bar_width, title.dim())).collect()
}

/// None for an empty mix. The legend has as many of the largest parts as fit.
fn with_legend<K: Copy + Ord + Display>(
    scene: &Scene,
    mix: &[(K, u64)],
    tone: fn(K) -> Tone,
    bar_width: usize,
    title: Span<'static>,
) -> Option<Line<'static>> {
    let all = total(mix.iter().map(|part| part.1));
    let mut line = Line::from(stacked_bar(scene.theme, mix, bar_width, tone));
    line.push_span(title);
    for &(key, amount) in mix {
        let name = Span::styled(format!(" {key}"), scene.theme.tone(tone(key)));
        let share = format!(" {} ", format::percent(share(amount, all)));
        if line.width() + name.width() + share.len() > scene.width + 1 {
            break;
        }
        line.extend([name, share.into()]);
    }
    (all > 0).then_some(line)
}

/// Whether it forks, and what its page faults cost. None for a period without figures.
pub fn memory(scene: &Scene, shown: &Shown) -> Option<Line<'static>> {
    let (period, process) = (scene.period, &shown.process);
    let measured = |name: &str, text: String| {
        if period.snapshot.has(name) { text } else { UNAVAILABLE.into() }
    };
    let forks = total(process.cpu.iter().map(|row| row.forks));
    let faults = shown.figures.faults.unwrap_or(0);
    let children = shown.known.processes[1..].iter();
    let children =
        children.filter(|one| !one.exited && one.ppid == shown.head().pid).count() as u64;
    let time = |of: fn(&Faults) -> Nanos| period.time(process.faults.iter().map(of).sum());
    let figures = [
        (period.heading("forks"), measured("cpu.forks", period.count(forks))),
        ("children".into(), format::exact(children)),
        (period.heading("page faults"), period.count(faults)),
        ("their CPU".into(), measured("faults.seconds", time(|row| row.seconds))),
        ("copy-on-write".into(), measured("faults.cow_seconds", time(|row| row.cow_seconds))),
    ];
    let spans = figures.map(|(name, value)| [name.dim(), format!(" {value}  ").into()]);
    (!process.cpu.is_empty()).then(|| spans.into_iter().flatten().collect())
}
