//! What a process's rings have on and off, and what their requests are like.

use super::{share, total};
use crate::snapshot::{Call, Feature, Ledger, Path, Punts, Reason, Rings, Waits};

/// The set-up flags that change what a request costs.
pub const FLAGS: &[&str] =
    &["DEFER_TASKRUN", "COOP_TASKRUN", "SINGLE_ISSUER", "SQPOLL", "IOPOLL", "HYBRID_IOPOLL"];
pub const REGISTRATIONS: &[&str] =
    &["files", "buffers", "provided_buffers", "ring_fd", "eventfd", "napi"];

pub const SYNCS: &[&str] = &["fsync", "sync_file_range"];
/// From this mean size, a copy is worth another CPU.
const LARGE_COPY_BYTES: f64 = 16_384.0;

pub fn has_flag(ring: &Rings, flag: &str) -> bool {
    ring.flags.iter().any(|set| set.eq_ignore_ascii_case(flag))
}

pub fn has_registered(ring: &Rings, what: &str) -> bool {
    ring.registered.iter().any(|registered| *registered == what)
}

pub fn requests_of(ledger: &Ledger, op: &str) -> u64 {
    total(ledger.requests.iter().filter(|row| row.op == op).map(|row| row.count))
}

pub fn completions_of(ledger: &Ledger, op: &str) -> u64 {
    total(ledger.completions.iter().filter(|row| row.op == op).map(|row| row.count))
}

pub fn waits_in(ledger: &Ledger, call: Call) -> Option<&Waits> {
    ledger.waits.iter().find(|row| row.call == call)
}

pub fn requests_with(ledger: &Ledger, op: &str, feature: Feature) -> u64 {
    let rows = ledger.usage.iter().filter(|row| row.op == op && row.feature == feature);
    total(rows.map(|row| row.count))
}

/// A multishot request that was armed before the period shows only by its many CQEs.
pub fn is_multishot(ledger: &Ledger, op: &str) -> bool {
    let could_be_in_flight = total(ledger.rings.iter().map(|ring| ring.cq_entries));
    let requests = requests_of(ledger, op);
    requests_with(ledger, op, Feature::Multishot) > 0
        || completions_of(ledger, op) > total([requests, requests, could_be_in_flight])
}

pub fn uses(ledger: &Ledger, feature: Feature) -> bool {
    let implied_by: &[&str] = match feature {
        Feature::Multishot => &["recv", "recvmsg", "read_multishot", "accept", "poll_add"],
        Feature::BufferSelect => &["recv", "recvmsg", "read_multishot"],
        _ => &[],
    };
    ledger.usage.iter().any(|row| row.feature == feature)
        || implied_by.iter().any(|op| is_multishot(ledger, op))
}

/// Whether 1% of the requests or more wait for a disk or a file server, or make data durable.
pub fn waits_for_storage(ledger: &Ledger) -> bool {
    let on_files = |op: &str| ["read", "write", "uring_cmd"].iter().any(|it| op.starts_with(it));
    let waited = ledger.completions.iter().filter(|row| {
        on_files(&row.op)
            && !matches!(row.path, Path::Inline | Path::FastPoll | Path::Worker | Path::Unknown)
    });
    let sleeps = ledger.switches.iter().filter(|row| row.reason == Reason::Disk);
    let signs = [
        total(ledger.disk.iter().map(|row| row.count)),
        total(waited.map(|row| row.count)),
        total(sleeps.map(|row| row.count)),
        total(SYNCS.iter().map(|op| requests_of(ledger, op))),
    ];
    let of_aio = waits_in(ledger, Call::Aio).map(|waits| waits.submitted);
    let requests = total(ledger.requests.iter().map(|row| row.count).chain(of_aio));
    signs.into_iter().any(|count| share(count, requests) >= 0.01)
}

/// Whether these requests would neither block nor long occupy the thread that submits them.
pub fn needs_no_worker(ledger: &Ledger, punts: &Punts) -> bool {
    let rows = ledger.completions.iter().filter(|row| row.op == punts.op);
    let size = share(total(rows.map(|row| row.bytes)), completions_of(ledger, &punts.op));
    let can_be_polled = ["socket", "pipe", "anon", "none"].contains(&punts.target.as_str());
    let is_cached = punts.op.starts_with("read") && !waits_for_storage(ledger);
    size < LARGE_COPY_BYTES && (can_be_polled || is_cached)
}

/// The calls that give memory back to the kernel.
pub fn memory_releases(ledger: &Ledger) -> u64 {
    let releases = |name: &str| ["munmap", "madvise", "mremap"].contains(&name);
    total(ledger.syscalls.iter().filter(|row| releases(&row.name)).map(|row| row.count))
}
