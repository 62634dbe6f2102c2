//! `serve --record`: a rotating recording, written by a thread of its own so that a slow or full
//! disk never holds up the metrics.

use std::fs::DirBuilder;
use std::io::ErrorKind;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{SyncSender, TrySendError, sync_channel};
use std::thread::JoinHandle;

use anyhow::{Context, Result};

use super::User;
use crate::findings::Judge;
use crate::recording::{Destination, Header, Recorder, Rotation, display_name};
use crate::snapshot::Snapshot;
use crate::stdio::say;

const FILE_NAME: &str = "uringtop.jsonl.zst";
/// The oldest of this many files is deleted to make room.
const FILES: u64 = 16;
const MOST_QUEUED: usize = 32;

#[derive(Clone, Copy, Debug)]
pub struct RecordingStatus {
    pub is_running: bool,
    pub dropped: u64,
}

pub struct BackgroundRecording {
    queue: Option<SyncSender<Box<Snapshot>>>,
    writer: Option<JoinHandle<()>>,
    /// Scrapes cut an interval into pieces, which are recorded as one.
    pieces: Option<Snapshot>,
    judge: Judge,
    dropped: u64,
}

/// Makes the folder if it is missing, for the user that `serve` is about to become.
pub fn prepare_folder(folder: &Path, user: Option<User>) -> Result<()> {
    match DirBuilder::new().mode(0o755).create(folder) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        made => made.and_then(|()| User::hand_over(folder, user)),
    }
    .with_context(|| format!("cannot make the folder {} for --record", display_name(folder)))
}

impl BackgroundRecording {
    pub fn start(folder: &Path, bytes: u64, header: Header) -> Result<Self> {
        // With a handler, reaching `ulimit -f` is an error to report instead of a sudden death.
        signal_hook::flag::register(libc::SIGXFSZ, Arc::default())?;
        let rotation = Rotation { max_bytes: bytes / FILES, keep: Some(FILES as usize - 1) };
        let destination = Destination::claim(&folder.join(FILE_NAME), false, Some(rotation), false)
            .with_context(|| {
                let uid = nix::unistd::geteuid();
                format!("--record needs a folder that uid {uid} can write to (see --user)")
            })?;
        let (queue, intervals) = sync_channel::<Box<Snapshot>>(MOST_QUEUED);
        let write = move || {
            let mut recorder = Recorder::begin(destination, header)?;
            intervals.iter().try_for_each(|interval| recorder.write(&interval))?;
            recorder.finish()
        };
        let writer = std::thread::Builder::new().name("recorder".into()).spawn(|| {
            if let Err(error) = write() {
                say(&format!("THE RECORDING HAS STOPPED, and the metrics go on: {error:#}"));
            }
        })?;
        let (queue, writer) = (Some(queue), Some(writer));
        Ok(Self { queue, writer, pieces: None, judge: Judge::default(), dropped: 0 })
    }

    pub fn add(&mut self, piece: &Snapshot, ends_interval: bool) -> RecordingStatus {
        self.pieces.get_or_insert_default().merge(piece);
        if let Some(mut interval) = self.pieces.take_if(|_| ends_interval) {
            interval.findings = self.judge.alone(&interval);
            let sent = self.queue.as_ref().map(|queue| queue.try_send(Box::new(interval)));
            if matches!(sent, Some(Err(TrySendError::Full(_)))) && self.dropped == 0 {
                say("the disk cannot keep up with --record, so intervals are being dropped");
            }
            self.dropped += u64::from(matches!(sent, Some(Err(_))));
        }
        let is_running = self.writer.as_ref().is_some_and(|writer| !writer.is_finished());
        RecordingStatus { is_running, dropped: self.dropped }
    }
}

impl Drop for BackgroundRecording {
    fn drop(&mut self) {
        self.queue = None;
        self.writer.take().map(JoinHandle::join);
    }
}
