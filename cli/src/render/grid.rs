//! A table of formatted cells, which the plain text prints and the live view paints.

use std::io::{self, Write};
use std::mem::take;

use unicode_width::UnicodeWidthStr;

use super::cells;
use crate::format::{self, UNAVAILABLE};
use crate::measures::{Figures, share, total};
use crate::snapshot::{Activity, Nanos, Path, Process, Role, Snapshot, Text};

/// Whether amounts are shown as they were counted or divided by the period.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scale {
    Totals,
    Rates,
}

/// The period that a table describes.
#[derive(Clone, Copy)]
pub struct Period<'a> {
    pub snapshot: &'a Snapshot,
    pub scale: Scale,
    /// The names given to `--per`.
    pub per: &'a [Text],
}

impl Period<'_> {
    pub fn figures(&self, process: &Process) -> Figures {
        Figures::of(process, self.snapshot, self.per)
    }

    pub fn per_second(&self, amount: u64) -> f64 {
        amount as f64 / self.snapshot.seconds.seconds().max(1e-9)
    }

    pub fn count(&self, count: u64) -> String {
        match self.scale {
            Scale::Totals => format::exact(count),
            Scale::Rates => format::rate(self.per_second(count)),
        }
    }

    /// Puts `~` before a figure from this `table` or `table.column`, if that is an estimate.
    pub fn mark(&self, source: &str, figure: String) -> String {
        let is_figure = figure.starts_with(|first: char| first.is_ascii_digit() || first == '<');
        let is_estimate = is_figure && self.snapshot.estimated.contains_key(source);
        if is_estimate { format!("~{figure}") } else { figure }
    }

    /// The same for a figure that rests on the count of operations.
    pub fn mark_operations(&self, figure: String) -> String {
        self.mark("completions", self.mark("syscalls", figure))
    }

    /// As a rate, a time is a share of one CPU or thread.
    pub fn time(&self, time: Nanos) -> String {
        match self.scale {
            Scale::Totals => format::duration(time),
            Scale::Rates => format::percent(self.per_second(time.0) / 1e9),
        }
    }

    pub fn operations(&self, figures: &Figures) -> String {
        self.mark_operations(figures.operations.count.map_or(UNAVAILABLE.into(), |n| self.count(n)))
    }

    /// An amount per operation, or a dash where there were no operations.
    pub fn per_operation(
        &self,
        of: &Figures,
        amount: Option<u64>,
        show: fn(f64) -> String,
    ) -> String {
        let blank = if amount.and(of.operations.count).is_some() { "-" } else { UNAVAILABLE };
        self.mark_operations(of.operations.each(amount).map_or(blank.into(), show))
    }

    /// The heading of a column of counts.
    pub fn heading(&self, name: &str) -> String {
        match self.scale {
            Scale::Totals => name.into(),
            Scale::Rates => format!("{name}/s"),
        }
    }
}

/// What a cell means, for outputs that have colour.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Tone {
    #[default]
    Plain,
    Alarm,
    Role(Role),
    Path(Path),
    Activity(Activity),
}

#[derive(Clone, Debug, Default)]
pub struct Cell {
    pub text: String,
    pub tone: Tone,
    /// How much of a bar to fill, in a column of bars.
    pub fill: f64,
}

impl From<String> for Cell {
    fn from(text: String) -> Self {
        Self { text, ..Self::default() }
    }
}

impl From<&str> for Cell {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<Role> for Cell {
    fn from(role: Role) -> Self {
        Self { tone: Tone::Role(role), ..role.as_str().into() }
    }
}

impl From<Path> for Cell {
    fn from(path: Path) -> Self {
        Self { tone: Tone::Path(path), ..path.as_str().into() }
    }
}

impl From<Activity> for Cell {
    fn from(activity: Activity) -> Self {
        Self { tone: Tone::Activity(activity), ..activity.as_str().into() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Label,
    Number,
    /// Drawn by the live view alone.
    Bar,
}

#[derive(Clone, Debug)]
pub struct Column {
    pub heading: String,
    pub kind: Kind,
    /// A narrow screen drops the optional columns, last first.
    pub optional: bool,
    pub cells: Vec<Cell>,
}

impl Column {
    pub fn width(&self) -> usize {
        self.cells.iter().map(|cell| cell.text.width()).fold(self.heading.width(), usize::max)
    }
}

#[derive(Clone, Debug)]
pub struct Grid {
    pub title: &'static str,
    /// The Snapshot's name for the table.
    pub table: &'static str,
    pub columns: Vec<Column>,
}

impl Grid {
    pub fn height(&self) -> usize {
        self.columns.first().map_or(0, |column| column.cells.len())
    }

    /// The headings and the first `limit` rows.
    pub fn lines(&self, limit: usize) -> Vec<String> {
        let columns = self.columns.iter().filter(|column| column.kind != Kind::Bar);
        let columns: Vec<_> = columns.map(|column| (column, column.width())).collect();
        let line = |row: Option<usize>| {
            let cells = columns.iter().map(|(column, width)| {
                let text = row.map_or(&column.heading, |row| &column.cells[row].text);
                cells::pad(text, *width, column.kind == Kind::Number)
            });
            cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
        };
        [None].into_iter().chain((0..self.height().min(limit)).map(Some)).map(line).collect()
    }

    pub fn write(&self, out: &mut dyn Write, indent: &str, limit: usize) -> io::Result<()> {
        self.lines(limit).iter().try_for_each(|line| writeln!(out, "{indent}{line}"))?;
        if self.height() > limit {
            writeln!(out, "{indent}... and {} more (--all lists them)", self.height() - limit)?;
        }
        Ok(())
    }
}

/// Builds a Grid from rows, one column at a time.
pub struct Builder<'a, R> {
    period: Period<'a>,
    rows: Vec<R>,
    grid: Grid,
}

impl<'a, R> Builder<'a, R> {
    pub fn new(period: Period<'a>, table: &'static str, title: &'static str, rows: Vec<R>) -> Self {
        Self { period, rows, grid: Grid { title, table, columns: Vec::new() } }
    }

    fn column<C: Into<Cell>>(mut self, heading: &str, kind: Kind, cell: impl Fn(&R) -> C) -> Self {
        let marked = |cell: Cell| match kind {
            Kind::Number => Cell { text: self.period.mark(self.grid.table, cell.text), ..cell },
            _ => cell,
        };
        let cells = self.rows.iter().map(|row| marked(cell(row).into())).collect();
        self.grid.columns.push(Column { heading: heading.into(), kind, optional: false, cells });
        self
    }

    pub fn label<C: Into<Cell>>(self, heading: &str, cell: impl Fn(&R) -> C) -> Self {
        self.column(heading, Kind::Label, cell)
    }

    pub fn number<C: Into<Cell>>(self, heading: &str, cell: impl Fn(&R) -> C) -> Self {
        self.column(heading, Kind::Number, cell)
    }

    pub fn count(self, name: &str, count: impl Fn(&R) -> u64) -> Self {
        let period = self.period;
        self.number(&period.heading(name), |row| period.count(count(row)))
    }

    /// A table's main count. Among totals, its rate follows it.
    pub fn main_count(self, name: &str, count: impl Fn(&R) -> u64) -> Self {
        let period = self.period;
        let counted = self.count(name, &count);
        match period.scale {
            Scale::Rates => counted,
            Scale::Totals => {
                counted.number("/s", |row| format::rate(period.per_second(count(row)))).optional()
            }
        }
    }

    /// A count of things that went wrong, which stands out unless it is zero.
    pub fn alarm(self, name: &str, count: impl Fn(&R) -> u64) -> Self {
        let period = self.period;
        self.number(&period.heading(name), |row| Cell {
            tone: if count(row) > 0 { Tone::Alarm } else { Tone::Plain },
            ..period.count(count(row)).into()
        })
    }

    pub fn time(self, heading: &str, time: impl Fn(&R) -> Nanos) -> Self {
        let period = self.period;
        self.number(heading, |row| period.time(time(row)))
    }

    pub fn bytes(self, bytes: impl Fn(&R) -> u64) -> Self {
        self.named_bytes("BYTES", bytes)
    }

    pub fn named_bytes(self, name: &str, bytes: impl Fn(&R) -> u64) -> Self {
        let period = self.period;
        self.number(&period.heading(name), |row| match period.scale {
            Scale::Totals => format::bytes(bytes(row) as f64),
            Scale::Rates => format::bytes(period.per_second(bytes(row))),
        })
    }

    /// A duration that is the same at every scale, such as a percentile.
    pub fn latency(self, heading: &str, time: impl Fn(&R) -> Option<Nanos>) -> Self {
        self.number(heading, |row| time(row).map_or("-".into(), format::duration))
    }

    /// Bars in proportion to the column's sum.
    pub fn bar(self, amount: impl Fn(&R) -> (u64, Tone)) -> Self {
        let whole = total(self.rows.iter().map(|row| amount(row).0));
        let cell = |row: &R| {
            let (part, tone) = amount(row);
            Cell { text: String::new(), tone, fill: share(part, whole) }
        };
        self.column("", Kind::Bar, cell).optional()
    }

    /// Lets a narrow screen drop the last column.
    pub fn optional(mut self) -> Self {
        if let Some(column) = self.grid.columns.last_mut() {
            column.optional = true;
        }
        self
    }

    /// Blanks the last column if the ledger column behind it was not measured, or marks an estimate.
    pub fn needs(mut self, name: &str) -> Self {
        let name = format!("{}.{name}", self.grid.table);
        for cell in self.grid.columns.last_mut().into_iter().flat_map(|column| &mut column.cells) {
            *cell = match self.period.snapshot.has(&name) {
                true => Cell { text: self.period.mark(&name, take(&mut cell.text)), ..*cell },
                false => UNAVAILABLE.into(),
            };
        }
        self
    }

    /// Drops the last column if it says nothing.
    pub fn unless_zero(mut self) -> Self {
        let blank =
            |cell: &Cell| matches!(cell.text.trim_start_matches('~'), "" | "-" | "0" | "0%" | "0B");
        if self.grid.columns.last().is_some_and(|column| column.cells.iter().all(blank)) {
            self.grid.columns.pop();
        }
        self
    }

    pub fn build(self) -> Grid {
        self.grid
    }
}
