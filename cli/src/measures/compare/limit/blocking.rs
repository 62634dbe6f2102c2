//! The limit of threads that sleep in a lock or a blocking call.

use super::evidence::{Crew, Evidence};
use super::rules::{FULL, at_most, cpu_room, reached};
use super::{Bottleneck, LimitKind};
use crate::format::percent;
use crate::measures::compare::replies::is_a_service;
use crate::snapshot::Role;
use crate::snapshot::Sleep::{self, *};

/// A pool is blocked if it sleeps in calls for this share of its time, and waits for work for less.
const BLOCKED: f64 = 0.3;
pub const SYNCS: &[&str] = &["fsync", "fdatasync", "sync_file_range", "msync", "syncfs"];

/// The kinds of sleep in which a pool's threads are held up, and are not waiting for work.
fn holds(seen: &Evidence, crew: &Crew) -> Vec<Sleep> {
    let listening = |crew: &Crew| crew.asleep(&[Events, Socket]);
    let is_alone = seen.crews.iter().all(|it| it.role != Role::App || listening(it) < 0.2);
    let waits_for_clients = crew.pool.event_loop || listening(crew) > 0.01 * crew.size();
    // A runtime's spare threads wait in futexes too, while one of them waits for events.
    let shares_its_wait =
        crew.pool.event_loop && crew.pool.threads > seen.costs.run.processes as u64;
    let is_lock = if waits_for_clients {
        !shares_its_wait
            || !(0.2..1.1).contains(&listening(crew))
            || listening(crew) + crew.running + crew.queued < 0.8
    } else {
        is_alone
    };
    let is_lock = is_lock && (crew.pool.event_loop || could_hold_requests(seen, crew));
    // A ticker sleeps as often whatever the load.
    let sleeps_each = crew.pool.switches as f64 / seen.costs.units;
    let is_delay = waits_for_clients || is_alone || (0.05..2.5).contains(&sleeps_each);
    let kinds = [
        (Disk, true),
        (Kernel, true),
        (Futex, is_lock),
        (Timer, is_delay),
        (Socket, crew.pool.event_loop && crew.asleep(&[Events]) < 0.2),
    ];
    kinds.into_iter().filter(|kind| kind.1).map(|kind| kind.0).collect()
}

/// Whether a server owes enough replies for its threads in a futex to be holding some. If not, they
/// are a pool's spare threads, which wait there for work.
fn could_hold_requests(seen: &Evidence, crew: &Crew) -> bool {
    let at_work = crew.running + crew.queued + crew.asleep(&[Disk, Kernel]);
    let owed = seen.owed().filter(|_| is_a_service(seen.costs.run));
    owed.is_none_or(|(owed, _)| owed - at_work >= 0.5 * crew.asleep(&[Futex]))
}

/// The call behind a kind of sleep, where the run's syscalls leave little doubt.
fn call<'a>(seen: &'a Evidence, kind: Sleep) -> &'a str {
    let (names, otherwise): (&[&str], _) = match kind {
        Disk if seen.syncs() => (SYNCS, ""),
        Disk => (
            &["pread64", "preadv", "preadv2", "pwrite64", "pwritev", "pwritev2", "io_submit"],
            "disk I/O",
        ),
        Futex => (&[], "futex"),
        Timer => (&["nanosleep", "clock_nanosleep"], "a timed sleep"),
        Socket => (&[], "a blocking socket or pipe"),
        _ => (&["flock", "semop", "semtimedop"], "a kernel lock or blocking call"),
    };
    seen.commonest(names).unwrap_or(otherwise)
}

/// The pool that is held up, and its kinds of sleep, the longest first.
pub fn held<'a>(seen: &'a Evidence) -> Option<(&'a Crew<'a>, Vec<Sleep>)> {
    let crews = seen.crews.iter().filter(|crew| crew.role == Role::App && seen.matters(crew));
    let found = crews.filter_map(|crew| {
        let mut kinds = holds(seen, crew);
        kinds.sort_by(|a, b| crew.asleep(&[*b]).total_cmp(&crew.asleep(&[*a])));
        let (held, size) = (crew.asleep(&kinds), crew.size().max(1.0));
        let idle = crew.asleep(Sleep::ALL) - held;
        let never_idles = held >= (1.0 - FULL) * size && idle <= (1.0 - FULL) * size;
        let mostly_blocks = held >= BLOCKED * size && idle <= BLOCKED * size && held >= 2.0 * idle;
        // A lock is full if there is always a thread in it and one at it, however many others idle.
        let at_lock = if kinds.contains(&Futex) { crew.asleep(&[Futex]) } else { 0.0 };
        let queues = at_lock >= 0.8 && crew.running + held - at_lock >= 0.8;
        (never_idles || mostly_blocks || queues).then_some((crew, kinds))
    });
    // Threads that wait in a futex may be waiting for those that are blocked in something else.
    found.min_by_key(|(_, kinds)| kinds[0] == Futex)
}

/// Before the CPUs, since the thread that holds a lock can be always busy.
pub fn lock(seen: &Evidence) -> Option<Bottleneck> {
    let (crew, kinds) = held(seen)?;
    let has_spare_cpus = seen.useful_cpus() < FULL * seen.allowed_cpus()
        && crew.queued < 2.0 * crew.asleep(&[Futex]);
    let is_one_thread = seen.crews.iter().any(|it| it.fullness() >= FULL) && !shares_a_ring(seen);
    (kinds[0] == Futex && has_spare_cpus && !is_one_thread).then(|| blocked(seen))?
}

/// Threads that serve one connection each, and wait for one another in the call in which they also
/// wait for their clients. Only the replies that they owe meanwhile tell the two apart.
pub fn latch(seen: &Evidence) -> Option<Bottleneck> {
    let (crew, (owed, _)) = (seen.crews.first()?, seen.owed()?);
    let (size, waiting) = (crew.size(), crew.asleep(&[Events, Socket]));
    let stuck = owed.min(size) - (size - waiting);
    let is_one_each = size >= 4.0 && owed <= 1.5 * size && seen.batch() < 1.5;
    (is_one_each && stuck >= 0.5 * size && seen.drive.as_ref().is_none_or(|it| it.depth < 0.5 * stuck)).then(|| {
        let waits = ["epoll_wait", "epoll_pwait", "poll", "ppoll"];
        let place = seen.commonest(&waits).unwrap_or("a wait");
        let text = format!(
            "{stuck:.0} of the {size:.0} working threads of {} sleep in {place} while they owe a reply, as for a row's lock or another server",
            crew.pool.name
        );
        reached(seen, LimitKind::Blocked, place, text, "Find what its requests wait for, and let fewer need it at once.".into())
    })
}

fn shares_a_ring(seen: &Evidence) -> bool {
    seen.total.rings.iter().any(|ring| ring.shared && ring.requests > 0)
}

pub fn blocked(seen: &Evidence) -> Option<Bottleneck> {
    let (crew, kinds) = held(seen)?;
    let (name, size, mut place) = (&crew.pool.name, crew.size(), call(seen, kinds[0]).to_owned());
    let time = percent(crew.asleep(&kinds[..1]) / size);
    let mut text = match size {
        ..1.5 => format!("thread {name} sleeps in {place} for {time} of the time"),
        _ => format!(
            "the {size:.0} working threads of {name} sleep in {place} for {time} of their time"
        ),
    };
    let advice = match kinds[0] {
        Futex if crew.asleep(&kinds[1..2]) >= 0.4 => {
            let inner = call(seen, kinds[1]);
            text += &format!(", behind {:.1} in {inner}", crew.asleep(&kinds[1..2]));
            place = format!("futex, behind {inner}");
            format!("Shorten {inner}, or call it outside the lock.")
        }
        Futex => {
            text += &format!(", and {:.1} run at a time", crew.running);
            let room = at_most(size.min(seen.allowed_cpus()) / crew.running);
            match shares_a_ring(seen) {
                true => format!("The threads share a ring: give each its own, with no lock.{room}"),
                false => format!("Split the lock, or hold it for less time.{room}"),
            }
        }
        Timer if !seen.has_clients() => {
            format!("It sets its own pace: let it sleep less.{}", at_most(cpu_room(seen)))
        }
        _ if crew.pool.event_loop
            && (seen.batch() >= 1.5 || seen.costs.run.processes == 1 && crew.pool.threads == 1) =>
        {
            format!("Take {place} out of the event loop.{}", at_most(cpu_room(seen)))
        }
        _ => format!(
            "Take {place} off the path of each request, or let more requests share it.{}",
            at_most(cpu_room(seen))
        ),
    };
    Some(reached(seen, LimitKind::Blocked, &place, text, advice))
}
