//! Throttling by CPU quotas. The counters are a cgroup's, so one of its processes is given them.

use std::cmp::Reverse;
use std::time::Instant;

use rustc_hash::FxHashMap;

use crate::collector::skeleton::types::quota;
use crate::snapshot::{Nanos, Process, Throttling};

pub struct Quotas {
    /// By id: the counters at the last close, and the latest.
    readings: FxHashMap<u64, [quota; 2]>,
    closed: Instant,
}

impl Default for Quotas {
    fn default() -> Self {
        Self { readings: FxHashMap::default(), closed: Instant::now() }
    }
}

impl Quotas {
    pub fn note(&mut self, now: &quota) {
        if now.id == 0 {
            return;
        }
        let age = u128::from(now.periods.saturating_sub(1)) * u128::from(now.period_ns);
        let is_new = age < self.closed.elapsed().as_nanos();
        let start = if is_new { quota::default() } else { *now };
        let [first, latest] = self.readings.entry(now.id).or_insert([start, *now]);
        // An exec's or an exit's record is read after the walk's, and may be older.
        if now.periods.wrapping_sub(latest.periods) as i32 >= 0 {
            *latest = *now;
        } else if (now.periods.wrapping_sub(first.periods) as i32) < 0 {
            *first = *now;
        }
    }

    /// `members` has a quota's id with the index of each process under it.
    pub fn close(&mut self, members: &[(u64, usize)], processes: &mut [Process]) {
        self.closed = Instant::now();
        let cpu = |at: usize| processes[at].cpu.iter().map(|row| row.seconds).sum::<Nanos>();
        let mut busiest = FxHashMap::default();
        for &(id, at) in members {
            let found = busiest.entry(id).or_insert(at);
            *found = std::cmp::max_by_key(*found, at, |&at| cpu(at));
        }
        let mut rows = Vec::new();
        self.readings.retain(|id, [before, now]| {
            let Some(&at) = busiest.get(id) else { return false };
            let periods = now.periods.wrapping_sub(before.periods).into();
            let row = Throttling {
                quota: format!("{:.2}", now.quota_ns as f64 / f64::from(now.period_ns)).into(),
                seconds: Nanos(now.throttled_ns.saturating_sub(before.throttled_ns)),
                periods,
                throttled_periods: now
                    .throttled_periods
                    .wrapping_sub(before.throttled_periods)
                    .into(),
                levels_up: now.levels_up,
            };
            if periods > 0 || row.seconds.0 > 0 {
                rows.push((at, row));
            }
            *before = *now;
            true
        });
        // A pod and its only container have equal quotas, which would add up in one row.
        rows.sort_by_key(|(_, row)| (Reverse(row.throttled_periods), row.levels_up));
        for (at, row) in rows {
            if processes[at].throttling.iter().all(|other| other.quota != row.quota) {
                processes[at].throttling.add(row);
            }
        }
    }
}
