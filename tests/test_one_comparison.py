"""The CLI, pandas and the dashboard's PromQL give the same figures for the same run.

Two twins are exported and recorded at once. They are idle at both ends of the period, so the
exporter and the recorders see the same work.
"""

import contextlib
import json
import time
from types import SimpleNamespace

import pytest
from pytest import approx

import uringtop
from exporting import Exporter
from harness import URINGTOP, Background, Uringtop, free_port, run, tool, workload
from test_dashboards import BOARDS
from test_prometheus import Prometheus, interpolate
from uringtop import measures

pytestmark = pytest.mark.alone

REQUESTS = 30_000
PANELS = BOARDS["uringtop-compare"]["panels"]


def load(port, requests):
    address = ("-h", "127.0.0.1", "-p", port)
    with Background(
        tool("valkey-benchmark"), *address, "-q", "-t", "get", "-n", requests
    ) as client:
        client.wait()


def next_scrape(prometheus):
    """The time of a scrape that begins after this call."""
    now = time.time()
    prometheus.wait_until(lambda: (prometheus.value("timestamp(up)") or 0) > now, "a scrape")
    return prometheus.value("timestamp(up)")


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    folder = tmp_path_factory.mktemp("twins")
    ports = {"epoll": free_port(), "uring": free_port()}
    files = [folder / f"{name}.jsonl.zst" for name in ports]
    with contextlib.ExitStack() as stack:
        start = stack.enter_context
        servers = [start(Background(workload("resp"), "serve", *each)) for each in ports.items()]
        for server in servers:
            server.wait_until(lambda server=server: server.stdout, "its port")
        exporter = start(Exporter("-p", *(server.pid for server in servers)))
        prometheus = start(Prometheus(folder, [exporter.address], every="1s"))
        # rate() misses what a series counted before it was first scraped. To the exporter, the
        # recorders' probes will be `bpf`, so another tracer has to start that series.
        with Uringtop("stat", "-p", *(server.pid for server in servers)):
            for port in ports.values():
                load(port, REQUESTS)
        recorders = [
            start(Uringtop("record", "-o", file, "-i", 0.1, "-p", server.pid))
            for file, server in zip(files, servers, strict=True)
        ]
        first = next_scrape(prometheus)
        for port in ports.values():
            load(port, REQUESTS)
        last = next_scrape(prometheus)
        for recorder in recorders:
            recorder.stop()

        def ask(expression, **choices):
            """Over exactly the two scrapes and those between, so that nothing is extrapolated."""
            choices |= {"pid": servers[0].pid, "pid_b": servers[1].pid}
            choices |= {"__rate_interval": f"{round((last - first) * 1000) + 1}ms"}
            rows = prometheus.ask("query", query=interpolate(expression, choices), time=last)
            return {
                "".join(row["metric"].values()): float(row["value"][1]) for row in rows["result"]
            }

        yield SimpleNamespace(files=files, ask=ask, seconds=last - first)


def queries(row):
    """Those of the panels under this heading."""
    start = next(at for at, p in enumerate(PANELS) if p["type"] == "row" and p["title"] == row)
    found = []
    for panel in PANELS[start + 1 :]:
        if panel["type"] == "row":
            break
        found += [target["expr"] for target in panel["targets"]]
    return found


@pytest.mark.parametrize("per", ["", "sendto,send"])
def test_all_three_agree(twins, per):
    chosen = {"per": per.replace(",", "|")} if per else {}
    diff = json.loads(
        run("diff", "--json", *twins.files, *([f"--per={per}"] if per else [])).stdout
    )
    runs = uringtop.load(twins.files)
    pandas = [uringtop.cost_per_operation(each, per) for each in runs]

    # Without --per, diff divides by the replies, and the other two by the operations.
    units = [each["operations"] for each in diff["explanation"]["runs"]]
    counts = [uringtop.count_operations(each, per).count for each in runs]
    assert diff["explanation"]["unit"] == ("operation" if per else "reply")
    assert units == (counts if per else approx([REQUESTS] * 2, rel=0.01))
    assert counts == approx([REQUESTS * (1 if per else 2)] * 2, rel=0.01)
    rates = [twins.ask(query, **chosen)[""] for query in queries("Where the CPU went")[2:4]]
    assert [rate * twins.seconds for rate in rates] == approx(counts, rel=1e-3)

    headlines = queries("B against A, per operation")
    for cost, row, headline in zip(measures.COSTS, diff["costs"], headlines, strict=True):
        scale = 1e6 if cost.is_time else 1
        ours = [each[cost.name] / scale for each in pandas]
        per_unit = [each * n / unit for each, n, unit in zip(ours, counts, units, strict=True)]
        assert per_unit == approx(row["per_unit"], rel=1e-4), cost.id
        assert measures.change(*row["per_unit"]) == row["change"][1]

        title = cost.title[0].upper() + cost.title[1:]
        *parts, per_second_a, per_second_b = (twins.ask(q, **chosen) for q in queries(title))
        shown = [sum(side.values()) for side in parts]
        if cost.id == "cpu":
            # Each tracer takes its own samples, so only the sum with tracing is the same.
            tracing = 'sum(rate(uringtop_activities_seconds_total{pid="$%s", activity="tracing"}'
            for side, name in enumerate(["pid", "pid_b"]):
                probes = twins.ask(tracing % name + "[$__rate_interval]))")[""] / rates[side]
                whole = (pandas[side]["cpu_us"] + pandas[side]["tracing_us"]) / 1e6
                assert probes > 0 and shown[side] + probes == approx(whole, rel=0.03)
        else:
            # A rare kind of event may have got its series only during the period.
            assert shown == approx(ours, rel=0.01, abs=0.002 / scale), cost.id
        assert [per_second_a[""] / rates[0], per_second_b[""] / rates[1]] == approx(shown)
        if shown[0]:
            assert twins.ask(headline, **chosen)[""] == approx(shown[1] / shown[0] - 1)


def test_the_activities_add_up_to_the_cpu_time_in_each(twins):
    by_activity, by_role = (queries(row)[:2] for row in ("Where the CPU went", "CPU time"))
    for file, activities, roles in zip(twins.files, by_activity, by_role, strict=True):
        costs = uringtop.cost_per_operation(uringtop.load(file))
        assert costs.filter(like="activity_us.").sum() == approx(costs["cpu_us"])
        # A rare activity may have got its series only during the period.
        assert 0.85 < sum(twins.ask(activities).values()) / twins.ask(roles)["app"] < 1.01


def test_python_gets_the_verdict_that_the_cli_gives(twins, monkeypatch):
    monkeypatch.setenv("URINGTOP", str(URINGTOP))
    theirs = json.loads(run("explain", "--json", *twins.files).stdout)
    ours = uringtop.explain(uringtop.load(twins.files))
    assert ours == theirs
