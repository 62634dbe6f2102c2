"""One self-contained HTML page: no script, and nothing fetched."""

import base64
import numbers
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any, Self

import jinja2
import pandas as pd

from uringtop.plots import Figure
from uringtop.text import MISSING, number

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("uringtop.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
# Text this long is a sentence, which reads better from the left than in a column of figures.
_LONGEST_FIGURE = 24


class Page:
    """Blocks from top to bottom. Every string is shown as text, never read as HTML."""

    def __init__(self, title: str, subtitle: str = "") -> None:
        self._title = title
        self._subtitle = subtitle
        self._blocks: list[dict[str, Any]] = []

    def _add(self, kind: str, **content: object) -> Self:
        self._blocks.append({"kind": kind, **content})
        return self

    def heading(self, text: str) -> Self:
        return self._add("heading", text=text)

    def subheading(self, text: str) -> Self:
        return self._add("subheading", text=text)

    def text(self, text: str) -> Self:
        return self._add("text", text=text)

    def verdict(self, text: str) -> Self:
        return self._add("verdict", text=text)

    def note(self, text: str) -> Self:
        """A warning, in a box."""
        return self._add("note", text=text)

    def code(self, text: str) -> Self:
        return self._add("code", text=text)

    def bullets(self, items: Iterable[str]) -> Self:
        return self._add("bullets", entries=list(items))

    def details(self, summary: str, items: Iterable[str]) -> Self:
        """A list that stays folded until the reader opens it."""
        return self._add("details", text=summary, entries=list(items))

    def table(self, frame: pd.DataFrame, caption: str = "") -> Self:
        """The index heads each row. A row whose name starts with a space is a part of the last."""
        cells = [[_cell(value) for value in values] for _, values in frame.items()]
        return self._add(
            "table",
            caption=caption,
            index=[name or "" for name in frame.index.names],
            columns=[" ".join(_levels(name)) for name in frame.columns],
            prose=[any(len(cell) > _LONGEST_FIGURE for cell in column) for column in cells],
            rows=[
                (_levels(name), [column[row] for column in cells])
                for row, name in enumerate(frame.index)
            ],
        )

    def figure(self, figure: Figure, caption: str = "") -> Self:
        titles = "; ".join(filter(None, (axes.get_title("left") for axes in figure.axes)))
        image = base64.b64encode(figure.svg().encode()).decode()
        return self._add("figure", image=image, description=titles, caption=caption)

    def html(self) -> str:
        template = _TEMPLATES.get_template("page.html")
        return template.render(title=self._title, subtitle=self._subtitle, blocks=self._blocks)

    def write(self, path: str | PathLike[str]) -> None:
        Path(path).write_text(self.html(), encoding="utf-8")


def _levels(name: object) -> list[str]:
    return [str(level) for level in (name if isinstance(name, tuple) else [name])]


def _cell(value: Any) -> str:
    if pd.isna(value):
        return MISSING
    if isinstance(value, numbers.Integral) and not isinstance(value, bool):
        return f"{value:,}"
    return number(value) if isinstance(value, float) else str(value)
