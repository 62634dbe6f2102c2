//! The rate at which a run that waits for its clients would saturate.

use super::evidence::Evidence;
use crate::measures::{share, total};
use crate::snapshot::Activity::*;
use crate::snapshot::{Reason, Role, Sleep};

/// Below this share of the capacity, the cost of waking up hides that of the work.
const LEAST_LOAD: f64 = 0.05;

/// The share of the network's cost that goes once a loop that takes one event at a time takes many:
/// its caches stay warm, and fewer sends must wake a peer. It is fitted; docs/limits.md tests it.
const NETWORK_SAVED_BY_BATCHES: f64 = 0.42;

/// The rate, and what would then be full.
pub fn at_saturation(seen: &Evidence) -> Option<(f64, String)> {
    let rate = seen.pace.rate.filter(|_| seen.costs.run.period.has("activities"))?;
    let mut fills = Vec::new();
    let mut cpus = 0.0;
    for crew in seen.crews.iter().filter(|crew| crew.spin < 1.0) {
        let lasting = lasting_share(seen, crew.role, crew.spin) * (1.0 - seen.pace.tracing);
        let lasting = seen.pace.lasting.filter(|_| crew.spin < 0.1).unwrap_or(lasting);
        cpus += crew.running * lasting;
        if seen.matters(crew) {
            // A loop that blocks does so for each request, however many wait.
            let blocked = crew.asleep(&[Sleep::Disk, Sleep::Kernel]) / crew.size().max(1.0);
            let blocked = if crew.pool.event_loop { blocked } else { 0.0 };
            fills.push((crew.busiest * lasting + blocked, format!("thread {}", crew.pool.name)));
        }
    }
    let is_one_thread = fills.iter().any(|thread| thread.0 >= 0.95 * cpus);
    fills.extend((!is_one_thread).then(|| (cpus / seen.allowed_cpus(), "its CPUs".into())));
    let quotas = seen.total.throttling.iter().filter_map(|row| row.quota.parse::<f64>().ok());
    fills.extend(quotas.map(|quota| (cpus / quota, "its CPU quota".into())));
    let (fill, what) = fills.into_iter().max_by(|a, b| a.0.total_cmp(&b.0))?;
    (fill >= LEAST_LOAD).then(|| (rate / fill.min(1.0), what))
}

/// The share of a role's CPU time that each request would still cost in a loop that never sleeps.
/// Such a loop does not switch or spin, and shares each of its waits among a whole batch.
fn lasting_share(seen: &Evidence, role: Role, spin: f64) -> f64 {
    let sleeps = seen.total.switches.iter().filter(|row| {
        matches!(
            row.reason,
            Reason::UringWait | Reason::EpollWait | Reason::PollWait | Reason::AioWait
        )
    });
    let sleeps = total(sleeps.map(|row| row.count));
    let has_loop = seen
        .crews
        .iter()
        .any(|crew| crew.pool.event_loop && crew.pool.threads <= seen.allowed_cpus() as u64);
    if spin > 0.0 && sleeps == 0 || !has_loop {
        return 1.0 - spin;
    }
    let waits = total(seen.total.waits.iter().map(|row| row.waiting));
    let calls = total(seen.total.syscalls.iter().map(|row| row.count));
    let turning = seen.share_of(role, &[Syscall]) * share(waits, calls).min(1.0)
        + seen.share_of(role, &[Epoll, UringWait]) * share(sleeps, waits).min(1.0);
    let network = seen.share_of(role, &[NetSend, NetRecv, NetSoftirq]);
    let batching = network * NETWORK_SAVED_BY_BATCHES / seen.batch().sqrt();
    (1.0 - spin - turning - batching - seen.share_of(role, &[Scheduler, Irq])).max(0.0)
}
