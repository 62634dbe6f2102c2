//! A cgroup that holds one tree of processes to a share of a CPU. The tree's keeper removes it,
//! so it goes even if the runner is killed.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::Tree;

/// The kernel's least. A short period keeps a short turn from ending far from its share.
const LEAST_QUOTA_US: f64 = 1000.0;
const PERIOD_US: f64 = 4000.0;

pub struct Quota {
    tree: Tree,
    folder: PathBuf,
}

impl Quota {
    /// None where this process has no cgroup with the cpu controller to make one in.
    pub fn of(tree: Tree) -> Option<Self> {
        let own = fs::read_to_string("/proc/self/cgroup").ok()?;
        let parent = |line: &str| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            if controllers.split(',').any(|name| name == "cpu") {
                // A container has its own cgroup mounted as the root.
                let mount = Path::new("/sys/fs/cgroup").join(controllers);
                return [mount.join(&path[1..]), mount].into_iter().find(|it| it.is_dir());
            }
            // On cgroup v2, a cgroup that holds processes cannot give controllers to children.
            let gives_cpu = |folder: &&Path| {
                let given = fs::read_to_string(folder.join("cgroup.subtree_control"));
                given.is_ok_and(|given| given.split_whitespace().any(|name| name == "cpu"))
            };
            let folder = PathBuf::from(format!("/sys/fs/cgroup{path}"));
            folder
                .ancestors()
                .find(gives_cpu)
                .filter(|_| controllers.is_empty())
                .map(Path::to_owned)
        };
        let folder = own.lines().find_map(parent)?.join(format!("uringtop-turns-{}", tree.keeper));
        Some(Self { tree, folder })
    }

    /// Makes the cgroup, and moves the tree into it. Later children are born there.
    pub fn enclose(&self) -> Result<()> {
        fs::create_dir_all(&self.folder)
            .with_context(|| format!("cannot make {}", self.folder.display()))?;
        for pid in self.tree.pids() {
            let moved = self.write("cgroup.procs", pid);
            if Path::new(&format!("/proc/{pid}")).exists() {
                moved?;
            }
        }
        Ok(())
    }

    /// None lifts it.
    pub fn set(&self, share: Option<f64>) -> Result<()> {
        let is_v2 = self.folder.join("cpu.max").exists();
        let Some(share) = share else {
            return if is_v2 {
                self.write("cpu.max", "max")
            } else {
                self.write("cpu.cfs_quota_us", -1)
            };
        };
        let period = PERIOD_US.max(LEAST_QUOTA_US / share).ceil();
        let quota = (period * share).round();
        if is_v2 {
            return self.write("cpu.max", format!("{quota} {period}"));
        }
        self.write("cpu.cfs_period_us", period)?;
        self.write("cpu.cfs_quota_us", quota)
    }

    /// Once the tree has ended.
    pub fn remove(self) {
        let _ = fs::remove_dir(self.folder);
    }

    fn write(&self, file: &str, value: impl ToString) -> Result<()> {
        let path = self.folder.join(file);
        fs::write(&path, value.to_string())
            .with_context(|| format!("cannot write {}", path.display()))
    }
}
