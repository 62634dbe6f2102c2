//! One run, as the steps' models see it. Times are seconds per unit.

use crate::format;
use crate::measures::compare::parts::is_own;
use crate::measures::compare::uncertainty::Costs;
use crate::measures::usage::{has_flag, requests_of, requests_with, waits_in};
use crate::measures::{share, total};
use crate::snapshot::{Activities, Activity, Call, Feature, Ledger, Nanos, Rings, Role, Waits};

pub struct Load<'a> {
    pub costs: &'a Costs<'a>,
    pub ledger: &'a Ledger,
}

impl Load<'_> {
    pub fn cost(&self) -> f64 {
        self.costs.of(&is_own)
    }

    pub fn time(&self, activities: &[Activity]) -> f64 {
        self.costs.of(&|one| activities.contains(&one))
    }

    /// The sum of whatever `part` takes from each row of `activities`.
    pub fn time_of(&self, part: impl Fn(&Activities) -> Option<Nanos>) -> f64 {
        self.ledger.activities.iter().filter_map(part).sum::<Nanos>().seconds() / self.costs.units
    }

    pub fn time_on(&self, role: Role, activities: &[Activity]) -> f64 {
        self.time_of(|row| {
            (row.role == role && activities.contains(&row.activity)).then_some(row.seconds)
        })
    }

    /// The scheduling of io_uring's own threads, and as many of the application's switches.
    pub fn switching_for(&self, role: Role) -> f64 {
        let switches = |role| {
            total(self.ledger.switches.iter().filter(|row| row.role == role).map(|row| row.count))
        };
        let caused = share(switches(role), switches(Role::App)).min(1.0);
        self.time_on(role, &[Activity::Scheduler, Activity::Lock])
            + caused * self.time_on(Role::App, &[Activity::Scheduler])
    }

    /// A count per unit, as text.
    pub fn each(&self, count: u64) -> String {
        format::short(count as f64 / self.costs.units)
    }

    pub fn syscalls(&self, chosen: impl Fn(&str) -> bool) -> u64 {
        total(self.ledger.syscalls.iter().filter(|row| chosen(&row.name)).map(|row| row.count))
    }

    /// What entering and leaving the kernel costs for this many syscalls.
    pub fn entry_time(&self, calls: u64) -> f64 {
        self.time(&[Activity::Syscall]) * share(calls, self.syscalls(|_| true)).min(1.0)
    }

    /// The time inside these syscalls, less the probes' share of it.
    pub fn call_time(&self, names: &[&str]) -> f64 {
        let rows = self.ledger.syscalls.iter().filter(|row| names.contains(&row.name.as_str()));
        let inside = rows.map(|row| row.cpu_seconds).sum::<Nanos>().seconds() / self.costs.units;
        let calls = self.syscalls(|name| names.contains(&name)) as f64 / self.costs.units;
        let probed = calls / self.costs.probed_events().max(f64::MIN_POSITIVE);
        (inside - self.time(&[Activity::Tracing]) * probed).max(0.0)
    }

    pub fn avoidable(&self, names: &[&str]) -> u64 {
        let rows = self.ledger.syscalls.iter().filter(|row| names.contains(&row.name.as_str()));
        total(rows.map(|row| row.avoidable))
    }

    /// The calls that wait for descriptors to be ready.
    pub fn readiness_waits(&self) -> u64 {
        let waits = ["epoll_wait", "epoll_pwait", "poll", "ppoll", "select", "pselect"];
        self.syscalls(|name| waits.iter().any(|wait| name.starts_with(wait)))
    }

    pub fn enters(&self) -> Option<&Waits> {
        waits_in(self.ledger, Call::IoUringEnter)
    }

    pub fn sqes(&self) -> u64 {
        total(self.ledger.requests.iter().map(|row| row.count))
    }

    pub fn cqes(&self) -> u64 {
        total(self.ledger.completions.iter().map(|row| row.count))
    }

    pub fn requests(&self, ops: &[&str]) -> u64 {
        total(ops.iter().map(|op| requests_of(self.ledger, op)))
    }

    pub fn requests_without(&self, ops: &[&str], feature: Feature) -> u64 {
        let with = total(ops.iter().map(|op| requests_with(self.ledger, op, feature)));
        self.requests(ops).saturating_sub(with)
    }

    /// The share of the requests that went to such rings.
    pub fn on_rings(&self, chosen: impl Fn(&Rings) -> bool) -> f64 {
        let rings = || self.ledger.rings.iter();
        let requests = total(rings().filter(|ring| chosen(ring)).map(|ring| ring.requests));
        share(requests, total(rings().map(|ring| ring.requests)))
    }

    /// Whether the threads that submit could do all that is left after this gain, at today's rate.
    /// If not, it is io_uring's own threads that provide the throughput.
    pub fn fits_submitters(&self, gain: f64) -> bool {
        let rings = self.ledger.rings.iter().filter(|ring| ring.requests > 0).count() as u64;
        let app = self.ledger.cpu.iter().find(|row| row.role == Role::App);
        let submitters = rings.min(app.map_or(0, |row| row.threads)).max(1);
        (self.cost() - gain) * self.costs.load() <= submitters as f64
    }

    /// Whether a ring in use has more than one thread.
    pub fn shares_a_ring(&self) -> bool {
        self.ledger.rings.iter().any(|ring| ring.shared && ring.requests > 0)
    }

    pub fn has_poller(&self) -> bool {
        self.ledger.rings.iter().any(|ring| has_flag(ring, "SQPOLL"))
    }
}
