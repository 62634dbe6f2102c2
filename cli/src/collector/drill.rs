//! What `trace` and `stacks` add to the ledger's probes.

use anyhow::{Context, Result};
use libbpf_rs::Link;
use nix::time::{ClockId, clock_gettime};

use super::kernel::Kernel;
use super::shared_memory::fresh;
use super::skeleton::{OpenUringtopSkel, types};
use super::{Collector, Options, load, records, stacks, trace};

pub enum Drill {
    Trace(trace::Filter),
    Stacks(stacks::Selection),
}

#[derive(Default)]
pub struct Drilling {
    /// Visits each measured thread, at the start and at the end.
    walk: Option<Link>,
    pub(super) opcodes: Vec<&'static str>,
    pub(super) spans: Option<trace::Spans>,
    fault_links: Vec<Link>,
}

pub fn configure(open: &mut OpenUringtopSkel, kernel: &Kernel, options: &Options) -> Result<()> {
    let wants_faults = matches!(&options.drill, Some(Drill::Stacks(stacks)) if stacks.is_faults());
    open.progs.drill_threads.set_autoload(options.drill.is_some());
    open.progs.on_minor_fault.set_autoload(wants_faults);
    open.progs.on_major_fault.set_autoload(wants_faults);
    open.maps.spans.set_max_entries(load::page_size())?;
    let capacity = options.probing.capacity.unwrap_or(1.0);
    let scale = |entries: u32| ((f64::from(entries) * capacity) as u32).max(1);
    let fixed = match &options.drill {
        None => return Ok(()),
        Some(Drill::Trace(filter)) => trace::configure(open, kernel, filter, scale)?,
        Some(Drill::Stacks(selection)) => stacks::configure(open, selection, scale)?,
    };
    open.maps.rodata_data.as_deref_mut().context("the BPF object has no options")?.drill = fixed;
    Ok(())
}

impl Collector {
    pub(super) fn start_drilling(&mut self, kernel: &Kernel, options: &Options) -> Result<()> {
        let Some(drill) = &options.drill else { return Ok(()) };
        let opcodes = super::entries::Opcodes(kernel.opcodes.clone());
        self.drilling.opcodes = (0..256).map(|op| keep(&opcodes.name(op))).collect();
        match drill {
            Drill::Trace(filter) => {
                self.drilling.spans = Some(trace::Spans::new(&self.skeleton, filter)?)
            }
            Drill::Stacks(selection) if selection.is_faults() => {
                self.drilling.fault_links = stacks::faults::attach(&self.skeleton)?
            }
            Drill::Stacks(_) => {}
        }
        let walk = self.skeleton.progs.drill_threads.attach()?;
        self.globals_mut().drilled.is_on = 1;
        records::walk(self.drilling.walk.insert(walk), |_| {})
    }

    /// Ends the sleeps, runs and calls that are still open. Returns the moment of that.
    pub(super) fn stop_drilling(&mut self) -> Result<u64> {
        let drilled = &mut self.globals_mut().drilled;
        // SAFETY: a reference is valid to write.
        unsafe { std::ptr::write_volatile(&mut drilled.is_on, 0) };
        let now = monotonic_ns()?;
        drilled.stopped_ns = now;
        if let Some(walk) = self.drilling.walk.take() {
            records::walk(&walk, |_| {})?;
        }
        Ok(now)
    }

    pub(super) fn drilled(&self) -> types::drill_state {
        fresh(&self.globals().drilled)
    }
}

/// The clock of `bpf_ktime_get_ns`, which a time namespace does not shift.
pub(super) fn monotonic_ns() -> Result<u64> {
    let ours = std::time::Duration::from(clock_gettime(ClockId::CLOCK_MONOTONIC)?).as_nanos();
    let offsets = std::fs::read_to_string("/proc/self/timens_offsets").unwrap_or_default();
    Ok((ours as i128 - monotonic_offset(&offsets).unwrap_or(0)) as u64)
}

fn monotonic_offset(offsets: &str) -> Option<i128> {
    let line = offsets.lines().find_map(|line| line.strip_prefix("monotonic"))?;
    let mut numbers = line.split_whitespace().map(str::parse::<i128>);
    Some(numbers.next()?.ok()? * 1_000_000_000 + numbers.next()?.ok()?)
}

/// Keeps one of a fixed set of names for good, so that millions of events can share it.
pub(super) fn keep(name: &str) -> &'static str {
    Box::leak(name.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_namespace_may_be_ahead_or_behind() {
        assert_eq!(monotonic_offset("monotonic  -2  500\nboottime 7 0\n"), Some(-1_999_999_500));
        assert_eq!(monotonic_offset(""), None);
    }
}
