//! Adds one process's thread records up into `cpu`, `faults`, `pools` and `threads`. All four come
//! from the same records, so they agree in every interval.

use std::mem::take;

use rustc_hash::FxHashMap;

use super::sleeps::PoolSleeps;
use crate::collector::names::nth;
use crate::collector::skeleton::types::{thread_record, thread_state};
use crate::snapshot::*;

const MOST_THREADS: usize = 128;
/// In a process's life, so that a sum over any number of intervals is bounded too.
const MOST_POOLS: usize = 256;
/// Holds the names past that limit, and the threads that ended faster than we could read.
pub const OTHER_POOL: &str = "(other)";

#[derive(Default)]
pub struct ThreadUsage {
    pools: Vec<Pool>,
    /// The threads that this interval has seen and that have not exited, by id.
    threads: FxHashMap<u32, Thread>,
    /// When the walk that closed the last interval passed.
    walked_ns: u64,
}

/// As the kernel keeps it, padded with zeros. Every idle thread passes here in every interval.
type Name = [u8; 16];

struct Pool {
    name: Name,
    role: Role,
    /// User and system ticks since the attach.
    ticks: [u64; 2],
    sleeps: PoolSleeps,
    open: Option<Box<OpenPool>>,
}

#[derive(Default)]
struct OpenPool {
    /// User and system time are in ticks, until the interval closes.
    row: Pools,
    overlap: Overlap,
}

#[derive(Default)]
struct Thread {
    row: Threads,
    /// None unless the walk found it.
    name: Option<Name>,
    /// Its pool at the walk, and when it joined that.
    pool: Option<(usize, u64)>,
    seconds_by_pool: Vec<(usize, Nanos)>,
    /// When its latest record was made.
    noted_ns: u64,
}

impl ThreadUsage {
    pub fn note(&mut self, record: &thread_record, ledger: &mut Ledger) {
        let (usage, role) = (record.usage, nth(Role::ALL, record.role.into()));
        let (seconds, runqueue_seconds) = (Nanos(usage.cpu_ns), Nanos(usage.runqueue_ns));
        let (minor, major, migrations) = (usage.minor_faults, usage.major_faults, usage.migrations);
        if migrations > 0 {
            ledger.cpu.add(Cpu { role, migrations, ..Cpu::default() });
        }
        if minor + major > 0 {
            ledger.faults.add(Faults { role, minor, major, ..Faults::default() });
        }
        let index = self.find_pool(pool_name(&record.comm), role);
        let thread = self.threads.entry(record.tid).or_default();
        let noted_ns = std::mem::replace(&mut thread.noted_ns, record.left_ns);
        self.pools[index].sleeps.note(record, noted_ns.max(self.walked_ns).max(record.joined_ns));
        let pool = self.pools[index].open.get_or_insert_default();
        pool.row.merge(&Pools {
            seconds,
            user_seconds: Nanos(usage.user_ns),
            system_seconds: Nanos(usage.system_ns),
            runqueue_seconds,
            syscalls: usage.syscalls,
            switches: usage.switches,
            event_loop: record.runs_event_loop != 0,
            allowed_cpus: pool.row.allowed_cpus.max(record.allowed_cpus.into()),
            ..Pools::default()
        });

        if seconds.0 > 0 {
            pool.row.busiest_seconds = pool.row.busiest_seconds.max(thread.charge(index, seconds));
        }
        thread.row.seconds = thread.row.seconds + seconds;
        thread.row.runqueue_seconds = thread.row.runqueue_seconds + runqueue_seconds;
        thread.row.migrations += migrations;
        match thread_state(record.state.into()) {
            thread_state::THREAD_RENAMED => {
                pool.overlap.add(record.joined_ns, record.left_ns);
                // The buffer is read after the walk, which may have seen either name.
                thread.pool.take_if(|&mut (_, joined_ns)| joined_ns == record.joined_ns);
            }
            thread_state::THREAD_EXITED => {
                pool.overlap.add(record.joined_ns, record.left_ns);
                self.threads.remove(&record.tid);
            }
            state => {
                thread.name = Some(record.comm);
                thread.pool =
                    (state == thread_state::THREAD_ALIVE).then_some((index, record.joined_ns));
                (thread.row.tid, thread.row.role, thread.row.cpu) = (record.tid, role, record.cpu);
            }
        }
    }

    pub fn close(&mut self, ledger: &mut Ledger) {
        ledger.cpu = ledger.cpu.iter().map(|row| self.move_to_other_pool(row)).collect();
        let mut rows = Vec::new();
        for thread in take(&mut self.threads).into_values() {
            self.walked_ns = self.walked_ns.max(thread.noted_ns);
            if let Some((index, joined_ns)) = thread.pool {
                self.pools[index].open.get_or_insert_default().overlap.add(joined_ns, u64::MAX);
            }
            if let Some(name) = thread.name.filter(|_| thread.row.seconds.0 > 0) {
                rows.push(Threads { name: Text::from_c_bytes(&name), ..thread.row });
            }
        }
        ledger.threads = busiest(rows, MOST_THREADS);
        for pool in &mut self.pools {
            let Some(row) = pool.close() else { continue };
            let Pools { seconds, user_seconds, system_seconds, runqueue_seconds, .. } = row;
            if seconds.0 + runqueue_seconds.0 > 0 {
                let role = Cpu { role: pool.role, ..Cpu::default() };
                ledger.cpu.add(Cpu {
                    seconds,
                    user_seconds,
                    system_seconds,
                    runqueue_seconds,
                    ..role
                });
            }
            pool.sleeps.close(&row.name).into_iter().for_each(|row| ledger.sleeps.add(row));
            ledger.pools.add(row);
        }
    }

    /// Takes the times out of a row that the counters filled for want of a record.
    fn move_to_other_pool(&mut self, row: &Cpu) -> Cpu {
        let Cpu { role, seconds, user_seconds, system_seconds, runqueue_seconds, .. } = *row;
        let times =
            Pools { seconds, user_seconds, system_seconds, runqueue_seconds, ..Pools::default() };
        if times != Pools::default() {
            let index = self.find_pool(pool_name(OTHER_POOL.as_bytes()), role);
            self.pools[index].open.get_or_insert_default().row.merge(&times);
        }
        let Cpu { migrations, threads, threads_started, forks, .. } = *row;
        Cpu { role, migrations, threads, threads_started, forks, ..Cpu::default() }
    }

    fn find_pool(&mut self, name: Name, role: Role) -> usize {
        if let Some(index) =
            self.pools.iter().position(|pool| pool.role == role && pool.name == name)
        {
            return index;
        }
        let other = pool_name(OTHER_POOL.as_bytes());
        if self.pools.len() >= MOST_POOLS && name != other {
            return self.find_pool(other, role);
        }
        // Most processes have one pool, and a busy host keeps many processes.
        self.pools.reserve_exact(1);
        self.pools.push(Pool {
            name,
            role,
            ticks: [0; 2],
            sleeps: PoolSleeps::default(),
            open: None,
        });
        self.pools.len() - 1
    }
}

impl Thread {
    /// Returns all of its CPU time in that pool.
    fn charge(&mut self, pool: usize, seconds: Nanos) -> Nanos {
        if let Some((_, total)) = self.seconds_by_pool.iter_mut().find(|(at, _)| *at == pool) {
            *total = *total + seconds;
            return *total;
        }
        self.seconds_by_pool.push((pool, seconds));
        seconds
    }
}

impl Pool {
    /// The kernel measures CPU time exactly, but tells user from system time only by sampling at
    /// each tick. Like /proc, this splits the first in the ratio of the second.
    fn close(&mut self) -> Option<Pools> {
        let OpenPool { row, overlap } = *self.open.take()?;
        let recent = [row.user_seconds.0, row.system_seconds.0];
        self.ticks = [self.ticks[0] + recent[0], self.ticks[1] + recent[1]];
        let [user, system] = match (self.role, recent, self.ticks) {
            (Role::Worker | Role::Sqpoll, ..) => [0, 1],
            (_, [0, 0], [0, 0]) => [1, 0],
            (_, [0, 0], overall) => overall,
            _ => recent,
        };
        let user =
            (u128::from(row.seconds.0) * u128::from(user) / u128::from(user + system)) as u64;
        Some(Pools {
            name: Text::from_c_bytes(&self.name),
            threads: overlap.most(),
            user_seconds: Nanos(user),
            system_seconds: Nanos(row.seconds.0 - user),
            ..row
        })
    }
}

/// The most spans that overlap, from spans given in the order of their ends. Each span continues
/// the sequence that ended last before it began, so this keeps one time for each that overlaps.
#[derive(Default)]
struct Overlap {
    ends: Vec<u64>,
}

impl Overlap {
    fn add(&mut self, start: u64, end: u64) {
        if let Some(before) = self.ends.partition_point(|&ended| ended <= start).checked_sub(1) {
            self.ends.remove(before);
        }
        self.ends.insert(self.ends.partition_point(|&ended| ended <= end), end);
    }

    fn most(&self) -> u64 {
        self.ends.len() as u64
    }
}

/// The name with `#` for each run of digits.
pub fn pool_name(comm: &[u8]) -> Name {
    let runs = comm.chunk_by(|left, right| left.is_ascii_digit() && right.is_ascii_digit());
    let mut name = Name::default();
    for (byte, run) in name.iter_mut().zip(runs.take_while(|run| run[0] != 0)) {
        *byte = if run[0].is_ascii_digit() { b'#' } else { run[0] };
    }
    name
}

#[cfg(test)]
mod tests {
    use super::*;

    const ALIVE: thread_state = thread_state::THREAD_ALIVE;
    const RENAMED: thread_state = thread_state::THREAD_RENAMED;
    const EXITED: thread_state = thread_state::THREAD_EXITED;

    /// Each record is a thread's id, name, state, time in the pool and CPU time.
    fn close(mut ledger: Ledger, records: &[(u32, &str, thread_state, [u64; 2], u64)]) -> Ledger {
        let mut usage = ThreadUsage::default();
        for &(tid, name, state, [joined_ns, left_ns], cpu_ns) in records {
            let state = state.0 as u16;
            let mut record = thread_record { tid, state, joined_ns, left_ns, ..Default::default() };
            record.comm[..name.len()].copy_from_slice(name.as_bytes());
            record.usage.cpu_ns = cpu_ns;
            usage.note(&record, &mut ledger);
        }
        usage.close(&mut ledger);
        ledger
    }

    fn pools(ledger: &Ledger) -> Vec<(&str, u64, u64, u64)> {
        let rows = ledger.pools.iter();
        rows.map(|row| (&*row.name, row.threads, row.seconds.0, row.busiest_seconds.0)).collect()
    }

    #[test]
    fn each_run_of_digits_is_one_mark_and_escapes_keep_theirs() {
        let records = [
            (1, "pool-12-job-3", ALIVE, [0, 1], 0),
            (2, "a\x01b7\0stale", ALIVE, [0, 1], 0),
            (3, "a\x01b80", ALIVE, [0, 1], 0),
        ];
        let ledger = close(Ledger::default(), &records);
        assert_eq!(pools(&ledger), [("a\\x01b#", 2, 0, 0), ("pool-#-job-#", 1, 0, 0)]);
    }

    #[test]
    fn a_pool_is_as_large_as_the_most_threads_alive_at_once() {
        let records = [
            (1, "w1", EXITED, [0, 10], 1),
            (2, "w2", EXITED, [11, 20], 2),
            (3, "w3", EXITED, [15, 30], 3),
            (4, "w4", ALIVE, [5, 50], 4),
            (5, "w5", ALIVE, [40, 50], 0),
        ];
        assert_eq!(pools(&close(Ledger::default(), &records)), [("w#", 3, 10, 4)]);
    }

    #[test]
    fn a_thread_that_exits_just_after_the_walk_counts_once() {
        let records = [(1, "w", ALIVE, [0, 10], 5), (1, "w", EXITED, [0, 11], 2)];
        assert_eq!(pools(&close(Ledger::default(), &records)), [("w", 1, 7, 7)]);
    }

    #[test]
    fn a_renamed_thread_is_split_between_pools_and_whole_in_threads() {
        let records = [
            (1, "a", RENAMED, [0, 10], 1),
            (1, "a", ALIVE, [20, 30], 4),
            (1, "b", RENAMED, [10, 20], 2),
        ];
        let ledger = close(Ledger::default(), &records);
        assert_eq!(pools(&ledger), [("a", 1, 5, 5), ("b", 1, 2, 2)]);
        assert_eq!((&*ledger.threads[0].name, ledger.threads[0].seconds), ("a", Nanos(7)));
    }

    #[test]
    fn time_without_a_record_goes_to_the_other_pool() {
        let mut ledger = Ledger::default();
        ledger.cpu.add(Cpu { seconds: Nanos(9), threads: 2, ..Cpu::default() });
        let ledger = close(ledger, &[(1, "w", ALIVE, [0, 1], 4)]);
        assert_eq!(pools(&ledger), [(OTHER_POOL, 0, 9, 0), ("w", 1, 4, 4)]);
        assert_eq!((ledger.cpu[0].seconds, ledger.cpu[0].threads), (Nanos(13), 2));
    }
}
