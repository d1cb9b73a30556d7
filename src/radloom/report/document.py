"""A finished report, and the files that go with it: each figure as SVG and PNG, and each table as CSV."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from radloom.io.atomic import replace_atomically, write_text
from radloom.io.tables.files import write_table
from radloom.report.figures.style import RenderedFigure
from radloom.study.results.directory import METHODS, get_export_directories


@dataclass(frozen=True)
class Report:
    html: str
    figures: Mapping[str, RenderedFigure] = field(default_factory=dict)
    data: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    """The tables to export, keyed by the stem of their CSV file."""
    methods: str = ""
    """The text for a paper, as Markdown."""

    def write(self, path: Path) -> None:
        """Write the page to `path` and its exports next to it, in the directory from `Outputs.stage`."""
        figures, tables = (path.parent / name for name in get_export_directories(path.name))
        write_text(path, self.html)
        if self.methods:
            write_text(path.parent / METHODS, self.methods)
        for name, figure in self.figures.items():
            write_text(figures / f"{name}.svg", figure.svg)
            with replace_atomically(figures / f"{name}.png") as temporary_path:
                temporary_path.write_bytes(figure.to_png())
        for name, table in self.data.items():
            write_table(table, tables / f"{name}.csv")


def make_unique_name(name: str, existing: Mapping[str, object]) -> str:
    names = (name, *(f"{name}_{number}" for number in range(2, len(existing) + 2)))
    return next(candidate for candidate in names if candidate not in existing)
