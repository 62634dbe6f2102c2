//! The records that the probes and the walks write about processes, threads and rings.

use std::io::Read;

use anyhow::{Context, Result};
use libbpf_rs::{Iter, Link};

use crate::collector::skeleton::decode;
use crate::collector::skeleton::types::{
    process_record, record, rename_record, ring_record, thread_record,
};
use crate::snapshot::Text;

pub enum Record<'a> {
    Process(&'a process_record, Text),
    Thread(thread_record),
    Ring(ring_record),
    Rename(rename_record),
}

/// Passes on each whole record in `bytes`, and returns how many bytes they took.
pub fn parse(bytes: &[u8], take: &mut impl FnMut(Record)) -> usize {
    let mut rest = bytes;
    while let [kind_low, kind_high, size_low, size_high, ..] = *rest {
        let size = usize::from(u16::from_ne_bytes([size_low, size_high])).max(4);
        let Some((body, after)) = rest.split_at_checked(size) else { break };
        match record(u16::from_ne_bytes([kind_low, kind_high]).into()) {
            record::RECORD_PROCESS => {
                let names =
                    body.get(std::mem::offset_of!(process_record, cgroup)..).unwrap_or_default();
                take(Record::Process(&decode(body), cgroup_path(names)));
            }
            record::RECORD_THREAD => take(Record::Thread(decode(body))),
            record::RECORD_RING => take(Record::Ring(decode(body))),
            record::RECORD_RENAME => take(Record::Rename(decode(body))),
            _ => {}
        }
        rest = after;
    }
    bytes.len() - rest.len()
}

/// Runs a BPF iterator to its end.
pub fn walk(link: &Link, mut take: impl FnMut(Record)) -> Result<()> {
    // Half the kernel's buffer, which then never overflows and makes it run a program twice.
    let mut piece = [0; 16384];
    let mut unparsed = Vec::new();
    let mut iterator = Iter::new(link).context("cannot start a BPF iterator")?;
    loop {
        match iterator.read(&mut piece) {
            Ok(0) => return Ok(()),
            Ok(length) => unparsed.extend_from_slice(&piece[..length]),
            // The kernel takes a breath after a million objects without output.
            Err(error) if matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EINTR)) => {}
            Err(error) => return Err(error).context("cannot read a BPF iterator"),
        }
        let parsed = parse(&unparsed, &mut take);
        unparsed.drain(..parsed);
    }
}

pub fn cgroup_path(names_from_leaf: &[u8]) -> Text {
    let mut path = Vec::with_capacity(names_from_leaf.len() + 1);
    for name in names_from_leaf.rsplit(|&byte| byte == 0).filter(|name| !name.is_empty()) {
        path.push(b'/');
        path.extend_from_slice(name);
    }
    Text::from_bytes(if path.is_empty() { b"/" } else { &path })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cgroup_names_are_joined_from_the_root() {
        assert_eq!(cgroup_path(b"db.service\0system.slice\0"), "/system.slice/db.service");
        assert_eq!(cgroup_path(b""), "/");
    }
}
