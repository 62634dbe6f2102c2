//! What each rule can find. A cause's fields are its evidence, under the names that JSON shows.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

use super::sockets::SocketTrouble;
use crate::measures::files::{Culprit, Shortage};
use crate::snapshot::{HazardKind, Holdup, Model, Nanos, Path, PuntReason, Punts, Text};

#[rustfmt::skip]
#[derive(Serialize)]
#[serde(untagged)]
pub enum Cause {
    WorkerPunts {
        punts: u64, avoidable: u64, requests: u64, worker_seconds: Nanos,
        op: Text, reason: PuntReason, target: Text,
        /// The opcode that carries IOSQE_IO_DRAIN. Those behind it are punted too.
        drained_by: Option<Text>,
        #[serde(flatten)] file: Option<Culprit>,
        #[serde(skip)] needs_no_worker: bool,
        #[serde(skip)] commonest: Vec<Punts>,
    },
    WorkerStorm {
        peak_workers: u64, workers_started: u64, mean_busy_workers: f64, idle_share: f64,
        /// Whether no punted request can be waiting for another.
        only_files: bool,
    },
    HiddenCpu { app_seconds: Nanos, worker_seconds: Nanos, sqpoll_seconds: Nanos, hidden_share: f64 },
    SqpollSpin {
        sqpoll_seconds: Nanos, operations: u64, seconds_per_operation: Nanos, app_is_starved: bool,
    },
    SqpollWakeups { wakeups: u64, operations: u64, wakeups_per_operation: f64 },
    IopollNotPolling { requests: u64, refused: u64, by_interrupt: u64, polled: u64 },
    NoBatching {
        call: &'static str, enters: u64, operations: u64, enters_per_operation: f64,
        submit_only: u64, wait_only: u64, split: bool, large: bool, waits_for_storage: bool,
    },
    CqOverflow { overflows: u64, completions: u64, ring: u32, cq_entries: u64 },
    OpErrors {
        op: Text, errno: Text, errors: u64, requests: u64, completions: u64, multishot: bool,
        #[serde(flatten)] shortage: Option<Shortage>,
    },
    StuckRequests { op: Text, path: Path, in_flight: u64, oldest_seconds: Nanos },
    PileUp { op: Text, in_flight: u64, cq_entries: u64 },
    PhantomIowait { iowait_seconds: Nanos, disk_seconds: Nanos, block_requests: u64 },
    UringRefused { errno: Text, refusals: u64, model: Model },
    UringBarred { barred_by: Text, model: Model },
    RingUnused {
        rings: u64, replaced: u64, io_syscalls: u64, file_syscalls: u64, sqpoll_seconds: Nanos,
        #[serde(skip)] pollers_are_busy: bool,
    },
    RingChurn { rings: u64, replaced: u64, requests: u64 },
    EpollBusyLoop { waits: u64, empty: u64, empty_share: f64, hands_off_io: bool },
    LoopStall {
        call: &'static str, longest_seconds: Nanos, stalls: u64, waits: u64, cause: Option<Holdup>,
        #[serde(rename = "where")] place: Option<Text>,
        #[serde(skip)] least: Nanos,
        #[serde(flatten)] file: Option<Culprit>,
    },
    LoopSaturated(BusyPool),
    ThreadSpin(BusyPool),
    FaultBound {
        minor: u64, major: u64, cpu_seconds: Nanos, fault_wait_seconds: Nanos, cause: Faulting,
        model: Model,
    },
    CpuContention {
        cpu_seconds: Nanos, runqueue_seconds: Nanos, migrations: u64, shared_cpu: Option<u32>,
        #[serde(skip)] is_queueing: bool,
    },
    LoopSpin {
        pool: Text, cpu_seconds: Nanos, turns: u64, operations: u64,
        #[serde(flatten)] cause: Spinning,
        #[serde(skip)] busiest_seconds: Nanos,
    },
    SlowSubmit {
        call: &'static str, slow_calls: u64, longest_seconds: Nanos, blocked_seconds: Nanos,
        has_clients: bool,
        #[serde(flatten)] largest: Option<InlineWork>,
        #[serde(flatten)] file: Option<Culprit>,
    },
    SubmitFaults {
        call: Text, faults: u64, requests: u64, fault_seconds: Nanos, call_seconds: Nanos,
        faults_per_request: f64,
    },
    ZerocopyWait { op: Text, sends: u64, bytes: u64, notification_seconds: Nanos, awaited: f64 },
    NagleDelay { sends: u64, held_seconds: Nanos },
    SqesUnsubmitted { #[serde(flatten)] untaken: Untaken, has_poller: bool },
    CompletionsDeferred(Untaken),
    CqesUnreaped(Untaken),
    SocketUnread { #[serde(flatten)] untaken: Untaken, model: Model },
    Socket(SocketTrouble),
    ClosedSocket { requests: u64, held_seconds: Nanos },
    BufferHazard {
        kind: HazardKind, op: Text, user_data: Text, hazards: u64,
        other_op: Option<Text>, other_user_data: Option<Text>,
        #[serde(skip)] alike: u64,
    },
    CpuThrottled {
        quota: Text, levels_up: u32, throttled_seconds: Nanos, throttled_periods: u64, periods: u64,
        cpu_seconds: Nanos, sqpoll_seconds: Nanos, model: Model,
    },
}

#[derive(Serialize)]
pub struct BusyPool {
    pub pool: Text,
    pub threads: u64,
    pub cpu_seconds: Nanos,
    pub user_seconds: Nanos,
    pub busiest_seconds: Nanos,
    pub runqueue_seconds: Nanos,
    /// The share of the time in which the busiest thread waited for a CPU.
    pub queued_share: f64,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Faulting {
    Major,
    /// Memory is given back and touched again.
    Churn,
    FirstTouch,
}

#[derive(Serialize)]
#[serde(tag = "cause", rename_all = "snake_case")]
pub enum Spinning {
    Peek { peek_samples: u64 },
    Error { call: Text, errno: Text, failures: u64 },
    SelfWake,
    EmptyRead { call: Text, empty: u64 },
    Timeout,
    ZeroTimeout,
    Ready,
}

/// The opcode that moved most bytes inside the submitting calls.
#[derive(Serialize)]
pub struct InlineWork {
    pub op: Text,
    pub inline_bytes: u64,
    pub inline_requests: u64,
}

/// Work that an inspection found still waiting, or that is mostly taken late.
#[derive(Serialize)]
pub struct Untaken {
    /// How much was waiting at once.
    pub waiting: u64,
    /// How many waits ended late.
    pub late: u64,
    pub waited_seconds: Nanos,
}

impl Cause {
    pub fn evidence(&self) -> BTreeMap<Text, Value> {
        let Ok(Value::Object(fields)) = serde_json::to_value(self) else { return BTreeMap::new() };
        let present = fields.into_iter().filter(|(_, value)| !value.is_null());
        present.map(|(name, value)| (name.into(), readable(value))).collect()
    }
}

/// Rounds a fraction to a millionth.
pub fn readable(value: Value) -> Value {
    match value.as_f64().filter(|_| value.is_f64()) {
        Some(number) => ((number * 1e6).round() / 1e6).into(),
        None => value,
    }
}
