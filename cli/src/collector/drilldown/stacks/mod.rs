//! Reads the stacks that the kernel has counted.

pub(super) mod faults;
pub(super) mod whole;

use anyhow::{Context, Result};
use libbpf_rs::{MapCore, MapFlags};

use crate::collector::code::Unwound;
use crate::collector::names::nth;
use crate::collector::sampler::PERIOD;
use crate::collector::skeleton::types::{self, code_limit, drill_mode, limit, stack_limit};
use crate::collector::skeleton::{OpenUringtopSkel, decode};
use crate::collector::{Collector, Frame};
use crate::snapshot::{Activity, Nanos, PuntReason, Reason, Role, Text, Waker};

const STACKS: u32 = 1 << 14;
const WEIGHTS: u32 = 1 << 15;
const THREADS: u32 = 1 << 15;
const FILES: u32 = 1 << 11;
/// For the copies of stacks that wait to be unwound.
const RING_BYTES: u32 = 1 << 24;

/// The event whose stacks are taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Sleeps,
    Wakers,
    Punts,
    Faults,
    Cpu,
}

#[derive(Clone)]
pub struct Selection {
    pub source: Source,
    /// Those kept, of sleeps and wakers.
    pub reasons: Vec<Reason>,
    /// Those kept, of CPU samples.
    pub activities: Vec<Activity>,
    /// Keeps each thread's stacks apart, which takes more room.
    pub by_thread: bool,
    /// Or else follows frame pointers only.
    pub unwinds: bool,
}

impl Selection {
    pub(super) fn is_faults(&self) -> bool {
        self.source == Source::Faults
    }
}

#[derive(Clone, Debug)]
pub enum Cause {
    Switch(Reason),
    /// The name is that of a waker outside the process, or empty.
    Wakeup(Reason, Waker, Text),
    Punt(PuntReason, &'static str),
    Fault {
        major: bool,
    },
    Running(Activity),
}

#[derive(Clone, Debug)]
pub struct Sample {
    pub role: Role,
    pub cause: Cause,
    pub process: Text,
    /// Its id and name, with `Selection::by_thread`.
    pub thread: (u32, Text),
    /// Both innermost first.
    pub kernel: Vec<Frame>,
    pub user: Vec<Frame>,
    pub count: u64,
    pub time: Nanos,
}

pub struct Stacks {
    pub samples: Vec<Sample>,
    /// Events that had no room at all.
    pub uncounted: u64,
    /// Events whose stack had no room to be unwound.
    pub uncopied: u64,
}

pub(super) fn configure(
    open: &mut OpenUringtopSkel,
    selection: &Selection,
    scale: impl Fn(u32) -> u32,
) -> Result<types::drill_options> {
    let maps = &mut open.maps;
    // A sample can land on any instruction, where the other events come from a few.
    let variety = if selection.source == Source::Cpu { 4 } else { 1 };
    maps.stacks.set_max_entries(scale(STACKS * variety))?;
    maps.stack_weights.set_max_entries(scale(WEIGHTS * variety))?;
    maps.sleepers.set_max_entries(scale(THREADS))?;
    maps.file_numbers.set_max_entries(scale(FILES))?;
    // Each look has weights of its own, and the stacks that have none need theirs.
    let most_looks = if selection.unwinds { scale(WEIGHTS / 2) } else { 0 };
    if selection.unwinds {
        let ring_bytes = scale(RING_BYTES).clamp(1 << 20, 1 << 30).next_power_of_two();
        maps.code_records.set_max_entries(ring_bytes)?;
    }
    if selection.unwinds && selection.source != Source::Cpu {
        maps.stacks_sent.set_max_entries(most_looks)?;
        maps.bss_code_marks.set_value_size(code_limit::CODE_MARKS.0)?;
        let fixed = maps.rodata_data.as_deref_mut().context("the BPF object has no options")?;
        fixed.marks_code = true;
    }
    maps.stack_scratch.set_max_entries(libbpf_rs::num_possible_cpus()? as u32 + 1)?;
    let mode = match selection.source {
        Source::Sleeps => drill_mode::DRILL_SLEEPS,
        Source::Wakers => drill_mode::DRILL_WAKERS,
        Source::Punts => drill_mode::DRILL_PUNTS,
        Source::Faults => drill_mode::DRILL_FAULTS,
        Source::Cpu => drill_mode::DRILL_SAMPLES,
    };
    let causes = match selection.source {
        Source::Cpu => selection.activities.iter().fold(0, |all, &kept| all | 1 << kept as u32),
        _ => selection.reasons.iter().fold(0, |all, &kept| all | 1 << kept as u32),
    };
    Ok(types::drill_options {
        mode: mode.0,
        causes,
        by_thread: selection.by_thread.into(),
        most_looks,
        shortest_ns: 0,
        keeps_op: [0; 256],
        keeps_syscall: [0; limit::SYSCALL_SLOTS.0 as usize],
    })
}

impl Collector {
    /// Stops counting.
    pub fn finish_stacks(&mut self, source: Source) -> Result<Stacks> {
        self.stop_drilling()?;
        self.code.finish()?;
        let mut samples = Vec::new();
        let mut add = |key: &types::stack_key, whole: Option<&Unwound>, count: u64, ns| {
            samples.push(Sample {
                role: nth(Role::ALL, key.role as usize),
                cause: self.cause(source, key),
                process: Text::from_c_bytes(&key.comm),
                thread: (key.tid, Text::from_c_bytes(&key.thread_comm)),
                kernel: self.frames(key.kernel, |_, address| Frame::Kernel(address))?,
                user: whole::better(self.frames(key.user, Frame::user)?, whole),
                count,
                time: Nanos(if source == Source::Cpu {
                    count * PERIOD.as_nanos() as u64
                } else {
                    ns
                }),
            });
            anyhow::Ok(())
        };
        let (weights, unwound) = (&self.skeleton.maps.stack_weights, self.drilling.unwound.take());
        for (key, weight) in weights.lookup_batch(1024, MapFlags::ANY, MapFlags::ANY)? {
            let (key, weight): (types::stack_key, types::stack_weight) =
                (decode(&key), decode(&weight));
            add(&key, unwound.by_look.get(&key.look), weight.count, weight.ns)?;
        }
        for ((key, whole), &count) in &unwound.running {
            add(&decode(key), Some(whole), count, 0)?;
        }
        let state = self.drilled();
        let uncounted = state.uncounted + state.untracked + unwound.dropped;
        Ok(Stacks { samples, uncounted, uncopied: state.uncopied })
    }

    fn cause(&self, source: Source, key: &types::stack_key) -> Cause {
        let (cause, detail) = (key.cause as usize, key.detail as usize);
        match source {
            Source::Sleeps => Cause::Switch(nth(Reason::ALL, cause)),
            Source::Wakers => Cause::Wakeup(
                nth(Reason::ALL, cause),
                nth(Waker::ALL, detail),
                Text::from_c_bytes(&key.waker_comm),
            ),
            Source::Punts => {
                Cause::Punt(nth(PuntReason::ALL, cause), nth(&self.drilling.opcodes, detail))
            }
            Source::Faults => Cause::Fault { major: cause != 0 },
            Source::Cpu => Cause::Running(nth(Activity::ALL, cause)),
        }
    }

    fn frames(&self, id: u64, frame: fn(u32, u64) -> Frame) -> Result<Vec<Frame>> {
        if id == u64::from(stack_limit::NO_STACK.0) {
            return Ok(Vec::new());
        }
        let Some(bytes) = self.skeleton.maps.stacks.lookup(&id.to_ne_bytes(), MapFlags::ANY)?
        else {
            return Ok(vec![Frame::Lost]);
        };
        let stack: types::stack = decode(&bytes);
        let words = stack.frames.iter().take(stack.depth as usize);
        Ok(words.map(|&word| frame(stack.pid, word)).collect())
    }
}
