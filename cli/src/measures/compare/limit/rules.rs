//! Names the limit. The first rule that holds gives it.

use super::capacity;
use super::evidence::{Crew, Drive, Evidence};
use super::{Bottleneck, LimitKind};
use crate::format::{self, percent, short};
use crate::measures::pools::NEVER_IDLE_SHARE as FULL;
use crate::measures::{share, total};
use crate::snapshot::Sleep::{self, *};
use crate::snapshot::{Reason, Role};

/// A full thread that waits for a CPU for more of the time than this is short of CPUs.
const MOST_QUEUED: f64 = 0.25;
/// A pool is blocked if it sleeps in calls for this share of its time, and waits for work for less.
const BLOCKED: f64 = 0.3;
/// Under this many requests in flight, few disks are full.
const SHALLOW: f64 = 4.0;
const SYNCS: &[&str] = &["fsync", "fdatasync", "sync_file_range", "msync", "syncfs"];

type Rule = fn(&Evidence) -> Option<Bottleneck>;

pub fn name(seen: &Evidence) -> Result<Bottleneck, String> {
    let period = &seen.costs.run.period;
    let rules: [Rule; 8] = [cpu_quota, io_quota, workers, lock, cpus, thread, device, blocked];
    if let Some(limit) = rules.iter().find_map(|rule| rule(seen)) {
        return Ok(limit);
    }
    let working = || seen.crews.iter().filter(|crew| seen.matters(crew));
    if let Some(why) =
        ["sleeps", "disk"].iter().find_map(|&it| Some((it, period.unavailable.get(it)?)))
    {
        return Err(format!("no thread is full, and it has no `{}` ({})", why.0, why.1));
    }
    if working().any(|crew| crew.asleep(&[Unseen]) > 0.5 * crew.size()) {
        return Err("no thread is full, and no probe saw what its threads sleep for. Measure for longer, or with --exact".into());
    }
    if let Some(crew) = working().find(|crew| crew.fullness() >= FULL) {
        return Err(format!(
            "{} never sleeps, but it polls its ring from user code, where waiting cannot be told from work",
            crew.pool.name
        ));
    }
    if let Some(Drive { name, depth, .. }) = seen.drive.as_ref().filter(|it| it.depth >= FULL) {
        return Err(format!(
            "no thread is full, and {name} has {} of its requests in flight, which may or may not fill it",
            short(*depth)
        ));
    }
    if working()
        .all(|crew| crew.size() >= FULL && crew.spin < 0.1 && crew.asleep(Sleep::ALL) < 0.05)
        && working().next().is_some()
    {
        return Err("its threads never wait for work, yet none is full".into());
    }
    Ok(load(seen))
}

/// For a run that is at its limit now.
fn reached(
    seen: &Evidence,
    kind: LimitKind,
    place: &str,
    text: String,
    advice: String,
) -> Bottleneck {
    let (place, advice) = (Some(place.into()), Some(advice));
    Bottleneck { kind, place, capacity: seen.pace.rate, text, advice, cpu_share: 0.0 }
}

/// The same where CPU time is what it lacks, so that the probes took from its rate.
fn on_cpu(seen: &Evidence, cpu_share: f64, limit: Bottleneck) -> Bottleneck {
    let capacity = limit.capacity.map(|rate| rate / (1.0 - seen.pace.tracing));
    Bottleneck { capacity, cpu_share, ..limit }
}

/// The end of a piece of advice, for a step that could raise the rate by this factor.
fn at_most(factor: f64) -> String {
    match factor {
        ..1.05 => String::new(),
        ..2.0 => format!(" That could give up to {} more throughput.", percent(factor - 1.0)),
        ..20.0 => format!(" That could give up to {factor:.1} times the throughput."),
        _ => String::new(),
    }
}

/// By what factor the rate could rise before a thread or the CPUs are full.
fn cpu_room(seen: &Evidence) -> f64 {
    let apps = seen.crews.iter().filter(|crew| crew.role == Role::App);
    let fills = apps.map(|crew| crew.busiest * (1.0 - crew.spin));
    1.0 / fills.fold(seen.useful_cpus() / seen.allowed_cpus(), f64::max)
}

fn cpu_quota(seen: &Evidence) -> Option<Bottleneck> {
    let row = seen.total.throttling.iter().max_by_key(|row| row.throttled_periods)?;
    let spent = share(row.throttled_periods, row.periods);
    let is_used_up = row.quota.parse().is_ok_and(|quota: f64| seen.pace.cpus >= FULL * quota);
    let mut cgroups = std::path::Path::new(seen.total.cgroup.as_str()).ancestors();
    let cgroup = cgroups.nth(row.levels_up as usize).map_or("/".into(), |it| it.to_string_lossy());
    (row.throttled_periods >= 3 && (spent >= 0.75 || spent >= 0.4 && is_used_up)).then(|| {
        let text = format!(
            "its cgroup's quota of {} CPUs ran out in {} of the periods",
            row.quota,
            percent(spent)
        );
        let advice = format!("Raise the CPU quota.{}", at_most(cpu_room(seen)));
        on_cpu(seen, 1.0, reached(seen, LimitKind::Quota, &cgroup, text, advice))
    })
}

fn io_quota(seen: &Evidence) -> Option<Bottleneck> {
    let (host, own) = (&seen.costs.run.period.host_usage, seen.drive.as_ref()?);
    host.io_limits.iter().filter(|it| seen.costs.run.pids.contains(&it.pid)).find_map(|limit| {
        let disk = host.disks.get(&limit.disk)?;
        let (done, what) = match limit.kind.as_str() {
            "riops" => (disk.reads, "reads"),
            "wiops" => (disk.writes, "writes"),
            "rbps" => (disk.read_bytes, "bytes read"),
            _ => (disk.write_bytes, "bytes written"),
        };
        let rate = own.rate * share(done, disk.requests());
        (rate >= 0.8 * limit.limit as f64).then(|| {
            let text = format!(
                "its cgroup allows {} {what} a second on {}, and it has {}",
                short(limit.limit as f64),
                limit.disk,
                format::rate(rate)
            );
            let advice = format!("Raise the cgroup's `{}` limit.", limit.kind);
            reached(seen, LimitKind::Quota, &limit.cgroup, text, advice)
        })
    })
}

/// A worker that finds its next request waiting goes on to it without a sleep.
fn workers(seen: &Evidence) -> Option<Bottleneck> {
    let crew = seen.crews.iter().find(|crew| crew.role == Role::Worker)?;
    let punts = total(seen.total.punts.iter().map(|row| row.count));
    let rests = seen
        .total
        .switches
        .iter()
        .filter(|it| (it.role, it.reason) == (Role::Worker, Reason::Idle));
    let found_waiting = 1.0 - share(total(rests.map(|row| row.count)), punts);
    let busy = crew.size() - crew.asleep(&[Events, Socket, Unseen]);
    let apps = || seen.crews.iter().filter(|crew| crew.role != Role::Worker);
    let is_queued = punts >= 50 && found_waiting >= 0.75 && busy >= 0.8;
    let is_short_of_cpus = crew.running >= FULL * seen.allowed_cpus() && crew.running > 1.5;
    let is_app_full = apps().any(|app| app.busiest * (1.0 - app.spin) >= FULL) && !seen.peeks();
    let most = seen.total.punts.iter().max_by_key(|row| row.count)?;
    (is_queued && !is_short_of_cpus && !is_app_full).then(|| {
        let text = format!(
            "requests queue for iou-wrk ({} on {}, `{}`): {busy:.1} workers are busy, and {} of the requests find none free",
            most.op, most.target, most.reason, percent(found_waiting)
        );
        let advice = "Keep these requests off the workers, or let more workers run. Buffered writes to one file take one worker at a time.";
        reached(seen, LimitKind::Workers, &crew.pool.name, text, advice.into())
    })
}

/// The kinds of sleep in which a pool's threads are held up, and are not waiting for work.
fn holds(seen: &Evidence, crew: &Crew) -> Vec<Sleep> {
    let listening = |crew: &Crew| crew.asleep(&[Events, Socket]);
    let is_alone = seen.crews.iter().all(|it| it.role != Role::App || listening(it) < 0.2);
    let waits_for_clients = crew.pool.event_loop || listening(crew) > 0.01 * crew.size();
    // A runtime's spare threads wait in futexes too, while one of them waits for events.
    let shares_its_wait =
        crew.pool.event_loop && crew.pool.threads > seen.costs.run.processes as u64;
    let is_lock = if waits_for_clients {
        !shares_its_wait || !(0.2..1.1).contains(&listening(crew))
    } else {
        is_alone
    };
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

/// The call behind a kind of sleep, where the run's syscalls leave little doubt.
fn call<'a>(seen: &'a Evidence, kind: Sleep) -> &'a str {
    let (names, otherwise): (&[&str], _) = match kind {
        Disk if seen.commonest(SYNCS).is_some() => (SYNCS, ""),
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
fn held<'a>(seen: &'a Evidence) -> Option<(&'a Crew<'a>, Vec<Sleep>)> {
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
fn lock(seen: &Evidence) -> Option<Bottleneck> {
    let (crew, kinds) = held(seen)?;
    let has_spare_cpus = seen.useful_cpus() < FULL * seen.allowed_cpus()
        && crew.queued < 2.0 * crew.asleep(&[Futex]);
    let is_one_thread = seen.crews.iter().any(|it| it.fullness() >= FULL) && !shares_a_ring(seen);
    (kinds[0] == Futex && has_spare_cpus && !is_one_thread).then(|| blocked(seen))?
}

fn shares_a_ring(seen: &Evidence) -> bool {
    seen.total.rings.iter().any(|ring| ring.shared && ring.requests > 0)
}

fn blocked(seen: &Evidence) -> Option<Bottleneck> {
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
        _ if crew.pool.event_loop => {
            format!("Take {place} out of the event loop.{}", at_most(cpu_room(seen)))
        }
        _ => format!("Avoid {place}, or run more threads through it.{}", at_most(cpu_room(seen))),
    };
    Some(reached(seen, LimitKind::Blocked, &place, text, advice))
}

fn fullest<'a>(seen: &'a Evidence) -> Option<&'a Crew<'a>> {
    let crews = seen.crews.iter().filter(|crew| crew.role != Role::App || !seen.peeks());
    let full = crews.filter(|crew| crew.fullness() >= FULL && seen.matters(crew));
    full.max_by(|a, b| a.busiest.total_cmp(&b.busiest))
}

fn cpus(seen: &Evidence) -> Option<Bottleneck> {
    let (allowed, own, idle) = (seen.allowed_cpus(), seen.pace.cpus, seen.idle_cpus());
    let queued: f64 = seen.crews.iter().map(|crew| crew.queued * (1.0 - crew.spin)).sum();
    let is_one_thread = seen.crews.first()?.busiest >= FULL * own;
    let fills_them = seen.useful_cpus() >= FULL * allowed && !is_one_thread && !seen.peeks();
    let is_starved = fullest(seen).is_some_and(|crew| crew.busiest_queued() > MOST_QUEUED);
    let is_crowded = queued >= 1.0 && idle.is_some_and(|idle| idle <= (1.0 - FULL) * allowed);
    (fills_them || is_starved || is_crowded).then(|| {
        let place = format::counted(allowed as u64, "CPU", "CPUs");
        let mut text = format!(
            "it gets {own:.1} of the {place} that it may use, and {queued:.1} threads wait for one"
        );
        let others = idle.map(|idle| allowed - own - idle).filter(|&others| others >= 0.1);
        text.extend(others.map(|others| format!("; other work takes {others:.1}")));
        let advice = match idle {
            Some(idle) if idle >= 0.7 => {
                "A CPU stands idle while threads share another: pin them apart."
            }
            _ if others.is_some() => "Give it more CPUs, or move the other work away.",
            _ => "Give it more CPUs.",
        };
        let advice = format!("{advice}{}", at_most(cpu_room_of_threads(seen)));
        on_cpu(seen, 1.0, reached(seen, LimitKind::Cpus, &place, text, advice))
    })
}

/// By what factor the rate could rise if every thread had a CPU.
fn cpu_room_of_threads(seen: &Evidence) -> f64 {
    1.0 / seen.crews.iter().map(|crew| crew.busiest * (1.0 - crew.spin)).fold(0.0, f64::max)
}

fn thread(seen: &Evidence) -> Option<Bottleneck> {
    let crew = fullest(seen)?;
    let (name, threads, busy) =
        (&crew.pool.name, crew.pool.threads, percent(crew.fullness().min(1.0)));
    let is_lopsided = threads > 1
        && crew.pool.event_loop
        && crew.asleep(&[Futex]) < 0.5
        && crew.running < 0.5 * threads as f64
        && crew.running < 1.5 * crew.busiest
        && has_idle_loops(seen);
    let others = (crew.running - crew.busiest).max(0.0) / (threads.max(2) - 1) as f64;
    let text = match threads {
        _ if is_lopsided => format!(
            "one of the {threads} threads of {name} is busy for {busy} of the time, and the others for {}",
            percent(others)
        ),
        _ if crew.running > 1.5 => format!(
            "the threads of {name} use {:.1} CPUs, and the busiest is busy for {busy} of the time",
            crew.running
        ),
        _ => format!("thread {name} is busy for {busy} of the time"),
    };
    let spare = seen.idle_cpus().filter(|&idle| idle >= 0.2);
    let room = spare.map_or(String::new(), |idle| at_most(1.0 + idle.min(1.0) / crew.running));
    let advice = match crew.role {
        _ if is_lopsided => format!("Spread the connections over the loops, which now idle.{room}"),
        Role::Sqpoll => format!("Use more rings, each with a poller of its own.{room}"),
        _ if spare.is_none() => "Share the work with one more thread, on one more CPU.".into(),
        _ => format!("Share the work with one more thread.{room}"),
    };
    let limit = reached(seen, LimitKind::Thread, name, text, advice);
    Some(on_cpu(seen, crew.running / seen.pace.cpus, limit))
}

/// Whether threads sleep in an event loop's wait for as long as a whole thread would.
fn has_idle_loops(seen: &Evidence) -> bool {
    let waits = seen
        .total
        .switches
        .iter()
        .filter(|it| matches!(it.reason, Reason::EpollWait | Reason::UringWait));
    total(waits.map(|row| row.seconds.0)) as f64 / 1e9
        >= 0.7 * seen.costs.run.period.seconds.seconds()
}

fn device(seen: &Evidence) -> Option<Bottleneck> {
    let Drive { name, depth, latency, rate, .. } = *seen.drive.as_ref()?;
    // A sync, or a read that stops an event loop, is for the program to mend.
    let blocks = held(seen).is_some_and(|(crew, kinds)| {
        kinds[0] != Disk || crew.pool.event_loop || seen.commonest(SYNCS).is_some()
    });
    let is_waited_for = match seen.has_clients() {
        // Only a long queue, or a slow disk, tells that from a disk that a light load keeps busy.
        true => depth >= FULL && (depth >= 2.0 * SHALLOW || latency.seconds() >= 1e-3),
        false => depth >= 0.2 && depth + 1.0 / cpu_room(seen) >= 0.6,
    };
    (is_waited_for && !blocks).then(|| {
        let (each, rate) = (format::duration(latency), format::rate(rate));
        let text = format!("it waits for {name}, with {depth:.1} requests in flight: {rate} a second, of {each} each");
        let advice = match depth {
            ..SHALLOW => format!("Deepen the queue: keep more requests in flight.{}", at_most(cpu_room(seen))),
            _ => "Use a faster disk, or fewer and larger requests. If a deeper queue only lengthens each request, the disk is full.".into(),
        };
        reached(seen, LimitKind::Device, name, text, advice)
    })
}

fn load(seen: &Evidence) -> Bottleneck {
    let useful = |crew: &&Crew| (crew.busiest * (1.0 - crew.spin) * 1e6) as u64;
    let mut text = String::from("it waits for its clients");
    if let Some(crew) = seen.crews.iter().max_by_key(useful) {
        let busy = percent(crew.busiest * (1.0 - crew.spin));
        text += &format!(": its busiest thread works for {busy} of the time");
    }
    let spinning = seen.pace.cpus - seen.useful_cpus();
    text.extend((spinning >= 0.1).then(|| format!(", and {spinning:.1} CPUs only spin")));
    let capacity = capacity::at_saturation(seen).map(|(rate, what)| {
        text += &format!(". About {} a second would fill {what}", format::estimate(rate));
        rate
    });
    Bottleneck { kind: LimitKind::Load, place: None, capacity, text, advice: None, cpu_share: 0.0 }
}
