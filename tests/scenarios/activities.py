"""CPU time spent in known ways. Each share has a thousand samples or two, so the limits leave
four standard errors of room. In a slow guest, starting the program takes up to 0.25 s more."""

from .table import in_guests, scenario


def shares(process, role="app"):
    """Of the time that is not `tracing`, which is the probes' and not the workload's."""
    seconds = process.by("activities", "activity", column="seconds", role=role)
    total = sum(seconds.values()) - seconds.get("tracing", 0)
    print({activity: round(part / total, 3) for activity, part in seconds.items()})
    assert seconds.get("other", 0) + seconds.get("unsampled", 0) <= 0.05 * sum(seconds.values())
    return lambda *activities: sum(seconds.get(activity, 0) for activity in activities) / total


@scenario("cpu-anchors", "burn ms=1", after="uringtop check --json")
def every_activity_has_an_anchor(outcome):
    assert outcome.truth["probes"]["cpu-clock"]
    assert outcome.truth["unanchored"] == []


@scenario("cpu-user", "burn on=user ms=2000")
def user(outcome):
    assert shares(outcome.process)("user") > 0.8


@scenario("cpu-copy", "burn on=copy ms=2000")
def copy(outcome):
    share, process = shares(outcome.process), outcome.process
    assert share("copy") > 0.25 and share("copy", "file") > 0.8
    in_reads = process.total("syscalls", "cpu_seconds", name="pread64")
    assert 0.8 < in_reads / (outcome.truth["copy"] / 1e9) < 1.1


@scenario("cpu-faults", "burn on=faults ms=1200", expect={"copies": False})
@scenario("cpu-cow", "burn on=cow ms=1200", expect={"copies": True})
def faults(outcome, copies):
    process = outcome.process
    assert shares(process)("memory") > 0.7
    in_faults, in_copies = (process.total("faults", c) for c in ("seconds", "cow_seconds"))
    assert 0.4 < in_faults / process.total("cpu", "seconds") < 1
    assert in_copies / in_faults > 0.6 if copies else in_copies / in_faults < 0.05


@scenario("cpu-epoll", "burn on=epoll ms=2000")
def epoll(outcome):
    share = shares(outcome.process)
    assert share("user") <= 0.12
    # Under IBRS, entry and exit take nine tenths of the time.
    assert share("epoll") > 0.015 and share("epoll", "syscall", "copy") > 0.8
    assert share("tracing") > 0.03 > share("bpf")


@scenario("cpu-tcp", "burn on=tcp ms=1500")
def tcp(outcome):
    share = shares(outcome.process)
    assert min(share("net_send"), share("net_softirq")) > 0.15 and share("net_recv") > 0.04
    assert share("net_send", "net_softirq", "net_recv") > 0.5


@scenario("cpu-nops", "burn on=nops ms=1000")
def nops(outcome):
    share = shares(outcome.process)
    assert min(share("uring_submit"), share("uring_complete"), share("tracing")) > 0.05
    assert share("spin", "epoll", "net_send", "block", "bpf") < 0.03


@scenario("cpu-driver", "burn on=zeros ms=1200")
@scenario("cpu-driver-ring", "burn on=ring_zeros ms=1200")
@scenario("cpu-driver-aio", "burn on=aio_zeros ms=1200")
def a_driver_is_file_under_every_model(outcome):
    share = shares(outcome.process)
    assert share("file", "copy") > 0.6 and share("uring_submit", "aio") < 0.1


@scenario("cpu-filter", "hooked at=socket", held=True, expect={"under": ("bpf",)})
@scenario("cpu-tracer", "hooked at=syscall", held=True, expect={"under": ("bpf",)})
@scenario("cpu-later-filter", "hooked at=socket ms=1000", expect={"under": ("bpf", "net_softirq")})
@scenario("cpu-later-tracer", "hooked at=syscall ms=1000", expect={"under": ("bpf",)})
def another_bpf_program_is_part_of_the_cost(outcome, under):
    share = shares(outcome.process)
    assert share(*under) > 0.35 and share("tracing") < share(*under) / 2


@scenario("cpu-mix", "burn on=user,user,user,copy,copy,faults ms=500")
def mix(outcome):
    share, truth = shares(outcome.process), outcome.truth
    parts = {"user": ("user",), "copy": ("copy", "file"), "faults": ("memory",)}
    for way, activities in parts.items():
        assert abs(share(*activities) - truth[way] / sum(truth[way] for way in parts)) < 0.1, way


@scenario("cpu-idle-poller", "idle_poller ms=2000")
def idle_poller(outcome):
    assert shares(outcome.process, "sqpoll")("spin") >= 0.9


@scenario("cpu-napi", "napi ms=1000", where=lambda machine: machine.version >= (6, 13))
def napi(outcome):
    assert shares(outcome.process)("spin") > 0.75


def with_hybrid(machine):
    return machine.is_guest and machine.version >= (6, 13)


READS = "direct n=300 size=131072 stride=1 file=$POLL_DEV"


@scenario("cpu-irq-reads", READS, where=in_guests)
def interrupts(outcome):
    share = shares(outcome.process)
    assert share("spin") == 0 and share("block") > 0.05


@scenario("cpu-iopoll", f"{READS} ring=iopoll", where=in_guests)
@scenario("cpu-hybrid", f"{READS} ring=hybrid", where=with_hybrid)
def polled(outcome):
    process = outcome.process
    share = shares(process)
    print(process["cpu"], process["polling"], outcome.truth)
    assert share("spin") > 0
