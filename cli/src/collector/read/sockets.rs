//! The walk that reads the counters of the targets' sockets, at a cost that has a bound.

use anyhow::Result;
use nix::time::{ClockId, clock_gettime};

use super::shared_memory::fresh;
use crate::collector::Collector;
use crate::collector::skeleton::types::walk_limit;

/// Without it, nothing would remove the connections that the walk adds.
pub const NEEDED_PROBE: &str = "on_socket_end";

const SLOTS_PER_WALK: u64 =
    (walk_limit::STEPS_PER_WALK.0 * walk_limit::EMPTY_SLOTS_PER_STEP.0) as u64;

/// Now, on the clock that a task's start is given on.
pub fn since_boot_ns() -> Result<u64> {
    Ok(std::time::Duration::from(clock_gettime(ClockId::CLOCK_BOOTTIME)?).as_nanos() as u64)
}

impl Collector {
    /// Unless `is_whole`, a large walk leaves some sockets to the next ones. Their bytes come late.
    pub fn walk_sockets(&mut self, is_whole: bool) -> Result<()> {
        let walk = &mut self.globals_mut().socket_walk;
        walk.slots = 0;
        if is_whole {
            walk.stride = 1;
        }
        let Some(link) = &self.walk_sockets else { return Ok(()) };
        self.walk(link)?;
        self.read_holdings()?;
        let walk = &mut self.globals_mut().socket_walk;
        walk.stride = next_stride(walk.stride, fresh(&walk.slots));
        walk.round = walk.round.wrapping_add(1);
        Ok(())
    }
}

/// It changes only when it is well off, since each change makes some sockets wait longer.
fn next_stride(stride: u32, slots_walked: u64) -> u32 {
    if (SLOTS_PER_WALK / 4..=SLOTS_PER_WALK).contains(&slots_walked) {
        return stride;
    }
    let all = slots_walked * u64::from(stride);
    all.div_ceil(SLOTS_PER_WALK).clamp(1, 1 << 16).next_power_of_two() as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stride_keeps_a_walk_within_its_steps() {
        assert_eq!(next_stride(1, 100), 1);
        assert_eq!(next_stride(1, 100_000 * 16), 16);
        assert_eq!(next_stride(16, 100_000), 16);
        assert_eq!(next_stride(16, 10), 1);
    }
}
