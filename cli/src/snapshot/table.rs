//! What every table has in common: rows that merge by key, and columns that outputs can walk.

use std::cmp::Ordering;
use std::ops::Deref;

use serde::{Deserialize, Deserializer, Serialize};

use super::{Histogram, Nanos, Text};

/// How a column behaves when two periods are added.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Merge {
    Key,
    Sum,
    Peak,
    Latest,
}

/// What becomes of a table or column when a budget runs the hot probes only in windows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnderBudget {
    /// It needs no hot probe.
    Exact,
    /// The windows give its shares, and it is scaled up.
    Estimated,
    /// Its events are too rare to scale, so it has only those that a window met.
    Glimpsed,
    /// A window shows too little of it.
    Unavailable,
}

#[derive(Debug, Serialize)]
pub struct Column {
    pub name: &'static str,
    #[serde(rename = "type")]
    pub kind: &'static str,
    pub merge: Merge,
    pub help: &'static str,
    /// Every value that a closed key can have.
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub values: &'static [&'static str],
}

#[derive(Debug, Serialize)]
pub struct Schema {
    pub name: &'static str,
    pub help: &'static str,
    /// The keys, then the values.
    pub columns: &'static [Column],
}

/// One cell of a row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    Count(u64),
    Seconds(Nanos),
    Histogram(&'a Histogram),
    /// A number that names something, such as a thread or a CPU.
    Id(Option<u32>),
    Flag(bool),
    Text(&'a str),
    Names(&'a [Text]),
}

pub trait Field {
    const TYPE: &str;
    const VALUES: &[&str] = &[];
    fn value(&self) -> Value<'_>;
}

macro_rules! fields {
    ($($type:ty as $name:literal: |$field:ident| $value:expr;)+) => {$(
        impl Field for $type {
            const TYPE: &str = $name;
            fn value(&self) -> Value<'_> {
                let $field = self;
                $value
            }
        }
    )+};
}

fields! {
    u64 as "count": |count| Value::Count(*count);
    Nanos as "seconds": |nanos| Value::Seconds(*nanos);
    Histogram as "histogram": |histogram| Value::Histogram(histogram);
    u32 as "id": |id| Value::Id(Some(*id));
    Option<u32> as "id": |id| Value::Id(*id);
    bool as "flag": |flag| Value::Flag(*flag);
    Text as "text": |text| Value::Text(text);
    Vec<Text> as "names": |names| Value::Names(names);
}

pub trait Additive {
    fn accumulate(&mut self, other: &Self);
    fn scale(&mut self, factor: f64);
}

impl Additive for u64 {
    fn accumulate(&mut self, other: &Self) {
        *self = self.saturating_add(*other);
    }

    fn scale(&mut self, factor: f64) {
        *self = (*self as f64 * factor).round() as u64;
    }
}

impl Additive for Nanos {
    fn accumulate(&mut self, other: &Self) {
        *self = *self + *other;
    }

    fn scale(&mut self, factor: f64) {
        self.0.scale(factor);
    }
}

impl Additive for Histogram {
    fn accumulate(&mut self, other: &Self) {
        self.merge(other);
    }

    fn scale(&mut self, factor: f64) {
        *self = self.extrapolated(factor);
    }
}

/// The joint peak of two processes that live at once. Counts add up; an age or a flag does not.
pub trait Concurrent: Ord + Sized {
    fn beside(self, other: Self) -> Self {
        self.max(other)
    }
}

impl Concurrent for Nanos {}
impl Concurrent for bool {}
impl Concurrent for u64 {
    fn beside(self, other: Self) -> Self {
        self.saturating_add(other)
    }
}

pub trait Row: Clone {
    const SCHEMA: &'static Schema;
    fn compare_keys(&self, other: &Self) -> Ordering;
    /// Adds a later row that has the same keys.
    fn merge(&mut self, later: &Self);
    /// Adds another process's row that has the same keys and covers the same period.
    fn merge_concurrent(&mut self, other: &Self);
    /// The row with every counter multiplied.
    fn scaled(&self, factor: f64) -> Self;
    /// The cells, in the order of the schema's columns.
    fn values(&self) -> Vec<Value<'_>>;
}

/// Rows in key order, one per key.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Table<R>(Vec<R>);

impl<R: Row> Table<R> {
    pub fn add(&mut self, row: R) {
        match self.position(&row) {
            Ok(index) => self.0[index].merge(&row),
            Err(index) => self.0.insert(index, row),
        }
    }

    pub(super) fn merge_by(&mut self, other: &Self, merge: fn(&mut R, &R)) {
        for row in &other.0 {
            match self.position(row) {
                Ok(index) => merge(&mut self.0[index], row),
                Err(index) => self.0.insert(index, row.clone()),
            }
        }
    }

    pub fn retain(&mut self, keep: impl FnMut(&R) -> bool) {
        self.0.retain(keep);
    }

    fn position(&self, row: &R) -> Result<usize, usize> {
        self.0.binary_search_by(|present| present.compare_keys(row))
    }
}

impl<R> Default for Table<R> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<R> Deref for Table<R> {
    type Target = [R];
    fn deref(&self) -> &[R] {
        &self.0
    }
}

impl<R: Row> From<Vec<R>> for Table<R> {
    fn from(mut rows: Vec<R>) -> Self {
        rows.sort_by(R::compare_keys);
        rows.dedup_by(|later, earlier| {
            let same = earlier.compare_keys(later).is_eq();
            if same {
                earlier.merge(later);
            }
            same
        });
        Self(rows)
    }
}

impl<R: Row> FromIterator<R> for Table<R> {
    fn from_iter<I: IntoIterator<Item = R>>(rows: I) -> Self {
        Vec::from_iter(rows).into()
    }
}

impl<'de, R: Row + Deserialize<'de>> Deserialize<'de> for Table<R> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::deserialize(deserializer).map(Self::from)
    }
}

/// A table of any row type, for outputs that treat them all alike.
pub trait AnyTable {
    fn schema(&self) -> &'static Schema;
    fn rows(&self) -> Vec<Vec<Value<'_>>>;
    fn has_rows(&self) -> bool;
}

impl<R: Row> AnyTable for Table<R> {
    fn schema(&self) -> &'static Schema {
        R::SCHEMA
    }

    fn rows(&self) -> Vec<Vec<Value<'_>>> {
        self.0.iter().map(R::values).collect()
    }

    fn has_rows(&self) -> bool {
        !self.0.is_empty()
    }
}

/// Declares the row types and the `Ledger` that holds one table of each.
macro_rules! ledger {
    ($(
        #[doc = $help:literal]
        $table:ident: $row:ident($($key:ident: $key_type:ty),+) is $budget:ident {
            $(#[doc = $column_help:literal] $column:ident: $type:ty = $merge:ident $(but $exception:ident)?,)+
        }
    )+) => {
        $(
            #[doc = $help]
            #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
            pub struct $row {
                $(pub $key: $key_type,)+
                $(#[doc = $column_help] #[serde(default)] pub $column: $type,)+
            }

            impl Row for $row {
                const SCHEMA: &'static Schema = &Schema {
                    name: stringify!($table),
                    help: $help.trim_ascii(),
                    columns: &[
                        $(ledger!(@column $key, $key_type, Key, ""),)+
                        $(ledger!(@column $column, $type, $merge, $column_help),)+
                    ],
                };

                fn compare_keys(&self, other: &Self) -> std::cmp::Ordering {
                    ($(&self.$key,)+).cmp(&($(&other.$key,)+))
                }

                fn merge(&mut self, later: &Self) {
                    $(ledger!(@merge $merge, self.$column, later.$column);)+
                }

                fn merge_concurrent(&mut self, other: &Self) {
                    $(ledger!(@beside $merge, self.$column, other.$column);)+
                }

                #[allow(unused_mut, unused_variables, reason = "a table may have no counter")]
                fn scaled(&self, factor: f64) -> Self {
                    let mut row = self.clone();
                    $(ledger!(@scale $merge, row.$column, factor);)+
                    row
                }

                fn values(&self) -> Vec<Value<'_>> {
                    vec![$(self.$key.value(),)+ $(self.$column.value(),)+]
                }
            }
        )+

        /// Every table of one process.
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(default)]
        pub struct Ledger {
            $(#[doc = $help] pub $table: Table<$row>,)+
        }

        impl Ledger {
            pub const SCHEMAS: &[&Schema] = &[$($row::SCHEMA),+];

            /// Each `table`, and each `table.column` that is an exception in its table.
            pub fn under_budget(wanted: UnderBudget) -> impl Iterator<Item = &'static str> {
                const ALL: &[(&str, UnderBudget)] = &[$(
                    (stringify!($table), UnderBudget::$budget),
                    $($((concat!(stringify!($table), ".", stringify!($column)), UnderBudget::$exception),)?)+
                )+];
                ALL.iter().filter(move |named| named.1 == wanted).map(|named| named.0)
            }

            pub fn merge(&mut self, later: &Self) {
                $(self.$table.merge_by(&later.$table, Row::merge);)+
            }

            /// Adds a process that lives beside those already in this ledger.
            pub fn merge_concurrent(&mut self, other: &Self) {
                $(self.$table.merge_by(&other.$table, Row::merge_concurrent);)+
            }

            pub fn tables(&self) -> Vec<&dyn AnyTable> {
                vec![$(&self.$table),+]
            }

            pub fn is_empty(&self) -> bool {
                $(self.$table.is_empty())&&+
            }

            /// Empties the table that has this name.
            pub fn clear(&mut self, table: &str) {
                $(if table == stringify!($table) { self.$table = Table::default(); })+
            }
        }
    };
    (@column $name:ident, $type:ty, $merge:ident, $help:literal) => {
        Column {
            name: stringify!($name),
            kind: <$type>::TYPE,
            merge: Merge::$merge,
            help: $help.trim_ascii(),
            values: <$type>::VALUES,
        }
    };
    (@beside Peak, $total:expr, $other:expr) => { $total = $total.beside($other) };
    (@beside $merge:ident, $total:expr, $other:expr) => { ledger!(@merge $merge, $total, $other) };
    (@scale Sum, $value:expr, $factor:expr) => { $value.scale($factor) };
    (@scale $merge:ident, $value:expr, $factor:expr) => {};
    (@merge Sum, $total:expr, $later:expr) => { $total.accumulate(&$later) };
    (@merge Peak, $total:expr, $later:expr) => { $total = $total.max($later) };
    (@merge Latest, $total:expr, $later:expr) => { $total.clone_from(&$later) };
}
pub(super) use ledger;
