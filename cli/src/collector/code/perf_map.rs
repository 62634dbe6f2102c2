//! The names that a JIT gives its code in /tmp/perf-PID.map: `START SIZE NAME` on each line.

use std::collections::BTreeMap;
use std::fs::{self, File, Metadata};
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use super::demangle::shortened;
use super::errand::{Errand, Outcome, PATIENCE};
use super::locate::{handle_under, open_plain};
use crate::snapshot::Text;

/// Of a longer map the end is read, since later code replaces earlier.
const MOST_BYTES: u64 = 32 << 20;
const MOST_FUNCTIONS: usize = 1 << 18;
/// A JIT adds to its map, or writes it anew.
const FRESH_FOR: Duration = Duration::from_secs(1);
/// Reading a map again takes no more than one part in this many of a CPU.
const REST_FACTOR: u32 = 500;

/// A process's map, read again when it has changed.
pub struct JitNames {
    pub map: Option<PerfMap>,
    reading: Option<Errand<(Option<PerfMap>, Duration)>>,
    pub stale_at: Instant,
}

impl JitNames {
    pub fn new() -> Self {
        Self { map: None, reading: None, stale_at: Instant::now() }
    }

    /// False while a reading is under way that is worth waiting for.
    pub fn refresh(&mut self, pid: u32, since: SystemTime, wait: bool) -> bool {
        if self.reading.is_none() && self.stale_at <= Instant::now() {
            let known = self.map.as_ref().and_then(|map| map.written);
            self.reading = Errand::start(PATIENCE, move || {
                let began = Instant::now();
                (PerfMap::of(pid, since, known), began.elapsed())
            });
        }
        let Some(reading) = &self.reading else { return true };
        let (map, took) = match reading.outcome(wait) {
            Outcome::Running => return reading.is_overdue(),
            Outcome::Done(done) => done,
            Outcome::Failed => (None, FRESH_FOR),
        };
        let rest = if map.is_some() { FRESH_FOR.max(took * REST_FACTOR) } else { FRESH_FOR };
        self.map = map.or(self.map.take());
        (self.reading, self.stale_at) = (None, Instant::now() + rest);
        true
    }
}

#[derive(Default)]
pub struct PerfMap {
    /// Each function's size and name, by its start.
    functions: BTreeMap<u64, (u64, Text)>,
    written: Option<(SystemTime, u64)>,
}

impl PerfMap {
    /// None if there is none, or it is still as `known`.
    fn of(pid: u32, since: SystemTime, known: Option<(SystemTime, u64)>) -> Option<Self> {
        let mut file = open(pid, since)?;
        let found = file.metadata().ok()?;
        let written = Some((found.modified().ok()?, found.size()));
        if written == known {
            return None;
        }
        let start = file.seek(SeekFrom::Start(found.size().saturating_sub(MOST_BYTES))).ok()?;
        let mut text = BufReader::new(file.take(MOST_BYTES));
        if start > 0 {
            text.skip_until(b'\n').ok()?;
        }
        Some(Self { written, ..Self::parse(text) })
    }

    /// Passes over a line that it cannot read, such as one still being written.
    fn parse(text: impl BufRead) -> Self {
        let mut map = Self::default();
        for line in text.split(b'\n').map_while(Result::ok) {
            let Some((start, size, name)) = function_in(&String::from_utf8_lossy(&line)) else {
                continue;
            };
            // Code compiled later takes the place of what was there.
            while let Some((&old, _)) =
                map.functions.range(start..start.saturating_add(size)).next()
            {
                map.functions.remove(&old);
            }
            if map.functions.len() < MOST_FUNCTIONS {
                map.functions.insert(start, (size, name));
            }
        }
        map
    }

    pub fn name_at(&self, address: u64) -> Option<&Text> {
        let (start, (size, name)) = self.functions.range(..=address).next_back()?;
        (address - start < *size).then_some(name)
    }
}

/// Anyone can write to /tmp. A process that has exited may have left its map, but one from before
/// `since` is another's.
fn open(pid: u32, since: SystemTime) -> Option<File> {
    let status = fs::read(format!("/proc/{pid}/status")).unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    let last_of = |field| {
        let line = status.lines().find_map(|line| line.strip_prefix(field))?;
        line.split_whitespace().last()?.parse::<u32>().ok()
    };
    // A zombie has no root, and another user's is closed to us. A container knows the process by
    // its innermost id.
    let root = format!("/proc/{pid}/root");
    let inner_pid = last_of("NSpid:").filter(|_| fs::metadata(&root).is_ok());
    let path = format!("/tmp/perf-{}.map", inner_pid.unwrap_or(pid));
    let root = if inner_pid.is_some() { &root } else { "/" };
    let handle = handle_under(Path::new(root), Path::new(&path), libc::O_NOFOLLOW)?;
    open_plain(&handle, |found: &Metadata| {
        let is_owner = last_of("Uid:").is_none_or(|uid| [0, uid].contains(&found.uid()));
        is_owner && (inner_pid.is_some() || found.modified().is_ok_and(|at| at >= since))
    })
}

/// Java writes its numbers with `0x`, and other runtimes without.
fn function_in(line: &str) -> Option<(u64, u64, Text)> {
    let mut fields = line.trim().splitn(3, ' ');
    let mut number = || u64::from_str_radix(fields.next()?.trim_start_matches("0x"), 16).ok();
    Some((number()?, number()?, shortened(fields.next()?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_spellings_are_read_and_later_code_wins() {
        let text = "0x0010 0x0010 void a.B.c(int, long)\r\n40 10 old\nnonsense\n38 20 new\n90 1";
        let map = PerfMap::parse(text.as_bytes());
        let names = [0xf, 0x1f, 0x20, 0x44, 0x90].map(|at| map.name_at(at).map(Text::to_string));
        assert_eq!(
            names.each_ref().map(Option::as_deref),
            [None, Some("void a.B.c(int, long)"), None, Some("new"), None]
        );
    }
}
