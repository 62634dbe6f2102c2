//! Every number that decides whether a finding is raised. docs/findings.md quotes them.

use std::ops::RangeInclusive;

use crate::snapshot::Nanos;

/// Events matter only when there are this many, and they come this often.
#[derive(Clone, Copy)]
pub struct Floor {
    pub count: u64,
    pub per_second: f64,
}

impl Floor {
    /// How long this many events last at the least rate.
    pub fn time_for(self, count: u64) -> f64 {
        count as f64 / self.per_second
    }
}

const fn milliseconds(count: u64) -> Nanos {
    Nanos(count * 1_000_000)
}

/// Less time than this is noise, whatever share of a short period it is.
pub const LEAST_TIME: Nanos = milliseconds(50);

pub const PUNTS: Floor = Floor { count: 10, per_second: 1.0 };
pub const PUNTS_SHARE: f64 = 0.01;
pub const AVOIDABLE_PUNTS: Floor = Floor { count: 100, per_second: 50.0 };
pub const AVOIDABLE_PUNTS_SHARE: f64 = 0.1;

pub const STORM_WORKERS: u64 = 32;
/// Each submitting thread has workers of its own, and one or two each are no storm.
pub const STORM_WORKERS_PER_RING: u64 = 4;
pub const STORM_IDLE_SHARE: f64 = 0.9;

pub const HIDDEN_CPU_SHARE: f64 = 0.3;
pub const HIDDEN_CPUS: f64 = 0.1;
pub const HIDDEN_WORKER_CPUS_WARN: f64 = 0.5;

pub const SPIN_CPUS: f64 = 0.5;
pub const SPIN_CPU_PER_OPERATION: Nanos = Nanos(500_000);
/// Queued for this share of the time, the application cannot feed its poller.
pub const SPIN_STARVED_SHARE: f64 = 0.5;
pub const POLLER_WAKEUPS: Floor = Floor { count: 20, per_second: 5.0 };
pub const POLLER_WAKEUPS_PER_OPERATION: f64 = 0.1;

pub const UNPOLLED_COUNT: u64 = 20;
pub const UNPOLLED_SHARE: f64 = 0.1;

pub const ENTERS: Floor = Floor { count: 1000, per_second: 2000.0 };
pub const ENTERS_PER_OPERATION: f64 = 0.8;
/// From this mean size, moving the data costs far more than the call.
pub const LARGE_REQUEST_BYTES: u64 = 16_384;
pub const SPLIT_ENTERS_PER_OPERATION: f64 = 0.25;
/// Of all calls, both for those that only submit and for those that only wait.
pub const SPLIT_SHARE: f64 = 0.35;

pub const OVERFLOW_SHARE_CRITICAL: f64 = 0.1;

pub const ERRORS_COUNT: u64 = 10;
/// Of the requests of the same opcode.
pub const ERRORS_SHARE: f64 = 0.01;

pub const STUCK_AGE: Nanos = milliseconds(2000);
pub const STUCK_AGE_CRITICAL: Nanos = milliseconds(30_000);

/// Requests have piled up once there are this many, and this many times what a CQ holds.
pub const PILED_REQUESTS: u64 = 1000;
pub const PILED_PER_CQ_ENTRY: u64 = 4;

pub const IOWAIT_THREADS: f64 = 0.1;
/// The most of that iowait that disk requests may account for.
pub const IOWAIT_DISK_SHARE: f64 = 0.1;

pub const BYPASSING_SYSCALLS: Floor = Floor { count: 1000, per_second: 500.0 };

pub const REPLACED_RINGS: Floor = Floor { count: 20, per_second: 10.0 };
/// Making a ring costs about as much as this many requests.
pub const CHURN_REQUESTS_PER_RING: u64 = 100;

pub const EMPTY_WAITS: Floor = Floor { count: 1000, per_second: 2000.0 };
pub const EMPTY_WAITS_SHARE: f64 = 0.9;
/// A wait that takes longer has slept until its timeout.
pub const EMPTY_WAIT_MEDIAN: Nanos = Nanos(200_000);

pub const STALL: Nanos = milliseconds(100);
/// A shorter one is told only if the sampler saw what the thread was doing all that time.
pub const BRIEF_STALL: Nanos = milliseconds(40);
/// These three apply to older recordings, which have the stalls of threads and not of loops.
pub const STALL_LOOP_WAITS: u64 = 20;
/// More futex sleeps per wait mean that threads take turns at the loop.
pub const STALL_FUTEX_PER_WAIT: f64 = 0.1;
/// Above this share of its runnable time in the queue, the scheduler may explain a stall.
pub const STALL_QUEUED_SHARE: f64 = 0.1;

pub const SATURATED_CPU: Nanos = milliseconds(200);

pub const FAULTS_COUNT: u64 = 20_000;
pub const FAULTS_PER_CPU_SECOND: f64 = 50_000.0;
pub const FAULTING_CPUS: f64 = 0.25;
/// With fewer calls that give memory back, the faults are those of a process that grows.
pub const RELEASES_PER_FAULT: f64 = 0.001;
pub const FAULT_WAIT_THREADS: f64 = 0.25;
pub const MAJOR_FAULTS_COUNT: u64 = 50;

pub const QUEUED_THREADS: f64 = 0.25;
pub const QUEUED_SHARE: f64 = 0.25;
/// A thread that moves more often is not tied to the CPU that it was last seen on.
pub const PINNED_MIGRATIONS: Floor = Floor { count: 3, per_second: 0.5 };
pub const MIGRATIONS: Floor = Floor { count: 1000, per_second: 2000.0 };

/// A loop that spins does this many turns, of which this share or less move data.
pub const SPIN_TURNS: Floor = Floor { count: 1000, per_second: 2000.0 };
pub const SPIN_WORK_PER_TURN: f64 = 0.05;
/// A turn that takes longer is computing something.
pub const SPIN_CPU_PER_TURN: Nanos = Nanos(100_000);
pub const SPIN_SLEEPS_PER_TURN: f64 = 0.1;
/// What happens in this share of the turns is taken for their cause.
pub const SPIN_CAUSE_SHARE: f64 = 0.4;
/// A peek is a few instructions, so most samples of a loop that peeks fall beside it.
pub const PEEK_SAMPLES: u64 = 3;
pub const PEEK_SAMPLES_SHARE: f64 = 0.003;

pub const SLOW_SUBMIT: Nanos = milliseconds(20);
pub const SLOW_SUBMITS: u64 = 3;
/// One such call is enough.
pub const VERY_SLOW_SUBMIT: Nanos = milliseconds(250);
pub const SLOW_SUBMITS_THREADS: f64 = 0.1;

/// A file is named if it accounts for this much of the slow submits' or the stalls' time.
pub const BLAMED_SHARE: f64 = 0.5;

pub const SUBMIT_FAULTS: Floor = Floor { count: 5000, per_second: 2000.0 };
pub const SUBMIT_FAULTS_PER_REQUEST: f64 = 0.25;
/// Of the CPU time in submitting calls.
pub const SUBMIT_FAULTS_SHARE: f64 = 0.1;

pub const ZEROCOPY_SENDS: Floor = Floor { count: 20, per_second: 10.0 };
/// Of all operations.
pub const ZEROCOPY_SHARE: f64 = 0.8;
/// The mean number of sends that await their notification on one ring, when each waits for the last.
pub const ZEROCOPY_AWAITED: RangeInclusive<f64> = 0.3..=1.2;

/// Half of the shortest delayed ACK.
pub const NAGLE_HOLD: Nanos = milliseconds(20);
pub const NAGLE_HOLDS: Floor = Floor { count: 5, per_second: 1.0 };

/// For work that is still there, or that once waited so long.
pub const UNTAKEN_AGE: Nanos = milliseconds(500);
/// For work that is always taken late: half of it, and this many times.
pub const LATE: Nanos = milliseconds(100);
pub const LATE_COUNT: u64 = 5;

pub const SOCKET_DROPS: u64 = 10;
pub const HERD_WAITERS: u64 = 4;
pub const HERD_CONNECTIONS: Floor = Floor { count: 100, per_second: 10.0 };
/// Context switches for each connection, as a share of the waiters.
pub const HERD_WOKEN_SHARE: f64 = 0.5;
pub const BUFFER_STALL: Nanos = milliseconds(250);

pub const THROTTLED_PERIODS: Floor = Floor { count: 5, per_second: 1.0 };
pub const THROTTLED_SHARE_WARN: f64 = 0.25;
/// Of the CPU time, spent by the poller.
pub const QUOTA_SPIN_SHARE: f64 = 0.25;
