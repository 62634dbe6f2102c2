//! Estimates the replies between windows from the traffic that the sockets count by themselves.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use crate::snapshot::{Histogram, Replies, Row, Table};

/// With fewer replies than this, an interval's windows are pooled with those before them.
const ENOUGH_REPLIES: u64 = 100;
/// A server that sends more segments than this for a reply may be better told by its requests.
const FEW_SEGMENTS: f64 = 1.5;

/// What went one way on accepted connections.
#[derive(Clone, Copy, Debug, Default)]
pub struct Flow {
    pub bytes: u64,
    /// Those that carried data.
    pub segments: u64,
}

impl AddAssign for Flow {
    fn add_assign(&mut self, other: Self) {
        self.bytes += other.bytes;
        self.segments += other.segments;
    }
}

/// In, then out.
#[derive(Clone, Copy, Debug, Default)]
pub struct PortTraffic {
    /// From the sockets' own counters.
    pub all: [Flow; 2],
    /// The part that the windows saw.
    pub traced: [Flow; 2],
}

/// A process's traffic in one interval, by listening port.
#[derive(Debug, Default)]
pub struct Traffic(pub BTreeMap<u32, PortTraffic>);

impl Traffic {
    /// In and out, on all ports.
    pub fn bytes(&self) -> u64 {
        self.0.values().flat_map(|port| port.all).map(|flow| flow.bytes).sum()
    }

    /// The part of `bytes` that the windows saw.
    pub fn traced_bytes(&self) -> u64 {
        self.0.values().flat_map(|port| port.traced).map(|flow| flow.bytes).sum()
    }
}

/// What some windows saw on one port.
#[derive(Clone, Default)]
struct Sample {
    replies: Replies,
    traced: [Flow; 2],
}

impl Sample {
    fn add(&mut self, later: &Self) {
        self.replies.merge(&later.replies);
        self.traced.iter_mut().zip(later.traced).for_each(|(flow, more)| *flow += more);
    }

    /// How many times the sample fits into what the windows did not see. Segments tell better than
    /// bytes: most exchanges take one each way, whatever their size.
    fn times_in(&self, unseen: [u64; 2]) -> f64 {
        let [received, sent] = self.traced.map(|flow| flow.segments);
        let is_long = sent as f64 > FEW_SEGMENTS * self.replies.count as f64;
        if is_long && (1..sent).contains(&received) && received * 2 > self.replies.count {
            unseen[0] as f64 / received as f64
        } else {
            unseen[1] as f64 / sent as f64
        }
    }
}

#[derive(Default)]
struct Port {
    /// The latest sample that was large enough, and the windows since.
    settled: Sample,
    recent: Sample,
    /// Segments that a window saw before the walk came to their socket.
    seen_early: [u64; 2],
}

#[derive(Default)]
pub struct ReplyEstimator(BTreeMap<u32, Port>);

impl ReplyEstimator {
    /// Adds the replies that the windows did not see.
    pub fn complete(&mut self, replies: &mut Table<Replies>, traffic: &Traffic) {
        for (&port, traffic) in &traffic.0 {
            let seen = replies.iter().find(|row| row.port == port).cloned().unwrap_or_default();
            let seen = Replies { bytes_in: 0, bytes_out: 0, ..seen };
            let unseen = self.0.entry(port).or_default().estimate(seen, traffic);
            replies.add(Replies { port, ..unseen });
        }
    }
}

impl Port {
    fn estimate(&mut self, seen: Replies, traffic: &PortTraffic) -> Replies {
        self.recent.add(&Sample { replies: seen, traced: traffic.traced });
        if self.recent.replies.count.max(self.recent.traced[1].segments / 100) >= ENOUGH_REPLIES {
            self.settled = std::mem::take(&mut self.recent);
        }
        let mut sample = self.settled.clone();
        sample.add(&self.recent);
        let unseen = [0, 1].map(|way| {
            let traced = self.seen_early[way] + traffic.traced[way].segments;
            self.seen_early[way] = traced.saturating_sub(traffic.all[way].segments);
            traffic.all[way].segments.saturating_sub(traced)
        });
        if sample.traced[1].segments == 0 {
            // Each exchange takes a segment each way at least.
            return Replies { count: traffic.all[0].segments.min(unseen[1]), ..Replies::default() };
        }
        let factor = sample.times_in(unseen);
        let time = spread(&sample.replies.time, factor);
        Replies { time, unanswered: 0, ..sample.replies.scaled(factor) }
    }
}

/// Carries each bucket's fraction on to the next, so that a small factor loses no replies.
fn spread(time: &Histogram, factor: f64) -> Histogram {
    let mut scaled = Histogram::default();
    scaled.seconds.0 = (time.seconds.0 as f64 * factor) as u64;
    let (mut seen, mut given) = (0, 0);
    for (bucket, count) in time.buckets() {
        seen += count;
        let due = (seen as f64 * factor).round() as u64;
        scaled.add_to_bucket(bucket, due - std::mem::replace(&mut given, due));
    }
    scaled
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::snapshot::Nanos;

    /// An interval in which the windows saw `seen` replies. Segments are given in, then out.
    fn completed(to: &mut ReplyEstimator, seen: u64, traced: [u64; 2], all: [u64; 2]) -> Replies {
        let flows = |segments: [u64; 2]| segments.map(|segments| Flow { bytes: 0, segments });
        let mut row = Replies { port: 80, count: seen, bytes_in: 7, ..Replies::default() };
        row.time.record(Nanos(1000), seen);
        let mut table = Table::from(vec![row]);
        let traffic = PortTraffic { all: flows(all), traced: flows(traced) };
        to.complete(&mut table, &Traffic([(80, traffic)].into()));
        table[0].clone()
    }

    #[test]
    fn the_count_follows_the_segments_and_the_bytes_are_left_alone() {
        let estimator = &mut ReplyEstimator::default();
        let row = completed(estimator, 200, [170, 200], [50_000, 50_000]);
        assert_eq!((row.count, row.time.count(), row.time.timed), (50_000, 50_000, 200));
        assert_eq!(row.bytes_in, 7);
        let row = completed(estimator, 0, [0, 0], [9, 9]);
        assert_eq!((row.count, row.time.count(), row.time.timed), (9, 9, 0));
    }

    #[test]
    fn long_replies_are_counted_by_their_requests() {
        let row = completed(&mut ReplyEstimator::default(), 100, [100, 4321], [5000, 99_999]);
        assert_eq!(row.count, 5000);
    }

    #[test]
    fn a_stream_has_no_replies_and_a_port_that_no_window_saw_has_no_times() {
        assert_eq!(completed(&mut ReplyEstimator::default(), 0, [0, 50], [3, 9000]).count, 0);
        let row = completed(&mut ReplyEstimator::default(), 0, [0, 0], [30, 90]);
        assert_eq!((row.count, row.time.count()), (30, 0));
    }

    #[test]
    fn replies_that_are_seen_before_their_sockets_are_walked_count_once() {
        let estimator = &mut ReplyEstimator::default();
        let first = completed(estimator, 100, [100, 100], [0, 0]);
        let second = completed(estimator, 0, [0, 0], [1000, 1000]);
        assert_eq!(first.count + second.count, 1000);
    }
}
