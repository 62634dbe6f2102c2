//! Named stacks with their weights: what every output of `stacks` is made from.

use std::collections::BTreeMap;

use crate::snapshot::{Nanos, Replies};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Weight {
    /// Microseconds off the CPU, or on it with --cpu
    Time,
    /// Events
    Count,
}

/// Those of every stack. Some sources add a fourth.
pub const LABELS: [&str; 4] = ["role", "cause", "process", "detail"];

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stack {
    /// In the order of `LABELS`.
    pub labels: Vec<String>,
    /// Outermost first.
    pub calls: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Weights {
    pub count: u64,
    pub time: Nanos,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Profile {
    /// What is counted, in the plural. Folded text does not say.
    pub events: Option<String>,
    /// What stacks are as wide as, unless another weight is asked for.
    pub is_timed: bool,
    pub stacks: BTreeMap<Stack, Weights>,
    pub duration: Nanos,
    /// What was served meanwhile, of which only the count and the bytes are kept.
    pub replies: Replies,
}

impl Stack {
    pub fn frames(&self) -> impl Iterator<Item = &str> {
        self.labels.iter().chain(&self.calls).map(String::as_str)
    }

    pub fn folded(&self) -> String {
        Vec::from_iter(self.frames().map(as_one_frame)).join(";")
    }
}

impl Weights {
    /// In events, or in microseconds.
    pub fn of(self, weight: Weight) -> f64 {
        match weight {
            Weight::Time => self.time.0 as f64 / 1000.0,
            Weight::Count => self.count as f64,
        }
    }
}

impl Profile {
    pub fn add(&mut self, stack: Stack, more: Weights) {
        let Weights { count, time } = self.stacks.entry(stack).or_default();
        (*count, *time) = (count.saturating_add(more.count), *time + more.time);
    }

    /// One line for each stack: its frames from the root, separated by `;`, and then its weight.
    pub fn folded(&self, weight: Weight) -> Vec<String> {
        let mut totals = BTreeMap::<String, f64>::new();
        for (stack, weights) in &self.stacks {
            *totals.entry(stack.folded()).or_default() += weights.of(weight);
        }
        let weighty = totals.into_iter().filter(|&(_, total)| total > 0.0);
        weighty.map(|(stack, total)| format!("{stack} {}", total.ceil())).collect()
    }
}

/// A `;` would split the frame, and flame graph tools take a number at a line's end for a weight.
fn as_one_frame(name: &str) -> String {
    let name = name.replace(';', ":");
    match name.rsplit_once(' ') {
        Some((head, tail)) if tail.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') => {
            format!("{head}_{tail}")
        }
        _ if name.is_empty() => "[unnamed]".into(),
        _ => name,
    }
}
