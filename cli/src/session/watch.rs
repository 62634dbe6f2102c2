//! Sleeps until a signal arrives, the targets exit, the collector needs attention or time is up.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

pub enum Event {
    Signalled,
    TargetsExited,
    Pressure,
    Nothing,
}

pub struct Watch {
    signals: UnixStream,
    /// None for a target that cannot exit, such as the host.
    running: Option<Vec<OwnedFd>>,
}

impl Watch {
    pub fn new() -> Result<Self> {
        let (signals, sender) = UnixStream::pair()?;
        for signal in [SIGINT, SIGTERM, SIGHUP] {
            if signal != SIGHUP || !is_ignored(signal) {
                signal_hook::low_level::pipe::register(signal, sender.try_clone()?)?;
            }
        }
        Ok(Self { signals, running: None })
    }

    pub fn follow(&mut self, pid: u32) -> Result<()> {
        let running = self.running.get_or_insert_default();
        match Pid::from_raw(pid as i32).map(|pid| pidfd_open(pid, PidfdFlags::empty())) {
            Some(Ok(process)) => running.push(process),
            None | Some(Err(rustix::io::Errno::SRCH)) => {}
            Some(Err(error)) => {
                return Err(error).context(
                    "cannot watch so many processes; raise `ulimit -n`, or use --comm or --cgroup",
                );
            }
        }
        Ok(())
    }

    pub fn wait(&mut self, pressure: BorrowedFd, timeout: Duration) -> Result<Event> {
        // All must exit, so watching one at a time is enough.
        let target = match &self.running {
            Some(running) if running.is_empty() => return Ok(Event::TargetsExited),
            running => running.iter().flatten().last().map(AsFd::as_fd),
        };
        let sources = [self.signals.as_fd(), pressure].into_iter().chain(target);
        let mut sources: Vec<_> = sources.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
        match ppoll(&mut sources, Some(timeout.into()), None) {
            Ok(_) | Err(Errno::EINTR) => {}
            Err(error) => return Err(error).context("cannot wait for the interval's end"),
        }
        let [signalled, pressed, exited] =
            [0, 1, 2].map(|index| sources.get(index).and_then(PollFd::any) == Some(true));
        if signalled {
            return Ok(Event::Signalled);
        }
        if exited {
            self.running.as_mut().map(Vec::pop);
            return self.wait(pressure, Duration::ZERO);
        }
        Ok(if pressed { Event::Pressure } else { Event::Nothing })
    }
}

/// As under nohup.
fn is_ignored(signal: i32) -> bool {
    // SAFETY: with no new action, sigaction only fills in the old one.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}
