"""The whole ledger of one process."""

from grafana_foundation_sdk.models.dashboard import Dashboard

from .layout import assemble, choose_process, variable
from .panels import (
    BYTES_PER_SECOND,
    CORES,
    COUNT,
    PER_SECOND,
    SECONDS,
    SHARE,
    THREADS,
    Panel,
    coverage,
    figure,
    graph,
    heat_map,
    listing,
)
from .queries import aggregate, ratio, top

VARIABLES, ONE = choose_process()
OP = 'op=~"$op"'


def dashboard() -> Dashboard:
    rows = {
        "Summary": summary(),
        "Replies": replies(),
        "Where the CPU went": activities(),
        "CPU": cpu(),
        "CPU quota": quota(),
        "Switches and wakeups": scheduling(),
        "Where work waits": delays(),
        "Syscalls and the event loop": event_loop(),
        "io_uring requests": requests(),
        "Rings and disks": rings_and_disks(),
    }
    op = variable("op", "Opcode", ONE.series("completions_total"), "op")
    description = "Every table of one process, or of several added up."
    return assemble("process", "One process", description, [*VARIABLES, op], rows)


def legend(by: str) -> str:
    return " ".join(f"{{{{{label}}}}}" for label in by.split(", "))


def breakdown(
    title: str, description: str, unit: str, metric: str, by: str, where: str = ""
) -> Panel:
    """A counter's rate, split into parts that add up to it."""
    query = ONE.or_none(ONE.rate(metric, by, where), metric.split("_")[0], by.split(",")[0])
    return graph(title, description, unit, {legend(by): query}, stacked=True)


def percentiles(title: str, description: str, histogram: str, by: str, span: int = 8) -> Panel:
    queries = {
        f"{legend(by)} p{percent}": ONE.quantile(percent / 100, histogram, by)
        for percent in (50, 99)
    }
    return graph(title, f"{description} Interpolated within buckets.", SECONDS, queries, span=span)


def summary() -> list[Panel]:
    findings = ONE.total("findings", "id, severity") + " > 0"
    submitted = ONE.or_none(ONE.rate("requests_total"), "requests", "op")
    return [
        figure("CPU", "io_uring's threads included.", CORES, ONE.rate("cpu_seconds_total")),
        figure("Threads", "The most alive at once, lately.", COUNT, ONE.total("cpu_threads")),
        figure("Syscalls", "System calls of all kinds.", PER_SECOND, ONE.rate("syscalls_total")),
        figure("Switches", "Times a thread left its CPU.", PER_SECOND, ONE.rate("switches_total")),
        figure("Wakeups", "Times a thread was made to run.", PER_SECOND, ONE.rate("wakeups_total")),
        figure("Requests", "io_uring requests submitted.", PER_SECOND, submitted),
        listing(
            "Processes",
            "What the variables above have chosen, and how it does its I/O.",
            COUNT,
            ONE.total("processes", "instance, cgroup, pid, model"),
            value="alive",
            span=8,
        ),
        listing(
            "Findings",
            "Problems named in the last minute. `uringtop stat` on the host gives the evidence.",
            COUNT,
            ONE.or_none(findings, "findings", "id"),
            value="groups",
            span=8,
        ),
        coverage(ONE),
    ]


def replies() -> list[Panel]:
    time = "replies_time_seconds"
    by_cause, all_causes = (ONE.rate("slow_seconds_total", by) for by in ("cause", ""))
    return [
        breakdown(
            "Replies",
            "Exchanges on accepted TCP connections. Requests that arrive together are one.",
            PER_SECOND,
            "replies_total",
            "port",
        ),
        percentiles("Reply percentiles", "From a request's arrival to its reply.", time, "port"),
        graph(
            "Traffic",
            "Bytes on accepted TCP connections, which stay exact under a budget.",
            BYTES_PER_SECOND,
            {
                way: ONE.or_none(ONE.rate(f"replies_bytes_{way}_total"), "replies", "port")
                for way in ("in", "out")
            },
        ),
        heat_map(
            "Time to reply",
            "Replies per second, by the time since their request arrived at the socket.",
            ONE.rate(f"{time}_bucket", "le"),
        ),
        graph(
            "Why slow",
            "What the slowest 1% of replies waited for. `uringtop explain` on the host says where.",
            SHARE,
            {"{{cause}}": f"{by_cause} / on () group_left () ({all_causes} > 0)"},
            stacked=True,
            span=12,
        ),
    ]


def activities() -> list[Panel]:
    busiest = aggregate(
        "max", f"rate({ONE.series('pools_busiest_seconds_total')}[$__rate_interval])", "name"
    )
    return [
        breakdown(
            "CPU by activity",
            "From samples of kernel stacks. tracing is the probes' own time.",
            CORES,
            "activities_seconds_total",
            "activity",
        ),
        breakdown(
            "CPU by pool",
            "A pool is the threads whose names differ only in digits.",
            CORES,
            "pools_seconds_total",
            "name",
        ),
        graph(
            "Busiest thread of each pool",
            "Near 100% a thread is saturated, however idle its pool is.",
            SHARE,
            {"{{name}}": top(10, busiest)},
        ),
    ]


def cpu() -> list[Panel]:
    return [
        breakdown(
            "CPU by role",
            "app is the program's own threads, worker is iou-wrk and sqpoll is iou-sqp.",
            CORES,
            "cpu_seconds_total",
            "role",
        ),
        graph(
            "User and system CPU",
            "The same time, split by timer ticks.",
            CORES,
            {mode: ONE.rate(f"cpu_{mode}_seconds_total") for mode in ("user", "system")},
            stacked=True,
        ),
        breakdown(
            "Waiting for a CPU",
            "Threads that were runnable but had no CPU, on average.",
            THREADS,
            "cpu_runqueue_seconds_total",
            "role",
        ),
        graph(
            "Threads by role",
            "The most threads alive at once in the exporter's last interval.",
            COUNT,
            {"{{role}}": ONE.total("cpu_threads", "role")},
            stacked=True,
        ),
        graph(
            "Thread starts and migrations",
            "Threads created, and moves from one CPU to another.",
            PER_SECOND,
            {
                "{{role}} started": ONE.rate("cpu_threads_started_total", "role"),
                "{{role}} migrated": ONE.rate("cpu_migrations_total", "role"),
            },
        ),
        graph(
            "Page faults",
            "A minor fault is served from memory. A major one waits for I/O.",
            PER_SECOND,
            {
                kind: ONE.or_none(ONE.rate(f"faults_{kind}_total"), "faults", "role")
                for kind in ("minor", "major")
            },
        ),
    ]


def quota() -> list[Panel]:
    throttled, periods = (
        ONE.rate(f"throttling_{name}_total", "quota") for name in ("throttled_periods", "periods")
    )
    return [
        graph(
            "Throttled by the CPU quota",
            "CPUs that the cgroup was kept from, on average. `none`: it has no quota.",
            CORES,
            {
                "quota {{quota}}": ONE.or_none(
                    ONE.rate("throttling_seconds_total", "quota"), "throttling", "quota"
                )
            },
            span=12,
        ),
        graph(
            "Periods throttled",
            "The share of its periods in which the cgroup used up its quota.",
            SHARE,
            {"quota {{quota}}": ONE.or_none(ratio(throttled, periods), "throttling", "quota")},
            span=12,
        ),
    ]


def scheduling() -> list[Panel]:
    return [
        breakdown(
            "Switches by reason",
            "Why threads left their CPU. preempted and yield are the involuntary ones.",
            PER_SECOND,
            "switches_total",
            "role, reason",
        ),
        breakdown(
            "Off the CPU by reason",
            "Threads off the CPU, on average. A sleep is counted when it ends.",
            THREADS,
            "switches_seconds_total",
            "role, reason",
        ),
        graph(
            "Who wakes whom",
            "Wakeups by waker and by the role that woke up.",
            PER_SECOND,
            {"{{by}} → {{role}}": ONE.rate("wakeups_total", "role, by")},
            stacked=True,
        ),
    ]


def delays() -> list[Panel]:
    total, count = (ONE.rate(f"delays_time_seconds_{part}", "stage") for part in ("sum", "count"))
    oldest = aggregate("max", ONE.series("backlog_oldest_seconds"), "kind")
    return [
        graph(
            "Mean wait by stage",
            "Stages overlap, so they do not add up. reap is the middle of a bracket.",
            SECONDS,
            {"{{stage}}": ONE.or_none(ratio(total, count), "delays", "stage")},
        ),
        percentiles("Wait percentiles", "By stage.", "delays_time_seconds", "stage"),
        graph(
            "Left waiting",
            "The least age of work that is ready and not taken, or of a closed socket still held.",
            SECONDS,
            {"{{kind}}": ONE.or_none(oldest, "backlog", "kind")},
        ),
    ]


def event_loop() -> list[Panel]:
    def per_call(numerator: str, denominator: str) -> str:
        calls = ONE.rate(f"waits_{denominator}_total", "call")
        return ratio(ONE.rate(f"waits_{numerator}_total", "call"), calls)

    def busiest_syscalls(metric: str) -> dict[str, str]:
        return {"{{name}}": top(10, ONE.rate(metric, "name"))}

    return [
        graph("Syscalls", "The ten most frequent.", PER_SECOND, busiest_syscalls("syscalls_total")),
        graph(
            "Failed syscalls",
            "The ten that most often return an error. EAGAIN counts as one.",
            PER_SECOND,
            busiest_syscalls("syscalls_errors_total"),
        ),
        breakdown(
            "Event-loop calls",
            "io_uring_enter, the epoll waits, and io_submit with io_getevents.",
            PER_SECOND,
            "waits_calls_total",
            "call",
        ),
        graph(
            "Batch size",
            "Requests per submitting call and events per waiting call. Near 1, nothing is batched.",
            COUNT,
            {
                "{{call}} submitted": per_call("submitted", "submitting"),
                "{{call}} events": per_call("events", "waiting"),
            },
        ),
        graph(
            "Empty waits",
            "The share of waiting calls that returned no event.",
            SHARE,
            {"{{call}}": per_call("empty", "waiting")},
        ),
        breakdown(
            "Away from the loop",
            "Threads in a gap of 1 ms or more between two event-loop calls, on average.",
            THREADS,
            "waits_stalls_seconds_sum",
            "call",
        ),
        heat_map(
            "Time in an event-loop call",
            "Calls per second, by how long they took.",
            ONE.rate("waits_time_seconds_bucket", "le"),
        ),
        percentiles(
            "Event-loop call percentiles", "Time inside a call.", "waits_time_seconds", "call", 12
        ),
    ]


def requests() -> list[Panel]:
    latency = "completions_latency_seconds"
    return [
        heat_map(
            "Request latency",
            "Completions per second, by the time since their submission. Follows Opcode.",
            ONE.rate(f"{latency}_bucket", "le", OP),
        ),
        percentiles("Latency percentiles", "From submission to completion.", latency, "op", 12),
        breakdown("Requests", "Submissions by opcode.", PER_SECOND, "requests_total", "op", OP),
        breakdown(
            "Completions by path",
            "inline ended at submission, fast_poll waited for readiness, worker went to iou-wrk.",
            PER_SECOND,
            "completions_total",
            "path",
            OP,
        ),
        breakdown(
            "Throughput",
            "Bytes read, written, sent or received through rings.",
            BYTES_PER_SECOND,
            "completions_bytes_total",
            "op",
            OP,
        ),
        breakdown(
            "Punts to workers",
            "Requests handed to iou-wrk, by cause and by filesystem or kind of file.",
            PER_SECOND,
            "punts_total",
            "op, reason, target",
            OP,
        ),
        breakdown(
            "Errors",
            "Negative results. ETIME on a timeout and ECANCELED are routine.",
            PER_SECOND,
            "errors_total",
            "op, errno",
            OP,
        ),
        graph(
            "Oldest request in flight",
            "Its age, by opcode. A receive on an idle socket may wait for ever.",
            SECONDS,
            {
                "{{op}}": ONE.or_none(
                    aggregate("max", ONE.series("pending_oldest_seconds", OP), "op"),
                    "pending",
                    "op",
                )
            },
        ),
    ]


def rings_and_disks() -> list[Panel]:
    return [
        listing(
            "Rings",
            "Rings by their setup flags.",
            COUNT,
            ONE.or_none(ONE.total("rings", "flags"), "rings", "flags"),
            value="rings",
            span=8,
        ),
        graph(
            "Requests in flight",
            "Requests that await their last CQE, beside the room in the completion queues.",
            COUNT,
            {"in flight": ONE.total("rings_in_flight"), "CQ size": ONE.total("rings_cq_entries")},
        ),
        breakdown(
            "CQ overflows",
            "CQEs that found the completion queue full, by the ring's flags.",
            PER_SECOND,
            "rings_overflows_total",
            "flags",
        ),
        breakdown(
            "Block requests",
            "By how they ended, whichever API issued them. IOPOLL that works shows as polled.",
            PER_SECOND,
            "disk_total",
            "how",
        ),
        breakdown(
            "Marked as iowait",
            "Threads counted as iowait, on average. The uring_wait part need not involve a disk.",
            THREADS,
            "switches_iowait_seconds_total",
            "reason",
        ),
        graph(
            "Polling for completions",
            "Threads spinning, or in hybrid polling's sleep, on IOPOLL rings, on average.",
            THREADS,
            {
                state: ONE.or_none(ONE.rate(f"polling_{state}_seconds_total"), "polling", "role")
                for state in ("spin", "sleep")
            },
        ),
        listing(
            "Refused rings",
            "io_uring_setup calls that failed since the exporter started.",
            COUNT,
            ONE.or_none(ONE.total("refusals_total", "errno"), "refusals", "errno"),
            value="calls",
            span=8,
        ),
        breakdown(
            "Features in use",
            "Requests submitted with each feature. One request may use several.",
            PER_SECOND,
            "usage_total",
            "feature",
        ),
        breakdown(
            "Syscall errors", "By name and errno.", PER_SECOND, "failures_total", "name, errno"
        ),
    ]
