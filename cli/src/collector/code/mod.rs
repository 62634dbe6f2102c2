//! User code: the files that it lies in, the names of its functions, and the stacks that lead to it.
//!
//! The probes send files, mappings and copies of stacks through one ring buffer, in order. A copy
//! waits here only while a file that it needs is being read, and never leaves this module.

mod caller;
mod demangle;
mod errand;
mod frame_table;
mod functions;
mod image;
mod kernel;
mod locate;
mod perf_map;
mod spaces;
mod symbols;
mod unwind;

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};
use libbpf_rs::{MapCore, MapHandle, RingBuffer, RingBufferBuilder};

use super::names::nth;
use super::read::files::path_of;
use super::read::shared_memory::fresh;
use super::skeleton::types::{self, code_record};
use super::skeleton::{UringtopSkel, decode};
use super::{Collector, Options};
use crate::snapshot::Activity;
pub use caller::Caller;
pub use errand::{Errand, Outcome, PATIENCE};
use functions::Tally;
use locate::CodeFile;
pub use locate::open_program;
use spaces::Spaces;
pub use symbols::{Frame, Symbols};
pub use unwind::Unwound;
use unwind::{Cache, NotYet, StackCopy, Unwinding};

/// For the tables of all files together. `stacks` is brief, and is asked for them.
const ROOM: u64 = 256 << 20;
const ROOM_FOR_STACKS: u64 = 2 << 30;
const PATIENCE_FOR_STACKS: Duration = Duration::from_secs(60);
/// In per cent. What is left on for long has time to gather its samples.
const SMALL_BUDGET: f64 = 1.0;
const STRIDE_UNDER_SMALL_BUDGET: u32 = 4;
const MOST_CALLERS: usize = 1 << 14;
/// Its server can hold a reader for good, past even SIGKILL.
const FUSE: u64 = libc::FUSE_SUPER_MAGIC as u64;

/// Takes a whole stack, with its record's kind and label.
pub type StackSink = Box<dyn FnMut(code_record, &[u64], Unwound)>;

pub struct Code {
    ring: RingBuffer<'static>,
    reader: Rc<RefCell<Reader>>,
    file_numbers: MapHandle,
    walked_spaces: MapHandle,
    least_stride: u32,
}

struct Reader {
    symbols: Symbols,
    spaces: Spaces,
    cache: Cache,
    waiting: VecDeque<StackCopy>,
    /// How many more bytes may wait.
    waiting_room: usize,
    tally: Tally,
    callers: Vec<(u64, Caller)>,
    sink: Option<StackSink>,
}

impl Code {
    pub fn new(skeleton: &UringtopSkel) -> Result<Self> {
        let maps = &skeleton.maps;
        let reader = Rc::new(RefCell::new(Reader {
            symbols: Symbols::new(ROOM),
            spaces: Spaces::default(),
            cache: Cache::new(),
            waiting: VecDeque::new(),
            waiting_room: maps.code_records.max_entries() as usize * 4,
            tally: Tally::default(),
            callers: Vec::new(),
            sink: None,
        }));
        let (mut ring, receiver) = (RingBufferBuilder::new(), Rc::clone(&reader));
        ring.add(&maps.code_records, move |bytes| {
            receiver.borrow_mut().note(bytes);
            0
        })?;
        Ok(Self {
            ring: ring.build()?,
            reader,
            file_numbers: MapHandle::try_from(&maps.file_numbers)?,
            walked_spaces: MapHandle::try_from(&maps.spaces)?,
            least_stride: 1,
        })
    }

    /// For `stacks`, before anything is read. No file is forgotten from then on.
    pub(super) fn send_stacks_to(&self, sink: StackSink) {
        let mut reader = self.reader.borrow_mut();
        (reader.symbols, reader.sink) = (Symbols::new(ROOM_FOR_STACKS), Some(sink));
        reader.symbols.patience = PATIENCE_FOR_STACKS;
    }

    /// It knows the files that the probes had met by the last `read`.
    pub fn symbols(&self) -> std::cell::RefMut<'_, Symbols> {
        std::cell::RefMut::map(self.reader.borrow_mut(), |reader| &mut reader.symbols)
    }

    /// Takes in what the probes have sent. It starts threads, so privileges are dropped before.
    /// Without `wait`, stacks that need a file which is being read are left for a later call.
    pub fn read(&self, wait: bool) -> Result<()> {
        // With a limit, since the probes can fill the ring as fast as this empties it.
        let most = self.reader.borrow().waiting_room.max(1 << 20) / 256;
        let consumed = self.ring.consume_raw_n(most);
        anyhow::ensure!(consumed >= 0, "cannot read the stacks' ring buffer: error {consumed}");
        let mut reader = self.reader.borrow_mut();
        for copy in std::mem::take(&mut reader.waiting) {
            reader.waiting_room += size_of_val(&copy) + copy.bytes.len();
            reader.unwind_or_keep(copy, wait);
        }
        Ok(())
    }

    /// The same for the last time.
    pub fn finish(&self) -> Result<()> {
        self.symbols().look_again_at_jits();
        self.read(true)
    }

    /// What the probes asked for with `send_caller`, each with its label.
    pub fn take_callers(&self) -> Vec<(u64, Caller)> {
        std::mem::take(&mut self.reader.borrow_mut().callers)
    }

    /// A host that keeps running new programs would fill the kernel's tables.
    /// Returns whether it made room for more files.
    fn forget_what_is_idle(&self, has_no_room: bool) -> Result<bool> {
        let mut reader = self.reader.borrow_mut();
        let keeps_files = reader.sink.is_some();
        if !keeps_files {
            reader.symbols.sweep();
        }
        let is_full = has_no_room && !keeps_files;
        if is_full {
            reader.symbols.forget_files();
            Vec::from_iter(self.file_numbers.keys())
                .iter()
                .try_for_each(|key| self.file_numbers.delete(key))?;
        }
        for id in reader.spaces.sweep(is_full) {
            // The kernel's table may have had no room for it.
            let _ = self.walked_spaces.delete(&id.to_ne_bytes());
        }
        Ok(is_full)
    }
}

impl Collector {
    pub(super) fn start_functions(&mut self, options: &Options) {
        if options.probing.budget.is_some_and(|percent| percent <= SMALL_BUDGET) {
            self.code.least_stride = STRIDE_UNDER_SMALL_BUDGET;
        }
        if options.drill.is_none() {
            self.globals_mut().code_state.stride = self.code.least_stride;
        }
    }

    /// Spares the reading of programs' files where nothing would show or keep their functions.
    pub fn skip_functions(&mut self, why: &str) {
        self.globals_mut().code_state.stride = 0;
        self.unavailable.entry("functions".into()).or_insert(why.into());
    }

    /// Gives each process its `functions`.
    pub(super) fn close_functions(&mut self) -> Result<()> {
        self.code.read(true)?;
        for (process, rows) in self.code.reader.borrow_mut().tally.close() {
            self.accumulator.borrow_mut().note_functions(process, &rows);
        }
        Ok(())
    }

    /// Once nothing of the interval is left to name.
    pub(super) fn forget_idle_code(&mut self) -> Result<()> {
        let has_no_room = fresh(&self.globals().code_state.has_no_room) != 0;
        if self.code.forget_what_is_idle(has_no_room).context("cannot free the table of files")? {
            self.globals_mut().code_state.has_no_room = 0;
        }
        Ok(())
    }

    pub(super) fn read_code(&mut self) -> Result<()> {
        self.code.read(false)?;
        let present = self.globals().code_state.stride;
        let wanted = self.code.reader.borrow_mut().tally.stride(present);
        if let Some(wanted) = wanted.filter(|_| present != 0) {
            self.globals_mut().code_state.stride = wanted.max(self.code.least_stride);
        }
        Ok(())
    }
}

impl Reader {
    fn note(&mut self, bytes: &[u8]) {
        match code_record(decode(bytes)) {
            code_record::CODE_FILE => {
                let record: types::file_record = decode(bytes);
                let may_open = record.filesystem_magic != FUSE;
                self.symbols.note_file(record.mapping.file, code_file(&record), may_open);
            }
            code_record::CODE_MAPPING => {
                let record: types::mapping_record = decode(bytes);
                self.symbols.note_mapping(&record.mapping);
                self.spaces.get(record.space).map(record.mapping);
            }
            _ => {
                let record: types::stack_record = decode(bytes);
                let copy = bytes.get(size_of_val(&record)..).unwrap_or_default();
                let bytes = copy[..copy.len().min(record.bytes as usize)].to_vec();
                self.symbols.note_mapping(&record.innermost);
                self.unwind_or_keep(StackCopy { record, bytes }, false);
            }
        }
    }

    fn unwind_or_keep(&mut self, copy: StackCopy, wait: bool) {
        let room_left = self.waiting_room.checked_sub(size_of_val(&copy) + copy.bytes.len());
        if let (Err(NotYet), Some(left)) =
            (self.unwind(&copy, wait || room_left.is_none()), room_left)
        {
            self.waiting_room = left;
            self.waiting.push_back(copy);
        }
    }

    fn unwind(&mut self, copy: &StackCopy, waits: bool) -> Result<(), NotYet> {
        let types::stack_record { kind, space, innermost, label, .. } = copy.record;
        let space = self.spaces.get(space);
        space.map(innermost);
        let (symbols, cache) = (&mut self.symbols, &mut self.cache);
        let mut unwinding = Unwinding { space, symbols, cache, waits };
        match code_record(kind) {
            code_record::CODE_SAMPLE => {
                let activity = nth(Activity::ALL, label[1] as usize);
                self.tally.add(label[0] as u32, activity, unwinding.caller(copy)?, label[2]);
            }
            code_record::CODE_CALLER if self.callers.len() >= MOST_CALLERS => {}
            code_record::CODE_CALLER => self.callers.push((label[0], unwinding.caller(copy)?)),
            kind => {
                let unwound = unwinding.frames(copy, |_, _, _| false)?;
                if let Some(sink) = &mut self.sink {
                    sink(kind, &label, unwound);
                }
            }
        }
        Ok(())
    }
}

fn code_file(record: &types::file_record) -> CodeFile {
    CodeFile {
        path: path_of(&record.path),
        inode: record.identity.inode,
        size: record.identity.size,
        pid: record.mapping.pid,
        mapping: record.mapping.start..record.mapping.end,
    }
}
