//! The metrics about uringtop itself.

use std::fmt;

use nix::time::{ClockId, clock_gettime};
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;

use super::totals::Totals;
use crate::snapshot::Nanos;

pub fn encode(totals: &Totals, encoder: &mut DescriptorEncoder) -> fmt::Result {
    encode_collector(totals, encoder)?;
    encode_groups(totals, encoder)?;
    encode_process(totals, encoder)
}

fn encode_collector(totals: &Totals, encoder: &mut DescriptorEncoder) -> fmt::Result {
    let period = &totals.period;

    let help = "1 if the tracepoint is attached.";
    let rows = totals.probes.iter().map(|&(probe, on)| (probe, ConstGauge::new(u64::from(on))));
    labelled(encoder, "uringtop_probe_attached", help, "probe", rows)?;

    let help = "Events that could not be counted.";
    let rows = period.lost.iter().map(|(cause, &count)| (&**cause, ConstCounter::new(count)));
    labelled(encoder, "uringtop_lost", help, "cause", rows)?;

    let help = "1 for each table or table.column that is not measured, and so has no series.";
    let rows = period.unavailable.keys().map(|name| (&**name, ConstGauge::new(1u64)));
    labelled(encoder, "uringtop_unavailable", help, "measurement", rows)?;

    let costs = || period.overhead.iter().map(|(probe, cost)| (&**probe, cost));
    let rows = costs().map(|(probe, cost)| (probe, ConstCounter::new(cost.runs)));
    labelled(encoder, "uringtop_probe_runs", "Runs of the BPF program.", "probe", rows)?;
    let rows = costs().map(|(probe, cost)| (probe, ConstCounter::new(cost.seconds.seconds())));
    labelled(encoder, "uringtop_probe_seconds", "Time in the BPF program.", "probe", rows)
}

fn encode_groups(totals: &Totals, encoder: &mut DescriptorEncoder) -> fmt::Result {
    let groups = ConstGauge::new(totals.named_groups() as u64);
    single(encoder, "uringtop_groups", "Groups that have series of their own.", groups)?;
    let limit = ConstGauge::new(totals.policy.max_groups as u64);
    single(encoder, "uringtop_groups_limit", "The value of --max-groups.", limit)?;
    let expired = ConstCounter::new(totals.expired_groups);
    single(encoder, "uringtop_groups_expired", "Dead groups that were dropped.", expired)?;
    let help = "Processes counted under (other) because there was no room for their group.";
    single(encoder, "uringtop_groups_folded", help, ConstCounter::new(totals.folded_processes))
}

fn encode_process(totals: &Totals, encoder: &mut DescriptorEncoder) -> fmt::Result {
    let build = [("version", env!("CARGO_PKG_VERSION")), ("kernel", &totals.period.host.kernel)];
    let help = "The versions of uringtop and of the kernel.";
    encoder
        .encode_descriptor("uringtop_build", help, None, MetricType::Info)?
        .encode_info(&build)?;

    let start = ConstGauge::new(Nanos(totals.period.start_ns).seconds());
    single(encoder, "uringtop_start_time_seconds", "Unix time at which measuring began.", start)?;
    if let Ok(time) = clock_gettime(ClockId::CLOCK_PROCESS_CPUTIME_ID) {
        let seconds = ConstCounter::new(std::time::Duration::from(time).as_secs_f64());
        let help = "CPU time of the uringtop process, without its probes.";
        single(encoder, "uringtop_self_cpu_seconds", help, seconds)?;
    }
    if let Some(bytes) = resident_bytes() {
        let help = "Resident memory of the uringtop process.";
        single(encoder, "uringtop_self_resident_bytes", help, ConstGauge::new(bytes))?;
    }
    Ok(())
}

fn resident_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    Some(line.split_whitespace().next()?.parse::<u64>().ok()? * 1024)
}

fn single(
    encoder: &mut DescriptorEncoder,
    name: &str,
    help: &str,
    metric: impl EncodeMetric,
) -> fmt::Result {
    metric.encode(encoder.encode_descriptor(name, help, None, metric.metric_type())?)
}

/// A family with one label. Without rows, it is left out.
fn labelled<'a>(
    encoder: &mut DescriptorEncoder,
    name: &str,
    help: &str,
    label: &str,
    rows: impl Iterator<Item = (&'a str, impl EncodeMetric)>,
) -> fmt::Result {
    let mut rows = rows.peekable();
    let Some((_, first)) = rows.peek() else { return Ok(()) };
    let mut family = encoder.encode_descriptor(name, help, None, first.metric_type())?;
    rows.try_for_each(|(value, metric)| metric.encode(family.encode_family(&[(label, value)])?))
}
