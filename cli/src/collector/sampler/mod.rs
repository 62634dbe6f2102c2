//! The CPU sampler: a clock on each CPU, whose samples bpf/probes/sampler.h gives an activity.

pub mod anchors;
mod rules;
pub mod shares;

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::Result;
use libbpf_rs::libbpf_sys::PERF_COUNT_SW_CPU_CLOCK;
use libbpf_rs::skel::Skel;
use libbpf_rs::{Link, MapCore, MapFlags};
use rustc_hash::FxHashMap;

use super::perf_event;
use super::read::shared_memory::SharedArray;
use super::read::statistics;
use super::skeleton::types::anchor_limit;
use super::skeleton::{OpenUringtopSkel, UringtopSkel, decode};
use crate::snapshot::Activity;
use anchors::Range;

pub const PROGRAM: &str = "on_sample";
/// 937 Hz is prime, and moves across a millisecond in 15 samples, so that neither the tick nor a
/// program's timers stay in step with it.
pub const PERIOD: Duration = Duration::from_nanos(1_000_000_000 / 937);

const ANCHOR_SLOTS: usize = 1 << anchor_limit::ANCHOR_BITS.0;
/// A clock that has not ticked for this long may have stopped.
const SILENCE: Duration = Duration::from_millis(100);

pub struct Sampler {
    /// Activities for which this kernel has none of the rules' functions.
    pub unanchored: BTreeSet<Activity>,
    clocks: FxHashMap<usize, Link>,
    /// The count of each CPU's ticks at the last check, and when that was.
    ticks: (Vec<u64>, Instant),
}

/// How far the samples can be trusted to stand for all of the CPU time.
#[derive(Clone, Copy, Debug, Default)]
pub struct Gaps {
    /// A CPU had no clock for some of the time.
    pub any: bool,
    /// Ticks missed on CPUs that cannot be given a clock.
    pub lost: u64,
}

/// Within half a per cent of `PERIOD`. A tick holds up its CPU, so with clocks in step another CPU's
/// sample would keep finding its thread waiting for this one: idle, or at a lock.
fn period_of(cpu: usize) -> Duration {
    const GOLDEN_RATIO: f64 = 0.618_033_988_75;
    PERIOD.mul_f64(0.995 + 0.01 * ((cpu + 1) as f64 * GOLDEN_RATIO).fract())
}

pub fn configure(open: &mut OpenUringtopSkel, is_wanted: bool) -> Result<()> {
    open.progs.on_sample.set_autoload(is_wanted);
    Ok(open.maps.bss_anchors.set_value_size((ANCHOR_SLOTS * size_of::<u64>()) as u32)?)
}

impl Sampler {
    /// The error gives the cause and the fix.
    pub fn start(skeleton: &UringtopSkel, ranges: &[Range]) -> Result<Self, String> {
        let programs = skeleton.object().progs().filter(|program| program.autoload());
        let code: Result<Vec<_>> = programs.map(|program| statistics::code_of(&program)).collect();
        let code = code.map_err(|error| error.to_string())?.concat();
        let ranges = &anchors::with_our_programs(ranges, &code);
        if ranges.len() >= ANCHOR_SLOTS {
            return Err(format!("this kernel has over {ANCHOR_SLOTS} anchors; please report it"));
        }
        // SAFETY: the table is dropped here, while the skeleton is borrowed.
        let table = unsafe { SharedArray::<u64>::of(&skeleton.maps.bss_anchors) };
        let table = table.map_err(|error| error.to_string())?;
        let words = ranges.iter().map(Range::packed).chain(std::iter::repeat(u64::MAX));
        for (index, word) in (0..ANCHOR_SLOTS).zip(words) {
            table.slot(index)[0].store(word, Ordering::Relaxed);
        }
        let mut sampler = Self {
            unanchored: anchors::unmarked(ranges),
            clocks: FxHashMap::default(),
            ticks: (vec![], Instant::now()),
        };
        for cpu in perf_event::online_cpus() {
            sampler.start_clock(skeleton, cpu)?;
        }
        Ok(sampler)
    }

    /// Gives a clock to each CPU that has come online. One that went offline lost its own for good.
    pub fn mend(&mut self, skeleton: &UringtopSkel) -> Result<Gaps> {
        let (mut gaps, elapsed) = (Gaps::default(), self.ticks.1.elapsed());
        if elapsed < SILENCE {
            return Ok(gaps);
        }
        let counts = skeleton.maps.sampler_ticks.lookup_percpu(&[0; 4], MapFlags::ANY)?;
        let now: Vec<u64> = counts.iter().flatten().map(|bytes| decode(bytes)).collect();
        let (before, _) = std::mem::replace(&mut self.ticks, (now.clone(), Instant::now()));
        for cpu in perf_event::online_cpus() {
            if now.get(cpu).unwrap_or(&0) != before.get(cpu).unwrap_or(&0) {
                continue;
            }
            gaps.any = true;
            // A virtual CPU may only have been kept waiting, so its clock stays until there is another.
            if self.start_clock(skeleton, cpu).is_err() {
                gaps.lost += elapsed.div_duration_f64(PERIOD) as u64;
            }
        }
        Ok(gaps)
    }

    fn start_clock(&mut self, skeleton: &UringtopSkel, cpu: usize) -> Result<(), String> {
        let (program, period) = (&skeleton.progs.on_sample, period_of(cpu).as_nanos() as u64);
        let clock = perf_event::attach(program, PERF_COUNT_SW_CPU_CLOCK, period, cpu)?;
        self.clocks.extend(clock.map(|clock| (cpu, clock)));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbouring_clocks_pass_through_every_phase_within_a_second() {
        for cpu in 0..256 {
            let drift = period_of(cpu).abs_diff(period_of(cpu + 1)) * 937;
            assert!(drift > PERIOD && period_of(cpu).abs_diff(PERIOD) <= PERIOD / 200, "{cpu}");
        }
    }
}
