//! Adds to what the windows saw of a process an estimate of what happened between them.
//!
//! Whatever the kernel counts by itself gives the amounts, and the windows only the shares. If it
//! counts none of the process's work, that is scaled by CPU time, less the probes' own.

use std::time::Duration;

use super::meters::{Meters, Work};
use super::replies::{ReplyEstimator, Traffic};
use crate::collector::skeleton::types::event_cost;
use crate::measures::{divide, total};
use crate::snapshot::*;

/// With less CPU time than this, windows are pooled with those before them.
const ENOUGH_CPU_NS: u64 = 2_000_000;
const MOST_POOLED: u32 = 8;
/// Scaled up, a rarer error or punt could raise a finding by chance.
const FEWEST_TO_SCALE: u64 = 10;
/// A ring that carries this many in an interval is at work.
const MANY_REQUESTS: u64 = 1000;
/// The most of a window's CPU time that is put down to the probes.
const MOST_OVERHEAD: f64 = 0.75;
/// Cold caches multiply the probes' own time by no more than this. A window that took longer still
/// held other work, such as a start-up.
const MOST_SIDE_EFFECTS: f64 = 3.0;

/// How much of an interval was traced.
#[derive(Clone, Copy)]
pub struct Part {
    pub traced: Duration,
    pub length: Duration,
    /// What one unit of `event_cost` takes.
    pub unit_ns: f64,
    /// What the cheapest syscall takes, untraced.
    pub syscall_ns: f64,
}

/// What is known of a process's interval without the hot probes.
#[derive(Default)]
pub struct Exact {
    /// Inside windows, and between them.
    traced: Meters,
    quiet: Meters,
    traced_cpu_by_role: [u64; Role::ALL.len()],
    /// By role: involuntary, then voluntary.
    switches: [[u64; 2]; Role::ALL.len()],
    pub unseen_requests: u64,
    pub completions: u64,
    /// One of its rings was freed before its last counts could be read, or keeps none.
    pub lacks_a_ring: bool,
    pub traffic: Traffic,
}

impl Exact {
    pub fn add_meters(&mut self, role: Role, in_window: bool, meters: Meters) {
        if in_window {
            self.traced += meters;
            self.traced_cpu_by_role[role as usize] += meters.cpu;
        } else {
            self.quiet += meters;
        }
    }

    pub fn add_switches(&mut self, role: Role, all: u64, involuntary: u64) {
        self.switches[role as usize][0] += involuntary;
        self.switches[role as usize][1] += all.saturating_sub(involuntary);
    }
}

/// What some windows saw.
#[derive(Clone, Default)]
struct Sample {
    ledger: Ledger,
    meters: Meters,
    time: Duration,
    intervals: u32,
}

#[derive(Default)]
pub struct Estimator {
    /// The latest sample that was large enough, and the windows since.
    settled: Sample,
    recent: Sample,
    /// Requests and completions for each nanosecond of CPU time, when the rings last said.
    pace: Option<[f64; 2]>,
    /// From the latest sample that had any, since a window can fall into a pause of the ring.
    requests: Table<Requests>,
    completions: Table<Completions>,
    replies: ReplyEstimator,
}

macro_rules! count {
    ($rows:expr) => {
        total($rows.iter().map(|row| row.count))
    };
}

impl Estimator {
    /// Returns the share of the windows' CPU time that would have gone without the probes.
    pub fn complete(&mut self, ledger: &mut Ledger, exact: &Exact, part: Part) -> f64 {
        let cpu = total(ledger.cpu.iter().map(|row| row.seconds.0));
        let (seen_requests, seen_completions) =
            (count!(ledger.requests), count!(ledger.completions));
        let probes = overhead(ledger, exact.traced.cpu, part);
        forget_what_needs_no_gaps(ledger);
        name_paths_of_edges(ledger);
        let socket_bytes = exact.traffic.traced_bytes();
        let traced = Meters { socket_bytes, ..exact.traced };
        let socket_bytes = exact.traffic.bytes().saturating_sub(socket_bytes);
        let quiet = Meters { socket_bytes, ..exact.quiet };
        let sample = self.learn(ledger, traced, part.traced);
        let seen = &sample.ledger;
        let unseen_cpu = cpu.saturating_sub(exact.traced.cpu);
        let own_cpu = sample.meters.cpu as f64 - overhead(seen, sample.meters.cpu, part);
        let by_cpu = if sample.meters.cpu == 0 { 0.0 } else { unseen_cpu as f64 / own_cpu };

        let in_sample = [count!(seen.requests), count!(seen.completions)];
        let mut missing =
            [exact.unseen_requests, exact.completions.saturating_sub(seen_completions)];
        if exact.lacks_a_ring {
            for (at, missing) in missing.iter_mut().enumerate() {
                let paced = self.pace.map(|pace| pace[at] * unseen_cpu as f64);
                *missing = (*missing).max(paced.unwrap_or(in_sample[at] as f64 * by_cpu) as u64);
            }
        } else if unseen_cpu > ENOUGH_CPU_NS {
            self.pace = Some(missing.map(|count| count as f64 / unseen_cpu as f64));
        }
        let of_rings = Work {
            sampled: total(in_sample),
            traced: seen_requests + seen_completions,
            quiet: total(missing),
            is_counted: !exact.lacks_a_ring,
        };
        let work = Work::best(seen, [sample.meters, traced, quiet], of_rings);
        let has_new_ring = total(missing) >= MANY_REQUESTS
            && total(in_sample) == 0
            && self.requests.is_empty()
            && self.completions.is_empty();
        let has_changed = has_new_ring || work.is_none() && quiet.outgrow(sample.meters);
        let is_unseen = sample.meters.cpu == 0 || has_changed;
        let work = work.filter(|_| !is_unseen);
        let factor = if is_unseen { 0.0 } else { work.map_or(by_cpu, Work::factor) };
        let work = work.filter(|work| work.is_counted);

        self.add_ring_events(ledger, seen, missing);
        add_other_events(ledger, seen, factor);
        let by_time =
            (part.length - part.traced).as_secs_f64() / sample.time.as_secs_f64().max(1e-6);
        self.replies.complete(&mut ledger.replies, &exact.traffic);
        complete_switches(ledger, seen, exact, by_time);

        let split = |row: &Cpu| {
            let traced = exact.traced_cpu_by_role[row.role as usize];
            let quiet_seconds = Nanos(row.seconds.0.saturating_sub(traced));
            Cpu {
                quiet_seconds,
                metered_seconds: if work.is_some() { quiet_seconds } else { Nanos(0) },
                unseen_seconds: if is_unseen { quiet_seconds } else { Nanos(0) },
                ..row.clone()
            }
        };
        ledger.cpu = ledger.cpu.iter().map(split).collect();
        let traced = exact.traced.cpu.max(1) as f64;
        let untraced = work.and_then(|work| work.untraced_cpu(unseen_cpu));
        let most = (probes * MOST_SIDE_EFFECTS).min(traced * MOST_OVERHEAD);
        untraced.map_or(probes, |untraced| (traced - untraced).clamp(0.0, most)) / traced
    }

    /// Adds the requests and the completions that are `missing`, and what comes with each.
    fn add_ring_events(&mut self, ledger: &mut Ledger, seen: &Ledger, missing: [u64; 2]) {
        let in_sample = [count!(seen.requests), count!(seen.completions)];
        if in_sample[0] > 0 {
            self.requests.clone_from(&seen.requests);
        }
        if in_sample[1] > 0 {
            self.completions.clone_from(&seen.completions);
        }
        let unknown = Requests { op: "unknown".into(), count: 1, ..Requests::default() };
        spread(&mut ledger.requests, self.requests.iter(), missing[0], |row| row.count, unknown);
        let (op, path) = ("unknown".into(), Path::Unknown);
        let unknown = Completions { op, path, count: 1, ..Completions::default() };
        let rows = self.completions.iter().filter(|row| row.op != unknown.op);
        spread(&mut ledger.completions, rows, missing[1], |row| row.count, unknown.clone());
        let [by_requests, by_completions] =
            [0, 1].map(|at| missing[at] as f64 / in_sample[at].max(1) as f64);
        let common = seen.errors.iter().filter(|row| row.count >= FEWEST_TO_SCALE);
        add_scaled(&mut ledger.errors, common, by_completions);
        let common = seen.punts.iter().filter(|row| row.count >= FEWEST_TO_SCALE);
        add_scaled(&mut ledger.punts, common, by_requests);
        add_scaled(&mut ledger.usage, seen.usage.iter(), by_requests);
    }

    /// Takes in an interval's windows, and returns the sample to go by.
    fn learn(&mut self, seen: &Ledger, meters: Meters, time: Duration) -> Sample {
        if !time.is_zero() {
            self.recent.add(&Sample { ledger: hot_tables(seen), meters, time, intervals: 1 });
        }
        let recent_cpu = self.recent.meters.cpu;
        let has_news = recent_cpu > 0 || self.settled.meters.cpu == 0;
        if recent_cpu >= ENOUGH_CPU_NS || self.recent.intervals >= MOST_POOLED && has_news {
            self.settled = std::mem::take(&mut self.recent);
        }
        let mut sample = self.settled.clone();
        sample.add(&self.recent);
        sample
    }
}

impl Sample {
    fn add(&mut self, later: &Self) {
        self.ledger.merge(&later.ledger);
        self.meters += later.meters;
        self.time += later.time;
        self.intervals += later.intervals;
    }
}

/// Adds the events that no counter of the kernel's gives, `factor` times as many as were `seen`.
fn add_other_events(ledger: &mut Ledger, seen: &Ledger, factor: f64) {
    // Among many calls, a stray one is more likely a process's start than a habit.
    let fewest = FEWEST_TO_SCALE.min(count!(seen.syscalls) / 100);
    let common = seen.syscalls.iter().filter(|row| row.count >= fewest);
    add_scaled(&mut ledger.syscalls, common, factor);
    let common = seen.failures.iter().filter(|row| row.count >= fewest);
    add_scaled(&mut ledger.failures, common, factor);
    add_scaled(&mut ledger.delays, seen.delays.iter(), factor);
    add_scaled(&mut ledger.waits, seen.waits.iter(), factor);
    add_scaled(&mut ledger.disk, seen.disk.iter(), factor);
    add_scaled(&mut ledger.polling, seen.polling.iter(), factor);
    let is_present = |row: &&Pools| ledger.pools.iter().any(|pool| pool.name == row.name);
    let pools = Vec::from_iter(seen.pools.iter().filter(is_present));
    add_scaled(&mut ledger.pools, pools.into_iter(), factor);
}

fn hot_tables(seen: &Ledger) -> Ledger {
    let syscalls = |row: &Pools| Pools {
        name: row.name.clone(),
        syscalls: row.syscalls,
        allowed_cpus: row.allowed_cpus,
        ..Pools::default()
    };
    let mut tables = seen.clone();
    let unscaled = [UnderBudget::Exact, UnderBudget::Glimpsed].into_iter();
    unscaled.flat_map(Ledger::under_budget).for_each(|table| tables.clear(table));
    Ledger { pools: seen.pools.iter().map(syscalls).collect(), ..tables }
}

fn forget_what_needs_no_gaps(ledger: &mut Ledger) {
    ledger.clear("pending");
    ledger.rings = ledger.rings.iter().map(|row| Rings { in_flight: 0, ..row.clone() }).collect();
    let none = Histogram::default;
    // A window times only what begins and ends in it, which would cut off every tail.
    let untimed =
        |row: &Waits| Waits { time: none(), stalls: none(), blocking: none(), ..row.clone() };
    ledger.waits = ledger.waits.iter().map(untimed).collect();
    let untimed = |row: &Completions| Completions { latency: none(), ..row.clone() };
    ledger.completions = ledger.completions.iter().map(untimed).collect();
    // TCP's own stamp gives the start of a hold by Nagle's algorithm.
    let untimed = |&Delays { stage, count, .. }: &Delays| Delays {
        stage,
        count,
        unresolved: count,
        ..Delays::default()
    };
    let kept = |row: &Delays| if row.stage == Stage::Nagle { row.clone() } else { untimed(row) };
    ledger.delays = ledger.delays.iter().map(kept).collect();
}

/// A request that was submitted before the window did not end inline. It is taken to have waited as
/// most others of its opcode did.
fn name_paths_of_edges(ledger: &mut Ledger) {
    let named = |row: &Completions| {
        let waited = |other: &&Completions| {
            other.op == row.op
                && !matches!(other.path, Path::Inline | Path::Unknown | Path::Notification)
        };
        let likeliest = ledger.completions.iter().filter(waited).max_by_key(|other| other.count);
        let path = likeliest.filter(|_| row.path == Path::Unknown).map_or(row.path, |it| it.path);
        Completions { path, ..row.clone() }
    };
    ledger.completions = ledger.completions.iter().map(named).collect();
}

/// The probes' part of the `cpu` nanoseconds in which they saw these events.
fn overhead(ledger: &Ledger, cpu: u64, part: Part) -> f64 {
    let timed =
        ledger.delays.iter().filter(|row| matches!(row.stage, Stage::Socket | Stage::TaskWork));
    let events = [
        (2 * total(timed.map(|row| row.count)), event_cost::COST_OF_DELAY),
        (count!(ledger.syscalls), event_cost::COST_OF_SYSCALL),
        (count!(ledger.switches), event_cost::COST_OF_SWITCH),
        (count!(ledger.requests), event_cost::COST_OF_SUBMISSION),
        (count!(ledger.completions), event_cost::COST_OF_COMPLETION),
        (count!(ledger.disk), event_cost::COST_OF_BLOCK_REQUEST),
    ];
    let units: f64 = events.iter().map(|(count, cost)| *count as f64 * f64::from(cost.0)).sum();
    let probes = units * part.unit_ns;
    // A unit was timed in a tight loop. Amid other work the caches are cold, and it takes double.
    let in_such_a_loop = probes + probes.max(count!(ledger.syscalls) as f64 * part.syscall_ns);
    let warmth = (in_such_a_loop / cpu.max(1) as f64).min(1.0);
    (probes * (2.0 - warmth)).min(cpu as f64 * MOST_OVERHEAD)
}

/// The counts come from the kernel's, and the time off the CPU goes by the clock.
fn complete_switches(ledger: &mut Ledger, seen: &Ledger, exact: &Exact, by_time: f64) {
    for (&role, counts) in Role::ALL.iter().zip(exact.switches) {
        for (reason, all) in [Reason::Preempted, Reason::Other].into_iter().zip(counts) {
            let is_alike = |row: &&Switches| {
                row.role == role && row.reason.is_voluntary() == reason.is_voluntary()
            };
            let missing = all.saturating_sub(total(
                ledger.switches.iter().filter(is_alike).map(|row| row.count),
            ));
            let counted = |row: &Switches| Switches {
                role,
                reason: row.reason,
                count: row.count,
                ..Switches::default()
            };
            let rows = Vec::from_iter(seen.switches.iter().filter(is_alike).map(counted));
            let unknown = Switches { role, reason, count: 1, ..Switches::default() };
            spread(&mut ledger.switches, rows.iter(), missing, |row| row.count, unknown);
            if reason.is_voluntary() {
                let wakeups = seen.wakeups.iter().filter(|row| row.role == role);
                let woken = total(wakeups.clone().map(|row| row.count));
                add_scaled(&mut ledger.wakeups, wakeups, missing as f64 / woken.max(1) as f64);
            }
        }
    }
    let timed = seen.switches.iter().filter(|row| row.seconds.0 > 0);
    let times = Vec::from_iter(timed.map(|row| Switches { count: 0, ..row.clone() }));
    add_scaled(&mut ledger.switches, times.iter(), by_time);
}

fn add_scaled<'a, R: Row + 'a>(to: &mut Table<R>, rows: impl Iterator<Item = &'a R>, factor: f64) {
    rows.filter(|_| factor > 0.0).for_each(|row| to.add(row.scaled(factor)));
}

/// Adds exactly `amount`, in the proportions of `rows`, or as `unknown` if they have none.
fn spread<'a, R: Row + 'a>(
    to: &mut Table<R>,
    rows: impl Iterator<Item = &'a R>,
    amount: u64,
    count: fn(&R) -> u64,
    unknown: R,
) {
    let mut rows: Vec<&R> = rows.filter(|row| count(row) > 0).collect();
    if rows.is_empty() {
        rows.push(&unknown);
    }
    for (row, part) in rows.iter().zip(divide(amount, rows.iter().map(|row| count(row)))) {
        if part > 0 {
            to.add(row.scaled(part as f64 / count(row) as f64));
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const MILLISECOND: u64 = 1_000_000;
    const WINDOW: Part = Part {
        traced: Duration::from_millis(10),
        length: Duration::from_secs(1),
        unit_ns: 20.0,
        syscall_ns: 200.0,
    };
    const NO_WINDOW: Part = Part { traced: Duration::ZERO, ..WINDOW };

    /// A second of CPU time, in which the windows saw these tables.
    fn completed(estimator: &mut Estimator, mut seen: Value, exact: &Exact, part: Part) -> Ledger {
        seen["cpu"] = json!([{"role": "app", "seconds": 1.0}]);
        let mut ledger = serde_json::from_value(seen).unwrap();
        estimator.complete(&mut ledger, exact, part);
        ledger
    }

    fn traced() -> Exact {
        metered(Meters::default(), Meters::default())
    }

    fn metered(traced: Meters, quiet: Meters) -> Exact {
        let mut exact = Exact::default();
        exact.add_meters(Role::App, true, Meters { cpu: 10 * MILLISECOND, ..traced });
        exact.add_meters(Role::App, false, quiet);
        exact
    }

    #[test]
    fn the_kernels_count_gives_the_amount_and_quiet_time_the_cost() {
        // Each read takes 1 µs, and 1.6 in a window, of which the probes themselves explain less.
        let calls = |io_calls| Meters { io_calls, ..Meters::default() };
        let mut ledger = serde_json::from_value(json!({
            "cpu": [{"role": "app", "seconds": 1.0}],
            "syscalls": [{"name": "read", "count": 6250}, {"name": "poll", "count": 625}]}))
        .unwrap();
        let exact = metered(calls(6250), calls(990_000));
        let tracing = Estimator::default().complete(&mut ledger, &exact, WINDOW);
        let counts = Vec::from_iter(ledger.syscalls.iter().map(|row| row.count));
        assert_eq!((counts, tracing), (vec![99_625, 996_250], 0.375));
        let Cpu { quiet_seconds, metered_seconds, .. } = ledger.cpu[0];
        assert_eq!([quiet_seconds.0, metered_seconds.0], [990 * MILLISECOND; 2]);
    }

    #[test]
    fn a_start_up_is_no_sample_of_the_work_and_its_time_is_not_the_probes() {
        let calls = |io_calls| Meters { io_calls, ..Meters::default() };
        let mut ledger = serde_json::from_value(json!({
            "cpu": [{"role": "app", "seconds": 1.0}], "syscalls": [{"name": "read", "count": 20}]}))
        .unwrap();
        let exact = metered(calls(20), calls(990_000));
        assert!(Estimator::default().complete(&mut ledger, &exact, WINDOW) < 0.001);
        let Cpu { metered_seconds, unseen_seconds, .. } = ledger.cpu[0];
        assert_eq!((metered_seconds.0, unseen_seconds.0), (0, 990 * MILLISECOND));
        assert_eq!(ledger.syscalls[0].count, 20);
    }

    #[test]
    fn syscalls_go_by_the_cpu_time_that_was_not_the_probes() {
        // Each takes 200 ns, and 200 more in a window.
        let seen = json!({"syscalls": [{"name": "getppid", "count": 25_000}]});
        let mut estimator = Estimator::default();
        let ledger = completed(&mut estimator, seen, &traced(), WINDOW);
        assert_eq!(ledger.syscalls[0].count, 25_000 + 4_950_000);
        let ledger = completed(&mut estimator, json!({}), &Exact::default(), NO_WINDOW);
        assert_eq!((ledger.syscalls[0].count, ledger.cpu[0].unseen_seconds.0), (5_000_000, 0));
    }

    #[test]
    fn a_loop_of_syscalls_that_mitigations_slow_is_still_tight() {
        let seen = json!({"syscalls": [{"name": "getppid", "count": 10_000}]});
        let part = Part { syscall_ns: 800.0, ..WINDOW };
        let ledger = completed(&mut Estimator::default(), seen, &traced(), part);
        assert_eq!(ledger.syscalls[0].count, 10_000 + 990_000_000 / 800);
    }

    #[test]
    fn rings_and_the_scheduler_give_the_amounts_and_windows_the_shares() {
        let seen = json!({
            "requests": [{"op": "read", "count": 20}, {"op": "send", "count": 10}],
            "completions": [{"op": "read", "path": "irq", "count": 15},
                            {"op": "read", "path": "unknown", "count": 5},
                            {"op": "send", "path": "inline", "count": 10, "errors": 1}],
            "errors": [{"op": "send", "errno": "EPIPE", "count": 1}],
            "syscalls": [{"name": "io_uring_enter", "count": 3}],
            "switches": [{"role": "app", "reason": "uring_wait", "count": 2}]});
        let mut exact = Exact { unseen_requests: 2971, completions: 3000, ..traced() };
        exact.add_switches(Role::App, 507, 7);
        let ledger = completed(&mut Estimator::default(), seen, &exact, WINDOW);
        assert_eq!(count!(ledger.requests), 3001);
        let paths = Vec::from_iter(ledger.completions.iter().map(|row| (row.path, row.count)));
        assert_eq!(paths, [(Path::Irq, 2000), (Path::Inline, 1000)]);
        assert_eq!((ledger.syscalls[0].count, ledger.errors[0].count), (300, 1));
        let switches = Vec::from_iter(ledger.switches.iter().map(|row| (row.reason, row.count)));
        assert_eq!(switches, [(Reason::Preempted, 7), (Reason::UringWait, 500)]);
    }

    #[test]
    fn a_window_in_a_pause_of_the_ring_does_not_forget_its_opcodes() {
        let (mut estimator, exact) =
            (Estimator::default(), Exact { unseen_requests: 9, ..traced() });
        completed(
            &mut estimator,
            json!({"requests": [{"op": "read", "count": 5}]}),
            &exact,
            WINDOW,
        );
        let ledger = completed(&mut estimator, json!({}), &exact, WINDOW);
        assert_eq!((&*ledger.requests[0].op, ledger.requests[0].count), ("read", 9));
    }

    #[test]
    fn a_process_that_no_window_saw_says_so_and_keeps_its_exact_counts() {
        let exact = Exact { unseen_requests: 9, ..Exact::default() };
        let ledger = completed(&mut Estimator::default(), json!({}), &exact, WINDOW);
        assert_eq!((&*ledger.requests[0].op, ledger.requests[0].count), ("unknown", 9));
        assert_eq!(ledger.cpu[0].unseen_seconds, ledger.cpu[0].seconds);
    }
}
