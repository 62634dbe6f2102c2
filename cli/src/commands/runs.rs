//! Reading the runs that `diff` and `explain` compare.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::args::{PerArgs, UsageError};
use crate::measures::compare::{Run, Selection, Series};
use crate::recording::{self, Provenance, TimeRange, display_name};
use crate::snapshot::{Snapshot, Text};

/// What to divide costs by.
#[derive(clap::Args)]
pub struct UnitArgs {
    /// Costs are per request: how many each run served, or one number for all
    #[arg(long, value_name = "N", value_delimiter = ',', value_parser = parse_operations)]
    #[arg(help_heading = "Output")]
    pub ops: Vec<f64>,

    #[command(flatten)]
    pub per: PerArgs,
}

pub fn parse_operations(text: &str) -> Result<f64, String> {
    // The `000` of `100,000` is no count, which catches most thousands separators.
    let count = text.parse().ok().filter(|count| (1.0..1e19).contains(count));
    count.filter(|_| !text.starts_with('0')).ok_or_else(|| {
        "give a number from 1 without separators, such as 100000 or 1e5; commas part the runs"
            .into()
    })
}

impl UnitArgs {
    pub fn check(&self, runs: usize) -> Result<(), UsageError> {
        match self.ops.len() {
            numbers if numbers > 1 && numbers != runs => Err(UsageError(format!(
                "--ops has {numbers} numbers for {runs} runs; give one for each, or one for all"
            ))),
            _ => Ok(()),
        }
    }

    pub fn apply(&self, runs: &mut [Run]) -> Result<(), UsageError> {
        self.check(runs.len())?;
        runs.iter_mut().zip(self.ops.iter().cycle()).for_each(|(run, &n)| run.requests = Some(n));
        Ok(())
    }

    /// With any `names`, only the processes that have one of them count.
    pub fn read(&self, path: &Path, window: TimeRange, names: &[Text]) -> Result<Recorded> {
        let kept = Some(Vec::from_iter(names.iter().map(kernel_name))).filter(|it| !it.is_empty());
        let series = Series::new(&self.per.names, Selection { names: kept, pids: None });
        let recorded = Recorded::read(&[path.into()], window, series)?;
        let Recorded { sum, series, provenance } = &recorded;
        provenance.note_unfinished_files();
        ensure!(
            names.is_empty() || sum.processes.iter().any(|process| series.counts(process)),
            "{} has no process named {}; `uringtop report --all` lists those it has",
            display_name(path),
            Vec::from_iter(names.iter().map(Text::as_str)).join(" or ")
        );
        Ok(recorded)
    }
}

pub struct Recorded {
    pub sum: Snapshot,
    series: Series,
    pub provenance: Provenance,
}

impl Recorded {
    pub fn read(files: &[PathBuf], window: TimeRange, mut series: Series) -> Result<Self> {
        let (sum, provenance) = recording::sum_visiting(files, window, |it| series.add(it))?;
        Ok(Self { sum, series, provenance })
    }

    /// A run for each service that `-p` named, and none for any other target.
    pub fn each_target(&self) -> Vec<Run> {
        let targets = self.provenance.header.iter().map(|header| &header.target);
        let processes = targets.filter(|it| it.kind == "pid").flat_map(|it| &it.processes);
        Run::each_target(&Vec::from_iter(processes.map(|it| it.pid)), &self.sum, &self.series)
    }

    pub fn as_one_run(&self) -> Run {
        let whole = Run::whole(&self.sum, &self.series);
        let is_all = |run: &Run| run.processes == whole.processes;
        self.each_target().into_iter().find(is_all).unwrap_or(whole)
    }
}

/// The kernel keeps the first 15 bytes of a process's name.
fn kernel_name(name: &Text) -> Text {
    Text::from_bytes(&name.as_bytes()[..name.len().min(15)])
}

/// The files' names without their folders and endings.
pub fn stems(paths: &[PathBuf]) -> Vec<String> {
    let stem = |path: &PathBuf| {
        let name = display_name(path.file_name().map_or(path, Path::new));
        let endings = [".zst", ".gz", ".jsonl", ".json"];
        endings.iter().fold(&*name, |name, end| name.strip_suffix(end).unwrap_or(name)).to_owned()
    };
    paths.iter().map(stem).collect()
}
