//! `uringtop replay`: the live view, or its text or JSON, from a recording.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use crate::output::OutputArgs;
use crate::recording::{self, SeekableRun, TimeRange, display_name};
use crate::snapshot::Nanos;
use crate::view::{self, Feed, Source, Timeline};

#[derive(clap::Args)]
#[command(mut_arg("json", |arg| arg.help("Print every interval as JSON, one Snapshot per line")))]
pub struct Args {
    /// A recording, the files of a rotated one, or lines saved from --json; - is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,

    #[command(flatten)]
    window: TimeRange,

    /// Print every interval as plain text, as happens when not on a terminal
    #[arg(short, long, conflicts_with = "json", help_heading = "Output")]
    batch: bool,

    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: Args) -> Result<u8> {
    let OutputArgs { json, output, all, fail_on, .. } = &args.output;
    let wants_text = args.batch || *json || *all || output.is_some() || fail_on.is_some();
    if wants_text || !view::is_available() { print_intervals(&args) } else { play(&args) }
}

fn print_intervals(args: &Args) -> Result<u8> {
    recording::protect_inputs(&args.files, args.output.file())?;
    let mut output = args.output.open()?;
    let provenance =
        recording::read(&args.files, args.window, |interval, _| output.interval(interval))?;
    provenance.note_unfinished_files();
    Ok(output.conclude_recording(provenance.header.as_ref()))
}

fn play(args: &Args) -> Result<u8> {
    let (run, provenance) = SeekableRun::load(&args.files, args.window)?;
    provenance.note_unfinished_files();
    let name = display_name(args.files[0].file_name().unwrap_or_default().as_ref());
    let state = if provenance.unfinished.is_empty() { "" } else { " (unfinished)" };
    // A command is often a wrapper whose children do the work, so only `-p` targets are opened.
    let target = provenance.header.map(|header| header.target);
    let processes = target.iter().filter(|it| it.kind == "pid").flat_map(|it| &it.processes);
    let options = view::Options {
        title: format!("{name}{state}"),
        pids: processes.map(|process| process.pid).collect(),
        has_target: target.as_ref().is_some_and(|target| target.kind != "host"),
        per: args.output.per.names.clone(),
        expected: args.output.expected.clone(),
    };
    view::run(&mut Player { run, position: 0 }, options)?;
    Ok(0)
}

struct Player {
    run: SeekableRun,
    position: usize,
}

impl Source for Player {
    fn next(&mut self, _timeout: Duration) -> Result<Feed> {
        let Some(interval) = self.run.get(self.position)? else { return Ok(Feed::Ended) };
        self.position += 1;
        Ok(Feed::Interval(Box::new(interval)))
    }

    fn timeline(&self) -> Option<Timeline> {
        let span = self.run.span();
        Some(Timeline { start_ns: span.start, length: Nanos(span.end - span.start) })
    }

    fn seek(&mut self, epoch_ns: u64) -> Result<()> {
        self.position = self.run.index_at(epoch_ns);
        Ok(())
    }
}
