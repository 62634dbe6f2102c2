//! Finds the stalls of an event loop in the looks at its threads.
//!
//! A look cannot see a call that came and went since the last one. So time counts only where the
//! loop cannot have turned: in one unbroken sleep, or while work lay waiting for it.

use rustc_hash::FxHashMap;

use super::place::Place;
use crate::collector::names::nth;
use crate::collector::sampler::PERIOD;
use crate::collector::skeleton::types::{look, pose_flag, run_state};
use crate::snapshot::{Call, Holdup, Reason};

pub const SHORTEST_NS: u64 = 20_000_000;
/// A runtime may poll once or twice while it starts, long before it serves.
const TURNS_OF_A_LOOP: u32 = 4;
const AGE_OF_A_LOOP_NS: u64 = 500_000_000;
/// A stall that is in more places than this has the rest under none.
const MOST_PLACES: usize = 256;

#[derive(Debug, PartialEq)]
pub struct Stall {
    pub call: Call,
    pub ns: u64,
    /// Of the cause that took longest.
    pub cause: Holdup,
    pub places: Vec<(Place, u64)>,
}

#[derive(Default)]
pub struct Loop {
    first_ns: u64,
    pub last_ns: u64,
    turns: u32,
    mark: u64,
    /// The last look at the thread that has had the loop since its last turn.
    holder: Option<look>,
    keeps_waiting: bool,
    /// Since that turn. The flag says whether the time counts only if work was waiting.
    spent: FxHashMap<(Holdup, Place, bool), u64>,
}

impl Loop {
    /// `previous` is the last look at the same thread. Returns the stall that this look ends.
    pub fn note(&mut self, look: &look, previous: Option<&look>) -> Option<Stall> {
        if self.first_ns == 0 {
            self.first_ns = look.ns;
        }
        self.last_ns = look.ns;
        let has_slept = previous.is_none_or(|previous| previous.sleeps != look.sleeps);
        let has_turned = look.pose.has(pose_flag::POSE_IS_ATTENDED)
            || previous.is_some_and(|previous| previous.pose.has(pose_flag::POSE_IS_IN_CALL))
            || self.mark != 0 && self.mark != look.mark
            || has_slept && !self.keeps_waiting;
        self.mark = look.mark;
        let is_active = has_slept || !look.pose.is(run_state::STATE_ASLEEP);
        let is_holder = self.holder.is_some_and(|holder| holder.tid == look.tid);
        if has_turned || is_holder {
            self.spend_until(look.ns);
        }
        let stall = has_turned.then(|| self.turn(look)).flatten();
        if is_holder || has_turned && is_active {
            self.holder = Some(*look);
        }
        self.keeps_waiting |= look.pose.has(pose_flag::POSE_KEEPS_WAITING);
        stall
    }

    fn spend_until(&mut self, now: u64) {
        let Some(holder) = &mut self.holder else { return };
        let (pose, ns) = (holder.pose, now.saturating_sub(holder.ns));
        holder.ns = now;
        let (cause, place, needs_proof, ns) = match run_state(pose.state.into()) {
            _ if pose.has(pose_flag::POSE_IS_ATTENDED) => return,
            // Ticks are missed while a hypervisor has the CPU, which is not the program's doing.
            run_state::STATE_RUNNING => {
                (Holdup::Cpu, Place::of_run(&pose), true, ns.min(PERIOD.as_nanos() as u64))
            }
            run_state::STATE_ASLEEP if pose.why() != Reason::Signal => {
                // It may have left the loop to another thread, or wait for the loop's descriptor.
                let may_rest = matches!(pose.why(), Reason::Futex | Reason::PollWait);
                (Holdup::Blocked, Place::of_sleep(&pose, &[]), may_rest, ns)
            }
            _ => return,
        };
        let place = if self.spent.len() < MOST_PLACES { place } else { Place::Unknown };
        *self.spent.entry((cause, place, needs_proof)).or_default() += ns;
    }

    fn turn(&mut self, look: &look) -> Option<Stall> {
        let has_proof = std::mem::take(&mut self.keeps_waiting);
        self.turns = self.turns.saturating_add(1);
        self.spent.retain(|key, _| has_proof || !key.2);
        let ns = self.spent.values().sum();
        let is_established = self.turns > TURNS_OF_A_LOOP
            || look.ns.saturating_sub(self.first_ns + ns) >= AGE_OF_A_LOOP_NS;
        if ns < SHORTEST_NS || !is_established {
            self.spent.clear();
            return None;
        }
        let on_cpu = self.spent.iter().filter(|(key, _)| key.0 == Holdup::Cpu);
        let on_cpu: u64 = on_cpu.map(|(_, ns)| ns).sum();
        let cause = if on_cpu * 2 > ns { Holdup::Cpu } else { Holdup::Blocked };
        let places = std::mem::take(&mut self.spent).into_iter().filter(|(key, _)| key.0 == cause);
        let places = places.map(|((_, place, _), ns)| (place, ns)).collect();
        Some(Stall { call: nth(Call::ALL, look.call.into()), ns, cause, places })
    }
}
