//! What a run's threads, CPUs and disks did while it had work. A time is given as the mean number
//! of threads in that state, so 1 is one thread all the time.

use std::collections::BTreeSet;

use super::Pace;
use super::blocking::SYNCS;
use crate::measures::compare::uncertainty::Costs;
use crate::measures::{pools, share, total};
use crate::snapshot::Activity::{self, *};
use crate::snapshot::{DiskUsage, Nanos, Pools, Process, Role, Sleep, Text};

/// Fewer block requests in a second are a log's or a page fault's.
const FEWEST_DISK_REQUESTS: f64 = 5.0;
const MOST_REQUESTS_PER_SYNC: u64 = 100;
/// A loop polls if more of its syscalls than this find nothing. One that drains its sockets has a third.
const POLLING_CALLS: f64 = 0.6;
/// An empty turn of a loop runs user code too, which samples cannot tell from the rest.
const TURN_OVER_CALL: f64 = 1.1;

/// One pool of threads.
pub struct Crew<'a> {
    pub pool: &'a Pools,
    pub role: Role,
    pub running: f64,
    pub busiest: f64,
    pub queued: f64,
    /// The share of its CPU time in which it only looked for work.
    pub spin: f64,
    asleep: [f64; Sleep::ALL.len()],
}

impl Crew<'_> {
    pub fn asleep(&self, kinds: &[Sleep]) -> f64 {
        kinds.iter().map(|&kind| self.asleep[kind as usize]).sum()
    }

    /// How many of its threads take part in the work.
    pub fn size(&self) -> f64 {
        (self.running + self.queued + self.asleep(Sleep::ALL)).max(1e-9)
    }

    /// The busiest thread's wait for a CPU.
    pub fn busiest_queued(&self) -> f64 {
        self.queued * self.busiest / self.running.max(1e-9)
    }

    /// For how much of the time the busiest thread had work, on a CPU or waiting for one.
    pub fn fullness(&self) -> f64 {
        (self.busiest + self.busiest_queued()) * (1.0 - self.spin)
    }
}

/// The disk that serves the run.
pub struct Drive<'a> {
    pub name: &'a Text,
    /// The run's own requests: how many in a second, and how many in flight.
    pub rate: f64,
    pub depth: f64,
    pub latency: Nanos,
}

pub struct Evidence<'a> {
    pub costs: &'a Costs<'a>,
    pub total: &'a Process,
    pub pace: Pace,
    /// The one that uses most CPU time first.
    pub crews: Vec<Crew<'a>>,
    pub drive: Option<Drive<'a>>,
}

impl<'a> Evidence<'a> {
    pub fn new(costs: &'a Costs<'a>, pace: Pace) -> Self {
        let mut this = Self { costs, total: &costs.run.total, pace, crews: vec![], drive: None };
        this.crews = costs.run.threads.pools.iter().map(|pool| this.crew(pool)).collect();
        this.crews.sort_by(|a, b| b.running.total_cmp(&a.running));
        this.drive = this.drive();
        this
    }

    fn crew(&self, pool: &'a Pools) -> Crew<'a> {
        let (seconds, whole) =
            (self.pace.seconds.max(1e-9), self.costs.run.period.seconds.seconds());
        let all_cpu = total(self.total.cpu.iter().map(|row| row.seconds.0));
        let running = |time: Nanos| self.pace.cpus * share(time.0, all_cpu);
        let role = match pool.name.as_str() {
            name if name.starts_with("iou-wrk") => Role::Worker,
            name if name.starts_with("iou-sqp") => Role::Sqpoll,
            _ => Role::App,
        };
        let mut asleep = [0.0; Sleep::ALL.len()];
        let stretch = if self.pace.is_padded { (whole / seconds).max(1.0) } else { 1.0 };
        for &kind in Sleep::ALL {
            // A sync's wait for the journal is not marked as one for the disk.
            let is_in_sync = kind == Sleep::Kernel && self.syncs();
            asleep[if is_in_sync { Sleep::Disk } else { kind } as usize] +=
                stretch * self.costs.run.threads.asleep(&pool.name, kind);
        }
        // Before and after the work, its threads waited in whatever way they wait for work.
        let awake = (pool.seconds + pool.runqueue_seconds).seconds() / seconds;
        let mut outside = (awake + asleep.iter().sum::<f64>()) * (1.0 - 1.0 / stretch);
        for kind in [Sleep::Events, Sleep::Socket, Sleep::Timer, Sleep::Futex, Sleep::Unseen] {
            let taken = outside.min(asleep[kind as usize]);
            (outside, asleep[kind as usize]) = (outside - taken, asleep[kind as usize] - taken);
        }
        Crew {
            pool,
            role,
            running: running(pool.seconds),
            busiest: running(pool.busiest_seconds).min(1.0),
            queued: pool.runqueue_seconds.seconds() / seconds,
            spin: if pools::spins(self.total, pool) { 1.0 } else { self.spin(role) },
            asleep,
        }
    }

    /// The share of a role's CPU time, less the probes', that went to these activities.
    pub fn share_of(&self, role: Role, activities: &[Activity]) -> f64 {
        let rows =
            self.total.activities.iter().filter(|it| it.role == role && it.activity != Tracing);
        let chosen = rows.clone().filter(|row| activities.contains(&row.activity));
        share(total(chosen.map(|row| row.seconds.0)), total(rows.map(|row| row.seconds.0)))
    }

    fn spin(&self, role: Role) -> f64 {
        let calls = || self.total.syscalls.iter();
        let yields = calls().filter(|row| row.name == "sched_yield").map(|row| row.count);
        let empty = self.total.waits.iter().map(|row| row.empty);
        let futile = total(calls().map(|row| row.would_block).chain(yields).chain(empty));
        let futile = share(futile, total(calls().map(|row| row.count))).min(1.0);
        let in_calls = self.share_of(role, &[Syscall, Epoll, Aio, UringWait, NetRecv, Scheduler]);
        let polls = role == Role::App && futile > POLLING_CALLS;
        let polling = if polls { TURN_OVER_CALL * futile * in_calls } else { 0.0 };
        (self.share_of(role, &[Spin]) + polling).min(1.0)
    }

    /// Of the disks that did at least half as many requests as the run, the slowest.
    fn drive(&self) -> Option<Drive<'a>> {
        let own = total(self.total.disk.iter().map(|row| row.count));
        let disks = self.costs.run.period.host_usage.disks.iter();
        let latency = |usage: &DiskUsage| usage.request_seconds.0 / usage.requests().max(1);
        let candidates = disks.filter(|(_, usage)| usage.requests() >= own / 2);
        let (name, usage) = candidates.max_by_key(|(_, usage)| latency(usage))?;
        let (rate, latency) =
            (own.min(usage.requests()) as f64 / self.pace.seconds, Nanos(latency(usage)));
        let depth = rate * latency.seconds();
        (rate >= FEWEST_DISK_REQUESTS).then_some(Drive { name, rate, depth, latency })
    }

    /// How many CPUs it may use.
    pub fn allowed_cpus(&self) -> f64 {
        let working = self.crews.iter().filter(|crew| self.matters(crew));
        let most = working.map(|crew| crew.pool.allowed_cpus).max().filter(|&most| most > 0);
        // Threads that are pinned to a CPU each may use all of those together.
        let allowed = most.map(|most| most.max(self.cpus_used().len() as u32));
        f64::from(allowed.unwrap_or(u32::MAX).min(self.costs.run.period.host.cpus).max(1))
    }

    fn cpus_used(&self) -> BTreeSet<u32> {
        let most = self.total.threads.iter().map(|row| row.seconds.0).max().unwrap_or(0);
        self.total
            .threads
            .iter()
            .filter(|row| row.seconds.0 > most / 10)
            .map(|row| row.cpu)
            .collect()
    }

    /// How many of the CPUs that it may use stood idle. None if that is not known.
    pub fn idle_cpus(&self) -> Option<f64> {
        let period = &self.costs.run.period;
        let (idle, allowed) = (&period.host_usage.idle_seconds, self.allowed_cpus());
        let used = self.cpus_used();
        let idle: Nanos = match allowed as u32 {
            _ if idle.is_empty() => return None,
            all if all == period.host.cpus => idle.iter().copied().sum(),
            some if some == used.len() as u32 => {
                used.iter().filter_map(|&cpu| idle.get(cpu as usize)).copied().sum()
            }
            _ => return None,
        };
        let outside = (period.host_usage.seconds.seconds() - self.pace.seconds).max(0.0);
        // The time around the work is taken to be idle, which is only a guess where it is the most.
        (outside <= self.pace.seconds)
            .then(|| (idle.seconds() - outside * allowed).max(0.0) / self.pace.seconds)
    }

    /// Whether a pool does enough of the work to be what holds it back.
    pub fn matters(&self, crew: &Crew) -> bool {
        crew.running >= 0.1 * self.pace.cpus
    }

    /// The CPUs that it used for more than looking for work.
    pub fn useful_cpus(&self) -> f64 {
        self.crews.iter().map(|crew| crew.running * (1.0 - crew.spin)).sum()
    }

    /// Whether it answers over sockets, and so has clients to wait for.
    pub fn has_clients(&self) -> bool {
        let network = self.costs.of(&|one| matches!(one, NetSend | NetRecv | NetSoftirq));
        network >= 0.01 * self.costs.of(&|one| one != Spin)
    }

    /// Whether a loop reads its CQ from user code and hardly ever asks the kernel to wait.
    pub fn peeks(&self) -> bool {
        let user = self.total.activities.iter().filter(|row| row.activity == User);
        let (peeks, samples) = (user.clone().map(|it| it.peek_samples), user.map(|it| it.samples));
        let (peeks, waits) = (total(peeks), total(self.total.waits.iter().map(|row| row.waiting)));
        let has_poller = self.crews.iter().any(|crew| crew.role == Role::Sqpoll);
        (has_poller || peeks >= 3 && share(peeks, total(samples)) >= 0.003)
            && self.share_of(Role::App, &[User]) > 0.5
            && share(waits, total(self.total.completions.iter().map(|row| row.count))) < 0.005
    }

    /// How many replies it owed at a time, and how long one took, on average.
    pub fn owed(&self) -> Option<(f64, Nanos)> {
        let rows = || self.total.replies.iter();
        let timed = total(rows().map(|row| row.time.count()));
        let mean = Nanos(total(rows().map(|row| row.time.seconds.0)).checked_div(timed)?);
        let rate = total(rows().map(|row| row.count)) as f64 / self.pace.seconds;
        Some((rate * mean.seconds(), mean))
    }

    /// How many events a loop's wait gives, where it gives any.
    pub fn batch(&self) -> f64 {
        let waits = || self.total.waits.iter();
        let fruitful = total(waits().map(|row| row.waiting.saturating_sub(row.empty)));
        share(total(waits().map(|row| row.events)), fruitful).max(1.0)
    }

    /// Whether syncs are behind its disk I/O. A stray one, as of a checkpoint beside a scan, is not.
    pub fn syncs(&self) -> bool {
        let rows = self.total.syscalls.iter().filter(|row| SYNCS.contains(&row.name.as_str()));
        let requests = total(self.total.disk.iter().map(|row| row.count));
        total(rows.map(|row| row.count)) > requests / MOST_REQUESTS_PER_SYNC
    }

    /// The most frequent of these syscalls.
    pub fn commonest(&self, names: &[&str]) -> Option<&str> {
        let rows = self.total.syscalls.iter().filter(|row| names.contains(&row.name.as_str()));
        rows.max_by_key(|row| row.count).map(|row| row.name.as_str())
    }
}
