"""Parquet files and data frames, whose numbers are stored in binary, to columns."""

from collections.abc import Collection, Iterable
from pathlib import Path

import numpy as np

from radloom.io.errors import translate_read_errors
from radloom.io.tables.text_columns import TextColumn, pack_floats
from radloom.io.tables.workbooks import check_cell_count, check_unpacked_size, format_cell


def read_parquet(path: Path, float_columns: Collection[str]) -> list[TextColumn]:
    import pyarrow as pa
    from pyarrow import parquet

    columns = []
    with translate_read_errors(path), parquet.ParquetFile(path, pre_buffer=False) as file:
        metadata = file.metadata
        check_cell_count(metadata.num_rows * metadata.num_columns, path)
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        check_unpacked_size(sum(group.total_byte_size for group in groups), path)
        schema = file.schema_arrow
        # An index that pandas saved without a name is as an unnamed first column in a CSV file.
        for field in sorted(schema.names, key=lambda name: not name.startswith("__index_level_")):
            cells = file.read([field], use_threads=False).column(0)
            name = "" if field.startswith("__index_level_") else field.strip()
            if pa.types.is_floating(cells.type):
                columns.append(build_float_column(name, np.array(cells, dtype=float), float_columns))
            else:
                columns.append(build_column(name, cells.to_pylist()))
        # pandas stores evenly spaced ids as a description of the range, and not as a column.
        for index in (schema.pandas_metadata or {}).get("index_columns", ()):
            if not isinstance(index, dict) or index["name"] in schema.names:
                continue
            ids = range(index["start"], index["stop"], index["step"])
            if len(ids) == metadata.num_rows and (index["name"] is not None or ids != range(len(ids))):
                columns.insert(0, build_column(format_cell(index["name"]), ids))
    return columns


def build_column(name: str, values: Iterable[object]) -> TextColumn:
    return TextColumn(name, [format_cell(value) for value in values])


def build_float_column(name: str, values: np.ndarray, float_columns: Collection[str]) -> TextColumn:
    array = values if name in float_columns else pack_floats(values)
    column = build_column(name, values.tolist() if array is None else ())
    column.array = array
    return column
