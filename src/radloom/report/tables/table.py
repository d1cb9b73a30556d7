"""A table of formatted cells. `table.html.jinja` renders it, and `Table.to_frame` exports it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from radloom.report.formatting import MISSING, format_decimal, format_interval


@dataclass(frozen=True)
class Cell:
    text: object
    css_class: str = ""
    tag: str = ""
    """The inline element around `text`: `b`, `code` or none."""
    interval: str = ""
    """Displayed in parentheses after `text`."""
    detail: str = ""
    """Displayed as a second line."""
    css_style: str = ""
    is_header: bool = False

    def to_text(self) -> str:
        value = f"{self.text} ({self.interval})" if self.interval else str(self.text)
        lines = (" ".join(line.split()) for line in (value, self.detail))
        text = "; ".join(filter(None, lines))
        # Spreadsheets parse only the ASCII hyphen as a minus sign.
        return "" if text == MISSING else re.sub(r"^−(?=[\d.]+$)", "-", text)


@dataclass(frozen=True)
class Row:
    cells: Sequence[Cell]
    css_class: str = ""
    graphic: Any = None
    """The data from which the template draws a last column, which is not exported."""


@dataclass(frozen=True)
class Table:
    name: str
    """The stem of the CSV file. It is public, so it must not follow a change of heading."""
    header: Sequence[Cell]
    rows: Sequence[Row]
    css_class: str = ""

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(
            [[cell.to_text() for cell in row.cells] for row in self.rows],
            columns=[cell.to_text() for cell in self.header],
            dtype=object,
        )


def build_number_cells(*texts: object) -> list[Cell]:
    return [Cell(text, "number") for text in texts]


def build_estimate_cell(
    value: float | None, low: float | None, high: float | None, css_class: str = "number"
) -> Cell:
    return Cell(format_decimal(value), css_class, tag="b", interval=format_interval(low, high))
