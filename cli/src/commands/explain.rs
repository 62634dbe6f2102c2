//! `uringtop explain`: where the CPU time goes, and why one run costs more than another.

use std::collections::BTreeSet;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::compare::sweep;
use super::runs::{Recorded, UnitArgs, stems};
use crate::args::{TargetArgs, UsageError, parse_duration};
use crate::findings::Judge;
use crate::measures::compare::{Explanation, Gate, Rounds, Run, Selection, Series, name_runs};
use crate::recording::{TimeRange, TurnLog, display_name};
use crate::render::{bounds, next_steps, verdicts, write_explanation};
use crate::runner::WITHOUT_START_UP;
use crate::session::{Ending, Schedule, Session, Streams};
use crate::snapshot::{Snapshot, Text};

/// Short enough to show how a run of a few seconds varies.
const INTERVAL: Duration = Duration::from_millis(250);
/// For the default duration or more, since reading the intervals is most of what uringtop itself uses.
const LONG_INTERVAL: Duration = Duration::from_millis(500);
/// In percent. With the collector's time, a server that fills the host's CPUs loses about 2%.
const BUDGET: f64 = 1.3;
const DEFAULT_DURATION: Duration = Duration::from_secs(10);
/// More do not fit in an answer of 40 lines.
const MOST_RUNS: usize = 8;
const LONGEST_NAME: usize = 20;

const EXAMPLES: &str = "\
Examples:
  uringtop explain epoll.jsonl.zst uring.jsonl.zst --ops 812000,1204000
  uringtop explain -p $EPOLL_PID $URING_PID -d 30 --per sendto,send
  uringtop explain -- fio job.fio
  uringtop explain DIR                     what `uringtop compare -o DIR` said

The first run is the baseline. A process and its descendants are one run, however many are named.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, mut_args(without_default_target))]
pub struct Args {
    /// Recordings, one run each, or a folder from `compare -o`; --comm chooses among the processes
    #[arg(value_name = "FILE", conflicts_with_all = ["pids", "cgroup", "command", "duration"])]
    #[arg(conflicts_with_all = ["no_children", "probes", "time_all", "overhead", "capacity"])]
    #[arg(conflicts_with_all = ["budget", "exact", "interrupt_isolated"])]
    files: Vec<PathBuf>,

    /// Stop after this long [default: 10, or when the COMMAND exits]
    #[arg(short, long, value_name = "SECS", value_parser = parse_duration)]
    #[arg(conflicts_with_all = ["from", "to"])]
    duration: Option<Duration>,

    /// Print one JSON object; a COMMAND's standard output then goes to standard error
    #[arg(long, help_heading = "Output")]
    json: bool,

    #[command(flatten)]
    unit: UnitArgs,

    #[command(flatten)]
    window: TimeRange,

    #[command(flatten)]
    target: TargetArgs,
}

fn without_default_target(arg: clap::Arg) -> clap::Arg {
    let is_target = arg.get_help_heading().is_some_and(|heading| heading.starts_with("Target"));
    if is_target { arg.help_heading("Target") } else { arg }
}

pub fn run(args: Args) -> Result<u8> {
    if let Some(folder) = args.files.iter().find(|path| TurnLog::is_in(path) || sweep::is_in(path))
    {
        let Args { files, unit, window, target, .. } = &args;
        let chooses = !unit.ops.is_empty() || !unit.per.names.is_empty() || target.comm.is_some();
        if files.len() > 1 || chooses || *window != TimeRange::default() {
            let name = display_name(folder);
            bail!(UsageError(format!(
                "{name} is a whole comparison; give it alone, or with --json"
            )));
        }
        if sweep::is_in(folder) {
            return sweep::print(folder, args.json).map(|()| 0);
        }
        return print(&of_rounds(&TurnLog::read(folder)?, folder)?, None, args.json).map(|()| 0);
    }
    let (mut runs, ending) =
        if args.files.is_empty() { measure(&args)? } else { (read(&args)?, Ending::default()) };
    args.unit.apply(&mut runs)?;
    ending.exit_status(print(&Explanation::of(&runs), None, args.json))
}

/// The traced turns' recordings are named from `folder`.
pub fn of_rounds(rounds: &Rounds, folder: &Path) -> Result<Explanation> {
    let rounds = rounds.printable();
    ensure!(!rounds.runs.is_empty(), "there is no run to explain");
    ensure!(BTreeSet::from_iter(&rounds.runs).len() == rounds.runs.len(), "two runs have one name");
    let mut traced = Vec::new();
    for name in &rounds.runs {
        let turns = rounds.turns.iter().filter(|turn| turn.run == *name);
        let files = Vec::from_iter(turns.flat_map(|it| &it.recording).map(|it| folder.join(it)));
        let read = |files: &[PathBuf]| -> Result<Run> {
            let series = Series::new(&rounds.per, Selection::default());
            let mut run = Recorded::read(files, TimeRange::default(), series)?.as_one_run();
            run.name.clone_from(name);
            Ok(run)
        };
        if !files.is_empty() {
            let later = Vec::from_iter(files.iter().map(|it| it.with_file_name(WITHOUT_START_UP)));
            let has_start_up = later != files && later.iter().all(|path| path.exists());
            let mut run = read(&files)?;
            run.at_work = has_start_up.then(|| read(&later)).transpose()?.map(Box::new);
            traced.push(run);
        }
    }
    Ok(Explanation::of_rounds(&rounds, traced))
}

/// What `--json` prints.
#[derive(serde::Serialize)]
pub(super) struct Answer<'a> {
    /// The text's opening sentences.
    pub summary: Vec<String>,
    /// Its sentences on the most that could be saved.
    bounds: Vec<String>,
    /// Its sentences on waits and advice.
    next: Vec<String>,
    #[serde(flatten)]
    explanation: &'a Explanation,
    #[serde(skip_serializing_if = "Option::is_none")]
    gate: Option<&'a Gate>,
}

impl<'a> Answer<'a> {
    pub fn new(explanation: &'a Explanation, gate: Option<&'a Gate>) -> Self {
        let summary = verdicts(explanation, &str::to_owned);
        Self {
            summary,
            bounds: bounds(explanation),
            next: next_steps(explanation),
            explanation,
            gate,
        }
    }
}

pub fn print(explanation: &Explanation, gate: Option<&Gate>, json: bool) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    if json {
        serde_json::to_writer(&mut out, &Answer::new(explanation, gate))?;
        writeln!(out)?;
    } else {
        write_explanation(&mut out, explanation, gate)?;
    }
    out.flush().context("cannot write to standard output")
}

fn read(args: &Args) -> Result<Vec<Run>> {
    check_count(args.files.len())?;
    if args.files.len() > 1 {
        args.unit.check(args.files.len())?;
    }
    let names = args.target.comm.iter().map(|name| Text::from_bytes(name.as_encoded_bytes()));
    let names: Vec<_> = names.collect();
    let mut runs = Vec::new();
    for path in &args.files {
        let recorded = args.unit.read(path, args.window, &names)?;
        ensure!(
            !recorded.sum.processes.is_empty(),
            "{} holds no process; record again while the target runs",
            display_name(path)
        );
        // One recording of `-p A B` is two runs.
        let services = if args.files.len() == 1 { recorded.each_target() } else { Vec::new() };
        if (2..=MOST_RUNS).contains(&services.len()) {
            return Ok(named_after_programs(services));
        }
        runs.push(recorded.as_one_run());
    }
    let folder = |path: &PathBuf| path.parent().map_or_else(PathBuf::new, Path::to_owned);
    let folders: Vec<_> = args.files.iter().map(folder).collect();
    let ways = [&[stems(&args.files), stems(&folders)][..], &ways_of_programs(&runs)].concat();
    name_runs(&mut runs, &ways, LONGEST_NAME);
    Ok(runs)
}

fn measure(args: &Args) -> Result<(Vec<Run>, Ending)> {
    let TargetArgs { pids, command, .. } = &args.target;
    if args.target.is_whole_host() {
        bail!(UsageError("explain needs recordings, `-p PID [PID]` or `-- COMMAND`".into()));
    }
    if args.window != TimeRange::default() {
        bail!(UsageError("--from and --to are for recordings; for a live run use -d".into()));
    }
    if pids.is_none() {
        args.unit.check(1)?;
    }
    let duration = args.duration.or(command.is_empty().then_some(DEFAULT_DURATION));
    let is_long = duration.is_some_and(|duration| duration >= DEFAULT_DURATION);
    let interval = if is_long { LONG_INTERVAL } else { INTERVAL };
    let schedule = Schedule { interval, count: None, duration };
    let mut target = args.target.with_budget(BUDGET);
    target.probing.wants_quiet = true;
    let mut session = Session::start(&target, schedule, Streams::diverted_if(args.json))?;
    let targets = session.target_pids().to_vec();
    if targets.len() <= 2 {
        args.unit.check(targets.len().max(1))?;
    }
    session.announce();

    let (mut sum, mut series) =
        (Snapshot::default(), Series::new(&args.unit.per.names, Selection::default()));
    let mut judge = Judge::default();
    while let Some(interval) = session.next_interval()? {
        judge.add(&interval);
        series.add(&interval);
        sum.merge(&interval);
    }
    let ending = session.finish();
    ensure!(!sum.processes.is_empty(), "nothing was measured, so there is nothing to explain");
    sum.findings = judge.findings(&sum);
    let services = Run::each_target(&targets, &sum, &series);
    let is_comparison = (2..=MOST_RUNS).contains(&services.len());
    let runs = if is_comparison { services } else { vec![Run::whole(&sum, &series)] };
    Ok((named_after_programs(runs), ending))
}

fn check_count(runs: usize) -> Result<(), UsageError> {
    if runs > MOST_RUNS {
        let advice = "use `diff` for more, and name the folder of a rotated recording";
        return Err(UsageError(format!("explain compares at most {MOST_RUNS} runs; {advice}")));
    }
    Ok(())
}

fn named_after_programs(mut runs: Vec<Run>) -> Vec<Run> {
    let ways = ways_of_programs(&runs);
    name_runs(&mut runs, &ways, LONGEST_NAME);
    runs
}

fn ways_of_programs(runs: &[Run]) -> [Vec<String>; 3] {
    let ways: [fn(&Run) -> String; 3] = [
        |run| run.total.comm.to_string(),
        |run| run.total.model.to_string(),
        |run| format!("pid {}", run.total.pid),
    ];
    ways.map(|way| runs.iter().map(way).collect())
}
