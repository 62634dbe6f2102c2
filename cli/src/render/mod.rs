//! Figures as text: the page that `stat` prints, and the tables that the live view shares.

mod advice;
pub mod cells;
pub mod curve;
mod explanation;
mod functions;
pub mod grid;
mod limit;
pub mod processes;
pub mod replies;
mod slow;
mod summary;
mod surroundings;
pub mod tables;
mod verdict;

pub use advice::next_steps;
pub use explanation::write_explanation;
pub use summary::{Limits, estimates, evidence, lost_events, unavailable_tables, write_page};
pub use verdict::{bounds, verdicts};
