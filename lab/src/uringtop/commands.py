"""`uringtop-lab report`, `cost`, `export` and `import`."""

import argparse
import json
import math
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

from uringtop.analysis.collection import Runs
from uringtop.analysis.export import export
from uringtop.cost import align, cost_per_operation, ledger_totals, side_by_side
from uringtop.errors import InputError, UsageError
from uringtop.importers import Benchmark, Result, load_benchmark
from uringtop.loading import load
from uringtop.report import curve, turns
from uringtop.report.comparison import Subject, report
from uringtop.text import duration, number

Subparsers: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"


def add_parsers(subparsers: Subparsers) -> None:
    def command(name: str, handler: Callable[[argparse.Namespace], int]) -> argparse.ArgumentParser:
        parser = subparsers.add_parser(name, help=handler.__doc__, description=handler.__doc__)
        parser.set_defaults(handler=handler)
        return parser

    parser = command("report", _report)
    _add_run_options(parser)
    _add_load_options(parser)
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        default="report.html",
        metavar="FILE",
        help="default: %(default)s",
    )
    parser.add_argument("--title", help="the page's heading")

    parser = command("cost", _cost)
    _add_run_options(parser)
    _add_load_options(parser)
    parser.add_argument("--json", action="store_true", help="print JSON")

    parser = command("export", _export)
    _add_run_options(parser)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR")
    parser.add_argument(
        "--format", choices=["parquet", "csv"], default="parquet", help="default: %(default)s"
    )
    parser.add_argument("--force", action="store_true", help="replace an earlier export")

    parser = command("import", _import)
    parser.add_argument("file", type=Path, metavar="FILE")
    parser.add_argument("--json", action="store_true", help="print JSON, with times in seconds")


def _add_run_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", type=Path, nargs="+", metavar="RUN", help="a recording")
    times = "90, 1m30s, 2026-01-01T12:00:00Z, or back from the end, as --from=-5m"
    parser.add_argument("--from", dest="start", metavar="T", help=f"start of the window: {times}")
    parser.add_argument("--to", dest="end", metavar="T", help="end of the window")
    parser.add_argument("-p", "--pid", type=int, action="append", help="only this process")
    parser.add_argument("--comm", metavar="NAME", help="only processes with this name")
    parser.add_argument(
        "--sum", action="store_true", help="add the intervals up first, which bounds the memory"
    )


def _add_load_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-b",
        "--benchmark",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="a load generator's or profiler's output: one for each run, in the same order",
    )
    parser.add_argument(
        "--result",
        action="append",
        default=[],
        metavar="NAME",
        help="use one test or command of each benchmark: once for all runs, or once for each",
    )
    parser.add_argument(
        "--ops",
        type=_counts,
        default=[],
        metavar="N[,N...]",
        help="the number of requests: one for all runs, or one for each",
    )
    parser.add_argument(
        "--per",
        metavar="NAME[,NAME...]",
        help="divide by the successes of these syscalls and opcodes; 'operation' is all of them",
    )


def _counts(text: str) -> list[float]:
    try:
        counts = [float(part) for part in text.split(",")]
    except ValueError:
        counts = [math.nan]
    if not all(1 <= count < math.inf for count in counts):
        raise argparse.ArgumentTypeError("give counts of 1 or more, with no separator of thousands")
    return counts


def _report(args: argparse.Namespace) -> int:
    """Write one HTML page: what differed, and where the CPU and the switches went"""
    if args.output.is_file():
        with args.output.open("rb") as file:
            if not b"<!doctype html>".startswith(file.read(15).lower()):
                raise InputError(f"{args.output} exists and is not a page: choose another -o")
    if len(args.runs) == 1 and curve.is_sweep(args.runs[0]):
        page = curve.report(args.runs[0], args.title)
    elif len(args.runs) == 1 and turns.is_comparison(args.runs[0]):
        page = turns.report(args.runs[0], args.title)
    else:
        subjects = _subjects(args)
        if args.per:
            subjects = [replace(subject, load=None) for subject in subjects]
        page = report(subjects, args.title, _per(args))
    page.write(args.output)
    _tell(f"wrote {args.output}")
    return 0


def _cost(args: argparse.Namespace) -> int:
    """Print the cost per request of one run or several"""
    costs = {}
    for subject in _subjects(args):
        name, served = subject.run.name, subject.requests or subject.load
        if args.per:
            costs[name] = cost_per_operation(subject.run, _per(args))
            continue
        if served is None:
            raise UsageError(
                f"{name} has no count of requests: give --ops, a load's --benchmark, or "
                "--per operation"
            )
        aligned = align(subject.run, served)
        if aligned.estimate:
            _tell(f"{name}: {aligned.estimate} Give --ops for an exact cost.")
        costs[name] = ledger_totals(aligned.run) / aligned.requests
    table = side_by_side(costs)
    print(table.to_json(double_precision=15) if args.json else table.map(number).to_string())
    return 0


def _per(args: argparse.Namespace) -> str:
    if args.per and args.ops:
        raise UsageError("--per and --ops both say what to divide by: give one")
    return "" if args.per in (None, "operation") else args.per


def _export(args: argparse.Namespace) -> int:
    """Write every table as Parquet or CSV"""
    paths = export(_runs(args), args.output, args.format, args.force)
    _tell(f"wrote {len(paths)} files in {args.output}")
    return 0


def _import(args: argparse.Namespace) -> int:
    """Print what is read from a load generator's or profiler's output"""
    benchmark = _benchmark(args.file)
    if args.json:
        fields = {
            "tool": benchmark.tool,
            "results": list(map(_as_json, benchmark.results)),
            "total": benchmark.total and _as_json(benchmark.total),
            "notes": benchmark.notes,
        }
        print(json.dumps(fields))
        return 0
    table = benchmark.frame().set_index("name").rename_axis(None)
    for name in table.columns:
        table[name] = table[name].astype(float).map(duration if "latency" in name else _figure)
    print(benchmark.tool)
    print((table.T if len(table.columns) > 2 * len(table) else table).to_string())
    return 0


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value.is_integer() else number(value)


def _as_json(result: Result) -> dict[str, Any]:
    series = None if result.series is None else json.loads(result.series.to_json(orient="records"))
    return vars(result) | {"series": series}


def _runs(args: argparse.Namespace) -> Runs:
    paths: list[Path] = args.runs
    runs = load(
        paths, start=args.start, end=args.end, pid=args.pid, comm=args.comm, summed=args.sum
    )
    for run in runs:
        for note in run.notes:
            _tell(f"{run.name}: {note}")
    return runs


def _benchmark(path: Path) -> Benchmark:
    benchmark = load_benchmark(path)
    for note in benchmark.notes:
        _tell(f"{path}: {note}")
    return benchmark


def _subjects(args: argparse.Namespace) -> list[Subject]:
    runs = _runs(args)
    if len(args.benchmark) % len(runs):
        raise UsageError(f"give --benchmark once for each of the {len(runs)} runs, in their order")
    counts = _for_each(runs, args.ops, "--ops")
    names = _for_each(runs, args.result, "--result")
    benchmarks = list(map(_benchmark, args.benchmark))
    subjects = []
    for position, run in enumerate(runs):
        own = benchmarks[position :: len(runs)]
        loads = [each for each in own if any(result.is_load for result in each.results)]
        if len(loads) > 1:
            raise UsageError(f"{run.name} has the results of {len(loads)} loads: give only one")
        try:
            result = loads[0].result(names[position]) if loads else None
        except InputError as error:
            raise UsageError(f"{error}, with --result") from None
        subjects.append(Subject(run, result, counts[position], own))
    return subjects


def _for_each(runs: Runs, values: list[Any], option: str) -> list[Any]:
    if len(values) not in (0, 1, len(runs)):
        raise UsageError(f"{option} has {len(values)} values: give one, or one for each run")
    return values if len(values) == len(runs) else (values or [None]) * len(runs)


def _tell(message: str) -> None:
    print(f"uringtop-lab: {message}", file=sys.stderr)
