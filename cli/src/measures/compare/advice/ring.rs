//! The steps for a ring. Each factor is the part of an activity that the step removes.

use super::load::Load;
use super::{Gain, Step};
use crate::format;
use crate::measures::compare::events::armed;
use crate::measures::usage::{
    completions_of, has_flag, has_registered, memory_releases, needs_no_worker, waits_for_storage,
};
use crate::measures::{share, total};
use crate::snapshot::Activity::*;
use crate::snapshot::{Feature, Path, PuntReason, Punts, Reason, Rings, Role};

pub const STEPS: &[Step] = &[
    ("batch", &["waits", "switches", "completions", "disk"], batch),
    (
        "defer-taskrun",
        &["completions", "rings.shared", "waits", "syscalls.cpu_seconds"],
        defer_taskrun,
    ),
    ("multishot-recv", &["usage", "requests.exact", "completions"], multishot),
    ("poll-first", &["usage", "completions"], poll_first),
    ("register-files", &["usage", "syscalls", "activities.lookup_seconds"], register_files),
    ("register-buffers", &["usage", "syscalls", "activities.pinning_seconds"], register_buffers),
    ("register-ring", &["rings.shared", "waits", "activities.lookup_seconds"], register_ring),
    ("avoid-punt", &["punts", "completions", "switches", "disk"], avoid_punt),
    ("drop-sqpoll", &["rings", "completions", "switches", "disk"], drop_sqpoll),
    ("drop-zerocopy", &["completions"], drop_zerocopy),
];

const RECEIVES: &[&str] = &["recv", "recvmsg"];
const FILE_IO: &[&str] = &["read", "readv", "write", "writev"];
const ZEROCOPY_SENDS: &[&str] = &["send_zc", "sendmsg_zc"];
/// Past this many SQEs in a call, little of its cost is left to share.
const FULL_BATCH: u64 = 32;
/// A file must carry this many requests to repay its registration.
const REGISTERING_BREAK_EVEN: u64 = 1000;
/// From this size a copy costs more than pinning the pages and posting a second CQE.
const ZEROCOPY_BREAK_EVEN: u64 = 4096;

fn batch(load: &Load) -> Option<Gain> {
    let enters = load.enters().filter(|enters| enters.submitting > 0 && !load.has_poller())?;
    let size = share(enters.submitted, enters.submitting);
    let sleeps = load.ledger.switches.iter().filter(|row| row.reason == Reason::UringWait);
    let sleeps = total(sleeps.map(|row| row.count));
    // A loop needs a call for each wait. One that hardly sleeps and has no peers is not waiting.
    let never_waits = share(sleeps, enters.calls) < 0.1 && armed(load.ledger, |_| true) == 0;
    let needed = if never_waits { sleeps } else { enters.waiting };
    let spared = enters.calls.saturating_sub(needed.max(enters.submitted / FULL_BATCH));
    let part = share(spared, enters.calls);
    let entry = load.entry_time(spared);
    // Each call also takes the ring's lock and flushes its CQEs.
    let in_ring = part * load.time(&[UringSubmit, UringComplete, UringWait]);
    // A disk idles while a batch gathers, and a sync must not join the write that it is for.
    (size < 2.0 && !waits_for_storage(load.ledger)).then(|| Gain {
        // A loop that waits gives some of it back: being quicker, it finds fewer events each time.
        low: if never_waits { 0.8 * entry + 0.25 * in_ring } else { 0.3 * entry },
        high: entry + 0.8 * in_ring,
        text: format!(
            "Queue all that is ready, then submit and wait in one call (a batch is now {})",
            format::short(size)
        ),
    })
}

fn defer_taskrun(load: &Load) -> Option<Gain> {
    let is_offered = load.costs.run.period.host.features.iter().any(|it| *it == "defer_taskrun");
    let runs_at_once = |ring: &Rings| {
        !["DEFER_TASKRUN", "SQPOLL", "IOPOLL"].iter().any(|flag| has_flag(ring, flag))
    };
    // Disk reads gain nothing: they have no sender to collide with, and their batches shrink.
    let polled = load.ledger.completions.iter().filter(|row| row.path == Path::FastPoll);
    let later = load.ledger.completions.iter().filter(|row| row.path != Path::Inline);
    let part = load.on_rings(runs_at_once)
        * share(total(polled.map(|row| row.count)), total(later.map(|row| row.count)));
    // Task work that runs at once interrupts the loop, and spins on a socket that its sender holds.
    let colliding = (load.time(&[Lock]) - load.call_time(&["futex"])).max(0.0) + load.time(&[Irq]);
    // Such a ring refuses every other thread, and posts no CQE until its own asks for events.
    let enters = load.enters()?;
    let waits_on_ring = share(enters.waiting, enters.calls) >= 0.01
        && load.readiness_waits() <= enters.waiting / 100
        && load.on_rings(|ring| has_registered(ring, "eventfd")) == 0.0;
    let is_safe = waits_on_ring && !load.shares_a_ring() && !waits_for_storage(load.ledger);
    (is_offered && is_safe).then(|| Gain {
        low: part * colliding,
        high: part * (2.5 * colliding + 0.5 * load.time(&[UringComplete, UringWait])),
        text: "Make the ring in the thread that uses it, with DEFER_TASKRUN, SINGLE_ISSUER and \
               TASKRUN_FLAG, so that completions run in batches"
            .into(),
    })
}

/// The share of the attempts to receive that armed a poll, and how many did so after a try.
fn futile_tries(load: &Load) -> (f64, u64) {
    let tried = share(load.requests_without(RECEIVES, Feature::PollFirst), load.requests(RECEIVES));
    let futile = (armed(load.ledger, |op| RECEIVES.contains(&op)) as f64 * tried) as u64;
    let fruitful = total(RECEIVES.iter().map(|op| completions_of(load.ledger, op)));
    (share(futile, total([futile, fruitful])), futile)
}

fn multishot(load: &Load) -> Option<Gain> {
    let receives = load.requests_without(RECEIVES, Feature::Multishot);
    // A multishot receive cannot wait for a length or peek, and it never lets its chain go on.
    let rows = load.ledger.requests.iter().filter(|row| RECEIVES.contains(&row.op.as_str()));
    if total(rows.map(|row| row.exact)) > 0
        || load.requests_without(RECEIVES, Feature::Link) < load.requests(RECEIVES)
    {
        return None;
    }
    let polls = load.requests_without(&["poll_add"], Feature::Multishot).min(receives);
    // Netty's poll is multishot, so it has a CQE for each message and no SQE.
    let readies = completions_of(load.ledger, "poll_add").min(receives);
    // A connection that is read once or twice has nothing to repeat.
    let connections = total(["accept", "connect"].map(|op| completions_of(load.ledger, op)));
    let spared = (receives + polls).saturating_sub(connections.saturating_mul(2));
    let part = share(spared, receives + polls);
    let submitting = load.time(&[UringSubmit]) * share(spared, load.sqes());
    let completing = load.time(&[UringComplete]) * share(readies, load.cqes());
    let removed = submitting + part * completing;
    let arming = part * (load.time(&[UringPoll]) + load.time(&[NetRecv]) * futile_tries(load).0);
    // The program has fewer SQEs and CQEs to handle, but buffers to give back: it can go either way,
    // though in no trial by as much as the kernel saved.
    let handling =
        load.time(&[User]) * share(total([spared, readies]), total([load.sqes(), load.cqes()]));
    let op = RECEIVES.iter().max_by_key(|op| load.requests(&[op]))?;
    let habit = if readies > receives / 2 { "a poll and then a" } else { "a new" };
    Some(Gain {
        low: (0.7 * removed - 0.1 * part * handling).max(0.35 * removed),
        high: 1.2 * removed + 0.5 * arming + 0.1 * part * handling,
        text: format!(
            "Use multishot {op} with a provided-buffer ring, instead of {habit} {op} for each message"
        ),
    })
}

fn poll_first(load: &Load) -> Option<Gain> {
    let (part, futile) = futile_tries(load);
    // Where data is often there already, asking first would cost more.
    (share(futile, load.requests(RECEIVES)) >= 0.8).then(|| Gain {
        low: 0.2 * part * load.time(&[NetRecv]),
        high: part * load.time(&[NetRecv]),
        text: "Set IORING_RECVSEND_POLL_FIRST on receives, since the first try finds nothing"
            .into(),
    })
}

/// The time that this many lookups take, out of those of syscalls and of requests.
fn lookup_time(load: &Load, lookups: u64) -> f64 {
    let all = total([load.syscalls(|_| true), unregistered_requests(load)]);
    load.time_of(|row| Some(row.lookup_seconds)) * share(lookups, all)
}

fn unregistered_requests(load: &Load) -> u64 {
    let others = ["send", "sendmsg", "read_fixed", "write_fixed", "poll_add", "uring_cmd"];
    let kinds = [RECEIVES, FILE_IO, ZEROCOPY_SENDS, &others];
    total(kinds.map(|ops| load.requests_without(ops, Feature::FixedFile)))
}

fn register_files(load: &Load) -> Option<Gain> {
    let requests = unregistered_requests(load);
    let opening = ["accept", "accept4", "connect", "openat", "openat2"];
    let opened = opening.map(|op| completions_of(load.ledger, op));
    let opened = total([total(opened), load.syscalls(|name| opening.contains(&name))]);
    let removed = lookup_time(load, requests);
    // Dropping the reference is a second atomic operation, and has no frame of its own.
    (requests / opened.max(1) >= REGISTERING_BREAK_EVEN).then(|| Gain {
        low: removed,
        high: 3.0 * removed,
        text:
            "Register the files, set IOSQE_FIXED_FILE, and empty a file's slot where it is closed"
                .into(),
    })
}

fn register_ring(load: &Load) -> Option<Gain> {
    let part = load.on_rings(|ring| !has_registered(ring, "ring_fd"));
    let removed = part * lookup_time(load, load.enters()?.calls);
    // The registration holds only in the thread that made it.
    (!load.shares_a_ring()).then(|| Gain {
        low: removed,
        high: 3.0 * removed,
        text: "Register the ring's descriptor with io_uring_register_ring_fd".into(),
    })
}

fn register_buffers(load: &Load) -> Option<Gain> {
    let unregistered = load.requests_without(&["read", "write"], Feature::FixedBuffer);
    // Once memory is given back, a registered buffer holds pages that the program no longer sees.
    let remaps = total([memory_releases(load.ledger), load.syscalls(|name| name == "brk")]);
    if remaps > unregistered / REGISTERING_BREAK_EVEN {
        return None;
    }
    let vectored = load.requests(&["readv", "writev"]);
    let direct = |name: &str| name.starts_with("pread") || name.starts_with("pwrite");
    let pinners =
        total([unregistered, vectored, load.requests(ZEROCOPY_SENDS), load.syscalls(direct)]);
    let part = share(unregistered, pinners);
    let pinning = part * load.time_of(|row| Some(row.pinning_seconds));
    // A copy from the page cache needs no checks of user memory. What that saves depends on the CPU.
    let of_files = load.time(&[File]) / load.time(&[File, NetSend, NetRecv]).max(f64::MIN_POSITIVE);
    Some(Gain {
        low: 0.7 * pinning,
        high: 1.7 * pinning + 0.25 * part * of_files * load.time(&[Copy]),
        text: "Keep the buffers for the life of the ring, register them, and use read_fixed and \
               write_fixed"
            .into(),
    })
}

/// IOSQE_IO_DRAIN punts too, but nothing shows whether the program relies on the order that it gives.
fn avoid_punt(load: &Load) -> Option<Gain> {
    let punts = || load.ledger.punts.iter();
    let is_needless =
        |row: &&Punts| row.reason == PuntReason::Forced && needs_no_worker(load.ledger, row);
    let needless = || punts().filter(is_needless);
    let part = share(total(needless().map(|row| row.count)), total(punts().map(|row| row.count)));
    let removed = part * (load.time(&[UringWorker]) + load.switching_for(Role::Worker));
    let mut ops = Vec::from_iter(needless().map(|row| row.op.as_str()));
    ops.dedup();
    let others_need_it = punts().any(|row| ops.contains(&row.op.as_str()) && !is_needless(&row));
    (!others_need_it && load.fits_submitters(removed)).then(|| Gain {
        low: 0.7 * removed,
        high: 1.3 * removed,
        text: format!(
            "Drop IOSQE_ASYNC from {}, so that it runs in the submitting call and not on a worker",
            ops.join(" and ")
        ),
    })
}

fn drop_sqpoll(load: &Load) -> Option<Gain> {
    // Under IOPOLL the application would spin instead.
    let spin = load.time_on(Role::Sqpoll, &[Spin])
        * load.on_rings(|ring| has_flag(ring, "SQPOLL") && !has_flag(ring, "IOPOLL"));
    let switching = load.switching_for(Role::Sqpoll);
    // A poller feeds a disk while the application handles completions.
    let is_safe = !waits_for_storage(load.ledger) && load.fits_submitters(spin + switching);
    (is_safe && spin >= 0.1 * load.cost()).then(|| Gain {
        low: 0.8 * spin + 0.4 * switching,
        high: spin + 1.2 * switching + 0.5 * load.time(&[UringWait, UringComplete]),
        text: format!(
            "Drop SQPOLL and submit with io_uring_submit: the poller's spinning is {} of the CPU time",
            format::percent(spin / load.cost())
        ),
    })
}

fn drop_zerocopy(load: &Load) -> Option<Gain> {
    let sends = load.requests(ZEROCOPY_SENDS);
    let rows =
        load.ledger.completions.iter().filter(|row| ZEROCOPY_SENDS.contains(&row.op.as_str()));
    let size = total(rows.map(|row| row.bytes)).checked_div(sends)?;
    let part = share(sends, total([sends, load.requests(&["send", "sendmsg"])]));
    let notifying = load.time(&[UringComplete]) * share(sends, load.cqes());
    let removed = notifying + part * load.time_of(|row| Some(row.pinning_seconds));
    // A buffer for each send is tracked, and on loopback copied after all.
    let sending = part * load.time(&[NetSend, NetSoftirq]);
    (size < ZEROCOPY_BREAK_EVEN).then(|| Gain {
        low: removed + 0.08 * sending,
        high: removed + 0.3 * sending,
        text: format!(
            "Use plain sends below 4 KiB: at {} each, zero-copy costs more than the copy",
            format::bytes(size as f64)
        ),
    })
}
