//! What ends all the rounds at once, and the sleep that notices it.

use std::os::fd::BorrowedFd;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::signal::{SigHandler, Signal, signal};

/// Bounds the wait for a signal that came just before a sleep began.
const LONGEST_SLEEP: Duration = Duration::from_millis(250);

static SIGNAL: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);

/// Any other error in a turn is its variant's failure.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
pub enum Halt {
    #[strum(to_string = "interrupted")]
    Signal(u8),
    #[strum(to_string = "the time limit ran out")]
    TimeUp,
}

impl std::error::Error for Halt {}

pub fn catch_signals() -> Result<()> {
    // SAFETY: ignoring a signal installs no code.
    let is_nohup = unsafe { signal(Signal::SIGHUP, SigHandler::SigIgn) }? == SigHandler::SigIgn;
    for number in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
        if number != libc::SIGHUP || !is_nohup {
            signal_hook::flag::register_usize(number, SIGNAL.clone(), number as usize)?;
        }
    }
    Ok(())
}

/// Until a source is readable, and for no longer than `time`. It may end early.
pub fn sleep(sources: &[BorrowedFd], time: Duration, deadline: Option<Instant>) -> Result<()> {
    let left = deadline.map_or(time, |end| end.saturating_duration_since(Instant::now()));
    let mut sources = Vec::from_iter(sources.iter().map(|fd| PollFd::new(*fd, PollFlags::POLLIN)));
    match ppoll(&mut sources, Some(time.min(left).min(LONGEST_SLEEP).into()), None) {
        Ok(_) | Err(Errno::EINTR) => {}
        Err(error) => bail!(error),
    }
    match SIGNAL.load(Ordering::Relaxed) {
        0 if deadline.is_some_and(|end| Instant::now() >= end) => bail!(Halt::TimeUp),
        0 => Ok(()),
        number => bail!(Halt::Signal(number as u8)),
    }
}
