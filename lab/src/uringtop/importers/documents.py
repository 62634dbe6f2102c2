"""JSON as the tools write it: among other text, several in a row, and with C's `nan`."""

import json
import re
from typing import Annotated, TypeVar

import msgspec

from uringtop.errors import InputError

T = TypeVar("T")
Count = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
Amount = Annotated[float, msgspec.Meta(ge=0, le=1e19)]
EpochMs = Annotated[int, msgspec.Meta(ge=0, le=9 * 10**12)]

_STRING_OR_NAN = re.compile(r'("(?:[^"\\\n]|\\.)*+"?)|-?\b(?:nan|inf|infinity)\b', re.IGNORECASE)
_START = re.compile(r'^\{\s*"', re.MULTILINE)


def documents(text: str) -> list[object]:
    """Every JSON object that starts a line."""
    text = _STRING_OR_NAN.sub(lambda match: match[1] or "null", text)
    found, end = [], 0
    while start := _START.search(text, end):
        try:
            document, end = json.JSONDecoder().raw_decode(text, start.start())
        except (ValueError, RecursionError) as error:
            raise InputError(f"the JSON is damaged or cut short ({error})") from None
        found.append(document)
    return found


def shaped(document: object, shape: type[T]) -> T:
    """The fields that `shape` names, checked. All others are dropped."""
    try:
        return msgspec.convert(document, shape, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"the JSON is not as the tool writes it: {error}") from None
