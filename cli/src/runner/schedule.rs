//! The order of play: start, warm-up, traced rounds, and quiet rounds until there are enough.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::Plan;
use super::contender::{Contender, Load};
use super::halt::{self, Halt};
use super::narrowing::Narrowing;
use super::process::{Quota, Tree, User, keeper};
use super::progress::Progress;
use super::tracer::{self, RECORDING, Tracer, WITHOUT_START_UP};
use super::work::Gauge;
use crate::measures::compare::{Limit, Rounds, Turn, turn_figures};
use crate::measures::{replies, sum_of};

/// A server's traced turn repeats a shorter load, to give the sampler enough to see.
const TRACED_TURN: Duration = Duration::from_millis(600);
/// For a server to go back to its wait, and for a process that was reaped to make its last switch.
const TIME_TO_SETTLE: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    WarmUp,
    Traced,
    Quiet,
    /// In place of quiet, where only the probes can count the work.
    Counted,
    /// Only the replies are traced, which costs every I/O model the same and little.
    Timed,
    /// Quiet, with the server held to a share of a CPU.
    Narrowed,
}

/// Which turn it is.
#[derive(Clone, Copy, Serialize)]
pub struct Slot {
    pub variant: usize,
    pub round: u32,
    pub kind: Kind,
}

#[derive(Clone, Copy, Default, Deserialize)]
pub struct Score {
    pub work: f64,
    pub seconds: f64,
    pub cpu_seconds: f64,
}

impl std::ops::Add for Score {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self {
            work: self.work + other.work,
            seconds: self.seconds + other.seconds,
            cpu_seconds: self.cpu_seconds + other.cpu_seconds,
        }
    }
}

/// Says what each load achieved, and keeps the results. An error about a slot fails its variant.
pub trait Scorer {
    fn before_start(&mut self) -> Result<()> {
        Ok(())
    }
    /// Gives the kernel's counter to follow meanwhile, if any.
    fn before_load(&mut self, slot: Slot, port: u16, logs: &Path) -> Result<Option<Gauge>>;
    fn after_load(&mut self, slot: Slot, load: Load, logs: &Path) -> Result<Score>;
    /// A traced turn comes with its operations: in all, and after any start-up.
    fn after_turn(&mut self, slot: Slot, operations: Option<[f64; 2]>) -> Result<()>;
    fn failed(&mut self, slot: Slot, error: &anyhow::Error) -> Result<()>;
    /// The last `added` of the turns are the round's.
    fn after_round(&mut self, rounds: &mut Rounds, added: usize, seconds: f64) -> Result<()>;
    /// With the variants whose cost was still falling.
    fn after_warm_up(&mut self, rounds: &mut Rounds, unsteady: &[usize]) -> Result<()>;
    /// Gives the kind of round that can measure from here on.
    fn after_tracing(&mut self, _: &mut Rounds) -> Result<Kind> {
        Ok(Kind::Quiet)
    }
}

/// Adds the turns that `rounds` lacks. Nothing that it starts outlives it.
pub fn play(plan: &Plan, rounds: &mut Rounds, scorer: &mut dyn Scorer) -> Result<()> {
    Tree::check_support()?;
    halt::catch_signals()?;
    // The processes of a keeper that is killed come to us.
    nix::sys::prctl::set_child_subreaper(true)?;
    let up = plan.variants.iter().map(|_| None).collect();
    let progress = Progress::new(&plan.title);
    let narrowing = Narrowing::new(plan.narrow, plan.variants.len());
    let mut game = Game {
        narrowing,
        quotas: Vec::new(),
        plan,
        rounds,
        scorer,
        up,
        tracer: None,
        progress,
        round_seconds: 0.0,
        reply_figures: BTreeMap::new(),
    };
    let played = if plan.restart { game.whole_runs() } else { game.paired_turns() };
    game.up.iter_mut().flatten().for_each(Contender::dismiss);
    let quotas = std::mem::take(&mut game.quotas);
    drop(game);
    keeper::end_descendants(Duration::ZERO);
    quotas.into_iter().flatten().for_each(Quota::remove); // For a keeper that was killed.
    played
}

struct Game<'a> {
    plan: &'a Plan,
    rounds: &'a mut Rounds,
    scorer: &'a mut dyn Scorer,
    /// By variant. One that fails leaves, and the others go on while the baseline does.
    up: Vec<Option<Contender<'a>>>,
    tracer: Option<Tracer>,
    progress: Progress,
    narrowing: Narrowing,
    /// By variant, once they are narrowed.
    quotas: Vec<Option<Quota>>,
    /// How long the latest round's loads took.
    round_seconds: f64,
    /// Of the turn that has just ended, if it was timed.
    reply_figures: BTreeMap<String, f64>,
}

impl Game<'_> {
    fn whole_runs(&mut self) -> Result<()> {
        let Plan { quiet_rounds, traced_rounds, .. } = *self.plan;
        for round in 1..=quiet_rounds.max(traced_rounds) as u32 {
            let mut kinds = [(Kind::Quiet, quiet_rounds), (Kind::Traced, traced_rounds)];
            kinds.rotate_left((round as usize + 1) % 2);
            for (kind, _) in kinds.into_iter().filter(|&(_, count)| round as usize <= count) {
                let is_missing = |&variant: &usize| !self.played(variant, kind).contains(&round);
                let missing = Vec::from_iter((0..self.up.len()).filter(is_missing));
                self.round(missing, round, kind)?;
            }
        }
        Ok(())
    }

    fn paired_turns(&mut self) -> Result<()> {
        let Plan { quiet_rounds, traced_rounds, .. } = *self.plan;
        let has_time = self.plan.quiet_seconds.is_none_or(|seconds| seconds > 0.0);
        let quiet_rounds = if has_time && !self.is_enough() { quiet_rounds } else { 0 };
        let mut wanted = Vec::from_iter((1..self.up.len()).filter(|&variant| {
            self.pairs(variant, Kind::Quiet) < quiet_rounds
                || self.pairs(variant, Kind::Traced) < traced_rounds
        }));
        if wanted.is_empty() {
            return Ok(());
        }
        wanted.insert(0, 0);
        for variant in wanted {
            let slot = Slot { variant, round: self.next_round(Kind::Quiet), kind: Kind::Quiet };
            let started = self.start(slot, self.plan.variants[variant].pause);
            if self.settle(slot, started)?.is_none() && variant == 0 {
                return Ok(());
            }
        }
        self.warm_up()?;
        // An answer needs a traced round and two quiet ones.
        let fits = self.seconds_left().is_none_or(|left| left > 3.0 * self.round_seconds);
        ensure!(fits, Halt::TimeUp);
        self.trace()?; // Now, so that what is interrupted later can be explained.
        if self.players(Kind::Quiet, usize::MAX).is_empty() {
            return Ok(());
        }
        let kind = self.scorer.after_tracing(self.rounds)?;
        self.time_replies()?;
        self.measure(kind, quiet_rounds)
    }

    fn warm_up(&mut self) -> Result<()> {
        let begun = Instant::now();
        let mut costs = vec![Vec::new(); self.up.len()];
        for round in 1..=self.plan.quiet_rounds.max(1) {
            let players = self.players(Kind::WarmUp, usize::MAX);
            if players.is_empty() {
                return Ok(());
            }
            self.progress.begin(&format!("warming up, round {round}"));
            for (variant, score) in self.round(players.clone(), round as u32, Kind::WarmUp)? {
                costs[variant].push(score.cpu_seconds / score.work);
            }
            let is_server = |&at: &usize| self.plan.variants[at].server.is_some();
            let is_falling = players.iter().any(|&at| fall(&costs[at]) > 0.05);
            let seconds = begun.elapsed().as_secs_f64();
            let is_long_enough = round >= 9 || (round >= 3 && seconds >= 4.0);
            let is_over = seconds + self.round_seconds > self.plan.warm_up_seconds;
            if !players.iter().any(is_server) || (is_long_enough && !is_falling) || is_over {
                break;
            }
        }
        // Noise alone can make a smaller fall.
        let unsteady = Vec::from_iter((0..costs.len()).filter(|&at| fall(&costs[at]) > 0.25));
        self.scorer.after_warm_up(self.rounds, &unsteady)
    }

    fn trace(&mut self) -> Result<()> {
        let (mut spent, left) = (0.0, self.seconds_left());
        let mut used = vec![0.0; self.up.len()];
        for count in 0.. {
            let players = self.players(Kind::Traced, self.plan.traced_rounds);
            let lacks_samples = players.iter().any(|&at| used[at] < self.plan.traced_cpu_seconds);
            let allowed = match count {
                0 => None,
                // The second round shows whether a command's work is fixed.
                _ if count == 1 || lacks_samples => left.map(|left| left / 3.0),
                _ => self.plan.traced_seconds,
            };
            let needed = spent + self.round_seconds;
            if players.is_empty() || allowed.is_some_and(|allowed| needed > allowed) {
                break;
            }
            let round = self.next_round(Kind::Traced);
            self.progress.begin(&format!("tracing, round {round}"));
            for (variant, score) in self.round(players, round, Kind::Traced)? {
                used[variant] += score.cpu_seconds;
            }
            spent += self.round_seconds;
        }
        Ok(())
    }

    /// For the latencies. A limit on one may take most of the time that is left.
    fn time_replies(&mut self) -> Result<()> {
        if self.plan.timed_seconds == 0.0 {
            return Ok(());
        }
        let limits = self.limits(true);
        let left = self.seconds_left().unwrap_or(f64::MAX);
        let allowed = match limits.is_empty() {
            true => self.plan.timed_seconds.max(4.0 * self.round_seconds).min(left / 4.0),
            false => left * 0.6,
        };
        let begun = Instant::now();
        for round in 1.. {
            let players = self.players(Kind::Timed, usize::MAX);
            let needed = self.round_seconds * if round == 1 { 2.0 } else { 1.0 };
            let fits = begun.elapsed().as_secs_f64() + needed < allowed;
            let is_enough = self.rounds.is_timed_enough(self.plan.precision, &limits);
            let has_replies = |turn: &Turn| turn.timed && !turn.figures.is_empty();
            let is_futile = round > 1 && !self.rounds.turns.iter().any(has_replies);
            if round == 1 && !fits {
                let note = "No time was left to compare latencies. Raise --time-limit.";
                self.rounds.notes.push(note.into());
            }
            if players.is_empty() || !fits || is_enough || is_futile {
                break;
            }
            self.progress.begin(&format!("timing replies, round {round}"));
            self.round(players, round, Kind::Timed)?;
        }
        Ok(())
    }

    /// Those on latencies, or the others.
    fn limits(&self, on_latency: bool) -> Vec<Limit> {
        self.plan.limits.iter().copied().filter(|it| it.figure.is_latency() == on_latency).collect()
    }

    fn measure(&mut self, kind: Kind, most: usize) -> Result<()> {
        let mut own_time = self.plan.quiet_seconds;
        self.progress.begin("measuring");
        for count in 0.. {
            let (players, left) = (self.players(kind, most), self.seconds_left());
            let fits = count == 0 || left.is_none_or(|left| left > self.round_seconds);
            let has_time = fits && own_time.is_none_or(|seconds| seconds > 0.0);
            if players.is_empty() || !has_time || self.is_enough() {
                break;
            }
            let round = self.next_round(kind);
            self.round(players, round, kind)?;
            self.narrowed_round(round, most)?;
            own_time = own_time.map(|seconds| seconds - self.round_seconds);
            let step = match self.seconds_left().or(own_time) {
                Some(left) => format!("round {round}, up to {:.0} s left", left.max(0.0)),
                None => format!("round {round} of {most}"),
            };
            self.progress.update(&step, self.rounds);
        }
        Ok(())
    }

    /// Follows the quiet round with this number, if the load is what limits throughput.
    fn narrowed_round(&mut self, round: u32, most: usize) -> Result<()> {
        self.narrowing.decide();
        let mut first = round;
        if self.narrowing.share.is_some() && self.quotas.is_empty() {
            // The rounds that it took to decide get theirs now.
            first = round.saturating_sub(self.narrowing.rounds_seen() - 1);
            let enclose = |up: &Contender| {
                let quota =
                    Quota::of(up.tree()).context("no cgroup here has the cpu controller")?;
                quota.enclose().and_then(|()| quota.set(self.narrowing.share))?;
                quota.set(None).map(|()| quota)
            };
            match self.up.iter().map(|up| up.as_ref().map(enclose).transpose()).collect() {
                Ok(quotas) => self.quotas = quotas,
                Err(why) => {
                    self.rounds.notes.push(format!("The servers could not be narrowed: {why:#}."));
                    self.narrowing.share = None;
                }
            }
        }
        let is_on = self.narrowing.share.is_some();
        for round in (first..=round).filter(|_| is_on) {
            let before = self.round_seconds;
            let players = self.players(Kind::Quiet, most.saturating_add(1));
            let scores = self.round(players, round, Kind::Narrowed)?;
            self.narrowing.note_narrowed(&scores);
            self.round_seconds += before;
        }
        Ok(())
    }

    fn is_enough(&self) -> bool {
        let precision = self.plan.precision;
        precision > 0.0 && self.rounds.is_enough(precision, &self.limits(false))
    }

    fn seconds_left(&self) -> Option<f64> {
        self.plan.deadline.map(|end| end.duration_since(Instant::now()).as_secs_f64())
    }

    /// The numbers of its rounds, in order.
    fn played(&self, variant: usize, kind: Kind) -> Vec<u32> {
        let is_of_kind = |turn: &&Turn| {
            turn.recording.is_some() == (kind == Kind::Traced) && turn.cpu_share.is_none()
        };
        let own = self.rounds.turns.iter().filter(|turn| turn.run == self.rounds.runs[variant]);
        let own = own.filter(|turn| turn.timed == (kind == Kind::Timed));
        own.filter(is_of_kind).map(|turn| turn.round).collect()
    }

    fn pairs(&self, variant: usize, kind: Kind) -> usize {
        let baseline = self.played(0, kind);
        let is_shared = |round: &&u32| baseline.binary_search(round).is_ok();
        self.played(variant, kind).iter().filter(is_shared).count()
    }

    fn next_round(&self, kind: Kind) -> u32 {
        (0..self.up.len()).flat_map(|variant| self.played(variant, kind)).max().unwrap_or(0) + 1
    }

    /// The baseline with those that have had fewer rounds with it than `most`, or nobody.
    fn players(&self, kind: Kind, most: usize) -> Vec<usize> {
        let plays = |&at: &usize| self.up[at].is_some() && (at == 0 || self.pairs(at, kind) < most);
        let players = Vec::from_iter((0..self.up.len()).filter(plays));
        if players.len() > 1 && players[0] == 0 { players } else { Vec::new() }
    }

    fn round(
        &mut self,
        mut order: Vec<usize>,
        round: u32,
        kind: Kind,
    ) -> Result<Vec<(usize, Score)>> {
        let dice = RandomState::new();
        order.sort_by_key(|variant| dice.hash_one(variant));
        let (mut scores, mut turns) = (Vec::new(), Vec::new());
        self.round_seconds = 0.0;
        for variant in order {
            let slot = Slot { variant, round, kind };
            let Some((score, recording)) = self.attempt(slot)? else { continue };
            scores.push((variant, score));
            turns.push(Turn {
                run: self.rounds.runs[variant].clone(),
                round,
                work: Some(score.work),
                seconds: Some(score.seconds),
                cpu_seconds: Some(score.cpu_seconds),
                recording,
                timed: kind == Kind::Timed,
                figures: std::mem::take(&mut self.reply_figures),
                cpu_share: self.narrowing.share.filter(|_| kind == Kind::Narrowed),
            });
        }
        if kind != Kind::WarmUp {
            let added = turns.len();
            self.rounds.turns.extend(turns);
            self.scorer.after_round(self.rounds, added, self.round_seconds)?;
        }
        Ok(scores)
    }

    /// None if the variant failed.
    fn attempt(&mut self, slot: Slot) -> Result<Option<(Score, Option<PathBuf>)>> {
        if self.plan.restart {
            let started = self.start(slot, false);
            if self.settle(slot, started)?.is_none() {
                return Ok(None);
            }
        }
        match slot.kind {
            Kind::Traced => self.attach(slot.variant, &self.plan.variants[slot.variant].probes)?,
            Kind::Timed => self.attach(slot.variant, &["replies".into()])?,
            Kind::Counted => {
                self.attach(slot.variant, &["syscalls", "uring", "cpu"].map(String::from))?
            }
            Kind::WarmUp | Kind::Quiet | Kind::Narrowed => self.tracer = None,
        }
        let begun = Instant::now();
        let mut turn = self.turn(slot);
        // A pause makes a wait fail with EINTR, which some servers take for fatal.
        let contender = self.up[slot.variant].as_mut().expect("it has started");
        let is_suspect = turn.is_err() && slot.kind == Kind::WarmUp && contender.pauses;
        if is_suspect && contender.has_lost_its_server() {
            turn = self.start(slot, false).and_then(|()| self.turn(slot));
            if turn.is_ok() {
                let name = &self.rounds.runs[slot.variant];
                self.progress.say(&format!("{name} exited after a pause, so it now runs without"));
            }
        }
        self.round_seconds += begun.elapsed().as_secs_f64();
        if self.plan.restart {
            (self.tracer, self.up[slot.variant]) = (None, None);
        }
        self.settle(slot, turn)
    }

    fn start(&mut self, slot: Slot, pauses: bool) -> Result<()> {
        let variant = &self.plan.variants[slot.variant];
        self.scorer.before_start()?;
        if !self.plan.restart {
            self.progress.begin(&format!("starting {}", variant.name));
        }

        let folder = if self.plan.restart { run_folder(slot) } else { "turns".into() };
        self.up[slot.variant] = None;
        self.up[slot.variant] = Some(Contender::start(self.plan, variant, &folder, pauses)?);
        Ok(())
    }

    fn attach(&mut self, variant: usize, probes: &[String]) -> Result<()> {
        let tree = self.up[variant].as_ref().expect("it has started").tree();

        if !self.tracer.as_ref().is_some_and(|tracer| tracer.serves(tree, probes)) {
            let keepers = self.up.iter().flatten().map(|up| up.tree().keeper).collect();
            self.tracer = None;
            self.tracer = Some(Tracer::attach(keepers, probes)?);
        }
        Ok(())
    }

    /// Gives its recording too, if it is traced.
    fn turn(&mut self, slot: Slot) -> Result<(Score, Option<PathBuf>)> {
        let (plan, variant) = (self.plan, &self.plan.variants[slot.variant]);
        let contender = self.up[slot.variant].as_mut().expect("it has started");
        if let Some(tracer) = self.tracer.as_mut().filter(|_| slot.kind == Kind::Timed) {
            tracer.begin_turn(contender.tree(), false)?;
            let gauge = self.scorer.before_load(slot, contender.port, &contender.logs)?;
            // The tracer sleeps meanwhile, or its looks would be in the tail.
            let load = contender.run_load(gauge, None)?;
            let score = self.scorer.after_load(slot, load, &contender.logs)?;
            let parts = tracer.end_turn(contender.tree())?;
            let served = replies::served(&sum_of(&Vec::from_iter(&parts[0].processes)));
            self.reply_figures = turn_figures(&served).into_iter().collect();
            return Ok((score, None));
        }
        if let Some(tracer) = &mut self.tracer {
            contender.wake();
            std::thread::sleep(TIME_TO_SETTLE);
            tracer.begin_turn(contender.tree(), slot.kind == Kind::Counted)?;
        }
        if let Some(Some(quota)) = self.quotas.get(slot.variant) {
            quota.set(self.narrowing.share.filter(|_| slot.kind == Kind::Narrowed))?;
        }
        let repeats = self.tracer.is_some() && variant.server.is_some() && !plan.restart;
        let (begun, mut sum) = (Instant::now(), Score::default());
        loop {
            let gauge = self.scorer.before_load(slot, contender.port, &contender.logs)?;
            let load = contender.run_load(gauge, self.tracer.as_mut())?;
            let load_cpu_seconds = load.load_cpu_seconds.filter(|_| slot.kind == Kind::Quiet);
            let whole_seconds = load.seconds;
            sum = sum + self.scorer.after_load(slot, load, &contender.logs)?;
            if let Some(load_cpu_seconds) = load_cpu_seconds {
                self.narrowing.note_quiet(slot.variant, sum, load_cpu_seconds, whole_seconds);
            }
            if !repeats || begun.elapsed() >= TRACED_TURN {
                break;
            }
        }
        let Some(tracer) = &mut self.tracer else {
            return self.scorer.after_turn(slot, None).map(|()| (sum, None));
        };
        std::thread::sleep(TIME_TO_SETTLE);
        let parts = tracer.end_turn(contender.tree())?;
        contender.rest()?;
        if let Some(counted) = tracer.counted() {
            return Ok((counted, None));
        }
        let (folder, mut labels) = (variant.folder.join(run_folder(slot)), plan.labels.clone());
        labels.insert("variant".into(), variant.name.as_str().into());
        labels.insert("repeat".into(), slot.round.to_string().as_str().into());
        User::make_folder(plan.user.as_ref(), &plan.folder.join(&folder))?;
        for (part, name) in parts.iter().zip([RECORDING, WITHOUT_START_UP]) {
            let path = plan.folder.join(&folder).join(name);
            tracer.save(part, &path, labels.clone())?;
            User::give(plan.user.as_ref(), &path);
        }
        let operations = [0, parts.len() - 1].map(|at| tracer::score(&parts[at]).work);
        self.scorer.after_turn(slot, Some(operations))?;
        Ok((sum, Some(folder.join(RECORDING))))
    }

    /// A failure ends its variant, and only a halt ends more.
    fn settle<T>(&mut self, slot: Slot, result: Result<T>) -> Result<Option<T>> {
        match result {
            Ok(value) => Ok(Some(value)),
            Err(error) if error.is::<Halt>() => Err(error),
            Err(error) => {
                self.up[slot.variant] = None;
                self.progress.begin("");
                self.scorer.failed(slot, &error).map(|()| None)
            }
        }
    }
}

fn run_folder(slot: Slot) -> String {
    format!("{}-{}", slot.round, if slot.kind == Kind::Traced { "traced" } else { "untraced" })
}

/// By what share the last third of the turns cost less than the third before, each at its best.
fn fall(costs: &[f64]) -> f64 {
    let least = |costs: &[f64]| costs.iter().copied().fold(f64::INFINITY, f64::min);
    let mut thirds = costs.rchunks_exact((costs.len() / 3).max(1)).map(least);
    thirds.next().zip(thirds.next()).map_or(0.0, |(last, before)| 1.0 - last / before)
}

#[cfg(test)]
mod tests {
    use super::fall;

    #[test]
    fn a_compiler_at_work_shows_as_a_fall_and_a_disturbed_turn_does_not() {
        assert_eq!(fall(&[40.0, 20.0, 10.0]), 0.5);
        assert_eq!(fall(&[40.0, 20.0, 10.0, 25.0, 10.0, 10.1, 10.0, 10.3, 10.2]), 0.0);
        assert_eq!(fall(&[10.0]), 0.0);
    }
}
