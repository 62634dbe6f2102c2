//! BPF memory that the probes write while we read it.

use std::marker::PhantomData;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result};
use libbpf_rs::{AsRawLibbpf, MapMut, libbpf_sys};

/// A `TABLE` of structs that begin with a 64-bit word, which is zero in a free slot.
pub struct SharedArray<T> {
    words: NonNull<[AtomicU64]>,
    element: PhantomData<T>,
}

impl<T: Copy> SharedArray<T> {
    /// Borrows libbpf's own mapping, since a second one would count as resident again.
    ///
    /// # Safety
    /// The map's object must outlive the result.
    pub unsafe fn of(table: &MapMut) -> Result<Self> {
        let mut bytes = 0;
        // SAFETY: both pointers are valid. After loading, this is the map's live value.
        let start = unsafe {
            libbpf_sys::bpf_map__initial_value(table.as_libbpf_object().as_ptr(), &raw mut bytes)
        };
        let start = NonNull::new(start.cast()).context("cannot map the counters")?;
        let words = NonNull::slice_from_raw_parts(start, bytes as usize / 8);
        Ok(Self { words, element: PhantomData })
    }

    #[cfg(test)]
    pub fn over(words: &'static [AtomicU64]) -> Self {
        Self { words: words.into(), element: PhantomData }
    }

    /// The index and first word of each slot in use.
    pub fn occupied(&self) -> impl Iterator<Item = (usize, u64)> + '_ {
        self.occupied_among(usize::MAX)
    }

    /// The same for the `first` slots.
    pub fn occupied_among(&self, first: usize) -> impl Iterator<Item = (usize, u64)> + '_ {
        let heads = self.words().iter().step_by(size_of::<T>() / 8).take(first);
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
        // SAFETY: the mapping is page-aligned, and outlives self.
        unsafe { self.words.as_ref() }
    }
}

/// Reads a global variable of the BPF object afresh.
pub fn fresh<T: Copy>(variable: &T) -> T {
    // SAFETY: a reference is valid to read.
    unsafe { std::ptr::read_volatile(variable) }
}
