//! Runs that took turns, on seeded noise.

use super::*;

/// SplitMix64.
struct Noise(u64);

impl Noise {
    fn uniform(&mut self) -> f64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mix = |bits: u64, (shift, by): (u32, u64)| (bits ^ bits >> shift).wrapping_mul(by);
        let steps = [(30, 0xbf58_476d_1ce4_e5b9), (27, 0x94d0_49bb_1331_11eb), (31, 1)];
        steps.into_iter().fold(self.0, mix) as f64 / u64::MAX as f64
    }

    /// A factor around 1, whose logarithm is about normal.
    fn factor(&mut self, deviation: f64) -> f64 {
        let sum: f64 = (0..3).map(|_| 2.0 * self.uniform() - 1.0).sum();
        (deviation * sum).exp()
    }
}

fn two_runs() -> Rounds {
    Rounds { runs: vec!["A".into(), "B".into()], unit: Some("request".into()), ..Rounds::default() }
}

/// A round of 10,000 requests each, at these costs in microseconds.
fn play(rounds: &mut Rounds, costs: [f64; 2]) {
    let round = rounds.turns.len() as u32;
    rounds.turns.extend(["A", "B"].into_iter().zip(costs).map(|(run, cost)| {
        let (work, seconds) = (Some(10_000.0), Some(cost / 100.0));
        Turn { run: run.into(), round, work, seconds, cpu_seconds: seconds, ..Turn::default() }
    }));
}

/// As the runner would: on a host that drifts by 30% from round to round, until there is enough.
fn race(seed: u64, dearer: f64, limits: &[Limit]) -> Rounds {
    let (mut noise, mut rounds) = (Noise(seed), two_runs());
    while rounds.turns.len() < 160 && !rounds.is_enough(0.02, limits) {
        let host = 8.0 * noise.factor(0.3);
        play(&mut rounds, [1.0, 1.0 + dearer].map(|cost| cost * host * noise.factor(0.025)));
    }
    rounds
}

fn steady(costs: impl Fn(u32) -> [f64; 2], count: u32) -> Rounds {
    let mut rounds = two_runs();
    (0..count).for_each(|round| play(&mut rounds, costs(round)));
    rounds
}

#[test]
fn stopping_when_precise_keeps_the_intervals_honest() {
    let changes =
        |dearer| (0..400).map(move |seed| race(seed, dearer, &[]).change(1, Figure::Cpu).unwrap());
    assert!(changes(0.0).filter(|it| it.excludes_zero()).count() <= 20);
    let planted = Vec::from_iter(changes(0.05));
    assert!(planted.iter().filter(|it| it.low > 0.0).count() >= 380);
    assert!(planted.iter().filter(|it| (it.low..it.high).contains(&0.05)).count() >= 380);
    assert!(planted.iter().all(|it| it.margin() < 0.025));
}

#[test]
fn noise_neither_trips_nor_passes_a_gate_however_often_it_is_asked() {
    let decided = |dearer, limit: &str, decision| {
        let limits = [limit.parse().unwrap()];
        let gates = (0..60).map(|seed| race(seed, dearer, &limits).gate(&limits));
        gates.filter(|gate| gate.decision == decision).count()
    };
    assert!(decided(0.05, "cpu=5", Decision::Undecided) >= 57);
    assert_eq!(decided(0.0, "cpu=5", Decision::RuledOut), 60);
    assert_eq!(decided(0.1, "cpu=5", Decision::Shown), 60);
    assert_eq!(decided(0.12, "throughput=5", Decision::Shown), 60);
    assert_eq!(decided(-0.1, "throughput=5", Decision::RuledOut), 60);
}

#[test]
fn what_was_not_measured_or_must_not_be_compared_passes_no_gate() {
    let mut rounds = steady(|_| [8.0; 2], 20);
    let status = |rounds: &Rounds, limit: &str| {
        rounds.gate(&[limit.parse().unwrap()]).decision.exit_status()
    };
    assert_eq!([status(&rounds, "cpu=5"), status(&rounds, "p99=5")], [0, 4]);
    rounds.no_verdict = Some("they did different work".into());
    assert_eq!(status(&rounds, "cpu=5"), 4);
    let answer = Explanation::of_rounds(&rounds, Vec::new());
    assert!(answer.verdicts.is_empty() && text(&answer).starts_with("No verdict: they did"));
    for bad in ["cpu", "cpu=-1", "cpu=NaN", "memory=5", "=5"] {
        assert!(bad.parse::<Limit>().is_err(), "{bad}");
    }
}

#[test]
fn a_rare_dear_turn_counts_in_full() {
    let collecting = steady(|round| [8.0, if round % 10 == 0 { 40.0 } else { 8.0 }], 100);
    assert!((collecting.change(1, Figure::Cpu).unwrap().change - 0.4).abs() < 1e-9);
}

#[test]
fn a_change_that_wanders_widens_the_interval_and_gets_a_note() {
    let wandering = steady(|round| [8.0, if round < 50 { 8.8 } else { 7.4 }], 100);
    let answer = Explanation::of_rounds(&wandering, Vec::new());
    assert!(answer.verdicts[0].cpu.margin() > 0.06 && answer.notes[0].contains("first half"));
}

#[test]
fn under_two_rounds_there_is_no_verdict() {
    for count in [0, 1] {
        let answer = Explanation::of_rounds(&steady(|_| [8.0, 16.0], count), Vec::new());
        let text = text(&answer);
        assert!(text.starts_with("No verdict: B finished fewer than two rounds"), "{text}");
    }
}

#[test]
fn quiet_turns_give_the_time_and_traced_ones_its_shares() {
    let mut rounds = steady(|_| [4.0, 3.6], 20);
    // The work is in bytes, 10 to an operation, and tracing makes B look the dearer.
    rounds.unit = None;
    let recorded = |run: &str| Turn {
        run: run.into(),
        work: Some(1e7),
        recording: Some("r".into()),
        ..Turn::default()
    };
    rounds.turns.extend(["A", "B"].map(recorded));
    let mut traced = vec![server().run(), server().with(UringSubmit, 2000).run()];
    name_runs(&mut traced, &[], 0);
    let answer = Explanation::of_rounds(&rounds, traced);
    let near = |found: f64, expected: f64| (found / expected - 1.0).abs() < 1e-9;
    let verdict = &answer.verdicts[0];
    assert!(near(verdict.cpu.change, -0.1) && near(verdict.throughput.unwrap().change, 1.0 / 9.0));
    assert!(answer.unit == "operation" && near(answer.runs[0].cost.seconds, 40e-6));
    assert!(near(answer.runs[1].activities[&UringSubmit], 0.2 * 36e-6));
    assert!(near(answer.changes.iter().map(|it| it.difference.seconds).sum(), -4e-6));
    let text = text(&answer);
    assert!(text.starts_with("B does 11.1% more operations a second than A (±1.1%)."), "{text}");
}

/// Two recordings of turns of a second each, in random order, on a host that drifts.
fn alternating(seed: u64, rounds: u64, dearer: u64) -> [Server; 2] {
    let mut noise = Noise(seed);
    let mut both =
        [server(), server().with(Epoll, dearer)].map(|it| Server { seconds: Vec::new(), ..it });
    for round in 0..rounds {
        let (host, first) = (150.0 * noise.factor(0.1), u64::from(noise.uniform() < 0.5));
        for (side, server) in (0..).zip(&mut both) {
            let slowdown = (host * noise.factor(0.01) - 100.0) as u64;
            server.seconds.push((4 * round + 2 * (side ^ first), slowdown));
        }
    }
    both
}

#[test]
fn recordings_that_alternate_are_paired() {
    let answer = explain(&alternating(1, 20, 400));
    let Verdict { timing, rounds, cpu, direction, .. } = &answer.verdicts[0];
    assert_eq!((*timing, *rounds, *direction), (Timing::Paired, Some(20), Direction::Higher));
    assert!(cpu.margin() < 0.03 && (cpu.low..cpu.high).contains(&0.05));
    assert!(!text(&answer).contains("different times"));
    let told = |seed| explain(&alternating(seed, 6, 0)).verdicts[0].direction != Direction::Same;
    assert!((0..100).filter(|&seed| told(seed)).count() <= 5);
    assert_eq!(explain(&alternating(1, 2, 400)).verdicts[0].timing, Timing::Apart);
}

#[test]
fn loads_that_alternate_within_one_recording_are_paired() {
    let loaded = |at: u64| Server { idle: Some(at), ..server().with(Epoll, at * 400) };
    let verdict = &explain(&[loaded(0), loaded(1)]).verdicts[0];
    assert_eq!((verdict.rounds, verdict.direction), (Some(5), Direction::Higher));
}

#[test]
fn narrowed_throughput_is_at_the_share_and_not_at_what_the_ticks_gave() {
    let change = |cpu_seconds: f64| {
        let mut rounds = steady(|_| [8.0, 8.0], 5);
        for turn in &mut rounds.turns {
            let cpu_seconds = Some(if turn.run == "A" { 0.2 } else { cpu_seconds });
            *turn = Turn { seconds: Some(1.0), cpu_seconds, cpu_share: Some(0.2), ..turn.clone() };
        }
        rounds.change(1, Figure::Throughput).unwrap()
    };
    let overdrawn = change(0.25);
    assert!((overdrawn.change + 0.2).abs() < 1e-9 && overdrawn.high > -0.17);
    // This one was held back by something else.
    assert_eq!(change(0.1).change, 0.0);
}
