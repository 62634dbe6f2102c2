//! The first line of a recording: what is needed to trust the run later.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::machine::Machine;
use crate::args::TargetArgs;
use crate::snapshot::{Nanos, Text};

pub const FORMAT: &str = "uringtop-recording";
pub const VERSION: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Header {
    pub format: Text,
    pub version: u32,
    /// The release that wrote the file.
    pub uringtop: Text,
    /// When the run began. Every file of a rotated run has the same.
    pub start_ns: u64,
    pub interval_seconds: Nanos,
    /// The file's place in its run, from 1.
    pub part: u64,
    pub labels: BTreeMap<Text, Text>,
    pub host: Machine,
    pub target: Target,
    /// Every tracepoint, and whether it was attached.
    pub probes: BTreeMap<Text, bool>,
    pub time_all: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Target {
    /// `host`, `pid`, `comm`, `cgroup` or `command`.
    pub kind: Text,
    /// The process name, the cgroup, or the program without its directory or arguments.
    pub name: Option<Text>,
    pub children: bool,
    /// The target's processes when the run began.
    pub processes: Vec<TargetProcess>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TargetProcess {
    pub pid: u32,
    pub comm: Option<Text>,
    /// The CPUs that its main thread may run on, such as `0-3,8`.
    pub affinity: Option<Text>,
    /// Command lines and environments hold passwords, so both are left out unless asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cmdline: Option<Vec<Text>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub environment: Option<Vec<Text>>,
}

impl Header {
    /// The header of a run that begins now, on this machine.
    pub fn now() -> Self {
        let since_epoch = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self {
            format: FORMAT.into(),
            version: VERSION,
            uringtop: env!("CARGO_PKG_VERSION").into(),
            start_ns: since_epoch.as_nanos() as u64,
            part: 1,
            host: Machine::describe(),
            ..Self::default()
        }
    }
}

impl Target {
    /// Describes what `args` selects. `pids` are the processes named by `-p` or just started.
    pub fn describe(args: &TargetArgs, pids: &[u32]) -> Self {
        let (kind, name, pids) = if let Some(program) = args.command.first() {
            ("command", Path::new(program).file_name().map(text), pids.to_vec())
        } else if let Some(comm) = &args.comm {
            ("comm", Some(text(comm)), pids_named(comm.as_encoded_bytes()))
        } else if let Some(cgroup) = &args.cgroup {
            ("cgroup", Some(text(cgroup.as_os_str())), pids_in(cgroup))
        } else {
            (if args.pids.is_some() { "pid" } else { "host" }, None, pids.to_vec())
        };
        let processes = pids.into_iter().map(TargetProcess::describe).collect();
        Self { kind: kind.into(), name, children: !args.no_children, processes }
    }

    /// Updates the name and affinity of each process that is still there.
    pub fn look_again(&mut self) {
        for process in &mut self.processes {
            let now = TargetProcess::describe(process.pid);
            process.comm = now.comm.or(process.comm.take());
            process.affinity = now.affinity.or(process.affinity.take());
        }
    }

    /// A `command` that we started may be gone already, so /proc is read only for the others.
    pub fn add_command_lines(&mut self, command: &[OsString]) {
        for process in &mut self.processes {
            process.cmdline = match command {
                [] => nul_separated(process.pid, "cmdline"),
                words => Some(words.iter().map(|word| text(word)).collect()),
            };
        }
    }

    /// A command that we started has `inherited` our own environment.
    pub fn add_environments(&mut self, inherited: bool) {
        for process in &mut self.processes {
            let pid = if inherited { std::process::id() } else { process.pid };
            process.environment = nul_separated(pid, "environ");
        }
    }
}

impl TargetProcess {
    fn describe(pid: u32) -> Self {
        let status = fs::read(format!("/proc/{pid}/status")).unwrap_or_default();
        let mut lines = status.split(|&byte| byte == b'\n');
        let affinity = lines.find_map(|line| line.strip_prefix(b"Cpus_allowed_list:"));
        Self {
            pid,
            comm: comm_of(pid).map(|comm| Text::from_bytes(&comm)),
            affinity: affinity.map(|cpus| Text::from_bytes(cpus.trim_ascii())),
            ..Self::default()
        }
    }
}

fn text(name: &OsStr) -> Text {
    Text::from_bytes(name.as_encoded_bytes())
}

fn comm_of(pid: u32) -> Option<Vec<u8>> {
    let mut comm = fs::read(format!("/proc/{pid}/comm")).ok()?;
    comm.pop();
    Some(comm)
}

fn nul_separated(pid: u32, file: &str) -> Option<Vec<Text>> {
    let bytes = fs::read(format!("/proc/{pid}/{file}")).ok()?;
    let words = bytes.strip_suffix(b"\0").unwrap_or(&bytes).split(|&byte| byte == 0);
    (!bytes.is_empty()).then(|| words.map(Text::from_bytes).collect())
}

fn pids_named(name: &[u8]) -> Vec<u32> {
    const KERNEL_NAME_LENGTH: usize = 15;
    let name = &name[..name.len().min(KERNEL_NAME_LENGTH)];
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    pids.filter(|&pid| comm_of(pid).is_some_and(|comm| comm == name)).collect()
}

/// The cgroup's own members. It may be named from its mount point or from the hierarchy's root.
fn pids_in(cgroup: &Path) -> Vec<u32> {
    let relative = cgroup.strip_prefix("/").unwrap_or(cgroup);
    let roots = ["/sys/fs/cgroup", "/sys/fs/cgroup/unified"].map(Path::new);
    let members = [cgroup.to_owned(), roots[0].join(relative), roots[1].join(relative)]
        .iter()
        .find_map(|directory| fs::read_to_string(directory.join("cgroup.procs")).ok());
    members.unwrap_or_default().lines().filter_map(|line| line.parse().ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_named_without_its_arguments() {
        let command = vec!["/opt/bin/server".into(), "--password=hunter2".into()];
        let args = TargetArgs { command, ..TargetArgs::default() };
        let target = Target::describe(&args, &[std::process::id()]);
        assert_eq!((target.kind.as_str(), target.name.as_deref()), ("command", Some("server")));
        assert!(target.processes[0].affinity.is_some());
        let json = serde_json::to_string(&target).unwrap();
        for secret in ["hunter2", "/opt", "cmdline", "environment"] {
            assert!(!json.contains(secret), "{json}");
        }
    }

    #[test]
    fn a_name_finds_its_running_processes() {
        let own_name = String::from_utf8(comm_of(std::process::id()).unwrap()).unwrap();
        let args = TargetArgs { comm: Some(own_name.into()), ..TargetArgs::default() };
        let target = Target::describe(&args, &[]);
        assert!(target.processes.iter().any(|process| process.pid == std::process::id()));
    }
}
