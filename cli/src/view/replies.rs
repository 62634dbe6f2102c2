//! What a service's clients see: its requests a second, their latency, and why the slow are slow.

use std::cmp::Reverse;

use ratatui::style::Stylize;
use ratatui::text::{Line, Span};

use super::panels::Lines;
use super::scene::{Scene, Shown};
use crate::measures::replies::{QUANTILES, latency, served};
use crate::measures::{slow, total};
use crate::render;
use crate::render::cells::{clip, pad};

const NAME_WIDTH: usize = 15;

/// In all intervals, so that an idle second neither takes a line away nor changes their order.
fn replies_so_far(shown: &Shown) -> u64 {
    total(shown.known.processes.iter().flat_map(|one| one.replies.iter()).map(|row| row.count))
}

/// None for a subject that has never replied.
pub fn line(scene: &Scene, shown: &Shown) -> Option<Line<'static>> {
    let (period, replies) = (scene.period, served(&shown.process));
    let figure = |text: String| pad(&period.mark("replies", text), 7, true).bold();
    let mut line = Line::from(vec![
        figure(period.count(replies.count)),
        format!(" {}", period.heading("requests")).dim(),
    ]);
    for (name, quantile) in ["  p50 ", "  p99 "].into_iter().zip(QUANTILES) {
        let time = render::replies::latency(latency(&replies, quantile));
        line.extend([name.dim(), figure(if replies.count == 0 { "-".into() } else { time })]);
    }
    if let Some(main) = slow::causes(&shown.process).first() {
        line.extend(["  slowest 1%: ".dim(), main.to_string().into()]);
    }
    (replies_so_far(shown) > 0).then_some(line)
}

/// A line for each of the `most` subjects that have replied most.
pub fn busiest<'a>(scene: &Scene, all: impl Iterator<Item = &'a Shown<'a>>, most: usize) -> Lines {
    let mut serving = Vec::from_iter(all.filter(|shown| replies_so_far(shown) > 0));
    serving.sort_by_cached_key(|shown| Reverse(replies_so_far(shown)));
    let named = |shown: &&Shown| {
        let mut line = line(scene, shown)?;
        let name = pad(&clip(shown.name(), NAME_WIDTH), NAME_WIDTH, false);
        line.spans.insert(0, Span::styled(format!(" {name}"), scene.theme.model(shown.model)));
        Some(line)
    };
    serving.iter().take(most).filter_map(named).collect()
}
