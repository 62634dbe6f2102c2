//! How a measurement ended.

use std::fmt;

use anyhow::Result;

use crate::snapshot::{Process, Snapshot, Text};
use crate::stdio::{ignore_closed_pipe, say};

#[derive(Clone, Debug, Default)]
#[must_use = "it holds the command's exit status"]
pub struct Ending {
    /// The command's exit status if it ended by itself, otherwise 0.
    pub status: u8,
    pub unwatched: Option<Unwatched>,
    /// How to follow a `-p` target that has exited, should it come back.
    pub advice: Option<String>,
}

impl Ending {
    /// The exit status of a subcommand that has no `--fail-on`, given how its writing went.
    /// A closed pipe is no failure, and must not hide the command's.
    pub fn exit_status(self, written: Result<()>) -> Result<u8> {
        ignore_closed_pipe(written)?;
        self.remarks().for_each(|remark| say(&remark));
        Ok(self.status)
    }

    /// What the user may not know of the ending, with or without `--fail-on`.
    pub fn remarks(&self) -> impl Iterator<Item = String> {
        let outlived = self.unwatched.iter().filter(|why| matches!(why, Unwatched::Outlived(_)));
        outlived.map(Unwatched::to_string).chain(self.advice.clone())
    }
}

/// Why some of the target's work was not measured.
#[derive(Clone, Debug)]
pub enum Unwatched {
    /// The command was stopped before its end, and not by `-d` or `-n`.
    CutShort,
    /// A run with no end of its own stopped because nobody read its output.
    ReaderLeft,
    /// These descendants, by PID and name, were still running when the target had exited.
    Outlived(Vec<(u32, Text)>),
}

/// By PID and name.
pub fn running_in(snapshot: &Snapshot) -> Vec<(u32, Text)> {
    let running = snapshot.processes.iter().filter(|process| !process.exited);
    running.map(|process| (process.pid, process.comm.clone())).collect()
}

impl fmt::Display for Unwatched {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CutShort => formatter.write_str(
                "the command was interrupted before its end; to measure a part of it, give -d",
            ),
            Self::ReaderLeft => {
                formatter.write_str("the output was closed, which ended the run; give -d or -n")
            }
            Self::Outlived(survivors) => {
                let named =
                    survivors.iter().take(3).map(|(pid, comm)| format!("{comm} (pid {pid})"));
                let more = if survivors.len() > 3 { " and others" } else { "" };
                write!(
                    formatter,
                    "the target exited and left {}{more} running, unmeasured; keep a daemon in the foreground, or measure it with -p",
                    named.collect::<Vec<_>>().join(", ")
                )
            }
        }
    }
}

pub fn how_to_follow(target: &Process) -> String {
    let cgroup = match target.cgroup.as_str() {
        "" | "/" => "PATH".into(),
        path => shell_word(path),
    };
    let (comm, pid) = (&target.comm, target.pid);
    format!(
        "{comm} (pid {pid}) has exited; to follow a server that comes back, give --comm {} or --cgroup {cgroup} instead of -p",
        shell_word(comm.as_str())
    )
}

/// The advice gets pasted into a root shell, and a process chooses its own name.
fn shell_word(word: &str) -> String {
    shlex::try_quote(word).unwrap_or_default().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_advice_can_be_pasted_into_a_shell() {
        let advice = |comm: &str, cgroup: &str| {
            how_to_follow(&Process {
                comm: comm.into(),
                cgroup: cgroup.into(),
                ..Process::default()
            })
        };
        let plain = advice("valkey-server", "/system.slice/valkey.service");
        assert!(plain.contains("--comm valkey-server or --cgroup /system.slice/valkey.service "));
        assert!(advice("a; $(b)", "/").contains("--comm 'a; $(b)' or --cgroup PATH "));
    }
}
