//! Names the limit. The first rule that holds gives it.

use super::blocking::{blocked, latch, lock};
use super::cpu::{cpu_quota, cpus, thread};
use super::evidence::{Crew, Drive, Evidence};
use super::link::{link, nagle};
use super::storage::{device, io_quota, workers};
use super::{Bottleneck, LimitKind, capacity};
use crate::format::{self, percent, short};
pub use crate::measures::pools::NEVER_IDLE_SHARE as FULL;
use crate::measures::usage::waits_for_storage;
use crate::snapshot::{Nanos, Role, Sleep};

type Rule = fn(&Evidence) -> Option<Bottleneck>;

pub fn name(seen: &Evidence) -> Result<Bottleneck, String> {
    let period = &seen.costs.run.period;
    let rules: [Rule; 11] =
        [cpu_quota, io_quota, workers, latch, lock, cpus, thread, link, nagle, device, blocked];
    if let Some(limit) = rules.iter().find_map(|rule| rule(seen)) {
        return Ok(limit);
    }
    let working = || seen.crews.iter().filter(|crew| seen.matters(crew));
    if let Some(why) =
        ["sleeps", "disk"].iter().find_map(|&it| Some((it, period.unavailable.get(it)?)))
    {
        return Err(format!("no thread is full, and it has no `{}` ({})", why.0, why.1));
    }
    if working().any(|crew| crew.asleep(&[Sleep::Unseen]) > 0.5 * crew.size()) {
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
    if !seen.has_clients() && waits_for_storage(seen.total) && seen.pace.rate.is_some() {
        return Err(
            "it has no clients, and waits for storage more than any disk's counters account for"
                .into(),
        );
    }
    if let Some(time) = unexplained_wait(seen) {
        return Err(format!(
            "its threads idle while its replies take {}, so they wait for another server, a timer or a lost wakeup",
            format::duration(time)
        ));
    }
    Ok(load(seen))
}

/// The mean time of a reply, if one is nearly always owed and its batch's work is far too short for it.
fn unexplained_wait(seen: &Evidence) -> Option<Nanos> {
    let (owed, mean) = seen.owed()?;
    let awake: f64 = seen.crews.iter().map(|it| it.running + it.queued).sum();
    (owed >= 0.5 && owed > 10.0 * awake * seen.batch()).then_some(mean)
}

/// For a run that is at its limit now.
pub fn reached(
    seen: &Evidence,
    kind: LimitKind,
    place: &str,
    text: String,
    advice: String,
) -> Bottleneck {
    let (place, advice) = (Some(place.into()), Some(advice));
    Bottleneck { kind, place, capacity: seen.pace.rate, text, advice, cpu_share: 0.0 }
}

/// The end of a piece of advice, for a step that could raise the rate by this factor.
pub fn at_most(factor: f64) -> String {
    match factor {
        ..1.05 => String::new(),
        ..2.0 => format!(" That could give up to {} more throughput.", percent(factor - 1.0)),
        ..20.0 => format!(" That could give up to {factor:.1} times the throughput."),
        _ => String::new(),
    }
}

/// By what factor the rate could rise before a thread or the CPUs are full.
pub fn cpu_room(seen: &Evidence) -> f64 {
    let apps = seen.crews.iter().filter(|crew| crew.role == Role::App);
    let fills = apps.map(|crew| crew.busiest * (1.0 - crew.spin));
    1.0 / fills.fold(seen.useful_cpus() / seen.allowed_cpus(), f64::max)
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
