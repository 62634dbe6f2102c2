//! Data flows one way: `collector` (the only module that knows BPF) makes a `snapshot`,
//! `findings` annotates it, and the outputs draw, export or record it.

pub mod args;
pub mod collector;
pub mod commands;
pub mod diff;
pub mod drilldown;
pub mod exporter;
pub mod findings;
pub mod recording;
pub mod session;
pub mod snapshot;
pub mod text;
pub mod view;
