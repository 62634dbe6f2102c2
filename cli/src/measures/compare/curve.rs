//! The comparisons of a sweep as curves: where two runs cross, and where each saturates.

use serde::Serialize;

use super::explanation::{Explanation, Profile};
use super::interval::Relative;
use super::limit::LimitKind;
use super::rounds::Figure;

/// A run has levelled off from the first value at which it does this share of its best rate.
const NEAR_BEST: f64 = 0.93;

/// One run at one value.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Point {
    pub value: String,
    pub per_second: Option<f64>,
    pub p50: Option<f64>,
    pub p99: Option<f64>,
    /// Seconds for a unit.
    pub cpu: f64,
    pub limit: Option<LimitKind>,
}

/// A stretch of values over which one of two runs is the better in one figure.
#[derive(Debug, PartialEq, Serialize)]
pub struct Lead {
    pub better: String,
    /// The first and the last value at which that is more than noise.
    pub from: String,
    pub to: String,
    /// The baseline's rate where this run took the lead from the other.
    pub per_second: Option<f64>,
}

/// How a run stands to the baseline along the sweep. With two leads or more, they cross.
#[derive(Debug, Serialize)]
pub struct Crossing {
    pub run: String,
    pub figure: Figure,
    pub leads: Vec<Lead>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Saturation {
    pub run: String,
    /// None if the rate still rose at the last value.
    pub value: Option<String>,
    /// The best that it did.
    pub per_second: f64,
    pub limit: Option<LimitKind>,
}

#[derive(Serialize)]
pub struct Curves {
    pub name: String,
    /// The value that the rest of the answer is about.
    pub value: String,
    pub crossings: Vec<Crossing>,
    pub saturation: Vec<Saturation>,
}

impl Curves {
    /// From an answer for each value, in order. The last is given back, with each run's curve.
    pub fn of(name: &str, mut answers: Vec<(String, Explanation)>) -> (Self, Explanation) {
        let unit = answers[answers.len() - 1].1.unit.clone();
        let unlike =
            Vec::from_iter(answers.iter().filter(|it| it.1.unit != unit).map(|(value, it)| {
                format!("{name}={value} has no point: its work was counted by the {}.", it.unit)
            }));
        answers.retain(|(_, answer)| answer.unit == unit);
        let runs = &answers[answers.len() - 1].1.runs;
        let curve = |run: &Profile| {
            let own = answers
                .iter()
                .map(|(value, it)| (value, it.runs.iter().find(|it| it.name == run.name)));
            Vec::from_iter(own.filter_map(|(value, run)| point(value, run?)))
        };
        let curves = Vec::from_iter(runs.iter().map(curve));
        let mut crossings = Vec::new();
        for run in &runs[1..] {
            for figure in [Figure::Throughput, Figure::P50, Figure::P99, Figure::Cpu] {
                let changes = answers.iter().filter_map(|(value, answer)| {
                    let verdict = answer.verdict_on(&run.name)?;
                    let change = match figure {
                        Figure::Throughput => verdict.throughput?,
                        Figure::P50 => verdict.p50?,
                        Figure::P99 => verdict.p99?,
                        Figure::Cpu => verdict.cpu,
                    };
                    Some((curves[0].iter().find(|point| point.value == *value)?, change))
                });
                let changes = Vec::from_iter(changes);
                let mut names = [&runs[0].name, &run.name];
                names.rotate_left(usize::from(figure == Figure::Throughput));
                let leads = leads(&changes, names.map(String::as_str));
                crossings.extend((!changes.is_empty()).then(|| Crossing {
                    run: run.name.clone(),
                    figure,
                    leads,
                }));
            }
        }
        let saturation =
            runs.iter().zip(&curves).filter_map(|(run, it)| saturation(&run.name, it)).collect();
        let (value, mut last) = answers.pop().expect("the last has its own unit");
        last.runs.iter_mut().zip(curves).for_each(|(run, curve)| run.curve = curve);
        last.notes.extend(unlike);
        (Self { name: name.into(), value, crossings, saturation }, last)
    }
}

fn point(value: &str, run: &Profile) -> Option<Point> {
    let figure = |name: &str| Some(run.by_turns.as_ref()?.figures.get(name)?.value);
    (run.cost.seconds > 0.0).then(|| Point {
        value: value.into(),
        per_second: figure("throughput"),
        p50: run.replies.as_ref().and_then(|replies| replies.p50).or(figure("p50")),
        p99: run.replies.as_ref().and_then(|replies| replies.p99).or(figure("p99")),
        cpu: run.cost.seconds,
        limit: run.limit.as_ref().map(|limit| limit.kind),
    })
}

/// `better` names the run that leads where a change is above zero, and the one where it is below.
fn leads(changes: &[(&Point, Relative)], better: [&str; 2]) -> Vec<Lead> {
    let told = Vec::from_iter(changes.iter().filter(|(_, change)| change.excludes_zero()));
    let (mut leads, mut before) = (Vec::new(), None::<&(&Point, Relative)>);
    for stretch in told.chunk_by(|a, b| (a.1.change > 0.0) == (b.1.change > 0.0)) {
        let (first, last) = (stretch[0], stretch[stretch.len() - 1]);
        // Between the two values, the change is taken to run straight through zero.
        let per_second = before.replace(last).and_then(|(point, change)| {
            let (from, to) = point.per_second.zip(first.0.per_second)?;
            Some(from + (to - from) * change.change / (change.change - first.1.change))
        });
        let better = better[usize::from(first.1.change < 0.0)].into();
        leads.push(Lead {
            better,
            from: first.0.value.clone(),
            to: last.0.value.clone(),
            per_second,
        });
    }
    leads
}

fn saturation(run: &str, curve: &[Point]) -> Option<Saturation> {
    let best = curve.iter().filter_map(|point| point.per_second).reduce(f64::max)?;
    let at = curve.iter().position(|point| point.per_second >= Some(NEAR_BEST * best))?;
    let limit = curve[curve.len() - 1].limit;
    // A disk with too shallow a queue is the limit at every depth, so only its rate can tell.
    let is_full = limit.is_some_and(|kind| !matches!(kind, LimitKind::Load | LimitKind::Device));
    let value = (at + 1 < curve.len() || is_full).then(|| curve[at].value.clone());
    Some(Saturation { run: run.into(), value, per_second: best, limit })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn curve(rates: &[f64], limit: LimitKind) -> Vec<Point> {
        let point = |(at, &rate): (usize, &f64)| Point {
            value: at.to_string(),
            per_second: Some(rate),
            limit: Some(limit),
            ..Point::default()
        };
        rates.iter().enumerate().map(point).collect()
    }

    #[test]
    fn runs_cross_only_between_changes_that_are_more_than_noise() {
        let points = curve(&[10.0, 20.0, 30.0, 60.0], LimitKind::Load);
        let of = |changes: [f64; 4]| {
            let changes =
                changes.map(|change| Relative { change, low: change - 0.02, high: change + 0.02 });
            leads(&Vec::from_iter(points.iter().zip(changes)), ["epoll", "uring"])
        };
        let [below, above] = &of([0.2, 0.1, -0.01, -0.3])[..] else { panic!("two leads") };
        assert_eq!((&*below.better, &*below.from, &*below.to), ("epoll", "0", "1"));
        assert_eq!((&*above.better, &*above.from, above.per_second), ("uring", "3", Some(30.0)));
        assert_eq!(of([0.01, -0.01, 0.01, -0.2]).len(), 1);
        assert_eq!(of([0.01, -0.01, 0.01, -0.01]), []);
    }

    #[test]
    fn a_run_saturates_where_its_rate_levels_off_or_a_thread_is_full() {
        let value = |rates: &[f64], limit| saturation("a", &curve(rates, limit)).unwrap().value;
        assert_eq!(value(&[10.0, 39.0, 40.0], LimitKind::Device).as_deref(), Some("1"));
        assert_eq!(value(&[10.0, 20.0, 30.0], LimitKind::Thread).as_deref(), Some("2"));
        assert_eq!(value(&[10.0, 20.0, 40.0], LimitKind::Load), None);
    }
}
