//! Adds one pool's thread records up into `sleeps`. The scheduler's own counters give the time
//! asleep, and the probes only its split, so a budget's windows leave the total exact.

use crate::collector::skeleton::types::thread_record;
use crate::measures::divide;
use crate::measures::pools::takes_part;
use crate::snapshot::{Nanos, Sleep, Sleeps, Text};

/// A thread that wakes less often, and runs less, only keeps house.
const FEWEST_WAKEUPS_PER_SECOND: f64 = 15.0;
const LEAST_CPU_SHARE: f64 = 0.01;

/// Samples of each kind of sleep that the probes tell apart.
type Split = [u64; Sleep::Unseen as usize];

#[derive(Default)]
pub struct PoolSleeps {
    /// The CPU time, the time asleep and its samples, of each thread that was at work.
    threads: Vec<(u64, u64, [u32; Sleep::Unseen as usize])>,
    /// From the latest interval in which the probes saw any.
    known: Split,
}

impl PoolSleeps {
    /// `since_ns` is when the thread's last record was made.
    pub fn note(&mut self, record: &thread_record, since_ns: u64) {
        let (usage, lived) = (record.usage, record.left_ns.saturating_sub(since_ns));
        let wakeups = usage.switches.saturating_sub(usage.preemptions);
        let samples: u64 = record.slept.iter().map(|&ticks| u64::from(ticks)).sum();
        let is_working = (wakeups > 1
            && wakeups as f64 >= FEWEST_WAKEUPS_PER_SECOND * Nanos(lived).seconds())
            || usage.cpu_ns as f64 >= LEAST_CPU_SHARE * lived as f64
            || u64::from(record.slept[Sleep::Disk as usize]) > samples / 2;
        if is_working {
            let asleep = lived.saturating_sub(usage.cpu_ns + usage.runqueue_ns);
            self.threads.push((usage.cpu_ns, asleep, record.slept));
        }
    }

    pub fn close(&mut self, pool: &Text) -> Vec<Sleeps> {
        let (threads, mut asleep, mut seen) =
            (std::mem::take(&mut self.threads), 0, Split::default());
        let most = threads.iter().map(|thread| thread.0).max().unwrap_or(0);
        for (_, time, samples) in
            threads.into_iter().filter(|it| takes_part(Nanos(it.0), Nanos(most)))
        {
            asleep += time;
            seen.iter_mut().zip(samples).for_each(|(sum, it)| *sum += u64::from(it));
        }
        if seen != Split::default() {
            self.known = seen;
        }
        let unseen = u64::from(self.known == Split::default());
        let parts = divide(asleep, self.known.into_iter().chain([unseen]));
        let rows = Sleep::ALL.iter().zip(parts).filter(|(_, part)| *part > 0);
        rows.map(|(&kind, part)| Sleeps { pool: pool.clone(), kind, seconds: Nanos(part) })
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One second of a thread's life.
    fn split(
        pool: &mut PoolSleeps,
        cpu_ms: u64,
        wakeups: u64,
        slept: [u32; 6],
    ) -> Vec<(Sleep, u64)> {
        let mut record = thread_record { left_ns: 1_000_000_000, slept, ..Default::default() };
        (record.usage.cpu_ns, record.usage.switches) = (cpu_ms * 1_000_000, wakeups);
        pool.note(&record, 0);
        pool.close(&"a".into()).iter().map(|row| (row.kind, row.seconds.0 / 1_000_000)).collect()
    }

    #[test]
    fn the_latest_window_splits_the_exact_time_and_a_housekeeper_is_left_out() {
        let pool = &mut PoolSleeps::default();
        assert_eq!(split(pool, 200, 500, [0; 6]), [(Sleep::Unseen, 800)]);
        let seen = [1, 0, 3, 0, 0, 0];
        assert_eq!(split(pool, 200, 500, seen), [(Sleep::Events, 200), (Sleep::Disk, 600)]);
        assert_eq!(split(pool, 600, 500, [0; 6]), [(Sleep::Events, 100), (Sleep::Disk, 300)]);
        assert_eq!(split(pool, 1, 5, [0, 0, 0, 7000, 0, 0]), []);
    }
}
