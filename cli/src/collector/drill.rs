//! What `trace` and `stacks` add to the ledger's probes.

use anyhow::Result;

use super::kernel::Kernel;
use super::skeleton::OpenUringtopSkel;
use super::{Collector, Options};

pub enum Drill {}

#[derive(Default)]
pub struct Drilling {}

pub fn configure(_: &mut OpenUringtopSkel, _: &Kernel, _: &Options) -> Result<()> {
    Ok(())
}

impl Collector {
    pub(super) fn start_drilling(&mut self, _: &Kernel, _: &Options) -> Result<()> {
        self.drilling = Drilling::default();
        Ok(())
    }
}
