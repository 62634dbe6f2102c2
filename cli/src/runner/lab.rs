//! `uringtop play`: the runner as `uringtop-lab run` drives it, in lines of JSON.
//!
//! A `Plan` and the `Rounds` so far come on standard input. Each `Event` then goes to standard
//! output, and waits for its answer: `{"Ok": ...}`, or `{"Err": "why the variant has failed"}`.

use std::io::{self, Write};
use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::Signal;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::contender::Load;
use super::schedule::{Kind, Score, Scorer, Slot};
use super::work::Gauge;
use super::{Halt, Plan, play};
use crate::measures::compare::Rounds;

#[derive(Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
enum Event<'a> {
    BeforeStart,
    BeforeLoad {
        slot: Slot,
        port: u16,
    },
    /// The only one whose answer holds something: a `Score`.
    AfterLoad {
        slot: Slot,
        load: Load,
    },
    AfterTurn {
        slot: Slot,
    },
    Failed {
        slot: Slot,
        error: String,
    },
    AfterRound {
        seconds: f64,
        cpu_share: Option<f64>,
    },
    AfterWarmUp {
        unsteady: &'a [usize],
    },
    End {
        is_precise: bool,
    },
}

pub fn run() -> Result<u8> {
    set_pdeathsig(Signal::SIGTERM)?;
    let (plan, mut rounds): (Plan, Rounds) = read()?;
    match play(&plan, &mut rounds, &mut Lab(&plan)) {
        Err(error) if error.is::<Halt>() => return Ok(1),
        played => played?,
    }
    let is_precise = plan.precision > 0.0 && rounds.is_enough(plan.precision, &[]);
    ask(Event::End { is_precise }).map(|()| 0)
}

fn read<T: DeserializeOwned>() -> Result<T> {
    let mut line = String::new();
    ensure!(io::stdin().read_line(&mut line)? > 0, Halt::Signal(libc::SIGHUP as u8));
    Ok(serde_json::from_str(&line)?)
}

fn ask<T: DeserializeOwned>(event: Event) -> Result<T> {
    writeln!(io::stdout(), "{}", serde_json::to_string(&event)?)?;
    read::<Result<T, String>>()?.map_err(|why| anyhow!(why))
}

struct Lab<'a>(&'a Plan);

impl Scorer for Lab<'_> {
    fn before_start(&mut self) -> Result<()> {
        ask(Event::BeforeStart)
    }

    fn before_load(&mut self, slot: Slot, port: u16, _: &Path) -> Result<Option<Gauge>> {
        // It shows where a command's start-up ends.
        let is_command = self.0.variants[slot.variant].server.is_none();
        let gauge = (is_command && slot.kind == Kind::Traced).then_some(Gauge::Disk);
        ask(Event::BeforeLoad { slot, port }).map(|()| gauge)
    }

    fn after_load(&mut self, slot: Slot, load: Load, _: &Path) -> Result<Score> {
        ask(Event::AfterLoad { slot, load })
    }

    fn after_turn(&mut self, slot: Slot, _: Option<[f64; 2]>) -> Result<()> {
        ask(Event::AfterTurn { slot })
    }

    fn failed(&mut self, slot: Slot, error: &anyhow::Error) -> Result<()> {
        ask(Event::Failed { slot, error: format!("{error:#}") })
    }

    fn after_round(&mut self, rounds: &mut Rounds, _: usize, seconds: f64) -> Result<()> {
        let cpu_share = rounds.turns.last().and_then(|turn| turn.cpu_share);
        ask(Event::AfterRound { seconds, cpu_share })
    }

    fn after_warm_up(&mut self, _: &mut Rounds, unsteady: &[usize]) -> Result<()> {
        ask(Event::AfterWarmUp { unsteady })
    }
}
