"""The `uringtop-lab` command."""

import argparse
import sys
from collections.abc import Sequence

from uringtop.errors import InputError


def build_parser() -> argparse.ArgumentParser:
    """Each command adds its parser and sets `handler`, from its arguments to an exit status."""
    parser = argparse.ArgumentParser(
        prog="uringtop-lab", description="Analyse recordings of uringtop and run experiments."
    )
    parser.add_subparsers(required=True, metavar="COMMAND")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    args = build_parser().parse_args(argv)
    try:
        status: int = args.handler(args)
    except (InputError, OSError) as error:
        print(f"uringtop-lab: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return status
