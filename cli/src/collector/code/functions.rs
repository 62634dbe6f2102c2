//! Adds samples up into the rows of `functions`.

use std::time::Instant;

use rustc_hash::FxHashMap;

use super::caller::Caller;
use crate::collector::sampler::PERIOD;
use crate::snapshot::{Activity, Functions, Nanos, Table};

/// In one process's interval. The smallest of any more are added up as `[other]`.
const MOST_ROWS: usize = 512;
/// While an interval is open, over all processes.
const MOST_OPEN_ROWS: usize = 1 << 16;
/// On the whole host. Past it only some samples are unwound, which bounds the collector's work.
const SAMPLES_PER_SECOND: f64 = 2000.0;

#[derive(Default)]
pub struct Tally {
    /// The samples, and how many they stand for.
    open: FxHashMap<(u32, Activity, Caller), (u64, u64)>,
    /// How many have come at the present stride, and since when.
    received: Option<(u64, Instant)>,
}

fn other() -> Caller {
    Caller { name: "[other]".into(), callee: Default::default() }
}

impl Tally {
    pub fn add(&mut self, process: u32, activity: Activity, caller: Caller, weight: u64) {
        let mut key = (process, activity, caller);
        if self.open.len() >= MOST_OPEN_ROWS && !self.open.contains_key(&key) {
            key.2 = other();
        }
        let (samples, weights) = self.open.entry(key).or_default();
        (*samples, *weights) = (*samples + 1, *weights + weight);
        self.received.iter_mut().for_each(|received| received.0 += 1);
    }

    /// One sample in how many to unwind from now on. None while it is too soon to tell.
    pub fn stride(&mut self, present: u32) -> Option<u32> {
        let (received, since) = *self.received.get_or_insert((0, Instant::now()));
        let seconds = since.elapsed().as_secs_f64();
        (received as f64 > SAMPLES_PER_SECOND / 4.0 || seconds > 0.5).then(|| {
            self.received = Some((0, Instant::now()));
            ((received as f64 * f64::from(present) / seconds / SAMPLES_PER_SECOND).ceil() as u32)
                .min(1024)
        })
    }

    /// Each process's table, by its serial number.
    pub fn close(&mut self) -> impl Iterator<Item = (u32, Table<Functions>)> + use<> {
        let mut tables = FxHashMap::<u32, Vec<Functions>>::default();
        for ((process, activity, caller), (samples, weight)) in std::mem::take(&mut self.open) {
            let Caller { name, callee } = caller;
            let seconds = Nanos(weight * PERIOD.as_nanos() as u64);
            let row = Functions { name, callee, activity, seconds, samples };
            tables.entry(process).or_default().push(row);
        }
        tables.into_iter().map(|(process, mut rows)| {
            rows.sort_unstable_by_key(|row| std::cmp::Reverse(row.seconds));
            for row in rows.iter_mut().skip(MOST_ROWS) {
                Caller { name: row.name, callee: row.callee } = other();
            }
            (process, rows.into())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_largest_rows_stay_and_no_time_is_lost() {
        let mut tally = Tally::default();
        for weight in 1..=1000 {
            let caller = Caller { name: format!("f{weight}").into(), ..other() };
            tally.add(7, Activity::User, caller, weight);
        }
        let (process, table) = tally.close().next().unwrap();
        assert_eq!((process, table.len()), (7, MOST_ROWS + 1));
        assert!(table.iter().any(|row| &*row.name == "f1000"));
        let seconds: Nanos = table.iter().map(|row| row.seconds).sum();
        assert_eq!(seconds.0, 500_500 * PERIOD.as_nanos() as u64);
        assert_eq!(tally.close().count(), 0);
    }
}
