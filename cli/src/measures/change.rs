//! How one figure compares with another, and the one way to say it.

use std::fmt;

use serde::Serialize;

/// A smaller change in a count is not worth a word.
pub const NOISE_FLOOR: f64 = 0.05;
/// From these ratios on, a factor reads better than a percentage.
const FACTOR_FROM: f64 = 2.0;
const DIVISOR_BELOW: f64 = 0.01;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    Lower,
    Same,
    Higher,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Change {
    pub before: f64,
    pub after: f64,
}

impl Change {
    pub fn between(before: Option<f64>, after: Option<f64>) -> Option<Self> {
        Some(Self { before: before?, after: after? })
    }

    pub fn direction(self) -> Direction {
        match self.after - self.before {
            gap if gap == 0.0 || gap.abs() < NOISE_FLOOR * self.before => Direction::Same,
            ..0.0 => Direction::Lower,
            _ => Direction::Higher,
        }
    }
}

/// `=`, `<5%`, `-40%`, `x12.5`, `/200`, `new` or `gone`.
impl fmt::Display for Change {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ratio = self.after / self.before;
        let factor = |factor: f64| format!("{factor:.*}", usize::from(factor < 99.95));
        formatter.pad(&match ratio {
            _ if self.after == self.before => "=".into(),
            _ if self.before == 0.0 => "new".into(),
            _ if self.after == 0.0 => "gone".into(),
            _ if self.direction() == Direction::Same => format!("<{:.0}%", NOISE_FLOOR * 100.0),
            FACTOR_FROM.. => format!("x{}", factor(ratio)),
            ..DIVISOR_BELOW => format!("/{}", factor(1.0 / ratio)),
            _ => format!("{:+.0}%", (ratio - 1.0) * 100.0),
        })
    }
}

/// The limits, and a worded case on each side of each, for other languages to be tested against.
pub(super) fn definition() -> serde_json::Value {
    let afters = [0.0, 0.5, 1.2, 60.0, 94.0, 96.0, 100.0, 104.0, 106.0, 190.0, 200.0, 1250.0, 2e4];
    let cases = afters.into_iter().map(|after| (100.0, after)).chain([(0.0, 1.0), (0.0, 0.0)]);
    let cases = cases.map(|(before, after)| (before, after, Change { before, after }.to_string()));
    serde_json::json!({
        "noise_floor": NOISE_FLOOR,
        "factor_from": FACTOR_FROM,
        "divisor_below": DIVISOR_BELOW,
        "cases": Vec::from_iter(cases),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_reads_the_same_at_every_size() {
        let afters = [0.0, 0.1, 60.0, 96.0, 100.0, 106.0, 1250.0];
        let expected = ["gone", "/1000", "-40%", "<5%", "=", "+6%", "x12.5"];
        assert_eq!(afters.map(|after| Change { before: 100.0, after }.to_string()), expected);
        assert_eq!(Change { before: 0.0, after: 1.0 }.to_string(), "new");
    }

    #[test]
    fn a_change_below_the_noise_floor_has_no_direction() {
        let directions = [94.0, 96.0, 104.0, 106.0].map(|after| Change { before: 100.0, after });
        let expected = [Direction::Lower, Direction::Same, Direction::Same, Direction::Higher];
        assert_eq!(directions.map(Change::direction), expected);
    }
}
