//! Starts the variants, has them take turns, and records each turn for `measures::compare` to judge.
//!
//! `schedule` plays a `Plan`, with a `contender` for each variant. What a load achieved is for a
//! `Scorer` to say: `work` reads the kernel's counters for `uringtop compare`, and `lab` asks
//! `uringtop-lab`, which reads the client's output.

mod contender;
mod halt;
pub mod lab;
mod narrowing;
mod plan;
mod process;
mod progress;
mod schedule;
mod tracer;
mod work;

pub use halt::Halt;
pub use narrowing::Narrow;
pub use plan::{Plan, Script, Variant};
pub use process::{User, keeper};
pub use schedule::play;
pub use tracer::WITHOUT_START_UP;
pub use work::Counter;
