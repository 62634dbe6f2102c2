//! The process list, above a glance at the selected row.

use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};
use rustc_hash::FxHashMap;

use super::charts::{blank, path_bar};
use super::columns::{COLUMNS, Column, Content};
use super::panels::{Lines, rule};
use super::scene::{Scene, Shown};
use super::state::{State, Tab};
use super::subject::Fold;
use super::{detail, notices, replies, vitals};
use crate::render::cells::pad;
use crate::render::grid::Tone;
use crate::snapshot::{Process, Severity};

/// Below this height the list keeps every line for itself.
const HEIGHT_FOR_GLANCE: usize = 16;

struct Row<'a> {
    shown: Shown<'a>,
    depth: usize,
}

pub fn lines(scene: &Scene, state: &mut State, height: usize) -> Lines {
    let rows = arrange(scene, state);
    state.rows = rows.iter().map(|row| row.shown.subject).collect();
    let cursor = state.cursor();
    let subjects = rows.iter().filter(|row| row.depth == 0 || state.tree).map(|row| &row.shown);
    let mut lines = replies::busiest(scene, subjects, height / 5);
    let (above, height) = (lines.len(), height - lines.len());
    let glance_height = match height {
        ..HEIGHT_FOR_GLANCE => 0,
        _ if rows.len() < height / 4 => height - height / 4 - 1,
        _ => (height / 3).clamp(8, 11),
    };
    let room = height.saturating_sub(glance_height + 1).max(1);
    state.page_height = room;
    state.scroll = state.scroll.min(rows.len().saturating_sub(room));
    state.scroll = state.scroll.clamp((cursor + 1).saturating_sub(room), cursor);

    let widths = layout(scene, state, &rows);
    lines.push(heading(scene, state, &widths));
    for (index, row) in rows.iter().enumerate().skip(state.scroll).take(room) {
        let mut line = row_line(scene, state, &widths, row);
        if index == cursor {
            line.push_span(blank(scene.width.saturating_sub(line.width())));
            let paths = line.spans.iter_mut().filter(|span| !span.content.starts_with('■'));
            paths.for_each(|span| span.style = scene.theme.banner(Color::Cyan));
        }
        lines.push(line);
    }
    match rows.get(cursor) {
        None if state.filter.is_empty() => {
            lines.push(" No process has been seen yet.".dim().into())
        }
        None => lines.push(" No process matches the filter. Esc clears it.".dim().into()),
        Some(row) if glance_height > 0 => {
            lines.resize(above + room + 1, Line::default());
            lines.extend(glance(scene, &row.shown, glance_height));
        }
        Some(_) => {}
    }
    lines
}

fn arrange<'a>(scene: &Scene<'a>, state: &State) -> Vec<Row<'a>> {
    let filter = state.filter.to_lowercase();
    let matches = |known: &&Process| {
        let texts = [&known.comm, &known.cgroup, known.model.as_str()];
        known.pid.to_string() == filter
            || texts.iter().any(|text| text.to_lowercase().contains(&filter))
    };
    let sorted = |mut shown: Vec<Shown<'a>>| {
        shown.retain(|shown| filter.is_empty() || shown.known.processes.iter().any(matches));
        shown.sort_by(|a, b| COLUMNS[state.sort].compare(a, b));
        if state.reversed {
            shown.reverse();
        }
        shown
    };
    let subjects = sorted(scene.everyone(state.fold).collect());
    if state.tree && state.fold == Fold::Process {
        return as_tree(subjects);
    }
    // Under a lone total there is nothing to tell apart.
    let depth = usize::from(subjects.len() > 1);
    let mut rows = Vec::new();
    for shown in subjects {
        let is_unfolded = shown.is_total() && state.is_unfolded(shown.subject);
        let parts = if is_unfolded { sorted(scene.processes_of(&shown)) } else { Vec::new() };
        rows.push(Row { shown, depth: 0 });
        rows.extend(parts.into_iter().map(|shown| Row { shown, depth }));
    }
    rows
}

/// Children under their parent, and otherwise in the given order.
fn as_tree(processes: Vec<Shown>) -> Vec<Row> {
    let by_pid: FxHashMap<u32, usize> =
        processes.iter().map(|one| one.head().pid).zip(0..).collect();
    let mut children = vec![Vec::new(); processes.len()];
    let mut roots = Vec::new();
    for (index, process) in processes.iter().enumerate() {
        match by_pid.get(&process.head().ppid) {
            Some(&parent) => children[parent].push(index),
            None => roots.push(index),
        }
    }
    let mut unplaced: Vec<_> = processes.into_iter().map(Some).collect();
    let mut rows = Vec::new();
    // Reused PIDs can make a cycle, which no root leads to.
    for root in roots.into_iter().chain(0..unplaced.len()) {
        let mut stack = vec![(root, 0)];
        while let Some((index, depth)) = stack.pop() {
            if let Some(shown) = unplaced[index].take() {
                rows.push(Row { shown, depth });
                stack.extend(children[index].iter().rev().map(|&child| (child, depth + 1)));
            }
        }
    }
    rows
}

/// The columns that fit, and the one that sorts. Spare room goes to the names, then the paths.
fn layout(scene: &Scene, state: &State, rows: &[Row]) -> Vec<(usize, usize)> {
    let has_estimates = !scene.period.snapshot.estimated.is_empty();
    let natural = |column: &Column| match column.content {
        Content::Pid => {
            rows.iter().map(|row| column.text(scene.period, &row.shown).len()).fold(5, usize::max)
        }
        Content::Count(_, [_, ..]) | Content::PerOperation(..) if has_estimates => {
            column.width + usize::from(column.width < 6 || column.from_width > 100)
        }
        _ => column.width,
    };
    let fits = |(index, column): &(usize, &Column)| {
        column.from_width <= scene.width || *index == state.sort
    };
    let shown = COLUMNS.iter().enumerate().filter(fits);
    let mut widths: Vec<_> = shown.map(|(index, column)| (index, natural(column))).collect();
    let used = widths.iter().map(|column| column.1 + 1).sum::<usize>();
    let mut spare = scene.width as isize - used as isize;
    let padding = isize::from(spare >= 22);
    for (index, width) in &mut widths {
        let extra = match COLUMNS[*index].content {
            Content::Command if spare < 0 => spare.max(-5),
            Content::Command => {
                spare.min(6).max((spare - 24).min(if state.tree { 26 } else { 10 }))
            }
            Content::Paths => spare.clamp(0, 25),
            _ => padding,
        };
        (*width, spare) = (width.saturating_add_signed(extra), spare - extra);
    }
    widths
}

fn heading(scene: &Scene, state: &State, widths: &[(usize, usize)]) -> Line<'static> {
    let plain = scene.theme.banner(Color::Green);
    let sorted = if scene.theme.colour { scene.theme.banner(Color::Cyan) } else { Style::new() };
    let mut line = Line::default();
    for &(index, width) in widths {
        let column = &COLUMNS[index];
        let text = pad(&column.heading(scene.period), width, column.is_number());
        line.push_span(Span::styled(" ", plain));
        line.push_span(Span::styled(
            text,
            if index == state.sort { sorted.underlined() } else { plain },
        ));
    }
    line.push_span(blank(scene.width.saturating_sub(line.width())).style(plain));
    line
}

fn row_line(scene: &Scene, state: &State, widths: &[(usize, usize)], row: &Row) -> Line<'static> {
    let (theme, shown) = (scene.theme, &row.shown);
    let worst = scene.findings_of(shown).next().map(|found| found.0.severity);
    let mut line = Line::default();
    for &(index, width) in widths {
        let column = &COLUMNS[index];
        // The gaps before the PID and the name hold the mark and the sign of a finding.
        line.push_span(match (column.content, worst) {
            (Content::Pid, _) if state.marked.contains(&shown.subject) => "*".bold(),
            (Content::Pid, _) if shown.is_total() && !state.is_unfolded(shown.subject) => "+".dim(),
            (Content::Command, Some(severity @ (Severity::Warn | Severity::Critical))) => {
                Span::styled("!", theme.severity(severity))
            }
            _ => " ".into(),
        });
        let mut text = column.text(scene.period, &row.shown);
        let style = match column.content {
            Content::Paths if text.is_empty() => {
                line.extend(path_bar(theme, &row.shown.figures.path_mix(), width));
                continue;
            }
            _ if shown.has_exited() => Style::new().dim(),
            Content::Pid if shown.is_total() => Style::new().bold(),
            Content::Command => worst.map_or(Style::new(), |severity| match severity {
                Severity::Info => Style::new(),
                _ => theme.severity(severity),
            }),
            Content::Model => theme.model(shown.model),
            _ if matches!(&*text, "0" | "~0" | "-") => Style::new().dim(),
            Content::Cpu(Some(role)) => theme.tone(Tone::Role(role)),
            _ => Style::new(),
        };
        if matches!(column.content, Content::Command) && row.depth > 0 {
            let indent = " ".repeat((row.depth - 1).min(width / 3));
            text = format!("{indent}{}{text}", theme.glyph("└", "`"));
        }
        line.push_span(Span::styled(pad(&text, width, column.is_number()), style));
    }
    line
}

fn glance(scene: &Scene, shown: &Shown, height: usize) -> Lines {
    let mut title = vitals::identity(scene, shown, scene.width);
    title.extend(rule(scene.theme, "", scene.width.saturating_sub(title.width())));
    let mut lines = vec![title];
    lines.extend(vitals::trends(scene, shown, (height / 3 + 1).min(5)));
    lines.push(vitals::costs(scene, shown));
    lines.extend(vitals::mixes(scene, shown));
    match height.saturating_sub(lines.len()) {
        ..8 => lines.extend(notices::headlines(scene, shown)),
        room => lines.extend(detail::content(scene, shown, Tab::Overview, room)),
    }
    lines
}
