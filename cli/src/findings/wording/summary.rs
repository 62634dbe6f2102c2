//! What was found, in a sentence or two.

use crate::findings::cause::Cause::{self, *};
use crate::findings::cause::{Faulting, InlineWork, Spinning, Untaken};
use crate::findings::subject::Period;
use crate::findings::thresholds::*;
use crate::format::{bytes, counted, duration, exact, percent, rate, short};
use crate::measures::share;
use crate::measures::slow::phrase;
use crate::snapshot::{HazardKind, Model, Nanos, Path, PuntReason, Punts, Text};

pub fn summary(cause: &Cause, period: Period) -> String {
    let detail = match cause {
        WorkerPunts { file: Some(file), .. } => format!(
            " Of the punts on files, {} are {}, because {}.",
            percent(file.share),
            file.what(),
            file.why()
        ),
        SlowSubmit { file: Some(file), .. } => format!(" The time goes to {}.", file.what()),
        LoopStall { file: Some(file), .. } => {
            let slept = duration(file.seconds);
            format!(" Its thread slept for {slept} in {}, because {}.", file.what(), file.why())
        }
        OpErrors { shortage: Some(shortage), .. } => format!(" {}", shortage.in_words()),
        _ => String::new(),
    };
    opening(cause, period) + &detail
}

#[rustfmt::skip]
fn opening(cause: &Cause, period: Period) -> String {
    let pace = |count: &u64| format!("{}/s", rate(period.per_second(*count)));
    let load = |time: &Nanos| percent(period.load(*time));
    let part = |part: &u64, whole: &u64| percent(share(*part, *whole).min(1.0));
    match cause {
        WorkerPunts { punts, requests, worker_seconds, commonest, drained_by, .. } => format!(
            "{} of requests ({}) go to iou-wrk: {}. Workers use {} of a CPU, {} for each of these.",
            part(punts, requests), pace(punts),
            Vec::from_iter(commonest.iter().map(|row| punted(row, drained_by))).join("; "),
            load(worker_seconds), duration(Nanos(worker_seconds.0 / punts))
        ),
        WorkerStorm { peak_workers, mean_busy_workers, .. } => format!(
            "Up to {peak_workers} iou-wrk threads exist, but on average {} are busy.",
            short(*mean_busy_workers)
        ),
        HiddenCpu { app_seconds, worker_seconds, sqpoll_seconds, hidden_share } => format!(
            "{} of the CPU time is in io_uring's threads (iou-wrk {}, iou-sqp {}, app {} of a CPU).",
            percent(*hidden_share), load(worker_seconds), load(sqpoll_seconds), load(app_seconds)
        ),
        SqpollSpin { sqpoll_seconds, operations: 0, .. } => {
            format!("iou-sqp uses {} of a CPU and carries no requests.", load(sqpoll_seconds))
        }
        SqpollSpin { sqpoll_seconds, operations, seconds_per_operation, .. } => format!(
            "iou-sqp uses {} of a CPU for few requests ({}): {} each.",
            load(sqpoll_seconds), pace(operations), duration(*seconds_per_operation)
        ),
        SqpollWakeups { wakeups, wakeups_per_operation, .. } => format!(
            "iou-sqp keeps falling asleep: the application wakes it {} ({} per request).",
            pace(wakeups), short(*wakeups_per_operation)
        ),
        IopollNotPolling { refused: 0, by_interrupt, requests, .. } => format!(
            "{} of an IOPOLL ring's requests end by interrupt, while the thread spins for them.",
            part(by_interrupt, requests)
        ),
        IopollNotPolling { refused, .. } => format!(
            "{} requests on an IOPOLL ring failed with EOPNOTSUPP: the file cannot be polled.",
            exact(*refused)
        ),
        NoBatching { call, enters_per_operation, operations, split, .. } => format!(
            "{} {} calls per request at {}{}.",
            short(*enters_per_operation),
            if *call == "aio" { "io_submit and io_getevents" } else { call },
            pace(operations),
            if *split { "; submitting and waiting are separate calls" } else { "" }
        ),
        CqOverflow { overflows, completions, ring, cq_entries } => format!(
            "{} ({}) found the completion queue full; ring {ring} holds {cq_entries}.",
            counted(*overflows, "CQE", "CQEs"), part(overflows, completions)
        ),
        OpErrors { op, errno, errors, requests, multishot, .. } => format!(
            "{} of {op} requests ({}) failed with {errno}.{}",
            part(errors, requests), exact(*errors),
            if *multishot {
                " The multishot keeps dying: each failure ends it until it is armed again."
            } else {
                ""
            }
        ),
        StuckRequests { op, path, oldest_seconds, .. } => {
            let place = match path {
                Path::Worker => "in iou-wrk",
                Path::Iopoll | Path::Hybrid => "waiting to be polled",
                _ => "waiting for the disk",
            };
            format!("A request ({op}) has been {place} for {}.", duration(*oldest_seconds))
        }
        PileUp { op, in_flight, cq_entries } => format!(
            "{} {op} requests have piled up in kernel memory, many of them waiting on one file. \
             The largest completion queue holds {cq_entries}.",
            exact(*in_flight)
        ),
        PhantomIowait { iowait_seconds, disk_seconds, .. } => format!(
            "Ring waits are marked as iowait for {} in {}, and the rings' disk requests explain {} \
             of that.",
            duration(*iowait_seconds), duration(period.seconds),
            part(&disk_seconds.0, &iowait_seconds.0)
        ),
        UringRefused { errno, model, .. } => {
            let outcome = match model {
                Model::Epoll => "fell back to epoll",
                Model::Aio => "fell back to Linux AIO",
                _ => "has no ring",
            };
            format!("io_uring_setup failed with {errno}, and the process {outcome}.")
        }
        UringBarred { barred_by, .. } => format!(
            "The process has code for io_uring and no ring, and {} bars io_uring_setup. If it tried \
             while that call was not traced, it was refused.",
            if barred_by.as_str() == "sysctl" { "kernel.io_uring_disabled" } else { "its seccomp filter" }
        ),
        RingUnused { rings, io_syscalls, sqpoll_seconds, pollers_are_busy, .. } => {
            let meanwhile = if *pollers_are_busy {
                format!(", while iou-sqp uses {} of a CPU", load(sqpoll_seconds))
            } else if period.frequent(*io_syscalls, BYPASSING_SYSCALLS) {
                format!(", while I/O goes through syscalls at {}", pace(io_syscalls))
            } else {
                String::new()
            };
            format!("{} carried nothing{meanwhile}.", counted(*rings, "ring has", "rings have"))
        }
        RingChurn { rings, replaced, requests } => format!(
            "Rings are made and closed at {}, and carry {} requests each.",
            pace(replaced), short(share(*requests, *rings))
        ),
        EpollBusyLoop { empty, empty_share, .. } => format!(
            "{} of epoll waits return at once with nothing, {}.", percent(*empty_share), pace(empty)
        ),
        LoopStall { call, longest_seconds, stalls, cause, place, least, .. } => {
            let doing = cause.map(|it| format!(" Its thread was {}.", phrase(it, place.as_deref())));
            format!(
                "An event loop went {} between two {call} calls ({} over {}).{}",
                duration(*longest_seconds), counted(*stalls, "gap", "gaps"), duration(*least),
                doing.unwrap_or_default()
            )
        }
        LoopSaturated(busy) => format!(
            "An event loop's thread ({}) is hardly ever idle: on a CPU {} of the time, and queued {}.",
            busy.pool, percent(period.load(busy.busiest_seconds).min(1.0)), percent(busy.queued_share)
        ),
        ThreadSpin(busy) => format!(
            "{} threads do the event loop's I/O and hardly ever sleep, as if they spin for jobs: \
             they use {} of a CPU, {} of it in user mode.",
            busy.pool, load(&busy.cpu_seconds), part(&busy.user_seconds.0, &busy.cpu_seconds.0)
        ),
        FaultBound { cause: Faulting::Major, major, fault_wait_seconds, .. } => format!(
            "Threads wait in page faults for {} of the time ({} major).",
            load(fault_wait_seconds), pace(major)
        ),
        FaultBound { minor, cpu_seconds, .. } => format!(
            "Page faults come at {}, one in every {} of CPU time.",
            pace(minor), duration(Nanos(cpu_seconds.0 / minor))
        ),
        CpuContention { is_queueing: false, migrations, .. } => format!(
            "Threads move between CPUs {} times a second.", rate(period.per_second(*migrations))
        ),
        CpuContention { cpu_seconds, runqueue_seconds, shared_cpu, .. } => format!(
            "{}: threads spend {} of their runnable time queued.",
            shared_cpu.map_or("CPUs are scarce".into(), |cpu| {
                format!("iou-sqp shares CPU {cpu} with the application")
            }),
            part(&runqueue_seconds.0, &(*cpu_seconds + *runqueue_seconds).0)
        ),
        LoopSpin { pool, busiest_seconds, turns, operations, cause, .. } => format!(
            "An event loop ({pool}) spins at {} of a CPU{}, and moves {}: {}.",
            percent(period.load(*busiest_seconds).min(1.0)),
            match cause {
                Spinning::Peek { .. } => String::new(),
                _ => format!(", {} turns", pace(turns)),
            },
            match operations {
                0 => "no data".into(),
                _ => format!("next to no data ({} operations)", exact(*operations)),
            },
            spinning(cause)
        ),
        SlowSubmit { call, slow_calls, longest_seconds, largest, .. } => format!(
            "Work is done inline, inside the submitting call: {call} kept its thread for up to {} \
             ({} over {}), and the loop saw no events meanwhile.{}",
            duration(*longest_seconds), counted(*slow_calls, "call", "calls"), duration(SLOW_SUBMIT),
            largest.as_ref().map_or(String::new(), |InlineWork { op, inline_bytes, inline_requests }| {
                let each = bytes(share(*inline_bytes, *inline_requests));
                format!(" Most inline bytes are those of {op}, {each} each.")
            })
        ),
        SubmitFaults { call, fault_seconds, call_seconds, faults_per_request, .. } => format!(
            "Page faults inside the submitting call take {} of {call}'s CPU time: about {} for each \
             request.",
            part(&fault_seconds.0, &call_seconds.0), short(*faults_per_request)
        ),
        ZerocopyWait { op, sends, bytes: sent, notification_seconds, awaited } => format!(
            "The loop waits for each zero-copy notification before the next {op}: {} sends of {} \
             took {} each, {} of the time.",
            pace(sends), bytes(share(*sent, *sends)), duration(*notification_seconds),
            percent(awaited.min(1.0))
        ),
        NagleDelay { sends, held_seconds } => format!(
            "Nagle's algorithm held {} small sends for about {} each, until the peer's delayed ACK.",
            exact(*sends), duration(*held_seconds)
        ),
        SqesUnsubmitted { untaken, .. } => waited("SQEs were prepared and not submitted", untaken),
        CompletionsDeferred(untaken) => waited(
            "The loop only peeks, or is busy elsewhere, so DEFER_TASKRUN held its completions back",
            untaken,
        ),
        CqesUnreaped(untaken) => waited("CQEs were posted and not reaped", untaken),
        SocketUnread { untaken, .. } => waited("Data lay unread in a TCP socket", untaken),
        Socket(trouble) => super::sockets::summary(trouble),
        ClosedSocket { requests, held_seconds } => format!(
            "{} a socket that was closed {} ago or more, so the peer sees no end and the port stays \
             in use.",
            counted(*requests, "request still holds", "requests each still hold"),
            duration(*held_seconds)
        ),
        BufferHazard { kind, op, user_data, other_op, other_user_data, alike, .. } => {
            let what = match (kind, other_op, other_user_data) {
                (_, Some(op), Some(data)) => {
                    format!("writes the same memory as a {op} in flight (user_data {data})")
                }
                (HazardKind::Unregistered, ..) => {
                    "was in flight when its registered buffer was dropped".into()
                }
                _ => "was in flight when its buffer was unmapped".into(),
            };
            let again = (*alike > 1).then(|| format!(" That happened {} times.", exact(*alike)));
            format!("A {op} (user_data {user_data}) {what}.{}", again.unwrap_or_default())
        }
        CpuThrottled { quota, levels_up, throttled_periods, periods, throttled_seconds, .. } => format!(
            "{} used up its quota of {quota} CPUs in {} of its periods, and was held back for {}.",
            match levels_up {
                0 => "The cgroup".into(),
                1 => "The parent cgroup".into(),
                _ => format!("A parent cgroup, {levels_up} levels up,"),
            },
            part(throttled_periods, periods), duration(*throttled_seconds)
        ),
    }
}

fn punted(row: &Punts, drained_by: &Option<Text>) -> String {
    let why = match (row.reason, drained_by) {
        (PuntReason::Drain, Some(op)) if *op == row.op => "which has IOSQE_IO_DRAIN",
        (PuntReason::Drain, Some(op)) => &format!("held back by IOSQE_IO_DRAIN on {op}"),
        (PuntReason::Drain, None) => "held back by IOSQE_IO_DRAIN",
        (PuntReason::Forced, _) => "forced by IOSQE_ASYNC",
        (PuntReason::Always, _) => "always async",
        (PuntReason::WouldBlock, _) => "would block",
        (PuntReason::Other, _) => "for a reason that this release does not know",
    };
    match row.target.as_str() {
        "" | "none" => format!("{}, {why}", row.op),
        target => format!("{} on {target}, {why}", row.op),
    }
}

fn spinning(cause: &Spinning) -> String {
    match cause {
        Spinning::Peek { .. } => "it peeks at an empty completion queue and never blocks".into(),
        Spinning::Error { call, errno, .. } => format!("{call} keeps failing with {errno}"),
        Spinning::SelfWake => "it keeps being woken through an eventfd".into(),
        Spinning::EmptyRead { call, .. } => format!("{call} keeps returning no data"),
        Spinning::Timeout => "its timeouts expire at once".into(),
        Spinning::ZeroTimeout => "its waits return at once with nothing".into(),
        Spinning::Ready => "its waits return at once, and nothing is done about it".into(),
    }
}

fn waited(what: &str, &Untaken { waiting, late, waited_seconds }: &Untaken) -> String {
    let (longest, waits) = (duration(waited_seconds), counted(late, "wait", "waits"));
    match waiting {
        0 => format!("{what} for up to {longest} ({waits} over {}).", duration(LATE)),
        _ => format!("{what} for {longest} or more."),
    }
}
