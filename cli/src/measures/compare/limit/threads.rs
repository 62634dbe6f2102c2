//! A service's pools over a run. Only within one interval can it be told which threads lived at
//! once, which of them was the busiest, and which merely watched over the others.

use std::cmp::Reverse;
use std::collections::binary_heap::PeekMut;
use std::collections::{BTreeMap, BinaryHeap};

use crate::measures::pools::takes_part;
use crate::snapshot::{Ledger, Nanos, Pools, Process, Row, Sleep, Table, Text};

#[derive(Clone, Default)]
pub struct Threads {
    pub pools: Table<Pools>,
    /// The mean number asleep in each interval, times the interval's weight.
    asleep: BTreeMap<(Text, Sleep), f64>,
    weight: f64,
}

impl Threads {
    /// Where only a sum is at hand.
    pub fn of_sum(total: &Ledger, length: Nanos) -> Self {
        let rows =
            total.sleeps.iter().map(|row| ((row.pool.clone(), row.kind), row.seconds.seconds()));
        Self { pools: total.pools.clone(), asleep: rows.collect(), weight: length.seconds() }
    }

    /// Adds an interval. It weighs as much as its `work`, so that a start-up or a pause hardly counts.
    pub fn add(&mut self, processes: &[&Process], length: Nanos, work: f64) {
        let (length, pools) = (
            length.seconds().max(1e-9),
            side_by_side(processes.iter().flat_map(|it| it.pools.iter())),
        );
        let busiest = |pools: &[Pools], name: &Text| {
            pools.iter().find(|pool| pool.name == *name).map_or(Nanos(0), |it| it.busiest_seconds)
        };
        for process in processes {
            for row in process.sleeps.iter() {
                if takes_part(busiest(&process.pools, &row.pool), busiest(&pools, &row.pool)) {
                    let sum = self.asleep.entry((row.pool.clone(), row.kind)).or_default();
                    *sum += (work + length) * row.seconds.seconds() / length;
                }
            }
        }
        self.weight += work + length;
        for pool in pools {
            let busiest_seconds = pool.busiest_seconds.max(busiest_relay(processes, &pool.name));
            self.pools.add(Pools { busiest_seconds, ..pool });
        }
    }

    /// Of services that ran `at_once`, or else one after another.
    pub fn of_all(services: &[&Self], at_once: bool) -> Self {
        let pools = services.iter().flat_map(|it| it.pools.iter());
        let pools = if at_once { side_by_side(pools).into() } else { pools.cloned().collect() };
        let mut all = Self { pools, weight: f64::from(u8::from(at_once)), ..Self::default() };
        for service in services {
            let factor = if at_once { 1.0 / service.weight } else { 1.0 };
            for (key, sum) in &service.asleep {
                *all.asleep.entry(key.clone()).or_default() += sum * factor;
            }
            all.weight += if at_once { 0.0 } else { service.weight };
        }
        all
    }

    /// The mean number of a pool's working threads that slept for this.
    pub fn asleep(&self, pool: &Text, kind: Sleep) -> f64 {
        self.asleep.get(&(pool.clone(), kind)).map_or(0.0, |sum| sum / self.weight.max(1e-9))
    }
}

/// Short processes that follow one another, as a client's database sessions do, work as one thread
/// would. This is the most CPU time of any such relay of those born in the interval.
fn busiest_relay(processes: &[&Process], name: &Text) -> Nanos {
    let leg = |process: &&Process| {
        let pool = process.pools.iter().find(|pool| pool.name == *name && pool.threads == 1)?;
        let sleeps = process.sleeps.iter().filter(|row| row.pool == *name).map(|row| row.seconds);
        let life: Nanos = sleeps.chain([pool.seconds, pool.runqueue_seconds]).sum();
        let end = if process.exited { process.started_ns.saturating_add(life.0) } else { u64::MAX };
        let is_new = process.cpu.iter().any(|row| row.threads_started > 0);
        is_new.then_some((process.started_ns, end, pool.seconds))
    };
    let mut legs = Vec::from_iter(processes.iter().filter_map(leg));
    legs.sort();
    // By when each is free again.
    let mut relays = BinaryHeap::<Reverse<(u64, Nanos)>>::new();
    for (start, end, seconds) in legs {
        let free = relays.peek_mut().filter(|relay| relay.0.0 <= start).map(PeekMut::pop);
        relays.push(Reverse((end, seconds + free.map_or(Nanos(0), |relay| relay.0.1))));
    }
    relays.into_iter().map(|relay| relay.0.1).max().unwrap_or_default()
}

/// Adds up by name the pools of processes that ran together.
fn side_by_side<'a>(pools: impl Iterator<Item = &'a Pools>) -> Vec<Pools> {
    let mut sums = BTreeMap::<_, Pools>::new();
    for pool in pools {
        let sum =
            sums.entry(&pool.name).or_insert(Pools { name: pool.name.clone(), ..Pools::default() });
        let busiest = std::cmp::max_by_key(&*sum, pool, |it| (it.busiest_seconds, it.allowed_cpus));
        let (busiest_seconds, allowed_cpus) = (busiest.busiest_seconds, busiest.allowed_cpus);
        sum.merge_concurrent(pool);
        (sum.busiest_seconds, sum.allowed_cpus) = (busiest_seconds, allowed_cpus);
    }
    sums.into_values().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::snapshot::Cpu;

    #[test]
    fn processes_in_a_row_count_as_one_thread_and_those_side_by_side_do_not() {
        let busiest = |starts: [u64; 3]| {
            let processes = starts.map(|started_ns| {
                let mut process = Process { started_ns, exited: true, ..Process::default() };
                let (seconds, busiest_seconds) = (Nanos(100), Nanos(100));
                process.pools.add(Pools {
                    seconds,
                    busiest_seconds,
                    threads: 1,
                    ..Pools::default()
                });
                process.cpu.add(Cpu { threads_started: 1, ..Cpu::default() });
                process
            });
            let mut threads = Threads::default();
            threads.add(&processes.each_ref(), Nanos(1000), 1.0);
            threads.pools[0].busiest_seconds.0
        };
        assert_eq!([[0, 100, 210], [0, 50, 120], [0, 10, 20]].map(busiest), [300, 200, 100]);
    }
}
