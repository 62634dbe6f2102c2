//! Finds the few connections that get much worse service than the rest.

use rustc_hash::FxHashMap;

use crate::collector::skeleton::types::sampled_reply;
use crate::snapshot::{Histogram, Nanos, Starved};

/// A reply is bad from this many times the port's median, and this long.
const TIMES_THE_MEDIAN: u64 = 10;
const SHORTEST_BAD_NS: u64 = 1_000_000;
const FEWEST_BAD: u64 = 5;
/// "A few" are at most one in this many.
const FEW: usize = 4;
const MOST_CONNECTIONS: usize = 1024;

/// The sampled replies on one port, in one interval.
#[derive(Default)]
pub struct Port {
    times: Histogram,
    connections: FxHashMap<u64, Connection>,
}

#[derive(Default)]
struct Connection {
    /// Of the sampled replies, each counted once.
    times: Histogram,
    /// No connection has had more replies than segments, which TCP counts for every reply.
    first_segments: u32,
    last_segments: u32,
}

impl Port {
    pub fn note(&mut self, reply: &sampled_reply) {
        let time = Nanos(reply.answered_ns - reply.arrived_ns);
        self.times.record(time, reply.weight.into());
        let has_room = self.connections.len() < MOST_CONNECTIONS || time.0 >= SHORTEST_BAD_NS;
        if !has_room || self.connections.len() >= 4 * MOST_CONNECTIONS {
            return;
        }
        let new = || Connection { first_segments: reply.segments, ..Connection::default() };
        let connection = self.connections.entry(reply.socket).or_insert_with(new);
        // Another connection now has this address.
        if connection.times.timed > 0 && reply.segments <= connection.last_segments {
            *connection = new();
        }
        connection.last_segments = reply.segments;
        connection.times.record(time, 1);
    }

    /// Those of whose replies at least half were bad. A stall delays each connection only once.
    pub fn starved(&self, port: u32) -> Option<Starved> {
        let usual = self.times.quantile(0.5)?;
        let bad = Nanos((usual.0 * TIMES_THE_MEDIAN).max(SHORTEST_BAD_NS));
        let starved = Vec::from_iter(self.connections.values().filter(|connection| {
            let replies = u64::from(connection.last_segments - connection.first_segments) + 1;
            connection.times.count_from(bad) >= FEWEST_BAD.max(replies.div_ceil(2))
        }));
        let (connections, among) = (starved.len(), self.connections.len());
        (connections > 0 && connections * FEW <= among).then(|| {
            let mut time = Histogram::default();
            starved.iter().for_each(|connection| time.merge(&connection.times));
            let (connections, among) = (connections as u64, among as u64);
            Starved { port, connections, among, time, usual_seconds: usual }
        })
    }
}
