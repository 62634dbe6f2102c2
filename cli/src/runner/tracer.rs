//! Records traced turns. Attaching is slow, so one collector serves every variant in a row of them.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use clap::ValueEnum;

use super::process::Tree;
use super::schedule::Score;
use crate::args::{ProbeArgs, ProbeGroup, TargetArgs};
use crate::collector::{Collector, Options, Target};
use crate::findings::Judge;
use crate::measures::{CPU, Grouping, Operations, ServiceTracker, sum_of};
use crate::recording::{self, Destination, Header, Recorder};
use crate::snapshot::{Snapshot, Text};

pub const RECORDING: &str = "recording.jsonl.zst";
/// Beside it, the same turn from when its I/O began.
pub const WITHOUT_START_UP: &str = "without-start-up.jsonl.zst";

pub struct Tracer {
    collector: Collector,
    services: ServiceTracker,
    keepers: Vec<u32>,
    probes: Vec<String>,
    tidied: Instant,
    /// What a command did in this turn before its I/O began.
    start_up: Option<Snapshot>,
    /// The turn so far, if its work is counted here.
    steps: Option<Vec<Score>>,
}

/// Its operations, and its CPU time without the probes'.
pub fn score(part: &Snapshot) -> Score {
    let total = sum_of(&Vec::from_iter(&part.processes));
    Score {
        work: Operations::of(&total, part, &[]).count.unwrap_or(0) as f64,
        seconds: part.seconds.seconds(),
        cpu_seconds: CPU.of(&total, part).unwrap_or(0) as f64 / 1e9,
    }
}

impl Tracer {
    pub const STEP: Duration = Duration::from_millis(40);

    pub fn attach(keepers: Vec<u32>, probes: &[String]) -> Result<Self> {
        let groups = probes.iter().map(|name| ProbeGroup::from_str(name, false));
        let groups = groups.collect::<Result<_, _>>().map_err(|why| anyhow!(why))?;
        let collector = Collector::attach(&Options {
            target: Target::Ids(keepers.clone()),
            follow_children: true,
            probing: ProbeArgs { probes: groups, ..ProbeArgs::default() },
            drill: None,
        })?;
        let services = ServiceTracker::new(Grouping::ByTarget(keepers.clone()));
        Ok(Self {
            collector,
            services,
            keepers,
            probes: probes.into(),
            tidied: Instant::now(),
            start_up: None,
            steps: None,
        })
    }

    pub fn serves(&self, tree: Tree, probes: &[String]) -> bool {
        self.keepers.contains(&tree.keeper) && self.probes == probes
    }

    /// What came before is no part of the turn.
    pub fn begin_turn(&mut self, tree: Tree, counts_work: bool) -> Result<()> {
        (self.start_up, self.steps) = (None, counts_work.then(Vec::new));
        self.take(tree).map(drop)
    }

    /// To be called every `STEP` of a turn.
    pub fn look(&mut self, tree: Tree, is_disk_busy: bool) -> Result<()> {
        if is_disk_busy && self.start_up.is_none() {
            self.start_up = Some(self.take(tree)?);
        } else if self.tidied.elapsed() >= Self::STEP {
            let step = self.steps.is_some().then(|| self.take(tree)).transpose()?;
            match self.steps.as_mut().zip(step) {
                Some((steps, step)) => steps.push(score(&step)),
                None => {
                    // The load has closed its connections by the end of the turn.
                    self.collector.walk_sockets(false)?;
                    self.collector.tidy()?;
                }
            }
            self.tidied = Instant::now();
        }
        Ok(())
    }

    /// The whole turn and, if it had a start-up, the part after that.
    pub fn end_turn(&mut self, tree: Tree) -> Result<Vec<Snapshot>> {
        let rest = self.take(tree)?;
        self.steps.iter_mut().for_each(|steps| steps.push(score(&rest)));
        let mut whole = self.start_up.take();
        whole.iter_mut().for_each(|start_up| start_up.merge(&rest));
        Ok(whole.into_iter().chain([rest]).collect())
    }

    /// Of the turn that has ended, the steps in which work flowed, less the two that it partly filled.
    pub fn counted(&self) -> Option<Score> {
        let steps = self.steps.as_ref()?;
        let most = steps.iter().map(|step| step.work).fold(0.0, f64::max);
        let flows = |step: &Score| step.work >= most / 4.0;
        let flow = &steps[steps.iter().position(flows)?..=steps.iter().rposition(flows)?];
        let inner = if flow.len() > 3 { &flow[1..flow.len() - 1] } else { flow };
        Some(inner.iter().fold(Score::default(), |sum, &step| sum + step))
    }

    /// What one tree did since the last call, as a service without its keeper.
    fn take(&mut self, tree: Tree) -> Result<Snapshot> {
        let mut snapshot = self.collector.snapshot()?;
        self.services.note(&mut snapshot);
        snapshot.processes.retain(|one| one.service == tree.keeper && one.pid != tree.keeper);
        // The shell that starts a program does not speak for it.
        let by_rank =
            snapshot.processes.iter().map(|one| (one.comm == "sh", one.started_ns, one.pid));
        let head = by_rank.min().map_or(0, |(.., pid)| pid);
        snapshot.processes.iter_mut().for_each(|process| process.service = head);

        Ok(snapshot)
    }

    pub fn save(&self, turn: &Snapshot, path: &Path, labels: BTreeMap<Text, Text>) -> Result<()> {
        let head = Vec::from_iter(turn.processes.first().map(|process| process.service));
        let by_pid = TargetArgs { pids: Some(Vec::new()), ..TargetArgs::default() };
        let header = Header {
            labels,
            start_ns: turn.start_ns,
            interval_seconds: turn.seconds,
            target: recording::Target::describe(&by_pid, &head),
            probes: self
                .collector
                .probes()
                .into_iter()
                .map(|(name, on)| (name.into(), on))
                .collect(),
            ..Header::now()
        };
        let mut recorder = Recorder::begin(Destination::claim(path, true, None, false)?, header)?;
        recorder.write(&Snapshot { findings: Judge::default().alone(turn), ..turn.clone() })?;
        recorder.finish().map(drop)
    }
}
