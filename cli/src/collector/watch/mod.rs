//! Turns the looks at the threads that serve, and a sample of their replies, into the tables
//! `slow`, `starved` and `stalls`. Under a budget it also finds the requests that workers and disks
//! hold.

mod disks;
mod history;
mod place;
mod reply;
mod rows;
mod split;
mod stalls;
mod starvation;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::Collector;
use super::host_usage::Counters;
use super::names::{Names, nth};
use super::read::records::cgroup_path;
use super::read::shared_memory::fresh;
use super::skeleton::decode;
use super::skeleton::types::{held_request, look, loss, quota_name, sampled_reply, watch_record};
use crate::snapshot::{Call, Holdup, Nanos, Path, Process, Role, Text};
use disks::DiskSearch;
use history::History;
use place::{Place, Sites};
pub use reply::SlowReply;
use rows::Gathered;
use split::{Piece, Split};
use stalls::Loop;

/// Of the kernel's buffer, for each CPU. A CPU that serves fills half of it in about a second.
pub const BUFFER_BYTES_PER_CPU: u32 = 1 << 19;
/// Loops beyond this many are forgotten, the longest unseen first.
const MOST_LOOPS: usize = 1024;

#[derive(Default)]
pub struct Watcher {
    names: Names,
    own_name: Text,
    /// By watch.
    threads: FxHashMap<u8, History>,
    /// By process and address.
    loops: FxHashMap<(u32, u64), Loop>,
    replies: Vec<sampled_reply>,
    sites: Sites,
    /// By PID.
    gathered: FxHashMap<u32, Gathered>,
    disks: DiskSearch,
    lost: u64,
    /// None until they are first asked for.
    single_replies: Option<Vec<SlowReply>>,
}

impl Watcher {
    pub fn new(names: Names) -> Self {
        let own_name = std::fs::read("/proc/self/comm").unwrap_or_default();
        Self { names, own_name: Text::from_bytes(own_name.trim_ascii_end()), ..Self::default() }
    }

    pub fn note(&mut self, record: &[u8]) {
        match watch_record(record.first().copied().unwrap_or(0).into()) {
            watch_record::WATCH_LOOK => self.note_look(decode(record)),
            watch_record::WATCH_REPLY => self.replies.push(decode(record)),
            watch_record::WATCH_HELD_REQUEST => {
                let held_request { pid, op, path, ns, request, .. } = decode(record);
                let held = (self.names.opcode(op.into()), nth(Path::ALL, path.into()), Nanos(ns));
                self.gathered.entry(pid).or_default().held.insert(request, held);
            }
            watch_record::WATCH_QUOTA => {
                let quota_name { watch, pid, tid, length, names, .. } = decode(record);
                let names = names.get(..length.into()).unwrap_or_default();
                self.history(watch, pid, tid).quota = Place::Named(cgroup_path(names));
            }
            _ => {}
        }
    }

    fn history(&mut self, watch: u8, pid: u32, tid: u32) -> &mut History {
        let history = self.threads.entry(watch).or_default();
        if (history.pid, history.tid) != (pid, tid) {
            *history = History::of(pid, tid);
        }
        history
    }

    fn note_look(&mut self, mut look: look) {
        let history = self.history(look.watch, look.pid, look.tid);
        history.name_resumed_call(&mut look.pose);
        let looks = &mut history.looks;
        let previous = looks.back().copied();
        // Two CPUs can look at once, and send in the other order.
        if previous.is_some_and(|previous| previous.ns > look.ns) {
            return;
        }
        looks.push_back(look);
        if look.event_loop != 0 {
            let event_loop = self.loops.entry((look.pid, look.event_loop)).or_default();
            if let Some(stall) = event_loop.note(&look, previous.as_ref()) {
                self.gathered.entry(look.pid).or_default().stalls.push(stall);
            }
        }
    }

    /// Works through what was noted. `lost` counts the records that were ever dropped.
    pub fn digest(&mut self, lost: u64) {
        self.digest_replies();
        self.threads.values_mut().for_each(History::trim);
        // The last look before a loss would seem to hold all through it.
        if std::mem::replace(&mut self.lost, lost) != lost {
            self.loops.clear();
            self.threads.values_mut().for_each(|history| history.looks.clear());
        }
        if self.loops.len() > MOST_LOOPS {
            let mut seen = Vec::from_iter(self.loops.values().map(|it| Reverse(it.last_ns)));
            let oldest = seen.select_nth_unstable(MOST_LOOPS / 2).1.0;
            self.loops.retain(|_, it| it.last_ns > oldest);
        }
    }

    fn digest_replies(&mut self) {
        let mut splits = Vec::new();
        for mut reply in std::mem::take(&mut self.replies) {
            let history = self.history(reply.watch, reply.pid, reply.tid);
            reply.stays.sort_by_key(|stay| stay.back_ns);
            reply.stays.iter_mut().for_each(|stay| history.name_resumed_call(&mut stay.pose));
            let owner = self.owner_of(&reply);
            let reader = self.threads.get(&reply.reader).filter(|reader| {
                let is_app = reader.looks.back().is_some_and(|look| look.role == Role::App as u8);
                is_app && reader.pid == reply.pid && reply.reader != owner
            });
            let split = Split::new(&reply, &self.threads[&owner], reader, owner == reply.watch);
            if let (Some(time), Some(history)) = (split.step_time(), self.threads.get_mut(&owner)) {
                history.step_times.record(time, reply.weight.into());
            }
            splits.push((reply, owner, split));
        }
        for (reply, owner, split) in splits {
            let ns = reply.answered_ns - reply.arrived_ns;
            let mut pieces = split.finish(&self.threads[&owner], ns);
            if let Some(replies) = &mut self.single_replies {
                replies.push(SlowReply::new(
                    &reply,
                    self.threads[&owner].tid,
                    &pieces,
                    &self.sites,
                ));
            }
            pieces.retain(|piece| !self.is_our_doing(piece));
            if pieces.iter().map(|piece| piece.ns).sum::<u64>() < ns - ns / 4 {
                continue;
            }
            let gathered = self.gathered.entry(reply.pid).or_default();
            gathered.add_reply(pieces, reply.weight.into());
            gathered.ports.entry(reply.port.into()).or_default().note(&reply);
        }
    }

    /// iou-sqp and iou-wrk send what a loop's thread has told them to. That thread is known where
    /// the process has only one.
    fn owner_of(&self, reply: &sampled_reply) -> u8 {
        let mut with_ring = self.threads.iter().filter(|(_, history)| {
            let has_ring =
                |look: &look| look.event_loop != 0 && look.call == Call::IoUringEnter as u8;
            history.pid == reply.pid && history.looks.back().is_some_and(has_ring)
        });
        match (reply.role != Role::App as u32).then(|| (with_ring.next(), with_ring.next())) {
            Some((Some((&watch, _)), None)) => watch,
            _ => reply.watch,
        }
    }

    /// On a full host uringtop takes a CPU from the server. The replies that this delays would pass
    /// for the service's tail, the more so as a window sees all that its own opening held up.
    fn is_our_doing(&self, piece: &Piece) -> bool {
        let is_us = |name: &Text| !self.own_name.is_empty() && name.starts_with(&*self.own_name);
        piece.cause == Holdup::Runqueue && matches!(&piece.place, Place::Named(name) if is_us(name))
    }

    /// Adds the interval's rows. With `has_gaps`, the hot probes were off for some of it.
    pub fn close(&mut self, processes: &mut [Process], has_gaps: bool) {
        for (pid, gathered) in std::mem::take(&mut self.gathered) {
            let Some(index) = processes.iter().rposition(|process| process.pid == pid) else {
                continue;
            };
            gathered.fill(&mut processes[index], &self.sites, has_gaps);
        }
        for history in self.threads.values_mut() {
            history.step_times = history.step_times.extrapolated(0.5);
        }
    }
}

impl Collector {
    /// The replies that were sampled since the last call.
    pub fn take_slow_replies(&mut self) -> anyhow::Result<Vec<SlowReply>> {
        self.watcher.borrow_mut().single_replies.get_or_insert_default();
        self.records.consume()?;
        self.code.read(true)?;
        self.digest_watches();
        Ok(self.watcher.borrow_mut().single_replies.replace(Vec::new()).unwrap_or_default())
    }

    /// For an interval with gaps, before its records are read.
    pub(super) fn search_disks(&self, host: &Counters) -> anyhow::Result<()> {
        if !self.plan.loads("on_submit") {
            return Ok(());
        }
        let inspect = &self.skeleton.progs.inspect_disk_queue;
        self.watcher.borrow_mut().disks.run(inspect, host.busy_disks())
    }

    pub(super) fn digest_watches(&mut self) {
        let lost = fresh(&self.globals().shared.lost)[loss::LOST_LOOKS.0 as usize];
        let mut watcher = self.watcher.borrow_mut();
        for (site, caller) in self.code.take_callers() {
            watcher.sites.learn(site, caller.name);
        }
        watcher.digest(lost);
    }

    /// After the interval's stacks have been read, so that the sites have their names.
    pub(super) fn close_watches(&mut self, processes: &mut [Process], has_gaps: bool) {
        self.digest_watches();
        self.watcher.borrow_mut().close(processes, has_gaps);
    }
}
