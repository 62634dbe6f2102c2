//! A comparison as tables of formatted cells, which text and Markdown both print.

use std::collections::BTreeSet;

use super::metrics::{Section, Unit};
use super::{Amounts, Comparison, Row, Side};
use crate::format::{self, UNAVAILABLE};
use crate::measures::compare::Timed;
use crate::measures::{self, Change};
use crate::snapshot::Nanos;

const ROWS_PER_SECTION: usize = 12;

pub struct Table {
    /// The headings, then the rows. The first heading is the table's title.
    pub lines: Vec<Vec<String>>,
    /// Whether the columns after the first hold numbers.
    pub numeric: bool,
    pub omitted: usize,
}

pub fn tables(comparison: &Comparison, all: bool) -> Vec<Table> {
    let limit = if all { usize::MAX } else { ROWS_PER_SECTION };
    let costs = comparison.costs.iter().map(|cost| (cost.name, cost.unit, &cost.amounts));
    let totals = section_table(comparison, Section::Totals, &Vec::from_iter(costs), limit);
    let sections = comparison.rows.chunk_by(|a, b| a.metric.section == b.metric.section);
    let sections = sections.filter(|rows| rows[0].metric.section != Section::Totals).map(|rows| {
        let lines =
            rows.iter().map(|Row { name, metric, amounts }| (&**name, metric.unit, amounts));
        section_table(comparison, rows[0].metric.section, &Vec::from_iter(lines), limit)
    });
    let tables = [runs_table(&comparison.runs), conditions_table(comparison), totals].into_iter();
    tables.chain(sections).filter(|table| table.lines.len() > 1).collect()
}

fn line(name: &str, cells: impl Iterator<Item = String>) -> Vec<String> {
    [name.to_owned()].into_iter().chain(cells).collect()
}

fn runs_table(runs: &[Side]) -> Table {
    let fact = |name: &str, cell: &dyn Fn(&Side) -> String| line(name, runs.iter().map(cell));
    let mut lines = vec![
        fact("Runs", &|run| run.name.clone()),
        fact("file", &|run| {
            format!("{}{}", run.file, if run.finished { "" } else { " (unfinished)" })
        }),
        fact("length", &|run| format::duration(run.seconds)),
        fact("processes", &|run| format!("{} ({})", run.processes, run.model)),
        fact("lost events", &|run| format::exact(run.lost)),
    ];
    let count = |run: &Side| run.ops.or(run.operations.map(|count| count as f64));
    let counted = if runs[0].ops.is_some() { "requests" } else { "operations" };
    lines.push(fact(counted, &|run| {
        count(run).map_or(UNAVAILABLE.into(), |n| format::exact(n as u64))
    }));
    lines.push(fact(&format!("{counted}/s"), &|run| {
        cell(
            count(run).filter(|_| run.seconds.0 > 0).map(|n| n / run.seconds.seconds()),
            Unit::Count,
        )
    }));
    for key in runs.iter().flat_map(|run| run.labels.keys()).collect::<BTreeSet<_>>() {
        let value = |run: &Side| run.labels.get(key).map_or("-".into(), ToString::to_string);
        lines.push(fact(&format!("label {key}"), &value));
    }
    for name in runs.iter().flat_map(|run| run.unavailable.keys()).collect::<BTreeSet<_>>() {
        let state =
            |run: &Side| if run.unavailable.contains_key(name) { "no" } else { "yes" }.into();
        lines.push(fact(&format!("measured {name}"), &state));
    }
    let findings = runs.iter().flat_map(|run| &run.findings);
    for id in findings.map(|finding| &finding.id).collect::<BTreeSet<_>>() {
        let worst = |run: &Side| {
            let same = run.findings.iter().filter(|finding| finding.id == *id);
            same.map(|finding| finding.severity).max().map_or("-".into(), |it| it.to_string())
        };
        lines.push(fact(&format!("finding {id}"), &worst));
    }
    Table { lines, numeric: false, omitted: 0 }
}

fn conditions_table(Comparison { runs, conditions, .. }: &Comparison) -> Table {
    let mut lines = vec![line("Conditions that differ", runs.iter().map(|run| run.name.clone()))];
    lines.extend(conditions.iter().map(|condition| {
        let values = condition.values.iter().map(|value| value.as_deref().unwrap_or("-").into());
        line(&condition.name, values)
    }));
    Table { lines, numeric: false, omitted: 0 }
}

fn section_table(
    Comparison { runs, unit, explanation, .. }: &Comparison,
    section: Section,
    rows: &[(&str, Unit, &Amounts)],
    limit: usize,
) -> Table {
    let mut headings = vec![title(section).to_owned()];
    for (suffix, _) in column_groups(rows[0].2, *unit) {
        for (index, run) in runs.iter().enumerate() {
            headings.push(format!("{}{suffix}", run.name));
            headings.extend((index > 0).then(|| "change".into()));
        }
    }
    let mut lines = vec![headings];
    for &(name, shown_as, amounts) in rows.iter().take(limit) {
        let mut cells = vec![name.to_owned()];
        for (suffix, values) in column_groups(amounts, *unit) {
            // The verdict is on the cost per unit, which says little of the cost per second.
            let timed = amounts
                .timed
                .map(|it| if suffix == "/s" && it == Timed::Cost { Timed::Other } else { it });
            for (index, &value) in values.iter().enumerate() {
                let timed_nothing = value.is_none() && section == Section::Latency;
                cells.push(if timed_nothing { "-".into() } else { cell(value, shown_as) });
                let change = Change::between(values[0], value);
                let change = change.map(|it| explanation.worded(&runs[index].name, timed, it));
                cells.extend((index > 0).then(|| change.unwrap_or_default()));
            }
        }
        lines.push(cells);
    }
    Table { lines, numeric: true, omitted: rows.len().saturating_sub(limit) }
}

/// The lists of values to show, each with the suffix of its headings.
fn column_groups(amounts: &Amounts, unit: measures::Unit) -> Vec<(&str, &[Option<f64>])> {
    let Some(per_second) = &amounts.per_second else { return vec![("", &amounts.value)] };
    let suffix = match unit {
        measures::Unit::Request => "/req",
        measures::Unit::Reply => "/reply",
        _ => "/op",
    };
    let per_unit = amounts.per_unit.as_deref().map(|values| (suffix, values));
    [("/s", &per_second[..])].into_iter().chain(per_unit).collect()
}

fn title(section: Section) -> &'static str {
    match section {
        Section::Totals => "Totals",
        Section::Activities => "Where the CPU went",
        Section::Cpu => "CPU time",
        Section::Events => "Events",
        Section::OffCpu => "Time off the CPU",
        Section::Bytes => "Bytes",
        Section::Latency => "Latency",
        Section::Peaks => "Peaks",
    }
}

fn cell(value: Option<f64>, unit: Unit) -> String {
    let Some(value) = value else { return UNAVAILABLE.into() };
    // Batching makes small figures per operation the interesting ones, so they keep their digits.
    let tiny = |below: f64| value > 0.0 && value < below;
    match unit {
        Unit::Seconds if tiny(1e-9) => "<1ns".into(),
        Unit::Seconds => format::duration(Nanos::from_seconds(value)),
        Unit::Bytes if tiny(1.0) => "<1B".into(),
        Unit::Bytes => format::bytes(value),
        Unit::Count if tiny(0.001) => format!("{value:.1e}"),
        Unit::Count if tiny(0.01) => format!("{value:.4}"),
        Unit::Count => format::short(value),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_true_zero_is_shown_as_zero() {
        let counts = [0.0, 0.000_02, 0.0042].map(|value| cell(Some(value), Unit::Count));
        assert_eq!(counts, ["0", "2.0e-5", "0.0042"]);
        assert_eq!([cell(Some(1e-10), Unit::Seconds), cell(None, Unit::Count)], ["<1ns", "n/a"]);
    }
}
