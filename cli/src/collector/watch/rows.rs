//! What the looks and the sampled replies told of one process in an interval, and its rows.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::place::{Place, Sites};
use super::split::Piece;
use super::stalls::Stall;
use super::starvation::Port;
use crate::measures::{slow, total};
use crate::snapshot::*;

/// A band of time is this many of a histogram's buckets: half an octave.
const BUCKETS_IN_A_BAND: usize = 4;
/// Faster replies get no place, which keeps recordings small.
const PLACED_SHARE: f64 = 0.1;
const PLACES_OF_A_CAUSE: usize = 4;
const MOST_STALL_ROWS: usize = 32;

#[derive(Default)]
pub struct Gathered {
    /// By band, cause and place: the replies whose main cause it was, and the time of all.
    slow: BTreeMap<(u32, Holdup, Place), (u64, u64)>,
    pub stalls: Vec<Stall>,
    /// By request.
    pub held: FxHashMap<u64, (Text, Path, Nanos)>,
    pub ports: FxHashMap<u32, Port>,
}

impl Gathered {
    pub fn add_reply(&mut self, pieces: Vec<Piece>, weight: u64) {
        let bucket = Histogram::bucket_of(Nanos(total(pieces.iter().map(|piece| piece.ns))));
        let start = Histogram::bucket_start(bucket - bucket % BUCKETS_IN_A_BAND);
        let band = u32::try_from(start.0 / 1000).unwrap_or(u32::MAX);
        let main = (0..pieces.len()).max_by_key(|&index| pieces[index].ns);
        for (index, Piece { cause, place, ns }) in pieces.into_iter().enumerate() {
            let (replies, time) = self.slow.entry((band, cause, place)).or_default();
            *replies += weight * u64::from(main == Some(index));
            *time = time.saturating_add(ns.saturating_mul(weight));
        }
    }

    /// With `has_gaps`, the hot probes were off for some of the interval.
    pub fn fill(self, process: &mut Process, sites: &Sites, has_gaps: bool) {
        let timed = total(process.replies.iter().map(|row| row.time.count()));
        process.slow = self.slow_rows(sites, timed);
        process.starved = self.ports.iter().filter_map(|(&at, port)| port.starved(at)).collect();
        for Stall { call, ns, cause, places } in self.stalls {
            let mut times = BTreeMap::<Text, u64>::new();
            for (place, ns) in places {
                *times.entry(place.text(sites)).or_default() += ns;
            }
            let has_room = process.stalls.len() < MOST_STALL_ROWS;
            let named = times.into_iter().filter(|(place, _)| has_room && !place.is_empty());
            let place = named.max_by_key(|&(_, ns)| ns).unwrap_or_default().0;
            let seconds = Nanos(ns);
            let longest_seconds = seconds;
            process.stalls.add(Stalls { call, cause, place, count: 1, seconds, longest_seconds });
            if has_gaps {
                let mut stalls = Histogram::default();
                stalls.record(seconds, 1);
                process.waits.add(Waits { call, stalls, ..Waits::default() });
            }
        }
        let mut pending = BTreeMap::<(Text, Path), (u64, Nanos)>::new();
        for (op, path, age) in self.held.into_values().filter(|_| has_gaps) {
            let (count, oldest) = pending.entry((op, path)).or_default();
            (*count, *oldest) = (*count + 1, age.max(*oldest));
        }
        for ((op, path), (count, oldest_seconds)) in pending {
            process.pending.add(Pending { op, path, count, oldest_seconds });
        }
    }

    /// Scaled to `timed` replies, so that intervals weigh by their replies and not by their windows.
    fn slow_rows(&self, sites: &Sites, timed: u64) -> Table<Slow> {
        let sampled = total(self.slow.values().map(|&(replies, _)| replies));
        let factor = if timed == 0 { 1.0 } else { timed as f64 / sampled.max(1) as f64 };
        let rows = Table::from_iter(self.slow.iter().map(|(key, &(replies, ns))| {
            let (band, cause, place) = (key.0, key.1, key.2.text(sites));
            Slow { band, cause, place, replies, all_seconds: Nanos(ns), seconds: Nanos(0) }
        }));
        let mut rows = rows.to_vec();
        rows.sort_by_key(|row| (row.band, row.cause, Reverse(row.all_seconds)));
        let is_placed = slow::part_in_slowest(&rows, PLACED_SHARE);
        let part = slow::part_in_slowest(&rows, slow::SLOWEST);
        for alike in rows.chunk_by_mut(|a, b| (a.band, a.cause) == (b.band, b.cause)) {
            let placed = if is_placed(alike[0].band) > 0.0 { PLACES_OF_A_CAUSE } else { 0 };
            alike.iter_mut().skip(placed).for_each(|row| row.place = Text::default());
        }
        for row in &mut rows {
            row.seconds = Nanos((row.all_seconds.0 as f64 * part(row.band)) as u64);
        }
        Table::from(rows).iter().map(|row| row.scaled(factor)).collect()
    }
}
