//! What a run's threads lose by sharing CPUs, and by sharing a host with their clients.

use serde::Serialize;

use super::explanation::Profile;
use super::uncertainty::Costs;
use crate::format;
use crate::measures::total;
use crate::snapshot::Nanos;

/// A wait for a CPU is worth a word from this share of the CPU time.
const NOTABLE: f64 = 0.2;
/// Of the first run's CPU time, by which two runs must differ in waking their peers.
const NOTABLE_WAKING: f64 = 0.05;

/// For each unit of work.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Placement {
    /// Ready to run, while another thread had the CPU.
    pub queued_seconds: f64,
    pub migrations: f64,
    /// CPU time spent waking peers on this host. None without samples that tell it.
    pub waking_seconds: Option<f64>,
}

impl Placement {
    pub fn of(costs: &Costs) -> Option<Self> {
        let (rows, period) = (&costs.run.total.cpu, &costs.run.period);
        let waking = costs.run.total.activities.iter().map(|row| row.waking_seconds).sum::<Nanos>();
        let has_waking = period.has("activities") && period.has("activities.waking_seconds");
        period.has("cpu.runqueue_seconds").then(|| Self {
            queued_seconds: rows.iter().map(|it| it.runqueue_seconds).sum::<Nanos>().seconds()
                / costs.units,
            migrations: total(rows.iter().map(|row| row.migrations)) as f64 / costs.units,
            waking_seconds: has_waking.then(|| waking.seconds() / costs.units),
        })
    }

    /// For a run whose CPU time is `factor` times that of the turns that this is from.
    pub(super) fn at_cost(self, factor: f64) -> Self {
        Self { waking_seconds: self.waking_seconds.map(|seconds| seconds * factor), ..self }
    }
}

/// None where no run waits much for a CPU.
pub fn note(runs: &[Profile], unit: &str) -> Option<String> {
    let placed = Vec::from_iter(runs.iter().filter_map(|run| Some((run, run.placement?))));
    let is_notable =
        |(run, it): &(&Profile, Placement)| it.queued_seconds > NOTABLE * run.cost.seconds;
    let each =
        placed.iter().map(|(run, it)| format!("{} in {}", time(it.queued_seconds), run.name));
    placed.iter().any(is_notable).then(|| {
        let each = Vec::from_iter(each).join(", ");
        format!("Threads share CPUs: each {unit} waits {each}. Pin servers and clients apart.")
    })
}

/// A loop that sends its replies one by one wakes a sleeping client for each, and one that sends a
/// batch wakes it once. That can be most of a gap. None where the runs are alike in it.
pub fn note_on_waking(runs: &[Profile], unit: &str) -> Option<String> {
    let waking = |run: &Profile| run.placement.filter(|_| run.has_shares)?.waking_seconds;
    let times: Vec<_> = runs.iter().map(waking).collect::<Option<_>>()?;
    let differs = |time: &f64| (time - times[0]).abs() > NOTABLE_WAKING * runs[0].cost.seconds;
    let each = runs.iter().zip(&times).map(|(run, &it)| format!("{} in {}", time(it), run.name));
    times.iter().any(differs).then(|| {
        format!(
            "Waking a client on this host takes {} for each {unit}. A remote one would not.",
            Vec::from_iter(each).join(", ")
        )
    })
}

fn time(seconds: f64) -> String {
    format::duration(Nanos::from_seconds(seconds))
}
