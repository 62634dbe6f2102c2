//! Finds the rounds in two recordings whose work alternated.

use std::ops::Range;

/// Of a run's usual rate of work. Below it the run is idle, whatever its timers do.
const IDLE: f64 = 0.2;
/// Two rounds can agree by luck, and one is two runs taken at different times.
const FEWEST_ROUNDS: usize = 3;

/// A run's steps: the time of each, and its share of the run's work.
pub type Course<'a> = &'a [(Range<u64>, f64)];

/// Whether a later interval goes straight on from an earlier one. The wall clock drifts a little
/// against an interval's length.
pub fn touches(earlier: &Range<u64>, later: &Range<u64>) -> bool {
    const SLACK_NS: u64 = 2_000_000;
    later.start <= earlier.end.saturating_add(SLACK_NS)
}

/// For each run, the step at which each round begins. None unless they took enough turns.
pub fn rounds(runs: [Course; 2]) -> Option<[Vec<usize>; 2]> {
    let mut turns = Vec::new();
    for (side, course) in runs.into_iter().enumerate() {
        turns.extend(beginnings(course).iter().map(|&at| (course[at].0.start, side, at)));
    }
    turns.sort_unstable();
    // A round ends once it has a turn of each. Turns that are left over join the last round.
    let (mut rounds, mut open) = ([Vec::new(), Vec::new()], [None; 2]);
    for (_, side, step) in turns {
        open[side].get_or_insert(if rounds[side].is_empty() { 0 } else { step });
        if let [Some(first), Some(second)] = open {
            rounds[0].push(first);
            rounds[1].push(second);
            open = [None; 2];
        }
    }
    (rounds[0].len() >= FEWEST_ROUNDS).then_some(rounds)
}

/// The steps at which work begins, after idle time or a gap in the recording.
fn beginnings(course: Course) -> Vec<usize> {
    let rate =
        |(time, work): &(Range<u64>, f64)| work / time.end.abs_diff(time.start).max(1) as f64;
    let usual: f64 = course.iter().map(|step| step.1 * rate(step)).sum();
    let works = |at: usize| rate(&course[at]) > IDLE * usual;
    let goes_on = |at: usize| works(at - 1) && touches(&course[at - 1].0, &course[at].0);
    (0..course.len()).filter(|&at| works(at) && (at == 0 || !goes_on(at))).collect()
}
