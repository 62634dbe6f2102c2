//! Where the view gets its Snapshots: a running measurement, or a recording.

use std::time::Duration;

use anyhow::Result;

use crate::findings::Expected;
use crate::snapshot::{Nanos, Snapshot, Text};

pub enum Feed {
    /// The next interval is not over yet. Only a live source says this.
    Waiting,
    /// One interval's deltas, with its findings.
    Interval(Box<Snapshot>),
    /// A live view closes. A replay stays on its last interval, and may seek back.
    Ended,
}

/// The view keeps the time of a replay (pause, step, speed), so a recording only reads and seeks.
pub trait Source {
    /// The next interval. A live source waits up to `timeout` for it; a recording never waits.
    fn next(&mut self, timeout: Duration) -> Result<Feed>;

    /// How long a live source can be left alone before it has something to do.
    fn quiet_for(&self) -> Duration {
        Duration::ZERO
    }

    /// Lifts a live source's budget, or puts it back.
    fn toggle_budget(&mut self) {}

    /// What a recording covers. None for a live source.
    fn timeline(&self) -> Option<Timeline> {
        None
    }

    /// Makes `next` go on from the first interval that ends after this time, in nanoseconds
    /// since the epoch. It is called only with times within the timeline.
    fn seek(&mut self, _epoch_ns: u64) -> Result<()> {
        Ok(())
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Timeline {
    /// The first interval's `start_ns`.
    pub start_ns: u64,
    /// From there to the end of the last interval.
    pub length: Nanos,
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// What is being shown, for the top line: the target, or the recording's name.
    pub title: String,
    /// The view opens on the service of these, or on two side by side; otherwise on the list.
    pub pids: Vec<u32>,
    /// False for a whole host. A target's list opens with each service's total.
    pub has_target: bool,
    /// The names given to `--per`.
    pub per: Vec<Text>,
    pub expected: Expected,
}
