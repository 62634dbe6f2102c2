//! `--budget`: keeps the hot probes on while they are cheap, and otherwise runs them in windows.

mod credit;
pub mod estimate;
mod holder;
pub mod meters;
pub mod replies;

use std::hash::{BuildHasher, RandomState};
use std::os::fd::{AsFd, AsRawFd};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use libbpf_rs::Link;
use nix::time::{ClockId, clock_gettime};

use super::read::inflight;
use super::read::shared_memory::{SharedArray, fresh};
use super::skeleton::types::{cpu_cost, event_cost, stop};
use super::{Collector, load, system};
use crate::args::ProbeArgs;
use crate::snapshot::{Budget, Estimated, Ledger, Nanos, Process, Snapshot, UnderBudget};
use credit::Credit;
use estimate::Part;
use holder::Holder;
pub use holder::suspend;

const BETWEEN_WINDOWS: &str = "the budget keeps the probes off between windows; use --exact";
/// A server's probes run with colder caches than those of the loop that they were timed in.
const COLD_FACTOR: f64 = 1.5;
const USUAL_SYSCALL_COST: Duration = Duration::from_nanos(170);
/// The unit is the median of this many timings, so that one disturbed timing moves no estimate.
const TIMINGS: usize = 5;
/// Requests that ended between windows stay in the table of multishots for this many.
const WINDOWS_PER_SWEEP: u64 = 16;
/// How late the collector may be for a look at a window, before the kernel closes it.
const GRACE: Duration = Duration::from_secs(1);
/// Finding the targets of a large host takes a while.
const FIRST_LEASE: Duration = Duration::from_secs(10);
const PAUSE_IN_READING: Duration = Duration::from_millis(1);
const WORTH_A_WINDOW: Nanos = Nanos(10_000_000);

pub struct Windows {
    percent: f64,
    is_lifted: bool,
    /// Attaching and detaching interrupt every CPU, so then no window follows the first.
    spares_isolated_cpus: bool,
    credit: Credit,
    /// What one unit of `event_cost` takes on this machine, in seconds.
    unit: f64,
    timings: [f64; TIMINGS],
    untraced_syscall: Duration,
    costs: SharedArray<cpu_cost>,
    spent_before: Vec<u64>,
    cross_edge: Link,
    /// None until the next window, after it has gone.
    holder: Option<Holder>,
    is_open: bool,
    opened: u64,
    settled: Instant,
    due: Instant,
    /// Of the interval so far.
    traced: Duration,
    has_gaps: bool,
    cost: f64,
}

/// The median of a few bursts: an interrupt is left out, and a busy sibling thread is not.
fn time_a_syscall() -> Duration {
    const CALLS: u32 = 25;
    let burst = |_| {
        let start = Instant::now();
        (0..CALLS).for_each(|_| _ = nix::unistd::getppid());
        start.elapsed() / CALLS
    };
    let mut times = [(); 7].map(burst);
    times.sort();
    times[times.len() / 2]
}

/// In seconds, with the hot probes attached. `untraced` is what a syscall took just before.
fn time_a_unit(untraced: Duration) -> f64 {
    unit_of(untraced, time_a_syscall())
}

/// Without syscall probes, or beside another tracer's, a syscall gains next to nothing, while the
/// other probes cost as usual. A syscall that mitigations have slowed is no guide to that cost.
fn unit_of(untraced: Duration, traced: Duration) -> f64 {
    let added = traced.saturating_sub(untraced).max(untraced.min(USUAL_SYSCALL_COST));
    added.as_secs_f64() / f64::from(event_cost::COST_OF_SYSCALL.0)
}

/// Also has the kernel read this CPU's scheduler clock, which a walk then relies on.
pub fn own_cpu_time() -> Duration {
    clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID).map_or(Duration::ZERO, Duration::from)
}

impl Windows {
    /// Attaches the hot probes for the first window.
    pub fn begin(collector: &mut Collector, percent: f64, probing: &ProbeArgs) -> Result<Self> {
        let untraced = time_a_syscall();
        let advice = "cannot start the process that enforces --budget; raise the limit on processes, or give --exact";
        let mut holder = collector.start_holder().context(advice)?;
        holder.attach(FIRST_LEASE)?.context(advice)?;
        collector.note_lease_end(holder.renew(FIRST_LEASE));
        let skeleton = &collector.skeleton;
        let unit = time_a_unit(untraced);
        let mut windows = Self {
            percent,
            is_lifted: false,
            spares_isolated_cpus: !probing.interrupt_isolated && system::has_isolated_cpus(),
            credit: Credit::new(percent, probing.wants_quiet),
            unit,
            // The first timing is kept in check by the least that a unit takes.
            timings: [unit, unit, unit, unit_of(untraced, untraced), unit_of(untraced, untraced)],
            untraced_syscall: untraced,
            // SAFETY: the collector holds this beside the skeleton, and drops it first.
            costs: unsafe { SharedArray::of(&skeleton.maps.bss_cpu_costs)? },
            spent_before: vec![0; libbpf_rs::num_possible_cpus()?],
            cross_edge: skeleton.progs.cross_edge.attach()?,
            holder: Some(holder),
            is_open: true,
            opened: 0,
            settled: Instant::now(),
            due: Instant::now(),
            traced: Duration::ZERO,
            has_gaps: false,
            cost: 0.0,
        };
        windows.take_spending();
        Ok(windows)
    }

    fn retime(&mut self, unit: f64) {
        self.timings[self.opened as usize % TIMINGS] = unit;
        let mut sorted = self.timings;
        sorted.sort_by(f64::total_cmp);
        self.unit = sorted[TIMINGS / 2];
    }

    /// Since the last call, on the CPU that spent most.
    fn take_spending(&mut self) -> f64 {
        let spent = self.spent_before.iter_mut().enumerate().map(|(cpu, before)| {
            let now = self.costs.slot(cpu)[0].load(Relaxed);
            now.saturating_sub(std::mem::replace(before, now))
        });
        spent.max().unwrap_or(0) as f64 * self.unit * COLD_FACTOR
    }

    /// Brings the credit up to now. `own` is CPU time that the collector has spent on an edge.
    fn settle(&mut self, own: Duration) {
        self.settle_until(Instant::now(), own);
    }

    fn settle_until(&mut self, now: Instant, own: Duration) {
        let now = now.max(self.settled);
        let elapsed = now - std::mem::replace(&mut self.settled, now);
        let probes = self.take_spending().min(elapsed.as_secs_f64());
        if self.is_open {
            self.credit.run(elapsed.as_secs_f64(), probes);
            self.traced += elapsed;
        } else {
            self.credit.rest(elapsed.as_secs_f64(), probes.max(own.as_secs_f64()));
        }
        self.cost += probes.max(own.as_secs_f64());
    }

    /// Has the probes wake us if they use up the credit before the next look.
    fn look_again_in(&mut self, time: Duration) {
        self.due = Instant::now() + time;
        let left = self.credit.left.max(time.as_secs_f64() / 1e3) / (self.unit * COLD_FACTOR);
        for (cpu, spent) in self.spent_before.iter().enumerate() {
            let limit = if self.is_lifted { u64::MAX } else { spent.saturating_add(left as u64) };
            self.costs.slot(cpu)[1].store(limit, Relaxed);
        }
    }

    /// Sets the time of the next window.
    fn rest(&mut self) {
        let chance = RandomState::new().hash_one(()) as f64 / u64::MAX as f64;
        let gap = if self.is_lifted { GRACE / 10 } else { self.credit.gap(chance) };
        self.due = Instant::now() + gap;
    }

    fn may_open(&self) -> bool {
        self.is_lifted || !self.spares_isolated_cpus
    }

    /// Brings the next window forward to now, at the cost of a longer wait for the one after it.
    pub fn hasten(&mut self) {
        if !self.is_open {
            self.settle(Duration::ZERO);
            if self.credit.advance(self.due.saturating_duration_since(Instant::now())) {
                self.due = Instant::now();
            }
        }
    }

    /// Wants a window soon if a busy process has come since the last one.
    pub fn look_for_unseen(&mut self, processes: &[Process]) {
        if processes
            .iter()
            .flat_map(|it| it.cpu.iter())
            .any(|row| row.unseen_seconds > WORTH_A_WINDOW)
        {
            self.hasten();
        }
    }

    /// For after the probes' wakeups have been read, since one of them may have been for us.
    pub fn note_overrun(&mut self) {
        let has_woken = |cpu| self.costs.slot(cpu)[1].load(Relaxed) == u64::MAX;
        if self.is_open && !self.is_lifted && (0..self.spent_before.len()).any(has_woken) {
            self.due = Instant::now();
        }
    }

    /// Ends an interval of this length. The part is None if all of it was traced.
    pub fn close_interval(&mut self, length: Duration) -> (Budget, Option<Part>) {
        self.settle(Duration::ZERO);
        let traced = std::mem::take(&mut self.traced).min(length);
        let has_gaps = std::mem::replace(&mut self.has_gaps, !self.is_open);
        let budget = Budget {
            percent: (!self.is_lifted).then_some(self.percent),
            spares_isolated_cpus: self.spares_isolated_cpus,
            seconds: Nanos::from_seconds(std::mem::take(&mut self.cost)),
        };
        let (unit_ns, syscall_ns) = (self.unit * 1e9, self.untraced_syscall.as_nanos() as f64);
        (budget, has_gaps.then_some(Part { traced, length, unit_ns, syscall_ns }))
    }
}

/// Says which tables are estimates, and takes out what cannot be estimated.
pub fn mark(snapshot: &mut Snapshot, part: Part, lacks_a_ring: bool) {
    let coverage = part.traced.as_secs_f64() / part.length.as_secs_f64().max(1e-9);
    let names =
        [UnderBudget::Estimated, UnderBudget::Glimpsed].into_iter().flat_map(Ledger::under_budget);
    let names = names.filter(|&name| name != "hazards" || snapshot.checked_buffers);
    let names = names.chain(lacks_a_ring.then_some("rings.requests"));
    let measured = Vec::from_iter(names.filter(|name| snapshot.has(name)));
    snapshot.estimated.extend(measured.iter().map(|&name| (name.into(), Estimated { coverage })));
    for name in Ledger::under_budget(UnderBudget::Unavailable) {
        if snapshot.has(name) {
            snapshot.unavailable.insert(name.into(), BETWEEN_WINDOWS.into());
        }
    }
}

impl Collector {
    /// When `keep_budget` is next needed.
    pub fn budget_due(&self) -> Option<Instant> {
        self.windows.as_ref().filter(|it| it.is_open || it.may_open()).map(|windows| windows.due)
    }

    /// Returns a pause for between the steps of reading an interval. Each takes up to half a
    /// millisecond, and in a row they would hold up a server on the same CPU enough to raise its
    /// p99.9. While the hot probes count, there is no pause, so that the tables agree.
    pub(super) fn way_giver(&self) -> impl Fn() + use<> {
        let is_quiet = self.windows.as_ref().is_some_and(|windows| !windows.is_open);
        move || _ = is_quiet.then(|| std::thread::sleep(PAUSE_IN_READING))
    }

    /// Makes counts exact from now on, or puts the budget back.
    pub fn toggle_budget(&mut self) {
        if let Some(windows) = &mut self.windows {
            (windows.is_lifted, windows.due) = (!windows.is_lifted, Instant::now());
        }
    }

    /// Opens or closes a window if it is time to. It can be called at any time.
    pub fn keep_budget(&mut self) -> Result<()> {
        self.notice_lapse()?;
        self.with_windows(Self::steer)
    }

    /// Ends a window that Ctrl-Z or the kernel has closed, as of that moment.
    pub(super) fn notice_lapse(&mut self) -> Result<()> {
        self.with_windows(|collector, windows| {
            let holder = windows.holder.as_ref().filter(|_| windows.is_open);
            let Some(end) = holder.and_then(Holder::lapsed) else { return Ok(()) };
            windows.holder = None;
            collector.note_lease_end(end);
            collector.close_window(windows, Some(Instant::now() - (holder::now() - end)))
        })
    }

    fn with_windows(&mut self, act: fn(&mut Self, &mut Windows) -> Result<()>) -> Result<()> {
        let Some(mut windows) = self.windows.take() else { return Ok(()) };
        let outcome = act(self, &mut windows);
        self.windows = Some(windows);
        outcome
    }

    fn steer(&mut self, windows: &mut Windows) -> Result<()> {
        if !windows.is_open {
            if fresh(&self.globals().shared.wants_window) != 0 {
                windows.hasten();
            }
            let is_due = windows.may_open() && Instant::now() >= windows.due;
            return if is_due { self.open_window(windows) } else { Ok(()) };
        }
        windows.settle(Duration::ZERO);
        match windows.credit.time_left() {
            _ if windows.is_lifted => self.stay_open_for(windows, Duration::from_millis(250)),
            Some(time) => self.stay_open_for(windows, time),
            None => self.close_window(windows, None)?,
        }
        Ok(())
    }

    fn stay_open_for(&mut self, windows: &mut Windows, time: Duration) {
        windows.look_again_in(time);
        if let Some(holder) = &mut windows.holder {
            self.note_lease_end(holder.renew(time + GRACE));
        }
    }

    fn note_lease_end(&mut self, end: Duration) {
        self.globals_mut().shared.lease_end_ns = end.as_nanos() as u64;
    }

    /// The plan lists first the probes that every process pays for, so they are attached the shortest.
    fn start_holder(&self) -> std::io::Result<Holder> {
        let programs = load::programs(&self.skeleton, &self.plan, true);
        Holder::start(&Vec::from_iter(programs.map(|(_, program)| program.as_fd().as_raw_fd())))
    }

    /// Attaching takes a while, so the probes count only once all of them are there. Without a
    /// holder there is no window this time, which the coverage shows.
    fn open_window(&mut self, windows: &mut Windows) -> Result<()> {
        let began = own_cpu_time();
        let untraced = time_a_syscall();
        let mut holder = windows.holder.take().or_else(|| self.start_holder().ok());
        let attached = holder.as_mut().map(|holder| holder.attach(GRACE)).transpose()?;
        let Some(attaching) = attached.flatten() else {
            windows.rest();
            return Ok(());
        };
        windows.holder = holder;
        // The host's speed drifts, and the probes' cost with it.
        windows.retime(time_a_unit(untraced));
        windows.untraced_syscall = untraced;
        own_cpu_time();
        self.walk(&windows.cross_edge)?;
        self.set_stopped(stop::STOPPED_BETWEEN_WINDOWS, false);
        windows.settle(own_cpu_time() - began + attaching);
        (windows.is_open, windows.opened) = (true, windows.opened + 1);
        self.stay_open_for(windows, windows.credit.first_look());
        Ok(())
    }

    /// `lapsed` is when the probes went, if they have already.
    fn close_window(&mut self, windows: &mut Windows, lapsed: Option<Instant>) -> Result<()> {
        let began = own_cpu_time();
        self.walk(&windows.cross_edge)?;
        self.set_stopped(stop::STOPPED_BETWEEN_WINDOWS, true);
        windows.settle_until(lapsed.unwrap_or_else(Instant::now), Duration::ZERO);
        (windows.is_open, windows.has_gaps) = (false, true);
        let detaching = windows.holder.as_mut().and_then(Holder::detach);
        windows.holder.take_if(|_| detaching.is_none());
        let has_spilled = fresh(&self.globals().read_mostly.any_spilled) != 0;
        self.inflight.clear(has_spilled.then_some(&self.skeleton.maps.spilled_requests));
        self.globals_mut().read_mostly.any_spilled = 0;
        self.globals_mut().shared.wants_window = 0;
        if windows.opened % WINDOWS_PER_SWEEP == WINDOWS_PER_SWEEP - 1 {
            inflight::empty(&self.skeleton.maps.multishots);
        }
        windows.settle(own_cpu_time() - began + detaching.unwrap_or_default());
        windows.rest();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_unit_is_what_the_probes_add_however_slow_the_syscall_is() {
        let added = |untraced, traced| {
            let unit = unit_of(Duration::from_nanos(untraced), Duration::from_nanos(traced));
            (unit * 1e9 * f64::from(event_cost::COST_OF_SYSCALL.0)).round()
        };
        assert_eq!([added(240, 460), added(1200, 1420)], [220.0; 2]);
        assert_eq!([added(90, 90), added(1200, 1150)], [90.0, 170.0]);
    }
}
