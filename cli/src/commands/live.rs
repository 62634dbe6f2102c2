//! `uringtop` without a subcommand: the live view, or one page of text or JSON per interval.

use std::time::Duration;

use anyhow::Result;

use crate::args::{TargetArgs, parse_duration, parse_interval};
use crate::findings::Expected;
use crate::output::{Gate, OutputArgs};
use crate::session::{Progress, Schedule, Session, Unwatched};
use crate::stdio::{ignore_closed_pipe, say};
use crate::view::{self, Capture, Ending, Feed, Source};

/// In percent. Scripts rely on exact counts, so only the view has one unasked.
const VIEW_BUDGET: f64 = 1.0;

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
    let output = &args.output;
    let printing = args.batch || output.json || output.all || output.output.is_some();
    if printing || !view::is_available() {
        print_intervals(&args, schedule)
    } else {
        show_view(&args, schedule)
    }
}

fn print_intervals(args: &Args, schedule: Schedule) -> Result<u8> {
    let mut output = args.output.open()?;
    let mut session = Session::start(&args.target, schedule, output.streams())?;
    session.announce();
    let has_end =
        args.count.is_some() || args.duration.is_some() || !args.target.command.is_empty();
    while let Some(interval) = session.next_interval()? {
        ignore_closed_pipe(output.interval(&interval))?;
        // A gate's verdict is still wanted when its output is not, if there is an end to wait for.
        if output.is_unread && !(output.gate.is_armed() && has_end) {
            break;
        }
    }
    let abandoned = !session.has_ended();
    let mut ending = session.finish();
    if abandoned {
        ending.unwatched = Some(Unwatched::ReaderLeft);
    }
    Ok(output.conclude(&ending))
}

fn show_view(args: &Args, schedule: Schedule) -> Result<u8> {
    let mut output = args.output.open()?;
    let has_command = !args.target.command.is_empty();
    let (mut capture, streams) = has_command.then(Capture::begin).transpose()?.unzip();
    let target = args.target.with_budget(VIEW_BUDGET);
    let mut session = Session::start(&target, schedule, streams.unwrap_or_default())?;
    if target.is_whole_host() {
        session.collector().skip_functions("the view names them only with a target, such as -p");
    }
    if let Some(capture) = &mut capture {
        capture.start_reading();
    }
    let targets = session.target_pids().to_vec();
    let options = view::Options {
        title: describe(&args.target, &targets),
        // A command is often a wrapper whose children do the work.
        pids: if has_command { Vec::new() } else { targets },
        has_target: !args.target.is_whole_host(),
        per: args.output.per.names.clone(),
        expected: args.output.expected.clone(),
    };
    let gate = &mut output.gate;
    let mut live = Live { session, gate, expected: &args.output.expected };
    let viewed = view::run(&mut live, options);
    let ending = live.session.finish();
    drop(capture);
    // The screen is gone, and the user did not ask for that.
    if let Ending::SourceEnded { totals, forgotten } = viewed? {
        output.summary(&totals)?;
        if forgotten > 0 {
            say(&format!("{forgotten} exited processes are left out; `stat` keeps them all"));
        }
    }
    Ok(output.conclude(&ending))
}

fn describe(target: &TargetArgs, pids: &[u32]) -> String {
    let words: Vec<_> = if let Some(name) = &target.comm {
        vec!["name".into(), name.to_string_lossy()]
    } else if let Some(path) = &target.cgroup {
        vec!["cgroup".into(), path.to_string_lossy()]
    } else if !target.command.is_empty() {
        target.command.iter().map(|word| word.to_string_lossy()).collect()
    } else if pids.is_empty() {
        vec!["whole host".into()]
    } else {
        ["pid".into()].into_iter().chain(pids.iter().map(|pid| pid.to_string().into())).collect()
    };
    words.join(" ")
}

struct Live<'a> {
    session: Session,
    gate: &'a mut Gate,
    expected: &'a Expected,
}

impl Source for Live<'_> {
    fn next(&mut self, timeout: Duration) -> Result<Feed> {
        Ok(match self.session.poll(timeout)? {
            Progress::Waiting => Feed::Waiting,
            Progress::Ended => Feed::Ended,
            Progress::Interval(mut interval) => {
                self.expected.mark(&mut interval);
                self.gate.observe(&interval);
                Feed::Interval(interval)
            }
        })
    }

    fn quiet_for(&self) -> Duration {
        self.session.quiet_for()
    }

    fn toggle_budget(&mut self) {
        self.session.collector().toggle_budget();
    }
}
