//! Where results go, in which form, and what the findings in them do to the exit status.

mod gate;
mod result_file;

use std::borrow::Cow;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

pub use gate::Gate;
pub use result_file::{ROOM_TO_BEGIN, ResultFile, empty_if_room_for};

use crate::args::{PerArgs, parse_severity};
use crate::findings::Expected;
use crate::recording::Header;
use crate::render::grid::{Period, Scale};
use crate::render::{Limits, write_page};
use crate::session::{Ending, Streams, Unwatched, running_in};
use crate::snapshot::{Severity, Snapshot, Text};
use crate::stdio::{ignore_closed_pipe, is_closed_pipe, say};

#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Output")]
pub struct OutputArgs {
    /// Print JSON, one Snapshot per line; a COMMAND's standard output then goes to standard error
    #[arg(long)]
    pub json: bool,

    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,

    /// Print every process and row, where the text would stop at the busiest
    #[arg(long)]
    pub all: bool,

    #[command(flatten)]
    pub per: PerArgs,

    /// Exit with status 3 on a finding this severe or worse: info, warn or critical; and with
    /// status 1 if the target's work went unwatched
    #[arg(long, value_name = "SEVERITY", value_parser = parse_severity)]
    pub fail_on: Option<Severity>,

    #[command(flatten)]
    pub expected: Expected,
}

impl OutputArgs {
    /// None for standard output.
    pub fn file(&self) -> Option<&Path> {
        self.output.as_deref().filter(|path| *path != Path::new("-"))
    }

    /// Fails now if the file cannot be written. Its old content stays until there is a result.
    pub fn open(&self) -> Result<Output> {
        let file = self.file().map(ResultFile::open).transpose()?;
        let limits = if self.all { Limits::NONE } else { Limits::READABLE };
        Ok(Output {
            file,
            json: self.json,
            limits,
            per: self.per.names.clone(),
            gate: Gate::new(self.fail_on),
            expected: self.expected.clone(),
            is_unread: false,
            running: Vec::new(),
        })
    }
}

pub struct Output {
    file: Option<ResultFile>,
    json: bool,
    limits: Limits,
    per: Vec<Text>,
    pub gate: Gate,
    expected: Expected,
    /// Whether the reader has closed the pipe.
    pub is_unread: bool,
    /// At the end of the latest period printed.
    running: Vec<(u32, Text)>,
}

impl Output {
    /// Prints a whole period's totals. The caller has evaluated its findings.
    pub fn summary(&mut self, snapshot: &Snapshot) -> Result<()> {
        ignore_closed_pipe(self.print(snapshot, Scale::Totals))
    }

    /// Prints one interval of many, as rates. A closed pipe is an error, unless `--fail-on` has
    /// yet to see the rest.
    pub fn interval(&mut self, snapshot: &Snapshot) -> Result<()> {
        let printed = self.print(snapshot, Scale::Rates);
        if self.gate.is_armed() { ignore_closed_pipe(printed) } else { printed }
    }

    /// For a command, so that it cannot write into our JSON.
    pub fn streams(&self) -> Streams {
        Streams::diverted_if(self.json && self.file.is_none())
    }

    /// Says what there is to say of the ending, and returns the exit status.
    pub fn conclude(mut self, ending: &Ending) -> u8 {
        for remark in ending.remarks() {
            // It qualifies the figures, so in a text it stays with them.
            if self.json
                || self.write(format!("Note: {remark}.\n").as_bytes()).is_err()
                || self.file.is_some()
            {
                say(&remark);
            }
        }
        self.gate.exit_status(ending)
    }

    /// Like `conclude`. A recording does not say how it ended, but shows a target that was outlived.
    pub fn conclude_recording(self, header: Option<&Header>) -> u8 {
        let is_running = |pid| self.running.iter().any(|running| running.0 == pid);
        let target = header.map(|header| &header.target);
        let is_outlived = target.is_some_and(|target| {
            matches!(target.kind.as_str(), "pid" | "command")
                && !target.processes.is_empty()
                && !target.processes.iter().any(|process| is_running(process.pid))
        });
        let unwatched = (is_outlived && !self.running.is_empty())
            .then(|| Unwatched::Outlived(self.running.clone()));
        self.conclude(&Ending { unwatched, ..Ending::default() })
    }

    fn print(&mut self, snapshot: &Snapshot, scale: Scale) -> Result<()> {
        let mut snapshot = Cow::Borrowed(snapshot);
        if !self.expected.is_empty() {
            self.expected.mark(snapshot.to_mut());
        }
        let snapshot = &*snapshot;
        self.gate.observe(snapshot);
        self.running = running_in(snapshot);
        let mut page = Vec::new();
        if self.json {
            serde_json::to_writer(&mut page, snapshot)?;
        } else {
            write_page(&mut page, Period { snapshot, scale, per: &self.per }, self.limits)?;
        }
        if self.json || scale == Scale::Rates {
            page.push(b'\n');
        }
        self.write(&page)
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let written = match &mut self.file {
            None => io::stdout().write_all(bytes).context("cannot write to standard output"),
            Some(file) => file.write(bytes),
        };
        self.is_unread |= written.as_ref().is_err_and(is_closed_pipe);
        written
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn json_to(path: &Path) -> Result<Output> {
        OutputArgs { json: true, output: Some(path.into()), ..Default::default() }.open()
    }

    #[test]
    fn a_run_without_a_result_leaves_the_directory_as_it_was() {
        let directory = tempfile::tempdir().unwrap();
        let (old, new) = (directory.path().join("old"), directory.path().join("new"));
        fs::write(&old, "earlier result").unwrap();
        drop((json_to(&old).unwrap(), json_to(&new).unwrap()));
        assert_eq!(fs::read_to_string(&old).unwrap(), "earlier result");
        assert!(!new.exists());
    }

    #[test]
    fn a_recording_is_not_replaced() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, zstd::encode_all(&b"{}"[..], 0).unwrap()).unwrap();
        assert!(json_to(file.path()).err().unwrap().to_string().contains("recording"));
    }

    #[test]
    fn a_result_replaces_a_longer_file() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, "x".repeat(10_000)).unwrap();
        json_to(file.path()).unwrap().summary(&Snapshot::default()).unwrap();
        let read: Snapshot = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
        assert_eq!(read, Snapshot::default());
    }
}
