//! Runs that answer requests: how many replies each one stands for, and how their latencies differ.

use serde::Serialize;

use super::explanation::{Explanation, Profile};
use super::interval::{Ratio, Relative};
use super::pair::{Pair, Timing};
use super::rounds::{Figure, Rounds};
use super::run::Run;
use crate::format;
use crate::measures::replies::{QUANTILES, UNTIMED, interpolated, is_untimed, latency, served};
use crate::measures::slow::{SlowCause, causes};
use crate::snapshot::{Histogram, Nanos, Replies, Starved};

const FEWEST_REPLIES: u64 = 100;
/// With more for each, the replies are a status page or a health check beside the real work.
const MOST_OPERATIONS_PER_REPLY: u64 = 1000;
/// A quantile is judged if this many timed replies lie beyond it.
const FEWEST_BEYOND: f64 = 5.0;
/// Exchanges whose requests differ in size by this factor are not the same thing.
pub(super) const UNLIKE_SIZES: f64 = 1.1;
/// How far a quantile can lie from its place in a bucket.
const WITHIN_A_BUCKET: f64 = 0.03;
/// How much more the probes for syscalls, switches and rings can slow one server than another.
const UNEQUAL_PROBES: f64 = 0.1;
/// The least that latency is allowed to drift between runs, on logarithms. Queues amplify a change
/// in the host's speed.
const BETWEEN_RUNS: f64 = 0.4;

/// The names of a timed turn's figures, beside `p50` and `p99`.
pub const REPLY_COUNT: &str = "replies";
pub const REQUEST_SIZE: &str = "request_bytes";

#[derive(Clone, Debug, Default, Serialize)]
pub struct ReplyFigures {
    pub count: u64,
    pub per_second: f64,
    pub p50: Option<f64>,
    pub p99: Option<f64>,
    /// Why the slowest 1% were slow. None if no reply's time could be split.
    pub slow: Option<Vec<SlowCause>>,
    pub starved: Vec<Starved>,
}

impl ReplyFigures {
    /// None for a run without replies.
    pub(super) fn of(run: &Run) -> Option<Self> {
        let replies = served(&run.total);
        let [p50, p99] = QUANTILES.map(|quantile| latency(&replies, quantile));
        let per_second = replies.count as f64 / run.period.seconds.seconds().max(1e-9);
        let slow = Some(causes(&run.total)).filter(|it| !it.is_empty() && run.period.has("slow"));
        let (count, starved) = (replies.count, run.total.starved.to_vec());
        (count > 0).then_some(Self { count, per_second, p50, p99, slow, starved })
    }
}

/// Whether replies are the run's work.
pub(super) fn is_a_service(run: &Run) -> bool {
    let replies = served(&run.total).count;
    let operations = run.operations.count.unwrap_or(0);
    replies >= FEWEST_REPLIES && operations / MOST_OPERATIONS_PER_REPLY <= replies
}

/// How many times larger the later run's requests are, and its replies.
fn sizes(first: &Replies, later: &Replies) -> [f64; 2] {
    let each = |of: &Replies| [of.bytes_in, of.bytes_out].map(|it| it as f64 / of.count as f64);
    let (before, after) = (each(first), each(later));
    [after[0] / before[0], after[1] / before[1]]
}

/// How many of the first run's replies the later run's traffic makes.
///
/// A server that reads a pipelined load less often makes fewer exchanges of it, larger both ways.
/// The bytes that it received then tell how much it did.
pub fn count_like(first: &Replies, later: &Replies) -> f64 {
    let [requests, replies] = sizes(first, later);
    let grew_alike = (replies / requests).ln().abs() < replies.ln().abs();
    later.count as f64 * if grew_alike { requests } else { 1.0 }
}

pub(super) fn is_unlike(ratio: f64) -> bool {
    ratio.max(1.0 / ratio) > UNLIKE_SIZES
}

/// The changes in p50 and p99. `cpu` is the pair's verdict, whose interval tells how far the host
/// may have differed between them.
pub(super) fn latency_changes(pair: &Pair, cpu: Relative) -> [Option<Relative>; 2] {
    let runs = [pair.first.run, pair.later.run];
    let [first, later] = runs.map(|run| served(&run.total));
    if !runs.into_iter().all(is_a_service) || is_unlike(sizes(&first, &later)[0]) {
        return [None; 2];
    }
    let host = ((1.0 + cpu.high) / (1.0 + cpu.low).max(0.01)).ln() / 2.0;
    let host = if pair.timing == Timing::Apart { host.max(BETWEEN_RUNS) } else { host };
    let is_slowed = |run: &&Run| run.period.has("syscalls") || run.period.has("switches");
    let probes = if runs.iter().any(is_slowed) { UNEQUAL_PROBES } else { 0.0 };
    let allowance = host.hypot(probes).hypot(WITHIN_A_BUCKET);
    QUANTILES.map(|quantile| {
        let (before, after) =
            (bounds(runs[0], &first, quantile)?, bounds(runs[1], &later, quantile)?);
        let ratio = after[1] / before[1];
        let reach = |ours: f64, theirs: f64| ours.ln().hypot(theirs.ln()).hypot(allowance).exp();
        Some(Relative {
            change: ratio - 1.0,
            low: ratio / reach(after[1] / after[0], before[2] / before[1]) - 1.0,
            high: ratio * reach(after[2] / after[1], before[1] / before[0]) - 1.0,
        })
    })
}

/// A quantile between the ends of its 95% interval, by Woodruff's method: the margin of the share of
/// replies beyond it, read back through the histogram. Slow replies come in bursts, so that margin
/// is taken between the run's steps.
fn bounds(run: &Run, replies: &Replies, quantile: f64) -> Option<[f64; 3]> {
    let value = latency(replies, quantile).filter(|&value| value > 0.0)?;
    let timed = replies.time.timed as f64;
    let edge = Histogram::bucket_start(Histogram::bucket_of(Nanos::from_seconds(value)));
    let steps = run.steps.iter().map(|step| &step.reply_times).filter(|time| time.timed > 0);
    let beyond = |from: Nanos| {
        let steps = steps.clone().map(|time| (time.count_from(from) as f64, time.count() as f64));
        Ratio::of(&Vec::from_iter(steps)).map(|it| it.margin()).filter(|it| it.is_finite())
    };
    // The quantile lies between its bucket's two edges.
    let between_steps = [edge, edge + Nanos(1)].map(|from| beyond(from).unwrap_or(0.0));
    let by_chance = 1.96 * (quantile * (1.0 - quantile) / timed).sqrt();
    let margin = by_chance.max((between_steps[0] + between_steps[1]) / 2.0);
    let end = |side: f64| interpolated(&replies.time, quantile + side * margin);
    let bounds = [end(-1.0)?.max(1e-9), value, end(1.0)?];
    (timed * (1.0 - quantile) >= FEWEST_BEYOND).then_some(bounds)
}

fn unlike_exchanges(first: &str, later: &str, ratio: f64) -> String {
    format!(
        "An exchange of {later}'s holds {ratio:.2} times the request bytes of one of {first}'s, as \
         when a pipelined load is cut differently, so their latencies are not compared."
    )
}

/// Why a latency is missing, and what a reply stands for.
pub(super) fn notes(runs: &[&Run], is_per_reply: bool) -> Vec<String> {
    let (mut notes, first) = (Vec::new(), served(&runs[0].total));
    let untimed = runs.iter().filter(|run| is_untimed(&run.total, &run.period));
    let untimed = Vec::from_iter(untimed.map(|run| run.name.as_str())).join(" and ");
    notes.extend((!untimed.is_empty()).then(|| format!("In {untimed}, {UNTIMED}.")));
    for run in runs.iter().filter(|run| is_a_service(run)) {
        let (name, own) = (&run.name, served(&run.total));
        if own.time.count() + own.ambiguous == 0 {
            notes.push(format!("No window saw {name} reply, so its latency is unknown."));
        } else if latency(&own, QUANTILES[1]).is_none() {
            notes.push(format!(
                "{} of {name}'s replies followed data that arrived in parts, so their latency is \
                 unknown, and with it p99.",
                format::percent(own.ambiguous as f64 / own.count as f64)
            ));
        } else if runs.len() > 1 && (own.time.timed as f64) < FEWEST_BEYOND / (1.0 - QUANTILES[1]) {
            notes.push(format!(
                "Only {} of {name}'s replies were timed, too few to judge p99.",
                own.time.timed
            ));
        }
        if own.time.count() > 0 && !run.period.has("slow") {
            let why = run.period.unavailable.get("slow").cloned().unwrap_or_default();
            notes.push(format!("Why {name}'s slowest replies were slow is unknown: {why}."));
        }
        let ratio = sizes(&first, &own)[0];
        if is_per_reply && is_unlike(ratio) {
            let mut note = unlike_exchanges(&runs[0].name, name, ratio);
            if count_like(&first, &own) != own.count as f64 {
                note += &format!(" Costs are per reply of {}'s size.", runs[0].name);
            }
            notes.push(note);
        }
    }
    notes
}

impl Explanation {
    /// Takes the latencies from the turns in which only the replies were traced, if there are any.
    pub(super) fn add_timed_turns(&mut self, rounds: &Rounds) {
        for (at, name) in rounds.runs.iter().enumerate() {
            let timed = rounds.timed_turns_of(at);
            let Some(run) = self.runs.iter_mut().find(|run| run.name == *name) else { continue };
            let level = |figure: Figure| Some(timed.ratio(&figure.to_string())?.value);
            let replies = timed.sum(|turn| turn.figures.get(REPLY_COUNT).copied());
            let work = rounds.turns_of(at, false).sum(|turn| turn.work);
            let (Some(replies), Some(timed_work), Some(work)) =
                (replies, timed.sum(|turn| turn.work), work)
            else {
                continue;
            };
            let count = if self.unit == "reply" { work } else { work * replies / timed_work };
            let Profile { replies, seconds, .. } = run;
            let figures = replies.get_or_insert_default();
            (figures.count, figures.per_second) = (count as u64, count / seconds.seconds());
            (figures.p50, figures.p99) = (level(Figure::P50), level(Figure::P99));
            if let Some(verdict) = self.verdicts.iter_mut().find(|verdict| verdict.run == *name) {
                [verdict.p50, verdict.p99] = Figure::LATENCIES.map(|it| rounds.change(at, it));
                match rounds.request_sizes(at).filter(|&ratio| is_unlike(ratio)) {
                    Some(ratio) => self.notes.push(unlike_exchanges(&rounds.runs[0], name, ratio)),
                    None if verdict.p99.is_none() => self.notes.push(format!(
                        "{name}'s p99 is not compared, which takes two rounds of 100 timed replies."
                    )),
                    None => {}
                }
            }
        }
    }
}

/// What a timed turn keeps of its replies.
pub fn turn_figures(replies: &Replies) -> Vec<(String, f64)> {
    let latencies =
        Figure::LATENCIES.into_iter().zip(QUANTILES).filter_map(|(figure, quantile)| {
            let is_enough = replies.time.timed as f64 * (1.0 - quantile) >= 1.0;
            Some((figure.to_string(), latency(replies, quantile).filter(|_| is_enough)?))
        });
    let count = replies.count as f64;
    let amounts = [(REPLY_COUNT, count), (REQUEST_SIZE, replies.bytes_in as f64 / count)];
    let amounts = amounts.into_iter().filter(|_| count > 0.0);
    latencies.chain(amounts.map(|(name, value)| (name.into(), value))).collect()
}
