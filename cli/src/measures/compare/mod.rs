//! The one judge of runs: which is faster or costs more CPU, by how much, where, and why.
//!
//! A `run` is what was recorded, and a `pair` of them knows how well it shows a gap. `rounds` holds
//! what a runner measured in turns, which `quiet` explains. Both end in an `explanation`.

mod advice;
mod alternation;
mod basis;
mod clock;
mod connections;
mod curve;
mod events;
mod explanation;
mod functions;
mod gate;
mod interval;
mod latency;
mod limit;
mod notes;
mod outside;
mod pair;
mod parts;
mod placement;
mod quiet;
mod replies;
mod rounds;
mod run;
mod series;
mod surroundings;
#[cfg(test)]
mod tests;
mod uncertainty;
mod verdict;

pub use advice::{Advice, step_ids};
pub use basis::Basis;
pub use connections::Connected;
pub use curve::{Crossing, Curves, Point, Saturation};
pub use events::Event;
pub use explanation::{ActivityChange, Estimate, Explanation, Profile};
pub use functions::{CodeChanges, Function, FunctionChange, Site};
pub use gate::{Check, Decision, Gate, Limit};
pub use interval::Relative;
pub use latency::{Wait, WaitChange};
pub use limit::{Bottleneck, LimitKind};
pub use pair::Timing;
pub use replies::{ReplyFigures, count_like, turn_figures};
pub use rounds::{Figure, Rounds, Turn};
pub use run::{Run, name_runs};
pub use series::{Selection, Series};
pub use surroundings::*;
pub use verdict::{Timed, Verdict};
