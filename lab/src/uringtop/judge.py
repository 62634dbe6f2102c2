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


def _cannot_run(program: str, error: OSError) -> InputError:
    return InputError(
        f"cannot run {program} ({error.strerror}): install it, or set URINGTOP to its path"
    )


def ask(request: Mapping[str, Any], program: str | None = None) -> dict[str, Any]:
    """cli/src/commands/judge.rs declares the requests."""
    program = program or default_program()
    question = msgspec.json.encode(request)
    try:
        done = subprocess.run([program, "judge"], input=question, capture_output=True, check=False)
        reply = msgspec.json.decode(done.stdout, type=_Reply)
    except OSError as error:
        raise _cannot_run(program, error) from None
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


def explained(folder: Path) -> dict[str, Any]:
    """`explain --json` for what `uringtop compare -o` kept."""
    command = [default_program(), "explain", "--json", str(folder.absolute())]
    try:
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    except OSError as error:
        raise _cannot_run(command[0], error) from None
    if done.returncode:
        raise InputError(done.stderr.strip().removeprefix("uringtop: "))
    return msgspec.json.decode(done.stdout, type=dict[str, Any])
