//! Which blocks each task reads, and what it does with them: the same on both runtimes.

use std::io;

pub const TASKS: usize = 16;
pub const BLOCK_BYTES: usize = 4096;

#[derive(Clone, Copy)]
pub struct Plan {
    blocks: u64,
    reads: u64,
}

impl Plan {
    pub fn new(path: &str, reads: u64) -> io::Result<Self> {
        match std::fs::metadata(path)?.len() / BLOCK_BYTES as u64 {
            0 => Err(io::Error::other(format!("{path} is smaller than one block"))),
            blocks => Ok(Self { blocks, reads }),
        }
    }

    pub fn offsets(self, task: usize) -> impl Iterator<Item = u64> {
        let reads = (task as u64..self.reads).step_by(TASKS);
        reads.map(move |read| read % self.blocks * BLOCK_BYTES as u64)
    }
}

pub fn add_block(checksum: u64, block: &[u8]) -> u64 {
    let words = block.chunks_exact(8).flat_map(|word| word.try_into().map(u64::from_le_bytes));
    words.fold(checksum, u64::wrapping_add)
}
