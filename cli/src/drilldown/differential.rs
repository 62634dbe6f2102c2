//! Two runs' stacks, each divided by its requests.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::GzDecoder;

use super::pprof;
use super::profile::{Profile, Stack, Weight, Weights};
use crate::snapshot::{Activity, Nanos, Text};

/// Weights are for this many requests, so that they can be whole numbers.
pub const REQUESTS: f64 = 1e6;
const LARGEST_FILE: u64 = 256 << 20;
const GZIP: &[u8] = &[0x1f, 0x8b];
const CAUSE: usize = 1;
const PROCESS: usize = 2;
/// The root of the stacks that only the first run has.
const GONE: &str = "[gone]";

/// Each stack's weight in the two runs.
pub struct Difference(BTreeMap<Stack, [f64; 2]>);

/// A file that `stacks` wrote, as pprof or as folded text.
pub fn read(path: &Path) -> Result<Profile> {
    let mut file = BufReader::new(File::open(path)?);
    let is_zipped = file.fill_buf()?.starts_with(GZIP);
    let content: Box<dyn Read> = match is_zipped {
        true => Box::new(GzDecoder::new(file)),
        false => Box::new(DecodeReaderBytesBuilder::new().strip_bom(true).build(file)),
    };
    let mut bytes = Vec::new();
    content.take(LARGEST_FILE + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= LARGEST_FILE, "it holds over {} MiB", LARGEST_FILE >> 20);
    let profile = if is_zipped { pprof::read(&bytes) } else { unfold(&bytes) }?;
    ensure!(!profile.stacks.is_empty(), "it has no stacks");
    Ok(profile)
}

/// The one number of a line serves as either weight.
fn unfold(text: &[u8]) -> Result<Profile> {
    let mut profile = Profile { is_timed: true, ..Profile::default() };
    let text = String::from_utf8_lossy(text);
    for (line, number) in text.lines().map(str::trim).zip(1..).filter(|it| !it.0.is_empty()) {
        let parsed = line.rsplit_once(' ').and_then(|(stack, weight)| {
            let mut labels = Vec::from_iter(stack.split(';').map(|it| Text::from(it).to_string()));
            let calls = (labels.len() > PROCESS).then(|| labels.split_off(PROCESS + 1))?;
            Some((Stack { labels, calls }, weight.parse::<u64>().ok()?))
        });
        let (stack, count) =
            parsed.with_context(|| format!("line {number} is not a stack and a weight"))?;
        profile.add(stack, Weights { count, time: Nanos(count.saturating_mul(1000)) });
    }
    Ok(profile)
}

impl Difference {
    pub fn of(runs: &[Profile; 2], requests: [f64; 2], weight: Weight) -> Self {
        // Twins are often two programs, whose stacks would otherwise share nothing.
        let names = runs.each_ref().map(only_process);
        let shared =
            names[0].zip(names[1]).filter(|(a, b)| a != b).map(|(a, b)| format!("{a} → {b}"));
        let mut stacks = BTreeMap::<Stack, [f64; 2]>::new();
        for (side, run) in runs.iter().enumerate() {
            let own =
                run.stacks.iter().filter(|it| it.0.labels[CAUSE] != Activity::Tracing.as_str());
            for (stack, weights) in own {
                let mut stack = stack.clone();
                shared.iter().for_each(|name| stack.labels[PROCESS].clone_from(name));
                stacks.entry(stack).or_default()[side] +=
                    weights.of(weight) * REQUESTS / requests[side];
            }
        }
        Self(stacks)
    }

    pub fn totals(&self) -> [f64; 2] {
        [0, 1].map(|side| self.0.values().map(|weights| weights[side]).sum())
    }

    pub fn labels(&self) -> usize {
        self.0.keys().map(|stack| stack.labels.len()).max().unwrap_or(0)
    }

    /// Each stack, and then both weights.
    pub fn folded(&self) -> Vec<String> {
        let line = |(stack, [before, after]): (&Stack, &[f64; 2])| {
            format!("{} {before:.0} {after:.0}", stack.folded())
        };
        self.0.iter().map(line).collect()
    }

    /// A flame graph is as wide as the second run, so what is gone from it would not be seen. That
    /// is drawn apart, as wide as it was and with the colour of its fall.
    pub fn for_drawing(&self) -> Vec<String> {
        let line = |(stack, &[before, after]): (&Stack, &[f64; 2])| match after {
            0.0 => format!("{GONE};{} {:.0} {before:.0}", stack.folded(), 2.0 * before),
            _ => format!("{} {before:.0} {after:.0}", stack.folded()),
        };
        self.0.iter().map(line).collect()
    }
}

fn only_process(run: &Profile) -> Option<&String> {
    let mut names = run.stacks.keys().map(|stack| &stack.labels[PROCESS]);
    names.next().filter(|&first| names.all(|name| name == first))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn twice_the_requests_at_the_same_cost_are_no_change() {
        let before =
            "app;user;a;main;parse 100\r\napp;user;a;main;old 10\n\napp;tracing;a;main 9\n";
        let after = "app;user;b;main;parse 200\napp;user;b;main;new 60\n";
        let runs = [before, after].map(|text| unfold(text.as_bytes()).unwrap());
        let difference = Difference::of(&runs, [1e6, 2e6], Weight::Time);
        let expected = ["new 0 30", "old 10 0", "parse 100 100"];
        assert_eq!(difference.folded(), expected.map(|end| format!("app;user;a → b;main;{end}")));
        assert_eq!(difference.totals(), [110.0, 130.0]);
        assert_eq!(difference.for_drawing()[1], "[gone];app;user;a → b;main;old 20 10");
    }

    #[test]
    fn a_line_that_is_no_stack_is_named() {
        let error = unfold(b"app;user;a 1\n<svg>\n").unwrap_err();
        assert_eq!(error.to_string(), "line 2 is not a stack and a weight");
    }
}
