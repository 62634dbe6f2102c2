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
/// On a narrower screen the main cause has a line of its own.
const WIDTH_FOR_ONE_LINE: usize = 130;

/// In all intervals, so that an idle second neither takes a line away nor changes their order.
fn replies_so_far(shown: &Shown) -> u64 {
    total(shown.known.processes.iter().flat_map(|one| one.replies.iter()).map(|row| row.count))
}

/// Empty for a subject that has never replied. `name` begins them.
pub fn lines(scene: &Scene, shown: &Shown, name: Span<'static>) -> Lines {
    if replies_so_far(shown) == 0 {
        return Lines::new();
    }
    let (period, replies) = (scene.period, served(&shown.process));
    let figure = |text: String| pad(&period.mark("replies", text), 7, true).bold();
    let mut line = Line::from(vec![
        name,
        figure(period.count(replies.count)),
        format!(" {}", period.heading("requests")).dim(),
    ]);
    for (name, quantile) in ["  p50 ", "  p99 "].into_iter().zip(QUANTILES) {
        let time = render::replies::latency(latency(&replies, quantile));
        line.extend([name.dim(), figure(if replies.count == 0 { "-".into() } else { time })]);
    }
    let main = slow::causes(&shown.process).into_iter().next();
    let cause = main.into_iter().flat_map(|main| ["  slowest 1%: ".dim(), main.to_string().into()]);
    if scene.width < WIDTH_FOR_ONE_LINE {
        return vec![line, cause.collect()];
    }
    line.extend(cause);
    vec![line]
}

/// For the subjects that have replied most, as many as fit in `height`.
pub fn busiest<'a>(
    scene: &Scene,
    all: impl Iterator<Item = &'a Shown<'a>>,
    height: usize,
) -> Lines {
    let mut serving = Vec::from_iter(all.filter(|shown| replies_so_far(shown) > 0));
    serving.sort_by_cached_key(|shown| Reverse(replies_so_far(shown)));
    let most = height / if scene.width < WIDTH_FOR_ONE_LINE { 2 } else { 1 };
    serving.iter().take(most).flat_map(|shown| named(scene, shown, shown.name())).collect()
}

pub fn named(scene: &Scene, shown: &Shown, name: &str) -> Lines {
    let name = pad(&clip(name, NAME_WIDTH), NAME_WIDTH, false);
    lines(scene, shown, Span::styled(format!(" {name}"), scene.theme.model(shown.model)))
}
