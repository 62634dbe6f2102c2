"""Calibrates `uringtop compare`: its intervals, its false alarms, and its rates by the clients."""

import argparse
import json
import math
import re
import shlex
import statistics
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from programs import BUILD, URINGTOP

RESP = shlex.quote(str(BUILD / "workloads/resp"))
TOOLS = shlex.quote(str(BUILD / "tools/bin"))
SHORT_LOAD = f"{RESP} load {{port}} 50 0.05 0"
VALKEY_LOAD = f"{TOOLS}/valkey-benchmark -p {{port}} -t get -n 15000"
FIGURES = ("cpu", "throughput")
PLANTED = 0.05
#: Loop turns for each request, enough to measure what one costs.
LARGE_PLANT = 5000

Json = dict[str, Any]


def compare(*arguments: object, folder: str | None = None) -> Json:
    command = [URINGTOP, "compare", "--json", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False, cwd=folder)
    if done.returncode:
        raise SystemExit(f"{shlex.join(command)}:\n{done.stderr}")
    return dict(json.loads(done.stdout))


def resp(backend: str, *options: str) -> str:
    return " ".join([RESP, "serve", backend, "{port}", *options])


def margin(change: Json) -> float:
    return float(change["high"] - change["low"]) / 2


def width(trials: int, options: Sequence[str]) -> None:
    """The intervals on epoll against io_uring, when the whole time limit is used."""
    for title, load in (("0.05 s", SHORT_LOAD), ("1 s", f"{RESP} load {{port}} 50 1 0")):
        for _ in range(trials):
            begun = time.monotonic()
            servers = (resp("epoll"), resp("uring"))
            [verdict] = compare(*servers, "--load", load, "--precision=0.1", *options)["verdicts"]
            found = (f"{f} {verdict[f]['change']:+.1%} ±{margin(verdict[f]):.1%}" for f in FIGURES)
            took = f"{verdict['rounds']} rounds in {time.monotonic() - begun:.0f} s"
            print(f"loads of {title}: {took}: {', '.join(found)}", flush=True)


def rate(title: str, other: str, trials: int, options: Sequence[str]) -> None:
    """Every trial has new servers."""
    arguments = (resp("epoll"), other, "--load", SHORT_LOAD, *options)
    verdicts = [compare(*arguments)["verdicts"][0] for _ in range(trials)]
    for figure in FIGURES:
        changes = [verdict[figure] for verdict in verdicts]
        higher, lower = sum(c["low"] > 0 for c in changes), sum(c["high"] < 0 for c in changes)
        print(
            f"{title}, {figure}: of {trials}, {higher} called higher and {lower} lower; "
            f"mean change {statistics.fmean(change['change'] for change in changes):+.1%}, "
            f"median interval ±{statistics.median(map(margin, changes)):.1%}",
            flush=True,
        )


def planted(trials: int, options: Sequence[str]) -> None:
    """A loop costs in proportion to its turns, so a large plant sizes a small one."""
    servers = (resp("epoll"), resp("epoll", f"work={LARGE_PLANT}"))
    [large] = compare(*servers, "--load", SHORT_LOAD, *options)["verdicts"]
    turns = round(LARGE_PLANT * PLANTED / large["cpu"]["change"])
    rate(f"{PLANTED:.0%} planted (work={turns})", resp("epoll", f"work={turns}"), trials, options)


def clients(options: Sequence[str]) -> None:
    """Each client's own rate in the quiet turns, from the pattern's `count` and `seconds`."""
    valkey = f"{TOOLS}/valkey-server --bind 127.0.0.1 --save '' --port {{port}}"
    netty = [f"{TOOLS}/netty-http {transport} {{port}} 1" for transport in ("epoll", "io_uring")]
    fio = f"{TOOLS}/fio --name=a --filename=image --rw=randread --direct=1 --iodepth=16"
    qemu = "qemu-img bench -f raw -t none -c 20000 -d 32 -s 4096 -S 8192 image -i"
    by_valkey = r"(?P<count>\d+) requests completed in (?P<seconds>[\d.]+)"
    by_count = r"(?P<count>\d+) requests in (?P<seconds>[\d.]+)"
    cases = {
        "resp": ([resp("epoll"), resp("uring")], f"{RESP} load {{port}} 50 0.2 0", by_count),
        "Valkey": ([valkey, resp("uring")], VALKEY_LOAD, by_valkey),
        "Netty": (netty, "wrk -t1 -c32 -d1s http://127.0.0.1:{port}/", by_count),
        "fio": (
            [f"{fio} --time_based --runtime=500ms --ioengine={e}" for e in ("libaio", "io_uring")],
            "",
            r"(?s)/(?P<milliseconds>\d+)msec\).*?total=(?P<count>\d+)",
        ),
        "qemu-img": (
            [f"{qemu} native", f"{qemu} io_uring"],
            "",
            r"(?s)Sending (?P<count>\d+).*?completed in (?P<seconds>[\d.]+)",
        ),
    }
    for title, (commands, load, pattern) in cases.items():
        with tempfile.TemporaryDirectory(dir=BUILD) as folder:
            subprocess.run("head -c 256M /dev/urandom >image; sync image", shell=True, cwd=folder)
            form = "echo {0} > {{port}}; {1}" if load else "{1} >> {0}"
            named = [form.format(*pair) for pair in zip("AB", commands, strict=True)]
            named += ["--load", f"{load} >> $(cat {{port}})", *options] if load else options[:1]
            answer = compare(*named, "-nA", "-nB", "-o", "out", folder=folder)
            [verdict] = answer["verdicts"]
            told = [_rate(Path(folder, name), pattern, verdict["rounds"]) for name in "AB"]
        ours = [run["figures"]["throughput"]["value"] for run in answer["runs"]]
        print(
            f"{title}: throughput {verdict['throughput']['change']:+.1%} "
            f"±{margin(verdict['throughput']):.1%}, by its client {told[1] / told[0] - 1:+.1%}; "
            f"rates {ours[0] / told[0] - 1:+.1%} and {ours[1] / told[1] - 1:+.1%} from its own",
            flush=True,
        )


def _rate(log: Path, pattern: str, rounds: int) -> float:
    """The quiet turns come last."""
    found = [match.groupdict() for match in re.finditer(pattern, log.read_text())][-rounds:]
    seconds = (float(one.get("seconds") or int(one["milliseconds"]) / 1e3) for one in found)
    return sum(int(one["count"]) for one in found) / math.fsum(seconds)


def main() -> None:
    parts = ("width", "twins", "planted", "clients")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, action="append")
    parser.add_argument("--trials", type=int, default=20, help="of twins, and of the plant")
    parser.add_argument("--width-trials", type=int, default=2)
    parser.add_argument("--time-limit", default="60")
    parser.add_argument("--pin", action="store_true")
    given = parser.parse_args()
    options = [f"--time-limit={given.time_limit}", *["--pin"] * given.pin]
    chosen = given.only or parts
    if "width" in chosen:
        width(given.width_trials, options)
    if "twins" in chosen:
        rate("twins", resp("epoll"), given.trials, options)
    if "planted" in chosen:
        planted(given.trials, options)
    if "clients" in chosen:
        clients(options)


if __name__ == "__main__":
    main()
