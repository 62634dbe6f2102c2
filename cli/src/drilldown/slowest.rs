//! `--slowest`: the slowest replies so far, each with the spans of the thread that answered it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};

use rustc_hash::FxHashMap;

use crate::collector::SlowReply;
use crate::collector::trace::{Span, What};

/// A thread's run ends, and is sent, after the reply that it holds.
const SETTLING_NS: u64 = 200_000_000;
/// Of all threads together: 40 MB.
const RECENT_SPANS: usize = 1 << 18;
/// The first ones of a reply.
const SPANS_OF_A_REPLY: usize = 2000;

pub struct Slowest {
    most: usize,
    /// By thread, oldest first.
    recent: FxHashMap<u32, VecDeque<Span>>,
    held: usize,
    latest_ns: u64,
    /// The slowest first. The spans are None until they have been taken.
    kept: Vec<(SlowReply, Option<Vec<Span>>)>,
}

fn thread_of(span: &Span) -> Option<u32> {
    match span.what {
        What::Request(_) => None,
        What::Syscall(call) => Some(call.thread.tid),
        What::Run(thread) => Some(thread.tid),
        What::Wait(wait) => Some(wait.thread.tid),
    }
}

impl Slowest {
    pub fn new(most: usize) -> Self {
        Self { most, recent: FxHashMap::default(), held: 0, latest_ns: 0, kept: Vec::new() }
    }

    pub fn push(&mut self, span: Span) {
        let Some(tid) = thread_of(&span) else { return };
        self.latest_ns = self.latest_ns.max(span.end_ns);
        self.recent.entry(tid).or_default().push_back(span);
        self.held += 1;
    }

    /// Call it after each batch of spans.
    pub fn consider(&mut self, replies: Vec<SlowReply>) {
        self.kept.extend(replies.into_iter().map(|reply| (reply, None)));
        self.kept.sort_by_key(|(reply, _)| Reverse(reply.answered_ns - reply.arrived_ns));
        self.kept.truncate(self.most);
        let is_full = self.held > RECENT_SPANS;
        self.take_spans(self.latest_ns.saturating_sub(if is_full { 0 } else { SETTLING_NS }));
        if is_full {
            self.recent.retain(|_, spans| {
                spans.drain(..spans.len().div_ceil(2));
                !spans.is_empty()
            });
            self.held = self.recent.values().map(VecDeque::len).sum();
        }
    }

    fn take_spans(&mut self, answered_by: u64) {
        let waiting = self.kept.iter_mut().filter(|(_, spans)| spans.is_none());
        for (reply, spans) in waiting.filter(|(reply, _)| reply.answered_ns <= answered_by) {
            let Some(recent) = self.recent.get(&reply.tid) else { continue };
            let later = recent.range(recent.partition_point(|it| it.end_ns < reply.arrived_ns)..);
            let during = later.filter(|span| span.start_ns <= reply.answered_ns);
            *spans = Some(during.take(SPANS_OF_A_REPLY).copied().collect());
        }
    }

    /// The replies, and their threads' spans. The victims of one stall share theirs.
    pub fn close(mut self) -> (Vec<SlowReply>, Vec<Span>) {
        self.take_spans(u64::MAX);
        let (replies, spans): (Vec<_>, Vec<_>) = self.kept.into_iter().unzip();
        let key = |it: &Span| {
            (it.end_ns, it.start_ns, thread_of(it), matches!(it.what, What::Syscall(_)))
        };
        let spans =
            BTreeMap::from_iter(spans.into_iter().flatten().flatten().map(|it| (key(&it), it)));
        (replies, spans.into_values().collect())
    }
}
