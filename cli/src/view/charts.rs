//! Bars, sparklines and histograms, as styled text.

use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};

use super::theme::Theme;
use crate::measures::{share, total};
use crate::render::cells::pad;
use crate::render::grid::Tone;
use crate::snapshot::{Histogram, Nanos, Path};

pub fn blank(width: usize) -> Span<'static> {
    " ".repeat(width).into()
}

/// Exactly `width` columns. Anything above zero shows.
pub fn bar(theme: Theme, fill: f64, width: usize) -> String {
    let halves = (fill.clamp(0.0, 1.0) * width as f64 * 2.0).ceil() as usize;
    let whole = theme.glyph("━", "=").repeat(halves / 2);
    pad(&(whole + &theme.glyph("╸", "-").repeat(halves % 2)), width, false)
}

pub fn path_bar(theme: Theme, mix: &[(Path, u64)], width: usize) -> Vec<Span<'static>> {
    stacked_bar(theme, mix, width, Tone::Path)
}

/// Each key's share of exactly `width` columns, in the keys' order so that the parts stay put.
pub fn stacked_bar<K: Copy + Ord>(
    theme: Theme,
    mix: &[(K, u64)],
    width: usize,
    tone: fn(K) -> Tone,
) -> Vec<Span<'static>> {
    let all = total(mix.iter().map(|part| part.1));
    let (mut seen, mut drawn) = (0u64, 0);
    let mut in_order = mix.to_vec();
    in_order.sort();
    let mut spans = Vec::new();
    for (key, amount) in in_order {
        seen = seen.saturating_add(amount);
        let end = (share(seen, all) * width as f64).round() as usize;
        let fill = theme.fill(tone(key)).to_string().repeat(end - drawn);
        spans.push(Span::styled(fill, theme.tone(tone(key))));
        drawn = end;
    }
    spans.push(blank(width - drawn));
    spans
}

/// A column per value, scaled to the largest, as `height` rows from the top.
/// The peak stops an eighth short, to stand clear of the line above.
pub fn columns(theme: Theme, values: &[f64], height: usize) -> Vec<String> {
    let levels = theme.glyph(
        [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'],
        [' ', '_', '.', '-', ':', '=', '+', '*', '#'],
    );
    let peak = values.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
    let eighths = |value: f64| (value / peak * (height * 8 - 1) as f64).ceil() as usize;
    let row = |row: usize| {
        values.iter().map(|&value| levels[eighths(value).saturating_sub(row * 8).min(8)]).collect()
    };
    (0..height).rev().map(row).collect()
}

/// Histograms above one another, on a shared logarithmic axis.
pub fn histograms(
    theme: Theme,
    series: &[(String, Style, &Histogram)],
    width: usize,
) -> Vec<Line<'static>> {
    const LABELS: [&str; 12] = [
        "1ns", "10ns", "100ns", "1µs", "10µs", "100µs", "1ms", "10ms", "100ms", "1s", "10s", "100s",
    ];
    let decade_of = |bucket| (Histogram::bucket_start(bucket).0.max(1).ilog10() as usize).min(10);
    let decades = || series.iter().flat_map(|one| one.2.buckets()).map(|used| decade_of(used.0));
    let (Some(lowest), Some(highest)) = (decades().min(), decades().max()) else {
        return Vec::new();
    };
    let edge = |decade: usize| Histogram::bucket_of(Nanos(10u64.pow(decade as u32)));
    let label_width = series.iter().map(|one| one.0.len()).max().unwrap_or(0).min(width / 3) + 1;
    let room = width.saturating_sub(label_width + 6).max(1);
    let (first, buckets) = (edge(lowest), edge(highest + 1) - edge(lowest) + 1);
    // Whole buckets per column, or whole columns per bucket: a fraction would draw a comb.
    let (merged, stretch) = (buckets.div_ceil(room), (room / buckets).clamp(1, 2));
    let position = |bucket: usize| bucket.saturating_sub(first).min(buckets - 1) / merged * stretch;

    let mut lines = Vec::new();
    for (label, style, histogram) in series {
        let mut values = vec![0.0; position(usize::MAX) + stretch];
        for (bucket, count) in histogram.buckets() {
            values[position(bucket)..][..stretch]
                .iter_mut()
                .for_each(|value| *value += count as f64);
        }
        for (label, row) in ["", label].into_iter().zip(columns(theme, &values, 2)) {
            lines.push(Line::styled(pad(label, label_width, false) + &row, *style));
        }
    }
    let mut axis = String::new();
    for (decade, label) in LABELS.iter().enumerate().take(highest + 2).skip(lowest) {
        let at = label_width + position(edge(decade));
        if at >= axis.chars().count() {
            axis = pad(&axis, at, false) + theme.glyph("╵", "|") + label;
        }
    }
    lines.push(axis.dim().into());
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLAIN: Theme = Theme { colour: false, unicode: true };

    #[test]
    fn the_path_bar_splits_by_share_and_keeps_its_width() {
        let drawn = |mix| Line::from(path_bar(PLAIN, mix, 8)).to_string();
        assert_eq!(drawn(&[(Path::Worker, 75), (Path::Inline, 25)]), "iiwwwwww");
        assert_eq!(drawn(&[]), "        ");
    }

    #[test]
    fn a_small_value_shows_and_zero_does_not() {
        assert_eq!(columns(PLAIN, &[0.0, 0.001, 4.0, 8.0], 1), [" ▁▄▇"]);
        assert_eq!([0.0, 0.001, 1.0].map(|fill| bar(PLAIN, fill, 2)), ["  ", "╸ ", "━━"]);
    }

    #[test]
    fn a_histogram_peaks_above_the_label_of_its_duration() {
        let mut histogram = Histogram::default();
        histogram.record(Nanos(2000), 1);
        histogram.record(Nanos(1_000_000), 100);
        let lines = histograms(PLAIN, &[("read".into(), Style::new(), &histogram)], 80);
        let (peak, axis) = (lines[0].to_string(), lines[2].to_string());
        let column = |line: &str, text| line[..line.find(text).unwrap()].chars().count();
        assert_eq!(column(&peak, "▇"), column(&axis, "╵1ms"));
    }
}
