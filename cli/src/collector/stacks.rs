//! Stacks, counted in the kernel.
