//! `uringtop judge`: the Python package's way to the engine. One JSON request comes in on standard
//! input, and `{"answer": ...}` or `{"error": {"kind": ..., "message": ...}}` goes out.

use std::ffi::OsString;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::explain::{self, Answer};
use super::runs::Recorded;
use crate::measures::compare::{Explanation, Rounds, Run, Selection, Series, name_runs};
use crate::recording::{self, Moment, TimeRange};
use crate::snapshot::{Snapshot, Text};

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Request {
    Explain { runs: Vec<Choice>, per: Vec<Text> },
    Rounds { rounds: Rounds, folder: PathBuf },
    Sum(Source),
}

/// The intervals of some files whose midpoints lie in a window.
#[derive(Deserialize)]
struct Source {
    /// As bytes, since a name need not be text.
    files: Vec<OsString>,
    from_ns: u64,
    to_ns: u64,
}

#[derive(Deserialize)]
struct Choice {
    name: Text,
    source: Source,
    selection: Selection,
    requests: Option<f64>,
    /// How long the run was when the caller read it.
    nanos: u64,
}

#[derive(Serialize)]
struct Summed {
    snapshot: Snapshot,
    finished: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Reply<T> {
    Answer(T),
    Error { kind: Fault, message: String },
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Fault {
    /// The request is not one that this release knows.
    Request,
    /// What it names cannot be used.
    Input,
}

pub fn run() -> Result<u8> {
    let explained = |explanation: Result<Explanation>| match explanation {
        Ok(explanation) => reply(Ok(Answer::new(&explanation, None))),
        Err(error) => reply::<()>(Err((Fault::Input, error))),
    };
    match serde_json::from_reader(io::stdin().lock()) {
        Ok(Request::Explain { runs, per }) => explained(of_choices(runs, &per)),
        Ok(Request::Rounds { rounds, folder }) => explained(explain::of_rounds(&rounds, &folder)),
        Ok(Request::Sum(source)) => reply(sum(&source).map_err(|error| (Fault::Input, error))),
        Err(error) => reply::<()>(Err((Fault::Request, error.into()))),
    }
}

fn reply<T: Serialize>(outcome: Result<T, (Fault, anyhow::Error)>) -> Result<u8> {
    let status = u8::from(outcome.is_err());
    let fault = |(kind, error)| Reply::Error { kind, message: format!("{error:#}") };
    let mut out = BufWriter::new(io::stdout().lock());
    serde_json::to_writer(&mut out, &outcome.map_or_else(fault, Reply::Answer))?;
    out.flush()?;
    Ok(status)
}

impl Source {
    fn paths(&self) -> Vec<PathBuf> {
        self.files.iter().map(PathBuf::from).collect()
    }

    fn window(&self) -> TimeRange {
        let [from, to] = [self.from_ns, self.to_ns].map(|ns| Some(Moment::SinceEpoch(ns)));
        TimeRange { from, to }
    }
}

fn sum(source: &Source) -> Result<Summed> {
    let (snapshot, provenance) = recording::sum(&source.paths(), source.window())?;
    Ok(Summed { snapshot, finished: provenance.unfinished.is_empty() })
}

fn of_choices(choices: Vec<Choice>, per: &[Text]) -> Result<Explanation> {
    ensure!(!choices.is_empty(), "there is no run to explain");
    let names = Vec::from_iter(choices.iter().map(|choice| choice.name.to_string()));
    let read = |Choice { name, source, selection, requests, nanos }| {
        let recorded =
            Recorded::read(&source.paths(), source.window(), Series::new(per, selection))?;
        // The caller reads each interval's length as a float, which may be a nanosecond off.
        ensure!(
            recorded.sum.seconds.0.abs_diff(nanos) < 1_000_000,
            "the recording of {name} has changed since it was loaded; load it again"
        );
        let mut run = recorded.as_one_run();
        run.requests = requests;
        Ok(run)
    };
    let mut runs = choices.into_iter().map(read).collect::<Result<Vec<Run>>>()?;
    name_runs(&mut runs, &[names], usize::MAX);
    Ok(Explanation::of(&runs))
}
