//! One Snapshot as a page: the services and processes, their ledgers, the findings and what was missed.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use super::cells;
use super::grid::{Grid, Period};
use super::processes::{Listed, process_list, ranked};
use super::tables;
use crate::format;
use crate::measures::{Service, replies, services};
use crate::snapshot::{Finding, Model, Process, Snapshot, Text};

const WIDTH: usize = 100;

/// How much of each list to print.
#[derive(Clone, Copy)]
pub struct Limits {
    processes: usize,
    ledgers: usize,
    rows: usize,
    findings: usize,
    /// Whether a service's ledger is followed by those of its processes.
    unfolds: bool,
}

impl Limits {
    pub const READABLE: Self =
        Self { processes: 20, ledgers: 4, rows: 12, findings: 12, unfolds: false };
    pub const NONE: Self = Self {
        processes: usize::MAX,
        ledgers: usize::MAX,
        rows: usize::MAX,
        findings: usize::MAX,
        unfolds: true,
    };
}

pub fn write_page(out: &mut dyn Write, period: Period, limits: Limits) -> io::Result<()> {
    let snapshot = period.snapshot;
    write_heading(out, snapshot)?;
    let all = services(snapshot);
    let totals: Vec<_> = all.iter().map(Service::total).collect();
    let sums = totals.iter().zip(&all).map(|(total, service)| (&**total, service.size()));
    let services = ranked(period, sums);
    let processes = ranked(period, snapshot.processes.iter().map(|process| (process, 1)));
    let several = Vec::from_iter(services.iter().copied().filter(|service| service.size > 1));
    for listed in [&several, &processes].into_iter().filter(|listed| !listed.is_empty()) {
        writeln!(out)?;
        process_list(period, listed).write(out, "", limits.processes)?;
    }
    // Among many services, only event loops earn a ledger; with none, the busiest does.
    let loops = services.iter().take_while(|service| service.process.model != Model::Other).count();
    let ledgers = if services.len() <= limits.ledgers { services.len() } else { loops.max(1) };
    for service in services.iter().take(ledgers.min(limits.ledgers)) {
        write_ledger(out, period, service, limits.rows)?;
    }
    let parts = all.iter().filter(|service| limits.unfolds && service.size() > 1);
    for service in parts {
        for process in ranked(period, service.processes.iter().map(|&process| (process, 1))) {
            write_ledger(out, period, &process, limits.rows)?;
        }
    }
    write_grid(out, &tables::overhead(period), "", usize::MAX)?;
    write_findings(out, snapshot, limits.findings)?;
    write_gaps(out, snapshot)
}

fn write_heading(out: &mut dyn Write, snapshot: &Snapshot) -> io::Result<()> {
    let (start, length) =
        (format::timestamp(snapshot.start_ns), format::duration(snapshot.seconds));
    let processes = format::counted(snapshot.processes.len() as u64, "process", "processes");
    write!(out, "uringtop: {length} from {start} UTC, {processes}")?;
    if !snapshot.host.kernel.is_empty() {
        let cpus = format::counted(snapshot.host.cpus.into(), "CPU", "CPUs");
        write!(out, ", Linux {}, {cpus}", snapshot.host.kernel)?;
    }
    writeln!(out)
}

fn write_ledger(
    out: &mut dyn Write,
    period: Period,
    &Listed { process, size, figures }: &Listed,
    rows: usize,
) -> io::Result<()> {
    let Process { comm, pid, model, .. } = process;
    let exited = if process.exited { ", exited" } else { "" };
    let total = if size > 1 { format!(", {} processes", format::exact(size)) } else { "".into() };
    writeln!(out, "\n== {comm} (pid {pid}, {model}{exited}){total} ==")?;
    if let Some(caveat) = figures.operations.caveat {
        writeln!(out, "  Note: {caveat}.")?;
    }
    if replies::is_untimed(process, period.snapshot) {
        writeln!(out, "  Note: {}.", replies::UNTIMED)?;
    }
    tables::ALL.iter().try_for_each(|layout| write_grid(out, &layout(period, process), "  ", rows))
}

fn write_grid(out: &mut dyn Write, grid: &Grid, indent: &str, rows: usize) -> io::Result<()> {
    if grid.height() == 0 {
        return Ok(());
    }
    writeln!(out, "\n{indent}{}", grid.title)?;
    grid.write(out, &format!("{indent}  "), rows)
}

fn write_findings(out: &mut dyn Write, snapshot: &Snapshot, limit: usize) -> io::Result<()> {
    if snapshot.findings.is_empty() {
        return writeln!(out, "\nFindings: none");
    }
    writeln!(out, "\nFindings")?;
    let mut findings: Vec<_> = snapshot.findings.iter().collect();
    findings.sort_by_key(|finding| Reverse(finding.severity));
    for finding in findings.iter().take(limit) {
        let Finding { id, severity, pid, .. } = finding;
        let process = snapshot.processes.iter().rfind(|process| process.pid == *pid);
        let comm = process.map_or("", |process| &process.comm);
        let expected = if finding.expected { ", expected" } else { "" };
        writeln!(out, "  [{severity}{expected}] {id}: {comm} (pid {pid})")?;
        let advice = format!("Advice: {}", finding.advice);
        let evidence = format!("Evidence: {}", evidence(finding));
        for paragraph in [&*finding.summary, &evidence, &advice] {
            for line in cells::wrap(paragraph, WIDTH - 6) {
                writeln!(out, "      {line}")?;
            }
        }
    }
    if findings.len() > limit {
        writeln!(out, "  ... and {} more (--all lists them)", findings.len() - limit)?;
    }
    Ok(())
}

/// A finding's measurements as `name=value` pairs.
pub fn evidence(finding: &Finding) -> String {
    let pairs = finding.evidence.iter().map(|(name, value)| match value {
        // A recording's strings may hold anything.
        serde_json::Value::String(text) => format!("{name}={}", Text::from(text.as_str())),
        other => format!("{name}={}", Text::from(other.to_string())),
    });
    pairs.collect::<Vec<_>>().join(" ")
}

fn write_gaps(out: &mut dyn Write, snapshot: &Snapshot) -> io::Result<()> {
    writeln!(out, "Lost events: {}", lost_events(snapshot))?;
    for line in estimates(snapshot).iter().flat_map(|text| cells::wrap(text, WIDTH)) {
        writeln!(out, "{line}")?;
    }
    for line in unavailable_tables(snapshot) {
        writeln!(out, "Unavailable: {line}")?;
    }
    Ok(())
}

/// What `~` means. None if everything is exact.
pub fn estimates(snapshot: &Snapshot) -> Option<String> {
    let coverage = format::percent(snapshot.coverage()?);
    let tables = Vec::from_iter(snapshot.estimated.keys().map(Text::as_str)).join(", ");
    Some(format!(
        "Estimated (~): {tables}, from windows that cover {coverage} of the time.{}",
        snapshot.why_one_window().map(|why| format!(" {why}")).unwrap_or_default()
    ))
}

/// `none`, or the count and its causes.
pub fn lost_events(snapshot: &Snapshot) -> String {
    let causes = snapshot.lost.iter().filter(|(_, count)| **count > 0);
    let causes: Vec<_> =
        causes.map(|(cause, count)| format!("{cause} {}", format::exact(*count))).collect();
    if causes.is_empty() {
        return "none".into();
    }
    format!("{} ({})", format::exact(snapshot.lost_total()), causes.join(", "))
}

/// One line per reason, naming the tables that it turned off.
pub fn unavailable_tables(snapshot: &Snapshot) -> Vec<String> {
    let mut by_reason = BTreeMap::<_, Vec<&str>>::new();
    for (table, reason) in &snapshot.unavailable {
        by_reason.entry(reason).or_default().push(table);
    }
    by_reason.iter().map(|(reason, tables)| format!("{} ({reason})", tables.join(", "))).collect()
}
