//! Snapshots as Prometheus metrics.
//!
//! `totals` adds each Snapshot to the `group`s, in the shape that `catalog` derives from the
//! tables. `page` writes them out piece by piece, and `http` serves the pieces.

mod catalog;
mod container;
mod exposition;
mod group;
mod http;
mod page;
mod privileges;
mod rows;
mod status;
mod totals;
mod window;

pub use group::Grouping;
pub use http::{Scrape, Server, parse_address};
pub use privileges::{Account, drop_privileges};
pub use totals::{Policy, SharedTotals, Totals};
pub use window::Window;

#[cfg(test)]
mod tests;
