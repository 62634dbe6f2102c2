//! Finds a mapped file and its separate debug file. The target chose these paths, so nothing is
//! opened for reading until it is known to be a plain file.

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use nix::fcntl::{OFlag, OpenHow, ResolveFlag, openat2};
use nix::sys::statfs::{self, fstatfs};

const DEBUG_FOLDER: &str = "/usr/lib/debug";

/// A file with code in it, and a recent mapping of it.
#[derive(Clone, Debug, Default)]
pub struct CodeFile {
    /// From the root of the process's mount namespace.
    pub path: PathBuf,
    pub inode: u64,
    pub size: u64,
    pub pid: u32,
    pub mapping: Range<u64>,
}

impl CodeFile {
    /// The mapping itself is best. Once the process is gone, the path may still lead to the file.
    /// Another file's symbols would be worse than none.
    pub fn open(&self) -> Option<File> {
        let Range { start, end } = self.mapping;
        let mapped = handle(Path::new(&format!("/proc/{}/map_files/{start:x}-{end:x}", self.pid)));
        let is_same = |found: &Metadata| (found.ino(), found.size()) == (self.inode, self.size);
        let mut handles = mapped.into_iter().chain(self.in_each_root(&self.path));
        handles.find_map(|handle| open_plain(&handle, is_same))
    }

    /// The files that may hold its symbols, where debuggers look for them. The caller checks each.
    pub fn debug_files(
        &self,
        build_id: Option<&[u8]>,
        link: Option<&[u8]>,
    ) -> impl Iterator<Item = File> + use<'_> {
        let mut paths = Vec::new();
        if let Some([first, rest @ ..]) = build_id.filter(|id| id.len() <= 64) {
            let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
            paths.push(PathBuf::from(format!("{DEBUG_FOLDER}/.build-id/{first:02x}/{rest}.debug")));
        }
        let name = link.and_then(|link| Path::new(OsStr::from_bytes(link)).file_name());
        if let Some((name, folder)) = name.zip(self.path.parent()) {
            let mirror = Path::new(DEBUG_FOLDER).join(folder.strip_prefix("/").unwrap_or(folder));
            paths.extend([folder.into(), folder.join(".debug"), mirror].map(|at| at.join(name)));
        }
        let handles = paths.into_iter().flat_map(|path| Vec::from_iter(self.in_each_root(&path)));
        handles.filter_map(|handle| open_plain(&handle, |_| true))
    }

    fn in_each_root(&self, path: &Path) -> impl Iterator<Item = File> {
        let roots = [format!("/proc/{}/root", self.pid), "/".into()];
        roots.into_iter().filter_map(move |root| handle_under(Path::new(&root), path, 0))
    }
}

pub fn open_program(pid: u32) -> Option<File> {
    open_plain(&handle(Path::new(&format!("/proc/{pid}/exe")))?, |_| true)
}

fn handle(path: &Path) -> Option<File> {
    File::options().read(true).custom_flags(libc::O_PATH).open(path).ok()
}

/// A link in a container leads to the container's file, and not to the host's.
pub fn handle_under(root: &Path, path: &Path, flags: i32) -> Option<File> {
    let how = OpenHow::new()
        .flags(OFlag::O_PATH | OFlag::O_CLOEXEC | OFlag::from_bits_retain(flags))
        .resolve(ResolveFlag::RESOLVE_IN_ROOT | ResolveFlag::RESOLVE_NO_MAGICLINKS);
    openat2(handle(root)?, path, how).ok().map(File::from)
}

/// Reading one of the kernel's own files can act on a device, or take away what it gives.
pub fn open_plain(handle: &File, is_wanted: impl Fn(&Metadata) -> bool) -> Option<File> {
    let refused = [
        statfs::PROC_SUPER_MAGIC,
        statfs::SYSFS_MAGIC,
        statfs::DEBUGFS_MAGIC,
        statfs::TRACEFS_MAGIC,
        statfs::FUSE_SUPER_MAGIC,
    ];
    let found = handle.metadata().ok()?;
    if !found.is_file()
        || !is_wanted(&found)
        || refused.contains(&fstatfs(handle).ok()?.filesystem_type())
    {
        return None;
    }
    // Without the flag, the open would wait for the holder of a lease.
    let path = format!("/proc/self/fd/{}", handle.as_raw_fd());
    File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path).ok()
}

#[cfg(test)]
impl CodeFile {
    pub fn at(path: &Path) -> Self {
        let found = path.metadata().unwrap();
        Self { path: path.into(), inode: found.ino(), size: found.size(), ..Self::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_took_the_path_of_another_is_not_used() {
        let file = CodeFile::at(&std::env::current_exe().unwrap());
        assert!(file.open().is_some());
        assert!(CodeFile { inode: file.inode + 1, ..file }.open().is_none());
    }

    #[test]
    fn only_plain_files_are_opened() {
        let folder = tempfile::tempdir().unwrap();
        let fifo = folder.path().join("fifo");
        nix::unistd::mkfifo(&fifo, nix::sys::stat::Mode::S_IRWXU).unwrap();
        for path in [&fifo, Path::new("/dev/null"), Path::new("/proc/version"), folder.path()] {
            assert!(CodeFile::at(path).open().is_none(), "{path:?}");
        }
    }
}
