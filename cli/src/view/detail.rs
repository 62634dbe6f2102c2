//! One process or total, on tabs.

use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};

use super::history::find;
use super::panels::{Lines, flow, rule};
use super::scene::{Scene, Shown};
use super::state::Tab;
use super::{charts, notices, vitals};
use crate::format::counted;
use crate::render::grid::{Grid, Tone};
use crate::render::processes::{process_list, ranked};
use crate::render::tables;
use crate::snapshot::Process;

const MOST_HISTOGRAMS: usize = 8;

/// The lines that stay in place above the tab's content.
pub fn header(scene: &Scene, shown: &Shown, current: Tab, height: usize) -> Lines {
    let mut identity = vitals::identity(scene, shown, scene.width);
    let living = scene.history.totals.processes.iter().filter(|other| !other.exited).count();
    let own = shown.known.processes.iter().filter(|own| !own.exited).count();
    let others = (living - own) as u64;
    if others > 0 {
        identity.push_span(format!("  Esc lists {}", counted(others, "other", "others")).dim());
    }
    identity.push_span(format!("  cgroup {}", shown.head().cgroup).dim());
    let mut lines = vec![identity];
    lines.extend(super::replies::lines(scene, shown, Span::default()));
    if height >= 14 {
        lines.extend(vitals::trends(scene, shown, (height / 9).clamp(2, 5)));
        lines.push(vitals::costs(scene, shown));
        lines.extend(vitals::mixes(scene, shown));
    }
    if height >= 30 {
        lines.push(Line::default());
    }
    let tabs = Tab::ALL.iter().enumerate().map(|(index, &tab)| {
        let style = if tab == current { scene.theme.banner(Color::Cyan) } else { Style::new() };
        Span::styled(format!(" {} {tab:?} ", index + 1), style)
    });
    lines.push(tabs.collect());
    lines
}

pub fn content(scene: &Scene, shown: &Shown, tab: Tab, height: usize) -> Lines {
    use tables::*;
    let process = &*shown.process;
    let panels = |layouts: &[Layout], limit| {
        let grids: Vec<_> = layouts.iter().map(|layout| layout(scene.period, process)).collect();
        flow(scene, &grids, limit)
    };
    let lines = match tab {
        Tab::Overview => {
            let rows = Some((height / 5).clamp(3, 10));
            let mut lines = notices::headlines(scene, shown);
            lines.extend(vitals::memory(scene, shown));
            lines.extend(panels(&[throttling, pools, completions, syscalls], rows));
            if shown.is_total() {
                lines.extend(flow(scene, &[busiest_processes(scene, shown)], rows));
            }
            lines.extend(panels(
                &[switches, wakeups, waits, delays, activities, cpu, rings, punts],
                rows,
            ));
            if height < 24 {
                lines.retain(|line| line.width() > 0);
            }
            lines
        }
        Tab::Scheduler => {
            panels(&[switches, wakeups, cpu, activities, outside, faults, polling], None)
        }
        Tab::Requests => [
            panels(&[completions], None),
            latencies(scene, process),
            panels(&[requests, punts, errors, hazards, pending, disk, refusals, barred], None),
            panels(&[files], None),
            panels(&[rings], None),
        ]
        .concat(),
        Tab::Threads => panels(&[pools, threads], None),
        Tab::Syscalls => [
            panels(&[waits], None),
            wait_times(scene, process),
            panels(&[syscalls, failures], None),
        ]
        .concat(),
        Tab::Findings => notices::explained(scene, Some(shown)),
        Tab::Delays => [
            panels(&[replies], None),
            reply_times(scene, process),
            panels(&[delays, backlog, sockets, connections, connection_memory], None),
            delay_times(scene, process),
        ]
        .concat(),
        Tab::Rings => {
            [panels(&[rings, buffer_rings], None), panels(&[checklist, usage], None)].concat()
        }
    };
    if lines.is_empty() {
        vec!["Nothing happened here in this period.".dim().into()]
    } else {
        lines
    }
}

fn busiest_processes(scene: &Scene, total: &Shown) -> Grid {
    let known = total.known.processes.iter();
    let active = known.filter_map(|known| find(scene.period.snapshot, known.identity()));
    process_list(scene.period, &ranked(scene.period, active.map(|process| (process, 1))))
}

fn latencies(scene: &Scene, process: &Process) -> Lines {
    let mut rows: Vec<_> = process.completions.iter().filter(|row| row.latency.timed > 0).collect();
    rows.sort_by_key(|row| std::cmp::Reverse(row.count));
    rows.truncate(MOST_HISTOGRAMS);
    rows.sort_by_key(|row| (&row.op, row.path));
    let series = rows.iter().map(|row| {
        (format!("{} {}", row.op, row.path), scene.theme.tone(Tone::Path(row.path)), &row.latency)
    });
    titled(scene, "Latency", charts::histograms(scene.theme, &Vec::from_iter(series), scene.width))
}

fn wait_times(scene: &Scene, process: &Process) -> Lines {
    let series = process.waits.iter().flat_map(|row| {
        let inside = (format!("in {}", row.call), scene.theme.accent(), &row.time);
        [inside, ("stalls".into(), scene.theme.ink(Color::Yellow), &row.stalls)]
    });
    let series: Vec<_> = series.filter(|series| series.2.count() > 0).collect();
    titled(scene, "Waits", charts::histograms(scene.theme, &series, scene.width))
}

fn reply_times(scene: &Scene, process: &Process) -> Lines {
    let rows = process.replies.iter().filter(|row| row.time.count() > 0).take(MOST_HISTOGRAMS);
    let series = rows.map(|row| (format!("port {}", row.port), scene.theme.accent(), &row.time));
    let chart = charts::histograms(scene.theme, &Vec::from_iter(series), scene.width);
    titled(scene, "Time to reply", chart)
}

fn delay_times(scene: &Scene, process: &Process) -> Lines {
    let rows = process.delays.iter().filter(|row| row.time.count() > 0);
    let series = rows.map(|row| (row.stage.to_string(), scene.theme.accent(), &row.time));
    titled(scene, "By stage", charts::histograms(scene.theme, &Vec::from_iter(series), scene.width))
}

fn titled(scene: &Scene, title: &str, chart: Lines) -> Lines {
    if chart.is_empty() {
        return chart;
    }
    [vec![rule(scene.theme, title, scene.width)], chart, vec![Line::default()]].concat()
}
