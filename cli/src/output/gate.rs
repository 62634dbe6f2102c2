//! `--fail-on`, which passes only a run that watched the target's work and found nothing.

use std::collections::BTreeMap;

use super::say;
use crate::findings;
use crate::session::{Ending, Unwatched};
use crate::snapshot::{Finding, Severity, Snapshot};

const UNWATCHED_STATUS: u8 = 1;
const TRIPPED_STATUS: u8 = 3;

#[derive(Default)]
pub struct Gate {
    threshold: Option<Severity>,
    /// The worst finding that reached the threshold.
    tripped_by: Option<Finding>,
    saw_a_process: bool,
    /// Each rule that could not run, with the table that it lacked.
    skipped: BTreeMap<&'static str, &'static str>,
}

impl Gate {
    pub fn new(threshold: Option<Severity>) -> Self {
        Self { threshold, ..Self::default() }
    }

    pub fn is_armed(&self) -> bool {
        self.threshold.is_some()
    }

    pub fn observe(&mut self, snapshot: &Snapshot) {
        let Some(threshold) = self.threshold else { return };
        let reached =
            snapshot.findings.iter().filter(|it| it.severity >= threshold && !it.expected);
        let worst = reached.chain(&self.tripped_by).max_by_key(|finding| finding.severity);
        self.tripped_by = worst.cloned();
        self.saw_a_process |= !snapshot.processes.is_empty();
        self.skipped.extend(findings::skipped(snapshot));
    }

    /// Says why, unless it is 0. A command's own failure comes before the gate's.
    pub fn exit_status(&self, ending: &Ending) -> u8 {
        if !self.skipped.is_empty() {
            let rules = self.skipped.iter().map(|(rule, table)| format!("{rule} (needs {table})"));
            say(&format!(
                "--fail-on skipped these rules for want of a probe: {}",
                rules.collect::<Vec<_>>().join(", ")
            ));
        }
        let failure = self.failure(ending.unwatched.as_ref());
        let own = failure.map_or(0, |(status, why)| {
            say(&format!("--fail-on {why}"));
            status
        });
        if ending.status == 0 { own } else { ending.status }
    }

    fn failure(&self, unwatched: Option<&Unwatched>) -> Option<(u8, String)> {
        self.threshold?;
        if let Some(Finding { id, severity, pid, .. }) = &self.tripped_by {
            return Some((TRIPPED_STATUS, format!("tripped by {id} ({severity}, pid {pid})")));
        }
        let why = match unwatched {
            // The ending has named them.
            Some(Unwatched::Outlived(_)) => "the target's work went on unmeasured".into(),
            Some(why) => why.to_string(),
            None if !self.saw_a_process => "no process matched the target".into(),
            None => return None,
        };
        Some((UNWATCHED_STATUS, format!("cannot pass: {why}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::snapshot::Process;

    /// The status after a whole run, one cut short, and one whose command failed.
    fn statuses(threshold: Option<Severity>, snapshot: &Snapshot) -> [u8; 3] {
        let mut gate = Gate::new(threshold);
        gate.observe(snapshot);
        gate.observe(&Snapshot::default());
        let whole = Ending::default;
        let cut_short = Ending { unwatched: Some(Unwatched::CutShort), ..whole() };
        [whole(), cut_short, Ending { status: 7, ..whole() }].map(|it| gate.exit_status(&it))
    }

    #[test]
    fn a_failed_command_comes_first_then_a_finding_then_unwatched_work() {
        let warned = Snapshot {
            findings: vec![Finding { severity: Severity::Warn, ..Finding::default() }],
            processes: vec![Process::default()],
            ..Snapshot::default()
        };
        assert_eq!(statuses(Some(Severity::Info), &warned), [3, 3, 7]);
        assert_eq!(statuses(Some(Severity::Warn), &warned), [3, 3, 7]);
        assert_eq!(statuses(Some(Severity::Critical), &warned), [0, 1, 7]);
        assert_eq!(statuses(None, &warned), [0, 0, 7]);
    }

    #[test]
    fn a_run_that_saw_no_process_does_not_pass() {
        assert_eq!(statuses(Some(Severity::Critical), &Snapshot::default()), [1, 1, 7]);
        assert_eq!(statuses(None, &Snapshot::default()), [0, 0, 7]);
    }
}
