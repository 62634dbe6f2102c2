//! Reads what the counter cells gained, and frees the idle ones.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::counters::Delta;
use super::shared_memory::SharedArray;
use crate::collector::skeleton::types;

const RETIRED: u64 = 1 << 63;

/// A probe that found a cell just before it was retired still adds to it. That takes nanoseconds,
/// or a time slice where probes can be preempted.
pub const GRACE: Duration = Duration::from_millis(100);

#[derive(Default)]
struct Reading {
    values: [u64; 3],
    /// Milliseconds into the run at which the cell last changed or was retired.
    touched: u32,
}

pub struct Cells {
    table: SharedArray<types::cell>,
    in_use: SharedArray<u64>,
    readings: FxHashMap<u32, Reading>,
    epoch: Instant,
}

impl Cells {
    pub fn new(table: SharedArray<types::cell>, in_use: SharedArray<u64>) -> Self {
        Self { table, in_use, readings: FxHashMap::default(), epoch: Instant::now() }
    }

    /// Passes on every delta. A cell that gained nothing is retired, which makes the probes claim
    /// another if they need it again; a later call frees it. Returns how many are retired.
    pub fn read_deltas(&mut self, mut take: impl FnMut(Delta)) -> usize {
        let now = self.epoch.elapsed().as_millis() as u32;
        let mut retired = 0;
        for index in self.in_use.occupied().flat_map(set_bits) {
            let [head, detail, first, second, third] = self.table.slot(index) else {
                unreachable!()
            };
            let tag = head.load(Acquire);
            let values = [first, second, third].map(|value| value.load(Acquire));
            let reading = self
                .readings
                .entry(index as u32)
                .or_insert(Reading { touched: now, ..Reading::default() });
            let has_rested = now.wrapping_sub(reading.touched) >= GRACE.as_millis() as u32;
            if values != reading.values {
                let gained = std::array::from_fn(|i| values[i].wrapping_sub(reading.values[i]));
                take(Delta { tag: tag & !RETIRED, detail: detail.load(Relaxed), values: gained });
                *reading = Reading { values, touched: now };
            } else if tag & RETIRED == 0 && values != [0; 3] {
                head.store(tag | RETIRED, Release);
                reading.touched = now;
                retired += 1;
            } else if tag & RETIRED != 0 && has_rested {
                [detail, first, second, third].iter().for_each(|word| word.store(0, Relaxed));
                self.in_use.slot(index / 64)[0].fetch_and(!(1 << (index % 64)), Relaxed);
                head.store(0, Release);
                self.readings.remove(&(index as u32));
                continue;
            }
            retired += usize::from(tag & RETIRED != 0);
        }
        if self.readings.capacity() > 4 * self.readings.len().max(4096) {
            self.readings.shrink_to_fit();
        }
        retired
    }
}

/// The places in a bitmap of the bits of its word at `index`.
fn set_bits((index, word): (usize, u64)) -> impl Iterator<Item = usize> {
    let rests =
        std::iter::successors(Some(word), |rest| Some(rest & (rest - 1)).filter(|&it| it != 0));
    rests.map(move |rest| index * 64 + rest.trailing_zeros() as usize)
}
