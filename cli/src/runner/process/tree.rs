//! A keeper's descendants: what they have used, and stopping them between turns.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::time::{ClockId, clock_gettime};
use nix::unistd::Pid;

/// /proc counts in USER_HZ, which is 100 on x86 and arm64.
const TICK: f64 = 0.01;
/// A thread in an uninterruptible wait stops only when that ends. It uses no CPU meanwhile.
const TIME_TO_STOP: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub struct Tree {
    pub keeper: u32,
}

impl Tree {
    pub fn check_support() -> Result<()> {
        ensure!(
            fs::exists(format!("/proc/self/task/{}/children", std::process::id()))?,
            "cannot follow a command's processes: that needs this PID namespace's /proc, and a \
             kernel with CONFIG_PROC_CHILDREN"
        );
        Ok(())
    }

    /// Parents first.
    pub fn pids(self) -> Vec<u32> {
        let mut pids = vec![self.keeper];
        let mut next = 0;
        while let Some(&parent) = pids.get(next) {
            for thread in threads(parent) {
                let children = fs::read_to_string(thread.join("children")).unwrap_or_default();
                pids.extend(children.split(' ').filter_map(|pid| pid.parse::<u32>().ok()));
            }
            next += 1;
        }
        pids.split_off(1)
    }

    /// Of its threads, io_uring's among them, and of the children that its processes reaped.
    pub fn cpu_seconds(self) -> f64 {
        let of = |pid: u32| {
            let clock =
                ClockId::pid_cpu_clock_id(Pid::from_raw(pid as i32)).and_then(clock_gettime);
            Some(Duration::from(clock.ok()?).as_secs_f64() + reaped_seconds(pid)?)
        };
        // The time of a process that is reaped during a reading is in neither sum, or in both.
        let read = |_| {
            let pids = self.pids();
            let total = pids.iter().map(|&pid| of(pid)).sum::<Option<f64>>()?;
            Some(total + reaped_seconds(self.keeper)?).filter(|_| self.pids() == pids)
        };
        (0..20).find_map(read).unwrap_or_else(|| {
            let orphans = reaped_seconds(self.keeper);
            self.pids().into_iter().filter_map(of).chain(orphans).sum()
        })
    }

    /// CPU seconds of the orphans and commands that have ended.
    pub fn ended_seconds(self) -> f64 {
        reaped_seconds(self.keeper).unwrap_or(0.0)
    }

    /// To and from disks. The kernel counts them alike under every I/O model.
    pub fn disk_bytes(self) -> f64 {
        let of = |pid| {
            let io = fs::read_to_string(format!("/proc/{pid}/io")).unwrap_or_default();
            let lines = io.lines().filter_map(|line| line.split_once("_bytes: "));
            let moved = lines.filter(|(name, _)| ["read", "write"].contains(name));
            moved.filter_map(|(_, bytes)| bytes.parse::<f64>().ok()).sum::<f64>()
        };
        self.pids().into_iter().map(of).sum()
    }

    /// Stops its processes, with any that they fork meanwhile.
    pub fn pause(self) -> Result<()> {
        let (begun, mut stopped) = (Instant::now(), Vec::new());
        loop {
            let running = Vec::from_iter(self.pids().into_iter().filter(|p| !stopped.contains(p)));
            if running.is_empty() {
                return Ok(());
            }
            running.iter().try_for_each(|&pid| Self::signal(pid, Signal::SIGSTOP)).context(
                "server is another user's, and cannot be paused between its turns; run as root",
            )?;
            let is_at_rest = |thread: PathBuf| {
                stat(thread).first().is_none_or(|state| "TtZX".contains(state.as_str()))
            };
            while !running.iter().flat_map(|&pid| threads(pid)).all(is_at_rest)
                && begun.elapsed() < TIME_TO_STOP
            {
                std::thread::sleep(Duration::from_micros(300));
            }
            stopped.extend(running);
        }
    }

    /// Children first, so that no supervisor finds one of them stopped.
    pub fn resume(self) {
        for pid in self.pids().into_iter().rev() {
            Self::signal(pid, Signal::SIGCONT).ok();
        }
    }

    pub fn signal(pid: u32, signal: Signal) -> nix::Result<()> {
        match kill(Pid::from_raw(pid as i32), signal) {
            Err(Errno::ESRCH) => Ok(()),
            sent => sent,
        }
    }
}

fn threads(pid: u32) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten().map(|one| one.path())
}

/// From the third field, the state, on. Empty if the task is gone.
fn stat(task: PathBuf) -> Vec<String> {
    let stat = fs::read(task.join("stat")).unwrap_or_default();
    let fields = stat.rsplit(|&byte| byte == b')').next().unwrap_or_default();
    String::from_utf8_lossy(fields).split_whitespace().map(String::from).collect()
}

fn reaped_seconds(pid: u32) -> Option<f64> {
    let stat = stat(format!("/proc/{pid}").into());
    let ticks = stat.get(13..15).filter(|_| stat[0] != "X")?;
    ticks.iter().map(|ticks| Some(ticks.parse::<f64>().ok()? * TICK)).sum()
}

/// So far, with what a hypervisor took.
pub fn machine_cpu_seconds() -> f64 {
    let stat = fs::read_to_string("/proc/stat").unwrap_or_default();
    let fields = Vec::from_iter(stat.split_whitespace().take(9));
    let busy = [1, 2, 3, 6, 7, 8].iter().filter_map(|&at| fields.get(at)?.parse::<f64>().ok());
    busy.sum::<f64>() * TICK
}
