//! Judges each service over the time in which it was active. A sum of intervals no longer shows
//! that time, so the judge sees each interval too.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::rule::Rule;
use super::setup::RING_UNUSED;
use super::subject::Period;
use super::{MOOT_IF_UNUSED, RULES};
use crate::measures::{Service, services};
use crate::snapshot::{Finding, Nanos, Process, Snapshot};

/// Past this many, the episodes that raise nothing go, and then those that ended longest ago.
const MOST_EPISODES: usize = 4096;
/// Past this many, the processes that add least to an episode are only kept as a sum.
const MOST_PROCESSES: usize = 64;
/// The default interval. A brief process is not judged more strictly than it would be in that.
const SHORTEST_LIFE: Nanos = Nanos(1_000_000_000);

#[derive(Clone, Debug, Default)]
pub struct Judge {
    /// By service, and index in `RULES`.
    episodes: BTreeMap<(u32, usize), Episode>,
    /// By service. A ring that is closed shows in one interval only.
    rings: FxHashMap<u32, RingUse>,
    intervals: u64,
    /// What the first interval came with. The result of `stat` was judged before it was summed.
    inherited: Vec<Finding>,
}

/// The sum of the intervals in which one service reached one rule's least rate.
#[derive(Clone, Debug, Default)]
struct Episode {
    seconds: Nanos,
    last_interval: u64,
    unused_rings: u64,
    processes: BTreeMap<(u32, u64), Process>,
    others: Option<Process>,
}

#[derive(Clone, Copy, Debug, Default)]
struct RingUse {
    made: u64,
    newest: u32,
    is_used: bool,
}

impl Judge {
    /// Takes in the next interval.
    pub fn add(&mut self, interval: &Snapshot) {
        self.intervals += 1;
        self.inherited = if self.intervals == 1 { interval.findings.clone() } else { Vec::new() };
        let rules = RULES.iter().enumerate();
        let rules: Vec<_> = rules
            .filter(|(_, rule)| rule.is_about_a_rate() && rule.lacks(interval).is_none())
            .collect();
        for service in services(interval) {
            let unused_rings = self.note_rings(&service, interval);
            for &(index, rule) in &rules {
                let key = (service.id(), index);
                let affected = rule.affected(service.processes.iter().copied());
                if let Some(seconds) = active_time(rule, &affected, interval) {
                    let episode = self.episodes.entry(key).or_default();
                    episode.extend(rule, &affected, seconds);
                    (episode.last_interval, episode.unused_rings) = (self.intervals, unused_rings);
                } else if let Some(episode) = self.episodes.get_mut(&key) {
                    episode.unused_rings = episode.unused_rings.min(unused_rings);
                }
            }
        }
        if self.episodes.len() > MOST_EPISODES {
            self.forget_episodes(interval);
        }
    }

    /// The findings of `total`, the sum of the intervals added. The most severe come first.
    pub fn findings(&self, total: &Snapshot) -> Vec<Finding> {
        let services = services(total);
        let mut findings = Vec::new();
        let was_shortened = |found: &&Finding| found.evidence.contains_key("active_seconds");
        findings.extend(self.inherited.iter().filter(was_shortened).cloned());
        findings
            .extend(self.episodes.iter().filter_map(|(&key, episode)| episode.judge(key, total)));
        for rule in RULES.iter().filter(|rule| !rule.is_about_a_rate() && rule.can_judge_sum(total))
        {
            findings.extend(services.iter().filter_map(|service| {
                let period = Period::of(total, service.id(), total.seconds);
                rule.apply(period, &rule.affected(service.processes.iter().copied()), None)
            }));
        }
        if findings.is_empty() {
            return findings;
        }
        // A process that ran `exec` may have changed service since an episode began.
        let heads: FxHashMap<_, _> = (services.iter())
            .flat_map(|service| service.processes.iter().map(|process| (process.pid, service.id())))
            .collect();
        let has_folded = total.processes.iter().any(|process| process.folded > 0);
        findings.retain_mut(|found| {
            heads.get(&found.pid).map(|&head| found.service = head).is_some() || has_folded
        });
        let unused = findings.iter().filter(|found| found.id == RING_UNUSED.id);
        let unused = Vec::from_iter(unused.map(|found| found.service));
        findings.retain(|found| {
            !unused.contains(&found.service) || MOOT_IF_UNUSED.iter().all(|it| found.id != it.id)
        });
        let place = |found: &Finding| RULES.iter().position(|rule| found.id == rule.id);
        findings.sort_by_key(|found| (found.service, place(found), Reverse(found.severity)));
        findings.dedup_by(|a, b| a.service == b.service && a.id == b.id);
        findings.sort_by_key(|found| Reverse(found.severity));
        findings
    }

    /// Starts a new period. Which services have unused rings is still known.
    pub fn restart(&mut self) {
        *self = Self { rings: std::mem::take(&mut self.rings), ..Self::default() };
    }

    /// The findings of one interval as a period of its own.
    pub fn alone(&mut self, interval: &Snapshot) -> Vec<Finding> {
        self.restart();
        self.add(interval);
        self.findings(interval)
    }

    /// How many rings the service has had, or zero if any carried a request.
    fn note_rings(&mut self, service: &Service, interval: &Snapshot) -> u64 {
        let mut rings = self.rings.remove(&service.id()).unwrap_or_default();
        let known = rings.newest;
        for process in &service.processes {
            rings.is_used |= !process.requests.is_empty() || !process.completions.is_empty();
            for ring in process.rings.iter().filter(|ring| ring.id > known) {
                rings.made += 1;
                rings.is_used |= interval.estimated.contains_key("rings.requests");
                rings.newest = rings.newest.max(ring.id);
            }
        }
        if rings.made > 0 && service.processes.iter().any(|process| !process.exited) {
            self.rings.insert(service.id(), rings);
        }
        if rings.is_used { 0 } else { rings.made }
    }

    fn forget_episodes(&mut self, interval: &Snapshot) {
        let mut episodes = Vec::from_iter(std::mem::take(&mut self.episodes));
        episodes.sort_by_cached_key(|(key, episode)| {
            Reverse((episode.judge(*key, interval).is_some(), episode.last_interval))
        });
        self.episodes = episodes.into_iter().take(MOST_EPISODES * 3 / 4).collect();
    }
}

/// The part of an interval that counts for a rule, if the service reached the rule's rate in it.
fn active_time(rule: &Rule, affected: &[&Process], interval: &Snapshot) -> Option<Nanos> {
    let counted = if rule.adds_up { affected } else { affected.get(..1)? };
    let filled: f64 = counted.iter().map(|process| rule.weight(process)).sum();
    let mut seconds = interval.seconds;
    if affected.iter().all(|process| process.exited) && interval.has("switches.seconds") {
        let lives: Nanos = affected.iter().map(|process| thread_time(process)).sum();
        seconds = seconds.min(lives.max(SHORTEST_LIFE));
    }
    (filled > 0.0 && filled >= seconds.seconds()).then_some(seconds)
}

/// The lives of its threads added up, which the process's own cannot exceed.
fn thread_time(process: &Process) -> Nanos {
    let off_cpu = process.switches.iter().map(|row| row.seconds);
    process.cpu.iter().map(|row| row.seconds).chain(off_cpu).sum()
}

impl Episode {
    fn extend(&mut self, rule: &Rule, affected: &[&Process], seconds: Nanos) {
        self.seconds = self.seconds + seconds;
        for &process in affected {
            (self.processes.entry(process.identity()))
                .and_modify(|sum| sum.merge(process))
                .or_insert_with(|| process.clone());
            if self.processes.len() > MOST_PROCESSES {
                self.fold_least_affected(rule);
            }
        }
    }

    fn fold_least_affected(&mut self, rule: &Rule) {
        let ranked = rule.affected(self.processes.values());
        let least =
            Vec::from_iter(ranked.iter().skip(MOST_PROCESSES / 2).map(|one| one.identity()));
        let others = self.others.get_or_insert_default();
        for mut process in least.iter().filter_map(|identity| self.processes.remove(identity)) {
            // These two have a row for each thread or ring, so their sum would grow for ever.
            process.clear("threads");
            process.clear("rings");
            others.ledger.merge(&process);
        }
    }

    fn judge(&self, (service, index): (u32, usize), total: &Snapshot) -> Option<Finding> {
        let rule = &RULES[index];
        let period =
            Period { unused_rings: self.unused_rings, ..Period::of(total, service, self.seconds) };
        rule.apply(period, &rule.affected(self.processes.values()), self.others.as_ref())
    }
}
