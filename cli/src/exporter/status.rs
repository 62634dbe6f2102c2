//! The metrics about uringtop itself.

use std::fmt::Display;
use std::time::Duration;

use nix::time::{ClockId, clock_gettime};

use super::exposition::{Kind, Labels, Writer};
use super::totals::Totals;
use crate::snapshot::Nanos;

pub fn write(totals: &Totals, writer: &mut Writer) {
    write_collector(totals, writer);
    write_groups(totals, writer);
    write_process(totals, writer);
}

fn write_collector(totals: &Totals, writer: &mut Writer) {
    let period = &totals.period;

    let help = "1 if the tracepoint is attached.";
    let rows = totals.probes.iter().map(|&(probe, is_on)| (probe, u8::from(is_on)));
    labelled(writer, "uringtop_probe_attached", help, "probe", rows);

    let rows = period.lost.iter().map(|(cause, count)| (cause.as_str(), count));
    labelled(writer, "uringtop_lost_total", "Events that could not be counted.", "cause", rows);

    let help = "1 for each table or table.column that is not measured, and so has no series.";
    let rows = period.unavailable.keys().map(|name| (name.as_str(), 1));
    let rows = rows.filter(|row| !super::catalog::UNEXPORTED.contains(&row.0));
    labelled(writer, "uringtop_unavailable", help, "measurement", rows);

    let help = "1 for each table or table.column that is now estimated from windows.";
    let rows = totals.latest_estimates.keys().map(|name| (name.as_str(), 1));
    labelled(writer, "uringtop_estimated", help, "measurement", rows);
    let help = "Time in which the hot probes ran. Its rate is the coverage: 1 means exact.";
    single(writer, "uringtop_coverage_seconds_total", help, totals.traced.seconds());
    if let Some(budget) = period.budget {
        let help = "The value of --budget, as a share.";
        single(writer, "uringtop_budget_ratio", help, budget.percent.unwrap_or(100.0) / 100.0);
        let help = "Time that the hot probes are reckoned to have taken from the busiest CPU.";
        single(writer, "uringtop_budget_spent_seconds_total", help, budget.seconds.seconds());
    }

    if let Some(recording) = totals.recording {
        let help = "1 while --record writes, and 0 once it has stopped.";
        single(writer, "uringtop_recording", help, u8::from(recording.is_running));
        let help = "Intervals that --record could not write.";
        single(writer, "uringtop_recording_dropped_total", help, recording.dropped);
    }

    let costs = || period.overhead.iter().map(|(probe, cost)| (probe.as_str(), cost));
    let rows = costs().map(|(probe, cost)| (probe, cost.runs));
    labelled(writer, "uringtop_probe_runs_total", "Runs of the BPF program.", "probe", rows);
    let rows = costs().map(|(probe, cost)| (probe, cost.seconds.seconds()));
    labelled(writer, "uringtop_probe_seconds_total", "Time in the BPF program.", "probe", rows);
}

fn write_groups(totals: &Totals, writer: &mut Writer) {
    let help = "Groups that have series of their own.";
    single(writer, "uringtop_groups", help, totals.named_groups());
    single(writer, "uringtop_groups_limit", "The value of --max-groups.", totals.policy.max_groups);
    let help = "Dead groups that were dropped.";
    single(writer, "uringtop_groups_expired_total", help, totals.expired_groups);
    let help = "Processes counted under (other) because there was no room for their group.";
    single(writer, "uringtop_groups_folded_total", help, totals.folded_processes);
}

fn write_process(totals: &Totals, writer: &mut Writer) {
    let build = [("version", env!("CARGO_PKG_VERSION")), ("kernel", &totals.period.host.kernel)];
    let name = "uringtop_build_info";
    writer.describe(name, Kind::Gauge, "The versions of uringtop and of the kernel.");
    writer.series(name, "", &[&Labels::of(build)], 1);

    let start = Nanos(totals.period.start_ns).seconds();
    single(writer, "uringtop_start_time_seconds", "Unix time at which measuring began.", start);
    if let Ok(time) = clock_gettime(ClockId::CLOCK_PROCESS_CPUTIME_ID) {
        let help = "CPU time of the uringtop process, without its probes.";
        single(writer, "uringtop_self_cpu_seconds_total", help, Duration::from(time).as_secs_f64());
    }
    if let Some(bytes) = resident_bytes() {
        let help = "Resident memory of the uringtop process.";
        single(writer, "uringtop_self_resident_bytes", help, bytes);
    }
}

fn resident_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    Some(line.split_whitespace().next()?.parse::<u64>().ok()? * 1024)
}

fn single(writer: &mut Writer, name: &str, help: &str, value: impl Display) {
    writer.describe(name, kind_of(name), help);
    writer.series(name, "", &[], value);
}

/// A family with one label. Without rows, it is left out.
fn labelled<'a>(
    writer: &mut Writer,
    name: &str,
    help: &str,
    label: &str,
    rows: impl Iterator<Item = (&'a str, impl Display)>,
) {
    for (index, (key, value)) in rows.enumerate() {
        if index == 0 {
            writer.describe(name, kind_of(name), help);
        }
        writer.series(name, "", &[&Labels::of([(label, key)])], value);
    }
}

fn kind_of(name: &str) -> Kind {
    if name.ends_with("_total") { Kind::Counter } else { Kind::Gauge }
}
