//! Work on a file that a target chose. Such a file can block its reader for good, so it is read on
//! a thread that can be left behind.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

/// How long after an errand began a caller will wait for it, unless it has time to spare.
pub const PATIENCE: Duration = Duration::from_secs(5);
/// With those that are stuck.
const MOST_THREADS: usize = 32;

static THREADS: AtomicUsize = AtomicUsize::new(0);

pub struct Errand<T> {
    result: Receiver<T>,
    deadline: Instant,
}

pub enum Outcome<T> {
    Done(T),
    Running,
    Failed,
}

/// Counts a thread until it ends, even by a panic.
struct Running;

impl Drop for Running {
    fn drop(&mut self) {
        THREADS.fetch_sub(1, Ordering::Relaxed);
    }
}

impl<T: Send + 'static> Errand<T> {
    /// None if no thread is to be had just now.
    pub fn start(patience: Duration, work: impl FnOnce() -> T + Send + 'static) -> Option<Self> {
        let (others, running) = (THREADS.fetch_add(1, Ordering::Relaxed), Running);
        if others >= MOST_THREADS {
            return None;
        }
        let (sender, result) = mpsc::channel();
        let thread = std::thread::Builder::new().spawn(move || {
            let done = work();
            drop(running);
            let _ = sender.send(done);
        });
        thread.ok().map(|_| Self { result, deadline: Instant::now() + patience })
    }

    /// One that is overdue is still running, and may yet give its result.
    pub fn outcome(&self, wait: bool) -> Outcome<T> {
        let left = self.deadline.saturating_duration_since(Instant::now());
        match self.result.recv_timeout(if wait { left } else { Duration::ZERO }) {
            Ok(done) => Outcome::Done(done),
            Err(RecvTimeoutError::Timeout) => Outcome::Running,
            Err(RecvTimeoutError::Disconnected) => Outcome::Failed,
        }
    }

    pub fn is_overdue(&self) -> bool {
        Instant::now() >= self.deadline
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_that_blocks_is_left_behind_and_one_that_panics_fails() {
        let (release, blocked) = mpsc::channel::<()>();
        let stuck = Errand::start(Duration::ZERO, move || blocked.recv().is_ok()).unwrap();
        assert!(matches!(stuck.outcome(true), Outcome::Running) && stuck.is_overdue());
        drop(release);
        let broken =
            Errand::<()>::start(Duration::from_secs(3600), || panic!("a corrupt file")).unwrap();
        assert!(matches!(broken.outcome(true), Outcome::Failed));
    }
}
