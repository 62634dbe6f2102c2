//! Recordings: a header line, then one Snapshot per line, in one zstd frame.
//!
//! Writing goes `recorder` (files and rotation) -> `encoder` (bytes). Reading goes `unpack` ->
//! `lines` -> `reader` (one file) -> `run` (several files, cut to a `time_range`) -> `sum` or
//! `seekable`. `absent` and `unknown` deal with files that are older or newer than this release.

mod absent;
mod encoder;
mod header;
mod lines;
mod machine;
mod reader;
mod recorder;
mod rotation;
mod run;
mod seekable;
mod sum;
#[cfg(test)]
mod tests;
mod time_range;
mod turn_log;
mod unknown;
mod unpack;

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub use header::{Header, Target};
pub use reader::is_recording;
pub use recorder::{Destination, Recorder};
pub use rotation::Rotation;
pub use run::{Provenance, read, sum, sum_visiting};
pub use seekable::SeekableRun;
pub use sum::{FIRST_FOLDED_PID, Sum};
pub use time_range::{Moment, TimeRange};
pub use turn_log::TurnLog;

use crate::snapshot::Text;

/// The longest Snapshot that is written or read, which bounds a reader's memory.
const SNAPSHOT_LIMIT: usize = 1 << 30;

/// A path as it may be printed.
pub fn display_name(path: &Path) -> Text {
    Text::from_bytes(path.as_os_str().as_encoded_bytes())
}

/// Whether the path is `-`, which stands for standard input or output.
pub fn is_standard_stream(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// Refuses an `-o` that would replace one of the files being read.
pub fn protect_inputs(inputs: &[PathBuf], output: Option<&Path>) -> anyhow::Result<()> {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    let Some(output) = output.and_then(identity) else { return Ok(()) };
    match inputs.iter().find(|input| identity(input) == Some(output)) {
        Some(input) => {
            anyhow::bail!("-o would overwrite {}; choose another name", display_name(input))
        }
        None => Ok(()),
    }
}
