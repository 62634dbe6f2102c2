//! Snapshots as plain text, and the figures and table layouts that the live view shares.

pub mod figures;
pub mod format;
pub mod grid;
mod output;
mod redirect;
mod result_file;
mod summary;
pub mod tables;

pub use output::{Gate, Output, OutputArgs};
pub use redirect::Redirect;
pub use result_file::ResultFile;
pub use summary::{evidence, lost_events, unavailable_tables};
