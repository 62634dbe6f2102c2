//! The data behind one frame, at the scale that the user chose.

use std::borrow::Cow;
use std::cmp::Reverse;

use super::history::{History, find};
use super::subject::{Fold, Subject};
use super::theme::Theme;
use crate::measures::{Figures, Service, sum_of, total};
use crate::render::grid::{Period, Scale};
use crate::snapshot::{Finding, Model, Process, Snapshot};

pub struct Scene<'a> {
    pub history: &'a History,
    pub period: Period<'a>,
    pub theme: Theme,
    pub width: usize,
    /// The most severe first, each with the nanoseconds since it was last raised.
    pub findings: Vec<(Cow<'a, Finding>, u64)>,
}

/// A subject as one frame shows it.
pub struct Shown<'a> {
    pub subject: Subject,
    /// Its processes over all intervals, the head first.
    pub known: Service<'a>,
    /// Its tables for the period. They are empty if it did nothing.
    pub process: Cow<'a, Process>,
    pub figures: Figures,
    /// Over all intervals: an idle second does not change it.
    pub model: Model,
    /// Its processes that live, or that exited within the period.
    pub size: u64,
}

impl<'a> Shown<'a> {
    pub fn head(&self) -> &'a Process {
        self.known.processes[0]
    }

    /// A cgroup goes by the last part of its path.
    pub fn name(&self) -> &'a str {
        match self.subject {
            Subject::Cgroup(_) => {
                self.head().cgroup.rsplit('/').next().filter(|it| !it.is_empty()).unwrap_or("/")
            }
            _ => &self.head().comm,
        }
    }

    pub fn has_exited(&self) -> bool {
        self.known.processes.iter().all(|process| process.exited)
    }

    /// Whether it stands for more than the process that names it.
    pub fn is_total(&self) -> bool {
        self.size > 1 || matches!(self.subject, Subject::Cgroup(_))
    }
}

impl<'a> Scene<'a> {
    pub fn new(history: &'a History, scale: Scale, theme: Theme, width: usize) -> Self {
        let (snapshot, mut findings): (&Snapshot, Vec<_>) = match scale {
            Scale::Rates => {
                let recent = history.recent_findings();
                (&history.latest, recent.map(|(found, age)| (Cow::Borrowed(found), age)).collect())
            }
            Scale::Totals => {
                let overall = history.overall_findings().into_iter();
                (&history.totals, overall.map(|found| (Cow::Owned(found), 0)).collect())
            }
        };
        findings.sort_by_key(|(finding, age)| (Reverse(finding.severity), *age));
        Self {
            history,
            period: Period { snapshot, scale, per: &history.per },
            theme,
            width,
            findings,
        }
    }

    pub fn show(&self, subject: Subject) -> Option<Shown<'a>> {
        subject.processes(&self.history.totals).map(|known| self.add_up(subject, known))
    }

    /// The living, and those that exited within the period.
    pub fn everyone(&self, fold: Fold) -> impl Iterator<Item = Shown<'a>> {
        let subjects = fold.subjects(&self.history.totals).into_iter();
        subjects
            .filter(|(_, known)| known.iter().any(|process| self.is_present(process)))
            .map(|(subject, known)| self.add_up(subject, known))
    }

    pub fn processes_of(&self, total: &Shown<'a>) -> Vec<Shown<'a>> {
        let present = total.known.processes.iter().filter(|process| self.is_present(process));
        present.map(|&one| self.add_up(Subject::Process(one.identity()), vec![one])).collect()
    }

    pub fn findings_of(&self, shown: &Shown) -> impl Iterator<Item = &(Cow<'a, Finding>, u64)> {
        self.findings.iter().filter(|(finding, _)| {
            let mut pids = shown.known.processes.iter().map(|process| process.pid);
            pids.any(|pid| finding.pid == pid || finding.service == pid)
        })
    }

    fn is_present(&self, known: &Process) -> bool {
        !known.exited || find(self.period.snapshot, known.identity()).is_some()
    }

    fn add_up(&self, subject: Subject, processes: Vec<&'a Process>) -> Shown<'a> {
        let active = processes.iter().filter_map(|one| find(self.period.snapshot, one.identity()));
        let process = sum_of(&Vec::from_iter(active));
        let present = processes.iter().filter(|process| self.is_present(process));
        Shown {
            subject,
            figures: self.period.figures(&process),
            model: processes.iter().map(|one| one.model).fold(Model::Other, Model::and),
            size: total(present.map(|process| process.folded.max(1))),
            known: Service { processes },
            process,
        }
    }
}
