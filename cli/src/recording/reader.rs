//! One file as a header and a series of Snapshots.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::ops::Range;
use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};
use rustc_hash::FxHashSet;
use serde::Deserialize;

use super::absent::mark_absent;
use super::header::{FORMAT, Header, VERSION};
use super::is_standard_stream;
use super::lines::Lines;
use super::time_range::{ALL_TIME, Span};
use super::unknown::replace_unknown;
use crate::snapshot::{Process, SCHEMA_VERSION, Snapshot, Text};

pub struct Reader {
    lines: Lines,
    header: Option<Header>,
    recognised: bool,
    line_is_cut: bool,
    starts: FxHashSet<u64>,
    latest: Option<Span>,
    /// Whether the latest interval and the next have a header in common, and so one recorder.
    same_recorder: bool,
    /// Key values that were counted as `other`.
    pub unknown: BTreeSet<Text>,
}

pub struct Interval {
    pub span: Span,
    /// None if it lies outside the window that was asked for.
    pub snapshot: Option<Snapshot>,
}

/// The fields that say what a line is, whatever else a later version puts in it.
#[derive(Default, Deserialize)]
struct Kind {
    format: Option<String>,
    version: Option<u64>,
    schema: Option<u64>,
}

impl Reader {
    pub fn open(path: &Path) -> Result<Self> {
        if is_standard_stream(path) {
            ensure!(!io::stdin().is_terminal(), "standard input is a terminal; name a file");
            return Self::new(io::stdin());
        }
        Self::new(File::open(path)?)
    }

    pub fn new(input: impl Read + 'static) -> Result<Self> {
        Ok(Self {
            lines: Lines::new(input)?,
            header: None,
            recognised: false,
            line_is_cut: false,
            starts: FxHashSet::default(),
            latest: None,
            same_recorder: false,
            unknown: BTreeSet::new(),
        })
    }

    /// The next interval, or None after the last whole one. Outside `window` it is not parsed.
    pub fn next_interval(&mut self, window: &Range<u64>) -> Result<Option<Interval>> {
        while self.lines.advance()? {
            let unwanted = Span::peek(self.lines.text()).filter(|span| !span.is_in(window));
            let interval = match unwanted {
                // Only parsing tells whether the last line is whole.
                Some(span) if !self.lines.at_end()? => Interval { span, snapshot: None },
                _ => match parse_snapshot(self.lines.text(), &mut self.unknown) {
                    Ok(snapshot) => {
                        refuse_if_newer("schema", snapshot.schema.into(), SCHEMA_VERSION)?;
                        let span = Span::of(&snapshot);
                        Interval { span, snapshot: span.is_in(window).then_some(snapshot) }
                    }
                    Err(error) => {
                        self.read_other_line(&error)?;
                        continue;
                    }
                },
            };
            self.recognised = true;
            self.check_order(interval.span)?;
            return Ok(Some(interval));
        }
        Ok(None)
    }

    /// The JSON of the interval that was returned last.
    pub fn json(&self) -> &[u8] {
        self.lines.text()
    }

    /// The first header met so far.
    pub fn header(&self) -> Option<&Header> {
        self.header.as_ref()
    }

    /// Whether the reading has run into a cut.
    pub fn is_cut(&self) -> bool {
        self.line_is_cut || self.lines.is_cut()
    }

    /// No time may count twice. One recorder's time goes back only when the clock is set.
    fn check_order(&mut self, span: Span) -> Result<()> {
        let line = || self.lines.number_of(1);
        ensure!(
            span.seconds.0 == 0 || self.starts.insert(span.start_ns),
            "line {} repeats an earlier interval, as when a recording is joined to itself",
            line()
        );
        ensure!(
            self.same_recorder || self.latest.is_none_or(|latest| span.follows(latest)),
            "line {} goes back in time; if files were joined, name them one by one",
            line()
        );
        (self.latest, self.same_recorder) = (Some(span), self.header.is_some());
        Ok(())
    }

    /// Takes in a header or a cut last line, and explains anything else.
    fn read_other_line(&mut self, error: &serde_json::Error) -> Result<()> {
        let text = self.lines.text();
        let kind: Kind = serde_json::from_slice(text).unwrap_or_default();
        if kind.format.as_deref() == Some(FORMAT) {
            let version = kind.version.ok_or_else(|| anyhow!("its header has no version"))?;
            refuse_if_newer("format version", version, VERSION)?;
            let header = serde_json::from_slice(text).map_err(|e| self.bad_line("a header", &e))?;
            self.header.get_or_insert(header);
            (self.recognised, self.same_recorder) = (true, false);
            return Ok(());
        }
        refuse_if_newer("schema", kind.schema.unwrap_or(0), SCHEMA_VERSION)?;
        let is_ours = self.recognised || kind.schema.is_some() || starts_like_ours(text);
        ensure!(
            is_ours,
            "it is not a recording: {}; give a file from `uringtop record` or `uringtop --json`, \
             and unpack it first if it is packed with xz, bzip2, lz4, zip or tar",
            self.bad_line("a header or a Snapshot", error)
        );
        let syntax = serde_json::from_slice::<serde::de::IgnoredAny>(text);
        let stops_short = syntax.is_err_and(|error| error.is_eof() || !text.ends_with(b"\n"));
        if stops_short && self.lines.at_end()? {
            self.line_is_cut = true;
            return Ok(());
        }
        Err(self.bad_line("a Snapshot", error))
    }

    fn bad_line(&self, expected: &str, error: &serde_json::Error) -> anyhow::Error {
        // serde quotes the file, and counts lines from the start of this one.
        let cause = error.to_string();
        let cause = cause.rsplit_once(" at line ").map_or(&*cause, |(cause, _)| cause);
        let cause = Text::from(cause.chars().take(200).collect::<String>());
        anyhow!("line {} is not {expected} ({cause})", self.lines.number_of(error.line().max(1)))
    }
}

fn starts_like_ours(text: &[u8]) -> bool {
    let starts: [&[u8]; 2] = [br#"{"schema":"#, br#"{"format":"uringtop"#];
    starts.iter().any(|start| text.starts_with(start) || start.starts_with(text))
}

fn refuse_if_newer(what: &str, found: u64, known: u32) -> Result<()> {
    if found > known.into() {
        bail!(
            "it has {what} {found}, newer than the {known} that this uringtop reads; upgrade uringtop"
        );
    }
    Ok(())
}

/// Key values that this release does not know are added to `unknown`.
pub fn parse_snapshot(json: &[u8], unknown: &mut BTreeSet<Text>) -> serde_json::Result<Snapshot> {
    let mut snapshot: Snapshot = serde_json::from_slice(json).or_else(|error| {
        if !error.is_data() {
            return Err(error);
        }
        let mut value: serde_json::Value = serde_json::from_slice(json)?;
        // A Value keeps only the last of a field, as when two lines have run together.
        let fields = |text: &[u8]| text.windows(2).filter(|pair| pair == b"\":").count();
        if fields(json) > fields(&serde_json::to_vec(&value)?) {
            return Err(serde::de::Error::custom("duplicate field"));
        }
        replace_unknown(&mut value, unknown);
        serde_json::from_value(value).map_err(|_| error)
    })?;
    mark_absent(&mut snapshot, json)?;
    // Merging relies on this order, which a script that edits the lines may not keep.
    snapshot.processes.sort_by_key(Process::identity);
    snapshot.processes.dedup_by(|later, earlier| {
        let same = earlier.identity() == later.identity();
        if same {
            earlier.merge(later);
        }
        same
    });
    Ok(snapshot)
}

/// Whether `record` wrote this file, however little of it.
pub fn is_recording(path: &Path) -> bool {
    let has_header_or_nothing = |mut reader: Reader| {
        let is_empty = matches!(reader.next_interval(&ALL_TIME), Ok(None));
        is_empty || reader.header().is_some()
    };
    path.is_file() && Reader::open(path).is_ok_and(has_header_or_nothing)
}
