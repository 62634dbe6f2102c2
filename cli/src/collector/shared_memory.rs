//! BPF memory that the probes write while we read it.

use std::marker::PhantomData;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result};
use libbpf_rs::MapCore;
use memmap2::{MmapOptions, MmapRaw};

/// An array map of structs that begin with a 64-bit word, which is zero in a free slot.
pub struct SharedArray<T> {
    memory: MmapRaw,
    slots: usize,
    element: PhantomData<T>,
}

impl<T: Copy> SharedArray<T> {
    pub fn map(map: &impl MapCore) -> Result<Self> {
        let slots = map.max_entries() as usize;
        let memory =
            MmapOptions::new().len(slots * size_of::<T>()).map_raw(map.as_fd().as_raw_fd());
        Ok(Self { memory: memory.context("cannot map the counters")?, slots, element: PhantomData })
    }

    /// The index and first word of each slot in use.
    pub fn occupied(&self) -> impl Iterator<Item = (usize, u64)> + '_ {
        let heads = self.words().iter().step_by(size_of::<T>() / 8);
        heads.map(|head| head.load(Ordering::Acquire)).enumerate().filter(|&(_, head)| head != 0)
    }

    pub fn slot(&self, index: usize) -> &[AtomicU64] {
        &self.words()[index * size_of::<T>() / 8..][..size_of::<T>() / 8]
    }

    /// A copy of the slot, which a probe may have been halfway through writing.
    pub fn read(&self, index: usize) -> T {
        // SAFETY: the slot is in bounds and aligned, and T is valid for any bytes.
        unsafe { self.slot(index).as_ptr().cast::<T>().read_volatile() }
    }

    fn words(&self) -> &[AtomicU64] {
        // SAFETY: the mapping is page-aligned, this long, and lives as long as self.
        unsafe {
            std::slice::from_raw_parts(self.memory.as_ptr().cast(), self.slots * size_of::<T>() / 8)
        }
    }
}

/// Reads a global variable of the BPF object afresh.
pub fn fresh<T: Copy>(variable: &T) -> T {
    // SAFETY: a reference is valid to read.
    unsafe { std::ptr::read_volatile(variable) }
}
