//! A service is a target with its descendants, or a cgroup, added up. On a whole host it is a
//! process and its descendants of the same name.

use std::borrow::Cow;
use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::snapshot::{Model, Nanos, Pools, Process, Snapshot, Text};

#[derive(Clone)]
pub struct Service<'a> {
    /// Never empty. The process that heads it comes first, if it is there; the others by age.
    pub processes: Vec<&'a Process>,
}

impl<'a> Service<'a> {
    /// The PID that heads it, which may have exited long ago.
    pub fn id(&self) -> u32 {
        let first = self.processes[0];
        if first.service == 0 { first.pid } else { first.service }
    }

    /// A row of folded processes counts as all of them.
    pub fn size(&self) -> u64 {
        super::total(self.processes.iter().map(|process| process.folded.max(1)))
    }

    pub fn total(&self) -> Cow<'a, Process> {
        sum_of(&self.processes)
    }
}

/// The services of a Snapshot, in order of their heads' PIDs.
pub fn services(snapshot: &Snapshot) -> Vec<Service<'_>> {
    // A recording from before services were noted gets the rule for a whole host.
    let mut tracker = ServiceTracker::new(Grouping::ByName);
    let unnoted = snapshot.processes.iter().any(|process| process.service == 0);
    let heads = if unnoted { tracker.heads(&snapshot.processes) } else { Vec::new() };
    services_by(snapshot, |index, process| match process.service {
        0 => heads[index],
        noted => noted,
    })
}

/// The services that hold `targets`, each with those that descend from it, the eldest first.
/// Targets of one family, as `pidof` lists a master and its workers, give one entry.
pub fn families<'a>(targets: &[u32], snapshot: &'a Snapshot) -> Vec<Vec<Service<'a>>> {
    let all = services(snapshot);
    let places = all.iter().enumerate();
    let owners: FxHashMap<u32, usize> =
        places.flat_map(|(at, it)| it.processes.iter().map(move |one| (one.pid, at))).collect();
    let parent = |&at: &usize| owners.get(&all[at].processes[0].ppid).copied();
    let root = |at| std::iter::successors(Some(at), parent).take(all.len()).last().unwrap_or(at);
    let roots = Vec::from_iter((0..all.len()).map(root));
    let mut seen = FxHashSet::default();
    let heads = targets.iter().filter_map(|pid| Some(roots[*owners.get(pid)?]));
    let family = |head: usize| {
        let others = (0..all.len()).filter(|&at| at != head && roots[at] == head);
        [head].into_iter().chain(others).map(|at| all[at].clone()).collect()
    };
    heads.filter(|&head| seen.insert(head)).map(family).collect()
}

/// Any other way to fold the processes, such as by cgroup. `key` is given each one's index too.
pub fn services_by<'a, K: Ord>(
    snapshot: &'a Snapshot,
    key: impl Fn(usize, &'a Process) -> K,
) -> Vec<Service<'a>> {
    let mut groups = BTreeMap::<K, Vec<&Process>>::new();
    for (index, process) in snapshot.processes.iter().enumerate() {
        groups.entry(key(index, process)).or_default().push(process);
    }
    let service = |mut processes: Vec<&'a Process>| {
        processes.sort_by_key(|process| (process.pid != process.service, process.started_ns));
        Service { processes }
    };
    groups.into_values().map(service).collect()
}

/// The sum, under the first one's name and PID.
///
/// Counters add up. Peaks do so only among the living: those that have exited may never have met.
pub fn sum_of<'a>(processes: &[&'a Process]) -> Cow<'a, Process> {
    let first = match processes {
        [] => return Cow::default(),
        [only] => return Cow::Borrowed(*only),
        [first, ..] => *first,
    };
    let mut total = Process {
        model: processes.iter().map(|process| process.model).fold(Model::Other, Model::and),
        exited: processes.iter().all(|process| process.exited),
        comm: first.comm.clone(),
        cgroup: first.cgroup.clone(),
        ledger: Default::default(),
        ..*first
    };
    let (exited, living): (Vec<&Process>, Vec<_>) = processes.iter().partition(|one| one.exited);
    living.iter().for_each(|process| total.ledger.merge_concurrent(process));
    exited.iter().for_each(|process| total.ledger.merge(process));
    // A saturated thread is one thread, so this column does not add up across processes.
    let mut pools = total
        .pools
        .iter()
        .map(|pool| Pools { busiest_seconds: Nanos(0), ..pool.clone() })
        .collect::<Vec<_>>();
    for pool in processes.iter().flat_map(|process| process.pools.iter()) {
        if let Ok(at) = pools.binary_search_by_key(&&pool.name, |sum| &sum.name) {
            pools[at].busiest_seconds = pools[at].busiest_seconds.max(pool.busiest_seconds);
        }
    }
    total.pools = pools.into();
    Cow::Owned(total)
}

/// Which processes head a service.
#[derive(Clone, Debug)]
pub enum Grouping {
    /// Each of these that descends from no other, since `pidof` lists a master and its workers.
    /// With only one such, everything measured belongs to it, whoever adopted it.
    ByTarget(Vec<u32>),
    /// The oldest process first seen, as in a cgroup.
    Together,
    /// Any whose parent is not measured.
    ByAncestor,
    /// Any whose parent has another name.
    ByName,
}

/// Notes each process's service. It remembers, since a process outlives its parent.
pub struct ServiceTracker {
    grouping: Grouping,
    /// By PID: when it started, its name and its service.
    known: FxHashMap<u32, (u64, Text, u32)>,
}

impl ServiceTracker {
    pub fn new(grouping: Grouping) -> Self {
        Self { grouping, known: FxHashMap::default() }
    }

    pub fn note(&mut self, snapshot: &mut Snapshot) {
        let heads = self.heads(&snapshot.processes);
        for (process, head) in snapshot.processes.iter_mut().zip(heads) {
            process.service = head;
        }
        let living = snapshot.processes.iter().filter(|process| !process.exited);
        let living: FxHashMap<_, _> = living.map(Process::identity).collect();
        self.known.retain(|pid, known| living.get(pid) == Some(&known.0));
    }

    fn heads(&mut self, processes: &[Process]) -> Vec<u32> {
        let mut parents_first: Vec<_> = processes.iter().enumerate().collect();
        parents_first.sort_by_key(|(_, process)| process.started_ns);
        if let (Grouping::Together, Some((_, oldest))) = (&self.grouping, parents_first.first()) {
            self.grouping = Grouping::ByTarget(vec![oldest.pid]);
        }
        let mut heads = vec![0; processes.len()];
        for (index, process) in parents_first {
            heads[index] = self.head_of(process);
            self.known
                .insert(process.pid, (process.started_ns, process.comm.clone(), heads[index]));
        }
        if let Grouping::ByTarget(targets) = &mut self.grouping {
            targets.retain(|pid| self.known.get(pid).is_none_or(|known| known.2 == *pid));
        }
        heads
    }

    fn head_of(&self, process: &Process) -> u32 {
        let by_name = matches!(self.grouping, Grouping::ByName);
        let kin = |known: &&(u64, Text, u32)| !by_name || known.1 == process.comm;
        let earlier = self.known.get(&process.pid).filter(|known| known.0 == process.started_ns);
        match &self.grouping {
            Grouping::ByTarget(only) if only.len() == 1 => only[0],
            _ => (earlier.filter(kin).or(self.known.get(&process.ppid).filter(kin)))
                .map_or(process.pid, |known| known.2),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::snapshot::{Cpu, Pending};

    fn process(pid: u32, ppid: u32, comm: &str) -> Process {
        let started_ns = pid.into();
        let mut process =
            Process { pid, ppid, started_ns, comm: comm.into(), ..Process::default() };
        process.cpu.add(Cpu { seconds: Nanos(10), threads: 2, ..Cpu::default() });
        process.pending.add(Pending { oldest_seconds: Nanos(pid.into()), ..Pending::default() });
        process
    }

    fn noted(tracker: &mut ServiceTracker, processes: &[(u32, u32, &str)]) -> Vec<u32> {
        let processes = processes.iter().map(|&(pid, ppid, comm)| process(pid, ppid, comm));
        let mut snapshot = Snapshot { processes: processes.collect(), ..Snapshot::default() };
        tracker.note(&mut snapshot);
        snapshot.processes.iter().map(|process| process.service).collect()
    }

    #[test]
    fn on_a_host_a_service_ends_where_the_name_changes() {
        let mut tracker = ServiceTracker::new(Grouping::ByName);
        let host = [(1, 0, "sh"), (2, 1, "postgres"), (3, 2, "postgres"), (4, 1, "sh")];
        assert_eq!(noted(&mut tracker, &host), [1, 2, 2, 1]);
        assert_eq!(
            noted(&mut tracker, &[(1, 0, "sh"), (3, 1, "postgres"), (4, 1, "fio")]),
            [1, 2, 4]
        );
    }

    #[test]
    fn each_target_keeps_its_orphans() {
        let mut tracker = ServiceTracker::new(Grouping::ByTarget(vec![2, 4]));
        assert_eq!(noted(&mut tracker, &[(2, 1, "a"), (3, 2, "b"), (4, 1, "a")]), [2, 2, 4]);
        assert_eq!(noted(&mut tracker, &[(3, 1, "b"), (4, 1, "a"), (5, 3, "d")]), [2, 4, 2]);
    }

    #[test]
    fn what_pidof_lists_is_one_service_in_any_order_and_number() {
        for targets in [vec![3, 2], vec![2, 3], vec![4, 3, 2], vec![5, 2]] {
            let mut tracker = ServiceTracker::new(Grouping::ByTarget(targets));
            let nginx = [(2, 1, "a"), (3, 2, "a"), (4, 2, "sh"), (5, 4, "a")];
            assert_eq!(noted(&mut tracker, &nginx), [2; 4]);
            assert_eq!(noted(&mut tracker, &[(2, 1, "a"), (6, 1, "daemon")]), [2; 2]);
        }
    }

    #[test]
    fn a_recording_that_noted_a_worker_apart_still_has_one_family_for_each_master() {
        let apart = |(pid, ppid)| Process { service: pid, ..process(pid, ppid, "nginx") };
        let processes = [(2, 1), (3, 2), (4, 1), (5, 4)].map(apart).into();
        let snapshot = Snapshot { processes, ..Snapshot::default() };
        let ids = |family: &Vec<Service>| Vec::from_iter(family.iter().map(Service::id));
        let found = families(&[5, 4, 3, 2], &snapshot);
        assert_eq!(Vec::from_iter(found.iter().map(ids)), [[4, 5], [2, 3]]);
    }

    #[test]
    fn a_sum_adds_the_peaks_of_the_living_only_and_never_an_age() {
        let mut processes = Vec::from_iter((1..=5).map(|pid| process(pid, pid - 1, "postgres")));
        processes[2..].iter_mut().for_each(|process| process.exited = true);
        let snapshot = Snapshot { processes, ..Snapshot::default() };
        let [service] = &services(&snapshot)[..] else { panic!("one service") };
        let total = service.total();
        assert_eq!((service.processes.len(), total.pid, total.exited), (5, 1, false));
        assert_eq!((total.cpu[0].seconds, total.cpu[0].threads), (Nanos(50), 4));
        assert_eq!(total.pending[0].oldest_seconds, Nanos(5));
    }
}
