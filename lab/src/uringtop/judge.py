"""Asks the `uringtop` program, which alone holds the statistics. JSON goes in and comes out."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import msgspec

from uringtop.errors import InputError


class _Error(msgspec.Struct):
    kind: Literal["request", "input"]
    message: str


class _Reply(msgspec.Struct):
    answer: dict[str, Any] = {}
    error: _Error | None = None


def default_program() -> str:
    return os.environ.get("URINGTOP") or "uringtop"


def ask(request: Mapping[str, Any], program: str | None = None) -> dict[str, Any]:
    """cli/src/commands/judge.rs declares the requests."""
    program = program or default_program()
    question = msgspec.json.encode(request)
    try:
        done = subprocess.run([program, "judge"], input=question, capture_output=True, check=False)
        reply = msgspec.json.decode(done.stdout, type=_Reply)
    except OSError as error:
        raise InputError(
            f"cannot run {program} ({error.strerror}): install it, or set URINGTOP to its path"
        ) from None
    except msgspec.DecodeError:
        reply = _Reply(error=_Error("request", f"exit status {done.returncode}"))
    if reply.error is None:
        return reply.answer
    if reply.error.kind == "input":
        raise InputError(reply.error.message)
    raise InputError(
        f"{program} gave no answer ({reply.error.message}): it must be of this release"
    )


def rounds(rounds: Mapping[str, Any], folder: Path, program: str | None = None) -> dict[str, Any]:
    """`explain --json` for runs that took turns, whose recordings are named from `folder`."""
    return ask({"rounds": {"rounds": rounds, "folder": str(folder)}}, program)
