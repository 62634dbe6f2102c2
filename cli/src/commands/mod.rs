//! The command line: one module per command, each with its `Args` and a `run` that returns
//! the exit status.

mod check;
mod compare;
mod diff;
mod explain;
mod generate;
mod judge;
mod live;
mod record;
mod replay;
mod report;
mod runs;
mod serve;
mod stacks;
mod stat;
mod trace;

use anyhow::Result;
use clap::{Parser, Subcommand};

use crate::runner;

const EXAMPLES: &str = "\
Examples:
  uringtop compare 'A {port}' 'B {port}' --load 'CLIENT {port}'
                                           say which server is faster, and why
  uringtop -p $(pidof valkey-server)       watch a server
  uringtop explain -p $EPOLL $URING        say why twins differ
  uringtop stat -- fio job.fio             summarise a command
  uringtop record -o run.jsonl.zst -d 60   record the whole host for a minute
  uringtop serve                           export to Prometheus on 127.0.0.1:10425

Exit status: 0 fine, 1 failure, 2 usage, 3 a gate tripped, 4 undecided; with a COMMAND, its own.";

/// Shows why an io_uring server is faster or slower than its epoll twin
#[derive(Parser)]
#[command(name = "uringtop", version, after_help = EXAMPLES, args_conflicts_with_subcommands = true)]
#[command(subcommand_value_name = "SUBCOMMAND")]
pub struct Cli {
    #[command(subcommand)]
    subcommand: Option<Command>,
    #[command(flatten)]
    live: live::Args,
}

#[derive(Subcommand)]
enum Command {
    /// Run servers or commands in turns, and say which is faster and why
    Compare(compare::Args),
    /// Say where the CPU time goes, and why one run costs more than another
    Explain(explain::Args),
    /// Measure, then print one summary
    Stat(stat::Args),
    /// Write every interval to a recording
    Record(record::Args),
    /// Print the summary of a recording
    Report(report::Args),
    /// Play a recording in the live view
    Replay(replay::Args),
    /// Lay recordings side by side
    Diff(diff::Args),
    /// Export the ledger to Prometheus
    Serve(serve::Args),
    /// Write a timeline of requests and wakeups for Perfetto
    Trace(trace::Args),
    /// Write the stacks behind CPU time, switches, wakeups, punts or faults
    Stacks(stacks::Args),
    /// Say what this kernel and user can measure
    Check(check::Args),
    /// Print the man pages, shell completions or table schema
    #[command(hide = true)]
    Generate(generate::Args),
    /// Play a plan of uringtop-lab's
    #[command(hide = true)]
    Play,
    /// Run commands for `compare` or `play`, and end them when it ends
    #[command(hide = true)]
    Keep,
    /// Answer one JSON request of the Python package
    #[command(hide = true)]
    Judge,
}

impl Cli {
    pub fn run(self) -> Result<u8> {
        match self.subcommand {
            None => live::run(self.live),
            Some(Command::Compare(args)) => compare::run(args),
            Some(Command::Play) => runner::lab::run(),
            Some(Command::Keep) => runner::keeper::run(),
            Some(Command::Explain(args)) => explain::run(args),
            Some(Command::Stat(args)) => stat::run(args),
            Some(Command::Record(args)) => record::run(args),
            Some(Command::Report(args)) => report::run(args),
            Some(Command::Replay(args)) => replay::run(args),
            Some(Command::Diff(args)) => diff::run(args),
            Some(Command::Serve(args)) => serve::run(args),
            Some(Command::Trace(args)) => trace::run(args),
            Some(Command::Stacks(args)) => stacks::run(args),
            Some(Command::Check(args)) => check::run(args),
            Some(Command::Generate(args)) => generate::run(args),
            Some(Command::Judge) => judge::run(),
        }
    }
}
