//! One measurement from attach to its end: the target, the clock and the signals.

use std::time::Duration;

use anyhow::{Result, bail};

use crate::args::TargetArgs;
use crate::snapshot::Snapshot;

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

pub struct Session {}

impl Session {
    /// Attaches, starts the command if there is one, and takes over SIGINT, SIGTERM and SIGHUP.
    /// It starts no threads, and needs no privilege afterwards.
    pub fn start(_target: &TargetArgs, _schedule: Schedule) -> Result<Self> {
        bail!("no collector")
    }

    /// Says on standard error that measuring has begun: `uringtop: measuring ...`.
    pub fn announce(&self) {}

    /// Waits for the interval to end, but for no longer than `timeout`.
    pub fn poll(&mut self, _timeout: Duration) -> Result<Progress> {
        Ok(Progress::Ended)
    }

    /// Blocks until the interval ends. None once measuring is over.
    pub fn next_interval(&mut self) -> Result<Option<Snapshot>> {
        Ok(None)
    }

    /// Ends the interval now, outside the schedule.
    pub fn sample(&mut self) -> Result<Snapshot> {
        bail!("no collector")
    }

    /// The processes named by `-p` or started as the command.
    pub fn target_pids(&self) -> &[u32] {
        &[]
    }

    /// Every tracepoint that uringtop knows, and whether it is attached.
    pub fn probes(&self) -> Vec<(&'static str, bool)> {
        Vec::new()
    }

    /// Detaches and returns the exit status: the command's if it ended by itself, otherwise 0.
    /// A command that is still running is terminated.
    pub fn finish(self) -> u8 {
        0
    }
}
