//! The functions of an Explanation: the busiest of one run, or those that differ between two.

use super::explanation::{TimeUnit, table};
use super::tables::function_name;
use crate::format;
use crate::measures::compare::{Explanation, Function, FunctionChange, Profile, Site};
use crate::snapshot::Activity;

/// Of a run's cost. Less is not worth a line.
const LEAST_SHARE: f64 = 0.005;

/// About `most` call sites, and half as many functions again.
pub fn functions(explanation: &Explanation, run: &Profile, most: usize) -> Vec<String> {
    let time = TimeUnit::for_runs(&explanation.runs);
    let title = format!("{}/{} by function", time.name, explanation.unit);
    let limits = [(most * 3 / 2).max(2), most.max(1)];
    let first = &explanation.runs[0];
    let is_worth = |seconds: f64| seconds.abs() >= LEAST_SHARE * first.cost.seconds;
    if std::ptr::eq(run, first) {
        let lists = [&run.code.functions, &run.code.call_sites].into_iter().zip(limits);
        let shown = lists.flat_map(|(list, most)| list.iter().flatten().take(most));
        let row = |Function { site, activity, seconds, .. }: &Function| {
            let share = format::percent(seconds / run.cost.seconds);
            vec![function_name(&site.name), time.plain(*seconds), share, place(site, *activity)]
        };
        let rows = shown.filter(|one| is_worth(one.seconds)).map(row);
        return unless_empty(&[&title, &run.name, "share", "in"], 1..3, rows.collect());
    }
    let lists = [&explanation.code.function_changes, &explanation.code.call_site_changes];
    let shown = lists.into_iter().zip(limits).flat_map(|(list, most)| {
        let own = list.iter().flatten().filter(|change| change.run == run.name);
        own.filter(|it| it.difference.excludes_zero() && is_worth(it.difference.seconds)).take(most)
    });
    let row = |FunctionChange { site, activity, difference, before, .. }: &FunctionChange| {
        vec![
            function_name(&site.name),
            time.plain(*before),
            time.plain((before + difference.seconds).max(0.0)),
            time.signed(difference.seconds),
            time.plain(difference.margin()),
            place(site, *activity),
        ]
    };
    let headings = [&title, &first.name, &run.name, "change", "±", "in"];
    unless_empty(&headings, 1..5, shown.map(row).collect())
}

fn place(site: &Site, activity: Option<Activity>) -> String {
    /// Longer names are not those of system calls.
    const WIDEST_CALLEE: usize = 20;
    let callee = site.callee.as_ref().filter(|it| (1..=WIDEST_CALLEE).contains(&it.len()));
    let activity = activity.unwrap_or(Activity::User);
    callee.map_or(activity.to_string(), |callee| format!("{callee}: {activity}"))
}

fn unless_empty(
    headings: &[&str],
    numeric: std::ops::Range<usize>,
    rows: Vec<Vec<String>>,
) -> Vec<String> {
    if rows.is_empty() { Vec::new() } else { table(headings, numeric, rows) }
}
