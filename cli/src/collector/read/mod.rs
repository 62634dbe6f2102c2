//! Reads the kernel's tables and records, and adds them up for each process.

pub mod accumulator;
pub mod cells;
pub mod counters;
mod derived;
mod hazards;
pub mod inflight;
mod process;
mod quotas;
pub mod records;
pub mod shared_memory;
mod sleeps;
pub mod sockets;
pub mod statistics;
pub mod threads;

#[cfg(test)]
mod tests;
