//! One table of one group: the running totals, by label values.

use super::catalog::{BOUND_POWERS, Layout, SUM_CELL, Source, TIMED_CELL};
use super::exposition::{Kind, Labels};
use crate::snapshot::{Histogram, Value};

/// The label value of whatever was folded together to stay under a limit.
pub const OTHER: &str = "(other)";

#[derive(Debug, Default)]
pub struct Rows {
    /// Sorted.
    keys: Vec<Labels>,
    /// `Layout::width` per key. Floats, as in Prometheus: the time that 10,000 threads spend
    /// asleep would overflow 64 bits of nanoseconds in three weeks.
    cells: Vec<f64>,
}

impl Rows {
    /// Adds one row of a Snapshot's table. Gauges add up too, but of times the longest stands.
    pub fn add(&mut self, layout: &Layout, row: &[Value]) {
        let cells = self.cells_for(layout, &key_of(layout, row));
        for family in &layout.families {
            let cells = &mut cells[family.cell..];
            let value = match family.source {
                Source::Column(position) => row[position],
                Source::Rows => Value::Count(1),
                Source::Histogram => continue,
            };
            match value {
                Value::Count(count) => cells[0] += count as f64,
                Value::Seconds(time) if family.kind == Kind::Gauge => {
                    cells[0] = cells[0].max(time.0 as f64);
                }
                Value::Seconds(time) => cells[0] += time.0 as f64,
                Value::Histogram(histogram) => add_histogram(cells, histogram),
                Value::Flag(flag) => cells[0] = cells[0].max(f64::from(u8::from(flag))),
                Value::Id(_) | Value::Text(_) | Value::Names(_) => {}
            }
        }
    }

    /// Adds the counters and histograms of a group whose processes have all exited.
    pub fn absorb(&mut self, layout: &Layout, mut dead: Self) {
        dead.reset_gauges(layout);
        for (key, counts) in dead.iter(layout) {
            let cells = self.cells_for(layout, key).iter_mut();
            cells.zip(counts).for_each(|(cell, count)| *cell += count);
        }
    }

    /// Makes the row's series exist without adding to them.
    pub fn declare(&mut self, layout: &Layout, row: &[Value]) {
        self.cells_for(layout, &key_of(layout, row));
    }

    pub fn reset_gauges(&mut self, layout: &Layout) {
        for family in layout.families.iter().filter(|family| family.kind == Kind::Gauge) {
            self.cells.chunks_exact_mut(layout.width).for_each(|row| row[family.cell] = 0.0);
        }
    }

    pub fn iter(&self, layout: &Layout) -> impl Iterator<Item = (&Labels, &[f64])> {
        // A table that is not exported has no cells.
        self.keys.iter().zip(self.cells.chunks_exact(layout.width.max(1)))
    }

    fn cells_for(&mut self, layout: &Layout, key: &Labels) -> &mut [f64] {
        let index = match self.keys.binary_search(key) {
            Ok(index) => index,
            Err(_) if self.keys.len() >= layout.max_rows && *key != folded_key(layout) => {
                return self.cells_for(layout, &folded_key(layout));
            }
            Err(index) => {
                self.keys.insert(index, key.clone());
                let start = index * layout.width;
                self.cells.reserve_exact(layout.width);
                self.cells.splice(start..start, std::iter::repeat_n(0.0, layout.width));
                index
            }
        };
        &mut self.cells[index * layout.width..][..layout.width]
    }
}

fn key_of(layout: &Layout, row: &[Value]) -> Labels {
    let mut key = Labels::with_capacity(64);
    for &(name, position) in &layout.labels {
        match row[position] {
            Value::Text(text) => key.push(name, text),
            Value::Id(Some(id)) => key.push(name, &id.to_string()),
            Value::Names([]) => key.push(name, "(none)"),
            Value::Names(names) => key.push(name, &names.join(",")),
            _ => {}
        }
    }
    key
}

fn folded_key(layout: &Layout) -> Labels {
    Labels::of(layout.labels.iter().map(|&(name, _)| (name, OTHER)))
}

fn add_histogram(cells: &mut [f64], histogram: &Histogram) {
    for (bucket, count) in histogram.buckets() {
        let start = Histogram::bucket_start(bucket).0;
        cells[BOUND_POWERS.partition_point(|power| 1 << power <= start)] += count as f64;
    }
    cells[SUM_CELL] += histogram.seconds.0 as f64;
    cells[TIMED_CELL] += histogram.timed as f64;
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::exporter::catalog::{LAYOUTS, MAX_ROWS, PROCESSES};

    #[test]
    fn rows_past_the_limit_are_folded_and_still_counted() {
        let (layout, mut rows) = (&LAYOUTS[PROCESSES], Rows::default());
        for number in 0..MAX_ROWS + 7 {
            rows.add(layout, &[Value::Text(&number.to_string())]);
        }
        assert_eq!(rows.iter(layout).next(), Some((&Labels::of([("model", OTHER)]), &[7.0][..])));
        assert_eq!(rows.iter(layout).count(), MAX_ROWS + 1);
    }
}
