//! The lines of an explanation on files and buffers.

use crate::format::percent;
use crate::measures::compare::{Blame, Explanation, Profile};
use crate::snapshot::Trouble;

pub fn surroundings(explanation: &Explanation) -> Vec<String> {
    let of_run = |run: &Profile| {
        let whose = if explanation.runs.len() > 1 { format!(" in {}", run.name) } else { "".into() };
        let files = run.surroundings.files.iter().map(|it| format!("File{whose}: {}", blamed(it)));
        let shortage = run.surroundings.buffer_shortage.iter();
        Vec::from_iter(files.chain(shortage.map(|it| format!("ENOBUFS{whose}: {}", it.in_words()))))
    };
    explanation.runs.iter().flat_map(of_run).collect()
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
