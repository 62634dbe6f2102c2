//! The headline figures of a process, defined alike for every I/O model.

use std::cmp::Reverse;

use super::format::UNAVAILABLE;
use crate::snapshot::{Call, Model, Nanos, Path, Process, Role, Snapshot};

/// The syscalls that do what an io_uring request would, in order for a binary search.
const IO_SYSCALLS: &[&str] = &[
    "accept",
    "accept4",
    "connect",
    "copy_file_range",
    "fallocate",
    "fdatasync",
    "fsync",
    "pread64",
    "preadv",
    "preadv2",
    "pwrite64",
    "pwritev",
    "pwritev2",
    "read",
    "readv",
    "recv",
    "recvfrom",
    "recvmmsg",
    "recvmsg",
    "send",
    "sendfile",
    "sendfile64",
    "sendmmsg",
    "sendmsg",
    "sendto",
    "splice",
    "sync_file_range",
    "tee",
    "write",
    "writev",
];

/// A figure is None when a table that it needs was not measured.
#[derive(Clone, Copy, Debug, Default)]
pub struct Figures {
    /// CPU time, indexed by `Role`.
    pub cpu: [Nanos; 3],
    /// io_uring operations, I/O syscalls that succeeded, and Linux AIO requests.
    pub operations: Option<u64>,
    pub syscalls: Option<u64>,
    pub switches: Option<u64>,
    /// Wakeups, indexed by `Role`.
    pub wakeups: Option<[u64; 3]>,
    pub faults: Option<u64>,
    /// Completions, indexed by `Path`.
    pub paths: Option<[u64; Path::ALL.len()]>,
}

impl Figures {
    pub fn of(process: &Process, snapshot: &Snapshot) -> Self {
        let cpu = by_key(process.cpu.iter().map(|row| (row.role as usize, row.seconds.0)));
        let wakeups = process.wakeups.iter().map(|row| (row.role as usize, row.count));
        let paths = process.completions.iter().map(|row| (row.path as usize, row.count));
        let faults = process.faults.iter().flat_map(|row| [row.minor, row.major]);
        let (has_syscalls, has_uring) = (snapshot.has("syscalls"), snapshot.has("requests"));
        let uses_uring = matches!(process.model, Model::IoUring | Model::Mixed);
        let sees_operations = if uses_uring { has_uring } else { has_syscalls };
        Self {
            cpu: cpu.map(Nanos),
            operations: sees_operations
                .then(|| total([uring_operations(process), syscall_operations(process)])),
            syscalls: has_syscalls.then(|| total(process.syscalls.iter().map(|row| row.count))),
            switches: (snapshot.has("switches"))
                .then(|| total(process.switches.iter().map(|row| row.count))),
            wakeups: snapshot.has("wakeups").then(|| by_key(wakeups)),
            faults: snapshot.has("faults").then(|| total(faults)),
            paths: snapshot.has("completions").then(|| by_key(paths)),
        }
    }

    pub fn cpu_total(&self) -> Nanos {
        self.cpu.into_iter().sum()
    }

    pub fn wakeups_of(&self, role: Role) -> Option<u64> {
        self.wakeups.map(|wakeups| wakeups[role as usize])
    }

    /// None too when there were no operations to divide by.
    pub fn per_operation(&self, amount: Option<u64>) -> Option<f64> {
        let operations = self.operations.filter(|&operations| operations > 0)?;
        Some(amount? as f64 / operations as f64)
    }

    /// A dash where there were no operations.
    pub fn show_per_operation(&self, amount: Option<u64>, show: fn(f64) -> String) -> String {
        let blank = if amount.and(self.operations).is_some() { "-" } else { UNAVAILABLE };
        self.per_operation(amount).map_or(blank.into(), show)
    }

    /// The paths in use, the commonest first.
    pub fn path_mix(&self) -> Vec<(Path, u64)> {
        let counts = Path::ALL.iter().copied().zip(self.paths.unwrap_or_default());
        let mut mix: Vec<_> = counts.filter(|&(_, count)| count > 0).collect();
        mix.sort_by_key(|&(_, count)| Reverse(count));
        mix
    }
}

/// Per opcode, the larger of requests and completions: a multishot request does many
/// operations, and one that skips its CQE still does one.
pub fn uring_operations(process: &Process) -> u64 {
    let beyond_completions = process.requests.iter().map(|requests| {
        let completions = process.completions.iter().filter(|row| row.op == requests.op);
        requests.count.saturating_sub(total(completions.map(|row| row.count)))
    });
    total(process.completions.iter().map(|row| row.count).chain(beyond_completions))
}

/// The operations that did not go through io_uring.
pub fn syscall_operations(process: &Process) -> u64 {
    let io = process.syscalls.iter().filter(|row| IO_SYSCALLS.binary_search(&&*row.name).is_ok());
    let aio = process.waits.iter().filter(|row| row.call == Call::Aio).map(|row| row.submitted);
    total(io.map(|row| row.count.saturating_sub(row.errors)).chain(aio))
}

/// A sum that a damaged recording cannot overflow.
pub fn total(counts: impl IntoIterator<Item = u64>) -> u64 {
    counts.into_iter().fold(0, u64::saturating_add)
}

/// `part / whole`, and zero of nothing.
pub fn share(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { part as f64 / whole as f64 }
}

fn by_key<const N: usize>(counts: impl Iterator<Item = (usize, u64)>) -> [u64; N] {
    let mut totals = [0u64; N];
    for (key, count) in counts {
        totals[key] = totals[key].saturating_add(count);
    }
    totals
}

/// Lists put io_uring users first, then the other event loops, then the rest.
pub fn model_rank(model: Model) -> u8 {
    match model {
        Model::IoUring | Model::Mixed => 0,
        Model::Epoll | Model::Aio => 1,
        Model::Other => 2,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::snapshot::{Completions, Requests, Syscalls};

    #[test]
    fn io_syscalls_are_in_search_order() {
        assert!(IO_SYSCALLS.is_sorted());
    }

    #[test]
    fn multishot_skipped_and_plain_io_each_count_once() {
        let mut process = Process::default();
        process.requests.add(Requests { op: "recv".into(), count: 1 });
        process.completions.add(Completions { op: "recv".into(), count: 50, ..Default::default() });
        process.requests.add(Requests { op: "send".into(), count: 50 });
        process.syscalls.add(Syscalls { name: "read".into(), count: 10, errors: 3 });
        process.syscalls.add(Syscalls { name: "futex".into(), count: 97, errors: 0 });
        let figures = Figures::of(&process, &Snapshot::default());
        assert_eq!(figures.operations, Some(107));
        assert_eq!(figures.per_operation(figures.syscalls), Some(1.0));
    }

    #[test]
    fn a_table_that_was_not_measured_gives_no_figure() {
        let mut snapshot = Snapshot::default();
        snapshot.unavailable.insert("syscalls".into(), "left out".into());
        let figures = Figures::of(&Process::default(), &snapshot);
        assert_eq!((figures.syscalls, figures.operations, figures.switches), (None, None, Some(0)));
    }
}
