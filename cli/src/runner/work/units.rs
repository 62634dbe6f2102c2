//! Chooses the counter that measures the work, and tells when variants did not do the same work.

use super::meter::{Metered, Reading};
use super::tcp::Traffic;
use crate::format;

/// Replies or amounts that differ by more are other work.
pub const SAME_WORK: f64 = 0.05;
/// Programs differ by this many reads and writes in starting alone.
const START_UP_OPERATIONS: f64 = 200.0;

/// How far the largest is above the smallest.
fn spread(values: impl IntoIterator<Item = f64>) -> f64 {
    let ends = |(least, most): (f64, f64), value: f64| (least.min(value), most.max(value));
    let (least, most) = values.into_iter().fold((f64::INFINITY, 0.0), ends);
    if most <= least { 0.0 } else { most / least - 1.0 }
}

/// Whether it is a flow of bytes, in which no requests can be told apart.
pub fn is_stream(traffic: Traffic) -> bool {
    traffic.bytes() > 4e6 * traffic.exchanges
}

/// Whether the same requests got replies of another size, as errors have.
pub fn replies_differ(one: Traffic, other: Traffic, tolerance: f64) -> bool {
    if is_stream(one) || is_stream(other) {
        return is_stream(one) != is_stream(other);
    }
    // Pipelining blurs the exchanges, and unanswered requests their bytes, so both must agree.
    let exceeds = |a: Traffic, b: Traffic, per: fn(Traffic) -> f64| {
        (a.reply_bytes - a.connections) / per(a) > (1.0 + tolerance) * b.reply_bytes / per(b)
    };
    let is_larger = |a, b| exceeds(a, b, |t| t.exchanges) && exceeds(a, b, |t| t.request_bytes);
    is_larger(one, other) || is_larger(other, one)
}

pub fn describe_replies(traffic: Traffic) -> String {
    if is_stream(traffic) {
        format!("a stream of {}", format::bytes(traffic.reply_bytes))
    } else {
        format!("{:.0} bytes a reply", traffic.reply_bytes / traffic.exchanges)
    }
}

/// A traced run of a command.
#[derive(Clone, Copy)]
pub struct Sample {
    pub operations: f64,
    /// The share of them that came after its start-up.
    pub after_start_up: f64,
    pub metered: Metered,
}

/// What measures the work of commands that end.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Amount {
    /// Every run does the same.
    Fixed,
    /// Each variant does the same every time, but not the same as the others.
    Different,
    /// Bytes to and from disks.
    Disk,
    /// It runs for a fixed time, and only the probes see its operations.
    Traced,
}

impl Amount {
    /// From each variant's samples.
    pub fn of(variants: &[Vec<Sample>]) -> Self {
        let across = |figure: fn(&Sample) -> f64| spread(variants.iter().flatten().map(figure));
        let is_on_disk = variants
            .iter()
            .flatten()
            .all(|sample| sample.metered.whole.bytes >= (128.0 * sample.operations).max(1e6));
        let operations = across(|sample| sample.operations);
        let fewest = variants.iter().flatten().map(|one| one.operations).fold(f64::MAX, f64::min);
        let repeats = |own: &Vec<Sample>| {
            own.len() > 1 && spread(own.iter().map(|sample| sample.operations)) < 0.002
        };
        let is_timed = !variants.iter().all(repeats)
            && operations > across(|sample| sample.metered.whole.seconds);
        if is_on_disk && across(|sample| sample.metered.whole.bytes) < 0.01 {
            Self::Disk
        } else if variants.iter().flatten().all(|one| one.operations < fewest + START_UP_OPERATIONS)
        {
            Self::Fixed
        } else if !is_timed {
            if operations <= SAME_WORK { Self::Fixed } else { Self::Different }
        } else if is_on_disk && across(|one| one.metered.whole.bytes / one.operations) < 0.1 {
            Self::Disk
        } else {
            Self::Traced
        }
    }
}

/// Whether what the commands do before and after their I/O is too alike to be part of the answer.
pub fn start_ups_are_alike(variants: &[Vec<Sample>]) -> bool {
    let is_alike = |figure: fn(&Reading) -> f64| {
        let least = |own: &Vec<Sample>, part: &dyn Fn(&Metered) -> f64| {
            own.iter().map(|sample| part(&sample.metered)).fold(f64::MAX, f64::min)
        };
        let outside = |own| least(own, &|one| figure(&one.whole) - figure(&one.span));
        let whole = least(&variants[0], &|one| figure(&one.whole));
        variants.iter().all(|own| (outside(own) - outside(&variants[0])).abs() < 0.1 * whole)
    };
    let is_long = |sample: &Sample| sample.metered.span.seconds > 0.05;
    variants.iter().flatten().all(is_long)
        && is_alike(|reading| reading.seconds)
        && is_alike(|reading| reading.cpu_seconds)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two runs of each of two variants: operations, seconds and megabytes on disk.
    fn amount(runs: [(u32, f64, f64); 4]) -> Amount {
        let sample = |&(operations, seconds, megabytes): &(u32, f64, f64)| {
            let whole = Reading { seconds, bytes: megabytes * 1e6, ..Reading::default() };
            Sample {
                operations: operations.into(),
                after_start_up: 1.0,
                metered: Metered { whole, span: whole },
            }
        };
        Amount::of(&Vec::from_iter(runs.chunks(2).map(|own| own.iter().map(sample).collect())))
    }

    #[test]
    fn a_fixed_amount_is_told_from_a_fixed_time() {
        let fixed = [(9000, 1.0, 0.0), (9000, 1.1, 0.0), (9020, 0.7, 0.0), (9020, 0.8, 0.0)];
        assert_eq!(amount(fixed), Amount::Fixed);
        assert_eq!(
            amount([(4, 1.0, 0.0), (4, 1.0, 0.0), (90, 2.0, 0.0), (90, 2.0, 0.0)]),
            Amount::Fixed
        );
        let timed = [(9000, 1.0, 0.0), (9500, 1.01, 0.0), (12000, 1.0, 0.0), (11000, 1.0, 0.0)];
        assert_eq!(amount(timed), Amount::Traced);
        assert_eq!(amount(timed.map(|(n, time, _)| (n, time, f64::from(n) / 250.0))), Amount::Disk);
        // A log of a fixed size is not the work of a million reads.
        assert_eq!(amount(timed.map(|(n, time, _)| (n * 100, time, 2.0))), Amount::Traced);
    }

    #[test]
    fn other_counts_are_other_work_unless_the_disk_saw_the_same() {
        let halved = [(9000, 1.0, 0.0), (9000, 1.0, 0.0), (4500, 1.0, 0.0), (4500, 1.0, 0.0)];
        assert_eq!(amount(halved), Amount::Different);
        assert_eq!(amount(halved.map(|(n, time, _)| (n, time, 36.0))), Amount::Disk);
    }

    #[test]
    fn errors_are_other_replies_and_batching_is_not() {
        let traffic = |reply_bytes, exchanges| Traffic {
            request_bytes: 30_000.0,
            reply_bytes,
            exchanges,
            connections: 10.0,
        };
        let good = traffic(70_000.0, 1000.0);
        assert!(replies_differ(good, traffic(20_000.0, 1000.0), SAME_WORK));
        assert!(replies_differ(good, traffic(0.0, 0.0), SAME_WORK));
        assert!(!replies_differ(good, traffic(70_000.0, 300.0), SAME_WORK));
    }
}
