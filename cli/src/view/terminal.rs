//! Takes the terminal over, reads its keys, and gives it back on every way out.

use std::io::{self, BufWriter, IsTerminal, Stdout};
use std::mem::ManuallyDrop;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use ratatui::backend::CrosstermBackend;
use ratatui::buffer::Buffer;
use ratatui::crossterm::event::{self, Event};
use ratatui::crossterm::{cursor, execute, terminal};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

/// Whether there is a terminal that can show the view and be typed at.
pub fn is_available() -> bool {
    let dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
    io::stdin().is_terminal() && io::stdout().is_terminal() && !dumb
}

pub enum Input {
    Event(Event),
    None,
    /// A signal asked us to end, or the terminal is gone.
    Closed,
}

pub struct Terminal {
    /// Its own drop would panic on a terminal that has hung up.
    screen: ManuallyDrop<ratatui::Terminal<CrosstermBackend<BufWriter<Stdout>>>>,
    signalled: Arc<AtomicBool>,
}

impl Terminal {
    pub fn open() -> io::Result<Self> {
        let signalled = Arc::new(AtomicBool::new(false));
        for signal in [SIGHUP, SIGINT, SIGQUIT, SIGTERM] {
            signal_hook::flag::register(signal, Arc::clone(&signalled))?;
        }
        // A panic's message would vanish with the alternate screen.
        let report_panic = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            give_back();
            report_panic(panic);
        }));
        let backend = CrosstermBackend::new(BufWriter::with_capacity(1 << 16, io::stdout()));
        let mut terminal =
            Self { screen: ManuallyDrop::new(ratatui::Terminal::new(backend)?), signalled };
        terminal.take_over()?;
        Ok(terminal)
    }

    pub fn draw(&mut self, paint: impl FnOnce(&mut Buffer)) -> io::Result<()> {
        self.screen.draw(|frame| paint(frame.buffer_mut())).map(drop)
    }

    /// Also repairs the screen after something else wrote on it.
    pub fn take_over(&mut self) -> io::Result<()> {
        terminal::enable_raw_mode()?;
        execute!(io::stdout(), terminal::EnterAlternateScreen)?;
        self.screen.clear()
    }

    /// Stops until the shell continues us. Raw mode keeps Ctrl-Z from doing that by itself.
    pub fn suspend(&mut self) -> io::Result<()> {
        give_back();
        crate::collector::suspend();
        self.take_over()
    }

    pub fn read(&mut self, timeout: Duration) -> io::Result<Input> {
        // crossterm reads a terminal that has hung up for ever, so the waiting is done here.
        for timeout in [Duration::ZERO, timeout] {
            if hung_up_within(timeout)? || self.signalled.load(Ordering::Relaxed) {
                return Ok(Input::Closed);
            }
            if event::poll(Duration::ZERO)? {
                return event::read().map(Input::Event);
            }
        }
        Ok(Input::None)
    }
}

/// Returns early for a key or a signal too.
fn hung_up_within(timeout: Duration) -> io::Result<bool> {
    let stdin = io::stdin();
    let mut watched = [PollFd::new(stdin.as_fd(), PollFlags::POLLIN)];
    let milliseconds = timeout.as_micros().div_ceil(1000);
    match poll(&mut watched, PollTimeout::try_from(milliseconds).unwrap_or(PollTimeout::MAX)) {
        Ok(_) | Err(Errno::EINTR) => {}
        Err(error) => return Err(error.into()),
    }
    let gone = PollFlags::POLLHUP | PollFlags::POLLERR | PollFlags::POLLNVAL;
    Ok(watched[0].revents().is_some_and(|events| events.intersects(gone)))
}

fn give_back() {
    if terminal::is_raw_mode_enabled().unwrap_or(true) {
        let _ = execute!(io::stdout(), terminal::LeaveAlternateScreen, cursor::Show);
        let _ = terminal::disable_raw_mode();
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        give_back();
    }
}
