//! What `trace` and `stacks` add to the ledger's probes.

pub mod stacks;
pub mod trace;

use anyhow::{Context, Result};
use libbpf_rs::Link;

use super::load::kernel::Kernel;
use super::names::{Names, keep};
use super::read::records;
use super::read::shared_memory::fresh;
use super::skeleton::{OpenUringtopSkel, types};
use super::system::{monotonic_ns, page_size};
use super::{Collector, Options};

pub enum Drill {
    Trace(trace::Filter),
    Stacks(stacks::Selection),
}

#[derive(Default)]
pub struct Drilling {
    /// Visits each measured thread, at the start and at the end.
    walk: Option<Link>,
    opcodes: Vec<&'static str>,
    spans: Option<trace::Spans>,
    fault_links: Vec<Link>,
    unwound: stacks::whole::WholeStacks,
}

pub fn configure(open: &mut OpenUringtopSkel, kernel: &Kernel, options: &Options) -> Result<()> {
    let wants_faults = matches!(&options.drill, Some(Drill::Stacks(stacks)) if stacks.is_faults());
    open.progs.drill_threads.set_autoload(options.drill.is_some());
    open.progs.on_minor_fault.set_autoload(wants_faults);
    open.progs.on_major_fault.set_autoload(wants_faults);
    open.maps.spans.set_max_entries(page_size())?;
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
        let names = Names { opcodes: kernel.opcodes.clone() };
        self.drilling.opcodes = (0..256).map(|op| keep(&names.opcode(op))).collect();
        match drill {
            Drill::Trace(filter) => {
                self.drilling.spans = Some(trace::Spans::new(&self.skeleton, filter)?)
            }
            Drill::Stacks(selection) => {
                self.code.send_stacks_to(self.drilling.unwound.sink());
                if selection.is_faults() {
                    self.drilling.fault_links = stacks::faults::attach(&self.skeleton)?
                }
            }
        }
        let walk = self.skeleton.progs.drill_threads.attach()?;
        self.globals_mut().drilled.is_on = 1;
        records::walk(self.drilling.walk.insert(walk), |_| {})
    }

    /// Ends the sleeps, runs and calls that are still open. Returns the moment of that.
    fn stop_drilling(&mut self) -> Result<u64> {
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

    fn drilled(&self) -> types::drill_state {
        fresh(&self.globals().drilled)
    }
}
