//! `uringtop keep`: runs shell commands, and leaves none of their descendants behind.
//!
//! It is a process of its own, so that it outlives a runner that is killed. It reads an `Order` to
//! a line and answers each with an `Exit`. When its input closes, it ends every descendant.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::sched::{CpuSet, sched_setaffinity};
use nix::sys::prctl;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::signal::Signal;
use nix::sys::time::TimeValLike;
use nix::time::ClockId;
use nix::unistd::Pid;
use rustix::io::Errno;
use rustix::process::{WaitOptions, wait};
use serde::{Deserialize, Serialize};

use super::{Quota, Tree, User};

/// Not "uringtop", so that killing that by name leaves the keepers to clean up.
pub const NAME: &str = "turn-keeper";
/// A process in an uninterruptible sleep can outlast SIGKILL for any length of time.
const TIME_TO_DIE: Duration = Duration::from_secs(5);

#[derive(Serialize, Deserialize)]
pub struct Order {
    pub script: String,
    pub home: PathBuf,
    /// With `.out` and `.err`, the files of its output.
    pub logs: PathBuf,
    pub cpus: Vec<usize>,
    pub user: Option<User>,
    /// If the shell succeeds and leaves a daemon, the command goes on. Otherwise that is ended.
    pub may_detach: bool,
    pub grace_seconds: f64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Exit {
    /// As a shell reports it.
    pub status: i32,
    pub seconds: f64,
    /// Of all its processes, like `disk_bytes`.
    pub cpu_seconds: f64,
    pub disk_bytes: f64,
    /// On the monotonic clock.
    ended: Duration,
}

impl Exit {
    /// The runner may hear of it late, as after Ctrl-Z.
    pub fn ago(self) -> Duration {
        now().saturating_sub(self.ended)
    }
}

fn now() -> Duration {
    ClockId::CLOCK_MONOTONIC.now().expect("Linux has this clock").into()
}

pub fn run() -> Result<u8> {
    prctl::set_name(&std::ffi::CString::new(NAME)?)?;
    prctl::set_child_subreaper(true)?;
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
        signal_hook::flag::register(signal, Arc::default())?;
    }
    tell(&());
    let mut grace = Duration::ZERO;
    for line in io::stdin().lines().map_while(Result::ok) {
        let Ok(order) = serde_json::from_str::<Order>(&line) else { break };
        grace = Duration::from_secs_f64(order.grace_seconds);
        let (before, started) = (children_usage(), now());
        match spawn(&order) {
            Ok(shell) => drop(std::thread::spawn(move || {
                let status = await_end(shell, order.may_detach);
                let ended = now();
                let seconds = (ended - started).as_secs_f64();
                end_descendants(grace);
                let [cpu_seconds, disk_bytes] = [0, 1].map(|at| children_usage()[at] - before[at]);
                tell(&Ok::<_, ()>(Exit { status, seconds, cpu_seconds, disk_bytes, ended }));
            })),
            Err(error) => tell(&Err::<(), _>(error.to_string())),
        }
    }
    end_descendants(grace);
    Quota::of(Tree { keeper: std::process::id() }).into_iter().for_each(Quota::remove);
    Ok(0)
}

fn tell(message: &impl Serialize) {
    let _ = writeln!(io::stdout(), "{}", serde_json::json!(message));
}

/// CPU seconds, and bytes to and from disks.
fn children_usage() -> [f64; 2] {
    let used = getrusage(UsageWho::RUSAGE_CHILDREN).expect("the arguments are valid");
    let micros = (used.user_time() + used.system_time()).num_microseconds();
    [micros as f64 / 1e6, (used.block_reads() + used.block_writes()) as f64 * 512.0]
}

fn spawn(order: &Order) -> Result<u32> {
    let log = |ending| -> io::Result<File> {
        let path = order.logs.with_extension(ending);
        File::create(&path)?;
        User::give(order.user.as_ref(), &path);
        File::options().append(true).open(path)
    };
    let mut cpus = CpuSet::new();
    order.cpus.iter().try_for_each(|&cpu| cpus.set(cpu))?;
    let (is_pinned, user) = (!order.cpus.is_empty(), order.user.clone());
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", &order.script]).current_dir(&order.home).process_group(0);
    shell.stdin(Stdio::null()).stdout(log("out")?).stderr(log("err")?);
    shell.envs(user.iter().flat_map(User::environment));
    let prepare = move || {
        if is_pinned {
            sched_setaffinity(Pid::from_raw(0), &cpus)?;
        }
        user.as_ref().map(User::assume).transpose()?;
        Ok(prctl::set_pdeathsig(Signal::SIGKILL)?)
    };
    // SAFETY: `prepare` makes only system calls.
    Ok(unsafe { shell.pre_exec(prepare) }.spawn()?.id())
}

/// Reaps orphans meanwhile.
fn await_end(shell: u32, may_detach: bool) -> i32 {
    loop {
        match wait(WaitOptions::empty()) {
            Ok(Some((pid, status))) if pid.as_raw_nonzero().get() as u32 == shell => {
                let signalled = status.terminating_signal().map(|signal| 128 + signal);
                let status = status.exit_status().or(signalled).unwrap_or(0);
                if status != 0 || !may_detach {
                    return status;
                }
            }
            Ok(_) | Err(Errno::INTR) => {}
            Err(_) => return 0,
        }
    }
}

/// The caller is a subreaper, so it has a child for as long as it has any descendant.
pub fn end_descendants(grace: Duration) {
    let (tree, begun) = (Tree { keeper: std::process::id() }, Instant::now());
    let mut asked = Vec::new();
    while begun.elapsed() < grace + TIME_TO_DIE {
        match wait(WaitOptions::NOHANG) {
            Ok(Some(_)) => continue,
            Ok(None) => {}
            Err(_) => return,
        }
        for pid in tree.pids() {
            if begun.elapsed() >= grace {
                Tree::signal(pid, Signal::SIGKILL).ok();
            } else if !asked.contains(&pid) {
                asked.push(pid);
                Tree::signal(pid, Signal::SIGTERM).and(Tree::signal(pid, Signal::SIGCONT)).ok();
            }
        }
        std::thread::sleep(Duration::from_millis(5));
    }
}
