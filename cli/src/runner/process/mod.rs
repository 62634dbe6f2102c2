//! The user's commands: each runs under a `keeper`, whose `tree` of processes is measured.

pub mod keeper;
mod quota;
mod tree;
mod user;

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

pub use keeper::{Exit, Order};
pub use quota::Quota;
pub use tree::{Tree, machine_cpu_seconds};
pub use user::User;

/// Runs one command at a time. Dropping it ends all that the command started.
pub struct Shell {
    keeper: Child,
    exits: BufReader<ChildStdout>,
    /// Of the latest command, without their endings.
    logs: PathBuf,
    exit: Option<Exit>,
}

impl Shell {
    pub fn new() -> Result<Self> {
        let mut keeper = Command::new("/proc/self/exe");
        keeper.arg0(keeper::NAME).arg("keep");
        keeper.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        // SAFETY: setsid is safe after fork. It keeps signals to our process group from the keeper.
        unsafe { keeper.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
        let mut keeper = keeper.spawn().context("cannot start a process; is /proc mounted?")?;
        let mut exits = BufReader::new(keeper.stdout.take().expect("it is piped"));
        exits.read_line(&mut String::new())?; // Its own start is in no turn.
        Ok(Self { keeper, exits, logs: PathBuf::new(), exit: None })
    }

    pub fn start(&mut self, order: &Order) -> Result<()> {
        (self.logs, self.exit) = (order.logs.clone(), None);
        let orders = self.keeper.stdin.as_mut().expect("it is piped");
        let line = serde_json::to_string(order)? + "\n";
        orders.write_all(line.as_bytes()).context("its keeper process was killed")
    }

    /// Readable once `exit` has an answer.
    pub fn ending(&self) -> BorrowedFd<'_> {
        self.exits.get_ref().as_fd()
    }

    /// None if the command still runs after `patience`.
    pub fn exit(&mut self, patience: Duration) -> Result<Option<Exit>> {
        let mut source = [PollFd::new(self.ending(), PollFlags::POLLIN)];
        if self.exit.is_none() && poll(&mut source, PollTimeout::try_from(patience)?) == Ok(1) {
            let mut line = String::new();
            self.exits.read_line(&mut line)?;
            let told: Result<Exit, String> = serde_json::from_str(&line)
                .map_err(|_| anyhow!("its keeper process was killed"))?;
            self.exit = Some(told.map_err(|why| anyhow!("cannot start a command: {why}"))?);
        }
        Ok(self.exit)
    }

    pub fn tree(&self) -> Tree {
        Tree { keeper: self.keeper.id() }
    }

    /// Such as "load exited with status 1: its last words".
    pub fn failure(&self, what: &str) -> anyhow::Error {
        let role = self.logs.file_name().unwrap_or_default().to_string_lossy();
        let last_words = ["err", "out"].iter().find_map(|ending| {
            let tail = tail(&self.logs.with_extension(ending), 400);
            let lines = Vec::from_iter(tail.lines().map(str::trim).filter(|line| !line.is_empty()));
            let last = lines[lines.len().saturating_sub(3)..].join(" | ");
            (!last.is_empty()).then(|| format!(": {}", crate::snapshot::Text::from(&*last)))
        });
        let not_found = self.exit.is_some_and(|exit| exit.status == 127);
        let hint = if not_found { "; check its name, and PATH, which sudo resets" } else { "" };
        anyhow!("{role} {what}{}{hint}", last_words.unwrap_or_default())
    }

    /// Begins what dropping waits for, so that several can end together.
    pub fn dismiss(&mut self) {
        self.keeper.stdin = None;
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        let _ = self.keeper.wait(); // It closes the keeper's input first.
    }
}

/// The last bytes of a log.
pub fn tail(path: &Path, length: i64) -> String {
    let mut bytes = Vec::new();
    if let Ok(mut file) = File::open(path) {
        let _ = file.seek(SeekFrom::End(-length));
        let _ = file.read_to_end(&mut bytes);
    }
    String::from_utf8_lossy(&bytes).into_owned()
}
