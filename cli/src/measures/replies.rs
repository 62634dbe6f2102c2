//! What a service answered, on all of its ports.

use super::{share, total};
use crate::snapshot::{Activity, Histogram, Ledger, Replies, Row, Snapshot};

/// The quantiles that every screen and verdict gives: p50 and p99.
pub const QUANTILES: [f64; 2] = [0.5, 0.99];

/// The rows added up. Its port means nothing.
pub fn served(ledger: &Ledger) -> Replies {
    let mut sum = Replies::default();
    ledger.replies.iter().for_each(|row| sum.merge(row));
    sum
}

/// For a process that talks over sockets and has no replies.
pub const UNTIMED: &str = "requests and their latency are unavailable: they are seen only on TCP \
                           connections that it accepted, and not on Unix sockets or UDP";

/// Whether `UNTIMED` applies.
pub fn is_untimed(ledger: &Ledger, snapshot: &Snapshot) -> bool {
    const FEWEST_SAMPLES: u64 = 5;
    let does = |activity| {
        let rows = ledger.activities.iter().filter(|row| row.activity == activity);
        total(rows.map(|row| row.samples)) >= FEWEST_SAMPLES
    };
    let talks = does(Activity::NetRecv) && does(Activity::NetSend);
    talks && ledger.replies.is_empty() && snapshot.has("replies")
}

/// In seconds. None if no reply was timed, or if the ambiguous ones are too many to leave out.
pub fn latency(replies: &Replies, quantile: f64) -> Option<f64> {
    let most_ambiguous = (1.0 - quantile).min(0.1);
    let is_clear = share(replies.ambiguous, replies.count) <= most_ambiguous;
    interpolated(&replies.time, quantile).filter(|_| is_clear)
}

/// In seconds, as if each bucket's events were spread evenly over it. A bucket's end would show a
/// change of 1% as none, or as 12%.
pub fn interpolated(time: &Histogram, quantile: f64) -> Option<f64> {
    let mut rank = quantile.clamp(0.0, 1.0) * time.count() as f64;
    let mut found = None;
    for (bucket, count) in time.buckets() {
        let [start, end] = [bucket, bucket + 1].map(|at| Histogram::bucket_start(at).seconds());
        found = Some(start + (end - start) * (rank / count as f64).min(1.0));
        rank -= count as f64;
        if rank <= 0.0 {
            break;
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::snapshot::Nanos;

    #[test]
    fn a_quantile_moves_within_its_bucket() {
        let mut time = Histogram::default();
        assert_eq!(interpolated(&time, 0.5), None);
        time.record(Nanos(1024), 80);
        time.record(Nanos(4096), 20);
        let nanos = [0.0, 0.4, 0.9, 1.0].map(|at| (interpolated(&time, at).unwrap() * 1e9).round());
        assert_eq!(nanos, [1024.0, 1088.0, 4352.0, 4608.0]);
    }

    #[test]
    fn ambiguous_replies_could_be_the_whole_tail() {
        let mut replies = Replies { count: 100, ambiguous: 5, ..Replies::default() };
        replies.time.record(Nanos(1024), 95);
        assert_eq!(QUANTILES.map(|at| latency(&replies, at).is_some()), [true, false]);
    }
}
