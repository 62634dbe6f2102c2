"""`uringtop-lab run`."""

import argparse
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from uringtop import judge

if TYPE_CHECKING:
    from uringtop.experiment.plan import Experiment
    from uringtop.experiment.summary import Summary


def _assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError("give NAME=VALUE")
    return name, value


def add_parser(subparsers: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = subparsers.add_parser(
        "run",
        help="run an experiment and write its report",
        description="Runs each variant in EXPERIMENT.toml traced and untraced, interleaved or in "
        "paired turns, and writes DIR/report.html. Run it again with the same DIR to resume.",
    )
    option = parser.add_argument
    option("file", metavar="EXPERIMENT.toml", type=Path)
    option("-o", "--output", metavar="DIR", type=Path, required=True, help="where results go")
    option("--quick", action="store_true", help="use the file's [quick] sizes and 2 repeats")
    option("--repeats", metavar="N", type=int, help="override the file's repeats or rounds")
    option(
        "--precision",
        metavar="PERCENT",
        help="paired: go on until CPU per operation is known to this many percent either way",
    )
    option("--time-limit", metavar="SECS", help="paired: stop a case after this long in rounds")
    option(
        "--set",
        metavar="NAME=VALUE",
        type=_assignment,
        action="append",
        default=[],
        help="override a variable, or fix a swept one",
    )
    option("--check", action="store_true", help="check the file, list the cases and run nothing")
    option(
        "--uringtop",
        metavar="PATH",
        default=judge.default_program(),
        help="the program that runs and judges (default: $URINGTOP, or uringtop on PATH)",
    )
    parser.set_defaults(handler=_run)


def _print_results(summary: "Summary") -> None:
    from uringtop.experiment import wording

    for case in summary.cases:
        for variant in case.variants:
            changes = map(": ".join, wording.headline(variant, case.operation).items())
            if lines := list(changes) or list(wording.account(variant)):
                pair = f"{variant.name} against {case.variants[0].name}"
                if moved := wording.moved_activities(variant):
                    lines.append(f"µs by activity: {moved}")
                if variant.prediction:
                    form = "{step}: predicted to save {predicted}, saved {measured}: {outcome}"
                    lines.append(form.format_map(wording.predicted(variant.prediction)))
                print(": ".join(filter(None, (case.name, pair))), *lines, sep="\n  ")
        for limit in wording.limits(case.variants):
            print(f"  {limit}")


def _size(experiment: "Experiment") -> str:
    from uringtop.experiment.spec import MAX_ROUNDS

    if not (pairing := experiment.pairing):
        variants = sum(len(case.variants) for case in experiment.cases)
        return f"{variants * sum(map(experiment.rounds, (False, True)))} runs"
    ends = [f"±{pairing.precision:g}%"] if pairing.precision else []
    ends += [f"{pairing.time_limit:g} s"] if pairing.time_limit else []
    if experiment.repeats < MAX_ROUNDS or not ends:
        ends.append(f"{experiment.repeats:,} rounds")
    return f"paired turns until {' or '.join(ends)}, and {pairing.traced_rounds} traced rounds"


def _run(args: argparse.Namespace) -> int:
    from uringtop.experiment.spec import read_experiment
    from uringtop.text import printable

    experiment = read_experiment(
        args.file,
        quick=args.quick,
        variables=dict(args.set),
        repeats=args.repeats,
        precision=args.precision,
        time_limit=args.time_limit,
    )
    for warning in experiment.warnings:
        print(printable(f"warning: {warning}"), file=sys.stderr)
    if args.check:
        for case in experiment.cases:
            print(": ".join(filter(None, (case.name, "; ".join(case.variants)))))
        print(_size(experiment))
        return 0

    # Imported late, so that --help and a mistake in the file need not wait for the plots.
    from uringtop.experiment.api import conduct
    from uringtop.experiment.play import say

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN or number == signal.SIGINT:  # nohup
            signal.signal(number, signal.default_int_handler)
    summary, interrupted = conduct(experiment, args.output, args.uringtop)
    _print_results(summary)
    for failure in summary.failures:
        say(f"failed: {failure}")
    print(f"report: {args.output / 'report.html'}")
    return 130 if interrupted else int(bool(summary.failures))
