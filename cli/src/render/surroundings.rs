//! The lines of an explanation on files, buffers, sockets and work outside the threads.

use super::explanation::TimeUnit;
use crate::findings::is_at_socket;
use crate::format::{bytes, exact, percent, rate};
use crate::measures::compare::{Blame, Connected, Explanation, Profile};
use crate::snapshot::Trouble;

fn whose(explanation: &Explanation, run: &Profile) -> String {
    if explanation.runs.len() > 1 { format!(" in {}", run.name) } else { String::new() }
}

/// What no figure of CPU time shows, or what changes one. A page is never too full for these.
pub fn pressing(explanation: &Explanation) -> Vec<String> {
    let sockets = explanation.runs.iter().flat_map(|run| {
        let found = run.surroundings.findings.iter().filter(|finding| is_at_socket(finding));
        found.map(|it| format!("Socket{}: {} {}", whose(explanation, run), it.summary, it.advice))
    });
    outside(explanation).into_iter().chain(sockets).collect()
}

pub fn files_and_buffers(explanation: &Explanation) -> Vec<String> {
    let of_run = |run: &Profile| {
        let (whose, around) = (whose(explanation, run), &run.surroundings);
        let files = around.files.iter().map(|it| format!("File{whose}: {}", blamed(it)));
        let buffers = around.buffer_shortage.iter();
        Vec::from_iter(files.chain(buffers.map(|it| format!("ENOBUFS{whose}: {}", it.in_words()))))
    };
    explanation.runs.iter().flat_map(of_run).collect()
}

/// Each run's figure, in order.
fn series(explanation: &Explanation, of: impl Fn(&Profile) -> Option<String>) -> String {
    let figures = explanation.runs.iter().map(|run| of(run).unwrap_or("-".into()));
    Vec::from_iter(figures).join(" → ")
}

pub fn connections(explanation: &Explanation) -> Option<String> {
    let of = |figure: &dyn Fn(Connected) -> Option<String>| {
        series(explanation, |run| figure(run.surroundings.connections?))
    };
    let all = Vec::from_iter(explanation.runs.iter().filter_map(|it| it.surroundings.connections));
    all.first()?;
    let mut text = format!(
        "Connections: {} found open, {} opened a second.",
        of(&|it| Some(exact(it.open))),
        of(&|it| Some(rate(it.opened_per_second)))
    );
    if all.iter().all(|it| it.bytes_each.is_none()) {
        return Some(text);
    }
    type Part = fn(Connected) -> Option<f64>;
    let parts: [(&str, Part); 4] = [
        ("own", |it| it.own_bytes_each),
        ("sockets", |it| it.socket_bytes_each),
        ("rings", |it| it.ring_bytes_each),
        ("provided", |it| it.provided_bytes_each),
    ];
    let parts = parts.iter().filter(|(_, part)| all.iter().any(|&it| part(it) > Some(0.0)));
    let parts = parts.map(|(name, part)| format!("{name} {}", of(&|it| part(it).map(bytes))));
    text += &format!(
        " All memory comes to {} for each ({}).",
        of(&|it| it.bytes_each.map(bytes)),
        Vec::from_iter(parts).join(", ")
    );
    for verdict in &explanation.verdicts {
        text.extend(verdict.bytes_each.map(|more| {
            let way = if more < 0.0 { "less" } else { "more" };
            format!(" {} has {} {way} for each.", verdict.run, bytes(more.abs()))
        }));
    }
    Some(text)
}

/// What was done outside the threads, and what that did to each verdict.
fn outside(explanation: &Explanation) -> Option<String> {
    let all = explanation.runs.iter().filter_map(|run| Some((run, run.surroundings.outside?)));
    let all = Vec::from_iter(all.filter(|(run, _)| run.has_shares));
    all.iter().find(|(run, outside)| outside.matters_to(run))?;
    let time = TimeUnit::for_runs(&explanation.runs);
    let names = ["packets on other or idle CPUs", "packets in local senders' threads", "disk I/O"];
    let parts = names.iter().enumerate().filter_map(|(at, name)| {
        let part =
            |run: &Profile| run.surroundings.outside.map(|it| [it.network, it.peers, it.disk][at]);
        all.iter().find(|(run, _)| part(run) >= Some(0.005 * run.cost.seconds))?;
        Some(format!("{name} {}", series(explanation, |run| part(run).map(|it| time.plain(it)))))
    });
    let (parts, unit) = (Vec::from_iter(parts).join(", "), &explanation.unit);
    let mut text = format!("Outside the threads, in {} per {unit}: {parts}.", time.name);
    for verdict in &explanation.verdicts {
        text.extend(verdict.cpu_in_threads.map(|own| {
            format!(
                " The verdict on {} counts this work, since it differs. In its threads alone the \
                 change in CPU is {own}.",
                verdict.run
            )
        }));
    }
    Some(text)
}

fn blamed(Blame { trouble, share, culprit, .. }: &Blame) -> String {
    let (what, share) = (culprit.what(), percent(*share));
    let effect = match trouble {
        Trouble::Punt => format!("sends {share} of requests to iou-wrk"),
        Trouble::Submit => format!("holds the submitting call for {share} of the time"),
        _ => format!("blocks an event loop for {share} of the time"),
    };
    format!("{what} {effect}, because {}.", culprit.why())
}
