//! What a run's threads lose by sharing CPUs and by changing them.

use serde::Serialize;

use super::explanation::Profile;
use super::uncertainty::Costs;
use crate::format;
use crate::measures::total;
use crate::snapshot::Nanos;

/// A wait for a CPU is worth a word from this share of the CPU time.
const NOTABLE: f64 = 0.2;

/// For each unit of work.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Placement {
    /// Ready to run, while another thread had the CPU.
    pub queued_seconds: f64,
    pub migrations: f64,
}

impl Placement {
    pub fn of(costs: &Costs) -> Option<Self> {
        let rows = &costs.run.total.cpu;
        costs.run.period.has("cpu.runqueue_seconds").then(|| Self {
            queued_seconds: rows.iter().map(|it| it.runqueue_seconds).sum::<Nanos>().seconds()
                / costs.units,
            migrations: total(rows.iter().map(|row| row.migrations)) as f64 / costs.units,
        })
    }
}

/// None where no run waits much for a CPU.
pub fn note(runs: &[Profile], unit: &str) -> Option<String> {
    let placed = Vec::from_iter(runs.iter().filter_map(|run| Some((run, run.placement?))));
    let is_notable =
        |(run, it): &(&Profile, Placement)| it.queued_seconds > NOTABLE * run.cost.seconds;
    let each = placed.iter().map(|(run, it)| {
        format!("{} in {}", format::duration(Nanos::from_seconds(it.queued_seconds)), run.name)
    });
    placed.iter().any(is_notable).then(|| {
        let each = Vec::from_iter(each).join(", ");
        format!("Threads share CPUs: each {unit} waits {each}. Pin servers and clients apart.")
    })
}
