//! "Show me one": turns the collector's spans into a timeline, and its stacks into flame graphs.

pub mod chrome;
pub mod destination;
pub mod differential;
pub mod flame;
pub mod naming;
pub mod pprof;
pub mod profile;
pub mod slowest;
pub mod threads;
pub mod timeline;
mod trace_file;
pub mod window;

use std::time::Duration;

use anyhow::{Result, bail};

use crate::args::TargetArgs;
use crate::collector::Drill;
use crate::measures::replies::served;
use crate::render::lost_events;
use crate::session::{Ending, Progress, Schedule, Session};
use crate::snapshot::{Replies, Row, Snapshot};
pub use crate::stdio::say;
use destination::Destination;

/// A session whose ledger is read only for its replies, and for what was lost or unavailable.
pub struct Measurement {
    pub session: Session,
    /// Holds no processes.
    pub blind_spots: Snapshot,
    /// Of all the processes.
    pub replies: Replies,
}

impl Measurement {
    /// Refuses to start if one of the ledger's tables in `needs` cannot be filled.
    pub fn start(
        target: &TargetArgs,
        duration: Option<Duration>,
        drill: Drill,
        needs: Option<&str>,
        output: &Destination,
    ) -> Result<Self> {
        // Reading the ledger this often frees the kernel's slots of exited processes.
        let schedule = Schedule { interval: Duration::from_secs(1), count: None, duration };
        let session = Session::start_with(target, schedule, output.streams(), Some(drill))?;
        let mut measurement =
            Self { session, blind_spots: Snapshot::default(), replies: Replies::default() };
        measurement.read_ledger()?;
        if let Some(why) = needs.and_then(|table| measurement.blind_spots.unavailable.get(table)) {
            let what =
                if needs == Some("slow") { "find slow replies" } else { "take these stacks" };
            bail!("cannot {what}: {why}; `uringtop check` lists what can be measured");
        }
        measurement.session.announce();
        Ok(measurement)
    }

    /// Waits for no longer than `timeout`. False once measuring is over.
    pub fn wait(&mut self, timeout: Duration) -> Result<bool> {
        match self.session.poll(timeout)? {
            Progress::Waiting => {}
            Progress::Interval(snapshot) => self.note(*snapshot),
            Progress::Ended => return Ok(false),
        }
        Ok(true)
    }

    pub fn read_ledger(&mut self) -> Result<()> {
        self.session.sample().map(|snapshot| self.note(snapshot))
    }

    /// Detaches, and says what the probes missed.
    pub fn finish(self) -> Ending {
        let ending = self.session.finish();
        if self.blind_spots.lost_total() > 0 {
            say(&format!("the probes lost events: {}", lost_events(&self.blind_spots)));
        }
        ending
    }

    fn note(&mut self, snapshot: Snapshot) {
        snapshot.processes.iter().for_each(|process| self.replies.merge(&served(process)));
        self.blind_spots.merge(&Snapshot {
            processes: Vec::new(),
            findings: Vec::new(),
            ..snapshot
        });
    }
}
