"""Reruns the shipped experiments for about a minute each, and prints their tables for the manual.

The first run of some also compiles a server. Results stay in build/experiments, and an entry that
is there already is only printed: delete its folder to measure it again.
"""

import argparse
import json
import subprocess
import sys
from typing import Any

from programs import BUILD, ROOT

#: An entry's experiment, the seconds of rounds in each of its cases, and its other options.
ENTRIES: dict[str, tuple[str, float, str]] = {
    "resp-backends": ("resp-backends", 240, "--set reads_per_write=0"),
    "netty-transports": ("netty-transports", 170, "--set connections=32 --set seconds=0.35"),
    "asio-backends": ("asio-backends", 20, ""),
    "rust-runtimes": ("rust-runtimes", 9, ""),
    "disk-engines": ("disk-engines", 15, "--set mebibytes=256 --set depth=128"),
    "disk-engines-shallow": ("disk-engines", 15, "--set mebibytes=256 --set depth=1"),
    "disk-engines-ram": ("disk-engines", 15, "--storage ram --set mebibytes=256 --set depth=128"),
    "postgres-aio": ("postgres-aio", 25, "--set rows=300000"),
    "postgres-aio-slow": ("postgres-aio", 25, "--storage slow --set rows=300000"),
    "qemu-img": ("qemu-img", 20, ""),
    "advice": ("advice", 6, ""),
    "advice-fio": ("advice-fio", 12, ""),
    "netty-multishot": ("netty-multishot", 30, "--set warmup_seconds=6"),
}

Json = dict[str, Any]


def change(found: Json | None) -> str:
    if not found or found["low"] is None:
        return "n/a"
    value, low, high = (100 * found[key] for key in ("value", "low", "high"))
    shown = f"{value:+.1f}%" if low <= 0 <= high else f"**{value:+.1f}%**"
    return f"{shown} [{low:+.1f}, {high:+.1f}]".replace("-", "−")


def cause(variant: Json) -> str:
    """The activities that moved most, in µs for each operation."""
    moved = variant["activity_changes"].items()
    told = [(name, it["value"]) for name, it in moved if it["low"] and it["low"] * it["high"] > 0]
    return ", ".join(f"`{name}` {value:+,.2f}" for name, value in told[:3]).replace("-", "−")


def row(case: Json, variant: Json) -> str:
    rate = "narrowed_throughput" if case["narrowed_to"] else "throughput"
    held = f" at {case['narrowed_to']:.0%} of a CPU" if case["narrowed_to"] else ""
    forms = {rate: "{:,.6g}/s" + held, "p99_us": "{:,.6g} µs", "cpu_us": "{:,.6g} µs"}

    def cell(key: str) -> str:
        if variant is not case["variants"][0] or key not in variant["figures"]:
            return change(variant["changes"].get(key))
        return forms[key].format(float(f"{variant['figures'][key]['value']:.3g}"))

    limit = variant["limit"] or {"kind": "unknown", "where": None}
    where = f"`{limit['kind']}`" + (f" ({limit['where']})" if limit["where"] else "")
    name = ", ".join(filter(None, (case["name"], variant["name"])))
    return f"| {' | '.join([name, *map(cell, forms), where, cause(variant)])} |"


def prediction_row(case: Json, found: Json) -> str:
    def span(ends: Json | None) -> str:
        has_range = ends and ends["low"] is not None
        return f"{100 * ends['low']:.1f} to {100 * ends['high']:.1f}" if ends and has_range else ""

    cells = [
        f"`{found['step']}`",
        case["name"],
        span(found) or "not advised",
        change(found["gain"]),
    ]
    return (
        f"| {' | '.join([*cells, span(found['throughput_range']), change(found['throughput'])])} |"
    )


def table(cases: list[Json]) -> list[str]:
    steps = [(case, it["prediction"]) for case in cases for it in case["variants"]]
    if any(found for _, found in steps):
        head = "| Step | Load | CPU time to save, % | Saved | Throughput to gain, % | Gained |"
        rows = [prediction_row(case, found) for case, found in steps if found]
    else:
        head = "| | Throughput | p99 | CPU each | Limit | µs that moved |"
        rows = [row(case, variant) for case in cases for variant in case["variants"]]
    return [head, "|---|---|---|---|---|---|", *rows]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("entries", nargs="*", metavar="ENTRY", help=" ".join(ENTRIES))
    parser.add_argument("--scale", type=float, default=1, help="multiplies the time of the rounds")
    args, status = parser.parse_args(), 0
    if unknown := set(args.entries) - ENTRIES.keys():
        parser.error(f"no entry is named {min(unknown)}")
    for entry in args.entries or ENTRIES:
        name, seconds, options = ENTRIES[entry]
        folder = BUILD / "experiments" / entry
        if not (folder / "summary.json").exists():
            limits = ["--precision", "2", "--time-limit", f"{seconds * args.scale:g}"]
            command = [ROOT / "scripts/experiment", name, "-o", folder, *limits, *options.split()]
            status |= subprocess.run(list(map(str, command)), stdout=sys.stderr).returncode
        if (folder / "summary.json").exists():
            cases = json.loads((folder / "summary.json").read_text())["cases"]
            print(f"\n### {entry}\n", *table(cases), sep="\n", flush=True)
    return status


if __name__ == "__main__":
    sys.exit(main())
