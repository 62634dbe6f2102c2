//! `uringtop diff`: runs side by side.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::runs::{UnitArgs, stems};
use crate::args::UsageError;
use crate::diff::{self, Comparison, Side};
use crate::measures::compare::name_runs;
use crate::recording::TimeRange;
use crate::snapshot::Text;

/// A name heads several columns.
const LONGEST_NAME: usize = 12;

const EXAMPLES: &str = "\
Examples:
  uringtop diff epoll.jsonl.zst uring.jsonl.zst
  uringtop diff epoll.jsonl.zst uring.jsonl.zst --ops 812000,1204000 --markdown";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, override_usage = "uringtop diff [OPTIONS] <FILE> <FILE>...")]
pub struct Args {
    /// Recordings or lines saved from --json, one run each; the first is the baseline
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,

    /// Count only processes with this name; may be repeated [default: all, added up]
    #[arg(long, value_name = "NAME")]
    comm: Vec<Text>,

    #[command(flatten)]
    unit: UnitArgs,

    #[command(flatten)]
    window: TimeRange,

    /// Print one JSON object, with every row
    #[arg(long, help_heading = "Output")]
    json: bool,

    /// Print Markdown tables
    #[arg(long, conflicts_with = "json", help_heading = "Output")]
    markdown: bool,

    /// Print every row, where the tables would stop at the largest differences
    #[arg(long, help_heading = "Output")]
    all: bool,
}

pub fn run(args: Args) -> Result<u8> {
    if args.files.len() < 2 {
        return Err(UsageError("diff needs two files or more; for one, use `report`".into()).into());
    }
    args.unit.check(args.files.len())?;
    let (mut runs, mut provenances) = (Vec::new(), Vec::new());
    for path in &args.files {
        let recorded = args.unit.read(path, args.window, &args.comm)?;
        runs.push(recorded.as_one_run());
        provenances.push(recorded.provenance);
    }
    args.unit.apply(&mut runs)?;
    name_runs(&mut runs, &[stems(&args.files)], LONGEST_NAME);
    let sides = args.files.iter().zip(&runs).zip(provenances);
    let sides = sides.map(|((path, run), provenance)| Side::new(path, run, provenance));

    let comparison = Comparison::of(&runs, sides.collect());
    let mut out = BufWriter::new(io::stdout().lock());
    if args.json {
        serde_json::to_writer(&mut out, &comparison)?;
        writeln!(out)?;
    } else if args.markdown {
        diff::write_markdown(&mut out, &comparison, args.all)?;
    } else {
        diff::write_text(&mut out, &comparison, args.all)?;
    }
    out.flush().context("cannot write to standard output")?;
    Ok(0)
}
