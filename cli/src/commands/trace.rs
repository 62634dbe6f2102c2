//! `uringtop trace`: a timeline of requests, syscalls and wakeups.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bytesize::ByteSize;
use serde_json::json;

use crate::args::{TargetArgs, parse_duration};
use crate::collector::Drill;
use crate::collector::trace::{Dropped, Filter, Span};
use crate::drilldown::chrome::Counts;
use crate::drilldown::destination::Destination;
use crate::drilldown::slowest::Slowest;
use crate::drilldown::timeline::Timeline;
use crate::drilldown::window::Window;
use crate::drilldown::{Measurement, say};
use crate::format::{counted, duration, exact};
use crate::render::unavailable_tables;
use crate::snapshot::Nanos;

/// How often the kernel's buffer is emptied.
const READ_EVERY: Duration = Duration::from_millis(20);
/// A tripped window stays open this long, to show what the slow request's end set off.
const AFTERMATH: Duration = Duration::from_millis(50);

const EXAMPLES: &str = "\
Examples:
  uringtop trace -p 812 -d 2 -o trace.json.gz      two seconds of everything
  uringtop trace -p 812 --op fsync --slower-than 5ms -o slow.json
  uringtop trace -p 812 --last 10s --slower-than 50ms -o before.json.gz
                                                   the ten seconds before a slow request
  uringtop trace -p 812 --slowest 20 -o tail.json  the 20 slowest replies, and what held each
Open the file at https://ui.perfetto.dev.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Chrome trace JSON, gzipped if it ends in .gz; - is standard output
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,

    /// Stop after this long [default: when the target exits, or at Ctrl-C]
    #[arg(short, long, value_name = "SECS", value_parser = parse_duration)]
    duration: Option<Duration>,

    /// Keep only the requests and syscalls with these names, such as fsync or epoll_wait
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    op: Vec<String>,

    /// Keep only the requests and syscalls that take this long; with --last, keep all and stop
    /// at the first such request, or such syscall that --op names
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    slower_than: Option<Duration>,

    /// Hold only this much of the past, and write it at the end, at SIGUSR1 or at a slow request
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    last: Option<Duration>,

    /// Keep only the N slowest replies, each with what its thread was doing
    #[arg(long, value_name = "N", conflicts_with_all = ["last", "max_size"])]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=1000))]
    slowest: Option<u16>,

    /// The most memory that --last may hold
    #[arg(long, value_name = "SIZE", default_value = "256MiB", requires = "last")]
    #[arg(value_parser = parse_size)]
    memory: u64,

    /// Stop once the JSON, before compression, reaches this size
    #[arg(long, value_name = "SIZE", default_value = "4GiB", conflicts_with = "last")]
    #[arg(value_parser = parse_size)]
    max_size: u64,

    #[command(flatten)]
    target: TargetArgs,
}

fn parse_size(text: &str) -> Result<u64, String> {
    let size = text.parse().ok().filter(|&size| size >= ByteSize::mb(1));
    size.map(|size: ByteSize| size.as_u64()).ok_or_else(|| "give 1M or more, such as 2GiB".into())
}

pub fn run(args: Args) -> Result<u8> {
    let mut output = Destination::open(&args.output)?;
    let asked_to_stop = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register(signal_hook::consts::SIGUSR1, Arc::clone(&asked_to_stop))?;
    let filter = Filter {
        names: args.op.iter().map(|name| name.trim().to_lowercase()).collect(),
        shortest: args.slower_than.filter(|_| args.last.is_none()).unwrap_or_default(),
    };
    let (drill, needs) = (Drill::Trace(filter), args.slowest.map(|_| "slow"));
    let measurement = Measurement::start(&args.target, args.duration, drill, needs, &output)?;
    let mut tracing = Tracing { measurement, asked_to_stop, is_behind: false };
    let written = match (args.last, args.slowest) {
        (_, Some(most)) => tracing.keep_slowest(&mut output, most.into()),
        (None, None) => tracing.stream(&mut output, args.max_size),
        (Some(length), None) => tracing.keep_window(&mut output, &args, length),
    };
    let Tracing { mut measurement, .. } = tracing;
    let dropped = measurement.session.collector().dropped_spans();
    for tables in unavailable_tables(&measurement.blind_spots) {
        say(&format!("not traced: {tables}"));
    }
    measurement.finish().exit_status(written.map(|counts| report(&output, counts, dropped)))
}

struct Tracing {
    measurement: Measurement,
    asked_to_stop: Arc<AtomicBool>,
    is_behind: bool,
}

impl Tracing {
    /// Waits for spans and passes on a batch. False once measuring is over.
    fn step(&mut self, take: &mut impl FnMut(Span)) -> Result<bool> {
        let patience = if self.is_behind { Duration::ZERO } else { READ_EVERY };
        if !self.measurement.wait(patience)? || self.asked_to_stop.load(Ordering::Relaxed) {
            return Ok(false);
        }
        self.is_behind = self.measurement.session.collector().read_spans(take)?;
        Ok(true)
    }

    fn stream(&mut self, output: &mut Destination, max_size: u64) -> Result<Counts> {
        let mut timeline = self.begin(output)?;
        while !timeline.has_failed() && self.step(&mut |span| timeline.add(&span))? {
            self.account(&mut timeline);
            if timeline.bytes >= max_size {
                say("stopping at --max-size; raise it, or trace less with --op or --slower-than");
                break;
            }
        }
        self.measurement.session.collector().finish_trace(&mut |span| timeline.add(&span))?;
        self.close(timeline, output)
    }

    fn keep_window(
        &mut self,
        output: &mut Destination,
        args: &Args,
        length: Duration,
    ) -> Result<Counts> {
        let mut window = Window::new(length, args.memory);
        window.trip_on(args.slower_than, !args.op.is_empty());
        while self.step(&mut |span| window.push(span))? && window.trip().is_none() {}
        let tripped = Instant::now();
        while window.trip().is_some()
            && tripped.elapsed() < AFTERMATH
            && self.step(&mut |span| window.push(span))?
        {}
        let collector = self.measurement.session.collector();
        let end_ns = collector.finish_trace(&mut |span| window.push(span))?;

        let mut timeline = self.begin(output)?;
        if let Some((name, slow)) = window.trip() {
            let took = duration(Nanos(slow.end_ns - slow.start_ns));
            say(&format!("tripped by {name}, which took {took}"));
            timeline.mark("tripped", slow.end_ns, json!({ "by": name, "took": took }));
        }
        let (spans, shortened) = window.close(end_ns);
        if let Some(held) = shortened {
            let held = duration(Nanos(held.as_nanos() as u64));
            say(&format!("only the last {held} fitted; raise --memory, or trace less with --op"));
        }
        spans.for_each(|span| timeline.add(&span));
        self.close(timeline, output)
    }

    fn keep_slowest(&mut self, output: &mut Destination, most: usize) -> Result<Counts> {
        let mut slowest = Slowest::new(most);
        let mut goes_on = true;
        while goes_on {
            goes_on = self.step(&mut |span| slowest.push(span))?;
            slowest.consider(self.measurement.session.collector().take_slow_replies()?);
        }
        self.measurement.session.collector().finish_trace(&mut |span| slowest.push(span))?;
        let (replies, spans) = slowest.close();
        match replies.first() {
            Some(reply) => {
                say(&format!("kept {}; {reply}", counted(replies.len() as u64, "reply", "replies")))
            }
            None => say("saw no reply; --slowest needs a server that accepts TCP connections"),
        }
        let mut timeline = self.begin(output)?;
        spans.iter().for_each(|span| timeline.add(span));
        replies.iter().for_each(|reply| timeline.add_reply(reply));
        self.close(timeline, output)
    }

    fn begin(&mut self, output: &mut Destination) -> Result<Timeline> {
        let origin_ns = self.measurement.session.collector().trace_began_ns()?;
        let mut timeline = Timeline::begin(output, origin_ns)
            .with_context(|| format!("cannot write {}", output.name))?;
        timeline.account(Dropped::default(), &self.measurement.blind_spots);
        Ok(timeline)
    }

    fn account(&mut self, timeline: &mut Timeline) {
        let dropped = self.measurement.session.collector().dropped_spans();
        timeline.account(dropped, &self.measurement.blind_spots);
    }

    fn close(&mut self, mut timeline: Timeline, output: &Destination) -> Result<Counts> {
        self.measurement.read_ledger()?;
        self.account(&mut timeline);
        timeline.close().with_context(|| {
            format!("cannot write all of the trace, so {} ends early", output.name)
        })
    }
}

fn report(output: &Destination, written: Counts, dropped: Dropped) {
    say(&format!(
        "wrote {}: {}, {} pending, {}, {}; {} dropped",
        output.name,
        counted(written.requests, "request", "requests"),
        exact(written.pending),
        counted(written.syscalls, "syscall", "syscalls"),
        counted(written.wakeups, "wakeup", "wakeups"),
        exact(dropped.total()),
    ));
    if dropped.total() > 0 {
        say(&format!(
            "dropped {} requests, {} syscalls and {} thread states; raise --capacity, or trace less with --op, --slower-than or --probes",
            exact(dropped.requests),
            exact(dropped.syscalls),
            exact(dropped.thread_states),
        ));
    }
}
