//! What a pool's CPU time says of its threads.

use super::operation::by_syscall;
use super::share;
use crate::snapshot::{Nanos, Pools, Process};

/// A thread that is runnable for this share of the time has no room for more work.
pub const NEVER_IDLE_SHARE: f64 = 0.9;

/// Whether this pool does I/O for an event loop in the main thread, which works beside it. A main
/// thread that only accepts connections or serves an admin port does next to nothing.
fn does_io_for_main_loop(process: &Process, pool: &Pools) -> bool {
    const FEWEST_OPERATIONS: u64 = 100;
    let letters = |name: &str| name.replace(|c: char| c.is_ascii_digit() || c == '#', "");
    let is_main =
        |other: &&Pools| other.event_loop && letters(&other.name) == letters(&process.comm);
    let Some(main) = process.pools.iter().find(is_main) else { return false };
    main.name != pool.name
        && share(main.seconds.0, pool.busiest_seconds.0.max(1)) >= 0.1
        && (FEWEST_OPERATIONS..=pool.syscalls.saturating_mul(4)).contains(&by_syscall(process, &[]))
}

pub fn hands_off_io(process: &Process) -> bool {
    process.pools.iter().any(|pool| does_io_for_main_loop(process, pool))
}

/// I/O is system time, so threads that are there for it and run mostly in user mode are waiting.
pub fn spins(process: &Process, pool: &Pools) -> bool {
    pool.user_seconds > pool.system_seconds && does_io_for_main_loop(process, pool)
}

/// The busiest thread's CPU time, with a like share of the pool's time in the queue.
pub fn runnable(pool: &Pools) -> Nanos {
    let queued = pool.runqueue_seconds.seconds() * share(pool.busiest_seconds.0, pool.seconds.0);
    pool.busiest_seconds + Nanos::from_seconds(queued)
}

/// How long its busiest thread could have gone without a rest.
pub fn time_never_idle(pool: &Pools) -> f64 {
    runnable(pool).seconds() / NEVER_IDLE_SHARE
}

/// Whether a thread or process shares the work of its pool's busiest, and does not just watch over it.
pub fn takes_part(cpu: Nanos, most: Nanos) -> bool {
    share(cpu.0, most.0) >= 0.08
}
