//! Shares a process's CPU time out by its samples.

use super::{Gaps, PERIOD};
use crate::collector::names::{nth, syscalls};
use crate::collector::read::counters::SamplesCounts;
use crate::collector::skeleton::types::{entry, fault_stage, part};
use crate::measures;
use crate::snapshot::*;

/// With a smaller share of an interval's CPU time, the quiet samples are too few to stand for it.
const LEAST_QUIET: f64 = 0.25;

/// Less CPU time than this can fall between the ticks.
const SURELY_SAMPLED_NS: u64 = 4 * PERIOD.as_nanos() as u64;

/// A process's samples. They are read later than its CPU time, so some belong to the next interval.
#[derive(Default)]
pub struct Samples {
    /// Those of the roles whose CPU time has not been counted yet.
    waiting: Vec<SamplesCounts>,
    /// Those that the last interval's time was shared out by.
    last: Vec<SamplesCounts>,
}

impl Samples {
    pub fn extend(&mut self, cells: impl IntoIterator<Item = SamplesCounts>) {
        self.waiting.extend(cells);
    }
}

/// Fills `activities`, and the sampled columns of `syscalls` and `faults`.
/// `tracing` is the probes' share of the CPU time inside a budget's windows.
pub fn share_out(samples: &mut Samples, gaps: Gaps, tracing: Option<f64>, ledger: &mut Ledger) {
    let last = std::mem::take(&mut samples.last);
    for &role in Role::ALL {
        let row = ledger.cpu.iter().find(|row| row.role == role);
        let Some(row) = row.filter(|row| row.seconds.0 > 0) else { continue };
        let (mut seconds, quiet) = (row.seconds.0, row.quiet_seconds.0);
        let of_role;
        let is_of_role = |cell: &SamplesCounts| cell.role == role as usize;
        (of_role, samples.waiting) = samples.waiting.drain(..).partition(is_of_role);
        let (uncharged, mut of_role): (Vec<_>, Vec<_>) =
            Vec::into_iter(of_role).partition(|cell| cell.is_uncharged != 0);
        for cell in uncharged {
            ledger.activities.add(Activities {
                role,
                activity: nth(Activity::ALL, cell.activity),
                uncharged_seconds: Nanos(cell.count * PERIOD.as_nanos() as u64),
                ..Activities::default()
            });
        }
        // Probes cool the caches and change how a loop batches, so quiet time speaks for the windows.
        let is_quiet = |cell: &SamplesCounts| cell.detail != 0;
        let has_quiet =
            quiet as f64 >= LEAST_QUIET * seconds as f64 && of_role.iter().any(is_quiet);
        if let Some(share) = tracing.filter(|_| has_quiet) {
            of_role.retain(is_quiet);
            let probes = Nanos(((seconds - quiet) as f64 * share) as u64);
            let row = Activities {
                role,
                activity: Activity::Tracing,
                seconds: probes,
                ..Activities::default()
            };
            (probes.0 > 0).then(|| ledger.activities.add(row));
            seconds -= probes.0;
        }
        share_dispatch(&mut of_role);
        let count: u64 = of_role.iter().map(|cell| cell.count).sum();
        // The work ended between the two readings, and all of its samples came with the earlier time.
        let early = last.iter().filter(|cell| is_of_role(cell));
        if count == 0 && !gaps.any && seconds > SURELY_SAMPLED_NS && early.clone().count() > 0 {
            let times = divide(seconds, early.clone().map(|cell| cell.count));
            let counted = Vec::from_iter(early.map(|cell| SamplesCounts { count: 0, ..*cell }));
            add_rows(role, counted.iter().zip(times), ledger);
            continue;
        }
        // With gaps, a sample stands for its own period and no more.
        let is_partial = gaps.any || count == 0;
        let sampled =
            if is_partial { seconds.min(count * PERIOD.as_nanos() as u64) } else { seconds };
        if sampled < seconds {
            let (activity, seconds) = (Activity::Unsampled, Nanos(seconds - sampled));
            ledger.activities.add(Activities { role, activity, seconds, ..Activities::default() });
        }
        let times = divide(sampled, of_role.iter().map(|cell| cell.count));
        add_rows(role, of_role.iter().zip(times), ledger);
        samples.last.extend(of_role);
    }
}

/// The way to a tracepoint's probes stays when uringtop stops, if another tracer has one there. So
/// it is divided as the time in the probes themselves is.
fn share_dispatch(samples: &mut Vec<SamplesCounts>) {
    let count = |activity: Activity, wanted: part| -> u64 {
        let cells = samples.iter().filter(|cell| is_at(cell, activity, wanted));
        cells.map(|cell| cell.count).sum()
    };
    let in_probes =
        [count(Activity::Bpf, part::PART_OTHER_PROBE), count(Activity::Tracing, part::PART_NONE)];
    let dispatch =
        samples.iter().position(|cell| is_at(cell, Activity::Tracing, part::PART_DISPATCH));
    let Some(dispatch) = dispatch.filter(|_| in_probes[0] > 0) else { return };
    let all = count(Activity::Tracing, part::PART_DISPATCH);
    let cell = SamplesCounts { ..samples[dispatch] };
    samples.retain(|cell| !is_at(cell, Activity::Tracing, part::PART_DISPATCH));
    let shares = measures::divide(all, in_probes.into_iter());
    for (activity, count) in [Activity::Bpf, Activity::Tracing].into_iter().zip(shares) {
        samples.extend((count > 0).then_some(SamplesCounts {
            activity: activity as usize,
            count,
            ..cell
        }));
    }
}

fn is_at(cell: &SamplesCounts, activity: Activity, wanted: part) -> bool {
    cell.activity == activity as usize && cell.part == wanted.0 as usize
}

fn add_rows<'a>(
    role: Role,
    cells: impl Iterator<Item = (&'a SamplesCounts, Nanos)>,
    ledger: &mut Ledger,
) {
    let (mut in_faults, mut returning) = ([0; 4], 0);
    for (cell, seconds) in cells {
        let activity = nth(Activity::ALL, cell.activity);
        let is_in = |wanted: part| cell.part == wanted.0 as usize;
        let time_if = |condition| if condition { seconds } else { Nanos(0) };
        ledger.activities.add(Activities {
            role,
            activity,
            seconds,
            samples: cell.count,
            lookup_seconds: time_if(is_in(part::PART_LOOKUP)),
            pinning_seconds: time_if(is_in(part::PART_PINNING)),
            waking_seconds: time_if(is_in(part::PART_WAKING)),
            peek_samples: if is_in(part::PART_PEEK) { cell.count } else { 0 },
            ..Activities::default()
        });
        in_faults[cell.fault] += seconds.0;
        match entry(cell.entry as u32) {
            entry::ENTRY_SYSCALL => ledger.syscalls.add(Syscalls {
                name: syscalls::name(cell.syscall),
                cpu_seconds: seconds,
                fault_seconds: time_if(cell.fault != 0),
                ..Syscalls::default()
            }),
            entry::ENTRY_SYSCALL_RETURN => returning += seconds.0,
            _ => {}
        }
    }
    // The way out costs the same for every call.
    let calls: Vec<_> = ledger.syscalls.iter().map(|row| (row.name.clone(), row.count)).collect();
    for (cpu_seconds, (name, _)) in divide(returning, calls.iter().map(|call| call.1)).zip(&calls) {
        ledger.syscalls.add(Syscalls { name: name.clone(), cpu_seconds, ..Syscalls::default() });
    }
    // On the way in and out, one kind of fault looks like another.
    let stages = [fault_stage::FAULT_COPY_ON_WRITE, fault_stage::FAULT_HANDLER];
    let handling = stages.map(|stage| in_faults[stage.0 as usize]);
    let seconds = in_faults[1..].iter().sum();
    if seconds > 0 {
        let cow_seconds = divide(seconds, handling.into_iter()).next().unwrap_or_default();
        ledger.faults.add(Faults {
            role,
            seconds: Nanos(seconds),
            cow_seconds,
            ..Faults::default()
        });
    }
}

fn divide(ns: u64, weights: impl Iterator<Item = u64> + Clone) -> impl Iterator<Item = Nanos> {
    measures::divide(ns, weights).map(Nanos)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cell(role: Role, activity: Activity, count: u64) -> SamplesCounts {
        let (role, activity) = (role as usize, activity as usize);
        SamplesCounts {
            role,
            activity,
            entry: 0,
            syscall: 0,
            fault: 0,
            part: 0,
            is_uncharged: 0,
            count,
            detail: 0,
        }
    }

    fn samples_of(cells: impl Into<Vec<SamplesCounts>>) -> Samples {
        Samples { waiting: cells.into(), last: vec![] }
    }

    fn ledger_of(times: &[(Role, u64)]) -> Ledger {
        let cpu =
            times.iter().map(|&(role, ns)| Cpu { role, seconds: Nanos(ns), ..Cpu::default() });
        Ledger { cpu: cpu.collect(), ..Ledger::default() }
    }

    fn rows(ledger: &Ledger) -> Vec<(Activity, u64)> {
        ledger.activities.iter().map(|row| (row.activity, row.seconds.0)).collect()
    }

    #[test]
    fn each_role_adds_up_and_samples_wait_for_their_time() {
        let mut ledger = ledger_of(&[(Role::App, 100), (Role::Worker, 7)]);
        let mut samples = samples_of([
            cell(Role::App, Activity::User, 1),
            cell(Role::Sqpoll, Activity::Spin, 1),
            cell(Role::App, Activity::Copy, 2),
        ]);
        share_out(&mut samples, Gaps::default(), None, &mut ledger);
        let expected = [(Activity::User, 33), (Activity::Copy, 67), (Activity::Unsampled, 7)];
        assert_eq!(rows(&ledger), expected);
        let mut next = ledger_of(&[(Role::Sqpoll, 5)]);
        share_out(&mut samples, Gaps::default(), None, &mut next);
        assert_eq!((rows(&next), samples.waiting.len()), (vec![(Activity::Spin, 5)], 0));
    }

    #[test]
    fn the_end_of_a_burst_takes_the_samples_that_were_read_ahead_of_its_time() {
        let after_a_burst = |times: &[u64]| {
            let (user, copy) = (Activity::User, Activity::Copy);
            let mut samples = samples_of([cell(Role::App, user, 30), cell(Role::App, copy, 90)]);
            let mut ledger = Ledger::default();
            for &ns in [100_000_000].iter().chain(times) {
                ledger = ledger_of(&[(Role::App, ns)]);
                share_out(&mut samples, Gaps::default(), None, &mut ledger);
            }
            assert!(ledger.activities.iter().all(|row| row.samples == 0));
            rows(&ledger)
        };
        let shared = [(Activity::User, 5_000_000), (Activity::Copy, 15_000_000)];
        assert_eq!(after_a_burst(&[20_000_000]), shared);
        assert_eq!(after_a_burst(&[500_000]), [(Activity::Unsampled, 500_000)]);
        assert_eq!(after_a_burst(&[20_000_000; 2]), [(Activity::Unsampled, 20_000_000)]);
    }

    #[test]
    fn quiet_samples_speak_for_the_windows_too() {
        let row = Cpu { seconds: Nanos(1000), quiet_seconds: Nanos(800), ..Cpu::default() };
        let mut ledger = Ledger { cpu: [row].into_iter().collect(), ..Ledger::default() };
        let quiet = |activity| SamplesCounts { detail: 1, ..cell(Role::App, activity, 4) };
        let mut samples = samples_of([
            quiet(Activity::User),
            quiet(Activity::Copy),
            cell(Role::App, Activity::Syscall, 2),
        ]);
        share_out(&mut samples, Gaps::default(), Some(0.3), &mut ledger);
        let expected = [(Activity::User, 470), (Activity::Copy, 470), (Activity::Tracing, 60)];
        assert_eq!(rows(&ledger), expected);
    }

    #[test]
    fn softirqs_that_the_kernel_times_apart_take_no_share() {
        let mut ledger = ledger_of(&[(Role::App, 100)]);
        let softirq = SamplesCounts { is_uncharged: 1, ..cell(Role::App, Activity::NetSoftirq, 6) };
        let mut samples = samples_of([
            cell(Role::App, Activity::User, 1),
            cell(Role::App, Activity::NetSend, 3),
            softirq,
        ]);
        share_out(&mut samples, Gaps::default(), None, &mut ledger);
        let expected = [(Activity::User, 25), (Activity::NetSend, 75), (Activity::NetSoftirq, 0)];
        assert_eq!(rows(&ledger), expected);
        let uncharged = Vec::from_iter(ledger.activities.iter().map(|row| row.uncharged_seconds.0));
        assert_eq!(uncharged, [0, 0, 6 * PERIOD.as_nanos() as u64]);
    }

    #[test]
    fn the_way_to_a_tracepoint_is_shared_with_other_tracers() {
        let at = |activity, wanted: part, count| SamplesCounts {
            part: wanted.0 as usize,
            ..cell(Role::App, activity, count)
        };
        let shared_with = |their_part| {
            let mut ledger = ledger_of(&[(Role::App, 80)]);
            let mut samples = samples_of([
                at(Activity::Tracing, part::PART_NONE, 10),
                at(Activity::Tracing, part::PART_DISPATCH, 40),
                at(Activity::Bpf, their_part, 30),
            ]);
            share_out(&mut samples, Gaps::default(), None, &mut ledger);
            rows(&ledger)
        };
        assert_eq!(
            shared_with(part::PART_OTHER_PROBE),
            [(Activity::Bpf, 60), (Activity::Tracing, 20)]
        );
        assert_eq!(shared_with(part::PART_NONE), [(Activity::Bpf, 30), (Activity::Tracing, 50)]);
    }

    #[test]
    fn time_on_a_cpu_without_a_clock_is_unsampled() {
        let period = PERIOD.as_nanos() as u64;
        let mut ledger = ledger_of(&[(Role::App, 10 * period)]);
        let gaps = Gaps { any: true, lost: 0 };
        share_out(&mut samples_of([cell(Role::App, Activity::User, 3)]), gaps, None, &mut ledger);
        assert_eq!(
            rows(&ledger),
            [(Activity::User, 3 * period), (Activity::Unsampled, 7 * period)]
        );
    }
}
