//! Keeps the time of a replay: pause, step, seek and speed.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::history::{History, end_of};
use super::source::{Feed, Source, Timeline};

const SPEEDS: &[f64] = &[0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 64.0, 256.0, 1024.0];
const NORMAL_SPEED: usize = 2;
/// A seek reads this many intervals before its goal, to fill the sparklines, if time allows.
const LEAD_IN: u64 = 120;
/// The longest that reading may keep the keyboard waiting.
const READING_BUDGET: Duration = Duration::from_millis(100);
const CLOCK_JITTER_NS: u64 = 2_000_000;
const SHORTEST_FRAME: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Transport {
    TogglePause,
    /// Moves by this many intervals, and pauses.
    Step(i64),
    /// Moves by this many intervals.
    Skip(i64),
    /// Moves by this many tenths of the recording.
    Leap(i64),
    Faster,
    Slower,
}

pub struct Player {
    pub timeline: Timeline,
    pub paused: bool,
    pub ended: bool,
    speed: usize,
    due: Instant,
    /// The length of a whole interval. The last one may be shorter.
    interval_ns: u64,
    reading_time: Duration,
}

impl Player {
    pub fn new(timeline: Timeline, now: Instant) -> Self {
        Self {
            timeline,
            paused: false,
            ended: false,
            speed: NORMAL_SPEED,
            due: now,
            interval_ns: 0,
            reading_time: Duration::ZERO,
        }
    }

    pub fn speed(&self) -> f64 {
        SPEEDS[self.speed]
    }

    /// How long until `play` has work. None while it stands still.
    pub fn quiet_for(&self, now: Instant) -> Option<Duration> {
        let playing = !self.paused && !self.ended;
        playing.then(|| self.due.saturating_duration_since(now).max(SHORTEST_FRAME))
    }

    /// Reads the intervals that are due, and says whether there were any.
    pub fn play(
        &mut self,
        source: &mut dyn Source,
        history: &mut History,
        now: Instant,
    ) -> Result<bool> {
        let started = Instant::now();
        let mut moved = false;
        while !self.paused && !self.ended && self.due <= now {
            self.read(source, history)?;
            self.due += self.frame_time();
            moved = true;
            if started.elapsed() > READING_BUDGET {
                self.due = self.due.max(now);
                break;
            }
        }
        Ok(moved)
    }

    pub fn obey(
        &mut self,
        order: Transport,
        source: &mut dyn Source,
        history: &mut History,
        now: Instant,
    ) -> Result<()> {
        self.paused |= matches!(order, Transport::Step(_));
        match order {
            Transport::TogglePause => self.paused = !self.paused,
            Transport::Faster => self.speed = (self.speed + 1).min(SPEEDS.len() - 1),
            Transport::Slower => self.speed = self.speed.saturating_sub(1),
            // Reading on keeps the totals, which a seek starts afresh.
            Transport::Step(count @ 0..) | Transport::Skip(count @ 0..) => {
                (0..count).try_for_each(|_| self.read(source, history))?;
            }
            Transport::Step(count) | Transport::Skip(count) => {
                self.seek(i128::from(count) * i128::from(self.interval_ns), source, history)?;
            }
            Transport::Leap(tenths) => {
                let tenth = self.timeline.length.0.div_ceil(10).max(self.interval_ns);
                self.seek(i128::from(tenths) * i128::from(tenth), source, history)?;
            }
        }
        self.due = now + self.frame_time();
        Ok(())
    }

    fn frame_time(&self) -> Duration {
        Duration::from_nanos(self.interval_ns).div_f64(self.speed())
    }

    fn read(&mut self, source: &mut dyn Source, history: &mut History) -> Result<()> {
        let started = Instant::now();
        match source.next(Duration::ZERO)? {
            Feed::Interval(interval) => {
                if self.interval_ns == 0 {
                    self.interval_ns = interval.seconds.0;
                }
                history.push(*interval);
                self.reading_time = (self.reading_time * 3 + started.elapsed()) / 4;
            }
            Feed::Waiting | Feed::Ended => self.ended = true,
        }
        Ok(())
    }

    fn seek(&mut self, by_ns: i128, source: &mut dyn Source, history: &mut History) -> Result<()> {
        let first = self.timeline.start_ns;
        let last = first.saturating_add(self.timeline.length.0.saturating_sub(1));
        // From here, one interval back is just inside the previous one, whatever its length.
        let here = history.latest.start_ns.saturating_add(self.interval_ns);
        let here = here.saturating_sub(CLOCK_JITTER_NS);
        let goal = (i128::from(here) + by_ns).clamp(first.into(), last.into()) as u64;
        let affordable = READING_BUDGET.as_nanos() / self.reading_time.as_nanos().max(1);
        let lead_in = self.interval_ns.saturating_mul(LEAD_IN.min(affordable as u64));
        source.seek(goal.saturating_sub(lead_in).max(first))?;
        self.ended = false;
        let mut fresh = History::counting(history.per.clone(), history.expected.clone());
        while !self.ended && end_of(&fresh.latest) <= goal {
            self.read(source, &mut fresh)?;
        }
        if fresh.ticks > 0 {
            *history = fresh;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::snapshot::{Nanos, Snapshot};

    const SECOND: u64 = 1_000_000_000;
    const DAY: u64 = 86_400;

    /// A day of one-second intervals.
    struct Tape {
        position: u64,
        reads: u64,
    }

    impl Source for Tape {
        fn next(&mut self, _: Duration) -> Result<Feed> {
            if self.position == DAY {
                return Ok(Feed::Ended);
            }
            let start_ns = self.position * SECOND;
            (self.position, self.reads) = (self.position + 1, self.reads + 1);
            let interval = Snapshot { start_ns, seconds: Nanos(SECOND), ..Snapshot::default() };
            Ok(Feed::Interval(Box::new(interval)))
        }

        fn seek(&mut self, epoch_ns: u64) -> Result<()> {
            self.position = epoch_ns / SECOND;
            Ok(())
        }
    }

    fn at_the_start(now: Instant) -> (Player, Tape, History) {
        let mut player = Player::new(Timeline { start_ns: 0, length: Nanos(DAY * SECOND) }, now);
        let (mut tape, mut history) = (Tape { position: 0, reads: 0 }, History::default());
        assert!(player.play(&mut tape, &mut history, now).unwrap());
        (player, tape, history)
    }

    #[test]
    fn steps_and_leaps_land_where_they_say_and_read_little() {
        use Transport::*;
        let now = Instant::now();
        let (mut player, mut tape, mut history) = at_the_start(now);
        let orders = [Step(-1), Step(1), Skip(10), Step(-1), Leap(5), Leap(10), Step(1), Step(-1)];
        let seconds = orders.map(|order| {
            player.obey(order, &mut tape, &mut history, now).unwrap();
            history.latest.start_ns / SECOND
        });
        assert_eq!(seconds, [0, 1, 11, 10, 43_210, DAY - 1, DAY - 1, DAY - 2]);
        assert!(player.paused && !player.ended && tape.reads < 500);
    }

    #[test]
    fn speed_sets_how_many_intervals_fall_due() {
        let start = Instant::now();
        let (mut player, mut tape, mut history) = at_the_start(start);
        let later = start + Duration::from_millis(900);
        assert!(!player.play(&mut tape, &mut history, later).unwrap());
        player.obey(Transport::Faster, &mut tape, &mut history, start).unwrap();
        assert!(player.play(&mut tape, &mut history, later).unwrap());
        assert_eq!(history.ticks, 2);
        player.obey(Transport::TogglePause, &mut tape, &mut history, later).unwrap();
        assert!(!player.play(&mut tape, &mut history, later + Duration::from_secs(9)).unwrap());
    }
}
