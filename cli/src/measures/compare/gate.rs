//! `--fail-above`: whether a regression past a limit is shown, ruled out, or neither.

use std::fmt;
use std::str::FromStr;

use serde::Serialize;

use super::interval::Relative;
use super::rounds::Figure;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Limit {
    pub figure: Figure,
    /// As a fraction of the first run.
    pub worse_by: f64,
}

impl FromStr for Limit {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let limit = text.split_once('=').and_then(|(figure, percent)| {
            let percent: f64 = percent.trim().trim_end_matches('%').parse().ok()?;
            let limit = Self { figure: figure.trim().parse().ok()?, worse_by: percent / 100.0 };
            (0.0..1e6).contains(&percent).then_some(limit)
        });
        limit.ok_or("give a figure and a percentage, such as cpu=5,throughput=5,p99=20")
    }
}

/// In order of weight: a gate's decision is the gravest of its checks'.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    RuledOut,
    Undecided,
    Shown,
}

impl Decision {
    pub fn exit_status(self) -> u8 {
        match self {
            Self::RuledOut => 0,
            Self::Shown => 3,
            Self::Undecided => 4,
        }
    }
}

/// One run against one limit.
#[derive(Debug, Serialize)]
pub struct Check {
    pub run: String,
    #[serde(flatten)]
    pub limit: Limit,
    pub measured: Option<Relative>,
    pub decision: Decision,
}

#[derive(Debug, Serialize)]
pub struct Gate {
    pub decision: Decision,
    pub checks: Vec<Check>,
}

impl Gate {
    pub(super) fn of(
        runs: &[String],
        limits: &[Limit],
        change: impl Fn(usize, Figure) -> Option<Relative>,
    ) -> Self {
        let check = |run: usize, limit: Limit| {
            let measured = change(run, limit.figure);
            let worsening = measured.map(|it| match limit.figure {
                Figure::Throughput => (-it.high, -it.low),
                _ => (it.low, it.high),
            });
            let decision = match worsening {
                Some((least, _)) if least > limit.worse_by => Decision::Shown,
                Some((_, most)) if most <= limit.worse_by => Decision::RuledOut,
                _ => Decision::Undecided,
            };
            Check { run: runs[run].clone(), limit, measured, decision }
        };
        let all = (1..runs.len()).flat_map(|run| limits.iter().map(move |&limit| (run, limit)));
        let checks = Vec::from_iter(all.map(|(run, limit)| check(run, limit)));
        let decision = checks.iter().map(|check| check.decision).max();
        Self { decision: decision.unwrap_or(Decision::RuledOut), checks }
    }
}

impl fmt::Display for Check {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { run, limit: Limit { figure, worse_by }, measured, decision } = self;
        let (word, is) = match decision {
            Decision::Shown => ("Failed", "is"),
            Decision::RuledOut => ("Passed", "is not"),
            Decision::Undecided => ("Undecided", "may or may not be"),
        };
        let percent = (worse_by * 1e6).round() / 1e4;
        let measured = measured.map_or("not measured".into(), |it| it.to_string());
        write!(formatter, "{word}: {run}'s {figure} {is} more than {percent}% worse: {measured}.")
    }
}
