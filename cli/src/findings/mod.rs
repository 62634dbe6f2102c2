//! Rules that name a problem, as plain functions of a Snapshot.

use crate::snapshot::{Finding, Snapshot};

pub fn evaluate(_snapshot: &Snapshot) -> Vec<Finding> {
    Vec::new()
}
