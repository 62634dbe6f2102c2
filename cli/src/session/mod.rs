//! One measurement from attach to its end: the target, the clock and the signals.

mod command;
mod ending;
mod process_tree;
mod target;
mod watch;

use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use crate::args::{TargetArgs, UsageError};
use crate::collector::{Collector, Drill, Options, Target};
use crate::findings::Judge;
use crate::measures::ServiceTracker;
use crate::snapshot::Snapshot;
use crate::stdio::say;
use command::Launched;
pub use command::Streams;
pub use ending::{Ending, Unwatched, running_in};
use process_tree::Identity;
use watch::{Event, Watch};

/// A process is reported as exited just before its last context switch.
const TIME_FOR_LAST_SWITCH: Duration = Duration::from_millis(20);
/// Descendants that are on their way out with the target get this long to follow it.
const TIME_FOR_DESCENDANTS: Duration = Duration::from_millis(200);
/// Keeps a table that stays full from turning the collector into a busy loop.
const SHORTEST_TIDY_GAP: Duration = Duration::from_millis(20);

/// When to take Snapshots and when to stop.
#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    pub interval: Duration,
    pub count: Option<u64>,
    pub duration: Option<Duration>,
}

pub enum Progress {
    /// The interval is still running.
    Waiting,
    /// One interval's deltas, with its findings. The last interval may be short.
    Interval(Box<Snapshot>),
    Ended,
}

/// What ended the measuring.
enum Stop {
    /// `-d` or `-n`.
    Schedule,
    Signal,
    /// With the descendants that were still running.
    TargetsExited(Option<Unwatched>),
}

/// When dropped, it ends a command that was cut short.
pub struct Session {
    collector: Collector,
    watch: Watch,
    command: Option<Launched>,
    pids: Vec<u32>,
    services: ServiceTracker,
    judge: Judge,
    description: String,
    interval: Duration,
    interval_end: Instant,
    intervals_left: Option<u64>,
    deadline: Option<Instant>,
    last_tidy: Instant,
    next_tidy: Option<Instant>,
    stop: Option<Stop>,
    /// For when the `-p` target that was last seen has exited.
    advice: Option<String>,
}

impl Session {
    /// Attaches, starts the command if there is one, and takes over SIGINT, SIGTERM and SIGHUP.
    /// It starts no threads, and needs no privilege afterwards.
    pub fn start(args: &TargetArgs, schedule: Schedule, streams: Streams) -> Result<Self> {
        Self::start_with(args, schedule, streams, None)
    }

    /// Like `start`, and has the collector gather a timeline or stacks as well.
    pub fn start_with(
        args: &TargetArgs,
        schedule: Schedule,
        streams: Streams,
        drill: Option<Drill>,
    ) -> Result<Self> {
        if drill.is_some() && args.probing.budget.is_some() {
            bail!(UsageError("a timeline or stacks need every event; leave out --budget".into()));
        }
        let options = Options {
            target: target::parse(args)?,
            follow_children: !args.no_children,
            probing: args.probing.clone(),
            drill,
        };
        let watch = Watch::new()?;
        let collector = Collector::attach(&options)?;
        // Whatever is measured beside a command gets ended with it, so no other target may be.
        let command = match (&options.target, args.command.split_first()) {
            (Target::Command, Some((program, rest))) => {
                Some(Launched::start(program, rest, streams)?)
            }
            _ => None,
        };
        let pids = match &options.target {
            Target::Ids(ids) => running_processes(&collector, ids)?,
            _ => command.iter().map(Launched::pid).collect(),
        };
        let now = Instant::now();
        let mut session = Self {
            services: ServiceTracker::new(target::grouping(args, &pids)),
            judge: Judge::default(),
            description: target::describe(args, &pids),
            collector,
            watch,
            command,
            pids,
            interval: schedule.interval,
            interval_end: now + schedule.interval,
            intervals_left: schedule.count,
            deadline: schedule.duration.map(|duration| now + duration),
            last_tidy: now,
            next_tidy: None,
            stop: None,
            advice: None,
        };
        session.pids.iter().try_for_each(|&pid| session.watch.follow(pid))?;
        Ok(session)
    }

    /// Says on standard error that measuring has begun: `uringtop: measuring ...`.
    pub fn announce(&self) {
        let caveat = if self.collector.has_matched() || self.command.is_some() {
            ""
        } else {
            " (none is running yet)"
        };
        say(&format!("measuring {}{caveat}", self.description));
    }

    /// Waits for the interval to end, but for no longer than `timeout`.
    pub fn poll(&mut self, timeout: Duration) -> Result<Progress> {
        if self.has_ended() {
            return Ok(Progress::Ended);
        }
        let due =
            self.deadline.map_or(self.interval_end, |deadline| deadline.min(self.interval_end));
        let give_up = Instant::now().checked_add(timeout).map_or(due, |moment| moment.min(due));
        loop {
            let chores = [self.next_tidy, self.collector.budget_due()];
            let wake = chores.into_iter().flatten().fold(give_up, Instant::min);
            match self
                .watch
                .wait(self.collector.pressure(), wake.saturating_duration_since(Instant::now()))?
            {
                Event::Signalled => return self.end_interval(Some(Stop::Signal)),
                Event::TargetsExited => return self.end_with_targets(),
                Event::Pressure => {
                    self.collector.keep_budget()?;
                    self.tidy()?
                }
                Event::Nothing if self.next_tidy.is_some_and(|tidy| tidy <= Instant::now()) => {
                    self.tidy()?
                }
                Event::Nothing => {}
            }
            if self.collector.budget_due().is_some_and(|due| due <= Instant::now()) {
                self.collector.keep_budget()?;
            }
            let now = Instant::now();
            if now >= due {
                self.intervals_left = self.intervals_left.map(|left| left - 1);
                let is_last = self.intervals_left == Some(0)
                    || self.deadline.is_some_and(|deadline| now >= deadline);
                return self.end_interval(is_last.then_some(Stop::Schedule));
            }
            if now >= give_up {
                return Ok(Progress::Waiting);
            }
        }
    }

    /// How long `poll` can be put off before it is late for an interval's end or a window's edge.
    pub fn quiet_for(&self) -> Duration {
        let due =
            self.collector.budget_due().map_or(self.interval_end, |due| due.min(self.interval_end));
        due.saturating_duration_since(Instant::now())
    }

    /// Whether the last interval has been given out.
    pub fn has_ended(&self) -> bool {
        self.stop.is_some()
    }

    /// Blocks until the interval ends. None once measuring is over.
    pub fn next_interval(&mut self) -> Result<Option<Snapshot>> {
        loop {
            match self.poll(self.interval)? {
                Progress::Waiting => {}
                Progress::Interval(snapshot) => return Ok(Some(*snapshot)),
                Progress::Ended => return Ok(None),
            }
        }
    }

    /// Ends the interval now, outside the schedule, and evaluates no findings.
    pub fn sample(&mut self) -> Result<Snapshot> {
        let mut snapshot = self.collector.snapshot()?;
        self.services.note(&mut snapshot);
        if self.command.is_none() {
            let target = snapshot.processes.iter().find(|process| self.pids.contains(&process.pid));
            self.advice = target.map(ending::how_to_follow).or(self.advice.take());
        }
        Ok(snapshot)
    }

    pub fn collector(&mut self) -> &mut Collector {
        &mut self.collector
    }

    /// The processes named by `-p` or started as the command.
    pub fn target_pids(&self) -> &[u32] {
        &self.pids
    }

    /// Every tracepoint that uringtop knows, and whether it is attached.
    pub fn probes(&self) -> Vec<(&'static str, bool)> {
        self.collector.probes()
    }

    /// Detaches. A command that was cut short is terminated, with its descendants.
    pub fn finish(mut self) -> Ending {
        if !self.collector.has_matched() && self.command.is_none() {
            say(&format!(
                "found nothing to measure (the target was {}); check the name, and that it is visible in this PID namespace",
                self.description
            ));
        }
        let (unwatched, advice) = match &self.stop {
            Some(Stop::TargetsExited(survivors)) => (survivors.clone(), self.advice.take()),
            Some(Stop::Signal) | None if self.command.is_some() => {
                (Some(Unwatched::CutShort), None)
            }
            _ => (None, None),
        };
        let status = self.command.as_mut().and_then(Launched::exit_status).unwrap_or(0);
        Ending { status, unwatched, advice }
    }

    fn last_sample(&mut self) -> Result<Snapshot> {
        let mut snapshot = self.collector.last_snapshot()?;
        self.services.note(&mut snapshot);
        Ok(snapshot)
    }

    fn end_with_targets(&mut self) -> Result<Progress> {
        std::thread::sleep(TIME_FOR_LAST_SWITCH);
        let mut snapshot = self.sample()?;
        let mut survivors = running_in(&snapshot);
        if !survivors.is_empty() {
            std::thread::sleep(TIME_FOR_DESCENDANTS);
            let later = self.last_sample()?;
            survivors = running_in(&later);
            snapshot.merge(&later);
        }
        let outlived = (!survivors.is_empty()).then_some(Unwatched::Outlived(survivors));
        self.stop = Some(Stop::TargetsExited(outlived));
        Ok(self.judge(snapshot))
    }

    fn end_interval(&mut self, stop: Option<Stop>) -> Result<Progress> {
        let is_last = stop.is_some() || self.intervals_left == Some(1);
        let snapshot = if is_last { self.last_sample()? } else { self.sample()? };
        let interval = self.judge(snapshot);
        self.stop = stop;
        // After a stop or a stall, one long interval is better than a burst of empty ones.
        let now = Instant::now();
        self.interval_end += self.interval;
        if self.interval_end < now + self.interval / 4 {
            self.interval_end = now + self.interval;
        }
        Ok(interval)
    }

    fn judge(&mut self, mut snapshot: Snapshot) -> Progress {
        snapshot.findings = self.judge.alone(&snapshot);
        Progress::Interval(Box::new(snapshot))
    }

    fn tidy(&mut self) -> Result<()> {
        let rest = SHORTEST_TIDY_GAP.saturating_sub(self.last_tidy.elapsed());
        std::thread::sleep(rest.min(self.quiet_for()));
        let again = self.collector.tidy()?;
        self.last_tidy = Instant::now();
        self.next_tidy = again.map(|delay| self.last_tidy + delay);
        Ok(())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // What a command leaves behind of its own accord, such as a daemon, is its business.
        if matches!(self.stop, Some(Stop::TargetsExited(_))) {
            return;
        }
        if let Some(command) = self.command.take() {
            command.terminate(|| {
                let processes = self.collector.snapshot().unwrap_or_default().processes;
                let running = processes.iter().filter(|process| !process.exited);
                running.map(|process| Identity::measured(process.identity())).collect()
            });
        }
    }
}

fn running_processes(collector: &Collector, ids: &[u32]) -> Result<Vec<u32>> {
    let mut pids = Vec::new();
    for &id in ids {
        match collector.process_of(id)? {
            Some(pid) if pids.contains(&pid) => {}
            Some(pid) => pids.push(pid),
            None => bail!(
                "no running process has PID {id}; check with `ps` in this PID namespace (kernel threads cannot be targets)"
            ),
        }
    }
    Ok(pids)
}
