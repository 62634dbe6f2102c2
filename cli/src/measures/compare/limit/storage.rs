//! The limits on the way to a disk: a cgroup's, io_uring's workers, and the disk itself.

use super::blocking::held;
use super::evidence::{Drive, Evidence};
use super::rules::{FULL, at_most, cpu_room, reached};
use super::{Bottleneck, LimitKind};
use crate::format::{self, short};
use crate::measures::{share, total};
use crate::snapshot::Sleep::*;
use crate::snapshot::{Reason, Role, Sleep};

/// Under this many requests in flight, few disks are full.
const SHALLOW: f64 = 4.0;

pub fn io_quota(seen: &Evidence) -> Option<Bottleneck> {
    let limits = seen.costs.run.period.host_usage.io_limits.iter();
    let mut own = limits.filter(|it| seen.costs.run.pids.contains(&it.pid));
    own.find_map(|limit| {
        let what = match limit.kind.as_str() {
            "riops" => "reads",
            "wiops" => "writes",
            "rbps" => "bytes read",
            _ => "bytes written",
        };
        let rate = limit.used as f64 / limit.seconds.seconds().min(seen.pace.seconds).max(1e-9);
        (rate >= 0.8 * limit.limit as f64).then(|| {
            let text = format!(
                "its cgroup allows {} {what} a second on {}, and it has {}",
                short(limit.limit as f64),
                limit.disk,
                format::rate(rate)
            );
            let advice = format!("Raise the cgroup's `{}` limit.", limit.kind);
            reached(seen, LimitKind::Quota, &limit.cgroup, text, advice)
        })
    })
}

/// A worker that finds its next request waiting goes on to it without a sleep.
pub fn workers(seen: &Evidence) -> Option<Bottleneck> {
    let crew = seen.crews.iter().find(|crew| crew.role == Role::Worker)?;
    let punts = total(seen.total.punts.iter().map(|row| row.count));
    let rests = seen
        .total
        .switches
        .iter()
        .filter(|it| (it.role, it.reason) == (Role::Worker, Reason::Idle));
    let found_waiting = 1.0 - share(total(rests.map(|row| row.count)), punts);
    let busy = crew.size() - crew.asleep(&[Events, Socket, Unseen]);
    let apps = || seen.crews.iter().filter(|crew| crew.role != Role::Worker);
    // Writes to one file take turns, so spare workers wake for them and go back to sleep.
    let never_rest =
        crew.fullness() >= 0.8 || !seen.has_clients() && crew.running + crew.queued >= 0.8;
    let is_queued = punts >= 50 && (found_waiting >= 0.75 && busy >= 0.8 || never_rest);
    let is_short_of_cpus = crew.running >= FULL * seen.allowed_cpus() && crew.running > 1.5;
    let is_app_full = apps().any(|app| app.busiest * (1.0 - app.spin) >= FULL) && !seen.peeks();
    let most = seen.total.punts.iter().max_by_key(|row| row.count)?;
    (is_queued && !is_short_of_cpus && !is_app_full).then(|| {
        let text = format!(
            "requests queue for iou-wrk ({} on {}, `{}`): {busy:.1} workers are busy at all times",
            most.op, most.target, most.reason
        );
        let advice = "Keep these requests off the workers, or let more workers run. Buffered writes to one file take one worker at a time.";
        reached(seen, LimitKind::Workers, &crew.pool.name, text, advice.into())
    })
}

pub fn device(seen: &Evidence) -> Option<Bottleneck> {
    let Drive { name, depth, latency, rate, .. } = *seen.drive.as_ref()?;
    // A sync, or a read that stops an event loop, is for the program to mend.
    let blocks = held(seen).is_some_and(|(crew, kinds)| {
        kinds[0] != Disk || crew.pool.event_loop && seen.has_clients() || seen.syncs()
    });
    // Readahead keeps a disk busy for a thread that never has to wait for it.
    let waiting = seen.crews.iter().map(|it| it.asleep(Sleep::ALL) + it.running * it.spin);
    let waits = waiting.sum::<f64>() >= 1.0 - FULL || seen.peeks();
    let is_waited_for = match seen.has_clients() {
        // Only a long queue, or a slow disk, tells that from a disk that a light load keeps busy.
        true => depth >= FULL && (depth >= 2.0 * SHALLOW || latency.seconds() >= 1e-3),
        false => depth >= 0.2 && depth + 1.0 / cpu_room(seen) >= 0.6,
    };
    (is_waited_for && waits && !blocks).then(|| {
        let is_crowded = seen.crews.iter().map(|crew| crew.queued).sum::<f64>() >= 0.25
            && seen.pace.cpus >= 0.75 * f64::from(seen.costs.run.period.host.cpus);
        if is_crowded && name.starts_with("loop") {
            let text = format!("it waits for {name}, whose kernel threads compete with it for the CPUs");
            let advice = "Give it more CPUs, or let its threads sleep where they now spin.";
            return reached(seen, LimitKind::Cpus, name, text, advice.into());
        }
        let (each, rate) = (format::duration(latency), format::rate(rate));
        let text = format!("it waits for {name}, with {depth:.1} requests in flight: {rate} a second, of {each} each");
        let advice = match depth {
            ..SHALLOW => format!("Deepen the queue: keep more requests in flight.{}", at_most(cpu_room(seen))),
            _ => "Use a faster disk, or fewer and larger requests. If a deeper queue only lengthens each request, the disk is full.".into(),
        };
        reached(seen, LimitKind::Device, name, text, advice)
    })
}
