//! `uringtop record`: every interval, into a file that outlives a crash.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use bytesize::ByteSize;

use crate::args::{TargetArgs, UsageError, parse_duration, parse_interval};
use crate::format;
use crate::recording::{
    Destination, Header, Recorder, Rotation, Target, display_name, is_standard_stream,
};
use crate::session::{Progress, Schedule, Session, Streams};
use crate::snapshot::{Nanos, Text};
use crate::stdio::say;

/// How long a wrapper such as `taskset` gets to become the real command before the header is written.
const WRAPPER_TIME: Duration = Duration::from_millis(200);

type Labels = BTreeMap<Text, Text>;

const EXAMPLES: &str = "\
Examples:
  uringtop record -o run.jsonl.zst --label engine=io_uring -- fio job.fio
  uringtop record -o host.jsonl.zst --max-size 100M --keep 10";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The recording to write, such as run.jsonl.zst; - is standard output
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,

    /// Length of each interval
    #[arg(short, long, value_name = "SECS", default_value = "1", value_parser = parse_interval)]
    interval: Duration,

    /// Stop after this many intervals
    #[arg(short = 'n', long, value_name = "COUNT", value_parser = clap::value_parser!(u64).range(1..))]
    count: Option<u64>,

    /// Stop after this long [default: when the target exits, or at Ctrl-C]
    #[arg(short, long, value_name = "SECS", value_parser = parse_duration)]
    duration: Option<Duration>,

    /// Label the run; may be repeated
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = parse_label)]
    labels: Vec<(Text, Text)>,

    /// Overwrite FILE if it exists
    #[arg(long)]
    force: bool,

    /// At this size (100M, 1GiB), rename FILE to run.000001.jsonl.zst and so on, and start anew
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    max_size: Option<u64>,

    /// Delete all but this many of the renamed files [default: keep them all]
    #[arg(long, value_name = "COUNT", requires = "max_size")]
    keep: Option<usize>,

    /// Save the target's command line, which may hold passwords
    #[arg(long)]
    with_cmdline: bool,

    /// Save the target's environment, which may hold passwords
    #[arg(long)]
    with_environment: bool,

    #[command(flatten)]
    target: TargetArgs,
}

fn parse_label(text: &str) -> Result<(Text, Text), String> {
    let label = text.split_once('=').filter(|(key, _)| !key.is_empty());
    let (key, value) = label.ok_or("give KEY=VALUE, such as engine=io_uring")?;
    Ok((key.into(), value.into()))
}

pub(super) fn parse_size(text: &str) -> Result<u64, String> {
    let bytes = text.parse().ok().map(|size: ByteSize| size.as_u64());
    bytes
        .filter(|&bytes| bytes >= 1000)
        .ok_or_else(|| "give 1k or more, such as 100M or 1GiB".into())
}

pub fn run(args: Args) -> Result<u8> {
    let labels = unique(&args.labels)?;
    let rotation = args.max_size.map(|max_bytes| Rotation { max_bytes, keep: args.keep });
    let private = args.with_cmdline || args.with_environment;
    let destination = Destination::claim(&args.output, args.force, rotation, private)?;
    note_misleading_name(&args.output);

    let schedule = Schedule { interval: args.interval, count: args.count, duration: args.duration };
    let to_stdout = is_standard_stream(&args.output);
    let mut session = Session::start(&args.target, schedule, Streams::diverted_if(to_stdout))?;

    let recorded = record(&args, &mut session, destination, labels);
    let ending = session.finish();
    ending.exit_status(recorded.map(|intervals| {
        let intervals = format::counted(intervals, "interval", "intervals");
        let name = if to_stdout { "standard output".into() } else { display_name(&args.output) };
        say(&format!("recorded {intervals} to {name}"));
    }))
}

fn note_misleading_name(path: &Path) {
    const OTHER_FORMATS: [&str; 9] =
        ["jsonl", "json", "ndjson", "txt", "log", "csv", "gz", "xz", "bz2"];
    let extension = path.extension().unwrap_or_default();
    if OTHER_FORMATS.iter().any(|other| extension.eq_ignore_ascii_case(other)) {
        say(&format!(
            "{} will be compressed with zstd in spite of its name; end the name in .jsonl.zst, \
             or get plain lines from `uringtop --json -o FILE`",
            display_name(path)
        ));
    }
}

fn record(args: &Args, session: &mut Session, to: Destination, labels: Labels) -> Result<u64> {
    // With a handler, reaching `ulimit -f` is an error to report instead of a sudden death.
    signal_hook::flag::register(libc::SIGXFSZ, Arc::default())?;
    let mut header = describe(args, session, labels);
    let mut early = Progress::Waiting;
    if !args.target.command.is_empty() {
        early = session.poll(WRAPPER_TIME)?;
        header.target.look_again();
    }
    let mut recorder = Recorder::begin(to, header)?;
    session.announce();
    if let Progress::Interval(interval) = early {
        recorder.write(&interval)?;
    }
    while let Some(interval) = session.next_interval()? {
        recorder.write(&interval)?;
    }
    recorder.finish()
}

fn describe(args: &Args, session: &Session, labels: Labels) -> Header {
    let mut header = Header { labels, ..header_of(&args.target, args.interval, session) };
    if args.with_cmdline {
        header.target.add_command_lines(&args.target.command);
    }
    if args.with_environment {
        header.target.add_environments(!args.target.command.is_empty());
    }
    header
}

pub(super) fn header_of(target: &TargetArgs, interval: Duration, session: &Session) -> Header {
    Header {
        interval_seconds: Nanos(interval.as_nanos() as u64),
        target: Target::describe(target, session.target_pids()),
        probes: session.probes().into_iter().map(|(name, on)| (name.into(), on)).collect(),
        time_all: target.probing.time_all,
        ..Header::now()
    }
}

fn unique(labels: &[(Text, Text)]) -> Result<Labels, UsageError> {
    let mut unique = BTreeMap::new();
    for (key, value) in labels {
        if unique.insert(key.clone(), value.clone()).is_some() {
            return Err(UsageError(format!("--label {key} is given twice; keep one")));
        }
    }
    Ok(unique)
}
