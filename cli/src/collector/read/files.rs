//! Gives the counts of bpf/lib/blame.h their files' names and their reasons.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::Result;
use libbpf_rs::{MapCore, MapFlags};
use rustc_hash::FxHashMap;

use super::counters::BlamedCounts;
use crate::collector::names::{Names, nth};
use crate::collector::skeleton::decode;
use crate::collector::skeleton::types::{blamed_file, file_fact, file_path};
use crate::snapshot::{FileReason, Files, Nanos, PuntReason, Reason, Table, Text, Trouble};

/// The rows of one process in one interval, besides those that stand for the rest.
const MOST_ROWS: usize = 32;

struct Name {
    path: Text,
    filesystem: Text,
}

/// By key. A count can be read an interval after its file was, so two intervals' files are kept.
#[derive(Default)]
pub struct FileNames([FxHashMap<u64, Name>; 2]);

pub fn path_of(path: &file_path) -> PathBuf {
    let names = path.names.get(..path.length as usize).unwrap_or_default();
    let names = names.rsplit(|&byte| byte == 0).filter(|name| !name.is_empty());
    [OsStr::new("/")].into_iter().chain(names.map(OsStr::from_bytes)).collect()
}

impl FileNames {
    /// Moves the names out of the kernel's table. Call it after the counts were read.
    pub fn take_from(&mut self, table: &impl MapCore) -> Result<()> {
        self.0.swap(0, 1);
        self.0[0].clear();
        for (key, value) in table.lookup_batch(table.max_entries(), MapFlags::ANY, MapFlags::ANY)? {
            let file: blamed_file = decode(&value);
            if file.is_described != 0 {
                table.delete(&key)?;
                let path = Text::from_bytes(path_of(&file.path).as_os_str().as_bytes());
                let filesystem = Text::from_c_bytes(&file.filesystem);
                let filesystem = if filesystem.is_empty() { "device".into() } else { filesystem };
                self.0[0].insert(decode(&key), Name { path, filesystem });
            }
        }
        Ok(())
    }

    pub fn table(&self, counts: &[BlamedCounts], names: &Names) -> Table<Files> {
        let row = |counts: &BlamedCounts| {
            let name = self.0.iter().find_map(|known| known.get(&counts.detail));
            let op = match counts.is_syscall {
                0 => names.opcode(counts.what),
                _ => names.syscall(counts.what),
            };
            let trouble = nth(Trouble::ALL, counts.trouble);
            Files {
                trouble,
                reason: reason(trouble, &op, counts),
                op,
                filesystem: name.map_or("unknown".into(), |name| name.filesystem.clone()),
                file: name.map_or(Files::OTHERS.into(), |name| name.path.clone()),
                count: counts.count,
                seconds: Nanos(counts.ns),
            }
        };
        Files::folded(&Table::from_iter(counts.iter().map(row)), MOST_ROWS)
    }
}

fn reason(trouble: Trouble, op: &str, counts: &BlamedCounts) -> FileReason {
    match trouble {
        Trouble::Punt => match nth(PuntReason::ALL, counts.why) {
            PuntReason::Forced => FileReason::Forced,
            PuntReason::Always => FileReason::Always,
            PuntReason::Drain => FileReason::Drain,
            _ => why_it_would_block(op.starts_with("write"), counts.facts as u32),
        },
        Trouble::Blocked => match nth(Reason::ALL, counts.why) {
            _ if op.contains("sync") => FileReason::Sync,
            Reason::Disk => FileReason::Disk,
            Reason::Lock => FileReason::Lock,
            _ => FileReason::Other,
        },
        _ => FileReason::Inline,
    }
}

/// In the order in which the kernel asks.
fn why_it_would_block(is_write: bool, facts: u32) -> FileReason {
    let has = |fact: file_fact| facts & fact.0 != 0;
    let is_direct = has(file_fact::FACT_IS_DIRECT);
    if has(file_fact::FACT_LACKS_NOWAIT) {
        FileReason::NoNowait
    } else if is_write && !is_direct && has(file_fact::FACT_LACKS_ASYNC_WRITES) {
        FileReason::BufferedWrite
    } else if is_write && is_direct && has(file_fact::FACT_EXTENDS) {
        FileReason::Extends
    } else if is_write && !is_direct && has(file_fact::FACT_SYNCS) {
        FileReason::Sync
    } else {
        FileReason::WouldBlock
    }
}
