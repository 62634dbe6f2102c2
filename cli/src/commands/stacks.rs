//! `uringtop stacks`: the code behind CPU time, switches, wakeups, punts or faults.

mod diff;

use std::io::Write;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::runs::parse_operations;
use crate::args::{ProbeGroup, TargetArgs, UsageError, parse_duration};
use crate::collector::stacks::{Sample, Selection, Source, Stacks};
use crate::collector::{Drill, Frame, Symbols};
use crate::drilldown::destination::Destination;
use crate::drilldown::flame::{self, Caption};
use crate::drilldown::profile::{Profile, Weight};
use crate::drilldown::{Measurement, naming, pprof, say, threads};
use crate::format::{counted, duration, exact};
use crate::snapshot::{Activity, Nanos, Reason};

/// How often the copies of stacks are unwound.
const UNWIND_EVERY: Duration = Duration::from_millis(20);

const EXAMPLES: &str = "\
Examples:
  uringtop stacks -p 812 -d 10 -o sleeps.svg          where the threads slept, by time
  uringtop stacks -p 812 --reason disk,lock -o -      only those sleeps, as folded text
  uringtop stacks -p 812 --hide futex -o sleeps.svg   without the threads that wait for work
  uringtop stacks -p 812 --cpu -d 10 -o cpu.svg       where the CPU time went
  uringtop stacks -p 812 --activity copy -o -         the code behind one activity
  uringtop stacks --punts -o punts.svg -- ./server    what sent requests to iou-wrk
  uringtop stacks -p 812 --cpu -d 10 -o a.pprof       for `go tool pprof`, or for --diff
  uringtop stacks --diff a.pprof b.pprof -o diff.svg  where two runs differ, for each request";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A flame graph if it ends in .svg, pprof for .pprof or .pb.gz, otherwise folded text; - is standard output
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,

    /// Stop after this long [default: when the target exits, or at Ctrl-C]
    #[arg(short, long, value_name = "SECS", value_parser = parse_duration)]
    duration: Option<Duration>,

    /// The stacks that were on the CPU, instead of those at which threads slept
    #[arg(long, group = "source")]
    cpu: bool,

    /// The stacks that woke threads
    #[arg(long, group = "source")]
    wakers: bool,

    /// The stacks that sent requests to iou-wrk
    #[arg(long, group = "source")]
    punts: bool,

    /// The stacks that took page faults
    #[arg(long, group = "source")]
    faults: bool,

    /// What a stack's width stands for [default: time; count for --punts and --faults]
    #[arg(long)]
    weight: Option<Weight>,

    /// Keep only the sleeps with these reasons
    #[arg(long, value_delimiter = ',', value_parser = one_of(Reason::ALL))]
    #[arg(conflicts_with_all = NOT_SLEEPS)]
    reason: Vec<Reason>,

    /// Leave out the sleeps with these reasons; idle thread pools wait in `futex`
    #[arg(long, value_name = "REASON", value_delimiter = ',', value_parser = one_of(Reason::ALL))]
    #[arg(conflicts_with_all = NOT_SLEEPS, conflicts_with = "reason", hide_possible_values = true)]
    hide: Vec<Reason>,

    /// Keep only the CPU time of these activities; implies --cpu
    #[arg(long, value_delimiter = ',', value_parser = one_of(Activity::ALL))]
    #[arg(conflicts_with_all = ["wakers", "punts", "faults"])]
    activity: Vec<Activity>,

    /// Keep only these threads: ids, names, pools such as `io_thd_#`, or prefixes such as `iou-*`
    #[arg(long, value_delimiter = ',')]
    thread: Vec<String>,

    /// Follow frame pointers only, which costs each event less than unwinding
    #[arg(long)]
    frame_pointers: bool,

    /// Measure nothing, and compare two files that `stacks` wrote, for each request
    #[arg(long, num_args = 2, value_names = ["BEFORE", "AFTER"], action = clap::ArgAction::Set)]
    #[arg(conflicts_with_all = ["target", "source", "duration", "reason", "hide", "activity", "thread"])]
    diff: Vec<PathBuf>,

    /// With --diff, the requests that each run served [default: the replies in each .pprof file]
    #[arg(long, value_name = "N", value_delimiter = ',', value_parser = parse_operations)]
    ops: Vec<f64>,

    #[command(flatten)]
    target: TargetArgs,
}

const NOT_SLEEPS: [&str; 4] = ["punts", "faults", "cpu", "activity"];

fn one_of<K>(keys: &[K]) -> impl TypedValueParser<Value = K>
where
    K: Copy + Default + FromStr + Into<&'static str> + Send + Sync + 'static,
{
    PossibleValuesParser::new(keys.iter().map(|&key| key.into()))
        .map(|name| name.parse().unwrap_or_default())
}

/// What differs from one source of stacks to the next.
struct Kind {
    source: Source,
    probes: &'static [ProbeGroup],
    /// The ledger's table that counts the same events.
    table: &'static str,
    event: &'static str,
    title: &'static str,
}

impl Args {
    fn kind(&self) -> Kind {
        use ProbeGroup::{Cpu, Sched, Tasks, Uring};
        // The ring probes tell a hybrid poll's sleep from a wait.
        let (source, probes, table, event, title): (_, &[_], _, _, _) = if self.wakers {
            (Source::Wakers, &[Sched, Uring], "wakeups", "wakeup", "What woke the threads")
        } else if self.punts {
            (Source::Punts, &[Uring], "punts", "punt", "What sent requests to iou-wrk")
        } else if self.faults {
            (Source::Faults, &[Tasks], "faults", "fault", "What took page faults")
        } else if self.cpu || !self.activity.is_empty() {
            (Source::Cpu, &[Cpu], "activities", "sample", "Where the CPU time went")
        } else {
            (Source::Sleeps, &[Sched, Uring], "switches", "switch", "Where threads left the CPU")
        };
        Kind { source, probes, table, event, title }
    }

    fn selection(&self, source: Source) -> Selection {
        let reasons = if self.reason.is_empty() { Reason::ALL } else { &self.reason };
        let activities = if self.activity.is_empty() { Activity::ALL } else { &self.activity };
        Selection {
            source,
            reasons: reasons.iter().copied().filter(|reason| !self.hide.contains(reason)).collect(),
            activities: activities.to_vec(),
            by_thread: !self.thread.is_empty(),
            unwinds: !self.frame_pointers,
        }
    }

    fn weight(&self) -> Result<Weight> {
        match (self.weight, self.punts || self.faults) {
            (Some(Weight::Time), true) => bail!(UsageError(
                "punts and faults are counted, not timed; leave out --weight, or for the time in faults use --reason page_fault".into()
            )),
            (_, true) => Ok(Weight::Count),
            (weight, false) => Ok(weight.unwrap_or(Weight::Time)),
        }
    }
}

impl Kind {
    fn events(&self) -> String {
        format!("{}{}", self.event, if self.source == Source::Sleeps { "es" } else { "s" })
    }
}

pub fn run(mut args: Args) -> Result<u8> {
    let path = args.output.as_os_str().as_encoded_bytes().to_ascii_lowercase();
    let is_pprof = path.ends_with(b".pprof") || path.ends_with(b".pb.gz");
    if let [before, after] = &args.diff[..] {
        if is_pprof {
            bail!(UsageError(
                "--diff writes a flame graph or folded text; name a .svg or .txt file".into()
            ));
        }
        if args.ops.len() > 2 {
            bail!(UsageError(
                "--ops takes a number for each of the two runs, or one for both".into()
            ));
        }
        let mut output = Destination::open(&args.output)?;
        return diff::run([before, after], &args.ops, args.weight, &mut output).map(|()| 0);
    }
    if !args.ops.is_empty() {
        bail!(UsageError("--ops is for --diff; give it when you compare two runs".into()));
    }
    let (kind, weight) = (args.kind(), args.weight()?);
    let mut output = Destination::open(&args.output)?;
    // Only pprof has a place for the count of replies.
    args.target.probing.probes.extend(is_pprof.then_some(ProbeGroup::Replies));
    // In particular not the syscall probes, which slow every process on the host.
    args.target.probing.probes.extend(kind.probes);
    let drill = Drill::Stacks(args.selection(kind.source));
    let mut measurement =
        Measurement::start(&args.target, args.duration, drill, Some(kind.table), &output)?;

    while measurement.wait(UNWIND_EVERY)? {
        measurement.session.collector().code.read(false)?;
    }
    let collector = measurement.session.collector();
    let Stacks { mut samples, uncounted, uncopied } = collector.finish_stacks(kind.source)?;
    let unmatched = threads::keep(&args.thread, &mut samples);
    // Before the command is ended: a JIT's names need it alive.
    let profile = naming::named(&samples, &mut collector.code.symbols());
    let notes = notes_on_names(&samples, uncopied, &collector.code.symbols());
    let profile = Profile {
        events: Some(kind.events()),
        is_timed: !matches!(kind.source, Source::Punts | Source::Faults),
        duration: measurement.blind_spots.seconds,
        replies: measurement.replies.clone(),
        ..profile
    };
    let ending = measurement.finish();
    let lines = profile.folded(weight);

    let (total, shortfall) = (total(&samples, &kind, weight), shortfall(&samples, uncounted));
    let subtitle = [Some(total.as_str()), shortfall.as_deref()].into_iter().flatten();
    let caption = Caption {
        title: kind.title,
        subtitle: &subtitle.collect::<Vec<_>>().join("; "),
        unit: &if weight == Weight::Time { "µs".into() } else { kind.events() },
        labels: if matches!(kind.source, Source::Wakers | Source::Punts) { 4 } else { 3 },
    };
    let written = match is_pprof {
        true => write_pprof(&mut output, &profile),
        false => write_lines(&mut output, &lines, &caption),
    };
    if let Err(error) = written {
        return ending.exit_status(Err(error));
    }
    let stacks = counted(lines.len() as u64, "stack", "stacks");
    say(&format!("wrote {}: {stacks}, {total}", output.name));
    if let Some(shortfall) = shortfall {
        say(&format!("{shortfall}; raise --capacity, or narrow the target"));
    }
    unmatched.into_iter().chain(notes).for_each(|note| say(&note));
    ending.exit_status(Ok(()))
}

fn notes_on_names(samples: &[Sample], uncopied: u64, symbols: &Symbols) -> Vec<String> {
    let short = (uncopied > 0).then(|| {
        let stacks = counted(uncopied, "stack goes", "stacks go");
        format!(
            "{stacks} only as far as frame pointers lead; raise --capacity, or narrow the target"
        )
    });
    let hidden = symbols.kernel_is_hidden().then(|| {
        "kernel frames are addresses, because /proc/kallsyms hides them; run as root, with kernel.kptr_restrict below 2".into()
    });
    [short, advice_on_java(samples, symbols), hidden].into_iter().flatten().collect()
}

fn advice_on_java(samples: &[Sample], symbols: &Symbols) -> Option<String> {
    let in_java = samples.iter().filter(|sample| &*sample.process == "java");
    in_java.flat_map(|sample| &sample.user).find_map(|frame| match *frame {
        Frame::Anonymous(pid, _) if symbols.lacks_perf_map(pid) => Some(format!(
            "Java's methods are addresses; start it with -XX:+PreserveFramePointer, and run \
             `jcmd {pid} Compiler.perfmap` before the stacks end"
        )),
        _ => None,
    })
}

fn total(samples: &[Sample], kind: &Kind, weight: Weight) -> String {
    let events =
        counted(samples.iter().map(|sample| sample.count).sum(), kind.event, &kind.events());
    let time: Nanos = samples.iter().map(|sample| sample.time).sum();
    match weight {
        Weight::Time if kind.source == Source::Cpu => {
            format!("{events}, {} on the CPU", duration(time))
        }
        Weight::Time => format!("{events}, {} off the CPU", duration(time)),
        Weight::Count => events,
    }
}

fn shortfall(samples: &[Sample], uncounted: u64) -> Option<String> {
    let is_lost = |sample: &&Sample| sample.kernel == [Frame::Lost] || sample.user == [Frame::Lost];
    let stackless: u64 = samples.iter().filter(is_lost).map(|sample| sample.count).sum();
    (stackless + uncounted > 0).then(|| {
        format!("events shown as [lost]: {}, dropped: {}", exact(stackless), exact(uncounted))
    })
}

fn write_pprof(output: &mut Destination, profile: &Profile) -> Result<()> {
    let mut out = Vec::new();
    pprof::write(profile, &mut out)?;
    output.write(&out)
}

fn write_lines(output: &mut Destination, lines: &[String], caption: &Caption) -> Result<()> {
    let mut out = Vec::new();
    if output.has_extension("svg") {
        flame::draw(lines, caption, &mut out)?;
    } else {
        lines.iter().try_for_each(|line| writeln!(out, "{line}"))?;
    }
    output.write(&out)
}
