//! One process's ledger while an interval is open, and what is remembered of it between intervals.

use std::time::Instant;

use rustc_hash::FxHashMap;

use super::counters::BlamedCounts;
use super::counters::SamplesCounts;
use super::files::FileNames;
use super::hazards::Buffers;
use super::threads::ThreadUsage;
use crate::collector::budget::estimate::{Estimator, Exact, Part};
use crate::collector::names::{Names, nth, uring};
use crate::collector::sampler::Gaps;
use crate::collector::sampler::shares::{Samples, share_out};
use crate::collector::skeleton::types::{buffer_event, process_record, ring_record, thread_record};
use crate::snapshot::*;

pub struct ProcessState {
    /// None until a walk or its exit names the process.
    identity: Option<Identity>,
    /// Boxed, because most processes on a busy host have exited, and have no rows.
    open: Option<Box<Interval>>,
    model: Model,
    usage: ThreadUsage,
    /// The rings to list again, and whether each had requests in flight when last listed.
    held_rings: Vec<(u32, bool)>,
    samples: Samples,
    /// Only while a budget keeps the probes off for some of the time.
    estimator: Option<Box<Estimator>>,
    /// Only with --check-buffers.
    buffers: Option<Box<Buffers>>,
    /// The ids of the CPU quotas over it, the nearest first.
    pub quotas: Vec<u64>,
    pub last_seen: Instant,
}

struct Identity {
    pid: u32,
    ppid: u32,
    started_ns: u64,
    comm: Text,
    cgroup: Text,
    exited: bool,
}

#[derive(Default)]
pub struct Interval {
    pub ledger: Ledger,
    /// By id. The accumulator fills in what each ring is.
    pub rings: FxHashMap<u32, Rings>,
    pub samples: Vec<SamplesCounts>,
    pub blamed: Vec<BlamedCounts>,
    pub exact: Exact,
}

impl Interval {
    pub fn ring(&mut self, id: u32) -> &mut Rings {
        self.rings.entry(id).or_insert_with(|| Rings { id, ..Rings::default() })
    }
}

impl ProcessState {
    pub fn new(now: Instant) -> Self {
        Self {
            identity: None,
            open: None,
            model: Model::Other,
            usage: ThreadUsage::default(),
            held_rings: Vec::new(),
            samples: Samples::default(),
            estimator: None,
            buffers: None,
            quotas: Vec::new(),
            last_seen: now,
        }
    }

    pub fn open(&mut self) -> &mut Interval {
        self.open.get_or_insert_default()
    }

    pub fn is_named(&self) -> bool {
        self.identity.is_some()
    }

    /// The requests that the probes saw it submit in the open interval, by ring.
    pub fn rings_used(&self) -> impl Iterator<Item = (u32, u64)> {
        let rings = self.open.iter().flat_map(|interval| interval.rings.values());
        rings.filter(|ring| ring.requests > 0).map(|ring| (ring.id, ring.requests))
    }

    pub fn has_rows(&self) -> bool {
        self.open.is_some()
    }

    pub fn is_running(&self) -> bool {
        self.identity.as_ref().is_some_and(|identity| !identity.exited)
    }

    pub fn identify(&mut self, record: &process_record, cgroup: Text) {
        self.quotas = record.quota.each.iter().map(|it| it.id).filter(|&id| id != 0).collect();
        // An exit is told once, though a zombie is walked again and again. One that is reaped
        // during the walk has no PID left, and its exit's record is still to come.
        if record.pid != 0 && (!self.is_named() || self.is_running()) {
            let &process_record { pid, ppid, started_ns, .. } = record;
            let (comm, exited) = (Text::from_c_bytes(&record.comm), record.exited != 0);
            self.identity = Some(Identity { pid, ppid, started_ns, comm, cgroup, exited });
            self.open();
        }
        let peaks = Role::ALL.iter().zip(record.peak_threads).filter(|&(_, peak)| peak as i32 > 0);
        for (&role, threads) in peaks {
            self.open().ledger.cpu.add(Cpu { role, threads: threads.into(), ..Cpu::default() });
        }
    }

    pub fn rename(&mut self, comm: &[u8]) {
        if let Some(identity) = self.identity.as_mut().filter(|identity| !identity.exited) {
            identity.comm = Text::from_c_bytes(comm);
        }
    }

    pub fn note_thread(&mut self, record: &thread_record) {
        let Interval { ledger, exact, .. } = &mut **self.open.get_or_insert_default();
        self.usage.note(record, ledger);
        let role = nth(Role::ALL, record.role.into());
        exact.add_switches(role, record.usage.switches, record.usage.preemptions);
    }

    pub fn note_buffer(&mut self, event: &buffer_event, names: &Names) {
        for hazard in self.buffers.get_or_insert_default().note(event, names) {
            self.open().ledger.hazards.add(hazard);
        }
    }

    pub fn name_files(&mut self, files: &FileNames, names: &Names) {
        if let Some(interval) = self.open.as_mut().filter(|it| !it.blamed.is_empty()) {
            interval.ledger.files = files.table(&interval.blamed, names);
        }
    }

    /// Completes the rows of the rings in use or still held. `find` gives a ring's record, and
    /// whether the ring is open.
    pub fn list_rings(&mut self, find: impl Fn(u32) -> Option<(ring_record, bool)>) {
        let is_active = self.is_running() || self.has_rows();
        for (id, had_in_flight) in std::mem::take(&mut self.held_rings) {
            // A sum keeps the latest `in_flight`, so the fall to zero needs a row too.
            if find(id).is_some_and(|(_, is_open)| had_in_flight || is_open && is_active) {
                self.open().ring(id);
            }
        }
        let Some(interval) = &mut self.open else { return };
        interval.rings.retain(|&id, row| {
            let Some((ring, is_open)) = find(id) else { return false };
            row.flags = uring::setup_flags(ring.flags);
            row.registered = uring::registrations(ring.registered);
            (row.sq_entries, row.cq_entries) = (ring.sq_entries.into(), ring.cq_entries.into());
            row.poller = (ring.poller != 0).then_some(ring.poller);
            row.fd = (ring.was_seen_made != 0).then_some(ring.descriptor);
            row.shared = ring.is_shared != 0;
            if is_open || row.in_flight > 0 {
                self.held_rings.push((id, row.in_flight > 0));
            }
            true
        });
    }

    /// Closes the interval. None if there is nothing to list, or no name to list it under yet.
    /// With a `part`, the hot probes saw only that much of it.
    pub fn close(&mut self, gaps: Gaps, part: Option<Part>) -> Option<Process> {
        self.identity.as_ref()?;
        let Interval { mut ledger, rings, samples, exact, .. } = *self.open.take()?;
        self.usage.close(&mut ledger);
        ledger.rings = rings.into_values().collect();
        self.estimator.take_if(|_| part.is_none());
        let tracing = part
            .map(|part| self.estimator.get_or_insert_default().complete(&mut ledger, &exact, part));
        self.samples.extend(samples);
        share_out(&mut self.samples, gaps, tracing, &mut ledger);
        self.model = models_in(&ledger).fold(self.model, Model::and);
        let Identity { pid, ppid, started_ns, ref comm, ref cgroup, exited } =
            *self.identity.as_ref()?;
        Some(Process {
            pid,
            ppid,
            comm: comm.clone(),
            cgroup: cgroup.clone(),
            model: self.model,
            started_ns,
            exited,
            service: 0,
            folded: 0,
            ledger,
        })
    }
}

/// A server that is idle, or whose syscalls are not traced, still shows where it sleeps.
fn models_in(ledger: &Ledger) -> impl Iterator<Item = Model> + '_ {
    let by_call = ledger.waits.iter().map(|row| match row.call {
        Call::IoUringEnter => Model::IoUring,
        Call::Epoll => Model::Epoll,
        Call::Aio => Model::Aio,
        Call::Other => Model::Other,
    });
    let by_sleep = ledger.switches.iter().map(|row| match row.reason {
        Reason::UringWait => Model::IoUring,
        Reason::EpollWait => Model::Epoll,
        Reason::AioWait => Model::Aio,
        _ => Model::Other,
    });
    let uses_rings = !ledger.requests.is_empty() || !ledger.completions.is_empty();
    by_call.chain(by_sleep).chain(uses_rings.then_some(Model::IoUring))
}
