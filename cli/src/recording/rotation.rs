//! The names of full files: `run.jsonl.zst` is set aside as `run.000001.jsonl.zst`, and so on.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

#[derive(Clone, Copy, Debug)]
pub struct Rotation {
    pub max_bytes: u64,
    /// How many full files to keep besides the current one. None keeps them all.
    pub keep: Option<usize>,
}

impl Rotation {
    /// Renames `current` to the next number, then deletes the oldest files beyond `keep`.
    /// `is_ours` spares other files that happen to have such a name.
    pub fn set_aside(&self, current: &Path, is_ours: impl Fn(&Path) -> bool) -> io::Result<()> {
        let mut full = full_files(current)?;
        let number = full.last().map_or(1, |(last, _)| u64::from(*last) + 1);
        let newest = numbered(current, number);
        if newest.symlink_metadata().is_ok() {
            return Err(io::ErrorKind::AlreadyExists.into());
        }
        fs::rename(current, &newest)?;
        if let Some(keep) = self.keep {
            full.push((0, newest));
            full.retain(|(_, path)| is_ours(path));
            for (_, oldest) in &full[..full.len().saturating_sub(keep)] {
                fs::remove_file(oldest)?;
            }
        }
        Ok(())
    }
}

pub fn directory_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The file's name, split where the number goes.
fn stem_and_suffix(path: &Path) -> (&[u8], &[u8]) {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    let suffixes = [".jsonl.zst", ".zst"].map(str::as_bytes);
    let stem = suffixes.iter().find_map(|suffix| name.strip_suffix(*suffix)).unwrap_or(name);
    name.split_at(stem.len())
}

fn numbered(current: &Path, number: u64) -> PathBuf {
    let (stem, suffix) = stem_and_suffix(current);
    let name = [stem, format!(".{number:06}").as_bytes(), suffix].concat();
    current.with_file_name(OsString::from_vec(name))
}

/// The files already set aside, oldest first.
fn full_files(current: &Path) -> io::Result<Vec<(u32, PathBuf)>> {
    let (stem, suffix) = stem_and_suffix(current);
    let number_in = |name: &[u8]| {
        let digits = name.strip_prefix(stem)?.strip_prefix(b".")?.strip_suffix(suffix)?;
        let number = std::str::from_utf8(digits).ok()?.parse::<u32>().ok()?;
        (format!("{number:06}").as_bytes() == digits).then_some(number)
    };
    let mut files = Vec::new();
    for entry in fs::read_dir(directory_of(current))? {
        let entry = entry?;
        files.extend(number_in(entry.file_name().as_encoded_bytes()).map(|n| (n, entry.path())));
    }
    files.sort();
    Ok(files)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_number_goes_before_the_suffix() {
        for (current, full) in [
            ("a/run.jsonl.zst", "a/run.000012.jsonl.zst"),
            ("v1.2.zst", "v1.2.000012.zst"),
            ("run", "run.000012"),
        ] {
            assert_eq!(numbered(Path::new(current), 12), Path::new(full));
        }
    }
}
