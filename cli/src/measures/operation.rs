//! An operation is a request or syscall that moved data or made it durable, or accepted or made a
//! connection, and succeeded. The same work gives the same count under every I/O model.

use serde::Serialize;

use super::share;
use super::term::{Term, evaluate, term};
use crate::snapshot::{Cpu, Ledger, Model, Nanos, Process, Snapshot, Text};

/// Declares the names whose result is an amount of data, and all that can be operations.
macro_rules! names {
    ($data:ident: [$($moving:ident)+], $all:ident: [$($other:ident)+]) => {
        pub const $data: &[&str] = &[$(stringify!($moving)),+];
        pub const $all: &[&str] = &[$(stringify!($moving),)+ $(stringify!($other)),+];
    };
}

names! {
    DATA_SYSCALLS: [
        read readv pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2
        recv recvfrom recvmsg recvmmsg recvmmsg_time64 send sendto sendmsg sendmmsg
        sendfile sendfile64 splice vmsplice tee copy_file_range
    ],
    SYSCALLS: [accept accept4 connect fsync fdatasync sync_file_range]
}

names! {
    DATA_OPCODES: [
        read readv read_fixed readv_fixed read_multishot write writev write_fixed writev_fixed
        recv recvmsg recv_zc send sendmsg send_zc sendmsg_zc splice tee uring_cmd uring_cmd128
    ],
    OPCODES: [accept connect fsync sync_file_range]
}

/// Each does the work of a read and a write, or of two splices through a pipe.
const COPIES: &[&str] = &["sendfile", "sendfile64", "copy_file_range"];

const BY_SYSCALL: &[Term] = &[
    term!(1, syscalls.count, name in SYSCALLS),
    term!(-1, syscalls.errors, name in SYSCALLS),
    term!(-1, syscalls.empty, name in SYSCALLS, name in DATA_SYSCALLS),
    term!(1, syscalls.extra_messages, name in SYSCALLS),
    term!(1, syscalls.count, name in SYSCALLS, name in COPIES),
    term!(-1, syscalls.errors, name in SYSCALLS, name in COPIES),
    term!(-1, syscalls.empty, name in SYSCALLS, name in COPIES),
    // Only `--per` fills these first filters. A copy that it names counts once.
    term!(-1, syscalls.count, name in &[], name in COPIES),
    term!(1, syscalls.errors, name in &[], name in COPIES),
    term!(1, syscalls.empty, name in &[], name in COPIES),
    // EINPROGRESS is how a non-blocking connect succeeds.
    term!(1, syscalls.would_block, name in SYSCALLS, name in &["connect"]),
    term!(1, waits.submitted, call in &["aio"], call in &["aio"]),
    term!(-1, waits.no_data, call in &["aio"], call in &["aio"]),
];

const BY_RING: &[Term] = &[
    term!(1, completions.count, op in OPCODES),
    term!(-1, completions.errors, op in OPCODES),
    // Zero-copy notifications are among the empty.
    term!(-1, completions.empty, op in OPCODES, op in DATA_OPCODES),
    term!(1, requests.skip_cqe, op in OPCODES),
    term!(-1, requests.skip_empty, op in OPCODES),
    term!(-1, completions.skip_failed, op in OPCODES),
];

/// The requests that cannot be operations.
const OTHER_REQUESTS: &[Term] =
    &[term!(1, requests.count), term!(-1, requests.count, op in OPCODES)];

/// A ring without operations is measured per request once its requests outnumber the process's
/// operations this many times. Even a NOP benchmark reads its libraries and prints a result.
const REQUESTS_DOMINATE: u64 = 10;

/// Of the CPU time. With more that no window saw, the count would be too low.
const MOST_UNSEEN: f64 = 0.1;
/// With less, the part that windows saw cannot stand for the whole.
const LEAST_SEEN: f64 = 0.5;

/// What a cost is divided by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Unit {
    #[default]
    Operation,
    /// A request of the load generator, or of a ring that carries no operations.
    Request,
    /// An exchange on a connection that the service accepted.
    Reply,
    /// Where nothing better exists.
    Second,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Operations {
    /// None where it cannot be known.
    pub count: Option<u64>,
    pub unit: Unit,
    /// Why the count is unknown, or what it leaves out or stands for.
    pub caveat: Option<&'static str>,
}

pub const NONE_NAMED: &str = "no syscall or opcode named by --per succeeded";
const UNSEEN: Operations = Operations {
    count: None,
    unit: Unit::Operation,
    caveat: Some(
        "operations are unknown: it ran between the windows of tracing, which --exact avoids",
    ),
};

impl Operations {
    /// With names in `per`, an operation is a success of one of those syscalls or opcodes.
    pub fn of(process: &Process, snapshot: &Snapshot, per: &[Text]) -> Self {
        if unseen_share(process) > MOST_UNSEEN {
            UNSEEN
        } else {
            Self::seen_in(process, snapshot, per)
        }
    }

    /// The same, for a caller that leaves out the CPU time whose operations no window saw.
    pub fn seen_in(process: &Process, snapshot: &Snapshot, per: &[Text]) -> Self {
        let (by_ring, by_syscall) = (by_ring(process, per), by_syscall(process, per));
        let count = by_ring.saturating_add(by_syscall);
        let known = |count, unit, caveat| Self { count: Some(count), unit, caveat };
        let unknown = |why| Self { count: None, unit: Unit::Operation, caveat: Some(why) };
        let uses_ring = matches!(process.model, Model::IoUring | Model::Mixed);
        let sees_ring = !uses_ring || snapshot.has("completions");
        let sees_syscalls = snapshot.has("syscalls");
        let requests = other_requests(process);
        let is_named = !per.is_empty();
        if unseen_share(process) > 1.0 - LEAST_SEEN {
            UNSEEN
        } else if is_named && count > 0 {
            known(count, Unit::Operation, None)
        } else if !sees_ring {
            unknown("operations are unknown without the uring probes")
        } else if !sees_syscalls && (is_named || process.model != Model::IoUring) {
            unknown("operations are unknown without the syscall probes")
        } else if is_named {
            known(0, Unit::Operation, Some(NONE_NAMED))
        } else if by_ring == 0 && requests > count.saturating_mul(REQUESTS_DOMINATE) {
            known(requests, Unit::Request, Some("the ring moves no data, so costs are per request"))
        } else if !sees_syscalls {
            let caveat = "only the ring's operations are counted without the syscall probes";
            known(count, Unit::Operation, Some(caveat))
        } else {
            let caveat =
                "this recording counts reads of nothing as operations, and no skipped CQEs";
            known(count, Unit::Operation, (!snapshot.has("syscalls.empty")).then_some(caveat))
        }
    }

    /// None too when there was nothing to divide by.
    pub fn each(&self, amount: Option<u64>) -> Option<f64> {
        Some(amount? as f64 / self.count.filter(|&count| count > 0)? as f64)
    }

    /// Whether costs divided by the two counts can be set against each other.
    pub fn compares_with(&self, other: &Self) -> bool {
        self.unit == other.unit && self.count > Some(0) && other.count > Some(0)
    }
}

/// Of the CPU time.
pub fn unseen_share(ledger: &Ledger) -> f64 {
    let cpu = |time: fn(&Cpu) -> Nanos| ledger.cpu.iter().map(time).sum::<Nanos>().0;
    share(cpu(|row| row.unseen_seconds), cpu(|row| row.seconds))
}

pub fn by_ring(ledger: &Ledger, per: &[Text]) -> u64 {
    evaluate(BY_RING, ledger, per)
}

/// Linux AIO's requests count here, since the syscall probes see them.
pub fn by_syscall(ledger: &Ledger, per: &[Text]) -> u64 {
    evaluate(BY_SYSCALL, ledger, per)
}

pub fn other_requests(ledger: &Ledger) -> u64 {
    evaluate(OTHER_REQUESTS, ledger, &[])
}

pub(super) fn definition() -> serde_json::Value {
    serde_json::json!({
        "by_syscall": BY_SYSCALL,
        "by_ring": BY_RING,
        "other_requests": OTHER_REQUESTS,
        "requests_dominate": REQUESTS_DOMINATE,
        "most_unseen": MOST_UNSEEN,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn count(mut process: Value, without: &[&str], per: &[&str]) -> Operations {
        (process["pid"], process["comm"]) = (1.into(), "server".into());
        let unavailable = without.iter().map(|&table| (table.into(), "off".into())).collect();
        let per: Vec<Text> = per.iter().map(|&name| name.into()).collect();
        let snapshot = Snapshot { unavailable, ..Snapshot::default() };
        Operations::of(&serde_json::from_value(process).unwrap(), &snapshot, &per)
    }

    /// One connection, 50 receives and 50 sends, then the end of the stream.
    fn twins() -> [Value; 2] {
        let epoll = json!({"model": "epoll", "syscalls": [
            {"name": "connect", "count": 1, "errors": 1, "would_block": 1},
            {"name": "recvfrom", "count": 101, "errors": 50, "would_block": 50, "empty": 1},
            {"name": "sendto", "count": 50},
            {"name": "epoll_wait", "count": 51}]});
        let ring = json!({"model": "io_uring",
            "requests": [{"op": "recv", "count": 1}, {"op": "send", "count": 31, "skip_cqe": 31}],
            "completions": [
                {"op": "connect", "path": "fast_poll", "count": 1, "empty": 1},
                {"op": "poll_add", "path": "fast_poll", "count": 50},
                {"op": "recv", "path": "fast_poll", "count": 51, "empty": 1},
                {"op": "send", "path": "inline", "count": 1, "errors": 1, "skip_failed": 1},
                {"op": "send_zc", "path": "inline", "count": 20},
                {"op": "send_zc", "path": "notification", "count": 20, "empty": 20}]});
        [epoll, ring]
    }

    #[test]
    fn the_same_work_counts_the_same_under_both_models() {
        assert_eq!(twins().map(|twin| count(twin, &[], &[]).count), [Some(101); 2]);
    }

    #[test]
    fn per_counts_the_successes_of_the_named_calls_alone() {
        let per = ["sendto", "send", "send_zc"];
        assert_eq!(twins().map(|twin| count(twin, &[], &per).count), [Some(50); 2]);
        assert_eq!(
            twins().map(|twin| count(twin, &[], &["epoll_wait"]).count),
            [Some(51), Some(0)]
        );
    }

    #[test]
    fn a_copy_is_a_read_and_a_write_unless_per_names_it() {
        let copies =
            json!({"syscalls": [{"name": "sendfile", "count": 13, "errors": 2, "empty": 1}]});
        assert_eq!(count(copies.clone(), &[], &[]).count, Some(20));
        assert_eq!(count(copies, &[], &["sendfile"]).count, Some(10));
    }

    #[test]
    fn a_count_that_cannot_be_known_is_not_given() {
        let [epoll, mut ring] = twins();
        assert_eq!(count(json!({"model": "epoll"}), &["syscalls"], &[]).count, None);
        assert_eq!(count(json!({"model": "io_uring"}), &["completions"], &[]).count, None);
        assert_eq!(count(epoll, &["completions"], &[]).count, Some(101));
        assert!(count(ring.clone(), &["syscalls"], &[]).caveat.unwrap().contains("only the ring"));
        ring["model"] = "mixed".into();
        assert_eq!(count(ring.clone(), &["syscalls"], &[]).count, None);
        assert_eq!(count(ring, &["syscalls"], &["recv"]).count, Some(50));
    }

    #[test]
    fn a_ring_of_nops_is_per_request_and_a_ring_of_polls_is_not() {
        let beside_reads = |op: &str, reads: u64| {
            let process = json!({"model": "io_uring", "requests": [{"op": op, "count": 1000}],
                                 "syscalls": [{"name": "read", "count": reads}]});
            let operations = count(process, &[], &[]);
            (operations.count, operations.unit)
        };
        assert_eq!(beside_reads("nop", 3), (Some(1000), Unit::Request));
        assert_eq!(beside_reads("poll_add", 900), (Some(900), Unit::Operation));
    }
}
