//! Records traced turns. Attaching is slow, so one collector serves every variant in a row of them.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use clap::ValueEnum;

use super::process::Tree;
use crate::args::{ProbeArgs, ProbeGroup, TargetArgs};
use crate::collector::{Collector, Options, Target};
use crate::findings::Judge;
use crate::measures::{Grouping, ServiceTracker};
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
    pub start_up: Option<Snapshot>,
}

impl Tracer {
    pub const TIDY_EVERY: Duration = Duration::from_millis(100);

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
        })
    }

    pub fn serves(&self, tree: Tree, probes: &[String]) -> bool {
        self.keepers.contains(&tree.keeper) && self.probes == probes
    }

    pub fn tidy(&mut self) -> Result<()> {
        if self.tidied.elapsed() >= Self::TIDY_EVERY {
            self.collector.tidy()?;
            self.tidied = Instant::now();
        }
        Ok(())
    }

    /// What one tree did since the last call, as a service without its keeper.
    pub fn take(&mut self, tree: Tree) -> Result<Snapshot> {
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
