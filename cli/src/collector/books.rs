//! The accounts of all processes and rings, from one interval's start to its close.

use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::account::Account;
use super::cells::Gain;
use super::entries::{Opcodes, enter};
use super::flights::path_so_far;
use super::records::Record;
use super::skeleton::types::{counter, flight, ring_record};
use super::uring_names;
use crate::snapshot::{Nanos, Pending, Process, Rings};

/// A process's teardown, and the cancelling of its requests, go on after its exit.
const KEPT_AFTER_EXIT: Duration = Duration::from_secs(3);

struct Ring {
    record: ring_record,
    /// Intervals closed since it was last seen open.
    missed: u32,
}

#[derive(Default)]
struct RingUse {
    requests: u64,
    overflows: u64,
    in_flight: u64,
    /// A sum keeps the latest `in_flight`, so the fall to zero needs a row too.
    had_in_flight: bool,
}

pub struct Books {
    opcodes: Opcodes,
    op_traits: Vec<u16>,
    accounts: FxHashMap<u32, Account>,
    rings: FxHashMap<u32, Ring>,
    /// By process and ring.
    ring_uses: FxHashMap<(u32, u32), RingUse>,
    /// When the current round of reading began.
    pub now: Instant,
}

pub struct Closed {
    pub processes: Vec<Process>,
    /// Processes whose counts were dropped, because the record that names them was lost.
    pub unnamed: u64,
}

impl Books {
    pub fn new(opcodes: Vec<String>) -> Self {
        Self {
            op_traits: opcodes.iter().map(|op| uring_names::traits_of(op)).collect(),
            opcodes: Opcodes(opcodes),
            accounts: FxHashMap::default(),
            rings: FxHashMap::default(),
            ring_uses: FxHashMap::default(),
            now: Instant::now(),
        }
    }

    pub fn note_record(&mut self, record: Record) {
        match record {
            Record::Process(record, cgroup) => {
                account(&mut self.accounts, record.process, self.now).identify(record, cgroup)
            }
            Record::Thread(record) => {
                account(&mut self.accounts, record.process, self.now).note_thread(&record)
            }
            Record::Rename(record) => {
                if let Some(account) = self.accounts.get_mut(&record.process) {
                    account.rename(&record.comm);
                }
            }
            Record::Ring(record) => {
                if self.rings.insert(record.id, Ring { record, missed: 0 }).is_none() {
                    account(&mut self.accounts, record.process, self.now).open();
                    self.ring_uses.entry((record.process, record.id)).or_default();
                }
            }
        }
    }

    pub fn note_gain(&mut self, gain: Gain) {
        enter(
            &mut account(&mut self.accounts, gain.process, self.now).open().ledger,
            &gain,
            &self.opcodes,
        );
        let ring = (gain.process, gain.detail as u32);
        match gain.kind {
            counter::COUNTER_REQUESTS => {
                self.ring_uses.entry(ring).or_default().requests += gain.values[0]
            }
            counter::COUNTER_OVERFLOWS => {
                self.ring_uses.entry(ring).or_default().overflows += gain.values[0]
            }
            _ => {}
        }
    }

    /// False if the request's ring is long gone, so that its end must have passed unseen.
    pub fn note_flight(&mut self, flight: &flight, age: Nanos) -> bool {
        if self.rings.get(&flight.ring).is_none_or(|ring| ring.missed > 0) {
            return flight.ring == 0
                || age.seconds() < KEPT_AFTER_EXIT.as_secs_f64()
                || self.rings.contains_key(&flight.ring);
        }
        self.ring_uses.entry((flight.process, flight.ring)).or_default().in_flight += 1;
        let op = usize::from(flight.op);
        let path = path_so_far(flight, self.op_traits.get(op).copied().unwrap_or(0));
        let row = Pending { op: self.opcodes.name(op), path, count: 1, oldest_seconds: age };
        let pending =
            &mut account(&mut self.accounts, flight.process, self.now).open().ledger.pending;
        let earlier = pending
            .iter()
            .find(|found| (&found.op, found.path) == (&row.op, path))
            .map_or(0, |found| found.count);
        pending.add(Pending { count: earlier + 1, ..row });
        true
    }

    pub fn close(&mut self) -> Closed {
        self.list_rings();
        let mut closed = Closed { processes: Vec::new(), unnamed: 0 };
        self.accounts.retain(|_, account| {
            closed.processes.extend(account.close());
            let is_kept = self.now.duration_since(account.last_heard_of) < KEPT_AFTER_EXIT;
            closed.unnamed += u64::from(!is_kept && !account.is_named());
            is_kept
        });
        closed.processes.sort_by_key(Process::identity);
        closed
    }

    fn list_rings(&mut self) {
        self.ring_uses.retain(|&(process, id), usage| {
            let RingUse { requests, overflows, in_flight, had_in_flight } = std::mem::take(usage);
            usage.had_in_flight = in_flight > 0;
            let account = self.accounts.get_mut(&process);
            let (Some(ring), Some(account)) = (self.rings.get(&id), account) else {
                return false;
            };
            let is_held = ring.missed == 0 && (account.is_running() || account.has_news());
            if is_held || had_in_flight || requests + overflows + in_flight > 0 {
                let ring_record { flags, sq_entries, cq_entries, poller, .. } = ring.record;
                account.open().rings.push(Rings {
                    id,
                    flags: uring_names::setup_flags(flags),
                    sq_entries: sq_entries.into(),
                    cq_entries: cq_entries.into(),
                    requests,
                    in_flight,
                    overflows,
                    poller: (poller != 0).then_some(poller),
                });
            }
            is_held || in_flight > 0
        });
        self.rings.retain(|_, ring| {
            ring.missed += 1;
            ring.missed <= 2
        });
    }
}

fn account(accounts: &mut FxHashMap<u32, Account>, process: u32, now: Instant) -> &mut Account {
    let account = accounts.entry(process).or_insert_with(|| Account::new(now));
    account.last_heard_of = now;
    account
}
