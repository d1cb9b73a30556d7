"""PyRadiomics' batch files, and the three forms of its command's output."""

import json
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import isnan
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from radloom.core.errors import RadloomError, format_list
from radloom.core.locks import acquire_lock
from radloom.io.atomic import write_text
from radloom.io.images.files import read_image, write_image
from radloom.io.output_manifest import make_origin
from radloom.io.outputs import Outputs
from radloom.io.tables.files import find_column, read_table, write_table
from radloom.pyradiomics.featureextractor import RadiomicsFeatureExtractor
from radloom.runtime.context import RunContext
from radloom.runtime.events import Stage
from radloom.runtime.mapping import Failure, map_items

Row = dict[str, Any]
PATH_COLUMNS = ("Image", "Mask")
_ORIGIN = "pyradiomics"
_LABEL_COLUMNS = ("Label", "Label_channel")


def read_batch(path: Path) -> list[Row]:
    """Every row, with all its columns. `Image` and `Mask` are made absolute, from the file's directory."""
    table = read_table(path)
    columns_by_name = {name: find_column(table, name) for name in (*PATH_COLUMNS, *_LABEL_COLUMNS)}
    if not all(columns_by_name[name] for name in PATH_COLUMNS) or table.empty:
        raise RadloomError(
            f"{path} needs the columns Image and Mask, and a row for each case. "
            f"It has {format_list(table.columns)} and {len(table)} rows."
        )
    rows = table.rename(columns={column: name for name, column in columns_by_name.items()}).to_dict("records")
    return [
        row
        | {name: row[name] and os.path.normpath(path.absolute().parent / row[name]) for name in PATH_COLUMNS}
        for row in rows
    ]


def find_missing_files(row: Row) -> list[str]:
    return [
        f"its {name} {row[name]!r} does not exist. Check the path."
        for name in PATH_COLUMNS
        if not (row[name] and Path(row[name]).exists())
    ]


@dataclass(frozen=True)
class CaseResult:
    """A case's row, with its results unless it `failed`, and its warnings or error."""

    row: Row
    messages: list[str]
    failed: bool = False


@dataclass(frozen=True)
class Batch:
    """`output_directory` receives each case's maps if `voxel_based`, and otherwise a copy of its row."""

    extractor: RadiomicsFeatureExtractor
    voxel_based: bool
    output_directory: Path | None
    staging_directory: Path
    """Where those files are written first."""

    def run(self, rows: list[Row], context: RunContext) -> Iterator[tuple[int, CaseResult]]:
        cases = list(enumerate(rows, 1))
        images = [row["Image"] for row in rows]
        for index, row, diagnostics in map_items(self._measure, cases, context, Stage.EXTRACT, images):
            if isinstance(row, Failure):
                yield index, CaseResult(rows[index], [row.message], failed=True)
            else:
                yield index, CaseResult(row, [diagnostic.message for diagnostic in diagnostics])

    def _measure(self, case: tuple[int, Row]) -> Row:
        number, row = case
        if missing := find_missing_files(row):
            raise RadloomError(" And ".join(missing))
        label, channel = (_parse_integer(row, name) for name in _LABEL_COLUMNS)
        row = dict(row)
        for name, value in self.extractor.execute(
            row["Image"], row["Mask"], label, channel, self.voxel_based
        ).items():
            if self.voxel_based and not name.startswith("diagnostics_"):
                target = (self.output_directory or Path()) / f"Case-{number}_{name}.nrrd"
                write_image(read_image(value), self.staging_directory / target.name)
                value = str(target)
            row[name] = value.item() if isinstance(value, np.ndarray | np.generic) else value
        if self.output_directory and not self.voxel_based:
            write_table(_to_table([row]), self.staging_directory / f"features_{number}.csv")
        return row


def _parse_integer(row: Row, column: str) -> int | None:
    cell = row.get(column, "").removesuffix(".0")
    if cell and not cell.isdecimal():
        raise RadloomError(f"its {column} is {cell!r}. Give a whole number, or leave the cell empty.")
    return int(cell) if cell else None


def _to_table(rows: list[Row]) -> pd.DataFrame:
    return pd.DataFrame(
        [{name: cell if np.isscalar(cell) else str(cell) for name, cell in row.items()} for row in rows],
        dtype=object,
    )


def drop_nans(row: Row) -> Row:
    return {name: cell for name, cell in row.items() if not (isinstance(cell, float) and isnan(cell))}


def plan_case_outputs(
    directory: Path, voxel_based: bool, sources: list[Path | None], overwrite: bool
) -> Outputs:
    """The cases' maps or rows, whose names are known only once they are computed."""
    outputs = Outputs(directory, [], make_origin(_ORIGIN, *sources), sources, overwrite)
    existing_paths = directory.glob("Case-*_*.nrrd" if voxel_based else "features_[0-9]*.csv")
    replace(outputs, names=[path.name for path in existing_paths]).check()
    return outputs


def plan_result_output(path: Path, inputs: list[Path | None], overwrite: bool) -> Outputs:
    return Outputs.from_paths([path], _ORIGIN, inputs, overwrite)


def append_results(rows: list[Row], output_format: str, outputs: Outputs | None) -> None:
    """Print the rows, or add them to the file of `outputs`. With `overwrite`, that file starts anew."""
    if outputs is None:
        _write_results(rows, output_format, None, None)
        return
    path = outputs.directory / outputs.names[0]
    # Runs that append to one file hold a lock, or one would lose the other's rows.
    with acquire_lock(outputs.directory / ".radloom-lock-append"), outputs.stage() as staging_directory:
        has_rows = not outputs.overwrite and path.exists() and path.stat().st_size
        _write_results(rows, output_format, path if has_rows else None, staging_directory / path.name)


def _write_results(
    rows: list[Row], output_format: str, existing_path: Path | None, path: Path | None
) -> None:
    if output_format == "csv":
        existing_tables = [read_table(existing_path)] if existing_path else []
        write_table(pd.concat([*existing_tables, _to_table(rows)]), path)
        return
    if output_format == "json":
        text = json.dumps(rows, indent=2) + "\n"
    else:
        text = "".join(
            f"Case-{number}_{name}: {cell}\n"
            for number, row in enumerate(rows, 1)
            for name, cell in row.items()
        )
    if path is None:
        sys.stdout.write(text)
    else:
        write_text(path, (existing_path.read_text(encoding="utf-8") if existing_path else "") + text)
