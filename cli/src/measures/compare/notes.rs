//! What a reader must know before trusting a verdict.

use std::collections::BTreeSet;

use super::basis::Basis;
use super::events;
use super::explanation::has_activities;
use super::pair::{Pair, Timing};
use super::parts::is_own;
use super::run::Run;
use super::uncertainty::Costs;
use crate::format;
use crate::measures::Unit;
use crate::measures::operation::unseen_share;
use crate::snapshot::{Activity, Nanos, Severity};

/// Loads that differ by this factor batch differently.
const UNLIKE_LOADS: f64 = 1.5;
/// Operations whose sizes differ by this factor are not the same work.
const UNLIKE_SIZES: f64 = 1.25;
const MOST_UNNAMED: f64 = 0.05;
const MOSTLY_TRACED: f64 = 0.9;
const NOTABLE_DRIFT: f64 = 0.03;
const WORTH_A_NOTE: f64 = 0.01;

/// On how the runs were timed against each other, and what would give a tighter answer.
pub fn on_timing(pairs: &[Pair]) -> Vec<String> {
    let has = |timing| pairs.iter().any(|pair| pair.timing == timing);
    let was_traced = |costs: &Costs| costs.run.period.coverage().unwrap_or(1.0) > MOSTLY_TRACED;
    let traced = pairs.iter().any(|pair| was_traced(pair.first) || was_traced(pair.later));
    let timing = match () {
        () if has(Timing::Apart) => Some("The runs were taken at different times."),
        () if has(Timing::Together) => Some("Each run had its own load and CPUs."),
        () => None,
    };
    let tighter = "For a tighter answer, alternate them: uringtop compare 'A' 'B'";
    let clocked = pairs.iter().filter_map(|pair| {
        let slowdown = pair.slowdown().filter(|it| (it - 1.0).abs() >= NOTABLE_DRIFT)?;
        let change = pair.later.of(&is_own) / slowdown / pair.first.of(&is_own) - 1.0;
        Some(format!(
            "The kernel's own I/O took {:+.0}% in {}. If that is the host's speed, the change is {:+.0}%.",
            100.0 * (slowdown - 1.0),
            pair.later.run.name,
            100.0 * change
        ))
    });
    let timing = timing.map(|timing| {
        let sentences = [timing.into()].into_iter().chain(clocked).chain([tighter.into()]);
        Vec::<String>::from_iter(sentences).join(" ")
    });
    let traced = traced.then(|| {
        "Tracing every event slows each run differently. --budget 1 gives untraced figures.".into()
    });
    timing.into_iter().chain(traced).collect()
}

/// For runs that each had their own load. Runs in turns share one, and their rates are the result.
pub fn on_loads(costs: &[Costs], basis: &Basis) -> Option<String> {
    let rate = |costs: &Costs| format!("{}/s in {}", format::rate(costs.load()), costs.run.name);
    (basis.unit != Unit::Second && are_unlike(costs.iter().map(Costs::load), UNLIKE_LOADS)).then(|| {
        format!(
            "The loads differ ({}). A busier server batches more, which may be part of the change.",
            Vec::from_iter(costs.iter().map(rate)).join(", ")
        )
    })
}

fn are_unlike(amounts: impl Iterator<Item = f64> + Clone, factor: f64) -> bool {
    amounts.clone().fold(0.0, f64::max) > factor * amounts.fold(f64::MAX, f64::min)
}

pub fn on(costs: &[Costs], basis: &Basis, sampled: bool) -> Vec<String> {
    let runs = || costs.iter().map(|costs| costs.run);
    let each = |note: &str, fact: &dyn Fn(&Costs) -> Option<String>| {
        let named = |costs: &Costs| Some(format!("{} in {}", fact(costs)?, costs.run.name));
        let facts: Vec<_> = costs.iter().filter_map(named).collect();
        (!facts.is_empty()).then(|| note.replace("{}", &facts.join(", ")))
    };
    let size = |costs: &Costs| events::bytes(&costs.run.total) as f64 / costs.units;
    // Linux AIO's bytes are not counted.
    let sized = |run: &Run| {
        run.period.has("syscalls.bytes")
            && run.total.waits.iter().all(|row| row.call != crate::snapshot::Call::Aio)
    };
    let counted = basis.unit != Unit::Reply && runs().any(|run| run.requests.is_none());
    let caveats = runs().filter_map(|run| run.operations.caveat);
    let caveats: BTreeSet<_> = caveats.filter(|_| counted && basis.lack.is_none()).collect();
    let hosts: BTreeSet<_> =
        runs().map(|run| (&run.period.host.kernel, run.period.host.cpus)).collect();

    let notes = [
        each(
            "An operation is not the same work in each run: it moves {}. Count the load \
             generator's requests with --ops, or one call per request with --per.",
            &|costs| Some(format::bytes(size(costs))),
        )
        .filter(|_| counted && runs().all(sized) && basis.unit != Unit::Second)
        .filter(|_| are_unlike(costs.iter().map(size), UNLIKE_SIZES)),
        each("Unrelated services are added up ({}). Choose one with --comm.", &|costs| {
            (costs.run.services > 1).then(|| costs.run.services.to_string())
        }),
        each("Events were lost ({}), so counts may be low.", &|costs| {
            Some(costs.run.period.lost_total()).filter(|&lost| lost > 0).map(format::exact)
        }),
        each(
            "Events are estimated from windows that cover {}. Times are from between them.",
            &|costs| costs.run.period.coverage().map(format::percent),
        ),
        each(
            "The kernel counts none of the work for {}, so its amount may be off by a tenth. \
              Give it with --ops.",
            &|costs| {
                let error = costs.of_estimating(&is_own) / costs.of(&is_own);
                (error > 0.05).then(|| "most of the time".into())
            },
        ),
        each("No window saw the work of {}, so its operations are not counted.", &|costs| {
            let share = unseen_share(&costs.run.total);
            (share >= WORTH_A_NOTE).then(|| format!("{} of the CPU time", format::percent(share)))
        })
        .filter(|_| counted && basis.unit == Unit::Operation),
        runs().find_map(|run| run.period.why_one_window()).map(String::from),
        runs().find(|run| !has_activities(run)).map(|Run { name, period, .. }| {
            format!(
                "{name} has no activities ({}), so the kernel's time is not split and includes \
                 tracing's. A difference's interval allows for that.",
                period.unavailable["activities"]
            )
        }),
        each("The hosts differ: {}.", &|costs| {
            let host = &costs.run.period.host;
            Some(format!("Linux {} on {} CPUs", host.kernel, host.cpus))
        })
        .filter(|_| hosts.len() > 1),
        each("This kernel leaves interrupts out of CPU time: {}, on top of the cost.", &|costs| {
            let rows = costs.run.total.activities.iter();
            let seconds = rows.map(|row| row.uncharged_seconds).sum::<Nanos>().seconds();
            let share = seconds / costs.units / costs.of(&|_| true);
            (share >= WORTH_A_NOTE).then(|| format::percent(share))
        }),
        each("No activity is known for {}.", &|costs| {
            let unnamed = costs.of(&|one| matches!(one, Activity::Other | Activity::Unsampled));
            let share = unnamed / costs.of(&|_| true);
            (sampled && share > MOST_UNNAMED).then(|| format::percent(share))
        }),
        each("`uringtop stat` or `report` has more on these findings: {}.", &|costs| {
            let findings = costs.run.period.findings.iter();
            let grave = findings.filter(|finding| finding.severity >= Severity::Warn);
            let ids: BTreeSet<_> = grave.map(|finding| finding.id.as_str()).collect();
            (!ids.is_empty()).then(|| Vec::from_iter(ids).join(" and "))
        }),
    ];
    let caveats =
        caveats.iter().map(|caveat| format!("{}{}.", caveat[..1].to_uppercase(), &caveat[1..]));
    notes.into_iter().flatten().chain(caveats).collect()
}
