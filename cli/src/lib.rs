//! Data flows one way: `collector` (the only module that knows BPF) makes a `snapshot`,
//! `measures` derives figures from it, `findings` judges them, and the rest draws, exports or records.

pub mod args;
pub mod collector;
pub mod commands;
pub mod diff;
pub mod drilldown;
pub mod exporter;
pub mod findings;
pub mod format;
pub mod measures;
pub mod output;
pub mod recording;
pub mod render;
pub mod runner;
pub mod session;
pub mod snapshot;
pub mod stdio;
pub mod view;
