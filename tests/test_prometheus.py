"""The dashboards' queries, put to a real Prometheus that scrapes two exporters.

One exporter watches the whole host, and the other a Valkey by its PID.
"""

import contextlib
import json
import math
import os
import re
import time
import urllib.error
import urllib.parse
import uuid

import pytest

from exporting import Exporter, open_url, run_tenant, tenant
from harness import PATIENCE, ROOT, Background, Valkey, free_port, tool
from harness.cgroups import quota
from test_dashboards import BOARDS

pytestmark = pytest.mark.xdist_group("prometheus")

# Longer than the test, so that a loaded machine cannot leave a range without two samples.
RATE_INTERVAL = "10m"
TENANT = uuid.uuid4().hex[:10]


class Prometheus(Background):
    def __init__(self, folder, targets, every="2s"):
        job = {"job_name": "uringtop", "static_configs": [{"targets": targets}]}
        config = {
            "global": {"scrape_interval": every, "evaluation_interval": "1s"},
            "rule_files": [str(ROOT / "dashboards/prometheus/alerts.yml")],
            "scrape_configs": [job],
        }
        (folder / "prometheus.yml").write_text(json.dumps(config))
        self.address = f"127.0.0.1:{free_port()}"
        # Debian's build defaults to the system's configuration and data.
        super().__init__(
            tool("prometheus"),
            f"--config.file={folder}/prometheus.yml",
            f"--storage.tsdb.path={folder}/data",
            f"--web.listen-address={self.address}",
        )

    def __enter__(self):
        self.wait_for("Server is ready")
        return self

    def ask(self, endpoint, **parameters):
        url = f"http://{self.address}/api/v1/{endpoint}?{urllib.parse.urlencode(parameters)}"
        try:
            with open_url(url, timeout=PATIENCE) as response:
                return json.load(response)["data"]
        except urllib.error.HTTPError as error:
            pytest.fail(f"{parameters}: {error.read().decode()}")

    def query(self, expression):
        return self.ask("query", query=expression)["result"]

    def value(self, expression):
        rows = self.query(expression)
        return float(rows[0]["value"][1]) if rows else None

    def wait_for_value(self, expression, wanted):
        self.wait_until(lambda: self.value(expression) == wanted, f"{expression} == {wanted}")


@pytest.fixture(scope="module")
def fleet(tmp_path_factory, disk):
    folder = tmp_path_factory.mktemp("prometheus")
    block = disk / f"block-{TENANT}"
    with contextlib.ExitStack() as stack:
        start = stack.enter_context
        stack.callback(block.unlink)
        block.write_bytes(os.urandom(4096))
        valkey = start(Valkey(folder))
        host = start(Exporter("--max-groups", 10_000))
        single = start(Exporter("-p", valkey.pid))
        prometheus = start(Prometheus(folder, [host.address, single.address]))
        inside, _ = start(quota(400_000))
        start(Background(*inside, *tenant(name=TENANT, pause_us=5000, refused=1, direct=block)))
        start(Background(tool("valkey-cli"), "-p", valkey.port, "-r", -1, "-i", 0.01, "PING"))
        for ready in (
            f'uringtop_findings{{comm="{TENANT}"}}',
            f'uringtop_completions_latency_seconds_count{{comm="{TENANT}"}}',
            f'uringtop_waits_events_total{{pid="{valkey.pid}"}}',
            f'uringtop_slow_seconds_total{{pid="{valkey.pid}"}}',
            f'uringtop_replies_time_seconds_count{{pid="{valkey.pid}"}}',
        ):
            prometheus.wait_for_value(f"max(count_over_time({ready}[10m])) >= bool 2", 1)
        prometheus.valkey, prometheus.host, prometheus.single = valkey, host, single
        yield prometheus


OF_REPLIES = {"Replies", "Reply percentiles", "Traffic", "Time to reply", "Why slow"}


def interpolate(text, choices):
    """Does what Grafana does. A variable that was not chosen is at All."""
    variables = BOARDS["uringtop-compare"]["templating"]["list"]
    everything = {each["name"]: each["allValue"] for each in variables if "allValue" in each}
    values = {"__rate_interval": RATE_INTERVAL} | everything | choices
    return re.sub(r"\$(\w+)", lambda match: str(values.get(match[1], ".*")), text)


def choices_for(fleet, board):
    uring = {"process": TENANT}
    epoll = {"process": "valkey-server", "instance": fleet.single.address, "pid": fleet.valkey.pid}
    return {
        "uringtop-fleet": {},
        "uringtop-process": uring,
        "uringtop-compare": uring | {f"{name}_b": value for name, value in epoll.items()},
    }[board]


def answers(fleet, board, choices):
    """The title, the query and the rows of each panel's queries."""
    for panel in BOARDS[board]["panels"]:
        for target in panel.get("targets", []):
            query = interpolate(target["expr"], choices)
            if target["instant"]:
                rows = [row | {"values": [row["value"]]} for row in fleet.query(query)]
            else:
                now = time.time()
                rows = fleet.ask("query_range", query=query, start=now - 60, end=now, step=2)
                rows = rows["result"]
            yield panel["title"], target, rows


@pytest.mark.parametrize("board", sorted(BOARDS))
def test_every_panel_has_finite_rows_with_the_labels_of_its_legend(fleet, board):
    # These fall back on a zero named "none": the tables need a polled device, a request caught
    # in flight, work that is never taken, and a kernel that lacks a probe.
    may_be_empty = {
        "Polling for completions",
        "Oldest request in flight",
        "Left waiting",
        "Unavailable measurements",
    }
    for title, target, rows in answers(fleet, board, choices_for(fleet, board)):
        # The io_uring program accepts no connections, so Valkey stands in for it below.
        if title in OF_REPLIES:
            continue
        assert rows, title
        # A change from nothing is infinite, which its panel words as "new".
        if not target["expr"].endswith(" - 1"):
            assert all(math.isfinite(float(v)) for row in rows for _, v in row["values"]), title
        # Valkey punts nothing and reads no disk.
        if title not in may_be_empty and not title.startswith("B: "):
            measured = [row["metric"] for row in rows if {*row["metric"].values()} != {"none"}]
            legend = set(re.findall(r"{{(\w+)}}", target.get("legendFormat", "")))
            assert any(legend <= set(labels) for labels in measured), title


def test_an_epoll_server_fills_all_but_the_io_uring_panels(fleet):
    choices = {"process": "valkey-server", "pid": fleet.valkey.pid}
    answered = list(answers(fleet, "uringtop-process", choices))
    empty = {title for title, _, rows in answered if not rows}
    ports = {
        row["metric"].get("port")
        for title, _, rows in answered
        if title == "Reply percentiles"
        for row in rows
    }
    assert ports == {str(fleet.valkey.port)}
    assert empty <= {"Request latency", "Latency percentiles", "Requests in flight", "Batch size"}


@pytest.mark.parametrize("board", sorted(BOARDS))
def test_every_variable_offers_values_and_among_them_the_chosen_one(fleet, board):
    choices = choices_for(fleet, board)
    for variable in BOARDS[board]["templating"]["list"]:
        if variable["type"] != "query":
            continue
        selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        # Only an exporter that was given -p has PIDs to offer.
        chosen = {"process": "valkey-server"} if variable["name"] == "pid" else choices
        offered = fleet.ask(f"label/{label}/values", **{"match[]": interpolate(selector, chosen)})
        assert str(chosen.get(variable["name"], offered[0])) in offered


def test_known_counts_come_back_exactly(fleet):
    name = f"{TENANT}-n"
    run_tenant(name=name, rounds=1234)
    fleet.wait_for_value(f'sum(uringtop_processes{{comm="{name}"}})', 0)
    for metric, labels, count in [
        ("completions_total", 'op="nop", path="inline"', 8 * 1234),
        ("completions_total", 'op="nop", path="worker"', 1234),
        ("completions_bytes_total", 'op="send"', 64 * 1234),
        ("errors_total", 'errno="EBADF"', 1234),
        ("syscalls_total", 'name="getppid"', 1234),
    ]:
        # Counts are read before exits, so the last ones can come a scrape after the exit.
        fleet.wait_for_value(f'uringtop_{metric}{{comm="{name}", {labels}}}', count)

    # Valkey accepts each connection once, and says how many it has had.
    for _ in range(5):
        statistics = fleet.valkey.cli("INFO", "stats")
    connections = int(re.search(r"total_connections_received:(\d+)", statistics)[1])
    accepts = f'{{pid="{fleet.valkey.pid}", name=~"accept4?"}}'
    accepted = f"sum(uringtop_syscalls_total{accepts} - uringtop_syscalls_errors_total{accepts})"
    fleet.wait_for_value(accepted, connections)


def test_the_alert_rules_evaluate_on_real_series(fleet):
    def health():
        return {rule["health"] for group in fleet.ask("rules")["groups"] for rule in group["rules"]}

    fleet.wait_until(lambda: "unknown" not in health(), "an evaluation")
    assert health() == {"ok"}
