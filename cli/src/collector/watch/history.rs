//! What each watched thread was doing, as far back as a reply may reach.

use std::collections::VecDeque;

use super::place::Place;
use crate::collector::names::{nth, syscalls};
use crate::collector::skeleton::types::{look, pose, pose_flag, run_state};
use crate::snapshot::{Histogram, Reason};

/// About two seconds of a busy thread. A sleep takes one look, however long it is.
const LOOKS_OF_A_SERVER: usize = 2048;
/// Enough for a thread's first reply.
const LOOKS_OF_ANOTHER: usize = 128;

#[derive(Default)]
pub struct History {
    pub pid: u32,
    pub tid: u32,
    /// Oldest first.
    pub looks: VecDeque<look>,
    /// The CPU time of one step, by reply.
    pub step_times: Histogram,
    /// The cgroup whose quota last throttled it.
    pub quota: Place,
    /// The last call that it slept in, of those that the kernel resumes under another name.
    resumable: Option<u16>,
}

impl History {
    pub fn of(pid: u32, tid: u32) -> Self {
        Self { pid, tid, ..Self::default() }
    }

    /// A ring's completions interrupt its thread's sleeps, which then go on as restart_syscall.
    pub fn name_resumed_call(&mut self, pose: &mut pose) {
        if !matches!(pose.why(), Reason::Sleep | Reason::Futex | Reason::PollWait) {
        } else if syscalls::name(pose.syscall.into()) == "restart_syscall" {
            pose.syscall = self.resumable.unwrap_or(pose.syscall);
        } else {
            self.resumable = Some(pose.syscall);
        }
    }

    pub fn trim(&mut self) {
        let kept = if self.step_times.count() > 0 { LOOKS_OF_A_SERVER } else { LOOKS_OF_ANOTHER };
        self.looks.drain(..self.looks.len().saturating_sub(kept));
        self.looks.shrink_to(2 * kept);
    }

    /// The looks taken in this time.
    pub fn within(&self, from: u64, to: u64) -> impl Iterator<Item = &look> + Clone {
        self.looks.range(self.index_at(from)..self.index_at(to.max(from)))
    }

    /// The looks that hold in this time, each with how long it does.
    pub fn covering(&self, from: u64, to: u64) -> impl Iterator<Item = (&look, u64)> {
        let indices = self.index_at(from).saturating_sub(1)..self.index_at(to.max(from));
        let spans = indices.map(move |index| {
            let end = self.looks.get(index + 1).map_or(to, |next| next.ns.min(to));
            (&self.looks[index], end.saturating_sub(self.looks[index].ns.max(from)))
        });
        spans.filter(|&(_, ns)| ns > 0)
    }

    /// The last look before this time, and the first one after.
    pub fn around(&self, ns: u64) -> impl Iterator<Item = &look> {
        let index = self.index_at(ns);
        self.looks.range(index.saturating_sub(1)..self.looks.len().min(index + 1))
    }

    fn index_at(&self, ns: u64) -> usize {
        self.looks.partition_point(|look| look.ns < ns)
    }
}

impl pose {
    pub fn is(&self, state: run_state) -> bool {
        u32::from(self.state) == state.0
    }

    pub fn has(&self, flag: pose_flag) -> bool {
        u32::from(self.flags) & flag.0 != 0
    }

    pub fn why(&self) -> Reason {
        nth(Reason::ALL, self.reason.into())
    }
}
