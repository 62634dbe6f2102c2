//! The user who called sudo, and who runs the commands.

use std::ffi::CString;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use nix::unistd::{self, Gid, Uid};
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub struct User {
    name: String,
    uid: u32,
    gid: u32,
    groups: Vec<u32>,
    home: Option<PathBuf>,
}

impl User {
    pub fn behind_sudo() -> Option<Self> {
        let id = |name| env::var(name).ok()?.parse().ok();
        let uid = id("SUDO_UID").filter(|&uid| uid != 0 && Uid::effective().is_root())?;
        let (gid, name) = (id("SUDO_GID")?, env::var("SUDO_USER").unwrap_or_default());
        let groups = unistd::getgrouplist(&CString::new(&*name).ok()?, Gid::from_raw(gid));
        let groups = groups.unwrap_or_default().into_iter().map(Gid::as_raw).collect();
        let entry = unistd::User::from_uid(Uid::from_raw(uid)).ok().flatten();
        Some(Self { name, uid, gid, groups, home: entry.map(|entry| entry.dir) })
    }

    pub fn environment(&self) -> impl Iterator<Item = (&'static str, PathBuf)> {
        let names = ["USER", "LOGNAME"].map(|key| (key, PathBuf::from(&self.name)));
        names.into_iter().chain(self.home.clone().map(|home| ("HOME", home)))
    }

    /// It allocates nothing, so it may follow a fork.
    pub fn assume(&self) -> nix::Result<()> {
        // SAFETY: the pointer and the length are those of `groups`.
        nix::errno::Errno::result(unsafe {
            libc::setgroups(self.groups.len(), self.groups.as_ptr())
        })?;
        unistd::setgid(Gid::from_raw(self.gid))?;
        unistd::setuid(Uid::from_raw(self.uid))
    }

    /// Some filesystems have no owners, so a failure is passed over.
    pub fn give(user: Option<&Self>, path: &Path) {
        if let Some(user) = user {
            let _ = std::os::unix::fs::lchown(path, Some(user.uid), Some(user.gid));
        }
    }

    /// With any parents that are missing, which become the user's too.
    pub fn make_folder(user: Option<&Self>, path: &Path) -> io::Result<()> {
        let missing = Vec::from_iter(path.ancestors().take_while(|path| !path.exists()));
        fs::create_dir_all(path)?;
        missing.into_iter().for_each(|path| Self::give(user, path));
        Ok(())
    }
}
