//! Puts one frame together: the top line, the page, the status line and the keys.

use ratatui::buffer::Buffer;
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};

use super::charts::blank;
use super::compare::Pair;
use super::history::{History, end_of};
use super::panels::Lines;
use super::player::Player;
use super::scene::Scene;
use super::state::{Overlay, Page, State};
use super::subject::Fold;
use super::theme::Theme;
use super::{detail, help, list, notices};
use crate::format::{counted, duration, exact, percent, short, timestamp};
use crate::measures::share;
use crate::render::cells::clip;
use crate::render::grid::{Scale, Tone};
use crate::snapshot::{Budget, Nanos, Severity, Snapshot};

pub struct Screen<'a> {
    pub title: &'a str,
    pub theme: Theme,
    pub history: &'a History,
    pub paused: bool,
    pub player: Option<&'a Player>,
}

impl Screen<'_> {
    pub fn draw(&self, state: &mut State, buffer: &mut Buffer) {
        let area = buffer.area;
        let scene = Scene::new(self.history, state.scale, self.theme, area.width.into());
        let mut lines = vec![self.top_line(&scene)];
        lines.extend(self.player.map(|player| transport_line(&scene, player)));
        let height = usize::from(area.height).saturating_sub(lines.len() + 2);
        let (mut page, position) = self.page(&scene, state, height);
        page.resize(height, Line::default());
        lines.extend(page);
        lines.push(ends(status_line(&scene), position.dim().into(), scene.width));
        lines.push(self.key_line(&scene, state));
        for (line, y) in lines.iter().zip(area.top()..area.bottom()) {
            buffer.set_line(area.left(), y, line, area.width);
        }
        if !self.theme.unicode {
            for cell in buffer.content.iter_mut().filter(|cell| !cell.symbol().is_ascii()) {
                cell.set_char(if cell.symbol() == "µ" { 'u' } else { '?' });
            }
        }
    }

    /// The page's lines, and where in it the screen is.
    fn page(&self, scene: &Scene, state: &mut State, height: usize) -> (Lines, String) {
        let note = |text: &'static str| (Lines::new(), vec![Line::default(), text.dim().into()]);
        let gone = " This is not part of the period. Esc goes to the list.";
        let (mut lines, mut content) = match (state.overlay, state.page) {
            (Some(Overlay::Help), _) => (Lines::new(), help::page(scene, self.player.is_some())),
            _ if self.history.ticks == 0 => note(" Waiting for the first interval..."),
            (Some(Overlay::Findings), _) => (Lines::new(), notices::page(scene)),
            (None, Page::List) => {
                let lines = list::lines(scene, state, height);
                return (lines, list_position(state));
            }
            (None, Page::Detail(subject)) => scene.show(subject).map_or(note(gone), |shown| {
                let header = detail::header(scene, &shown, state.tab, height);
                let room = height.saturating_sub(header.len());
                (header, detail::content(scene, &shown, state.tab, room))
            }),
            (None, Page::Compare(a, b)) => {
                scene.show(a).zip(scene.show(b)).map_or(note(gone), |sides| {
                    let pair = Pair::new(scene, sides.into());
                    (pair.header(height), pair.content())
                })
            }
        };
        content.truncate(content.iter().rposition(|line| line.width() > 0).map_or(0, |at| at + 1));
        let room = height.saturating_sub(lines.len());
        state.page_height = room.max(1);
        state.scroll = state.scroll.min(content.len().saturating_sub(room));
        let position = match content.len().saturating_sub(state.scroll + room) as u64 {
            0 => String::new(),
            below => format!("{} below ", counted(below, "line", "lines")),
        };
        lines.extend(content.into_iter().skip(state.scroll).take(room));
        (lines, position)
    }

    fn top_line(&self, scene: &Scene) -> Line<'static> {
        let (theme, snapshot) = (self.theme, scene.period.snapshot);
        let mut right = Line::default();
        if self.paused {
            right.extend([Span::styled(" PAUSED ", theme.banner(Color::Yellow)), blank(1)]);
        }
        if self.history.ticks > 0 {
            let scale = if scene.period.scale == Scale::Rates { "rates over" } else { "totals of" };
            let time = timestamp(end_of(snapshot));
            // Live, the date is today's.
            let time = if self.player.is_some() { &time } else { &time[time.len() - 8..] };
            right.push_span(format!("{scale} {}  ", duration(snapshot.seconds)).bold());
            right.push_span(format!("{time} UTC ").dim());
        }
        let name = Span::styled(" uringtop ", theme.banner(Color::Cyan));
        let room = scene.width.saturating_sub(name.width() + right.width() + 1);
        let mut left = Line::from(vec![name, clip(&format!(" {}", self.title), room).into()]);
        let cpus = counted(snapshot.host.cpus.into(), "CPU", "CPUs");
        let host = format!("  Linux {}, {cpus}", snapshot.host.kernel);
        if snapshot.host.cpus > 0 && left.width() + host.len() + right.width() < scene.width {
            left.push_span(host.dim());
        }
        ends(left, right, scene.width)
    }

    fn key_line(&self, scene: &Scene, state: &State) -> Line<'static> {
        let banner = self.theme.banner(Color::Cyan);
        if state.editing_filter {
            let typed = format!(" {}_", state.filter).bold();
            let hint = "  Enter keeps it, Esc clears it".dim();
            return Line::from(vec![Span::styled(" Filter ", banner), typed, hint]);
        }
        let mut keys = match (state.overlay, state.page) {
            (None, Page::List) => {
                let fold = ("b", "Fold");
                vec![("Enter", "Open"), ("m", "Mark"), fold, ("/", "Filter"), ("<>", "Sort")]
            }
            (None, Page::Detail(subject)) => {
                let is_total = scene.show(subject).is_some_and(|shown| shown.is_total());
                let unfold = is_total.then_some(("Enter", "Unfold"));
                [("Esc", "List"), ("Tab", "Next")].into_iter().chain(unfold).collect()
            }
            (None, Page::Compare(..)) => vec![("Esc", "List")],
            (Some(_), _) => vec![("Esc", "Back")],
        };
        let budget = self.history.latest.budget.filter(|_| self.player.is_none());
        keys.extend(budget.map(|it| ("e", if it.percent.is_some() { "Exact" } else { "Budget" })));
        keys.push(("a", if state.scale == Scale::Rates { "Totals" } else { "Rates" }));
        keys.push(("Space", if self.paused { "Resume" } else { "Pause" }));
        if self.player.is_some() {
            keys.extend([(",.", "Step"), ("[]", "Seek"), ("-+", "Speed")]);
        }
        keys.push(("f", "Findings"));
        if (state.overlay, state.page) == (None, Page::List) {
            keys.extend([("x", "Unfold"), ("t", "Tree")]);
        }
        let hint = |(key, action): (&'static str, &'static str)| {
            [Span::styled(key, self.theme.accent().bold()), format!(" {action}  ").into()]
        };
        let last = Line::from_iter([("?", "Help"), ("q", "Quit")].into_iter().flat_map(hint));
        let mut line = Line::from(" ");
        for key in keys {
            if line.width() + key.0.len() + key.1.len() + 1 + last.width() <= scene.width {
                line.extend(hint(key));
            }
        }
        line.extend(last);
        line
    }
}

/// `right` at the far edge, if there is room for it.
fn ends(mut left: Line<'static>, right: Line<'static>, width: usize) -> Line<'static> {
    if let Some(gap) = width.checked_sub(left.width() + right.width()) {
        left.push_span(blank(gap));
        left.extend(right);
    }
    left
}

fn list_position(state: &State) -> String {
    let filter = match &*state.filter {
        "" => String::new(),
        filter => format!(" match \"{filter}\""),
    };
    let rows = state.rows.iter().filter(|row| row.fold() == state.fold).count() as u64;
    let several = if state.fold == Fold::Process { "es" } else { "s" };
    let name = state.fold.to_string();
    format!("{}{filter} ", counted(rows, &name, &(name.clone() + several)))
}

fn transport_line(scene: &Scene, player: &Player) -> Line<'static> {
    let (theme, length) = (scene.theme, player.timeline.length);
    let elapsed =
        end_of(&scene.history.latest).saturating_sub(player.timeline.start_ns).min(length.0);
    let motion = match (player.ended, player.paused) {
        (true, _) => "ended",
        (_, true) => "paused",
        _ => "playing",
    };
    let left = format!(" {motion:<7} {:>5}x ", short(player.speed()));
    let right = format!(" {:>6} of {} ", duration(Nanos(elapsed)), duration(length));
    let room = scene.width.saturating_sub(left.len() + right.len());
    let done = (share(elapsed, length.0) * room as f64).round() as usize;
    Line::from(vec![
        left.bold(),
        Span::styled(theme.glyph("━", "=").repeat(done), theme.accent()),
        theme.glyph("─", "-").repeat(room - done).dim(),
        right.into(),
    ])
}

/// Losses are counted from the start, so that a brief one is not missed.
fn status_line(scene: &Scene) -> Line<'static> {
    let (theme, totals) = (scene.theme, &scene.history.totals);
    if scene.history.ticks == 0 {
        return Line::default();
    }
    let lost = totals.lost_total();
    let style = if lost > 0 { theme.tone(Tone::Alarm) } else { Style::new().dim() };
    let mut line = Line::from(Span::styled(format!(" lost {}", exact(lost)), style));
    if let Some((cause, 1..)) = totals.lost.iter().max_by_key(|cause| cause.1) {
        let mostly = if totals.lost[cause] < lost { "mostly " } else { "" };
        line.push_span(format!(" ({mostly}{cause})").dim());
    }
    let period = scene.period.snapshot;
    if let Some(Budget { percent: limit, .. }) = period.budget {
        let spent =
            |it: &Snapshot| it.budget.map_or(0.0, |budget| share(budget.seconds.0, it.seconds.0));
        let cost = percent(scene.history.lately(spent));
        let limit = limit.map_or(", no budget".into(), |limit| format!(" of {limit}%"));
        line.push_span(format!("  probes {cost}{limit}").dim());
    }
    if let Some(mut coverage) = period.coverage() {
        if period.seconds == scene.history.latest.seconds {
            coverage = scene.history.lately(|it| it.coverage().unwrap_or(1.0));
        }
        let text = match period.why_one_window() {
            Some(_) => "  ~ from the start alone (isolated CPUs)".into(),
            None => format!("  ~ from {} of the time", percent(coverage)),
        };
        line.push_span(Span::styled(text, theme.ink(Color::Yellow)));
    }
    for &severity in Severity::ALL.iter().rev() {
        let count = scene.findings.iter().filter(|found| found.0.severity == severity).count();
        if count > 0 {
            line.push_span(Span::styled(format!("  {count} {severity}"), theme.severity(severity)));
        }
    }
    let lacking = totals.unavailable.iter().filter(|(name, _)| !totals.budget_withholds(name));
    // The view of a whole host never has functions, which is no cause for alarm.
    let names = lacking.map(|(name, _)| name.as_str()).filter(|&name| name != "functions");
    let names: Vec<_> = names.collect();
    if !names.is_empty() {
        let text = format!("  unavailable: {}", names.join(" "));
        let room = scene.width.saturating_sub(line.width() + 18);
        line.push_span(Span::styled(clip(&text, room), theme.ink(Color::Yellow)));
    }
    line
}
