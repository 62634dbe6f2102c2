//! Where each process has its code, as the probes tell it.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::symbols::Frame;
use crate::collector::skeleton::types::code_mapping;

/// A process that is heard from again is walked again.
const KEPT_UNUSED: Duration = Duration::from_secs(5);
/// Past this many, as under a storm of forks, only those of the last interval are kept.
const CROWDED: usize = 1024;
const MOST_MAPPINGS: usize = 4096;

pub struct Space {
    /// By start.
    mappings: BTreeMap<u64, code_mapping>,
    used: Instant,
}

#[derive(Default)]
pub struct Spaces {
    spaces: FxHashMap<u64, Space>,
    swept: Option<Instant>,
}

impl Space {
    /// It takes the place of whatever was there.
    pub fn map(&mut self, mapping: code_mapping) {
        let place = |it: &code_mapping| (it.end, it.offset, it.file);
        if mapping.start >= mapping.end
            || self.mappings.get(&mapping.start).is_some_and(|old| place(old) == place(&mapping))
        {
            return;
        }
        while let Some((&start, old)) = self.mappings.range(..mapping.end).next_back() {
            if old.end <= mapping.start {
                break;
            }
            self.mappings.remove(&start);
        }
        if self.mappings.len() >= MOST_MAPPINGS {
            self.mappings.pop_first();
        }
        self.mappings.insert(mapping.start, mapping);
    }

    /// None if no code is there.
    pub fn frame_at(&self, address: u64) -> Option<Frame> {
        let (_, mapping) = self.mappings.range(..=address).next_back()?;
        (address < mapping.end).then(|| match mapping.file {
            0 => Frame::Anonymous(mapping.pid, address),
            file => Frame::InFile(file, mapping.offset.wrapping_add(address - mapping.start)),
        })
    }
}

impl Spaces {
    pub fn get(&mut self, id: u64) -> &mut Space {
        let used = Instant::now();
        let space = self.spaces.entry(id).or_insert(Space { mappings: BTreeMap::new(), used });
        space.used = used;
        space
    }

    /// Drops those that are idle, or all, and returns their ids.
    pub fn sweep(&mut self, all: bool) -> Vec<u64> {
        let now = Instant::now();
        let last = self.swept.replace(now).filter(|_| self.spaces.len() > CROWDED);
        let idle = last.map_or(KEPT_UNUSED, |last| KEPT_UNUSED.min(now - last));
        let gone = self.spaces.iter().filter(|(_, space)| all || now - space.used > idle);
        let gone = Vec::from_iter(gone.map(|(&id, _)| id));
        gone.iter().for_each(|id| drop(self.spaces.remove(id)));
        gone
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_library_that_took_the_place_of_another_replaces_all_of_it() {
        let mut spaces = Spaces::default();
        let space = spaces.get(1);
        for (start, end, file) in
            [(0x10, 0x20, 2), (0x20, 0x40, 3), (0x30, 0x50, 4), (0x60, 0x70, 0)]
        {
            space.map(code_mapping { start, end, offset: 0x100, file, pid: 7 });
        }
        let frames = [0x1f, 0x20, 0x31, 0x50, 0x61].map(|address| space.frame_at(address));
        let (first, last) = (Frame::InFile(2, 0x10f), Frame::Anonymous(7, 0x61));
        assert_eq!(frames, [Some(first), None, Some(Frame::InFile(4, 0x101)), None, Some(last)]);
    }
}
