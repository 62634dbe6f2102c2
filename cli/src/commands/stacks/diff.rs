//! `uringtop stacks --diff`: where two runs' stacks differ, for each request.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::write_lines;
use crate::args::UsageError;
use crate::drilldown::destination::Destination;
use crate::drilldown::differential::{self, Difference, REQUESTS};
use crate::drilldown::flame::Caption;
use crate::drilldown::profile::{Profile, Weight};
use crate::drilldown::say;
use crate::format;
use crate::measures::compare::count_like;
use crate::recording::display_name;
use crate::snapshot::Nanos;

pub fn run(
    paths: [&PathBuf; 2],
    ops: &[f64],
    weight: Option<Weight>,
    output: &mut Destination,
) -> Result<()> {
    let names = paths.map(|path| display_name(path));
    let runs = [read(paths[0])?, read(paths[1])?];
    if let [Some(first), Some(later)] = runs.each_ref().map(|run| run.events.as_ref()) {
        let [a, b] = &names;
        ensure!(
            first == later,
            "{a} has {first} and {b} has {later}; take both with the same flags"
        );
    }
    let is_timed = runs.iter().all(|run| run.is_timed);
    let weight = weight.unwrap_or(if is_timed { Weight::Time } else { Weight::Count });
    if weight == Weight::Time && !is_timed {
        bail!(UsageError("these stacks are counted, not timed; leave out --weight".into()));
    }
    let requests = match (ops, runs.iter().position(|run| run.replies.count == 0)) {
        (&[both], _) => [both; 2],
        (&[first, .., later], _) => [first, later],
        ([], None) => {
            [runs[0].replies.count as f64, count_like(&runs[0].replies, &runs[1].replies)]
        }
        ([], Some(side)) => bail!(UsageError(format!(
            "{} does not say how many requests were served; give them as --ops N,M. A .pprof file \
             of a TCP server has its own count",
            names[side]
        ))),
    };
    let difference = Difference::of(&runs, requests, weight);
    let events = runs.iter().find_map(|run| run.events.as_deref()).unwrap_or("events");
    let [before, after] = difference.totals().map(|total| match weight {
        Weight::Time => format::duration(Nanos::from_seconds(total / REQUESTS / 1e6)),
        Weight::Count => format!("{} {events}", format::short(total / REQUESTS)),
    });
    let total = format!("from {before} to {after} a request");
    let unit = if weight == Weight::Time { "µs" } else { events };
    let caption = Caption {
        title: &format!("{} against {}", names[1], names[0]),
        subtitle: &format!("{total}; red grew and blue shrank, in the frame itself"),
        unit: &format!("{unit} in a million requests"),
        labels: difference.labels(),
    };
    let is_drawn = output.has_extension("svg");
    let lines = if is_drawn { difference.for_drawing() } else { difference.folded() };
    write_lines(output, &lines, &caption)?;
    say(&format!("wrote {}: {total}", output.name));
    Ok(())
}

fn read(path: &Path) -> Result<Profile> {
    differential::read(path).with_context(|| {
        format!("cannot read {} as the .pprof or folded text of `stacks`", display_name(path))
    })
}
