//! The tables. Each table and column is declared here once, and every output follows.
//! `is` and `but` give its `UnderBudget`.

use serde::{Deserialize, Serialize};

use super::table::{
    Additive, AnyTable, Column, Concurrent, Field, Merge, Row, Schema, Table, UnderBudget, Value,
    ledger,
};
use super::{
    Activity, BacklogKind, Call, DiskCompletion, Feature, FileReason, HazardKind, Histogram,
    Holdup, MemoryKind, Nanos, OutsideKind, Path, PuntReason, Reason, Role, Sleep, SocketKind,
    Stage, Text, Trouble, Waker,
};

ledger! {
    /// CPU use, from the scheduler's own counters.
    cpu: Cpu(role: Role) is Exact {
        /// Time on a CPU.
        seconds: Nanos = Sum,
        /// The part of the CPU time spent in user mode, split by timer ticks.
        user_seconds: Nanos = Sum,
        /// The part of the CPU time spent in the kernel, split by timer ticks.
        system_seconds: Nanos = Sum,
        /// Time runnable but waiting for a CPU.
        runqueue_seconds: Nanos = Sum,
        /// Moves from one CPU to another.
        migrations: u64 = Sum,
        /// The most threads alive at once.
        threads: u64 = Peak,
        /// Threads created.
        threads_started: u64 = Sum,
        /// Child processes created.
        forks: u64 = Sum,
        /// Under a budget, CPU time whose events could not be estimated: no window had seen the process run.
        unseen_seconds: Nanos = Sum,
        /// Under a budget, CPU time in which no hot probe was attached.
        quiet_seconds: Nanos = Sum,
        /// The part of the quiet CPU time whose amount of work the kernel counted.
        metered_seconds: Nanos = Sum,
    }

    /// What the CPU time went to, from samples of kernel stacks.
    activities: Activities(role: Role, activity: Activity) is Exact {
        /// CPU time, shared out by the samples so that each role's adds up to cpu.seconds.
        seconds: Nanos = Sum,
        /// Samples that found a thread at this activity.
        samples: u64 = Sum,
        /// The part of the activity's time spent looking up descriptors.
        lookup_seconds: Nanos = Sum,
        /// The part of the activity's time spent pinning, dirtying and releasing user pages.
        pinning_seconds: Nanos = Sum,
        /// The part of the activity's time spent waking a peer on this host, to read what was sent.
        waking_seconds: Nanos = Sum,
        /// Samples of user code that held the address of a CQ's head or tail, as peeking does.
        peek_samples: u64 = Sum,
        /// Time in softirqs that is not in cpu.seconds, where the kernel times interrupts apart.
        uncharged_seconds: Nanos = Sum,
    }

    /// CPU time by the innermost function of the program's own, and the library function that it had called.
    functions: Functions(name: Text, callee: Text, activity: Activity) is Exact {
        /// CPU time, estimated from the samples.
        seconds: Nanos = Sum,
        /// Samples whose stack was unwound to this function.
        samples: u64 = Sum,
    }

    /// Threads whose names differ only in digits, added up.
    pools: Pools(name: Text) is Exact {
        /// The most threads alive at once in the pool.
        threads: u64 = Peak,
        /// Time that the pool's threads spent on a CPU.
        seconds: Nanos = Sum,
        /// The part of the pool's CPU time spent in user mode, split by timer ticks.
        user_seconds: Nanos = Sum,
        /// The part of the pool's CPU time spent in the kernel, split by timer ticks.
        system_seconds: Nanos = Sum,
        /// Time that the pool's threads were runnable but waiting for a CPU.
        runqueue_seconds: Nanos = Sum,
        /// CPU time of the pool's busiest thread, chosen anew in each interval.
        busiest_seconds: Nanos = Sum,
        /// System calls that the pool's threads made.
        syscalls: u64 = Sum but Estimated,
        /// Times a thread of the pool left its CPU.
        switches: u64 = Sum,
        /// Whether a thread of the pool runs an event loop.
        event_loop: bool = Peak,
        /// The most CPUs that the affinity of one of its threads allows.
        allowed_cpus: u32 = Latest,
    }

    /// What each pool's working threads slept for. Threads that hardly wake or run are left out.
    sleeps: Sleeps(pool: Text, kind: Sleep) is Estimated {
        /// Time asleep. A pool's total is exact, and samples split it.
        seconds: Nanos = Sum,
    }

    /// What the CPU quotas of a cgroup and its parents held back. Each is given once, with the busiest process under it.
    throttling: Throttling(quota: Text) is Exact {
        /// Time for which the quota kept the cgroup off a CPU, added up over the CPUs.
        seconds: Nanos = Sum,
        /// Periods of the quota in which the cgroup ran.
        periods: u64 = Sum,
        /// Periods in which the cgroup used up its quota.
        throttled_periods: u64 = Sum,
        /// How many levels above the process's own cgroup the quota is set.
        levels_up: u32 = Latest,
    }

    /// Exchanges on the TCP connections that the process accepted, by listening port.
    replies: Replies(port: u32) is Estimated {
        /// Replies: times that data was sent after data had been read. Requests that arrive together are one.
        count: u64 = Sum,
        /// Bytes received on accepted connections.
        bytes_in: u64 = Sum but Exact,
        /// Bytes sent on accepted connections, without retransmissions.
        bytes_out: u64 = Sum but Exact,
        /// Time from the arrival of a request's first byte until its reply's first byte is sent.
        time: Histogram = Sum,
        /// Replies that were given no time, because what they followed arrived over more than 1 ms.
        ambiguous: u64 = Sum,
        /// Connections that ended with data read and not answered.
        unanswered: u64 = Sum but Glimpsed,
    }

    /// The time of replies by what their thread was doing, from a sample. A band is half an octave of reply time, named by its start in microseconds.
    slow: Slow(cause: Holdup, place: Text, band: u32) is Estimated {
        /// Time of the slowest 1% of each interval's replies.
        seconds: Nanos = Sum,
        /// Time of all replies, slow or not.
        all_seconds: Nanos = Sum,
        /// Replies, slow or not, that spent more time on this than on anything else.
        replies: u64 = Sum,
    }

    /// Connections of which at least half the replies took ten times the port's median, if they are few.
    starved: Starved(port: u32) is Glimpsed {
        /// The most connections that were starved in one interval.
        connections: u64 = Peak,
        /// The most connections that had a reply sampled in such an interval.
        among: u64 = Peak,
        /// Time of the sampled replies on starved connections.
        time: Histogram = Sum,
        /// The median time of all replies on the port, in such an interval.
        usual_seconds: Nanos = Peak,
    }

    /// Times of 20 ms or more for which a thread kept its event loop from turning, by what it mostly did.
    stalls: Stalls(call: Call, cause: Holdup, place: Text) is Exact {
        /// Stalls of 20 ms or more that the sampler found.
        count: u64 = Sum,
        /// Time of the stalls that the sampler found, less the wait for a CPU.
        seconds: Nanos = Sum,
        /// The longest stall that the sampler found.
        longest_seconds: Nanos = Peak,
    }

    /// Context switches by cause.
    switches: Switches(role: Role, reason: Reason) is Estimated {
        /// Times a thread left its CPU.
        count: u64 = Sum,
        /// Time off the CPU, the wait to get back on included.
        seconds: Nanos = Sum,
        /// The part of the time off the CPU that the kernel marked as iowait, up to the wakeup.
        iowait_seconds: Nanos = Sum,
    }

    /// Wakeups by the role that woke up and by who woke it.
    wakeups: Wakeups(role: Role, by: Waker) is Estimated {
        /// Times a sleeping or new thread was made to run.
        count: u64 = Sum,
    }

    /// Page faults.
    faults: Faults(role: Role) is Exact {
        /// Page faults served from memory.
        minor: u64 = Sum,
        /// Page faults that waited for I/O.
        major: u64 = Sum,
        /// CPU time spent in page faults, from samples.
        seconds: Nanos = Sum,
        /// The part of the time in page faults spent on copy-on-write, from samples.
        cow_seconds: Nanos = Sum,
    }

    /// System calls.
    syscalls: Syscalls(name: Text) is Estimated {
        /// System calls made.
        count: u64 = Sum,
        /// System calls that returned an error.
        errors: u64 = Sum,
        /// Those of the errors that only said to wait: EAGAIN, but from connect EINPROGRESS.
        would_block: u64 = Sum,
        /// System calls that could have moved data and returned 0, peeked, or only woke a loop.
        empty: u64 = Sum,
        /// Calls that a loop can safely do without: EAGAIN after a short read of TCP, and level-triggered EPOLL_CTL_MOD.
        avoidable: u64 = Sum,
        /// Messages that sendmmsg and recvmmsg moved beyond one for each call.
        extra_messages: u64 = Sum,
        /// Bytes that system calls read, wrote, sent or received.
        bytes: u64 = Sum,
        /// CPU time spent in system calls, from samples.
        cpu_seconds: Nanos = Sum,
        /// The part of the CPU time in system calls that went to page faults, from samples.
        fault_seconds: Nanos = Sum,
    }

    /// The errors that system calls returned, by name. Linux AIO requests are aio_read, aio_write and aio_fsync.
    failures: Failures(name: Text, errno: Text) is Estimated {
        /// System calls or Linux AIO requests that returned this error.
        count: u64 = Sum,
    }

    /// The event loop's calls: io_uring_enter, the epoll waits, io_submit and io_getevents.
    waits: Waits(call: Call) is Estimated {
        /// Event-loop calls that returned.
        calls: u64 = Sum,
        /// Event-loop calls that submitted at least one request.
        submitting: u64 = Sum,
        /// Event-loop calls that asked for events.
        waiting: u64 = Sum,
        /// Requests submitted by event-loop calls.
        submitted: u64 = Sum,
        /// Linux AIO requests that were polls, failed, or read nothing.
        no_data: u64 = Sum,
        /// Events ready when a call that asked for them returned.
        events: u64 = Sum,
        /// Event-loop calls that asked for events and got none.
        empty: u64 = Sum,
        /// Time inside an event-loop call.
        time: Histogram = Sum but Unavailable,
        /// Gaps of 1 ms or more in which no thread attended to an event loop, less the wait for a CPU. Under a budget, those of 20 ms or more.
        stalls: Histogram = Sum but Exact,
        /// Times of 8 ms or more for which a submitting call kept its thread, less any wait that it asked for.
        blocking: Histogram = Sum but Unavailable,
    }

    /// How long work waited at each stage.
    delays: Delays(stage: Stage) is Estimated {
        /// Waits at this stage.
        count: u64 = Sum,
        /// The length of a wait. One that is only bracketed counts as the bracket's middle.
        time: Histogram = Sum,
        /// The most by which bracketed waits, added up, can be longer or shorter than given.
        margin_seconds: Nanos = Sum,
        /// Waits that were given no length: bracketed too loosely, or under a budget.
        unresolved: u64 = Sum,
    }

    /// Work that was found waiting at the ends of two intervals in a row, or piled up at the end of one.
    backlog: Backlog(kind: BacklogKind) is Exact {
        /// The most SQEs, CQEs, rings, requests or sockets found waiting at once.
        count: u64 = Peak,
        /// The least time for which the oldest of them had waited.
        oldest_seconds: Nanos = Peak,
    }

    /// TCP connections that the process accepted, by its own port.
    connections: Connections(port: u32) is Exact {
        /// The most accepted connections found open at once.
        open: u64 = Peak,
        /// Connections accepted.
        opened: u64 = Sum,
        /// The time for which accepted connections were open, added up from each look at them.
        open_seconds: Nanos = Sum,
        /// The part of that time in which their data waited for the network, and not for the peer to read.
        congested_seconds: Nanos = Sum,
    }

    /// The memory of a process that had accepted connections open.
    connection_memory: ConnectionMemory(kind: MemoryKind) is Exact {
        /// The most memory found while connections were open. Provided buffers are a part of the process's own once used.
        bytes: u64 = Peak,
    }

    /// Every listener, and the UDP and TCP sockets that had trouble. Port 0 stands for outgoing connections.
    sockets: Sockets(kind: SocketKind, port: u32) is Exact {
        /// A listener's backlog, or the bytes of the buffer that was too small.
        limit: u64 = Latest,
        /// SYNs and handshakes that a listener dropped, or datagrams that a UDP socket did.
        drops: u64 = Sum,
        /// The most connections found waiting to be accepted.
        queued: u64 = Peak,
        /// The longest that a connection was found to have waited to be accepted.
        oldest_seconds: Nanos = Peak,
        /// The most epoll sets, polls and rings that every new connection wakes.
        waiters: u64 = Peak,
        /// Time in which a buffer that the program set kept TCP from sending.
        stalled_seconds: Nanos = Sum,
    }

    /// What the kernel did for the process outside its threads, from samples.
    outside: Outside(kind: OutsideKind) is Exact {
        /// CPU time spent on the process's packets and disk I/O that is not in cpu.seconds.
        seconds: Nanos = Sum,
    }

    /// io_uring submissions.
    requests: Requests(op: Text) is Estimated {
        /// io_uring requests submitted.
        count: u64 = Sum,
        /// io_uring requests submitted with IOSQE_CQE_SKIP_SUCCESS.
        skip_cqe: u64 = Sum,
        /// Those with IOSQE_CQE_SKIP_SUCCESS that can move no data, such as a write to an eventfd.
        skip_empty: u64 = Sum,
        /// Receives submitted with MSG_WAITALL, MSG_PEEK or MSG_ERRQUEUE.
        exact: u64 = Sum,
    }

    /// The features that io_uring requests use.
    usage: Usage(op: Text, feature: Feature) is Estimated {
        /// io_uring requests submitted with this feature.
        count: u64 = Sum,
    }

    /// io_uring completions, one per CQE.
    completions: Completions(op: Text, path: Path) is Estimated {
        /// io_uring completions posted.
        count: u64 = Sum,
        /// io_uring completions with a negative result.
        errors: u64 = Sum,
        /// io_uring completions that could have moved data and moved none, such as an eventfd's.
        empty: u64 = Sum,
        /// Requests with IOSQE_CQE_SKIP_SUCCESS that failed, fell short or were cancelled.
        skip_failed: u64 = Sum,
        /// Bytes that io_uring requests read, wrote, sent or received.
        bytes: u64 = Sum,
        /// Time from an io_uring request's submission to its completion.
        latency: Histogram = Sum but Unavailable,
    }

    /// Negative CQE results by name.
    errors: Errors(op: Text, errno: Text) is Estimated {
        /// io_uring completions that carried this error.
        count: u64 = Sum,
    }

    /// Requests handed to iou-wrk, by cause and by filesystem or kind of file.
    punts: Punts(op: Text, reason: PuntReason, target: Text) is Estimated {
        /// io_uring requests handed to a worker thread.
        count: u64 = Sum,
    }

    /// The files behind punts, slow submitting calls and sleeps of an event loop's thread.
    files: Files(trouble: Trouble, op: Text, reason: FileReason, filesystem: Text, file: Text) is Glimpsed {
        /// Punts, slow submitting calls, or sleeps of an event loop's thread, that a file caused.
        count: u64 = Sum,
        /// Time for which those calls and sleeps kept the thread.
        seconds: Nanos = Sum,
    }

    /// Provided-buffer rings from which a read or receive took a buffer, or found none.
    buffer_rings: BufferRings(ring: u32, group: u32) is Glimpsed {
        /// Entries of the provided-buffer ring.
        entries: u64 = Latest,
        /// The size of its largest buffer.
        buffer_bytes: u64 = Latest,
        /// The most entries without a buffer. The rest are the low-water mark.
        most_empty: u64 = Peak,
        /// Requests that found no buffer, and failed with ENOBUFS.
        refusals: u64 = Sum,
        /// How many more buffers would have held all that waited in the worst shortage.
        shortfall: u64 = Peak,
    }

    /// Block requests, whichever API issued them.
    disk: Disk(how: DiskCompletion) is Estimated {
        /// Block requests completed.
        count: u64 = Sum,
    }

    /// Rings that the process made, held at attach or submitted to.
    rings: Rings(id: u32) is Exact {
        /// The ring's IORING_SETUP flags, without that prefix.
        flags: Vec<Text> = Latest,
        /// What has been registered: files, buffers, provided_buffers, ring_fd, eventfd, napi.
        registered: Vec<Text> = Latest,
        /// Size of the submission queue.
        sq_entries: u64 = Latest,
        /// Size of the completion queue.
        cq_entries: u64 = Latest,
        /// Requests that the process submitted to the ring.
        requests: u64 = Sum,
        /// Requests on the ring that still await their last CQE.
        in_flight: u64 = Latest but Unavailable,
        /// CQEs that found the completion queue full, other than at exit or teardown.
        overflows: u64 = Sum,
        /// Thread id of the ring's iou-sqp thread.
        poller: Option<u32> = Latest,
        /// The descriptor that io_uring_setup returned, if that call was seen.
        fd: Option<u32> = Latest,
        /// Whether more than one thread was seen to make, enter or register with the ring.
        shared: bool = Peak,
    }

    /// Requests found in flight at the end of an interval, by their path so far. Under a budget, only those in which a worker sleeps.
    pending: Pending(op: Text, path: Path) is Glimpsed {
        /// The most io_uring requests found in flight at once.
        count: u64 = Peak,
        /// Age of the oldest io_uring request found in flight.
        oldest_seconds: Nanos = Peak,
    }

    /// Waiting for completions on IOPOLL and hybrid rings.
    polling: Polling(role: Role) is Estimated {
        /// CPU time spent spinning for polled completions.
        spin_seconds: Nanos = Sum,
        /// Time spent in hybrid polling's sleep.
        sleep_seconds: Nanos = Sum,
    }

    /// Failed io_uring_setup calls.
    refusals: Refusals(errno: Text) is Glimpsed {
        /// io_uring_setup calls that failed with this error.
        count: u64 = Sum,
    }

    /// Event loops that have code for io_uring and may not call io_uring_setup, where that call could have passed untraced.
    barred: Barred(by: Text) is Exact {
        /// Processes that a seccomp filter or the sysctl bars from io_uring.
        processes: u64 = Peak,
    }

    /// Requests in flight whose memory was at risk. Filled only with --check-buffers.
    hazards: Hazards(kind: HazardKind, op: Text) is Glimpsed {
        /// Requests in flight whose memory was at risk.
        count: u64 = Sum,
        /// The user_data of the last such request, in hexadecimal.
        user_data: Text = Latest,
        /// For an overlap, the opcode of the request that was already in flight.
        other_op: Text = Latest,
        /// For an overlap, the user_data of that request.
        other_user_data: Text = Latest,
    }

    /// The 128 busiest threads alive at the end of each interval.
    threads: Threads(tid: u32) is Exact {
        /// The thread's name.
        name: Text = Latest,
        /// The thread's role.
        role: Role = Latest,
        /// Time the thread spent on a CPU.
        seconds: Nanos = Sum,
        /// Time the thread was runnable but waiting for a CPU.
        runqueue_seconds: Nanos = Sum,
        /// The thread's moves from one CPU to another.
        migrations: u64 = Sum,
        /// The CPU that the thread last ran on.
        cpu: u32 = Latest,
    }
}
