//! A process that holds the hot probes on a lease, so that they go even if uringtop cannot run.
//!
//! A tracepoint costs every process on the host until the last descriptor of its link is closed,
//! and nothing in BPF can close one. But a timer can send SIGKILL, which ends a stopped or frozen
//! process too.

use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::Once;
use std::sync::atomic::{AtomicI32, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use anyhow::{Result, bail};
use libbpf_rs::libbpf_sys;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::{SigEvent, SigSet, SigevNotify, SigmaskHow, Signal, kill, raise};
use nix::sys::timer::{Expiration, Timer, TimerSetTimeFlags};
use nix::sys::wait::waitpid;
use nix::time::{ClockId, clock_gettime};
use nix::unistd::{ForkResult, Pid, fork, setsid};
use rustix::thread::{CapabilitySet, CapabilitySets};

use super::own_cpu_time;

/// For the holder's answer, or its end.
const PATIENCE: Duration = Duration::from_secs(5);

/// Attaching or detaching a probe keeps a CPU for 0.1 ms. All at once, they would hold up whatever
/// runs there for long enough to show in its p99.9, so each is followed by a pause.
const PAUSE: Duration = Duration::from_micros(500);
/// On a host so busy that the pauses take this long, the rest are left out.
const MOST_PAUSING: Duration = Duration::from_millis(30);

/// For Ctrl-Z: the socket to a holder that has the probes attached, and when it was last hung up.
static ATTACHED: AtomicI32 = AtomicI32::new(-1);
static HUNG_UP_NS: AtomicU64 = AtomicU64::new(0);

/// On the clock of the probes and of the lease.
pub fn now() -> Duration {
    clock_gettime(ClockId::CLOCK_MONOTONIC).map_or(Duration::ZERO, Duration::from)
}

/// Stops uringtop until it is continued, with a budget's hot probes off. Safe in a signal handler.
pub fn suspend() {
    let socket = ATTACHED.swap(-1, SeqCst);
    if socket >= 0 {
        // SAFETY: a holder takes its socket out of `ATTACHED` before it closes it.
        hang_up(unsafe { BorrowedFd::borrow_raw(socket) });
        HUNG_UP_NS.store(now().as_nanos() as u64, SeqCst);
    }
    let _ = raise(Signal::SIGSTOP);
}

/// Has the holder detach and exit. False if it takes too long.
fn hang_up(socket: BorrowedFd) -> bool {
    // SAFETY: the call takes no pointers.
    unsafe { libc::shutdown(socket.as_raw_fd(), libc::SHUT_WR) };
    has_hung_up(socket, PATIENCE)
}

fn has_hung_up(socket: BorrowedFd, within: Duration) -> bool {
    let deadline = now() + within;
    loop {
        let milliseconds = deadline.saturating_sub(now()).as_millis() as u16;
        if let Ok(ready) = poll(&mut [PollFd::new(socket, PollFlags::empty())], milliseconds) {
            return ready > 0;
        }
    }
}

pub struct Holder {
    process: Pid,
    socket: UnixStream,
    attached: Duration,
    lease_end: Duration,
}

impl Holder {
    /// `programs` are attached from the last to the first, and detached the other way.
    pub fn start(programs: &[RawFd]) -> io::Result<Self> {
        static CATCH_CTRL_Z: Once = Once::new();
        // SAFETY: `suspend` only makes system calls.
        CATCH_CTRL_Z.call_once(|| unsafe {
            let _ = signal_hook::low_level::register(libc::SIGTSTP, suspend);
        });
        let (socket, theirs) = UnixStream::pair()?;
        socket.set_read_timeout(Some(PATIENCE))?;
        socket.set_write_timeout(Some(PATIENCE))?;
        let mut kept = [programs, &[theirs.as_raw_fd()]].concat();
        kept.sort_unstable();
        let links = Vec::with_capacity(programs.len());
        // No handler of ours may run in the holder.
        let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
        // SAFETY: the child only makes system calls, and never returns.
        let forked = unsafe { fork() };
        if let Ok(ForkResult::Child) = forked {
            drop(socket);
            let _ = isolate(&kept).and_then(|()| hold(&theirs, programs, links));
            // SAFETY: it runs nothing of the parent's.
            unsafe { libc::_exit(0) }
        }
        mask.thread_set_mask()?;
        let ForkResult::Parent { child: process } = forked? else { unreachable!() };
        Ok(Self { process, socket, attached: now(), lease_end: now() })
    }

    /// Returns the CPU time that it took, or None if the holder is gone.
    pub fn attach(&mut self, lease: Duration) -> Result<Option<Duration>> {
        self.attached = now();
        ATTACHED.store(self.socket.as_raw_fd(), SeqCst);
        self.lease_until(now() + lease);
        match self.answer() {
            Some(errno @ ..0) => {
                let why = io::Error::from_raw_os_error(-errno as i32);
                bail!("cannot attach the probes for a window: {why}; try --exact")
            }
            spent => Ok(spent.map(|ns| Duration::from_nanos(ns as u64))),
        }
    }

    /// Returns when the lease ends.
    pub fn renew(&mut self, lease: Duration) -> Duration {
        if self.lapsed().is_none() {
            self.lease_until(now() + lease);
        }
        self.lease_end
    }

    /// Returns the CPU time that it took, or None if the holder is gone.
    pub fn detach(&mut self) -> Option<Duration> {
        send(&self.socket, 0);
        let spent = self.answer();
        ATTACHED.store(-1, SeqCst);
        spent.map(|ns| Duration::from_nanos(ns as u64))
    }

    /// When the probes went, if they did so without `detach`.
    pub fn lapsed(&self) -> Option<Duration> {
        let hung_up = Duration::from_nanos(HUNG_UP_NS.load(SeqCst));
        let end =
            if hung_up > self.attached { hung_up.min(self.lease_end) } else { self.lease_end };
        let is_gone = || has_hung_up(self.socket.as_fd(), Duration::ZERO);
        (end <= now() || is_gone()).then(|| end.min(now()))
    }

    fn lease_until(&mut self, end: Duration) {
        self.lease_end = end;
        send(&self.socket, end.as_nanos() as i64);
    }

    fn answer(&self) -> Option<i64> {
        receive(&self.socket).ok()
    }
}

impl Drop for Holder {
    fn drop(&mut self) {
        let _ = ATTACHED.compare_exchange(self.socket.as_raw_fd(), -1, SeqCst, SeqCst);
        // After `serve` has left root, it may not signal a holder that it started before.
        let has_ended = hang_up(self.socket.as_fd());
        if has_ended || kill(self.process, Signal::SIGKILL).is_ok() {
            let _ = waitpid(self.process, None);
        }
    }
}

/// A failure shows as the other end's hanging up.
fn send(socket: &UnixStream, word: i64) {
    let bytes = word.to_ne_bytes();
    // SAFETY: the pointer and the length are those of `bytes`.
    unsafe {
        libc::send(socket.as_raw_fd(), bytes.as_ptr().cast(), bytes.len(), libc::MSG_NOSIGNAL)
    };
}

fn receive(mut socket: &UnixStream) -> io::Result<i64> {
    let mut bytes = [0; 8];
    socket.read_exact(&mut bytes).map(|()| i64::from_ne_bytes(bytes))
}

/// Leaves the holder no terminal, no privilege, and of the descriptors only `kept`, which is sorted.
fn isolate(kept: &[RawFd]) -> io::Result<()> {
    setsid()?;
    rustix::thread::set_name(c"uringtop-probes")?;
    let mut first = 0;
    for next in kept.iter().map(|&fd| fd as u32).chain([u32::MAX]) {
        // SAFETY: nothing here uses the others again.
        (first < next).then(|| unsafe { libc::syscall(libc::SYS_close_range, first, next - 1, 0) });
        first = next.saturating_add(1);
    }
    let none = CapabilitySet::empty();
    let sets = CapabilitySets { effective: none, permitted: none, inheritable: none };
    rustix::thread::set_capabilities(None, sets)?;
    Ok(rustix::thread::set_no_new_privs(true)?)
}

/// The holder's life. It is told when the lease ends, or zero to detach. It answers an attach or a
/// detach with the CPU time that it took, or with a negative errno.
fn hold(socket: &UnixStream, programs: &[RawFd], mut links: Vec<RawFd>) -> io::Result<()> {
    let kill = SigEvent::new(SigevNotify::SigevSignal { signal: Signal::SIGKILL, si_value: 0 });
    let mut lease = Timer::new(ClockId::CLOCK_MONOTONIC, kill)?;
    let mut is_attached = false;
    loop {
        let order = receive(socket);
        let (end, began) = (*order.as_ref().unwrap_or(&0), own_cpu_time());
        let hurry_from = now() + if order.is_ok() { MOST_PAUSING } else { Duration::ZERO };
        let pause = || (now() < hurry_from).then(|| std::thread::sleep(PAUSE));
        for link in links.drain(..if end == 0 { links.len() } else { 0 }).rev() {
            let _ = nix::unistd::close(link);
            pause();
        }
        order?;
        // A time of zero stops the timer.
        let expiration = Expiration::OneShot(Duration::from_nanos(end as u64).into());
        lease.set(expiration, TimerSetTimeFlags::TFD_TIMER_ABSTIME)?;
        if std::mem::replace(&mut is_attached, end != 0) && end != 0 {
            continue;
        }
        for &program in programs.iter().rev().filter(|_| is_attached) {
            // SAFETY: a tp_btf program names its own tracepoint.
            let link = unsafe { libbpf_sys::bpf_raw_tracepoint_open(std::ptr::null(), program) };
            if link < 0 {
                send(socket, link.into());
                return Ok(());
            }
            links.push(link);
            pause();
        }
        send(socket, (own_cpu_time() - began).as_nanos() as i64);
    }
}
