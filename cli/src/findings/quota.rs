//! The finding about a cgroup's CPU quota.

use super::cause::Cause;
use super::rule::{Rule, Symptom};
use super::subject::Subject;
use super::thresholds::*;
use crate::measures::total;
use crate::snapshot::Role;

pub const CPU_THROTTLED: Rule = Rule {
    id: "cpu-throttled",
    needs: &["throttling"],
    symptom: Symptom::Rate(|process| {
        THROTTLED_PERIODS
            .time_for(total(process.throttling.iter().map(|row| row.throttled_periods)))
    }),
    adds_up: true,
    find: throttled,
};

fn throttled(subject: Subject) -> Option<Cause> {
    let process = subject.process;
    let row = process.throttling.iter().max_by_key(|row| row.throttled_periods)?;
    subject.frequent(row.throttled_periods, THROTTLED_PERIODS).then(|| Cause::CpuThrottled {
        quota: row.quota.clone(),
        levels_up: row.levels_up,
        throttled_seconds: row.seconds,
        throttled_periods: row.throttled_periods,
        periods: row.periods,
        cpu_seconds: process.cpu.iter().map(|row| row.seconds).sum(),
        sqpoll_seconds: subject.cpu(Role::Sqpoll).seconds,
        model: process.model,
    })
}
