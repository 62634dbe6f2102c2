//! `uringtop` without a subcommand: the live view, or one page of text or JSON per interval.

use std::time::Duration;

use anyhow::Result;

use crate::args::{TargetArgs, parse_duration, parse_interval};
use crate::session::{Schedule, Session};
use crate::text::OutputArgs;

#[derive(clap::Args)]
pub struct Args {
    /// Time between updates
    #[arg(short, long, value_name = "SECS", default_value = "1", value_parser = parse_interval)]
    interval: Duration,

    /// Stop after this many intervals
    #[arg(short = 'n', long, value_name = "COUNT", value_parser = parse_count)]
    count: Option<u64>,

    /// Stop after this long
    #[arg(short, long, value_name = "SECS", value_parser = parse_duration)]
    duration: Option<Duration>,

    /// Print plain text each interval, as happens when not on a terminal
    #[arg(short, long, conflicts_with = "json", help_heading = "Output")]
    batch: bool,

    #[command(flatten)]
    output: OutputArgs,

    #[command(flatten)]
    target: TargetArgs,
}

fn parse_count(text: &str) -> Result<u64, String> {
    text.parse().ok().filter(|&count| count > 0).ok_or_else(|| "give a whole number from 1".into())
}

pub fn run(args: Args) -> Result<u8> {
    let schedule = Schedule { interval: args.interval, count: args.count, duration: args.duration };
    print_intervals(&args, schedule)
}

fn print_intervals(args: &Args, schedule: Schedule) -> Result<u8> {
    let mut output = args.output.open()?;
    let diverted = output.divert_command()?;
    let mut session = Session::start(&args.target, schedule)?;
    drop(diverted);
    session.announce();
    while let Some(interval) = session.next_interval()? {
        output.interval(&interval)?;
    }
    Ok(output.exit_status(session.finish()))
}
