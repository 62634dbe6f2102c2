//! Names for frames. A file is read when a frame first needs it, and forgotten when none has for
//! a while.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use framehop::{MayAllocateDuringUnwind, Module, Unwinder as _, UnwinderNative};
use rustc_hash::FxHashMap;

use super::errand::{Errand, Outcome, PATIENCE};
use super::image::{Image, Room, Unread};
use super::kernel::KernelSymbols;
use super::locate::CodeFile;
use super::perf_map::JitNames;
use crate::collector::skeleton::types::{code_limit, code_mapping};
use crate::snapshot::Text;

const FILE_SHIFT: u32 = code_limit::FILE_SHIFT.0;
const VDSO: u32 = code_limit::VDSO_FILE.0;
const KEPT_UNUSED: Duration = Duration::from_secs(60);
/// A file that could not be read may be found through another process, or when there is room.
const RETRY_AFTER: Duration = Duration::from_secs(10);
const MOST_JITS: usize = 64;

/// It takes each file to be loaded at its number, so that what it learns serves every process.
pub type Unwinder = UnwinderNative<Arc<[u8]>, MayAllocateDuringUnwind>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Frame {
    Kernel(u64),
    /// An offset in the file of this number.
    InFile(u32, u64),
    /// An address in this process that no file backs.
    Anonymous(u32, u64),
    /// Stands for a stack that could not be taken or kept.
    Lost,
}

impl Frame {
    /// From what the probes' `place_in_file` gave.
    pub fn user(pid: u32, place: u64) -> Self {
        match place.checked_sub(1 << 63) {
            Some(at) => Self::InFile((at >> FILE_SHIFT) as u32, at & ((1 << FILE_SHIFT) - 1)),
            None => Self::Anonymous(pid, place),
        }
    }
}

type Loaded = (Image, Option<Module<Arc<[u8]>>>);

enum Contents {
    Unopened,
    Reading(Errand<Result<Loaded, Unread>>),
    Read(Image),
    Failed(Unread, Instant),
}

struct KnownFile {
    name: Text,
    /// None for one that is never opened.
    source: Option<CodeFile>,
    contents: Contents,
    is_in_use: bool,
}

pub struct Symbols {
    files: FxHashMap<u32, KnownFile>,
    /// By process.
    jits: FxHashMap<u32, JitNames>,
    kernel: Option<KernelSymbols>,
    pub(super) unwinder: Unwinder,
    room: Room,
    pub(super) patience: Duration,
    started: SystemTime,
    swept: Instant,
}

impl Symbols {
    /// The tables of all files together take no more than `bytes`.
    pub fn new(bytes: u64) -> Self {
        let mut symbols = Self {
            files: FxHashMap::default(),
            jits: FxHashMap::default(),
            kernel: None,
            unwinder: Unwinder::new(),
            room: Room::new(bytes),
            patience: PATIENCE,
            started: SystemTime::now(),
            swept: Instant::now(),
        };
        symbols.note_file(VDSO, CodeFile { path: "[vdso]".into(), ..CodeFile::default() }, true);
        symbols
    }

    pub(super) fn note_file(&mut self, number: u32, file: CodeFile, may_open: bool) {
        let name = Text::from_bytes(file.path.file_name().unwrap_or_default().as_encoded_bytes());
        let (source, contents) = (may_open.then_some(file), Contents::Unopened);
        self.files.insert(number, KnownFile { name, source, contents, is_in_use: false });
    }

    /// The process through which a file was first met may be gone by the time it is needed.
    pub(super) fn note_mapping(&mut self, mapping: &code_mapping) {
        if let Some(file) = self.files.get_mut(&mapping.file).and_then(|it| it.source.as_mut()) {
            (file.pid, file.mapping) = (mapping.pid, mapping.start..mapping.end);
        }
    }

    /// Begins to read what names this frame. False until that is done, or has taken too long.
    pub(super) fn prepare(&mut self, frame: Frame, wait: bool) -> bool {
        match frame {
            Frame::InFile(number, _) => self.read_file(number, wait),
            Frame::Anonymous(pid @ 1.., _)
                if self.jits.len() < MOST_JITS || self.jits.contains_key(&pid) =>
            {
                self.jits.entry(pid).or_insert_with(JitNames::new).refresh(pid, self.started, wait)
            }
            _ => true,
        }
    }

    fn read_file(&mut self, number: u32, wait: bool) -> bool {
        let Some(file) = self.files.get_mut(&number) else { return true };
        file.is_in_use = true;
        let is_due = match file.contents {
            Contents::Unopened => true,
            Contents::Failed(why, at) => why != Unread::NotElf && at.elapsed() > RETRY_AFTER,
            _ => false,
        };
        if let Some(source) = file.source.as_ref().filter(|_| is_due) {
            let (source, room) = (source.clone(), self.room.clone());
            match Errand::start(self.patience, move || load(number, &source, room)) {
                Some(errand) => file.contents = Contents::Reading(errand),
                None => return wait,
            }
        }
        let Contents::Reading(errand) = &file.contents else { return true };
        file.contents = match errand.outcome(wait) {
            Outcome::Running => return errand.is_overdue(),
            Outcome::Done(Ok((image, module))) => {
                module.into_iter().for_each(|module| self.unwinder.add_module(module));
                Contents::Read(image)
            }
            Outcome::Done(Err(why)) => Contents::Failed(why, Instant::now()),
            Outcome::Failed => Contents::Failed(Unread::NotElf, Instant::now()),
        };
        true
    }

    fn image(&self, number: u32) -> Option<&Image> {
        match &self.files.get(&number)?.contents {
            Contents::Read(image) => Some(image),
            _ => None,
        }
    }

    /// Where the unwinder has this frame. None if it has no table for it.
    pub(super) fn for_unwinder(&self, frame: Frame) -> Option<u64> {
        let Frame::InFile(number, offset) = frame else { return None };
        let image = self.image(number).filter(|image| image.frames.is_some())?;
        let into = u32::try_from(image.address_of(offset)? - image.lowest_address()).ok()?;
        Some(home_of(number) + u64::from(into))
    }

    pub(super) fn file_name(&self, frame: Frame) -> Option<&Text> {
        let Frame::InFile(number, _) = frame else { return None };
        self.files.get(&number).map(|file| &file.name)
    }

    /// The frame's function. One without a name is given as its file and the offset at which it
    /// begins, and code in no file as its address. Every frame but the innermost is a return
    /// address, which may lie just past the end of the function that made the call.
    pub fn name(&mut self, frame: Frame, is_innermost: bool) -> Text {
        self.function(frame, is_innermost).unwrap_or_else(|| match frame {
            Frame::Kernel(address) | Frame::Anonymous(_, address) => format!("{address:#x}").into(),
            Frame::InFile(number, offset) => {
                let within = offset.saturating_sub((!is_innermost).into());
                let start = self.image(number).and_then(|image| image.start_of_function(within));
                let file = self.file_name(frame).map_or("[unknown]", |name| name);
                format!("{file}+{:#x}", start.unwrap_or(offset)).into()
            }
            Frame::Lost => "[lost]".into(),
        })
    }

    /// Waits for a file that is being read, but not for good, and only once.
    pub fn function(&mut self, frame: Frame, is_innermost: bool) -> Option<Text> {
        let back = u64::from(!is_innermost);
        self.prepare(frame, true);
        match frame {
            Frame::Kernel(address) => {
                let kernel = self.kernel.get_or_insert_with(KernelSymbols::read);
                kernel.name_at(address.checked_sub(back)?).cloned()
            }
            Frame::InFile(number, offset) => self.image(number)?.name_at(offset.checked_sub(back)?),
            Frame::Anonymous(pid, address) => {
                self.jits.get(&pid)?.map.as_ref()?.name_at(address.checked_sub(back)?).cloned()
            }
            Frame::Lost => None,
        }
    }

    /// Whether kernel frames were asked for and have no names.
    pub fn kernel_is_hidden(&self) -> bool {
        self.kernel.as_ref().is_some_and(KernelSymbols::is_hidden)
    }

    /// Whether this process's code outside files was asked for, and it had no perf map.
    pub fn lacks_perf_map(&self, pid: u32) -> bool {
        self.jits.get(&pid).is_some_and(|jit| jit.map.is_none())
    }

    /// A JIT may write its map just before the end.
    pub(super) fn look_again_at_jits(&mut self) {
        self.jits.values_mut().for_each(|jit| jit.stale_at = Instant::now());
    }

    /// Frees the tables that no frame has needed since the last sweep.
    pub(super) fn sweep(&mut self) {
        if self.swept.elapsed() < KEPT_UNUSED {
            return;
        }
        self.swept = Instant::now();
        self.jits.retain(|_, jit| jit.stale_at.elapsed() < KEPT_UNUSED);
        for (&number, file) in &mut self.files {
            if !std::mem::take(&mut file.is_in_use) && matches!(file.contents, Contents::Read(_)) {
                file.contents = Contents::Unopened;
                self.unwinder.remove_module(home_of(number));
            }
        }
    }

    pub(super) fn forget_files(&mut self) {
        for (number, _) in self.files.iter().filter(|file| *file.0 != VDSO) {
            self.unwinder.remove_module(home_of(*number));
        }
        self.files.retain(|&number, _| number == VDSO);
    }
}

fn home_of(number: u32) -> u64 {
    u64::from(number) << FILE_SHIFT
}

fn load(number: u32, file: &CodeFile, room: Room) -> Result<Loaded, Unread> {
    let image = if number == VDSO { Image::of_vdso(room) } else { Image::of(file, room) }?;
    let place = home_of(number)..home_of(number + 1);
    let module = image.frames.as_ref().map(|table| table.module(place, image.lowest_address()));
    Ok((image, module))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_is_not_a_program_gives_its_name_and_the_offset() {
        let text = tempfile::tempdir().unwrap();
        let path = text.path().join("notes");
        std::fs::write(&path, "no ELF header").unwrap();
        let mut symbols = Symbols::new(1 << 20);
        symbols.note_file(2, CodeFile::at(&path), true);
        assert_eq!(&*symbols.name(Frame::user(1, 1 << 63 | 2 << 40 | 0x12), true), "notes+0x12");
        assert_eq!(&*symbols.name(Frame::user(0, 0x12), true), "0x12");
    }
}
