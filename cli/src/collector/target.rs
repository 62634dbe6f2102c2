//! What to measure, in the terms that the probes match on.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use nix::sys::statfs::{CGROUP_SUPER_MAGIC, CGROUP2_SUPER_MAGIC, statfs};

pub enum Target {
    /// Load and attach, but measure no process.
    Nothing,
    Host,
    /// Process or thread ids.
    Ids(Vec<u32>),
    /// A name, already cut to the kernel's 15 bytes.
    Comm([u8; 16]),
    Cgroup(Cgroup),
    /// The next child of ours that calls exec.
    Command,
}

pub struct Cgroup {
    pub(super) id: u64,
    /// Zero for cgroup v2.
    pub(super) hierarchy: u32,
}

impl Cgroup {
    /// Takes a directory of a cgroup filesystem, or a path as /proc/PID/cgroup prints it.
    pub fn at(path: &Path) -> Result<Self> {
        let relative = path.strip_prefix("/").unwrap_or(path);
        let below_mounts = ["", "unified", "systemd", "pids", "memory", "cpu"]
            .map(|mount| Path::new("/sys/fs/cgroup").join(mount).join(relative));
        for directory in
            [PathBuf::from(path)].iter().chain(&below_mounts).filter(|path| path.is_dir())
        {
            let metadata = fs::metadata(directory)?;
            let hierarchy = match statfs(directory)?.filesystem_type() {
                CGROUP2_SUPER_MAGIC => 0,
                CGROUP_SUPER_MAGIC => v1_hierarchy(metadata.dev()).with_context(|| {
                    format!(
                        "cannot tell which cgroup v1 hierarchy holds {}; mount /proc",
                        directory.display()
                    )
                })?,
                _ => continue,
            };
            return Ok(Self { id: metadata.ino(), hierarchy });
        }
        bail!(
            "{} is not a cgroup; give a directory under /sys/fs/cgroup, or a path from /proc/PID/cgroup",
            path.display()
        )
    }
}

/// Matches the mount's options to the controllers that /proc/self/cgroup lists for each hierarchy.
fn v1_hierarchy(device: u64) -> Option<u32> {
    let device = format!("{}:{}", libc::major(device), libc::minor(device));
    let mounts = fs::read("/proc/self/mountinfo").ok()?;
    let mounts = String::from_utf8_lossy(&mounts);
    let mount = mounts.lines().find(|line| line.split(' ').nth(2) == Some(&device))?;
    let options: Vec<&str> = mount.rsplit(' ').next()?.split(',').collect();
    fs::read_to_string("/proc/self/cgroup").ok()?.lines().find_map(|line| {
        let mut fields = line.split(':');
        let (id, controllers) = (fields.next()?, fields.next()?);
        controllers.split(',').all(|name| options.contains(&name)).then(|| id.parse().ok())?
    })
}
