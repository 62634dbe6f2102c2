//! Single replies, for `trace --slowest`.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use super::place::Sites;
use super::split::Piece;
use crate::collector::skeleton::types::sampled_reply;
use crate::format::duration;
use crate::measures::slow::phrase;
use crate::snapshot::{Holdup, Nanos, Text};

pub struct SlowReply {
    pub pid: u32,
    /// The thread that owed it.
    pub tid: u32,
    pub port: u16,
    /// On the kernel's monotonic clock.
    pub arrived_ns: u64,
    pub answered_ns: u64,
    /// The longest first.
    pub causes: Vec<ReplyCause>,
}

#[derive(Serialize)]
pub struct ReplyCause {
    pub cause: Holdup,
    pub seconds: Nanos,
    #[serde(rename = "where")]
    pub place: Option<Text>,
}

impl SlowReply {
    pub(super) fn new(reply: &sampled_reply, tid: u32, pieces: &[Piece], sites: &Sites) -> Self {
        let mut times = BTreeMap::<_, u64>::new();
        for Piece { cause, place, ns } in pieces {
            *times.entry((*cause, place.text(sites))).or_default() += ns;
        }
        let mut causes = Vec::from_iter(times.into_iter().map(|((cause, place), ns)| ReplyCause {
            cause,
            seconds: Nanos(ns),
            place: Some(place).filter(|it| !it.is_empty()),
        }));
        causes.sort_by_key(|cause| Reverse(cause.seconds));
        let &sampled_reply { pid, port, arrived_ns, answered_ns, .. } = reply;
        Self { pid, tid, port, arrived_ns, answered_ns, causes }
    }
}

impl fmt::Display for SlowReply {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "the slowest took {}", duration(Nanos(self.answered_ns - self.arrived_ns)))?;
        self.causes.first().map_or(Ok(()), |main| {
            write!(
                out,
                ", {} of it {}",
                duration(main.seconds),
                phrase(main.cause, main.place.as_deref())
            )
        })
    }
}
