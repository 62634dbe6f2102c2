//! What limits each run.

use crate::measures::compare::{Explanation, Profile};

pub fn limits(Explanation { runs, .. }: &Explanation) -> Vec<String> {
    let line = |run: &Profile| {
        let whose = if runs.len() > 1 { format!(" of {}", run.name) } else { String::new() };
        run.limit.as_ref().map(|limit| format!("Limit{whose} ({}): {}.", limit.kind, limit.text))
    };
    runs.iter().filter_map(line).collect()
}
