//! Every derived figure: what an operation is, sums over a service, costs per operation, and the
//! comparison of two runs. Screens and findings only use what this gives them.

mod change;
pub mod compare;
mod cost;
pub mod delays;
mod figures;
pub mod files;
pub mod operation;
pub mod pools;
pub mod replies;
mod service;
pub mod slow;
mod term;
pub mod usage;

pub use change::{Change, Direction, NOISE_FLOOR};
pub use cost::{COSTS, CPU, Cost};
pub use figures::*;
pub use operation::{DATA_SYSCALLS, Operations, Unit};
pub use service::{Grouping, Service, ServiceTracker, families, services, services_by, sum_of};

/// What the Python package and the dashboards follow.
pub fn definitions() -> serde_json::Value {
    serde_json::json!({
        "operation": operation::definition(),
        "costs": COSTS,
        "change": change::definition(),
        "steps": compare::step_ids(),
    })
}

/// A sum that a damaged recording cannot overflow.
pub fn total(counts: impl IntoIterator<Item = u64>) -> u64 {
    counts.into_iter().fold(0, u64::saturating_add)
}

/// `part / whole`, and zero of nothing.
pub fn share(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { part as f64 / whole as f64 }
}

/// Parts in proportion to `weights` that add up to `amount` exactly, unless every weight is zero.
pub fn divide(
    amount: u64,
    weights: impl Iterator<Item = u64> + Clone,
) -> impl Iterator<Item = u64> {
    let total = weights.clone().map(u128::from).sum::<u128>().max(1);
    let (mut weight_so_far, mut given) = (0, 0);
    weights.map(move |weight| {
        weight_so_far += u128::from(weight);
        let due = (u128::from(amount) * weight_so_far / total) as u64;
        due - std::mem::replace(&mut given, due)
    })
}
