//! The edges of each rule, on constructed ledgers. tests/test_findings.py raises every
//! finding on a real kernel.

use serde_json::{Value, json};

use super::*;
use crate::snapshot::{Histogram, Nanos, Process, Severity};

/// One second of a process with these tables.
fn second_of(mut tables: Value) -> Snapshot {
    tables["pid"] = json!(7);
    tables.as_object_mut().unwrap().entry("comm").or_insert("server".into());
    let process: Process = serde_json::from_value(tables).unwrap();
    Snapshot { seconds: Nanos::from_seconds(1.0), processes: vec![process], ..Snapshot::default() }
}

fn find(id: &str, snapshot: &Snapshot) -> Option<Finding> {
    evaluate(snapshot).into_iter().find(|finding| finding.id == id)
}

fn severity(id: &str, tables: Value) -> Option<Severity> {
    find(id, &second_of(tables)).map(|finding| finding.severity)
}

fn once(seconds: f64) -> Histogram {
    let mut histogram = Histogram::default();
    histogram.record(Nanos::from_seconds(seconds), 1);
    histogram
}

#[test]
fn an_empty_ledger_and_an_empty_period_raise_nothing() {
    let mut snapshot = second_of(json!({}));
    assert_eq!(evaluate(&snapshot), []);
    snapshot.seconds = Nanos(0);
    assert_eq!(evaluate(&snapshot), []);
}

#[test]
fn a_warning_about_punts_names_the_avoidable_ones_first() {
    let snapshot = second_of(json!({
        "requests": [{"op": "fsync", "count": 900}, {"op": "write", "count": 300}],
        "punts": [
            {"op": "fsync", "reason": "always", "target": "ext4", "count": 900},
            {"op": "write", "reason": "would_block", "target": "ext4", "count": 300},
        ],
    }));
    let finding = find("worker-punts", &snapshot).unwrap();
    assert_eq!((finding.severity, &finding.evidence["op"]), (Severity::Warn, &json!("write")));
    assert!(finding.summary.contains("write on ext4, would block; fsync on ext4, always async"));
}

#[test]
fn many_workers_are_no_storm_while_they_have_work() {
    let pool = |reason| {
        json!({"cpu": [{"role": "worker", "threads": 100}],
               "switches": [{"role": "worker", "reason": reason, "seconds": 100}]})
    };
    assert_eq!(severity("worker-storm", pool("idle")), Some(Severity::Warn));
    assert_eq!(severity("worker-storm", pool("disk")), None);
}

#[test]
fn a_busy_poller_is_noted_and_busy_workers_are_a_warning() {
    let beside_app =
        |role| json!({"cpu": [{"role": "app", "seconds": 1}, {"role": role, "seconds": 1}]});
    assert_eq!(severity("hidden-cpu", beside_app("sqpoll")), Some(Severity::Info));
    assert_eq!(severity("hidden-cpu", beside_app("worker")), Some(Severity::Warn));
}

#[test]
fn a_table_that_was_not_measured_is_not_taken_for_empty() {
    let mut snapshot = second_of(json!({"cpu": [{"role": "sqpoll", "seconds": 1}]}));
    assert!(find("sqpoll-spin", &snapshot).is_some());
    assert_eq!(skipped(&snapshot), []);
    snapshot.unavailable.insert("requests".into(), "left out".into());
    assert_eq!(find("sqpoll-spin", &snapshot), None);
    assert!(skipped(&snapshot).contains(&("sqpoll-spin", "requests")));
}

#[test]
fn interrupts_on_another_ring_are_not_blamed_on_iopoll() {
    let rings = |interrupts| {
        json!({"rings": [{"id": 1, "flags": ["IOPOLL"], "requests": 500}, {"id": 2, "requests": 500}],
               "completions": [{"op": "read", "path": "irq", "count": interrupts}]})
    };
    assert_eq!(severity("iopoll-not-polling", rings(500)), None);
    assert_eq!(severity("iopoll-not-polling", rings(1000)), Some(Severity::Warn));
}

#[test]
fn separate_submits_and_waits_matter_less_as_batches_grow() {
    let split = |requests| {
        json!({"requests": [{"op": "read", "count": requests}],
               "waits": [{"call": "io_uring_enter", "calls": 8000, "submitting": 4000, "waiting": 4000}]})
    };
    let severities = [4000, 16_000, 64_000].map(|count| severity("no-batching", split(count)));
    assert_eq!(severities, [Some(Severity::Warn), Some(Severity::Info), None]);
}

#[test]
fn errors_are_graded_by_what_they_mean() {
    let failed = |op, errno, count| {
        severity("op-errors", json!({"errors": [{"op": op, "errno": errno, "count": count}]}))
    };
    assert_eq!(failed("timeout", "ETIME", 500), None);
    assert_eq!(failed("async_cancel", "ENOENT", 500), None);
    assert_eq!(failed("recv", "ECONNRESET", 500), Some(Severity::Info));
    assert_eq!(failed("recv", "ENOBUFS", 500), Some(Severity::Warn));
    assert_eq!(failed("recv", "ENOBUFS", 2), None);
    assert_eq!(failed("write", "EIO", 1), Some(Severity::Critical));
}

#[test]
fn only_requests_that_should_end_can_be_stuck() {
    let waiting = |path, age| {
        let pending = json!([{"op": "read", "path": path, "count": 1, "oldest_seconds": age}]);
        severity("stuck-requests", json!({"pending": pending}))
    };
    assert_eq!(waiting("irq", 1), None);
    assert_eq!(waiting("irq", 3), Some(Severity::Warn));
    assert_eq!(waiting("irq", 60), Some(Severity::Critical));
    assert_eq!([waiting("fast_poll", 60), waiting("worker", 60)], [None, None]);
}

#[test]
fn advice_offers_only_what_the_kernel_has() {
    let mut snapshot = second_of(json!({
        "switches": [{"role": "app", "reason": "uring_wait", "iowait_seconds": 1}],
    }));
    assert!(find("phantom-iowait", &snapshot).unwrap().advice.contains("This kernel lacks"));
    snapshot.host.features.push("no_iowait".into());
    assert!(find("phantom-iowait", &snapshot).unwrap().advice.contains("Pass IORING_ENTER_NO"));
}

#[test]
fn in_an_older_recording_the_scheduler_or_a_thread_pool_may_explain_a_gap() {
    let gap = |call, queued, parked| {
        let tables = json!({
            "cpu": [{"role": "app", "seconds": 0.5, "runqueue_seconds": queued}],
            "switches": [{"role": "app", "reason": "futex", "count": parked}],
            "waits": [{"call": call, "waiting": 1000, "stalls": once(0.3)}],
        });
        severity("loop-stall", tables)
    };
    assert_eq!(gap("epoll", 0.01, 3), Some(Severity::Warn));
    assert_eq!([gap("epoll", 0.3, 3), gap("epoll", 0.01, 500), gap("aio", 0.01, 3)], [None; 3]);
}

#[test]
fn a_stall_of_a_loop_stands_whatever_the_other_threads_do() {
    let stalled = |comm| {
        let tables = json!({"comm": comm, "service": 7,
            "cpu": [{"role": "app", "seconds": 0.5, "runqueue_seconds": 3}],
            "switches": [{"role": "app", "reason": "futex", "count": 500}],
            "waits": [{"call": "epoll", "waiting": 5, "stalls": once(0.3)}]});
        severity("loop-stall", tables)
    };
    assert_eq!([stalled("java"), stalled("postgres")], [Some(Severity::Warn); 2]);
}

#[test]
fn short_timeouts_in_many_threads_are_no_busy_loop() {
    let empty = |each| json!({"waits": [{"call": "epoll", "waiting": 16_000, "empty": 16_000, "time": once(each)}]});
    assert_eq!(severity("epoll-busy-loop", empty(1e-6)), Some(Severity::Warn));
    assert_eq!(severity("epoll-busy-loop", empty(1e-3)), None);
}

#[test]
fn waiting_for_major_faults_is_a_warning_in_a_server() {
    let faulting = |model| {
        json!({"model": model, "faults": [{"role": "app", "major": 4000}],
               "switches": [{"role": "app", "reason": "page_fault", "count": 4000, "seconds": 0.6}]})
    };
    assert_eq!(severity("fault-bound", faulting("epoll")), Some(Severity::Warn));
    assert_eq!(severity("fault-bound", faulting("other")), Some(Severity::Info));
}

#[test]
fn migrations_alone_are_noted() {
    let moving = |count| json!({"cpu": [{"role": "app", "seconds": 1, "migrations": count}]});
    assert_eq!(severity("cpu-contention", moving(5000)), Some(Severity::Info));
    assert_eq!(severity("cpu-contention", moving(500)), None);
}

#[test]
fn faults_are_a_warning_only_if_memory_is_given_back() {
    let faulting = |releases| {
        json!({"model": "epoll", "cpu": [{"role": "app", "seconds": 0.5}],
               "faults": [{"role": "app", "minor": 90_000}],
               "syscalls": [{"name": "munmap", "count": releases}]})
    };
    assert_eq!(severity("fault-bound", faulting(400)), Some(Severity::Warn));
    assert_eq!(severity("fault-bound", faulting(2)), Some(Severity::Info));
}

#[test]
fn forcing_reads_to_workers_is_a_warning_only_if_they_are_small_and_cached() {
    let forced = |each: u64, block_requests: u64| {
        let tables = json!({"requests": [{"op": "readv", "count": 6000}],
            "completions": [{"op": "readv", "path": "worker", "count": 6000, "bytes": 6000 * each}],
            "disk": [{"how": "irq", "count": block_requests}],
            "punts": [{"op": "readv", "reason": "forced", "target": "xfs", "count": 6000}]});
        let finding = find("worker-punts", &second_of(tables)).unwrap();
        (finding.severity, finding.advice.contains("Without IOSQE_ASYNC"))
    };
    assert_eq!(forced(4096, 0), (Severity::Warn, true));
    assert_eq!([forced(131_072, 0), forced(4096, 6000)], [(Severity::Info, false); 2]);
}

#[test]
fn rings_that_stay_open_are_no_churn() {
    let made = |fd: fn(u32) -> u32, requests: u64| {
        let rings = (1..=142).map(|id| json!({"id": id, "fd": fd(id), "requests": requests}));
        severity("ring-churn", json!({"rings": Vec::from_iter(rings), "requests": [{"op": "nop"}]}))
    };
    assert_eq!([made(|_| 3, 1), made(|id| id, 1)], [Some(Severity::Warn), None]);
    assert_eq!(made(|_| 3, 5000), None);
}

#[test]
fn requests_that_fit_the_queue_are_a_pool_and_no_pile() {
    let waiting = |cq_entries: u64| {
        let tables = json!({"rings": [{"id": 1, "cq_entries": cq_entries, "requests": 4096}],
            "backlog": [{"kind": "piled", "count": 512}],
            "pending": [{"op": "accept", "path": "fast_poll", "count": 4096}]});
        severity("pile-up", tables)
    };
    assert_eq!([waiting(64), waiting(8192)], [Some(Severity::Warn), None]);
}

#[test]
fn a_cap_on_workers_is_advised_only_where_it_cannot_deadlock() {
    let advises_cap = |op, target| {
        let tables = json!({"cpu": [{"role": "worker", "threads": 100}],
            "switches": [{"role": "worker", "reason": "idle", "seconds": 100}],
            "punts": [{"op": op, "reason": "always", "target": target, "count": 100}]});
        find("worker-storm", &second_of(tables)).unwrap().advice.contains("max_workers")
    };
    assert_eq!([advises_cap("fsync", "ext4"), advises_cap("splice", "pipe")], [true, false]);
}

#[test]
fn a_worker_for_each_ring_is_no_storm() {
    let rings = Vec::from_iter((1..=64).map(|id| json!({"id": id, "requests": 5})));
    let tables = json!({"rings": rings, "cpu": [{"role": "worker", "threads": 64}],
                        "switches": [{"role": "worker", "reason": "idle", "seconds": 64}]});
    assert_eq!(severity("worker-storm", tables), None);
}

#[test]
fn a_loop_that_spins_is_not_saturated() {
    let busy = |empty| {
        json!({"pools": [{"name": "loop", "event_loop": true, "seconds": 1, "busiest_seconds": 1}],
               "waits": [{"call": "epoll", "waiting": 1000, "empty": empty}]})
    };
    assert_eq!(severity("loop-saturated", busy(10)), Some(Severity::Info));
    assert_eq!(severity("loop-saturated", busy(990)), None);
}

#[test]
fn a_loop_that_sleeps_between_jobs_in_memory_does_not_spin() {
    let turning = |switches, user| {
        json!({"pools": [{"name": "loop", "seconds": 0.8, "busiest_seconds": 0.8, "syscalls": 60_000,
                          "user_seconds": user, "system_seconds": 0.4, "switches": switches}],
               "waits": [{"call": "epoll", "calls": 30_000, "waiting": 30_000}]})
    };
    assert_eq!(severity("loop-spin", turning(30_000, 0.5)), None);
    assert_eq!(severity("loop-spin", turning(30_000, 0.1)), Some(Severity::Warn));
    assert_eq!(severity("loop-spin", turning(10, 0.5)), Some(Severity::Warn));
}

/// A process of service 1 that makes this many requests in this many calls.
fn submitter(pid: u32, requests: u64, calls: u64) -> Process {
    let tables = json!({"pid": pid, "comm": "server", "service": 1,
        "requests": [{"op": "nop", "count": requests}],
        "waits": [{"call": "io_uring_enter", "calls": calls, "submitting": calls, "waiting": calls}]});
    serde_json::from_value(tables).unwrap()
}

/// The sum of these seconds, with its findings.
fn judged(seconds: impl IntoIterator<Item = Vec<Process>>) -> Snapshot {
    let (mut total, mut judge) = (Snapshot::default(), Judge::default());
    for processes in seconds {
        let interval = Snapshot { processes, ..second_of(json!({})) };
        judge.add(&interval);
        total.merge(&interval);
    }
    Snapshot { findings: judge.findings(&total), ..total }
}

#[test]
fn a_burst_is_found_amid_a_trickle_and_again_in_the_saved_sum() {
    let total = judged([10, 10, 5000, 10, 10].map(|count| vec![submitter(1, count, count)]));
    let [finding] = &total.findings[..] else { panic!("one finding") };
    assert_eq!(finding.evidence["operations"], 5000);
    assert_eq!(finding.evidence["active_seconds"], 1.0);
    assert_eq!(evaluate(&total), total.findings);
    assert_eq!(judged([1500; 9].map(|count| vec![submitter(1, count, count)])).findings, []);
}

#[test]
fn many_small_processes_are_one_finding_that_names_the_largest() {
    let requests = |pid| if pid == 150 { 901 } else { 900 };
    let crowd = (1..=200).map(|pid| submitter(pid, requests(pid), requests(pid)));
    let [finding] = &judged([crowd.collect()]).findings[..] else { panic!("one finding") };
    assert_eq!((finding.pid, finding.service), (150, 1));
    assert_eq!(finding.evidence["operations"], 180_001);
}

#[test]
fn a_healthy_process_does_not_hide_a_sick_one() {
    let total = judged([vec![submitter(1, 900_000, 9000), submitter(2, 3000, 3000)]]);
    let [finding] = &total.findings[..] else { panic!("one finding") };
    assert_eq!((finding.pid, finding.severity), (2, Severity::Warn));
}

#[test]
fn a_brief_process_is_not_diluted_by_a_long_interval() {
    let in_a_minute = |exited| Snapshot {
        seconds: Nanos::from_seconds(60.0),
        processes: vec![Process { exited, ..submitter(1, 5000, 5000) }],
        ..Snapshot::default()
    };
    assert_eq!([true, false].map(|exited| evaluate(&in_a_minute(exited)).len()), [1, 0]);
}

#[test]
fn whether_a_ring_was_used_is_remembered_between_intervals() {
    let reading = second_of(json!({"rings": [], "syscalls": [{"name": "pread64", "count": 2000}]}));
    let after = |first| {
        let mut judge = Judge::default();
        judge.alone(&second_of(first));
        Vec::from_iter(judge.alone(&reading).into_iter().map(|finding| finding.id))
    };
    assert_eq!(after(json!({"rings": [{"id": 1}]})), ["ring-unused"]);
    let used = json!({"rings": [{"id": 1}], "requests": [{"op": "read", "count": 1}]});
    assert!(after(used).is_empty() && after(json!({})).is_empty());
}

#[test]
fn endless_services_do_not_push_out_a_finding() {
    let healthy = |pid| Process { service: pid, exited: true, ..submitter(pid, 90_000, 3000) };
    let crowds = (1..=6).map(|second| (0..1000).map(|n| healthy(second * 1000 + n)).collect());
    let total = judged([vec![submitter(1, 5000, 5000)]].into_iter().chain(crowds));
    assert_eq!(Vec::from_iter(total.findings.iter().map(|finding| finding.pid)), [1]);
}
