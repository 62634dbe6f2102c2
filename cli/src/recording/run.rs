//! The files of one run, read in time order through a window.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result, bail, ensure};

use super::reader::{Interval, Reader, is_recording};
use super::sum::FIRST_FOLDED_PID;
use super::time_range::{ALL_TIME, Span};
use super::{Header, Sum, TimeRange, TurnLog, display_name, is_standard_stream};
use crate::findings::Judge;
use crate::measures;
use crate::snapshot::{Nanos, Snapshot, Text};
use crate::stdio::say;

/// Where some intervals came from.
#[derive(Debug, Default)]
pub struct Provenance {
    /// That of the earliest file that was read. A plain `.jsonl` may have none.
    pub header: Option<Header>,
    /// How many intervals were inside the window.
    pub intervals: u64,
    /// The files that were read up to a cut, each with its number of whole intervals.
    pub unfinished: Vec<(Text, u64)>,
    /// Some of the key values that this release does not know, as `table.key=value`.
    pub unknown: BTreeSet<Text>,
    /// How many exited processes a sum has folded.
    pub folded: u64,
}

impl Provenance {
    /// Says on standard error whatever made the reading less than whole.
    pub fn note_unfinished_files(&self) {
        for (name, intervals) in &self.unfinished {
            say(&format!(
                "{name} is unfinished (cut short, or still being written); \
                 whole intervals in it: {intervals}"
            ));
        }
        if !self.unknown.is_empty() {
            let values = Vec::from_iter(self.unknown.iter().map(Text::as_str)).join(", ");
            say(&format!(
                "unknown values count as `other` (a role as `app`, a severity as `critical`): \
                 {values}; upgrade uringtop to tell them apart"
            ));
        }
        if self.folded > 0 {
            say(&format!(
                "{} exited processes are added up by service and name, in rows with pids from \
                 {FIRST_FOLDED_PID}; a window (--from, --to) shows them one by one",
                self.folded
            ));
        }
    }
}

/// The window's intervals added up, with the findings of that sum.
pub fn sum(paths: &[PathBuf], window: TimeRange) -> Result<(Snapshot, Provenance)> {
    sum_visiting(paths, window, |_| {})
}

/// As `sum`, and `visit` sees each interval, oldest first. A `stat --json` result is one interval.
pub fn sum_visiting(
    paths: &[PathBuf],
    window: TimeRange,
    mut visit: impl FnMut(&Snapshot),
) -> Result<(Snapshot, Provenance)> {
    let (mut sum, mut judge) = (Sum::default(), Judge::default());
    let mut provenance = take_each(paths, window, |interval, _| {
        visit(&interval);
        judge.add(&interval);
        sum.add(interval);
        Ok(())
    })?;
    let mut total = sum.finish();
    provenance.folded = measures::total(total.processes.iter().map(|process| process.folded));
    total.findings = judge.findings(&total);
    Ok((total, provenance))
}

/// Calls `visit` with each interval in the window and its JSON. There is at least one.
pub fn read(
    paths: &[PathBuf],
    window: TimeRange,
    mut visit: impl FnMut(&Snapshot, &[u8]) -> Result<()>,
) -> Result<Provenance> {
    take_each(paths, window, |interval, json| visit(&interval, json))
}

fn take_each(
    paths: &[PathBuf],
    window: TimeRange,
    mut take: impl FnMut(Snapshot, &[u8]) -> Result<()>,
) -> Result<Provenance> {
    let mut provenance = Provenance::default();
    let paths = files_of(paths)?;
    let parts = in_time_order(&paths, &mut provenance)?;
    let (first, start) = (display_name(parts[0].path), parts[0].first.start_ns);
    let end = if window.counts_from_the_end() { parts[parts.len() - 1].end_ns()? } else { 0 };
    let window = window.within(start..end)?;

    let mut latest: Option<(Span, &Path)> = None;
    let mut parts = parts.into_iter().peekable();
    while let Some(part) = parts.next() {
        if parts.peek().is_some_and(|next| part.is_over_by(window.start, next)) {
            continue;
        }
        if let Some((_, earlier)) = latest.filter(|(span, _)| !part.first.follows(*span)) {
            bail!(
                "{} and {} overlap in time, so they do not add up; compare runs with `uringtop diff`",
                display_name(earlier),
                display_name(part.path)
            );
        }
        let path = part.path;
        let (mut reader, mut next) = part.resume()?;
        provenance.header = provenance.header.or_else(|| reader.header().cloned());
        let mut count = 0;
        while let Some(Interval { span, snapshot }) = next {
            count += 1;
            latest = Some((span, path));
            if let Some(interval) = snapshot.filter(|_| span.is_in(&window)) {
                provenance.intervals += 1;
                provenance.unknown.extend(reader.unknown.iter().cloned());
                take(interval, reader.json())?;
            }
            if span.end_ns() >= window.end && provenance.intervals > 0 {
                return Ok(provenance);
            }
            next = reader.next_interval(&window).with_context(|| {
                let milliseconds = span.end_ns().saturating_sub(start) / 1_000_000;
                let (name, seconds) = (display_name(path), milliseconds as f64 / 1e3);
                format!("cannot read {name} to its end (--to {seconds} stops before the fault)")
            })?;
        }
        if reader.is_cut() {
            provenance.unfinished.push((display_name(path), count));
        }
    }
    let end = latest.map_or(start, |(span, _)| span.end_ns());
    ensure!(
        provenance.intervals > 0,
        "no interval lies between --from and --to: {first} {}",
        extent(start..end)
    );
    Ok(provenance)
}

/// A folder stands for the recordings in it, as rotation leaves them.
fn files_of(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        if !path.is_dir() {
            files.push(path.clone());
            continue;
        }
        let (name, before) = (display_name(path), files.len());
        ensure!(!TurnLog::is_in(path), "{name} is a comparison; read it with `uringtop explain`");
        for entry in path.read_dir().with_context(|| format!("cannot read {name}"))? {
            let file = entry?.path();
            // By name too, so that a damaged recording is reported and not passed over.
            if file.extension().is_some_and(|it| it == "zst") || is_recording(&file) {
                files.push(file);
            }
        }
        ensure!(files.len() > before, "the folder {name} holds no recording; name a file");
        files[before..].sort();
    }
    Ok(files)
}

fn extent(run: Range<u64>) -> String {
    let start = humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_nanos(run.start));
    let seconds = Nanos(run.end.saturating_sub(run.start)).seconds();
    format!("starts at {start} and the run lasts {seconds:.3} seconds")
}

/// A file that holds at least one interval.
struct Part<'a> {
    path: &'a Path,
    first: Span,
    /// From its header: when its run began, and its place in that run.
    place: Option<(u64, u64)>,
    /// A pipe cannot be opened again, and a lone file need not be.
    open: Option<(Reader, Interval)>,
}

/// Opens a file and reads its first interval.
fn begin(path: &Path) -> Result<(Reader, Option<Interval>)> {
    let begun = Reader::open(path).and_then(|mut reader| {
        let first = reader.next_interval(&ALL_TIME)?;
        Ok((reader, first))
    });
    begun.with_context(|| format!("cannot read {}", display_name(path)))
}

fn is_pipe(path: &Path) -> bool {
    is_standard_stream(path) || !path.is_file()
}

fn in_time_order<'a>(paths: &'a [PathBuf], provenance: &mut Provenance) -> Result<Vec<Part<'a>>> {
    let mut parts = Vec::new();
    for path in paths {
        match begin(path)? {
            (reader, Some(first)) => parts.push(Part {
                path,
                first: first.span,
                place: reader.header().map(|header| (header.start_ns, header.part)),
                open: (paths.len() == 1 || is_pipe(path)).then_some((reader, first)),
            }),
            _ if paths.len() > 1 => provenance.unfinished.push((display_name(path), 0)),
            _ => bail!("{} is empty or unfinished: it holds no whole interval", display_name(path)),
        }
    }
    ensure!(!parts.is_empty(), "none of the files holds a whole interval");
    parts.sort_by_key(|part| part.first.start_ns);
    Ok(parts)
}

impl Part<'_> {
    fn resume(self) -> Result<(Reader, Option<Interval>)> {
        self.open.map_or_else(|| begin(self.path), |(reader, first)| Ok((reader, Some(first))))
    }

    /// Whether `next` is a later file of the same run that had begun by this time.
    fn is_over_by(&self, time_ns: u64, next: &Self) -> bool {
        let same_run = self.place.zip(next.place).is_some_and(|(a, b)| a.0 == b.0 && a.1 < b.1);
        same_run && next.first.start_ns <= time_ns
    }

    fn end_ns(&self) -> Result<u64> {
        ensure!(!is_pipe(self.path), "a time before the end needs a file, not a pipe");
        let (mut reader, mut last) = (Reader::open(self.path)?, self.first);
        // A fault is reported by the reading that follows, if its window reaches that far.
        while let Ok(Some(interval)) = reader.next_interval(&(0..0)) {
            last = interval.span;
        }
        Ok(last.end_ns())
    }
}
