//! The limits at which CPU time runs out: a quota, the CPUs, or one thread.

use super::evidence::{Crew, Evidence};
use super::rules::{FULL, at_most, cpu_room, reached};
use super::{Bottleneck, LimitKind};
use crate::format::{self, percent};
use crate::measures::compare::connections::Connected;
use crate::measures::{share, total};
use crate::snapshot::Sleep::Futex;
use crate::snapshot::{Reason, Role};

/// A full thread that waits for a CPU for more of the time than this is short of CPUs.
const MOST_QUEUED: f64 = 0.25;

pub fn cpu_quota(seen: &Evidence) -> Option<Bottleneck> {
    let row = seen.total.throttling.iter().max_by_key(|row| row.throttled_periods)?;
    let spent = share(row.throttled_periods, row.periods);
    let is_used_up = row.quota.parse().is_ok_and(|quota: f64| seen.pace.cpus >= FULL * quota);
    let mut cgroups = std::path::Path::new(seen.total.cgroup.as_str()).ancestors();
    let cgroup = cgroups.nth(row.levels_up as usize).map_or("/".into(), |it| it.to_string_lossy());
    (row.throttled_periods >= 3 && (spent >= 0.75 || spent >= 0.4 && is_used_up)).then(|| {
        let text = format!(
            "its cgroup's quota of {} CPUs ran out in {} of the periods",
            row.quota,
            percent(spent)
        );
        let advice = format!("Raise the CPU quota.{}", at_most(cpu_room(seen)));
        on_cpu(seen, 1.0, reached(seen, LimitKind::Quota, &cgroup, text, advice))
    })
}

fn fullest<'a>(seen: &'a Evidence) -> Option<&'a Crew<'a>> {
    let crews = seen.crews.iter().filter(|crew| crew.role != Role::App || !seen.peeks());
    let full = crews.filter(|crew| crew.fullness() >= FULL && seen.matters(crew));
    full.max_by(|a, b| a.busiest.total_cmp(&b.busiest))
}

pub fn cpus(seen: &Evidence) -> Option<Bottleneck> {
    let (allowed, own, idle) = (seen.allowed_cpus(), seen.pace.cpus, seen.idle_cpus());
    let queued: f64 = seen.crews.iter().map(|crew| crew.queued * (1.0 - crew.spin)).sum();
    let is_one_thread = seen.crews.first()?.busiest >= FULL * own;
    let fills_them = seen.useful_cpus() >= FULL * allowed && !is_one_thread && !seen.peeks();
    let is_starved = fullest(seen).is_some_and(|crew| crew.busiest_queued() > MOST_QUEUED);
    let is_crowded = queued >= 1.0 && idle.is_some_and(|idle| idle <= (1.0 - FULL) * allowed);
    let mostly_queues = |crew: &Crew| crew.queued * (1.0 - crew.spin) > 0.5 * crew.size().max(1.0);
    let is_starved =
        is_starved || seen.crews.iter().any(|it| seen.matters(it) && mostly_queues(it));
    (fills_them || is_starved || is_crowded).then(|| {
        let place = format::counted(allowed as u64, "CPU", "CPUs");
        // A helper that is not pinned with the rest runs on other CPUs.
        let own = own.min(allowed);
        let mut text = format!(
            "it gets {own:.1} of the {place} that it may use, and {queued:.1} threads wait for one"
        );
        let others = idle.map(|idle| allowed - own - idle).filter(|&others| others >= 0.1);
        text.extend(others.map(|others| format!("; other work takes {others:.1}")));
        let advice = match idle {
            Some(idle) if idle >= 0.7 => {
                "A CPU stands idle while threads share another: pin them apart."
            }
            _ if others.is_some() => "Give it twice the CPUs, or move the other work away.",
            _ => "Give it twice the CPUs.",
        };
        let advice = format!("{advice}{}", at_most(cpu_room_of_threads(seen)));
        on_cpu(seen, 1.0, reached(seen, LimitKind::Cpus, &place, text, advice))
    })
}

/// By what factor the rate could rise on twice the CPUs, if it had them to itself.
fn cpu_room_of_threads(seen: &Evidence) -> f64 {
    let fills = seen.crews.iter().map(|crew| crew.busiest * (1.0 - crew.spin));
    1.0 / fills.fold(seen.useful_cpus() / (2.0 * seen.allowed_cpus()), f64::max)
}

pub fn thread(seen: &Evidence) -> Option<Bottleneck> {
    let crew = fullest(seen)?;
    let (name, threads, busy) =
        (&crew.pool.name, crew.pool.threads, percent(crew.fullness().min(1.0)));
    let is_lopsided = threads > 1
        && crew.pool.event_loop
        && crew.asleep(&[Futex]) < 0.5
        && crew.running < 0.5 * threads as f64
        && crew.running < 1.5 * crew.busiest
        && has_idle_loops(seen);
    let others = (crew.running - crew.busiest).max(0.0) / (threads.max(2) - 1) as f64;
    let text = match threads {
        _ if is_lopsided => format!(
            "one of the {threads} threads of {name} is busy for {busy} of the time, and the others for {}",
            percent(others)
        ),
        _ if crew.running > 1.5 => format!(
            "the threads of {name} use {:.1} CPUs, and the busiest is busy for {busy} of the time",
            crew.running
        ),
        _ => format!("thread {name} is busy for {busy} of the time"),
    };
    let spare = seen.idle_cpus().filter(|&idle| idle >= 0.2);
    let room = spare.map_or(String::new(), |idle| at_most(1.0 + idle.min(1.0) / crew.running));
    let advice = match crew.role {
        _ if is_lopsided && has_many_connections(seen) => {
            format!("Spread the connections over the loops, which now idle.{room}")
        }
        _ if is_lopsided => {
            format!("Send the work over more connections, so that more loops take part.{room}")
        }
        Role::Sqpoll => format!("Use more rings, each with a poller of its own.{room}"),
        _ if spare.is_none() => "Share the work with one more thread, on one more CPU.".into(),
        _ => format!("Share the work with one more thread.{room}"),
    };
    let limit = reached(seen, LimitKind::Thread, name, text, advice);
    Some(on_cpu(seen, crew.running / seen.pace.cpus, limit))
}

fn has_many_connections(seen: &Evidence) -> bool {
    Connected::of(seen.costs.run).is_some_and(|connected| connected.open > 1)
}

/// Whether threads sleep in an event loop's wait for as long as a whole thread would.
fn has_idle_loops(seen: &Evidence) -> bool {
    let waits = seen
        .total
        .switches
        .iter()
        .filter(|it| matches!(it.reason, Reason::EpollWait | Reason::UringWait));
    total(waits.map(|row| row.seconds.0)) as f64 / 1e9
        >= 0.7 * seen.costs.run.period.seconds.seconds()
}

/// The same where CPU time is what it lacks, so that the probes took from its rate.
fn on_cpu(seen: &Evidence, cpu_share: f64, limit: Bottleneck) -> Bottleneck {
    let capacity = limit.capacity.map(|rate| rate / (1.0 - seen.pace.tracing));
    Bottleneck { capacity, cpu_share, ..limit }
}
