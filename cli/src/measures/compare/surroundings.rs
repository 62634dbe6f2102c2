//! What a run's threads do not show: its files, buffers and sockets, and the work beside them.

use serde::Serialize;

use super::connections::Connected;
use super::explanation::Explanation;
use super::outside::{OutsideCost, keep_fair};
use super::uncertainty::Costs;
use crate::measures::files::{Culprit, Shortage};
use crate::measures::{share, total};
use crate::snapshot::{FileReason, Files, Finding, Severity, Text, Trouble};

/// Of the requests, or of one thread's time. Less is not worth a line.
const LEAST_SHARE: f64 = 0.05;

#[derive(Default, Serialize)]
pub struct Surroundings {
    /// For each trouble that matters, the file with most of it.
    pub files: Vec<Blame>,
    pub buffer_shortage: Option<Shortage>,
    pub connections: Option<Connected>,
    pub outside: Option<OutsideCost>,
    /// Those that warn, whole.
    pub findings: Vec<Finding>,
}

#[derive(Serialize)]
pub struct Blame {
    pub trouble: Trouble,
    pub file: Text,
    pub filesystem: Text,
    pub op: Text,
    pub reason: FileReason,
    /// For punts, of all requests. For the others, of one thread's time.
    pub share: f64,
    #[serde(skip)]
    pub culprit: Culprit,
}

impl Surroundings {
    pub(super) fn of(costs: &Costs) -> Self {
        let files = Trouble::ALL.iter().filter_map(|&trouble| blame(costs, trouble));
        let findings = costs.run.period.findings.iter().filter(|it| it.severity >= Severity::Warn);
        Self {
            files: files.collect(),
            buffer_shortage: Shortage::of(&costs.run.total),
            connections: Connected::of(costs.run),
            outside: OutsideCost::of(costs),
            findings: findings.cloned().collect(),
        }
    }
}

impl Explanation {
    /// The last step of making one.
    pub(super) fn with_surroundings_weighed(mut self) -> Self {
        for verdict in self.verdicts.iter_mut().filter(|it| it.cpu_in_threads.is_none()) {
            let Some(later) = self.runs.iter().find(|run| run.name == verdict.run) else {
                continue;
            };
            let first = &self.runs[0];
            let both = first.surroundings.connections.zip(later.surroundings.connections);
            verdict.bytes_each = both.and_then(|(before, after)| before.bytes_more(after));
            keep_fair(verdict, first, later);
        }
        self
    }
}

fn blame(costs: &Costs, trouble: Trouble) -> Option<Blame> {
    let (ledger, period) = (&costs.run.total, &costs.run.period);
    let culprit = Culprit::of(ledger, trouble, |_| true)?;
    let coverage = period.estimated.get("files").map_or(1.0, |estimated| estimated.coverage);
    let rows = ledger.files.iter().filter(|row: &&Files| row.trouble == trouble);
    let of_all_files = if trouble == Trouble::Punt {
        // Under a budget `files` has only what the windows saw, and `punts` is scaled up.
        let is_alike = |op: &Text| rows.clone().any(|row| row.op == *op);
        let on_files = ledger.punts.iter().filter(|row| is_alike(&row.op));
        let on_files = on_files.filter(|row| !["socket", "pipe", "anon"].contains(&&*row.target));
        let requests = total(ledger.requests.iter().map(|row| row.count));
        share(total(on_files.map(|row| row.count)), requests).min(1.0)
    } else {
        share(total(rows.map(|row| row.seconds.0)), period.seconds.0) / coverage.max(1e-9)
    };
    let Culprit { file, filesystem, op, reason, .. } = culprit.clone();
    let share = of_all_files * culprit.share;
    (of_all_files >= LEAST_SHARE).then_some(Blame {
        trouble,
        file,
        filesystem,
        op,
        reason,
        share,
        culprit,
    })
}
