//! How much work was done between windows, by what the kernel counts with no probe attached.

use crate::measures::total;
use crate::snapshot::Ledger;

/// A window with fewer events of a meter's kind says little of what comes with each.
const FEWEST_EVENTS: u64 = 100;
/// A meter is fit for a process whose syscalls come with this many of its events each.
const EVENTS_PER_SYSCALL: f64 = 0.1;
/// Work at this many times the sample's rate, for each second of CPU time, is of another kind.
const OTHER_KIND: f64 = 10.0;
/// A process whose rings carry this much for each syscall goes at their pace.
const RING_EVENTS_PER_SYSCALL: f64 = 0.25;
const BLOCK_BYTES: u64 = 4096;

/// What the tasks' own counters gained.
#[derive(Clone, Copy, Default)]
pub struct Meters {
    /// In nanoseconds.
    pub cpu: u64,
    /// The calls of read's and write's kind.
    pub io_calls: u64,
    pub disk_bytes: u64,
    /// In and out, on accepted connections.
    pub socket_bytes: u64,
}

impl Meters {
    /// Whether these show much work of a kind that `sample` hardly has. Windows that saw a program
    /// start, or idle, say nothing of what it does under load.
    pub fn outgrow(self, sample: Self) -> bool {
        let kinds: [fn(Self) -> u64; 2] = [|it| it.io_calls, |it| it.disk_bytes / BLOCK_BYTES];
        kinds.iter().any(|kind| {
            let rate = |meters: Self| kind(meters) as f64 / meters.cpu.max(1) as f64;
            kind(self) >= 10 * FEWEST_EVENTS && rate(self) > OTHER_KIND * rate(sample)
        })
    }
}

impl std::ops::AddAssign for Meters {
    fn add_assign(&mut self, more: Self) {
        self.cpu += more.cpu;
        self.io_calls += more.io_calls;
        self.disk_bytes += more.disk_bytes;
        self.socket_bytes += more.socket_bytes;
    }
}

/// One measure of a process's work.
#[derive(Clone, Copy)]
pub struct Work {
    /// In the windows that its events are estimated from.
    pub sampled: u64,
    /// In this interval's windows.
    pub traced: u64,
    /// In the rest of this interval.
    pub quiet: u64,
    /// False if `quiet` is partly a guess.
    pub is_counted: bool,
}

impl Work {
    /// The first measure that fits the process. `seen` is what the windows behind the sample saw.
    pub fn best(seen: &Ledger, meters: [Meters; 3], of_rings: Self) -> Option<Self> {
        let syscalls = total(seen.syscalls.iter().map(|row| row.count));
        let rings_fit = of_rings.sampled as f64 > RING_EVENTS_PER_SYSCALL * syscalls as f64;
        let by_rings = rings_fit.then_some(of_rings);
        Self::of_sockets(seen, meters).or(by_rings).or_else(|| Self::of_tasks(seen, meters))
    }

    /// By the bytes that clients sent and were sent, if the process's events mostly follow its
    /// replies.
    fn of_sockets(seen: &Ledger, [sampled, traced, quiet]: [Meters; 3]) -> Option<Self> {
        let replies = total(seen.replies.iter().map(|row| row.count));
        let calls = seen.syscalls.iter().map(|row| row.count);
        let events = total(calls.chain(seen.completions.iter().map(|row| row.count)));
        let fits = replies >= FEWEST_EVENTS && replies as f64 >= EVENTS_PER_SYSCALL * events as f64;
        let [sampled, traced, quiet] = [sampled, traced, quiet].map(|meters| meters.socket_bytes);
        fits.then_some(Self { sampled, traced, quiet, is_counted: true })
    }

    /// By the tasks' I/O accounting, if the process's events mostly follow that.
    fn of_tasks(seen: &Ledger, [sampled, traced, quiet]: [Meters; 3]) -> Option<Self> {
        let syscalls = total(seen.syscalls.iter().map(|row| row.count)) as f64;
        let fits =
            |events: u64| events >= FEWEST_EVENTS && events as f64 >= EVENTS_PER_SYSCALL * syscalls;
        let by = |meter: fn(Meters) -> u64| Self {
            sampled: meter(sampled),
            traced: meter(traced),
            quiet: meter(quiet),
            is_counted: true,
        };
        // Bytes come first, since a slower loop batches more and makes fewer calls for each.
        if sampled.disk_bytes > 0 && fits(total(seen.disk.iter().map(|row| row.count))) {
            return Some(by(|meters| meters.disk_bytes));
        }
        fits(sampled.io_calls).then(|| by(|meters| meters.io_calls))
    }

    /// What the sample's events are multiplied by, to give those between windows.
    pub fn factor(self) -> f64 {
        self.quiet as f64 / self.sampled.max(1) as f64
    }

    /// The CPU time that the windows' work would have taken with no probe attached.
    pub fn untraced_cpu(self, quiet_cpu: u64) -> Option<f64> {
        (self.quiet > 0).then(|| self.traced as f64 * quiet_cpu as f64 / self.quiet as f64)
    }
}
