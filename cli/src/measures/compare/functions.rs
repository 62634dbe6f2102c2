//! User time by function, kernel time by the call that caused it, and what of them changed.
//!
//! Samples only share out a cost that was measured otherwise, so a run's functions add up to its
//! `user`, however that was found.

use std::collections::BTreeMap;

use serde::Serialize;

use super::explanation::{Estimate, Explanation, Profile};
use super::run::Run;
use crate::measures::{share, total};
use crate::snapshot::{Activity, Role, Text};

/// In each list. The rest of a run's are added up.
const MOST_LISTED: usize = 100;
const OTHER: &str = "[other]";
const JIT: &str = "[jit]";
/// Of a run's user time. With less named, the functions may not stand for the rest.
const LEAST_NAMED: f64 = 0.5;
/// Of a run's user time, in code without names, for a note on how to get them.
const WORTH_NAMING: f64 = 0.25;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Site {
    pub name: Text,
    /// For kernel time, the library function that was called. A page fault has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub callee: Option<Text>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Function {
    #[serde(flatten)]
    pub site: Site,
    /// For kernel time, what most of it went to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub activity: Option<Activity>,
    pub seconds: f64,
    pub samples: u64,
}

#[derive(Debug, Serialize)]
pub struct FunctionChange {
    pub run: String,
    #[serde(flatten)]
    pub site: Site,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub activity: Option<Activity>,
    #[serde(flatten)]
    pub difference: Estimate,
    /// In the first run.
    pub before: f64,
}

/// A run's two lists, the largest first. None where it has no `functions`.
#[derive(Default, Serialize)]
pub struct Code {
    pub functions: Option<Vec<Function>>,
    pub call_sites: Option<Vec<Function>>,
}

/// Those that are beyond the noise first, and then the largest.
#[derive(Default, Serialize)]
pub struct CodeChanges {
    pub function_changes: Option<Vec<FunctionChange>>,
    pub call_site_changes: Option<Vec<FunctionChange>>,
}

/// A run's functions or its call sites.
type Split = BTreeMap<Site, Function>;

impl Explanation {
    /// Once the activities, the verdicts and the changes are there.
    pub(super) fn name_functions(&mut self, runs: &[Run]) {
        let mut splits = Vec::new();
        for run in runs.iter().filter(|_| self.sampled) {
            let Some(profile) = self.runs.iter_mut().find(|it| it.name == run.name) else {
                continue;
            };
            let (user, kernel) = split(run, profile);
            self.notes.extend(note(run, &user));
            if !run.total.functions.is_empty() {
                profile.code =
                    Code { functions: Some(listed(&user)), call_sites: Some(listed(&kernel)) };
                splits.push((&run.name, user, kernel));
            }
        }
        let Some((first, later)) = splits.split_first().filter(|it| *it.0.0 == self.runs[0].name)
        else {
            return;
        };
        for (name, user, kernel) in later {
            let Some(whole) = self.verdict_on(name).map(|verdict| verdict.difference) else {
                continue;
            };
            let mut changes = self.changes.iter();
            let in_user = changes.find(|it| it.run == **name && it.activity == Activity::User);
            let in_user = in_user.map(|change| change.difference).unwrap_or_default();
            let base = &self.runs[0];
            let user_before = base.activities.get(&Activity::User).copied().unwrap_or(0.0);
            let CodeChanges { function_changes, call_site_changes } = &mut self.code;
            let drifts = [drift(user_before, in_user), drift(base.cost.seconds, whole)];
            function_changes
                .get_or_insert_default()
                .extend(changed(name, &first.1, user, drifts[0]));
            call_site_changes
                .get_or_insert_default()
                .extend(changed(name, &first.2, kernel, drifts[1]));
        }
    }
}

/// Its user time and its kernel time.
fn split(run: &Run, profile: &Profile) -> (Split, Split) {
    let (mut user, mut kernel) = (Split::new(), Split::new());
    let mut largest = BTreeMap::<Site, f64>::new();
    for (&activity, &cost) in &profile.activities {
        let rows = run.total.functions.iter().filter(|row| row.activity == activity);
        let sampled = total(rows.clone().map(|row| row.seconds.0));
        // Workers and pollers have no code of the program's above them.
        let of_roles = run.total.activities.iter().filter(|row| row.activity == activity);
        let in_app = of_roles.clone().filter(|row| row.role == Role::App).map(|row| row.seconds.0);
        let cost = cost * share(total(in_app), total(of_roles.map(|row| row.seconds.0)));
        for row in rows {
            let is_user = activity == Activity::User;
            let site =
                Site { name: row.name.clone(), callee: (!is_user).then(|| row.callee.clone()) };
            let seconds = cost * share(row.seconds.0, sampled);
            let function = if is_user { &mut user } else { &mut kernel }.entry(site.clone());
            let function =
                function.or_insert(Function { site: site.clone(), ..Function::default() });
            function.seconds += seconds;
            function.samples = function.samples.saturating_add(row.samples);
            if !is_user && largest.get(&site).is_none_or(|&most| most < seconds) {
                function.activity = Some(activity);
                largest.insert(site, seconds);
            }
        }
    }
    (user, kernel)
}

fn listed(split: &Split) -> Vec<Function> {
    let (mut rest, mut all): (Vec<_>, Vec<_>) =
        split.values().cloned().partition(|one| one.site.name == OTHER);
    all.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    rest.extend(all.drain(all.len().min(MOST_LISTED)..));
    all.extend((!rest.is_empty()).then(|| Function {
        site: Site { name: OTHER.into(), callee: None },
        activity: None,
        seconds: rest.iter().map(|one| one.seconds).sum(),
        samples: total(rest.iter().map(|one| one.samples)),
    }));
    all
}

/// What is unsure of a sum is unsure of its parts. These are the factors, applied to the first run
/// and inversely to the later, that move the sum's gap to the low and to the high end of its interval.
fn drift(before: f64, gap: Estimate) -> [f64; 2] {
    const MOST: f64 = 10.0;
    let after = before + gap.seconds;
    [gap.low, gap.high].map(|end| {
        let factor = 2.0 * after / (end + (end * end + 4.0 * before * after).sqrt());
        if factor.is_nan() { 1.0 } else { factor.clamp(1.0 / MOST, MOST) }
    })
}

fn changed(run: &str, first: &Split, later: &Split, drift: [f64; 2]) -> Vec<FunctionChange> {
    let sites = later.keys().chain(first.keys().filter(|site| !later.contains_key(site)));
    let sites = Vec::from_iter(sites.filter(|site| site.name != OTHER));
    // Among hundreds of functions some would differ by luck, so the intervals hold all at once.
    // This is within 0.05 of the normal quantile for Bonferroni's correction.
    let deviations = (2.0 * (sites.len() as f64 / 0.05).ln()).sqrt() - 0.45;
    let sums = [first, later].map(|split| {
        let samples = total(split.values().map(|one| one.samples));
        (split.values().map(|one| one.seconds).sum::<f64>(), samples as f64)
    });
    // After Agresti and Coull, so that a function without samples has an error too.
    let error = |seconds: f64, (whole, samples): (f64, f64)| {
        let added = deviations * deviations;
        let part =
            (seconds / whole.max(f64::MIN_POSITIVE) * samples + added / 2.0) / (samples + added);
        deviations * whole * (part * (1.0 - part) / (samples + added)).max(0.0).sqrt()
    };
    let mut changes = Vec::from_iter(sites.into_iter().map(|site| {
        let sides = [first, later].map(|split| split.get(site));
        let [before, after] = sides.map(|side| side.map_or(0.0, |one| one.seconds));
        let sampling = error(before, sums[0]).hypot(error(after, sums[1]));
        let seconds = after - before;
        let [down, up] = drift.map(|by| (after / by - before * by - seconds).hypot(sampling));
        FunctionChange {
            run: run.into(),
            site: site.clone(),
            activity: sides[usize::from(after > before)].and_then(|one| one.activity),
            difference: Estimate { seconds, low: seconds - down, high: seconds + up },
            before,
        }
    }));
    changes.sort_by(
        |FunctionChange { difference: a, .. }, FunctionChange { difference: b, .. }| {
            b.excludes_zero()
                .cmp(&a.excludes_zero())
                .then(b.seconds.abs().total_cmp(&a.seconds.abs()))
        },
    );
    changes.truncate(MOST_LISTED);
    changes
}

fn note(run: &Run, user: &Split) -> Option<String> {
    let name = &run.name;
    if let Some(why) = run.period.unavailable.get("functions") {
        return Some(format!("{name} has no functions: {why}."));
    }
    let named = run.total.functions.iter().filter(|row| row.activity == Activity::User);
    let all = run.total.activities.iter().filter(|row| row.activity == Activity::User);
    let named = share(total(named.map(|row| row.seconds.0)), total(all.map(|row| row.seconds.0)));
    let whole: f64 = user.values().map(|one| one.seconds).sum();
    let is_much = |is_chosen: fn(&str) -> bool| {
        let chosen = user.values().filter(|one| is_chosen(&one.site.name));
        chosen.map(|one| one.seconds).sum::<f64>() > WORTH_NAMING * whole
    };
    if !user.is_empty() && named < LEAST_NAMED {
        Some(format!(
            "{name}'s functions are from only {:.0}% of its samples, since uringtop fell behind.",
            100.0 * named
        ))
    } else if is_much(|function| function == JIT) {
        Some(format!("{name}'s {JIT} code has no names: have its runtime write a perf map."))
    } else {
        is_much(|function| function.contains("+0x")).then(|| {
            format!(
                "{name}'s code is stripped, so offsets stand for names: install its debug symbols."
            )
        })
    }
}
