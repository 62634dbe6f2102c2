//! `--last`: the latest spans, bounded in time and in memory.

use std::collections::VecDeque;
use std::time::Duration;

use crate::collector::trace::{Span, What};

pub struct Window {
    spans: VecDeque<Span>,
    length_ns: u64,
    capacity: usize,
    /// The end of the latest span that had to go for lack of memory.
    crowded_out_ns: u64,
    trips_at_ns: u64,
    syscalls_trip: bool,
    trip: Option<(&'static str, Span)>,
    /// How many more spans may follow the one that tripped the window. The rest is for its past.
    room_after_trip: usize,
}

impl Window {
    pub fn new(length: Duration, bytes: u64) -> Self {
        let capacity = (bytes as usize / size_of::<Span>()).max(1);
        Self {
            spans: VecDeque::new(),
            length_ns: length.as_nanos() as u64,
            capacity,
            crowded_out_ns: 0,
            trips_at_ns: u64::MAX,
            syscalls_trip: false,
            trip: None,
            room_after_trip: capacity / 4,
        }
    }

    /// An event loop's wait is slow whenever it is idle, so syscalls trip only if they were named.
    pub fn trip_on(&mut self, slower_than: Option<Duration>, syscalls_too: bool) {
        self.trips_at_ns = slower_than.map_or(u64::MAX, |time| time.as_nanos() as u64);
        self.syscalls_trip = syscalls_too;
    }

    /// The first slow request or syscall, and its name.
    pub fn trip(&self) -> Option<(&'static str, Span)> {
        self.trip
    }

    pub fn push(&mut self, span: Span) {
        if self.trip.is_some() {
            let Some(room) = self.room_after_trip.checked_sub(1) else { return };
            self.room_after_trip = room;
        } else if !span.unfinished && span.end_ns - span.start_ns >= self.trips_at_ns {
            self.trip = match span.what {
                What::Request(request) => Some((request.op, span)),
                What::Syscall(call) if self.syscalls_trip => Some((call.name, span)),
                _ => None,
            };
        }
        let oldest = self.end(span.end_ns).saturating_sub(self.length_ns);
        while self.spans.front().is_some_and(|front| front.end_ns < oldest) {
            self.spans.pop_front();
        }
        let held = self.spans.len();
        if held == self.capacity {
            self.crowded_out_ns = self.spans.pop_front().map_or(0, |front| front.end_ns);
        } else if held == self.spans.capacity() {
            self.spans.reserve_exact(held.max(1024).min(self.capacity - held));
        }
        self.spans.push_back(span);
    }

    /// The spans that end in the window, and how long that is if memory cut it short.
    pub fn close(self, end_ns: u64) -> (impl Iterator<Item = Span>, Option<Duration>) {
        let end_ns = self.end(end_ns);
        let oldest = end_ns.saturating_sub(self.length_ns);
        let shortened = (self.crowded_out_ns > oldest)
            .then(|| Duration::from_nanos(end_ns.saturating_sub(self.crowded_out_ns)));
        (self.spans.into_iter().filter(move |span| span.end_ns >= oldest), shortened)
    }

    /// A tripped window reaches back from the trip.
    fn end(&self, now_ns: u64) -> u64 {
        self.trip.map_or(now_ns, |(_, slow)| slow.end_ns)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::collector::trace::{Request, Thread};

    fn kept(spans_that_fit: usize, end_ns: u64) -> (Vec<u64>, Option<Duration>) {
        let bytes = spans_that_fit * size_of::<Span>();
        let mut window = Window::new(Duration::from_nanos(3), bytes as u64);
        for end_ns in 1..=10 {
            let what = What::Run(Thread::default());
            window.push(Span { start_ns: 0, end_ns, unfinished: false, what });
        }
        assert!(window.spans.capacity() <= spans_that_fit);
        let (spans, shortened) = window.close(end_ns);
        (spans.map(|span| span.end_ns).collect(), shortened)
    }

    #[test]
    fn old_spans_go_even_when_nothing_follows_them() {
        assert_eq!(kept(100, 10), (vec![7, 8, 9, 10], None));
        assert_eq!(kept(100, 13), (vec![10], None));
    }

    #[test]
    fn a_flood_after_the_trip_cannot_push_the_slow_request_out() {
        let mut window = Window::new(Duration::from_nanos(3), 8 * size_of::<Span>() as u64);
        window.trip_on(Some(Duration::from_nanos(10)), false);
        for end_ns in 1..100 {
            let what = What::Request(Request::default());
            window.push(Span { start_ns: 0, end_ns, unfinished: false, what });
        }
        let ends: Vec<_> = window.close(100).0.map(|span| span.end_ns).collect();
        assert_eq!(ends, [7, 8, 9, 10, 11, 12]);
    }

    #[test]
    fn a_window_cut_short_by_memory_says_so() {
        assert_eq!(kept(2, 10), (vec![9, 10], Some(Duration::from_nanos(2))));
    }
}
