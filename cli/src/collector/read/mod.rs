//! Reads the kernel's tables and records, and adds them up for each process.

pub mod accumulator;
pub mod barred;
pub mod cells;
pub mod counters;
mod derived;
pub mod files;
mod hazards;
mod holdings;
pub mod inflight;
pub mod outside;
mod process;
mod quotas;
pub mod records;
pub mod shared_memory;
mod sleeps;
pub mod sockets;
pub mod statistics;
mod surroundings;
pub mod threads;

#[cfg(test)]
mod tests;
