//! Why the slowest replies were slow, from the table `slow`.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use super::total;
use crate::snapshot::{Holdup, Ledger, Nanos, Slow, Text};

/// The share of the replies that are called the slowest.
pub const SLOWEST: f64 = 0.01;
/// A place stands for its cause if it has this much of the cause's time that has any place.
const MAIN_PLACE: f64 = 0.2;
const LISTED_PLACES: usize = 5;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SlowCause {
    pub cause: Holdup,
    /// Of the time of the slowest replies.
    pub share: f64,
    /// For each of those replies, on average.
    pub seconds: Nanos,
    #[serde(rename = "where")]
    pub place: Option<Text>,
    /// The largest first.
    pub places: Vec<SlowPlace>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SlowPlace {
    #[serde(rename = "where")]
    pub place: Text,
    pub share: f64,
}

/// For each band, how much of it lies in this share of the replies, the slowest. That is at least
/// one reply.
pub fn part_in_slowest(rows: &[Slow], share: f64) -> impl Fn(u32) -> f64 + use<> {
    let mut bands = BTreeMap::<u32, f64>::new();
    rows.iter().for_each(|row| *bands.entry(row.band).or_default() += row.replies as f64);
    let mut wanted = (bands.values().sum::<f64>() * share).max(1.0);
    for replies in bands.values_mut().rev() {
        let part = if wanted > 0.0 { (wanted / *replies).min(1.0) } else { 0.0 };
        wanted -= std::mem::replace(replies, part);
    }
    move |band| bands.get(&band).copied().unwrap_or(0.0)
}

/// The largest first. Their shares add up to 1, unless no reply was sampled.
pub fn causes(ledger: &Ledger) -> Vec<SlowCause> {
    let part = part_in_slowest(&ledger.slow, SLOWEST);
    let replies: f64 = ledger.slow.iter().map(|row| row.replies as f64 * part(row.band)).sum();
    let mut times = BTreeMap::<Holdup, BTreeMap<&Text, f64>>::new();
    for row in ledger.slow.iter().filter(|row| part(row.band) > 0.0 && row.all_seconds.0 > 0) {
        let time = times.entry(row.cause).or_default().entry(&row.place).or_default();
        *time += row.all_seconds.0 as f64 * part(row.band);
    }
    let whole: f64 = times.values().flat_map(BTreeMap::values).sum();
    let mut causes = Vec::from_iter(times.into_iter().map(|(cause, times)| {
        let time: f64 = times.values().sum();
        let named = times.into_iter().filter(|(place, _)| !place.is_empty());
        let mut places = Vec::from_iter(
            named.map(|(place, time)| SlowPlace { place: place.clone(), share: time / whole }),
        );
        places.sort_by(|a, b| b.share.total_cmp(&a.share));
        let placed: f64 = places.iter().map(|place| place.share).sum();
        places.truncate(LISTED_PLACES);
        let least = MAIN_PLACE * placed.max(time / whole / 2.0);
        let place = places.first().filter(|it| it.share >= least).map(|it| it.place.clone());
        let seconds = Nanos((time / replies.max(1.0)) as u64);
        SlowCause { cause, share: time / whole, seconds, place, places }
    }));
    causes.sort_by(|a, b| b.share.total_cmp(&a.share));
    causes
}

/// The mean time of the slowest replies.
pub fn mean(causes: &[SlowCause]) -> Nanos {
    Nanos(total(causes.iter().map(|cause| cause.seconds.0)))
}

/// The cause that adds most to the slowest replies of `longer`, and how much it adds to each.
pub fn main_difference<'a>(
    longer: &'a [SlowCause],
    shorter: &[SlowCause],
) -> Option<(&'a SlowCause, Nanos)> {
    let added = |cause: &SlowCause| {
        let other = shorter.iter().find(|other| other.cause == cause.cause);
        Nanos(cause.seconds.0.saturating_sub(other.map_or(0, |other| other.seconds.0)))
    };
    longer.iter().map(|cause| (cause, added(cause))).max_by_key(|&(_, added)| added)
}

/// In words that follow "the time is spent".
pub fn phrase(cause: Holdup, place: Option<&str>) -> String {
    match (cause, place.filter(|place| !place.is_empty())) {
        (Holdup::Cpu, Some(place)) => format!("running {place}"),
        (Holdup::Cpu, None) => "running long pieces of work".into(),
        (Holdup::Queue, place) => format!("behind {}", place.unwrap_or("other requests")),
        (Holdup::Blocked, place) => format!("blocked in {}", place.unwrap_or("the kernel")),
        (Holdup::Runqueue, Some(place)) => format!("waiting for a CPU, behind {place}"),
        (Holdup::Runqueue, None) => "waiting for a CPU".into(),
        (Holdup::Throttled, place) => {
            format!("throttled by the CPU quota of {}", place.unwrap_or("its cgroup"))
        }
        (Holdup::Waiting, Some(place)) if place.starts_with("a wait") => format!("idle in {place}"),
        (Holdup::Waiting, Some(place)) => format!("idle, waiting for {place}"),
        (Holdup::Waiting, None) => "idle, waiting for work done elsewhere".into(),
        (Holdup::Network, place) => format!("held back by {}", place.unwrap_or("TCP")),
        (Holdup::Other, _) => "on a cause that this release does not know".into(),
    }
}

impl fmt::Display for SlowCause {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&phrase(self.cause, self.place.as_deref()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(band: u32, cause: Holdup, place: &str, replies: u64, each_us: u64) -> Slow {
        let all_seconds = Nanos(replies * each_us * 1000);
        Slow { band, cause, place: place.into(), replies, all_seconds, ..Slow::default() }
    }

    fn ledger(rows: Vec<Slow>) -> Ledger {
        Ledger { slow: rows.into(), ..Ledger::default() }
    }

    #[test]
    fn the_slowest_of_a_sum_are_chosen_from_the_whole_sum() {
        let mut sum = ledger(vec![
            row(100, Holdup::Queue, "", 9900, 100),
            row(1000, Holdup::Runqueue, "cron", 100, 1000),
        ]);
        assert_eq!(causes(&sum)[0].to_string(), "waiting for a CPU, behind cron");
        sum.merge(&ledger(vec![
            row(100, Holdup::Queue, "", 9850, 100),
            row(9000, Holdup::Blocked, "fsync", 150, 9000),
        ]));
        let found = causes(&sum);
        let listed = Vec::from_iter(found.iter().map(|it| (it.cause, it.seconds.0 / 1000)));
        assert_eq!(listed, [(Holdup::Blocked, 6750), (Holdup::Runqueue, 250)]);
        assert!((found.iter().map(|it| it.share).sum::<f64>() - 1.0).abs() < 1e-9);
    }

    #[test]
    fn time_that_is_spread_thin_names_no_place() {
        let rows = (0..10).map(|index| row(500, Holdup::Cpu, &format!("f{index}"), 1, 500));
        assert_eq!(causes(&ledger(rows.collect()))[0].place, None);
        assert!(causes(&Ledger::default()).is_empty());
    }

    #[test]
    fn a_longer_tail_is_put_down_to_what_grew_and_not_to_what_is_largest() {
        let queue = row(900, Holdup::Queue, "", 100, 900);
        let fsync = Slow { replies: 0, ..row(900, Holdup::Blocked, "fsync", 100, 300) };
        let shorter = causes(&ledger(vec![queue.clone()]));
        let longer = causes(&ledger(vec![queue, fsync]));
        let (cause, added) = main_difference(&longer, &shorter).unwrap();
        assert_eq!((cause.cause, added), (Holdup::Blocked, Nanos(300_000)));
    }
}
