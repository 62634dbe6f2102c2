//! What to do about a cause. Whoever follows it to the letter must be left with a correct program
//! that is no slower, so a change that suits only some programs needs evidence in the cause.

use crate::findings::cause::Cause::{self, *};
use crate::findings::cause::{Faulting, InlineWork, Spinning};
use crate::findings::severity::of_error;
use crate::findings::subject::Period;
use crate::findings::thresholds::*;
use crate::measures::share;
use crate::snapshot::{HazardKind, Path, PuntReason, Severity};

pub fn advice(cause: &Cause, period: Period) -> &'static str {
    match cause {
        WorkerPunts { op, reason, target, needs_no_worker, .. } => {
            for_punts(op, *reason, target, *needs_no_worker)
        }
        WorkerStorm { only_files: true, .. } => {
            "The kernel starts a worker whenever the others block, and keeps it for 5 s. Cap the \
             pool with io_uring_register_iowq_max_workers, at the I/Os that the disk takes at once."
        }
        WorkerStorm { .. } => {
            "The kernel starts a worker whenever the others block, and keeps it for 5 s. These \
             requests wait for a peer, so poll for readiness first, and submit them when it comes."
        }
        HiddenCpu { .. } => {
            "Count these threads when you compare: use requests per CPU-second of the whole \
             process, and give the other side as many CPUs."
        }
        SqpollSpin { app_is_starved: true, .. } => {
            "The application waits for a CPU while its poller spins. Give each a CPU of its own, or \
             drop SQPOLL and submit with io_uring_submit."
        }
        SqpollSpin { .. } => {
            "At this rate the syscalls that SQPOLL saves cost less than the poller. Shorten \
             sq_thread_idle, or drop SQPOLL and submit with io_uring_submit."
        }
        SqpollWakeups { .. } => {
            "Each wakeup costs a syscall and a context switch, more than submitting directly. Raise \
             sq_thread_idle above the gaps between requests, or drop SQPOLL and submit with \
             io_uring_submit."
        }
        IopollNotPolling { .. } => {
            "Polling needs O_DIRECT and a device with poll queues: check that \
             /sys/block/DEVICE/queue/io_poll is 1 (for NVMe, load the driver with poll_queues=N). \
             Split I/O and extending writes use interrupts even then. Otherwise drop \
             IORING_SETUP_IOPOLL."
        }
        NoBatching { large: true, .. } => {
            "The requests are large, so the calls are a small part of their cost."
        }
        NoBatching { waits_for_storage: true, .. } => {
            "The calls cost CPU time, but they keep the disk busy. Hold no request back to fill a \
             batch. Reap every completion that is ready before waiting again."
        }
        NoBatching { split: true, .. } => {
            "Where a wait follows a submit, do both in one call (io_uring_submit_and_wait)."
        }
        NoBatching { .. } => {
            "Submit together the requests that are ready and do not depend on each other, and reap \
             every completion before waiting again. With one in flight, no syscall is saved."
        }
        CqOverflow { .. } => {
            "They wait in a slow kernel list until the next io_uring_enter, and multishot requests \
             end. Reap before submitting more, or enlarge the queue with IORING_SETUP_CQSIZE."
        }
        OpErrors { op, errno, .. } => for_error(op, errno),
        StuckRequests { path: Path::Worker, .. } => {
            "A worker is blocked, and writes to the same file queue behind it. \
             /proc/PID/task/TID/stack shows on what."
        }
        StuckRequests { path: Path::Iopoll | Path::Hybrid, .. } => {
            "An IOPOLL request ends only while a thread polls: call io_uring_enter with GETEVENTS."
        }
        StuckRequests { .. } => {
            "Check the device's latency, the kernel log and the cgroup's io.max. With \
             DEFER_TASKRUN, a request also stays open until its thread waits on the ring."
        }
        PileUp { .. } => {
            "A request stays armed until its CQE comes, however often the loop turns, and a wait \
             that times out does not end it. Arm the next one only after that CQE."
        }
        PhantomIowait { .. } if period.kernel_offers("no_iowait") => {
            "The kernel marks even a wait for a peer or a timer, so iowait says nothing of the disk. \
             Pass IORING_ENTER_NO_IOWAIT (liburing: io_uring_set_iowait) to turn that off."
        }
        PhantomIowait { .. } => {
            "The kernel marks even a wait for a peer or a timer, so iowait says nothing of the disk. \
             This kernel lacks IORING_ENTER_NO_IOWAIT, so alert on disk latency instead."
        }
        UringRefused { errno, .. } => for_refusal(errno),
        UringBarred { .. } => {
            "If it is meant to use io_uring, allow the three io_uring calls in its seccomp profile \
             (container runtimes deny them by default), and set kernel.io_uring_disabled to 0."
        }
        RingUnused { replaced: 0, pollers_are_busy: false, .. } => {
            "This load does not exercise io_uring. A runtime may make a ring only to see whether it \
             can. If it should be used, check the option that turns it on, and that it covers this I/O."
        }
        RingUnused { .. } => {
            "This load does not exercise io_uring, and pays for the rings all the same. Make a ring \
             when there is work for it, and test only once whether the kernel has io_uring."
        }
        RingChurn { .. } => {
            "Making and closing a ring costs far more than a request. Keep one ring for each \
             thread, and use it again."
        }
        EpollBusyLoop { hands_off_io: true, .. } => {
            "Other threads do this loop's I/O, and it polls while they have jobs. That time is CPU \
             time, but not work."
        }
        EpollBusyLoop { .. } => {
            "Unless it is meant to spin, look for a timeout of zero. A timer under 1 ms rounds down \
             to that in epoll_wait: use epoll_pwait2 or a timerfd."
        }
        LoopStall { .. } => {
            "Every client of that loop waits meanwhile. Look for a blocking call or a long \
             computation in a handler; `uringtop stacks` shows where threads block."
        }
        LoopSaturated(busy) if busy.queued_share >= QUEUED_SHARE => {
            "It gets less CPU than it asks for, and that limits its throughput. Give it a CPU of its own."
        }
        LoopSaturated(_) => {
            "More load will wait for this thread, however idle the other CPUs are. Spread the \
             connections over more loops; `uringtop explain` shows what the time goes to."
        }
        ThreadSpin(_) => {
            "Spinning hides how loaded the server is, and swells the cost per operation. Their reads \
             and writes are in their system time. Compare with fewer of these threads."
        }
        FaultBound { cause: Faulting::Major, .. } => {
            "Mapped files or swap are read a fault at a time, and the thread stops for each. Add \
             memory, or ask beforehand for the pages that will be needed (MADV_WILLNEED)."
        }
        FaultBound { cause: Faulting::Churn, .. } => {
            "Reuse buffers instead of mapping and freeing them, or have the allocator keep memory \
             for longer."
        }
        FaultBound { .. } => {
            "Memory is touched for the first time: the process is new or growing, or has forked. \
             Measure once it has warmed up. If it lasts, look for a leak or a fork for each request."
        }
        CpuContention { shared_cpu: Some(_), .. } => {
            "The poller spins while the thread that feeds it waits. Give it a CPU of its own \
             (IORING_SETUP_SQ_AFF and sq_thread_cpu), or drop SQPOLL and submit with io_uring_submit."
        }
        CpuContention { is_queueing: true, .. } => {
            "Latency and throughput measured now include that wait. Move the load generator or other \
             work to other CPUs, or raise the cgroup's cpu.max."
        }
        CpuContention { .. } => {
            "Each move leaves a warm cache behind. Compare with a run in which each busy thread has \
             a CPU of its own."
        }
        LoopSpin { cause, .. } => for_spinning(cause),
        SlowSubmit { call: "io_submit", .. } => {
            "Linux AIO does buffered I/O inside the call, and blocks even O_DIRECT on locks, appends \
             and a full queue. Submit less at once, or submit from another thread."
        }
        // On workers, writes could pass one another.
        SlowSubmit { largest: Some(InlineWork { op, .. }), .. } if op.starts_with("read") => {
            "What the page cache can serve is copied during the call. Submit smaller or fewer reads \
             at once, or send the large ones to a worker with IOSQE_ASYNC."
        }
        SlowSubmit { .. } => {
            "Submit smaller or fewer requests at once. If the thread slept, `uringtop stacks` shows \
             on what."
        }
        SubmitFaults { .. } => {
            "The buffers are new, or were given back to the kernel. Keep them and use them again."
        }
        ZerocopyWait { .. } => {
            "A notification comes only when the peer has acknowledged the data. Send from several \
             buffers, reusing each after its own notification, or use plain sends."
        }
        NagleDelay { .. } => {
            "Set TCP_NODELAY on the socket, or send each reply in one piece (writev or sendmsg)."
        }
        SqesUnsubmitted { has_poller: true, .. } => {
            "Call io_uring_submit after preparing them. Without liburing, move the SQ's tail, then \
             wake the poller with IORING_ENTER_SQ_WAKEUP whenever it has set IORING_SQ_NEED_WAKEUP."
        }
        SqesUnsubmitted { .. } => {
            "Waiting for a CQE does not submit. Call io_uring_submit before the loop blocks, or wait \
             with io_uring_submit_and_wait, and submit again when a call takes fewer SQEs than it \
             was given."
        }
        CompletionsDeferred(_) => {
            "Such a ring posts CQEs only when its thread asks for events. Call io_uring_get_events \
             or io_uring_submit_and_wait, or set IORING_SETUP_TASKRUN_FLAG so that a peek enters the \
             kernel when it must."
        }
        CqesUnreaped(_) => {
            "Unless they are reads made ahead on purpose, handle every CQE at each wakeup and then \
             mark it seen (io_uring_cqe_seen). One wakeup may stand for many, and CQEs that \
             overflowed come only after io_uring_get_events."
        }
        SocketUnread { .. } => {
            "Unless the reader holds its peer back on purpose, read until nothing is left: to EAGAIN \
             under EPOLLET, and on a ring arm a receive again after each one that lacks \
             IORING_CQE_F_MORE."
        }
        Socket(trouble) => super::sockets::advice(trouble),
        ClosedSocket { .. } => {
            "close does not cancel a request, which keeps its file open. Let the socket's sends \
             finish, cancel its other requests (io_uring_prep_cancel_fd), and then close."
        }
        BufferHazard { kind: HazardKind::Overlap, .. } => {
            "Either may overwrite the other's data. Give each request a buffer of its own until its \
             last CQE."
        }
        BufferHazard { kind: HazardKind::Unregistered, .. } => {
            "The request still uses the old pages. Await its last CQE before unregistering or \
             replacing the buffer."
        }
        BufferHazard { .. } => {
            "It will fail, or use whatever is mapped there next. Cancel it and await its last CQE \
             before freeing the buffer."
        }
        CpuThrottled { sqpoll_seconds, cpu_seconds, .. }
            if share(sqpoll_seconds.0, cpu_seconds.0) >= QUOTA_SPIN_SHARE =>
        {
            "iou-sqp takes much of this service's CPU time, and SQPOLL's spinning counts against the \
             quota. Shorten sq_thread_idle, or add a whole CPU to the limit."
        }
        CpuThrottled { levels_up: 0, .. } => {
            "Every thread of the cgroup then stops until the next period, which shows as tail \
             latency. Raise cpu.max (the container's CPU limit), or run fewer busy threads in it."
        }
        CpuThrottled { .. } => {
            "Everything under that cgroup shares its quota, and stops until the next period. Raise \
             its cpu.max (the pod's or the slice's CPU limit), or move other work out of it."
        }
    }
}

fn for_punts(op: &str, reason: PuntReason, target: &str, needs_no_worker: bool) -> &'static str {
    match (reason, target) {
        (PuntReason::Forced, _) if needs_no_worker => {
            "Without IOSQE_ASYNC the kernel tries inline and then polls, with no thread. \
             `uringtop explain` advises that if the submitting thread has room for their work."
        }
        (PuntReason::Forced, _) => {
            "These requests are large or can block, so IOSQE_ASYNC lets other CPUs work on them \
             while the loop goes on. Count the workers' CPU time when you compare."
        }
        (PuntReason::Drain, _) => {
            "IOSQE_IO_DRAIN orders a request after all before it, and the program may rely on that. \
             It also holds back all after it: give requests that need no order a ring of their own."
        }
        (PuntReason::Always, _) => {
            "The kernel has no non-blocking form of this request, so this is expected."
        }
        (_, "block") => {
            "The device cannot take the I/O without blocking: its queue is full, or the driver (some \
             md and dm targets) lacks NOWAIT support. Compare the queue depth with nr_requests in sysfs."
        }
        (_, "socket" | "pipe" | "char" | "anon" | "none" | "") => {
            "This file cannot try the request without blocking, so a worker keeps the loop free."
        }
        _ if op.starts_with("write") => {
            "This filesystem could not do the writes without blocking. Buffered writes stay inline on \
             XFS and Btrfs; O_DIRECT writes do if they overwrite blocks that were written before. \
             Larger writes need fewer workers."
        }
        _ => {
            "This filesystem could not do it without blocking: it lacks non-blocking support, had \
             metadata to read, or met a full device queue. Compare with another filesystem."
        }
    }
}

fn for_error(op: &str, errno: &str) -> &'static str {
    match (errno, of_error(op, errno)) {
        ("ENOBUFS", _) => "The provided buffers ran out. Give the group more.",
        ("EBADF", _) => {
            "The file was closed first, or IOSQE_FIXED_FILE does not match the descriptor."
        }
        ("EFAULT", _) => "A buffer was freed early, or lies outside the registered one.",
        ("EINVAL" | "EOPNOTSUPP", _) => {
            "Check O_DIRECT alignment, and that this kernel knows the request and its flags."
        }
        (_, Some(Severity::Critical)) => {
            "The storage is failing, full or read-only: see the kernel log and df."
        }
        (_, Some(Severity::Info)) => "Routine when peers hang up or files are looked for.",
        _ => "Check that the application reads each result, or a benchmark counts these as work.",
    }
}

fn for_refusal(errno: &str) -> &'static str {
    match errno {
        "EPERM" | "EACCES" => {
            "Check the seccomp profile (container runtimes deny io_uring by default), the sysctl \
             kernel.io_uring_disabled, and SELinux or AppArmor."
        }
        "ENOSYS" => "A seccomp profile hides io_uring, or the kernel was built without it.",
        "ENOMEM" => "Raise the locked-memory limit (ulimit -l), or ask for a smaller ring.",
        "EMFILE" | "ENFILE" => "Raise the limit on open files (ulimit -n).",
        "EINVAL" => "This kernel lacks a setup flag that was asked for, or the size is invalid.",
        _ => "See io_uring_setup(2) for this error.",
    }
}

fn for_spinning(cause: &Spinning) -> &'static str {
    match cause {
        Spinning::Peek { .. } => {
            "Unless it is meant to spin, block when a peek finds nothing: io_uring_submit_and_wait, \
             with a timeout if there are timers or other sources of work."
        }
        Spinning::Error { errno, .. } if *errno == "EMFILE" || *errno == "ENFILE" => {
            "Out of descriptors, a listener stays ready. Raise the limit (RLIMIT_NOFILE, ulimit -n) \
             or find the leak, and stop watching the listener for a while after such a failure."
        }
        Spinning::Error { call, .. } if *call == "epoll_ctl" => {
            "A descriptor that is closed while a duplicate lives stays in the epoll set. Remove it \
             with EPOLL_CTL_DEL before closing it."
        }
        Spinning::Error { .. } => {
            "Trying again at once cannot help. Handle the error, or back off."
        }
        Spinning::SelfWake => "Look for a task that schedules itself again with nothing to do.",
        Spinning::EmptyRead { .. } => {
            "A stream at its end is always readable: stop watching it for input when a read returns \
             0. If it reads a timer or an eventfd, find what keeps firing."
        }
        Spinning::Timeout => {
            "Look for a deadline in the past, or a timeout of zero, that is armed again."
        }
        Spinning::ZeroTimeout => {
            "Unless it is meant to spin, block while idle: wait for at least one completion, with a \
             timeout above zero."
        }
        Spinning::Ready => {
            "Look for a descriptor that is always ready: a hang-up that nobody handles, or EPOLLOUT \
             while there is nothing to write. With poll or select, look for a timeout of zero too."
        }
    }
}
