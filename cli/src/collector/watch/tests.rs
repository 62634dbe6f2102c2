//! Made-up looks and replies, whose right answer is plain arithmetic.

use super::*;
use crate::collector::sampler::PERIOD;
use crate::collector::skeleton::types::{hold, pose, pose_flag, run_state, stay, watch_limit};
use crate::measures::slow::causes;
use crate::snapshot::Reason;

const MS: u64 = 1_000_000;
const START: u64 = 1000 * MS;
const PID: u32 = 7;
const IN_CALL: u32 = pose_flag::POSE_IS_IN_CALL.0 | pose_flag::POSE_IS_ATTENDED.0;
const KEEPS_WAITING: u32 = pose_flag::POSE_KEEPS_WAITING.0;

fn posed(state: run_state, reason: Reason, flags: u32) -> pose {
    let (state, reason, flags) = (state.0 as u8, reason as u8, flags as u8);
    let syscall = watch_limit::NO_SYSCALL.0 as u16;
    pose { state, reason, flags, syscall, site: 1, ..decode(&[]) }
}

fn running(flags: u32) -> pose {
    posed(run_state::STATE_RUNNING, Reason::Other, flags)
}

fn asleep(reason: Reason, flags: u32) -> pose {
    posed(run_state::STATE_ASLEEP, reason, flags)
}

/// One thread of a loop that has long been running.
struct Scene {
    watcher: Watcher,
    now: u64,
    sleeps: u32,
    mark: u64,
}

impl Scene {
    fn new() -> Self {
        let mut scene = Self { watcher: Watcher::default(), now: START, sleeps: 0, mark: 0 };
        (0..10).for_each(|_| scene.wait(MS));
        scene
    }

    fn look(&mut self, pose: pose, lasts: u64) {
        let Self { now: ns, sleeps, mark, .. } = *self;
        let call = Call::Epoll as u8;
        let blank = look { watch: 1, pid: PID, tid: PID, event_loop: 1, call, ..decode(&[]) };
        self.watcher.note_look(look { ns, sleeps, mark, pose, ..blank });
        self.now += lasts;
    }

    fn sleep(&mut self, pose: pose, ns: u64) {
        self.sleeps += 1;
        self.look(pose, ns);
    }

    fn wait(&mut self, ns: u64) {
        self.mark = 0;
        self.sleep(asleep(Reason::EpollWait, IN_CALL), ns);
    }

    fn run(&mut self, pose: pose, ticks: usize) {
        (0..ticks).for_each(|_| self.look(pose, PERIOD.as_nanos() as u64));
    }

    /// One that ends now, after that many steps in all.
    fn reply(&self, ns: u64, steps: u32) -> sampled_reply {
        let (arrived_ns, answered_ns) = (self.now - ns, self.now);
        let blank = sampled_reply { watch: 1, reader: 1, pid: PID, tid: PID, ..decode(&[]) };
        sampled_reply { arrived_ns, answered_ns, steps, weight: 1, is_running: 1, ..blank }
    }

    fn close(mut self, has_gaps: bool) -> Process {
        self.wait(MS);
        self.watcher.sites.learn(1, "work".into());
        self.watcher.digest(0);
        let mut processes = [Process { pid: PID, ..Process::default() }];
        self.watcher.close(&mut processes, has_gaps);
        processes[0].clone()
    }

    fn stalls(self) -> Vec<String> {
        let process = self.close(true);
        let timed: u64 = process.waits.iter().map(|row| row.stalls.count()).sum();
        assert_eq!(timed, process.stalls.iter().map(|row| row.count).sum::<u64>());
        let rows = process.stalls.iter();
        rows.map(|row| format!("{} {} {}", row.cause, row.place, row.seconds.0 / MS)).collect()
    }

    fn causes(self) -> Vec<String> {
        let found = causes(&self.close(false));
        found.iter().map(|it| format!("{:.0}% {it}", it.share * 100.0)).collect()
    }
}

#[test]
fn a_run_is_a_stall_only_while_work_waits_and_the_loop_takes_none() {
    let stalls = |flags, takes_work: bool| {
        let mut scene = Scene::new();
        for tick in 1..=50 {
            scene.mark = if takes_work { tick } else { 1 };
            scene.run(running(flags), 1);
        }
        scene.stalls()
    };
    assert_eq!(stalls(KEEPS_WAITING, false), ["cpu work 53"]);
    assert!(stalls(KEEPS_WAITING, true).is_empty());
    assert!(stalls(0, false).is_empty());
}

#[test]
fn one_long_sleep_is_a_stall_unless_the_thread_may_have_handed_the_loop_over() {
    let stalls = |reason, flags| {
        let mut scene = Scene::new();
        scene.sleep(asleep(reason, flags), 50 * MS);
        scene.stalls()
    };
    assert_eq!(stalls(Reason::PageFault, 0), ["blocked page fault in work 50"]);
    assert_eq!(stalls(Reason::Futex, KEEPS_WAITING).len(), 1);
    assert!(stalls(Reason::Futex, 0).is_empty());
    assert!(stalls(Reason::Sleep, pose_flag::POSE_IS_ATTENDED.0).is_empty());
    assert!(stalls(Reason::EpollWait, IN_CALL).is_empty());
}

#[test]
fn neither_a_wait_for_a_cpu_nor_a_hypervisor_makes_a_stall() {
    let mut scene = Scene::new();
    scene.look(running(KEEPS_WAITING), 80 * MS);
    scene.look(posed(run_state::STATE_QUEUED, Reason::Other, KEEPS_WAITING), 80 * MS);
    assert!(scene.stalls().is_empty());
}

#[test]
fn the_same_run_is_a_queue_with_many_steps_and_one_piece_of_work_with_few() {
    let causes = |steps_each_tick: u32| {
        let mut scene = Scene::new();
        scene.run(running(0), 1);
        let usual = sampled_reply { weight: 50, ..scene.reply(20_000, 2) };
        scene.watcher.replies.push(sampled_reply { read_ns: usual.arrived_ns, ..usual });
        let began = scene.now;
        (0..10).for_each(|tick| {
            scene.run(pose { steps: 2 + tick * steps_each_tick, ..running(0) }, 1)
        });
        scene.watcher.replies.push(scene.reply(scene.now - began, 4 + 10 * steps_each_tick));
        scene.causes().remove(0)
    };
    assert_eq!(causes(100), "100% behind other requests");
    assert_eq!(causes(0), "100% running work");
}

#[test]
fn a_stay_splits_a_reply_that_no_look_fell_into() {
    let mut scene = Scene::new();
    scene.wait(MS);
    let mut reply = scene.reply(500_000, 9);
    let at = |us: u64| reply.arrived_ns + us * 1000;
    let mut pose = pose { steps: 8, ..asleep(Reason::PageFault, 0) };
    pose.rival[..4].copy_from_slice(b"cron");
    reply.stays[0] =
        stay { left_ns: at(0), queued_ns: at(300), back_ns: at(450), pose, woken_by: [0; 16] };
    scene.watcher.replies.push(reply);
    let expected = [
        "60% blocked in page fault in work",
        "30% waiting for a CPU, behind cron",
        "10% running long pieces of work",
    ];
    assert_eq!(scene.causes(), expected);
}

#[test]
fn a_reply_that_began_before_the_window_is_split_by_the_looks() {
    let mut scene = Scene::new();
    scene.look(posed(run_state::STATE_THROTTLED, Reason::Other, 0), 90 * MS);
    let traced_ns = scene.now;
    scene.run(running(0), 9);
    scene.now = traced_ns + 10 * MS;
    scene.watcher.replies.push(sampled_reply { traced_ns, ..scene.reply(100 * MS, 9) });
    assert_eq!(scene.causes()[0], "90% throttled by the CPU quota of its cgroup");
}

#[test]
fn a_reply_that_waited_for_uringtop_is_not_the_services() {
    let mut scene = Scene::new();
    scene.watcher.own_name = "uringtop".into();
    for (rival, ns) in [(b"uringtop-probes\0", 90 * MS), (b"cron\0\0\0\0\0\0\0\0\0\0\0\0", 9 * MS)]
    {
        scene.look(pose { rival: *rival, ..posed(run_state::STATE_QUEUED, Reason::Other, 0) }, ns);
        scene.watcher.replies.push(sampled_reply { is_running: 0, ..scene.reply(ns, 9) });
    }
    assert_eq!(scene.causes(), ["100% waiting for a CPU, behind cron"]);
}

#[test]
fn time_after_the_write_is_the_networks_whatever_the_thread_does() {
    let mut scene = Scene::new();
    scene.run(running(0), 40);
    let reply = scene.reply(40 * MS, 9);
    let (why, written_ns) = (hold::HOLD_NAGLE.0 as u8, reply.arrived_ns + 2 * MS);
    scene.watcher.replies.push(sampled_reply { hold: why, written_ns, is_running: 0, ..reply });
    assert_eq!(scene.causes()[0], "95% held back by Nagle's algorithm");
}

#[test]
fn a_connection_is_starved_only_if_most_of_its_replies_are_bad() {
    let starved = |segments_between: u32| {
        let mut scene = Scene::new();
        for (socket, turn) in (1..=8).flat_map(|socket| (1..=6).map(move |turn| (socket, turn))) {
            let (ns, weight) = if socket == 1 { (5 * MS, 1) } else { (100_000, 100) };
            let segments = turn * if socket == 1 { segments_between } else { 100 };
            let reply = sampled_reply { socket, segments, weight, ..scene.reply(ns, 9) };
            scene.watcher.replies.push(reply);
        }
        Vec::from_iter(scene.close(false).starved.iter().map(|row| (row.connections, row.among)))
    };
    assert_eq!(starved(1), [(1, 8)]);
    assert!(starved(100).is_empty());
}

#[test]
fn a_run_in_which_the_clock_missed_its_ticks_is_not_the_programs() {
    let mut scene = Scene::new();
    scene.look(running(0), 106 * MS);
    scene.watcher.replies.push(scene.reply(106 * MS, 9));
    assert_eq!(scene.causes()[0], "99% waiting for a CPU, behind the hypervisor");
}
