//! Counts the work of `uringtop compare`'s loads from the kernel's own counters, which no probe
//! slows and every I/O model moves alike, and keeps the rounds.

mod meter;
mod tcp;
mod units;

use std::path::Path;

use anyhow::{Result, bail, ensure};

use meter::Reading;
pub use meter::{Gauge, Meter, Metered};
use tcp::Traffic;
use units::{Amount, SAME_WORK, Sample, describe_replies, is_stream, replies_differ};

use super::Plan;
use super::contender::Load;
use super::process::{User, tail};
use super::schedule::{Kind, Score, Scorer, Slot};
use super::tracer::WITHOUT_START_UP;
use crate::format;
use crate::measures::compare::Rounds;

use crate::recording::TurnLog;
use crate::snapshot::Text;

/// How wrk, ab and valkey-benchmark report errors while they exit with status 0.
const COMPLAINTS: [&str; 3] = ["Non-2xx", "Socket errors:", "Error from server"];
/// One turn's replies may stray this far from the variant's earlier ones.
const ONE_TURN: f64 = 0.25;

/// In seconds. No reply over TCP takes less CPU time.
const LEAST_COST: f64 = 2e-7;

/// One variant's loads.
#[derive(Clone, Default)]
struct Tally {
    latest: Option<Metered>,
    /// The latest warm-up load, and all the loads after it.
    traffic: Traffic,
    samples: Vec<Sample>,
    /// The rest are sums over the measured loads.
    scored: Score,
    seconds: f64,
    cpu_seconds: f64,
    load_cpu_seconds: f64,
    other_cpu_seconds: f64,
}

pub struct Counter<'a> {
    plan: &'a Plan,
    /// The work of one load, if the user gave it.
    given: Option<f64>,
    allows_different_work: bool,
    log: TurnLog,
    tallies: Vec<Tally>,
    /// The request bytes of one reply. None for a stream.
    request_size: Option<f64>,
    /// Of commands, once they have been traced.
    amount: Option<Amount>,
    cuts_start_up: bool,
    pub failures: Vec<String>,
}

impl<'a> Counter<'a> {
    pub fn new(plan: &'a Plan, rounds: &Rounds, given: Option<f64>, lenient: bool) -> Result<Self> {
        Ok(Self {
            plan,
            given,
            allows_different_work: lenient,
            log: new_log(plan, rounds)?,
            tallies: vec![Tally::default(); plan.variants.len()],
            request_size: None,
            amount: None,
            cuts_start_up: false,
            failures: Vec::new(),
        })
    }

    /// Adds what weakens the answer, and saves it all.
    pub fn conclude(&mut self, rounds: &mut Rounds) -> Result<()> {
        if let Some(difference) = self.different_replies().filter(|_| rounds.no_verdict.is_none()) {
            self.note_different_work(rounds, &difference);
        }
        rounds.notes.splice(0..0, self.failures.iter().map(|failure| format!("{failure}.")));
        let measured = rounds.runs.iter().zip(&self.tallies).filter(|(_, own)| own.seconds > 0.0);
        let measured = Vec::from_iter(measured);
        let mut paced = Vec::new();
        for &(name, own) in &measured {
            let busy = |cpu_seconds| cpu_seconds / own.scored.seconds;
            if busy(own.load_cpu_seconds) > 0.9 && busy(own.scored.cpu_seconds) < 0.85 {
                paced.push(format!("{name} ({})", format::percent(busy(own.scored.cpu_seconds))));
            }
            let outside = 1.0 - own.scored.cpu_seconds / own.cpu_seconds;
            if outside > 0.1 {
                let (share, what) =
                    (format::percent(outside), if self.has_servers() { "load" } else { "I/O" });
                rounds.notes.push(format!(
                    "{name} used {share} of its CPU time before the {what} began or after it ended. That is left out."
                ));
            }
        }
        if !paced.is_empty() && rounds.narrowed_to().is_none() {
            rounds.notes.push(format!(
                "The load filled a CPU and {} did not, so throughput shows the load's limit. Go by CPU time, or give the load more threads.",
                paced.join(" and ")
            ));
        }
        let total = |part: fn(&Tally) -> f64| self.tallies.iter().map(part).sum::<f64>();
        let others = total(|own| own.other_cpu_seconds) / total(|own| own.seconds);
        if others > 0.15 * std::thread::available_parallelism()?.get() as f64 {
            rounds.notes.push(format!(
                "Other work kept {others:.1} CPUs busy meanwhile, which distorts times."
            ));
        }
        new_log(self.plan, rounds).map(drop)
    }

    fn has_servers(&self) -> bool {
        self.plan.variants[0].server.is_some()
    }

    fn different_replies(&self) -> Option<String> {
        let mut served =
            self.plan.variants.iter().zip(&self.tallies).map(|(v, own)| (&v.name, own.traffic));
        let (baseline, expected) = served.next().filter(|(_, traffic)| traffic.bytes() > 0.0)?;
        let differs = |traffic: Traffic| {
            traffic.bytes() > 0.0 && replies_differ(expected, traffic, SAME_WORK)
        };
        let (name, traffic) = served.find(|&(_, traffic)| differs(traffic))?;
        let [expected, found] = [expected, traffic].map(describe_replies);
        Some(format!(
            "{baseline} sent {expected} and {name} {found}, so one may be answering with errors"
        ))
    }

    fn note_different_work(&self, rounds: &mut Rounds, how: &str) {
        let different = format!("The variants did different work: {how}");
        if self.allows_different_work {
            rounds.notes.push(format!("{different}."));
        } else {
            let advice = "If that is as it should be, add --allow-different-work";
            rounds.no_verdict = Some(format!("{different}. {advice}"));
        }
    }

    fn check_replies(&mut self, slot: Slot, traffic: Traffic, logs: &Path) -> Result<()> {
        let output =
            ["load.out", "load.err"].map(|name| tail(&logs.join(name), 1 << 16)).join("\n");
        let complaint = output.lines().find(|line| COMPLAINTS.iter().any(|one| line.contains(one)));
        if let Some(line) = complaint.filter(|_| !self.allows_different_work) {
            bail!("load reported errors: {}", Text::from(line.trim()));
        }
        ensure!(
            traffic.bytes() >= 1.0 && traffic.exchanges + traffic.connections > 0.5,
            "load sent nothing to its server's TCP port; check how it uses {{port}}"
        );
        ensure!(
            traffic.reply_bytes > 0.0 || traffic.request_bytes > 65_536.0 * traffic.connections,
            "server answered none of the load's requests"
        );
        let earlier = &mut self.tallies[slot.variant].traffic;
        if slot.kind == Kind::WarmUp {
            *earlier = Traffic::default();
        } else if replies_differ(*earlier, traffic, ONE_TURN) && !self.allows_different_work {
            let [before, now] = [*earlier, traffic].map(describe_replies);
            bail!("server went from {before} to {now}, so it may be answering with errors");
        }
        *earlier = *earlier + traffic;
        Ok(())
    }

    fn score(&self, Metered { whole, span }: Metered, kind: Kind) -> Score {
        // A traced turn's recording holds all of its load.
        let part = if self.cuts_start_up && !matches!(kind, Kind::Traced | Kind::Timed) {
            span
        } else {
            whole
        };
        let seconds = if self.cuts_start_up { span.seconds } else { whole.seconds };
        let work = match (self.given, self.request_size) {
            (Some(given), _) if self.cuts_start_up => given * part.bytes / whole.bytes,
            (Some(given), _) => given,
            (None, Some(size)) => part.traffic.request_bytes / size,
            (None, None) if self.has_servers() => part.bytes / 1e6,
            (None, None) if self.amount == Some(Amount::Disk) => part.bytes,
            (None, None) => 1.0,
        };
        Score { work, seconds, cpu_seconds: part.cpu_seconds }
    }

    fn save(&mut self, rounds: &Rounds) -> Result<()> {
        self.log = new_log(self.plan, rounds)?;
        match &rounds.no_verdict {
            Some(why) => bail!("{why}"),
            None => Ok(()),
        }
    }
}

fn new_log(plan: &Plan, rounds: &Rounds) -> Result<TurnLog> {
    let log = TurnLog::create(&plan.folder, rounds)?;
    User::give(plan.user.as_ref(), &plan.folder.join("turns.jsonl"));
    Ok(log)
}

impl Scorer for Counter<'_> {
    fn before_load(&mut self, slot: Slot, _: u16, _: &Path) -> Result<Option<Gauge>> {
        let expected = self.tallies[slot.variant].latest.map_or(f64::MAX, |last| last.whole.bytes);
        Ok(match self.has_servers() {
            true => Some(Gauge::Tcp { under_way: 0.03 * expected }),
            false => self.amount.is_none_or(|amount| amount == Amount::Disk).then_some(Gauge::Disk),
        })
    }

    fn after_load(&mut self, slot: Slot, mut load: Load, logs: &Path) -> Result<Score> {
        if self.has_servers() {
            let traffic = load.metered.whole.traffic;
            self.check_replies(slot, traffic, logs)?;
            ensure!(
                traffic.exchanges < 100.0 || load.cpu_seconds > LEAST_COST * traffic.exchanges,
                "server's port is served by a process that the command did not start, as with Docker; run the server itself"
            );
        } else {
            load.metered.whole.seconds = load.seconds;
            load.metered.whole.cpu_seconds = load.cpu_seconds;
        }
        let score = self.score(load.metered, slot.kind);
        ensure!(score.work > 0.0, "load did none of the work that it did before");
        let own = &mut self.tallies[slot.variant];
        own.latest = Some(load.metered);
        if slot.kind == Kind::Quiet {
            own.scored = own.scored + score;
            own.seconds += load.seconds;
            own.cpu_seconds += load.cpu_seconds;
            own.load_cpu_seconds += load.load_cpu_seconds.unwrap_or(0.0);
            own.other_cpu_seconds += load.other_cpu_seconds;
        }
        Ok(score)
    }

    fn after_turn(&mut self, slot: Slot, operations: Option<[f64; 2]>) -> Result<()> {
        let own = &mut self.tallies[slot.variant];
        own.samples.extend(operations.zip(own.latest).map(|([operations, later], metered)| {
            Sample { operations, after_start_up: later / operations, metered }
        }));
        Ok(())
    }

    fn failed(&mut self, slot: Slot, error: &anyhow::Error) -> Result<()> {
        let name = &self.plan.variants[slot.variant].name;
        let has_played = slot.kind != Kind::WarmUp && self.tallies[slot.variant].latest.is_some();
        let kind = if slot.kind == Kind::Traced { "traced round" } else { "round" };
        let when = if has_played { format!(" in {kind} {}", slot.round) } else { String::new() };
        let failure = format!("{name} failed{when}: {error:#}");
        self.log.add_note(&failure)?;
        self.failures.push(failure);
        Ok(())
    }

    fn after_round(&mut self, rounds: &mut Rounds, added: usize, _: f64) -> Result<()> {
        self.log.add_round(&rounds.turns[rounds.turns.len() - added..])
    }

    fn after_warm_up(&mut self, rounds: &mut Rounds, unsteady: &[usize]) -> Result<()> {
        for &variant in unsteady {
            let name = &rounds.runs[variant];
            let note = format!(
                "{name} was still getting cheaper when the warm-up ended. Raise --time-limit."
            );
            rounds.notes.push(note);
        }
        let traffic = self.tallies[0].traffic;
        self.cuts_start_up = self.has_servers();
        if self.has_servers() && !is_stream(traffic) {
            self.request_size = Some(traffic.request_bytes / traffic.exchanges);
        }
        let unit = match (self.given, self.request_size) {
            (Some(_), _) => "request",
            (None, Some(_)) => "reply",
            (None, None) if self.has_servers() => "MB",
            (None, None) => "run",
        };
        rounds.unit = Some(unit.into());
        self.save(rounds)
    }

    fn after_tracing(&mut self, rounds: &mut Rounds) -> Result<Kind> {
        if self.has_servers() {
            if let Some(how) = self.different_replies().filter(|_| !self.allows_different_work) {
                self.note_different_work(rounds, &how);
            }
            return self.save(rounds).map(|()| Kind::Quiet);
        }
        let traced =
            rounds.runs.iter().zip(&self.tallies).filter(|(_, own)| !own.samples.is_empty());
        let (names, samples): (Vec<_>, Vec<_>) =
            traced.map(|(name, own)| (name, own.samples.clone())).unzip();
        let amount = match (Amount::of(&samples), self.given) {
            (Amount::Different | Amount::Traced, Some(_)) => Amount::Fixed,
            (amount, _) => amount,
        };
        self.amount = Some(amount);
        self.cuts_start_up = amount == Amount::Disk && units::start_ups_are_alike(&samples);
        if amount == Amount::Different {
            let counts = names.iter().zip(&samples).map(|(name, own)| {
                format!("{name} did {} operations a run", format::exact(own[0].operations as u64))
            });
            let how = Vec::from_iter(counts).join(", ");
            self.note_different_work(rounds, &how);
        } else if self.given.is_none() && samples[0][0].operations >= 1000.0 {
            rounds.unit = None;
        }
        for (name, own) in rounds.runs.iter().zip(&self.tallies) {
            let turns = rounds.turns.iter_mut().filter(|turn| turn.run == *name);
            for (turn, sample) in turns.zip(&own.samples) {
                let mut work = self.given.unwrap_or(match amount {
                    Amount::Disk => sample.metered.whole.bytes,
                    Amount::Traced => sample.operations,
                    Amount::Fixed | Amount::Different => 1.0,
                });
                if self.cuts_start_up && sample.after_start_up < 1.0 {
                    let Reading { seconds, cpu_seconds, .. } = sample.metered.span;
                    work *= sample.after_start_up;
                    turn.seconds = Some(seconds * sample.after_start_up);
                    turn.cpu_seconds = Some(cpu_seconds * sample.after_start_up);
                    turn.recording.iter_mut().for_each(|path| path.set_file_name(WITHOUT_START_UP));
                }
                turn.work = Some(work);
            }
        }
        if matches!(amount, Amount::Disk | Amount::Traced) && self.given.is_none() {
            rounds.unit = None;
        }
        if amount == Amount::Traced {
            rounds.notes.push(
                "The commands run for a fixed time and only the probes can count their work, so every round was traced, which slows syscalls more than rings. Give them a fixed amount of work.".into(),
            );
        }
        self.save(rounds)
            .map(|()| if amount == Amount::Traced { Kind::Counted } else { Kind::Quiet })
    }
}
