//! A service's pools over a run. Only within one interval can it be told which threads lived at
//! once, which of them was the busiest, and which merely watched over the others.

use std::collections::BTreeMap;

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
        pools.into_iter().for_each(|pool| self.pools.add(pool));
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
