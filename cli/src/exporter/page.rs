//! The metrics page, written piece by piece.
//!
//! A page of 200 busy groups runs to megabytes. Each piece is read from the live totals when the
//! client is ready for it, so a slow client holds one piece and no lock. A Snapshot may arrive
//! between two pieces; a series, and a whole histogram, always comes from one.

use std::fmt;
use std::ops::Bound;
use std::sync::{Arc, Mutex, PoisonError};

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{
    DescriptorEncoder, MetricEncoder, NoLabelSet, prometheus_text, text,
};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use super::catalog::{BOUND_POWERS, Family, Kind, LAYOUTS, SUM_CELL};
use super::group::{Group, GroupKey};
use super::status;
use super::totals::{SharedTotals, Totals};

/// A piece ends with the group that brings it to this many lines.
const PIECE_LINES: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Classic,
    OpenMetrics,
}

impl Format {
    pub fn content_type(self) -> &'static str {
        match self {
            Self::Classic => "text/plain; version=0.0.4; charset=utf-8",
            Self::OpenMetrics => "application/openmetrics-text; version=1.0.0; charset=utf-8",
        }
    }
}

/// Yields the pieces of one page. Some are empty.
pub struct Page {
    format: Format,
    registry: Registry,
    cursor: Arc<Cursor>,
    /// The family whose HELP and TYPE lines were the last to be sent.
    described: Option<(usize, usize)>,
}

#[derive(Debug)]
struct Cursor {
    totals: SharedTotals,
    position: Mutex<Position>,
}

#[derive(Clone, Debug)]
enum Position {
    Status,
    Family { table: usize, family: usize, from: Bound<GroupKey> },
    Trailer,
    End,
}

impl Page {
    pub fn new(totals: SharedTotals, format: Format) -> Self {
        let cursor = Arc::new(Cursor { totals, position: Mutex::new(Position::Status) });
        let mut registry = Registry::default();
        registry.register_collector(Box::new(Arc::clone(&cursor)));
        Self { format, registry, cursor, described: None }
    }

    fn write_piece(&mut self, position: &Position) -> Result<String, fmt::Error> {
        let mut piece = String::new();
        match self.format {
            Format::Classic => prometheus_text::encode(&mut piece, &self.registry)?,
            Format::OpenMetrics => text::encode_registry(&mut piece, &self.registry)?,
        }
        match *position {
            Position::Family { table, family, .. } => {
                // The encoder describes the family in every piece. The page must do so once.
                let comments = piece.split_inclusive('\n').take_while(|line| line.starts_with('#'));
                let description: usize = comments.map(str::len).sum();
                let is_empty = description == piece.len();
                if is_empty || self.described.replace((table, family)) == Some((table, family)) {
                    piece.drain(..description);
                }
            }
            Position::Trailer if self.format == Format::OpenMetrics => {
                text::encode_eof(&mut piece)?
            }
            _ => {}
        }
        Ok(piece)
    }
}

impl Iterator for Page {
    type Item = Result<String, fmt::Error>;

    fn next(&mut self) -> Option<Self::Item> {
        let position = self.cursor.position.lock().unwrap_or_else(PoisonError::into_inner).clone();
        (!matches!(position, Position::End)).then(|| self.write_piece(&position))
    }
}

impl Collector for Cursor {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let totals = self.totals.lock();
        let mut position = self.position.lock().unwrap_or_else(PoisonError::into_inner);
        *position = match std::mem::replace(&mut *position, Position::End) {
            Position::Status => {
                status::encode(&totals, &mut encoder)?;
                Position::start_of(0, 0)
            }
            Position::Family { table, family, from } => {
                let metric = &LAYOUTS[table].families[family];
                match encode_groups(&totals, table, metric, from, &mut encoder)? {
                    Some(last) => Position::Family { table, family, from: Bound::Excluded(last) },
                    None => Position::start_of(table, family + 1),
                }
            }
            Position::Trailer | Position::End => Position::End,
        };
        Ok(())
    }
}

impl Position {
    fn start_of(table: usize, family: usize) -> Self {
        match LAYOUTS.get(table) {
            None => Self::Trailer,
            Some(layout) if family == layout.families.len() => Self::start_of(table + 1, 0),
            Some(_) => Self::Family { table, family, from: Bound::Unbounded },
        }
    }
}

/// Writes one piece of a family. Returns its last group if there may be more.
fn encode_groups(
    totals: &Totals,
    table: usize,
    family: &Family,
    from: Bound<GroupKey>,
    encoder: &mut DescriptorEncoder,
) -> Result<Option<GroupKey>, fmt::Error> {
    if !totals.period.has(&family.measurement) {
        return Ok(None);
    }
    let metric_type = match family.kind {
        Kind::Counter => MetricType::Counter,
        Kind::Gauge => MetricType::Gauge,
        Kind::Histogram => MetricType::Histogram,
    };
    let mut encoder = encoder.encode_descriptor(&family.name, &family.help, None, metric_type)?;
    let mut lines = 0;
    for (key, group) in totals.groups.range((from, Bound::Unbounded)) {
        lines += encode_group(group, table, family, &mut encoder)?;
        if lines >= PIECE_LINES {
            return Ok(Some(key.clone()));
        }
    }
    Ok(None)
}

/// Returns the number of lines written.
fn encode_group(
    group: &Group,
    table: usize,
    family: &Family,
    encoder: &mut MetricEncoder,
) -> Result<usize, fmt::Error> {
    let layout = &LAYOUTS[table];
    let mut labels = Vec::from_iter(group.labels.iter().map(|(name, value)| (*name, &**value)));
    let mut lines = 0;
    for (values, cells) in group.tables[table].iter(layout) {
        labels.truncate(group.labels.len());
        labels.extend(layout.labels.iter().map(|(name, _)| *name).zip(values));
        lines += encode_series(family, &cells[family.cell..], encoder.encode_family(&labels)?)?;
    }
    Ok(lines)
}

fn encode_series(
    family: &Family,
    cells: &[f64],
    mut encoder: MetricEncoder,
) -> Result<usize, fmt::Error> {
    let (count, seconds) = (cells[0] as u64, cells[0] / 1e9);
    match (family.kind, family.is_time) {
        (Kind::Counter, false) => encoder.encode_counter::<NoLabelSet, _, u64>(&count, None)?,
        (Kind::Counter, true) => encoder.encode_counter::<NoLabelSet, _, u64>(&seconds, None)?,
        (Kind::Gauge, false) => encoder.encode_gauge(&count)?,
        (Kind::Gauge, true) => encoder.encode_gauge(&seconds)?,
        (Kind::Histogram, _) => return encode_histogram(cells, encoder),
    }
    Ok(1)
}

fn encode_histogram(cells: &[f64], mut encoder: MetricEncoder) -> Result<usize, fmt::Error> {
    let buckets: [(f64, u64); SUM_CELL] = std::array::from_fn(|index| {
        let bound = BOUND_POWERS.get(index).map(|power| (1u64 << power) as f64 / 1e9);
        (bound.unwrap_or(f64::INFINITY), cells[index] as u64)
    });
    let count = buckets.iter().map(|(_, count)| count).sum();
    if count == 0 {
        return Ok(0);
    }
    encoder.encode_histogram::<NoLabelSet>(cells[SUM_CELL] / 1e9, count, &buckets, None)?;
    Ok(buckets.len() + 2)
}
