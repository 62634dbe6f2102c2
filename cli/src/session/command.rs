//! The `-- COMMAND` target.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::snapshot::Text;

const TIME_TO_SHUT_DOWN: Duration = Duration::from_secs(5);

/// Terminated when dropped, so that it never outlives the measurement by accident.
pub struct Launched(Child);

impl Launched {
    pub fn start(program: &OsString, arguments: &[OsString]) -> Result<Self> {
        Command::new(program).args(arguments).spawn().map(Self).map_err(|error| {
            let name = Text::from_bytes(program.as_encoded_bytes());
            match error.kind() {
                ErrorKind::NotFound => {
                    anyhow!("command not found: {name}; check its name and PATH, which sudo resets")
                }
                _ => anyhow!("cannot run {name}: {error}; check that it is an executable file"),
            }
        })
    }

    pub fn pid(&self) -> u32 {
        self.0.id()
    }

    /// As a shell reports it. None while it runs.
    pub fn exit_status(&mut self) -> Option<u8> {
        let status = self.0.try_wait().ok()??;
        status.code().or(status.signal().map(|signal| 128 + signal)).map(|code| code as u8)
    }
}

impl Drop for Launched {
    fn drop(&mut self) {
        if self.exit_status().is_some() {
            return;
        }
        let _ = kill(Pid::from_raw(self.pid() as i32), Signal::SIGTERM);
        let asked = Instant::now();
        while self.exit_status().is_none() && asked.elapsed() < TIME_TO_SHUT_DOWN {
            std::thread::sleep(Duration::from_millis(5));
        }
        if self.0.kill().is_ok() {
            let _ = self.0.wait();
        }
    }
}
