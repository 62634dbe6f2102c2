//! Processes that could use io_uring and may not. A refused `io_uring_setup` passes only the
//! syscall tracepoints and leaves no trace, so this is all that shows of one that was not traced.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use aho_corasick::AhoCorasick;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::collector::code::{Errand, Outcome, PATIENCE, open_program};
use crate::collector::skeleton::types::process_record;
use crate::collector::{Target, system};
use crate::snapshot::{Barred, Model, Process};

const MOST_BYTES_SEARCHED: u64 = 256 << 20;

/// As `Process::identity` gives it.
type Identity = (u32, u64);

#[derive(Default)]
pub struct Bars {
    /// Whether kernel.io_uring_disabled bars every process.
    is_disabled: bool,
    /// On a whole host, only the names of libraries are read.
    searches_programs: bool,
    /// A process that started since then has had all of its calls traced.
    traced_since_ns: u64,
    /// The PIDs that a seccomp filter bars, in this interval.
    filtered: FxHashSet<u32>,
    has_support: FxHashMap<Identity, bool>,
    search: Option<Errand<Vec<(Identity, bool)>>>,
}

impl Bars {
    pub fn new(target: &Target, attached_ns: u64) -> Self {
        Self {
            is_disabled: system::io_uring_restriction() == 2,
            searches_programs: !matches!(target, Target::Host),
            traced_since_ns: attached_ns,
            ..Self::default()
        }
    }

    pub fn note(&mut self, record: &process_record) {
        if record.is_barred != 0 {
            self.filtered.insert(record.pid);
        }
    }

    /// Fills the table `barred`. A process gets its row an interval late, unless this is the last.
    pub fn close(&mut self, processes: &mut [Process], has_gaps: bool, is_last: bool) {
        if has_gaps {
            self.traced_since_ns = u64::MAX;
        }
        let filtered = std::mem::take(&mut self.filtered);
        let is_suspect = |process: &&mut Process| {
            (self.is_disabled || filtered.contains(&process.pid))
                && matches!(process.model, Model::Epoll | Model::Aio)
                && process.started_ns < self.traced_since_ns
                && process.pid != std::process::id()
        };
        let suspects = Vec::from_iter(processes.iter_mut().filter(is_suspect));
        let identities = FxHashSet::from_iter(suspects.iter().map(|it| it.identity()));
        self.take_answers(is_last);
        self.has_support.retain(|identity, _| identities.contains(identity));
        self.ask_about(identities);
        self.take_answers(is_last);
        let by = if self.is_disabled { "sysctl" } else { "seccomp" };
        for process in suspects {
            if self.has_support.get(&process.identity()) == Some(&true) {
                process.ledger.barred.add(Barred { by: by.into(), processes: 1 });
            }
        }
    }

    fn ask_about(&mut self, mut identities: FxHashSet<Identity>) {
        identities.retain(|identity| !self.has_support.contains_key(identity));
        if self.search.is_none() && !identities.is_empty() {
            let searches_programs = self.searches_programs;
            let answer = move |it: Identity| (it, supports_io_uring(it.0, searches_programs));
            self.search =
                Errand::start(PATIENCE, move || identities.into_iter().map(answer).collect());
        }
    }

    fn take_answers(&mut self, wait: bool) {
        match self.search.as_ref().map(|search| search.outcome(wait)) {
            None | Some(Outcome::Running) => return,
            Some(Outcome::Done(answers)) => self.has_support.extend(answers),
            Some(Outcome::Failed) => {}
        }
        self.search = None;
    }
}

fn supports_io_uring(pid: u32, searches_program: bool) -> bool {
    let maps = fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
    String::from_utf8_lossy(&maps).lines().any(maps_io_uring_library)
        || searches_program && open_program(pid).is_some_and(names_io_uring)
}

fn maps_io_uring_library(line: &str) -> bool {
    let name = Path::new(line).file_name().unwrap_or_default().to_string_lossy();
    name.starts_with("liburing") || name.contains("io_uring") && name.contains(".so")
}

/// Even a stripped program has the word in its messages.
fn names_io_uring(program: File) -> bool {
    let word = AhoCorasick::new(["io_uring"]).expect("one short pattern");
    word.stream_find_iter(program.take(MOST_BYTES_SEARCHED)).next().is_some_and(|it| it.is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_library_counts_by_its_name_and_not_by_its_folder() {
        let maps = |path: &str| maps_io_uring_library(&format!("7f00-7f10 r-xp 0 fe:00 7 {path}"));
        assert!(maps("/usr/lib/liburing.so.2.3"));
        assert!(maps("/tmp/libnetty_transport_native_io_uring42.so (deleted)"));
        assert!(!maps("/srv/io_uring/libc.so.6") && !maps("/usr/lib/libturing.so"));
    }
}
