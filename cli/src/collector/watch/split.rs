//! Splits one reply's time by what the thread that owed it was doing. That thread's last stays off
//! the CPU are exact, and the looks at it stand in for the time before them.

use super::history::History;
use super::place::{DISK, Place, is_sending};
use crate::collector::names::syscalls;
use crate::collector::sampler::PERIOD;
use crate::collector::skeleton::types::{
    look, pose, pose_flag, run_state, sampled_reply, stay, syscall_kind,
};
use crate::measures::divide;
use crate::snapshot::{Holdup, Nanos, Reason, Waker};

/// The read and the answer.
const OWN_STEPS: f64 = 2.0;
/// Steps count as ordinary while they take no more than this many times the usual.
const ORDINARY: f64 = 3.0;
/// The usual step is this quantile, since most replies can be victims of the same slow one.
const USUAL_QUANTILE: f64 = 0.25;
/// This many reads of one connection in a row are a burst.
const BURST: f64 = 8.0;
/// Without steps, a run is ordinary work if this share of the looks at it saw the loop serve.
const SERVING_LOOKS: f64 = 0.25;
const MISSED_TICKS: u64 = 3;

#[derive(Clone, Debug, PartialEq)]
pub struct Piece {
    pub cause: Holdup,
    pub place: Place,
    pub ns: u64,
}

/// A reply's time, but for the judgement of its thread's time on the CPU.
#[derive(Default)]
pub struct Split {
    pieces: Vec<Piece>,
    running_ns: u64,
    /// The looks that found the thread running, each with whether its loop was moving on.
    runs: Vec<(pose, bool)>,
    /// Steps and repeats since the arrival, if the hot probes saw all that time.
    progress: Option<(f64, f64)>,
    is_own_burst: bool,
}

impl Split {
    /// The reply's stays are in order. `reader` is the thread that read the request, if another answered it. `has_stays` is false if
    /// the reply's own are not those of `owner`.
    pub fn new(
        reply: &sampled_reply,
        owner: &History,
        reader: Option<&History>,
        has_stays: bool,
    ) -> Self {
        let mut split = Self { is_own_burst: reply.was_repeated != 0, ..Self::default() };
        let (arrived, answered) = (reply.arrived_ns, reply.answered_ns);
        let read = reply.read_ns.clamp(arrived, answered);
        let mut end = answered;
        if reply.hold != 0 {
            end = reply.written_ns.clamp(read, answered);
            split.add(Holdup::Network, Place::of_hold(reply.hold), answered - end);
        }
        let begin = if reader.is_some() { read } else { arrived };
        let has_stays = has_stays && reply.is_running != 0;
        let is_seen = |stay: &&stay| has_stays && stay.back_ns > reply.traced_ns;
        let stays = Vec::from_iter(reply.stays.iter().filter(is_seen));
        let exact_from = match stays.first() {
            Some(oldest) => oldest.left_ns,
            None if !has_stays => end,
            // Stays are kept from a thread's first step on.
            None if f64::from(reply.steps) <= OWN_STEPS => read,
            None => reply.traced_ns,
        };
        let exact_from = exact_from.clamp(begin, end);
        let last_wait = stays.iter().rfind(|stay| is_idle(&stay.pose) && stay.back_ns > begin);
        let awaited = last_wait.map_or(Place::Unknown, |stay| {
            // Another client's request wakes the loop too, and the answer may only follow it.
            let is_by_interrupt = stay.pose.waker >= Waker::Irq as u8;
            let has_read = stay.back_ns > reply.read_ns;
            if is_by_interrupt && has_read && reply.steps.wrapping_sub(stay.pose.steps) > 1 {
                let used_disk =
                    |stay: &&stay| stay.left_ns > read && stay.pose.has(pose_flag::POSE_USED_DISK);
                return if stays.iter().any(used_disk) {
                    Place::named(DISK)
                } else {
                    Place::Unknown
                };
            }
            Place::of_wait(&stay.pose, &stay.woken_by, has_read)
        });

        if let Some(reader) = reader {
            split.add_looks(reader, arrived, read, &Place::Unknown);
        }
        split.add_looks(owner, begin, exact_from, &awaited);
        let mut at = exact_from;
        for stay in &stays {
            let [left, queued, back] =
                [stay.left_ns, stay.queued_ns, stay.back_ns].map(|ns| ns.clamp(at, end));
            split.add_run(owner, at, left);
            // A thread of a pool that sleeps until it is handed the request is not blocked.
            if reader.is_some() && stay.left_ns < read {
                let place = Place::of_wait(&stay.pose, &stay.woken_by, true);
                split.add(Holdup::Waiting, place, queued.saturating_sub(left));
            } else {
                split.add_sleep(&stay.pose, &stay.woken_by, queued.saturating_sub(left), &awaited);
            }
            split.add_wait_for_cpu(owner, &stay.pose, queued.max(left), back);
            at = back;
        }
        split.add_run(owner, at, end);
        if has_stays && reader.is_none() && arrived >= reply.traced_ns {
            split.progress = Some(progress_since(reply, owner, &stays));
        }
        split
    }

    /// The CPU time of one step, if it is known.
    pub fn step_time(&self) -> Option<Nanos> {
        self.progress.map(|(steps, _)| Nanos((self.running_ns as f64 / steps) as u64))
    }

    /// Pieces that add up to `ns`, or none if nothing is known of that time.
    pub fn finish(mut self, owner: &History, ns: u64) -> Vec<Piece> {
        let (ordinary, place) = self.ordinary_work(owner);
        let long = self.running_ns - ordinary;
        self.add(Holdup::Queue, place, ordinary);
        // One long piece of work is where the looks saw the loop stand still.
        if self.runs.iter().any(|(_, has_moved)| !has_moved) {
            self.runs.retain(|(_, has_moved)| !has_moved);
        }
        let mut places = Vec::from_iter(self.runs.iter().map(|(pose, _)| Place::of_run(pose)));
        if places.is_empty() {
            places.push(Place::Unknown);
        }
        for (ns, place) in divide(long, std::iter::repeat_n(1, places.len())).zip(places) {
            self.add(Holdup::Cpu, place, ns);
        }
        // A reply can be older than the oldest look.
        let known = Vec::from_iter(self.pieces.iter().map(|piece| piece.ns));
        for (piece, ns) in self.pieces.iter_mut().zip(divide(ns, known.iter().copied())) {
            piece.ns = ns;
        }
        self.pieces
    }

    /// How much of the time on the CPU went to other, ordinary requests.
    fn ordinary_work(&self, owner: &History) -> (u64, Place) {
        let running = self.running_ns as f64;
        let Some((steps, repeats)) = self.progress else {
            let serves = |(pose, has_moved): &&(pose, bool)| *has_moved || is_serving(pose);
            let serving = self.runs.iter().filter(serves).count() as f64;
            let is_ordinary = serving >= SERVING_LOOKS * self.runs.len() as f64;
            let share = if is_ordinary { 1.0 } else { serving / self.runs.len() as f64 };
            return ((running * share) as u64, Place::Unknown);
        };
        let others = steps - OWN_STEPS;
        let moving = self.runs.iter().filter(|(_, has_moved)| *has_moved).count();
        let is_steady = moving * 2 >= self.runs.len();
        if repeats >= BURST.max(others / 2.0) && is_steady && !self.is_own_burst {
            let place = Place::named("a burst on one other connection");
            return ((running * others / steps) as u64, place);
        }
        let usual = owner.step_times.quantile(USUAL_QUANTILE).map_or(0.0, |time| time.0 as f64);
        let each = if running <= ORDINARY * usual * steps { running / steps } else { usual };
        (((each * others) as u64).min(self.running_ns), Place::Unknown)
    }

    fn add(&mut self, cause: Holdup, place: Place, ns: u64) {
        match self.pieces.iter_mut().find(|piece| piece.cause == cause && piece.place == place) {
            Some(piece) => piece.ns += ns,
            None if ns > 0 => self.pieces.push(Piece { cause, place, ns }),
            None => {}
        }
    }

    fn add_looks(&mut self, thread: &History, from: u64, to: u64, awaited: &Place) {
        for (look, ns) in thread.covering(from, to) {
            match run_state(look.pose.state.into()) {
                run_state::STATE_RUNNING => {
                    let stolen = self.add_theft(ns);
                    self.running_ns += ns - stolen;
                    self.note_run(thread, look);
                }
                run_state::STATE_ASLEEP => self.add_sleep(&look.pose, &[], ns, awaited),
                _ => self.add_ready(thread, &look.pose, ns),
            }
        }
    }

    fn add_run(&mut self, thread: &History, from: u64, to: u64) {
        let runs = thread.covering(from, to).filter(|it| it.0.pose.is(run_state::STATE_RUNNING));
        let stolen: u64 = runs.map(|(_, ns)| self.add_theft(ns)).sum();
        self.running_ns += to - from - stolen;
        let looks = thread.within(from, to).filter(|look| look.pose.is(run_state::STATE_RUNNING));
        looks.for_each(|look| self.note_run(thread, look));
    }

    /// For the time from one look at a running thread to the next. The sampler misses ticks only
    /// while the whole CPU stands still. Returns how long that was.
    fn add_theft(&mut self, ns: u64) -> u64 {
        let period = PERIOD.as_nanos() as u64;
        let stolen = if ns > MISSED_TICKS * period { ns - period } else { 0 };
        self.add(Holdup::Runqueue, Place::named("the hypervisor"), stolen);
        stolen
    }

    fn note_run(&mut self, thread: &History, look: &look) {
        let has_moved = thread.around(look.ns).any(|other| {
            other.pose.steps != look.pose.steps || other.mark != 0 && other.mark != look.mark
        });
        self.runs.push((look.pose, has_moved));
    }

    fn add_sleep(&mut self, pose: &pose, woken_by: &[u8], ns: u64, awaited: &Place) {
        if ns == 0 {
        } else if pose.why() == Reason::Socket && is_sending(pose) {
            self.add(Holdup::Network, Place::named("a full send buffer"), ns);
        } else if is_idle(pose) {
            self.add(Holdup::Waiting, Place::of_batch(pose).unwrap_or_else(|| awaited.clone()), ns);
        } else {
            self.add(Holdup::Blocked, Place::of_sleep(pose, woken_by), ns);
        }
    }

    /// A stay knows only who had the CPU last, so any looks in that time decide.
    fn add_wait_for_cpu(&mut self, thread: &History, last: &pose, from: u64, to: u64) {
        let is_ready =
            |pose: &&pose| pose.is(run_state::STATE_QUEUED) || pose.is(run_state::STATE_THROTTLED);
        let looks = thread.within(from, to).map(|look| &look.pose);
        let mut poses = Vec::from_iter(looks.filter(is_ready));
        if poses.is_empty() {
            poses.push(last);
        }
        let parts = divide(to.saturating_sub(from), std::iter::repeat_n(1, poses.len()));
        parts.zip(poses).for_each(|(ns, pose)| self.add_ready(thread, pose, ns));
    }

    fn add_ready(&mut self, thread: &History, pose: &pose, ns: u64) {
        if pose.is(run_state::STATE_THROTTLED) {
            self.add(Holdup::Throttled, thread.quota.clone(), ns);
        } else if ns > 0 {
            self.add(Holdup::Runqueue, Place::of_rival(pose), ns);
        }
    }
}

/// Whether a sleeping thread would wake for a request, or for the answer to one of its own.
fn is_idle(pose: &pose) -> bool {
    use Reason::*;
    matches!(pose.why(), UringWait | EpollWait | PollWait | AioWait | Socket | Idle)
}

fn is_serving(pose: &pose) -> bool {
    let (kind, reason) = syscalls::behaviour(pose.syscall.into());
    pose.has(pose_flag::POSE_IS_IN_CALL)
        || reason == Reason::Socket
        || [syscall_kind::SYSCALL_READ, syscall_kind::SYSCALL_ON_FILE].contains(&kind)
}

/// The thread's steps and repeats since the arrival. Between two readings they are taken to have
/// come evenly.
fn progress_since(reply: &sampled_reply, thread: &History, stays: &[&stay]) -> (f64, f64) {
    let since = |pose: &pose| {
        [reply.steps.wrapping_sub(pose.steps), reply.repeats.wrapping_sub(pose.repeats)]
            .map(|count| f64::from(count as i32).max(0.0))
    };
    let arrived = reply.arrived_ns;
    let of_looks = thread.around(arrived).filter(|look| look.ns < reply.answered_ns);
    let of_looks = of_looks.map(|look| (look.ns.max(reply.traced_ns), since(&look.pose)));
    let of_stays = stays
        .iter()
        .flat_map(|stay| [stay.left_ns, stay.back_ns].map(|ns| (ns, since(&stay.pose))));
    let readings = Vec::from_iter(of_looks.chain(of_stays).chain([(reply.answered_ns, [0.0; 2])]));
    let after = readings.iter().filter(|it| it.0 >= arrived).min_by_key(|it| it.0);
    let before = readings.iter().filter(|it| it.0 < arrived).max_by_key(|it| it.0);
    let after = after.copied().unwrap_or_default();
    let (early, counts) = before.copied().unwrap_or(after);
    let part = (after.0 - arrived) as f64 / (after.0 - early).max(1) as f64;
    let [steps, repeats] = [0, 1].map(|at| after.1[at] + (counts[at] - after.1[at]) * part);
    (steps.max(OWN_STEPS), repeats)
}
