//! What is known of all processes and rings, from one interval's start to its close.

use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::barred::Bars;
use super::counters::{Delta, add_delta};
use super::files::FileNames;
use super::inflight::path_so_far;
use super::outside::OutsideWork;
use super::process::ProcessState;
use super::quotas::Quotas;
use super::records::Record;
use crate::collector::budget::estimate::Part;
use crate::collector::names::{Names, uring};
use crate::collector::sampler::Gaps;
use crate::collector::skeleton::types::{buffer_event, inflight, ring_record, slot_use};
use crate::snapshot::{Functions, Ledger, Nanos, Path, Pending, Process};

/// A process's teardown, and the cancelling of its requests, go on after its exit.
const KEPT_AFTER_EXIT: Duration = Duration::from_secs(3);

#[derive(Default)]
struct Ring {
    record: ring_record,
    /// Intervals closed since it was last seen open.
    missed: u32,
    /// Its own counts of submissions and completions, as far as they were given to a process.
    given: [u64; 2],
    /// Whether its counts were read at the end of this interval, or of its life.
    is_counted: bool,
    has_ended: bool,
    /// The process last seen to submit to it, which need not be the one that made it.
    user: u32,
    widths: [EntryWidth; 2],
}

/// How many slots of a queue an entry takes. With SQE_MIXED or CQE_MIXED that can be two.
#[derive(Default)]
struct EntryWidth {
    seen: slot_use,
    /// Beyond one, on average, when the probes last saw the queue.
    extra_slots: f64,
}

impl EntryWidth {
    fn learn(&mut self, now: slot_use) {
        let entries = now.entries.wrapping_sub(self.seen.entries) as i32;
        if entries > 0 {
            let slots = now.slots.wrapping_sub(self.seen.slots);
            self.extra_slots = (f64::from(slots) / f64::from(entries) - 1.0).max(0.0);
            self.seen = now;
        }
    }

    fn entries_in(&self, slots: u64) -> u64 {
        (slots as f64 / (1.0 + self.extra_slots)).round() as u64
    }
}

pub struct Accumulator {
    names: Names,
    op_traits: Vec<u16>,
    states: FxHashMap<u32, ProcessState>,
    rings: FxHashMap<u32, Ring>,
    quotas: Quotas,
    pub bars: Bars,
    pub files: FileNames,
    pub outside: OutsideWork,
    /// When the current round of reading began.
    pub now: Instant,
}

pub struct Closed {
    /// Between windows, a ring came to its end before its counts could be read.
    pub lacks_a_ring: bool,
    pub processes: Vec<Process>,
    /// Processes whose counts were dropped, because the record that names them was lost.
    pub unnamed: u64,
}

impl Accumulator {
    pub fn new(names: Names) -> Self {
        Self {
            op_traits: names.opcodes.iter().map(|op| uring::traits_of(op)).collect(),
            names,
            states: FxHashMap::default(),
            rings: FxHashMap::default(),
            quotas: Quotas::default(),
            bars: Bars::default(),
            files: FileNames::default(),
            outside: OutsideWork::default(),
            now: Instant::now(),
        }
    }

    pub fn note_record(&mut self, record: Record) {
        self.outside.note(&record);
        match record {
            Record::Process(record, cgroup) => {
                self.bars.note(record);
                record.quota.each.iter().for_each(|quota| self.quotas.note(quota));
                state_of(&mut self.states, record.process, self.now).identify(record, cgroup)
            }
            Record::Thread(record) => {
                state_of(&mut self.states, record.process, self.now).note_thread(&record)
            }
            Record::Rename(record) => {
                record.quota.each.iter().for_each(|quota| self.quotas.note(quota));
                if let Some(state) = self.states.get_mut(&record.process) {
                    state.rename(&record.comm);
                }
            }
            Record::Ring(record) => self.note_ring(record, false),
        }
    }

    /// `is_listed` is for those that the walk left in the kernel's table.
    pub fn note_ring(&mut self, record: ring_record, is_listed: bool) {
        let ring = self.rings.entry(record.id).or_insert_with(|| {
            state_of(&mut self.states, record.process, self.now).open().ring(record.id);
            Ring::default()
        });
        // Records from the buffer may be older than the table's.
        let submitted = record.submitted.max(ring.record.submitted);
        let completed = record.completed.max(ring.record.completed);
        let registered = record.registered | ring.record.registered;
        let is_shared = record.is_shared | ring.record.is_shared;
        (ring.record, ring.missed) =
            (ring_record { submitted, completed, registered, is_shared, ..record }, 0);
        ring.widths.iter_mut().zip(record.slot_use).for_each(|(width, seen)| width.learn(seen));
        ring.is_counted |= is_listed || record.is_last != 0;
        ring.has_ended = !is_listed && (ring.has_ended || record.is_last != 0);
    }

    pub fn note_delta(&mut self, delta: Delta) {
        add_delta(
            state_of(&mut self.states, delta.process(), self.now).open(),
            &self.names,
            &delta,
        );
    }

    /// For rows that come from elsewhere than the counters.
    pub fn ledger_of(&mut self, process: u32) -> &mut Ledger {
        &mut state_of(&mut self.states, process, self.now).open().ledger
    }

    pub fn note_functions(&mut self, process: u32, rows: &[Functions]) {
        let table = &mut state_of(&mut self.states, process, self.now).open().ledger.functions;
        rows.iter().for_each(|row| table.add(row.clone()));
    }

    pub fn note_buffer(&mut self, event: &buffer_event) {
        state_of(&mut self.states, event.process, self.now).note_buffer(event, &self.names);
    }

    /// False if the request's ring is long gone, so that its end must have passed unseen.
    pub fn note_inflight(
        &mut self,
        inflight: &inflight,
        age: Nanos,
        ask_kernel: impl FnOnce() -> Path,
    ) -> bool {
        if self.rings.get(&inflight.ring).is_none_or(|ring| ring.missed > 0) {
            return inflight.ring == 0
                || age.seconds() < KEPT_AFTER_EXIT.as_secs_f64()
                || self.rings.contains_key(&inflight.ring);
        }
        let interval = state_of(&mut self.states, inflight.process, self.now).open();
        interval.ring(inflight.ring).in_flight += 1;
        let op = usize::from(inflight.op);
        let path = path_so_far(inflight, self.op_traits.get(op).copied().unwrap_or(0), ask_kernel);
        let row = Pending { op: self.names.opcode(op), path, count: 1, oldest_seconds: age };
        let pending = &mut interval.ledger.pending;
        let earlier = pending
            .iter()
            .find(|found| (&found.op, found.path) == (&row.op, path))
            .map_or(0, |found| found.count);
        pending.add(Pending { count: earlier + 1, ..row });
        true
    }

    pub fn close(&mut self, gaps: Gaps, part: Option<Part>) -> Closed {
        let lacks_a_ring = self.give_ring_counts(part.is_some());
        self.list_rings();
        let mut under_quota = Vec::new();
        let mut closed = Closed { processes: Vec::new(), unnamed: 0, lacks_a_ring };
        self.states.retain(|_, state| {
            state.name_files(&self.files, &self.names);
            if let Some(process) = state.close(gaps, part) {
                under_quota.extend(state.quotas.iter().map(|&id| (id, closed.processes.len())));
                closed.processes.push(process);
            }
            let is_kept = self.now.duration_since(state.last_seen) < KEPT_AFTER_EXIT;
            closed.unnamed += u64::from(!is_kept && !state.is_named());
            is_kept
        });
        self.quotas.close(&under_quota, &mut closed.processes);
        closed.processes.sort_by_key(Process::identity);
        closed
    }

    /// Gives what the rings counted, beyond what the probes saw, to the processes that use them.
    /// Returns whether any ring's counts are missing, or only estimated.
    fn give_ring_counts(&mut self, has_gaps: bool) -> bool {
        let mut lacks_a_ring = false;
        let mut seen = FxHashMap::<u32, u64>::default();
        for (&process, state) in &self.states {
            for (id, requests) in state.rings_used() {
                *seen.entry(id).or_default() += requests;
                self.rings.entry(id).and_modify(|ring| ring.user = process);
            }
        }
        for (&id, ring) in &mut self.rings {
            let counts = [ring.record.submitted, ring.record.completed];
            let given = std::mem::replace(&mut ring.given, counts);
            let is_lost = !std::mem::take(&mut ring.is_counted) && !ring.has_ended;
            ring.has_ended |= is_lost;
            if !has_gaps || counts == given && !is_lost {
                continue;
            }
            let is_active = |id: &u32| self.states.get(id).is_some_and(ProcessState::has_rows);
            let user = [ring.user, ring.record.process].into_iter().find(is_active);
            let Some(state) = user.and_then(|user| self.states.get_mut(&user)) else { continue };
            let [submitted, completed] =
                [0, 1].map(|at| ring.widths[at].entries_in(counts[at] - given[at]));
            let unseen = submitted.saturating_sub(*seen.get(&id).unwrap_or(&0));
            let interval = state.open();
            interval.ring(id).requests += unseen;
            interval.exact.unseen_requests += unseen;
            interval.exact.completions += completed;
            interval.exact.lacks_a_ring |= is_lost || ring.record.flags & uring::SQ_REWIND != 0;
            lacks_a_ring |=
                interval.exact.lacks_a_ring || ring.record.flags & uring::SQE_MIXED != 0;
        }
        lacks_a_ring
    }

    fn list_rings(&mut self) {
        for state in self.states.values_mut() {
            state.list_rings(|id| self.rings.get(&id).map(|ring| (ring.record, ring.missed == 0)));
        }
        self.rings.retain(|_, ring| {
            ring.missed += 1;
            ring.missed <= 2
        });
    }
}

fn state_of(
    states: &mut FxHashMap<u32, ProcessState>,
    process: u32,
    now: Instant,
) -> &mut ProcessState {
    let state = states.entry(process).or_insert_with(|| ProcessState::new(now));
    state.last_seen = now;
    state
}
