mod functions;
mod limits;
mod replies;
mod turns;

use super::*;
use crate::measures::{Change, Direction};
use crate::render::write_explanation;
use crate::snapshot::Activity::{self, *};
use crate::snapshot::{
    Activities, Call, Cpu, Delays, Faults, Nanos, Process, Snapshot, Stage, Syscalls, Waits,
};

const SECOND: u64 = 1_000_000_000;

/// A server, as nanoseconds and page faults per operation.
#[derive(Clone)]
struct Server {
    costs: Vec<(Activity, u64)>,
    faults: u64,
    per_second: u64,
    /// Each second that was recorded, and how much slower the host was in it, in percent.
    seconds: Vec<(u64, u64)>,
    /// It is idle in every other stretch of two seconds: the even ones or the odd.
    idle: Option<u64>,
    sampled: bool,
    /// Adds one second's rows to the other tables.
    more: fn(&mut Process),
}

fn server() -> Server {
    Server {
        costs: vec![(User, 1000), (Syscall, 1000), (NetSend, 6000), (Tracing, 500)],
        faults: 0,
        per_second: 50_000,
        seconds: from(100, &[0; 20]),
        idle: None,
        sampled: true,
        more: |_| {},
    }
}

fn from(first: u64, slowdowns: &[u64]) -> Vec<(u64, u64)> {
    (first..).zip(slowdowns.iter().copied()).collect()
}

impl Server {
    fn with(mut self, activity: Activity, nanos: u64) -> Self {
        self.costs.push((activity, nanos));
        self
    }

    fn run(&self) -> Run {
        let (mut sum, mut series) = (Snapshot::default(), Series::default());
        for &(second, slowdown) in &self.seconds {
            let mut process = Process { pid: 1, ..Process::default() };
            let count = if self.idle == Some(second / 2 % 2) { 10 } else { self.per_second };
            process.syscalls.add(Syscalls { name: "sendto".into(), count, ..Default::default() });
            process.faults.add(Faults { minor: count * self.faults, ..Faults::default() });
            for &(activity, nanos) in &self.costs {
                let seconds = Nanos(nanos * count * (100 + slowdown) / 100);
                let user_seconds = if activity == User { seconds } else { Nanos(0) };
                process.cpu.add(Cpu { seconds, user_seconds, ..Cpu::default() });
                let samples = seconds.0 / 1_000_000;
                process.activities.add(Activities {
                    activity,
                    seconds,
                    samples,
                    ..Default::default()
                });
            }
            (self.more)(&mut process);
            let mut interval = Snapshot {
                start_ns: second * SECOND,
                seconds: Nanos(SECOND),
                processes: vec![process],
                ..Snapshot::default()
            };
            if !self.sampled {
                interval.processes[0].clear("activities");
                interval.unavailable.insert("activities".into(), "not recorded".into());
            }
            series.add(&interval);
            sum.merge(&interval);
        }
        Run::whole(&sum, &series)
    }
}

fn explain(servers: &[Server]) -> Explanation {
    let mut runs: Vec<_> = servers.iter().map(Server::run).collect();
    name_runs(&mut runs, &[], 0);
    Explanation::of(&runs)
}

fn direction(first: Server, second: Server) -> Direction {
    explain(&[first, second]).verdicts[0].direction
}

fn text(explanation: &Explanation) -> String {
    let mut text = Vec::new();
    write_explanation(&mut text, explanation, None).unwrap();
    String::from_utf8(text).unwrap()
}

#[test]
fn a_planted_difference_comes_first_with_its_events_and_the_changes_add_up() {
    let faulting = Server { faults: 2, ..server() }.with(Memory, 2000).with(Tracing, 100);
    let explanation = explain(&[server(), faulting]);
    let first = &explanation.changes[0];
    assert_eq!((first.activity, first.events[0].name), (Memory, "page faults"));
    assert_eq!(first.events[0].values, [0.0, 2.0]);
    let sum: f64 = explanation.changes.iter().map(|change| change.difference.seconds).sum();
    assert!((sum - 2100e-9).abs() < 1e-15);
    let text = text(&explanation);
    assert!(
        text.starts_with("B costs 2.00 µs more CPU per operation than A: 10.00 against 8.00"),
        "{text}"
    );
    assert!(text.contains("88% of A's time is work that both pay"), "{text}");
}

#[test]
fn tracing_is_never_a_difference() {
    assert_eq!(direction(server(), server().with(Tracing, 3000)), Direction::Same);
}

#[test]
fn one_run_of_each_at_different_times_shows_only_a_gap_that_no_drift_could_make() {
    assert_eq!(direction(server(), server().with(Epoll, 1250)), Direction::Higher);
    let later = |percent| Server { seconds: from(200, &[percent; 20]), ..server() };
    for percent in [33, 61, 100] {
        assert_eq!(direction(later(percent), server()), Direction::Same);
        let explanation = explain(&[server(), later(percent)]);
        let Verdict { direction, cpu, difference, .. } = &explanation.verdicts[0];
        assert!(
            *direction == Direction::Same && !cpu.excludes_zero() && !difference.excludes_zero()
        );
        assert!(explanation.changes.iter().all(|row| !row.difference.excludes_zero()));
        let change = Change { before: 1.0, after: 1.0 + cpu.change };
        assert!(!explanation.tells("B", Timed::Other, change));
        assert!(explanation.notes[0].contains("uringtop compare"));
    }
    assert_eq!(direction(server(), later(200)), Direction::Higher);
    assert_eq!(direction(later(200), server()), Direction::Lower);
    // An activity that one run lacks is no drift.
    let spinning = explain(&[server(), later(0).with(Spin, 2000)]);
    assert!(spinning.tells("B", Timed::Activity(Spin), Change { before: 0.0, after: 2.0 }));
}

#[test]
fn shared_kernel_work_is_a_clock_for_runs_that_were_not_paired() {
    let later = |percent| Server { seconds: from(200, &[percent; 20]), ..server() };
    let cpu = |first, second| explain(&[first, second]).verdicts[0].cpu;
    for slowdown in [0, 10, 60] {
        let planted = cpu(server(), later(slowdown).with(User, 1600));
        assert!(planted.low > 0.0 && (planted.low..planted.high).contains(&0.2), "{planted:?}");
    }
    // The clock's own work may be what changed.
    let dearer_sends = cpu(server(), later(0).with(NetSend, 2000));
    assert!((dearer_sends.low..dearer_sends.high).contains(&0.25));
    let slower = text(&explain(&[server(), later(30).with(User, 800)])).replace('\n', " ");
    assert!(slower.contains("took +30% in B. If that is the host's speed, the change is +10%"));
    // Without a clock, only a gap that no drift could make is told.
    let computing = |it: Server, nanos| Server { costs: vec![(User, nanos)], ..it };
    assert!(!cpu(computing(server(), 5000), computing(later(0), 9000)).excludes_zero());
}

#[test]
fn two_services_at_once_are_told_apart_by_what_their_data_show() {
    let verdict = explain(&[server(), server().with(Epoll, 400)]).verdicts.remove(0);
    assert!(verdict.direction == Direction::Higher && verdict.cpu.margin() < 0.05);
}

#[test]
fn throughput_is_told_from_quiet_time_and_only_where_the_cost_explains_it() {
    let quiet = |server: Server, per_second| Server { per_second, more: go_quiet, ..server };
    let throughput = |later| explain(&[quiet(server(), 50_000), later]).verdicts[0].throughput;
    let slower = throughput(quiet(server().with(Epoll, 2000), 40_000)).unwrap();
    assert!((slower.change + 0.2).abs() < 1e-9 && slower.high < -0.1);
    assert!(!throughput(quiet(server(), 25_000)).unwrap().excludes_zero());
    assert_eq!(throughput(server()), None);
}

#[test]
fn steps_that_were_traced_throughout_do_not_set_the_cost() {
    let seconds = from(100, &[[20; 10], [0; 10]].concat());
    let more = |process: &mut Process| {
        if process.cpu[0].seconds == Nanos(425_000_000) {
            go_quiet(process)
        }
    };
    let run = explain(&[Server { seconds, more, ..server() }]).runs.remove(0);
    assert!((run.cost.seconds - 8e-6).abs() < 1e-15, "{:?}", run.cost);
    assert!((run.activities[&Tracing] - 1.35e-6).abs() < 1e-15);
}

#[test]
fn time_that_no_window_saw_is_left_out_unless_it_is_most() {
    fn unseen(process: &mut Process, times: u64) {
        let seconds = Nanos(process.cpu[0].seconds.0 * times / 4);
        process.cpu.add(Cpu { seconds, unseen_seconds: seconds, ..Cpu::default() });
        let rows = process
            .activities
            .iter()
            .map(|row| Activities { seconds: Nanos(row.seconds.0 * times / 4), ..row.clone() });
        Vec::from_iter(rows).into_iter().for_each(|row| process.activities.add(row));
    }
    let some = explain(&[Server { more: |it| unseen(it, 1), ..server() }]);
    assert!((some.runs[0].cost.seconds - 8e-6).abs() < 1e-12 && some.notes[0].contains("20%"));
    let most = explain(&[Server { more: |it| unseen(it, 8), ..server() }]);
    assert!(most.no_verdict.unwrap().contains("--exact"));
}

fn go_quiet(process: &mut Process) {
    let seconds = process.cpu[0].seconds;
    process.cpu.add(Cpu { quiet_seconds: seconds, metered_seconds: seconds, ..Cpu::default() });
}

#[test]
fn a_wait_for_a_cpu_is_reported_for_each_operation() {
    let more = |process: &mut Process| {
        let runqueue_seconds = Nanos(200_000_000);
        process.cpu.add(Cpu { runqueue_seconds, migrations: 100, ..Cpu::default() })
    };
    let answer = explain(&[server(), Server { more, ..server() }]);
    let placement = answer.runs[1].placement.unwrap();
    assert_eq!((placement.queued_seconds, placement.migrations), (4e-6, 0.002));
    assert!(answer.notes.iter().any(|note| note.contains("Threads share CPUs")));
}

#[test]
fn a_gap_that_lies_in_waking_the_client_is_said_to() {
    let more = |process: &mut Process| {
        let waking_seconds = Nanos(process.cpu[0].seconds.0 / 5);
        let activity = Activity::NetSoftirq;
        process.activities.add(Activities { activity, waking_seconds, ..Activities::default() })
    };
    let says = |servers: &[Server]| {
        explain(servers).notes.iter().any(|note| note.starts_with("Waking a client"))
    };
    assert!(says(&[server(), Server { more, ..server() }]));
    assert!(!says(&[Server { more, ..server() }, Server { more, ..server() }]));
}

#[test]
fn a_steady_gap_that_placement_could_cause_is_no_difference() {
    assert_eq!(
        direction(server(), Server { seconds: from(100, &[10; 20]), ..server() }),
        Direction::Same
    );
}

#[test]
fn variation_over_time_widens_the_interval_unless_both_share_it() {
    let unsteady = || Server { seconds: from(100, &[[0; 10], [80; 10]].concat()), ..server() };
    let margin = |first, second| explain(&[first, second]).verdicts[0].difference.margin();
    let steady = margin(server(), server());
    assert!(margin(server(), unsteady()) > 2.0 * steady);
    assert!(margin(unsteady(), unsteady()) < 1.5 * steady);
}

#[test]
fn a_long_run_is_kept_in_bounded_steps_that_hold_all_of_it() {
    let run = Server { seconds: from(100, &[0; 1000]), ..server() }.run();
    assert_eq!(run.steps.len(), 500);
    assert_eq!(run.steps.iter().map(|step| step.operations).sum::<f64>(), 50e6);
    assert_eq!(run.steps[499].time, 1098 * SECOND..1100 * SECOND);
}

#[test]
fn unlike_loads_get_a_note() {
    let explanation = explain(&[server(), Server { per_second: 10_000, ..server() }]);
    assert!(explanation.notes[0].contains("50.0k/s in A, 10.0k/s in B"));
}

#[test]
fn time_that_the_kernel_charged_to_nobody_gets_a_note() {
    let more = |process: &mut Process| {
        let uncharged_seconds = Nanos(85_000_000);
        process.activities.add(Activities {
            activity: NetSoftirq,
            uncharged_seconds,
            ..Default::default()
        });
    };
    assert!(explain(&[Server { more, ..server() }]).notes[0].contains("20% in A"));
}

#[test]
fn a_command_that_is_run_again_is_not_an_unrelated_service() {
    let services = |pids: [&[u32]; 2]| {
        let (mut sum, mut series) = (Snapshot::default(), Series::default());
        for pids in pids {
            let processes = pids.iter().map(|&pid| Process { pid, ..Process::default() }).collect();
            let interval = Snapshot { processes, ..Snapshot::default() };
            series.add(&interval);
            sum.merge(&interval);
        }
        Run::whole(&sum, &series).services
    };
    assert_eq!([services([&[1], &[2]]), services([&[1], &[1, 2]])], [1, 2]);
}

#[test]
fn without_samples_the_kernel_is_one_part() {
    let explanation = explain(&[server(), Server { sampled: false, ..server().with(Epoll, 4000) }]);
    assert_eq!(Vec::from_iter(explanation.runs[0].activities.keys()), [&User, &Other]);
    assert_eq!(explanation.verdicts[0].direction, Direction::Higher);
    assert!(text(&explanation).contains("B has no activities (not recorded)"));
}

#[test]
fn too_little_work_gets_no_verdict() {
    let brief = explain(&[server(), Server { per_second: 500, ..server() }]);
    assert!(brief.verdicts.is_empty() && text(&brief).contains("too few samples"));
    let computing = explain(&[server(), Server { per_second: 1, ..server() }.with(User, SECOND)]);
    assert_eq!((&*computing.unit, computing.verdicts.len()), ("second", 0));
    assert!(text(&computing).starts_with("No verdict: B did only 20 operations"));
}

#[test]
fn one_run_gets_the_most_that_another_model_could_save() {
    let text = text(&explain(&[server().with(Epoll, 2000)]));
    assert!(text.contains("could save at most 30%"), "{text}");
}

#[test]
fn an_answer_fits_in_40_lines_however_many_runs_and_activities() {
    let varied = |n: u64| {
        let server = Server { seconds: from(n * 100, &[0; 20]), per_second: n * 9000, ..server() };
        Activity::ALL.iter().fold(server, |server, &activity| server.with(activity, n * 200))
    };
    for runs in 1..=8 {
        let text = text(&explain(&Vec::from_iter((1..=runs).map(varied))));
        assert!(text.lines().count() <= 40, "{text}");
    }
}

#[test]
fn an_answer_with_no_room_for_its_tables_still_says_why() {
    let mut explanation =
        explain(&[server(), server().with(Epoll, 4000), server().with(Lock, 6000)]);
    explanation.notes = Vec::from_iter((0..18).map(|at| format!("Caveat {at}.")));
    let text = text(&explanation);
    assert!(
        text.contains("Why B: +4.00 µs epoll") && text.contains("Why C: +6.00 µs lock"),
        "{text}"
    );
}

#[test]
fn what_weakens_an_answer_is_never_cut() {
    let mut explanation = explain(&vec![Server { more: |it| rearming(it, 2000), ..server() }; 8]);
    for count in [18, 50] {
        explanation.notes = Vec::from_iter((0..count).map(|at| format!("Caveat {at}.")));
        let text = text(&explanation);
        assert!(explanation.notes.iter().all(|note| text.contains(note)), "{text}");
        assert!(text.contains("no I/O model can gain more"), "{text}");
        assert!(count > 18 || text.lines().count() <= 40, "{text}");
    }
}

#[test]
fn a_result_that_beats_the_bound_keeps_the_bound_and_says_so() {
    let text = text(&explain(&[server().with(Copy, 8000), server()]));
    assert!(text.contains("B saves more than the 6.2% that a change of I/O model"), "{text}");
}

fn calls(process: &mut Process, name: &str, row: Syscalls) {
    process.syscalls.add(Syscalls { name: name.into(), count: 50_000, ..row });
}

fn rearming(process: &mut Process, nanos: u64) {
    calls(
        process,
        "epoll_ctl",
        Syscalls { cpu_seconds: Nanos(nanos * 50_000), avoidable: 50_000, ..Default::default() },
    );
}

#[test]
fn a_step_gains_what_the_removed_work_costs() {
    let advice = |more| explain(&[Server { more, ..server() }.with(Epoll, 2000)]).advice;
    let (cheap, dear) = (advice(|it| rearming(it, 1000)), advice(|it| rearming(it, 2000)));
    assert_eq!((cheap[0].id, cheap.len()), ("fewer-epoll-ctl", 1));
    assert!((cheap[0].low..cheap[0].high).contains(&0.75e-6) && cheap[0].high < 1.5e-6);
    assert!((dear[0].low..dear[0].high).contains(&1.75e-6) && dear[0].low > 0.75e-6);
}

#[test]
fn steps_are_ranked_and_small_ones_are_left_out() {
    let more = |process: &mut Process| {
        rearming(process, 2000);
        calls(process, "recvfrom", Syscalls::default());
        let failed = Syscalls {
            errors: 50_000,
            would_block: 50_000,
            avoidable: 50_000,
            ..Default::default()
        };
        calls(process, "epoll_wait", Syscalls::default());
        calls(process, "recvfrom", failed);
    };
    let explanation = explain(&[Server { more, ..server() }.with(Epoll, 2000).with(NetRecv, 1000)]);
    let ids = Vec::from_iter(explanation.advice.iter().map(|advice| advice.id));
    assert_eq!(ids, ["fewer-epoll-ctl", "fewer-empty-reads"]);
    assert!(text(&explanation).contains("Next: Call epoll_ctl only when"));
    let tuned = explain(&[Server { more: |it| rearming(it, 300), ..server() }]);
    assert!(tuned.advice.is_empty() && text(&tuned).contains("would gain 2%"));
}

#[test]
fn without_samples_there_is_no_advice_and_no_claim_that_nothing_would_gain() {
    let old = Server { sampled: false, more: |it| rearming(it, 2000), ..server() };
    let explanation = explain(&[old]);
    assert!(explanation.advice.is_empty() && !text(&explanation).contains("would gain"));
}

fn waiting(process: &mut Process, stage: Stage, nanos: u64, margin: u64) {
    let mut row =
        Delays { stage, count: 100, margin_seconds: Nanos(100 * margin), ..Default::default() };
    row.time.record(Nanos(nanos), 100);
    process.delays.add(row);
}

#[test]
fn a_longer_wait_explains_latency_unless_its_bracket_could() {
    let against_quick = |more| {
        let quick = Server { more: |it| waiting(it, Stage::Reap, 20_000, 0), ..server() };
        explain(&[quick, Server { more, ..server() }])
    };
    let slow = against_quick(|it| waiting(it, Stage::Reap, 5_000_000, 1000));
    assert_eq!((slow.waits.len(), slow.waits[0].stage), (1, Stage::Reap));
    assert!(text(&slow).contains("Latency differs though CPU does not"));
    assert!(against_quick(|it| waiting(it, Stage::Reap, 2_000_000, 2_000_000)).waits.is_empty());
    assert!(against_quick(|it| waiting(it, Stage::Reap, 50_000, 0)).waits.is_empty());
}

#[test]
fn a_wait_that_is_not_timed_is_not_taken_for_none() {
    let told = |first, more| {
        explain(&[Server { more: first, ..server() }, Server { more, ..server() }]).waits.len()
    };
    let reaps: fn(&mut Process) = |it| waiting(it, Stage::Reap, 5_000_000, 0);
    assert_eq!(told(|_| {}, reaps), 1);
    assert_eq!(
        told(|it| it.waits.add(Waits { call: Call::Aio, calls: 1, ..Default::default() }), reaps),
        0
    );
    assert_eq!(told(|_| {}, |it| waiting(it, Stage::Socket, 5_000_000, 0)), 0);
}
