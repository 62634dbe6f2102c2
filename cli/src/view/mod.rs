//! The full-screen view of a measurement or a recording.
//!
//! A `source` feeds the `history`; keys change the `state`; `screen` draws the two. Pages are
//! functions from a `scene` to lines of text, so they are tested without a terminal.

mod capture;
mod charts;
mod columns;
mod compare;
mod detail;
mod help;
mod history;
mod list;
mod notices;
mod panels;
mod player;
mod replies;
mod scene;
mod screen;
mod source;
mod state;
mod subject;
mod terminal;
#[cfg(test)]
mod tests;
mod theme;
mod vitals;

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use ratatui::crossterm::event::Event;

use crate::snapshot::{Snapshot, Text};
pub use capture::Capture;
use history::History;
use player::{Player, Transport};
use screen::Screen;
pub use source::{Feed, Options, Source, Timeline};
use state::{Request, State};
pub use terminal::is_available;
use terminal::{Input, Terminal};
use theme::Theme;

/// A live source must be polled between intervals too, to see exits and to keep up with churn.
const LONGEST_WAIT: Duration = Duration::from_millis(100);

pub enum Ending {
    Quit,
    /// A live source ended. `forgotten` exited processes are missing from its totals.
    SourceEnded {
        totals: Box<Snapshot>,
        forgotten: u64,
    },
}

/// Takes over the terminal until the user quits or a live source ends.
pub fn run(source: &mut dyn Source, options: Options) -> Result<Ending> {
    let mut terminal = Terminal::open().context("cannot set up the terminal; try --batch")?;
    let player = source.timeline().map(|timeline| Player::new(timeline, Instant::now()));
    let mut state = State::new(&options, player.is_some());
    let history = History::counting(options.per, options.expected);
    let mut feeder = Feeder { source, player, history, frozen: None };
    let (title, theme) = (Text::from(options.title), Theme::from_environment());
    let mut stale = true;
    loop {
        let Some(moved) = feeder.advance()? else {
            let History { mut totals, judge, forgotten, .. } = feeder.history;
            totals.findings = judge.findings(&totals);
            return Ok(Ending::SourceEnded { totals: Box::new(totals), forgotten });
        };
        if stale || moved {
            let screen = feeder.screen(&title, theme);
            state.open_awaited(&screen.history.totals);
            terminal.draw(|buffer| screen.draw(&mut state, buffer))?;
        }
        let input = terminal.read(feeder.quiet_for().min(LONGEST_WAIT))?;
        stale = matches!(input, Input::Event(_));
        let request = match input {
            Input::Closed => Some(Request::Quit),
            Input::Event(Event::Key(key)) => state.press(key),
            Input::Event(_) | Input::None => None,
        };
        match request {
            None => {}
            Some(Request::Quit) => return Ok(Ending::Quit),
            Some(Request::Suspend) => terminal.suspend()?,
            Some(Request::Repaint) => terminal.take_over()?,
            Some(Request::RestartTotals) => feeder.history.restart_totals(),
            Some(Request::ToggleBudget) => feeder.source.toggle_budget(),
            Some(Request::Transport(order)) => feeder.obey(order)?,
        }
    }
}

/// Moves intervals from the source into the history, as they happen or as the player says.
struct Feeder<'a> {
    source: &'a mut dyn Source,
    player: Option<Player>,
    history: History,
    /// What a paused live view shows while the history goes on.
    frozen: Option<History>,
}

impl Feeder<'_> {
    /// Whether there is something new to draw. None once a live source has ended.
    fn advance(&mut self) -> Result<Option<bool>> {
        if let Some(player) = &mut self.player {
            return player.play(self.source, &mut self.history, Instant::now()).map(Some);
        }
        Ok(match self.source.next(Duration::ZERO)? {
            Feed::Waiting => Some(false),
            Feed::Ended => None,
            Feed::Interval(interval) => {
                self.history.push(*interval);
                Some(self.frozen.is_none())
            }
        })
    }

    fn quiet_for(&self) -> Duration {
        match &self.player {
            Some(player) => player.quiet_for(Instant::now()).unwrap_or(Duration::MAX),
            None => self.source.quiet_for(),
        }
    }

    /// A live source can only be paused.
    fn obey(&mut self, order: Transport) -> Result<()> {
        match &mut self.player {
            Some(player) => player.obey(order, self.source, &mut self.history, Instant::now())?,
            None => self.frozen = self.frozen.is_none().then(|| self.history.clone()),
        }
        Ok(())
    }

    fn screen<'a>(&'a self, title: &'a str, theme: Theme) -> Screen<'a> {
        let player = self.player.as_ref();
        let paused = self.frozen.is_some() || player.is_some_and(|player| player.paused);
        let history = self.frozen.as_ref().unwrap_or(&self.history);
        Screen { title, theme, history, paused, player }
    }
}
