//! When the load saturates before the servers do, throughput is the load's. Extra rounds then give
//! every server the same small share of a CPU, so that each is the limit.

use std::str::FromStr;

use serde::Deserialize;

use super::schedule::Score;

/// Quiet turns of each variant before it is decided.
const TURNS_TO_DECIDE: usize = 3;
/// A program that uses this much of a CPU is taken to fill it.
const FULL: f64 = 0.85;
/// Servers that use more CPUs than this are not ranked by what they do with part of one.
const MOST_CPUS: f64 = 1.1;
const LEAST_SHARE: f64 = 0.02;

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Narrow {
    #[default]
    Off,
    Auto,
    /// A share of one CPU.
    To(f64),
}

impl FromStr for Narrow {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match (text, text.trim_end_matches('%').parse::<f64>()) {
            ("off", _) => Ok(Self::Off),
            ("auto", _) => Ok(Self::Auto),
            (_, Ok(percent @ 2.0..=100.0)) => Ok(Self::To(percent / 100.0)),
            _ => Err("give auto, off, or a percentage of one CPU from 2 to 100"),
        }
    }
}

/// One variant's quiet turns, added up.
#[derive(Clone, Copy, Default)]
struct Free {
    turns: usize,
    score: Score,
    load_cpu_seconds: f64,
    /// With the load's start and end, through which a poller spins too.
    whole_seconds: f64,
}

impl Free {
    fn cpus(&self) -> f64 {
        self.score.cpu_seconds / self.score.seconds
    }

    fn fits_one_cpu(&self) -> bool {
        self.score.cpu_seconds <= MOST_CPUS * self.whole_seconds
    }

    /// The load fills a CPU, or the larger part of one that it shares with the server.
    fn waits_for_load(&self) -> bool {
        let (server, load) = (self.cpus(), self.load_cpu_seconds / self.score.seconds);
        server < FULL && (load > FULL || load > server && load + server > 0.95)
    }
}

pub struct Narrowing {
    wanted: Narrow,
    free: Vec<Free>,
    /// Of one CPU. None unless it has been decided on.
    pub share: Option<f64>,
}

impl Narrowing {
    pub fn new(wanted: Narrow, variants: usize) -> Self {
        let share = if let Narrow::To(share) = wanted { Some(share) } else { None };
        Self { wanted, free: vec![Free::default(); variants], share }
    }

    pub fn note_quiet(
        &mut self,
        variant: usize,
        score: Score,
        load_cpu_seconds: f64,
        whole_seconds: f64,
    ) {
        let own = &mut self.free[variant];
        (own.turns, own.score) = (own.turns + 1, own.score + score);
        own.load_cpu_seconds += load_cpu_seconds;
        own.whole_seconds += whole_seconds;
    }

    pub fn rounds_seen(&self) -> u32 {
        self.free[0].turns.max(1) as u32
    }

    /// Call it after each quiet round. It decides once.
    pub fn decide(&mut self) {
        let played = || self.free.iter().filter(|own| own.score.seconds > 0.0);
        let is_due = self.wanted == Narrow::Auto && self.free[0].turns == TURNS_TO_DECIDE;
        if is_due && played().any(Free::waits_for_load) && played().all(Free::fits_one_cpu) {
            // With half, a server often catches up with the load, and then pays for each wakeup.
            self.share = Some(part_of(played().map(Free::cpus).fold(1.0, f64::min), 3));
        }
    }

    /// A server batches more when it is held back, and may so keep up with the load after all.
    pub fn note_narrowed(&mut self, scores: &[(usize, Score)]) {
        let keeps_up = |&(variant, score): &(usize, Score)| {
            let (free, share) = (self.free[variant].score, self.share.unwrap_or(1.0));
            score.work / score.seconds > FULL * free.work / free.seconds
                && score.cpu_seconds / score.seconds < FULL * share
        };
        if self.wanted == Narrow::Auto && scores.iter().any(keeps_up) {
            self.share = self.share.map(|share| part_of(share, 2));
        }
    }
}

/// In whole per cents.
fn part_of(share: f64, parts: u8) -> f64 {
    ((share * 100.0 / f64::from(parts)).floor() / 100.0).max(LEAST_SHARE)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn second(work: f64, cpu_seconds: f64) -> Score {
        Score { work, seconds: 1.0, cpu_seconds }
    }

    fn after_three_rounds(servers: [f64; 2], load: f64) -> Narrowing {
        let mut narrowing = Narrowing::new(Narrow::Auto, 2);
        for _ in 0..TURNS_TO_DECIDE {
            (0..2).for_each(|at| narrowing.note_quiet(at, second(1000.0, servers[at]), load, 1.0));
            narrowing.decide();
        }
        narrowing
    }

    #[test]
    fn only_servers_that_wait_for_a_full_load_are_narrowed() {
        assert_eq!(after_three_rounds([0.6, 0.99], 0.98).share, Some(0.2));
        assert_eq!(after_three_rounds([0.4, 0.45], 0.58).share, Some(0.13));
        assert_eq!(after_three_rounds([0.99, 0.97], 0.98).share, None);
        assert_eq!(after_three_rounds([0.3, 0.3], 0.3).share, None);
        assert_eq!(after_three_rounds([0.6, 1.7], 0.98).share, None);
    }

    #[test]
    fn a_server_that_still_keeps_up_is_narrowed_further() {
        let mut narrowing = after_three_rounds([0.6, 0.6], 1.0);
        narrowing.note_narrowed(&[(0, second(600.0, 0.2)), (1, second(900.0, 0.2))]);
        assert_eq!(narrowing.share, Some(0.2));
        narrowing.note_narrowed(&[(0, second(600.0, 0.2)), (1, second(990.0, 0.15))]);
        assert_eq!(narrowing.share, Some(0.1));
    }
}
