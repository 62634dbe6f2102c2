//! Servers whose replies are known.

use super::*;
use crate::snapshot::Replies;

/// A second's 50,000 requests, of which `batch` arrive together, and a fiftieth take `slow` µs.
fn answer(process: &mut Process, batch: u64, slow: u64) {
    let count = 50_000 / batch;
    let mut row = Replies { port: 80, count, ..Replies::default() };
    (row.bytes_in, row.bytes_out) = (50_000 * 30, 50_000 * 70);
    row.time.record(Nanos(100_000), count - count / 50);
    row.time.record(Nanos(slow * 1000), count / 50);
    process.replies.add(row);
}

fn answering(more: fn(&mut Process)) -> Server {
    Server { more, ..server() }
}

fn usual() -> Server {
    answering(|process| answer(process, 1, 400))
}

#[test]
fn costs_are_per_reply_and_a_longer_tail_is_told() {
    let explanation = explain(&[usual(), answering(|process| answer(process, 1, 1600))]);
    let (replies, verdict) =
        (explanation.runs[0].replies.as_ref().unwrap(), &explanation.verdicts[0]);
    assert_eq!((&*explanation.unit, replies.count, replies.per_second), ("reply", 1_000_000, 5e4));
    assert!((replies.p99.unwrap() / 400e-6 - 1.0).abs() < 0.07);
    assert!(!verdict.p50.unwrap().excludes_zero() && verdict.p99.unwrap().low > 2.0);
    assert!(text(&explanation).contains("slowest 1% take 300% longer"));
}

#[test]
fn one_bad_second_is_no_verdict_on_the_tail() {
    let runs = [usual().run(), usual().run()];
    let [first, mut later] = runs;
    let mut stall = Replies { port: 80, count: 11_000, bytes_in: 330_000, ..Replies::default() };
    stall.time.record(Nanos(50_000_000), stall.count);
    later.steps[7].reply_times.merge(&stall.time);
    later.total.replies.add(stall);
    let mut runs = [first, later];
    name_runs(&mut runs, &[], 0);
    let p99 = Explanation::of(&runs).verdicts[0].p99.unwrap();
    assert!(p99.change > 50.0 && !p99.excludes_zero());
}

#[test]
fn a_load_that_is_cut_into_larger_exchanges_costs_the_same_and_its_latency_is_not_compared() {
    let explanation = explain(&[usual(), answering(|process| answer(process, 4, 400))]);
    let verdict = &explanation.verdicts[0];
    assert!(verdict.cpu.change.abs() < 1e-6 && verdict.p50.is_none() && verdict.p99.is_none());
    assert!(explanation.notes.iter().any(|note| note.contains("4.00 times the request bytes")));
}

#[test]
fn larger_requests_with_the_same_answers_are_still_one_reply_each() {
    let wordy = answering(|process| {
        answer(process, 1, 400);
        process.replies.add(Replies { port: 80, bytes_in: 5_000_000, ..Replies::default() });
    });
    assert!(explain(&[usual(), wordy]).verdicts[0].cpu.change.abs() < 1e-6);
}

#[test]
fn a_health_check_beside_the_work_is_not_the_unit() {
    let checked = answering(|process| {
        process.replies.add(Replies { port: 80, count: 10, ..Replies::default() })
    });
    assert_eq!(explain(&[checked]).unit, "operation");
}

#[test]
fn ambiguous_replies_leave_p99_unknown_and_a_note_says_why() {
    let explanation = explain(&[answering(|process| {
        answer(process, 1, 400);
        process.replies.add(Replies {
            port: 80,
            count: 2000,
            ambiguous: 2000,
            ..Replies::default()
        });
    })]);
    assert_eq!(explanation.runs[0].replies.as_ref().unwrap().p99, None);
    assert!(explanation.notes.iter().any(|note| note.contains("arrived in parts")));
}

#[test]
fn a_server_without_tcp_replies_is_told_that_they_cannot_be_timed() {
    let explanation = explain(&[server().with(NetRecv, 1000)]);
    assert!(explanation.runs[0].replies.is_none());
    assert!(explanation.notes.iter().any(|note| note.contains("Unix sockets")));
}

#[test]
fn a_gate_takes_latency_from_the_timed_turns_alone() {
    let mut rounds = Rounds { runs: vec!["A".into(), "B".into()], ..Rounds::default() };
    for round in 1..=3 {
        for (run, timed, p99) in [("A", true, 1.0), ("B", true, 2.0), ("B", false, 1.0)] {
            let figures = [("p50".into(), 1.0), ("p99".into(), p99)].into();
            rounds.turns.push(Turn { run: run.into(), round, timed, figures, ..Turn::default() });
        }
    }
    let decided = ["p50=20", "p99=20"].map(|limit| rounds.gate(&[limit.parse().unwrap()]).decision);
    assert_eq!(decided, [Decision::RuledOut, Decision::Shown]);
}
