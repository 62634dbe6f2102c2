//! Numbers as people read them.

use std::time::{Duration, UNIX_EPOCH};

use crate::snapshot::Nanos;

/// Stands where a figure was not measured.
pub const UNAVAILABLE: &str = "n/a";

/// Every digit: `1,234,567`.
pub fn exact(count: u64) -> String {
    let digits = count.to_string();
    let mut text = String::with_capacity(digits.len() * 4 / 3);
    for (index, digit) in digits.char_indices() {
        if index > 0 && (digits.len() - index) % 3 == 0 {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

/// Two digits, which is all that an estimate has: `47,000`.
pub fn estimate(value: f64) -> String {
    let step = 10f64.powf(value.log10().floor() - 1.0).max(1.0);
    exact(((value / step).round() * step) as u64)
}

/// About three digits in at most five characters: `0.031`, `12`, `4.56k`.
pub fn short(value: f64) -> String {
    if value > 0.0 && value < 0.0995 {
        return if value < 0.0005 { "<.001".into() } else { format!("{value:.3}") };
    }
    if value < 999.5 && value.fract() == 0.0 {
        return format!("{value:.0}");
    }
    scaled(value, 1000.0, &["", "k", "M", "G", "T", "P", "E"])
}

/// A number of events per second, where hundredths are noise.
pub fn rate(value: f64) -> String {
    if (0.95..999.5).contains(&value) { format!("{value:.0}") } else { short(value) }
}

pub fn bytes(value: f64) -> String {
    if value < 999.5 {
        return format!("{value:.0}B");
    }
    scaled(value, 1000.0, &["B", "kB", "MB", "GB", "TB", "PB", "EB"])
}

pub fn duration(time: Nanos) -> String {
    let whole = time.0 / 1_000_000_000;
    match time.0 {
        0 => "0".into(),
        1..1000 => format!("{}ns", time.0),
        _ if whole < 600 => scaled(time.0 as f64, 1000.0, &["ns", "µs", "ms", "s"]),
        _ if whole < 3600 => format!("{}m{:02}s", whole / 60, whole % 60),
        _ => format!("{}h{:02}m", whole / 3600, whole / 60 % 60),
    }
}

/// A mean duration.
pub fn nanoseconds(nanos: f64) -> String {
    duration(Nanos(nanos.round() as u64))
}

/// A fraction as a percentage. Only a true zero reads `0%`.
pub fn percent(fraction: f64) -> String {
    match fraction * 100.0 {
        0.0 => "0%".into(),
        ..0.05 => "<.1%".into(),
        value @ ..9.95 => format!("{value:.1}%"),
        value => format!("{value:.0}%"),
    }
}

/// `2026-01-01 12:00:00`, in UTC.
pub fn timestamp(epoch_ns: u64) -> String {
    let time = humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_nanos(epoch_ns));
    time.to_string().replace('T', " ").replace('Z', "")
}

/// `1 process`, `2 processes`.
pub fn counted(count: u64, one: &str, several: &str) -> String {
    format!("{} {}", exact(count), if count == 1 { one } else { several })
}

fn scaled(mut value: f64, step: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value >= 999.5 && unit + 1 < units.len() {
        value /= step;
        unit += 1;
    }
    let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
    format!("{value:.decimals$}{}", units[unit])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_three_digits_across_unit_edges() {
        let values = [0.0, 0.0001, 0.031, 0.5, 7.0, 9.996, 999.4, 999.6, 45_678.0, 999_999.0];
        let expected =
            ["0", "<.001", "0.031", "0.50", "7", "10.0", "999", "1.00k", "45.7k", "1.00M"];
        assert_eq!(values.map(short), expected);
        assert_eq!([0, 999, 1000, 1_234_567].map(exact), ["0", "999", "1,000", "1,234,567"]);
    }

    #[test]
    fn durations_pick_their_unit() {
        let times = [0, 999, 1500, 999_700, 12_000_000_000, 601_000_000_000, 7_260_000_000_000];
        let expected = ["0", "999ns", "1.50µs", "1.00ms", "12.0s", "10m01s", "2h01m"];
        assert_eq!(times.map(Nanos).map(duration), expected);
    }

    #[test]
    fn a_small_share_is_not_shown_as_zero() {
        assert_eq!([0.0, 1e-6, 0.012, 2.5].map(percent), ["0%", "<.1%", "1.2%", "250%"]);
    }
}
