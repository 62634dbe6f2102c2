//! The steps for a loop that makes a syscall for each operation.

use super::load::Load;
use super::{Gain, Step};
use crate::measures::compare::events::RECEIVES;
use crate::measures::share;
use crate::snapshot::Activity;

pub const STEPS: &[Step] = &[
    ("fewer-epoll-ctl", &["syscalls.cpu_seconds", "syscalls.avoidable"], fewer_epoll_ctl),
    ("fewer-empty-reads", &["syscalls.cpu_seconds", "syscalls.avoidable"], fewer_empty_reads),
];

fn fewer_epoll_ctl(load: &Load) -> Option<Gain> {
    let calls = load.syscalls(|name| name == "epoll_ctl");
    let needless = load.avoidable(&["epoll_ctl"]);
    let removed = load.call_time(&["epoll_ctl"]) * share(needless, calls);
    Some(Gain {
        low: 0.6 * removed,
        high: 1.25 * removed,
        text: format!(
            "Call epoll_ctl only when a level-triggered socket's interest changes, and write before \
             asking for EPOLLOUT (now {} calls each)",
            load.each(needless)
        ),
    })
}

fn fewer_empty_reads(load: &Load) -> Option<Gain> {
    let empty = load.avoidable(RECEIVES);
    let part = share(empty, load.syscalls(|name| RECEIVES.contains(&name)));
    // Such a read pays for the entry, and at most what one that finds data pays in the socket layer.
    let entry = load.entry_time(empty);
    (empty > 0 && load.readiness_waits() > 0).then(|| Gain {
        low: 0.8 * entry,
        high: entry + 0.8 * part * load.time(&[Activity::NetRecv]),
        // An end that came with the data brings no further edge, so only its event shows it.
        text: format!(
            "On TCP, ask for EPOLLRDHUP and read on to EAGAIN only when an event has it; otherwise \
             stop after a short read (now {} futile reads each)",
            load.each(empty)
        ),
    })
}
