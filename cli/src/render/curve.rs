//! A sweep's answer: where the runs cross and saturate, and their curves as bars.

use super::cells::wrap;
use super::explanation::{WIDTH, bar, table};
use super::verdict::plural;
use super::{advice, limit};
use crate::format;
use crate::measures::compare::{
    Crossing, Curves, Explanation, Figure, LimitKind, Point, Saturation,
};
use crate::snapshot::Nanos;

pub fn sentences(curves: &Curves, last: &Explanation) -> Vec<String> {
    let (name, units, first) = (&curves.name, plural(&last.unit), &last.runs[0]);
    let crossing = |Crossing { run, figure, leads }: &Crossing| {
        let what = if *figure == Figure::Cpu {
            format!("CPU per {}", last.unit)
        } else {
            figure.to_string()
        };
        let span = |from: &String, to: &String| match first.curve.len() {
            _ if from == to => format!("at {name}={from}"),
            count if (from, to) == (&first.curve[0].value, &first.curve[count - 1].value) => {
                "throughout".into()
            }
            _ => format!("from {name}={from} to {to}"),
        };
        let other = |better: &String| if better == run { &first.name } else { run };
        match &leads[..] {
            [] => format!("In {what}, {run} and {} cannot be told apart at any value.", first.name),
            [only] => format!(
                "In {what}, {} is better than {} {}.",
                only.better,
                other(&only.better),
                span(&only.from, &only.to)
            ),
            [below, above] if above.per_second.is_some() => format!(
                "In {what}, {} is better under about {} {units} a second, and {} above: they cross between {name}={} and {}.",
                below.better,
                format::estimate(above.per_second.unwrap_or_default()),
                above.better,
                below.to,
                above.from
            ),
            _ => {
                let each = leads
                    .iter()
                    .map(|it| format!("{} is better {}", it.better, span(&it.from, &it.to)));
                format!("In {what}, {}.", Vec::from_iter(each).join("; "))
            }
        }
    };
    let saturation = |Saturation { run, value, per_second, limit }: &Saturation| {
        let rate = format!("{} {units} a second", format::short(*per_second));
        match (value, limit) {
            (None, _) => format!("{run} does not saturate: it reaches {rate} at the last value."),
            (Some(value), Some(LimitKind::Load)) => {
                format!(
                    "{run} levels off at {rate} from {name}={value}, where the load can do no more."
                )
            }
            (Some(value), Some(kind)) => {
                format!("{run} saturates at {rate} from {name}={value} ({kind}).")
            }
            (Some(value), None) => format!("{run} levels off at {rate} from {name}={value}."),
        }
    };
    curves.crossings.iter().map(crossing).chain(curves.saturation.iter().map(saturation)).collect()
}

pub fn lines(curves: &Curves, last: &Explanation) -> Vec<String> {
    let prose = |texts: Vec<String>| Vec::from_iter(texts.iter().flat_map(|it| wrap(it, WIDTH)));
    let at_last = [format!("At {}={}:", curves.name, curves.value)].into_iter();
    let notes = last.notes.iter().map(|note| format!("Note: {note}"));
    let at_last =
        at_last.chain(limit::limits(last)).chain(advice::steps(last, 1, true)).chain(notes);
    [prose(sentences(curves, last)), bars(curves, last), prose(at_last.collect())]
        .join(&String::new())
}

/// Each run's rows stand together, so that its bars trace its curve. All runs share each scale.
fn bars(curves: &Curves, Explanation { runs, unit, .. }: &Explanation) -> Vec<String> {
    type Column = (String, fn(&Point) -> Option<f64>, fn(f64) -> String);
    let time = |seconds| format::duration(Nanos::from_seconds(seconds));
    let columns: [Column; 4] = [
        (format!("{}/s", plural(unit)), |point| point.per_second, format::short),
        ("p50".into(), |point| point.p50, time),
        ("p99".into(), |point| point.p99, time),
        (format!("CPU/{unit}"), |point| Some(point.cpu), time),
    ];
    let points = || runs.iter().flat_map(|run| run.curve.iter().map(move |point| (run, point)));
    let most = |column: &Column| points().filter_map(|(_, point)| column.1(point)).reduce(f64::max);
    let columns = Vec::from_iter(columns.iter().filter_map(|it| Some((it, most(it)?))));
    let row = |(run, point): (&crate::measures::compare::Profile, &Point)| {
        let cells = columns.iter().map(|((_, of, show), most)| match of(point) {
            Some(figure) => format!("{:>6} {}", show(figure), bar(figure / most)),
            None => format!("{:>6}", format::UNAVAILABLE),
        });
        let limit = point.limit.map_or(format::UNAVAILABLE.into(), |kind| kind.to_string());
        [run.name.clone(), point.value.clone()].into_iter().chain(cells).chain([limit]).collect()
    };
    let headings = columns.iter().map(|(column, _)| column.0.as_str());
    let headings =
        Vec::from_iter(["run", &curves.name].into_iter().chain(headings).chain(["limit"]));
    table(&headings, 1..2, points().map(row).collect())
}
