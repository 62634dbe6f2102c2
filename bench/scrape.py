#!/usr/bin/env python3
"""How long a scrape of many busy groups takes, and how much memory `uringtop serve` holds.

The exporter watches the whole host. The groups are copies of workloads/tenant, each with a name
of its own and new rows in every scrape. Run it as root.
"""

import argparse
import contextlib
import gzip
import http.client
import re
import statistics
import sys
import time

from programs import BUILD, URINGTOP, cpu_seconds, megabytes, running, wait_for

CLIENTS = {
    "plain text": {},
    "OpenMetrics, gzip": {"Accept": "application/openmetrics-text", "Accept-Encoding": "gzip"},
}


def scrape(port: int, headers: dict[str, str]) -> tuple[float, bytes]:
    """The seconds from connecting to the last byte, and the body."""
    start = time.perf_counter()
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", "/metrics", headers=headers)
        body = connection.getresponse().read()
    return time.perf_counter() - start, body


def wait_for_groups(port: int, groups: int) -> None:
    deadline = time.monotonic() + 60
    pattern = rb'\nuringtop_requests_total\{comm="busy\d+",[^\n]*op="nop"'
    while (found := len(re.findall(pattern, scrape(port, {})[1]))) < groups:
        if time.monotonic() > deadline:
            sys.exit(f"only {found} of {groups} groups were exported")
        time.sleep(0.2)


def report(client: str, pid: int, port: int, scrapes: int) -> None:
    milliseconds, cpu_milliseconds = [], []
    for _ in range(scrapes):
        time.sleep(0.25)
        cpu_before = cpu_seconds(pid)
        seconds, body = scrape(port, CLIENTS[client])
        cpu_milliseconds.append((cpu_seconds(pid) - cpu_before) * 1000)
        milliseconds.append(seconds * 1000)
    page = gzip.decompress(body) if "Accept-Encoding" in CLIENTS[client] else body
    series = sum(not line.startswith(b"#") for line in page.splitlines())
    median, slowest = statistics.median(milliseconds), max(milliseconds)
    cpu = statistics.median(cpu_milliseconds)
    print(
        f"{client:18} median {median:5.1f} ms, slowest {slowest:5.1f} ms,"
        f" exporter's CPU {cpu:5.1f} ms ({series} series, {len(body) / 1e6:.2f} MB)"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--groups", type=int, default=200)
    parser.add_argument("--scrapes", type=int, default=40, help="for each kind of client")
    options = parser.parse_args()
    serve = ("serve", "--listen=127.0.0.1:0", f"--max-groups={options.groups + 100}")
    tenants = ("name=busy", f"copies={options.groups}", "pause_us=100000")
    with running(URINGTOP, *serve) as exporter, running(BUILD / "workloads/tenant", *tenants):
        port = int(re.findall(r":(\d+)/", wait_for(exporter, "serving http://"))[0])
        wait_for_groups(port, options.groups)
        print(f"{options.groups} groups, {options.scrapes} scrapes each; targets: 50 ms, 40 MB")
        for client in CLIENTS:
            report(client, exporter.pid, port, options.scrapes)
        print(f"peak resident      {megabytes(exporter.pid, 'VmHWM'):.1f} MB")


if __name__ == "__main__":
    main()
