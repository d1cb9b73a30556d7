"""Tables that a caller gives as a path or as a DataFrame."""

from pathlib import Path

import pandas as pd

from radloom.cohort.manifest import is_cohort
from radloom.core.errors import RadloomError
from radloom.io.tables.files import IN_MEMORY
from radloom.tabular.patient_table import as_cells


def register_data(data: str | Path | pd.DataFrame, tables: dict[Path, pd.DataFrame]) -> Path:
    """Return the path of `data`. A DataFrame gets a placeholder, under which it is added to `tables`."""
    if not isinstance(data, pd.DataFrame):
        return Path(data)
    tables[IN_MEMORY] = as_cells(data)
    if is_cohort(tables[IN_MEMORY]):
        raise RadloomError(
            "The DataFrame lists scans, whose paths are relative to a file. Save it, and give that file."
        )
    return IN_MEMORY


def register_table(
    table: str | Path | pd.DataFrame | None,
    keyword: str,
    data: str | Path | pd.DataFrame,
    tables: dict[Path, pd.DataFrame],
) -> Path | None:
    """As `register_data`, for the table that was given as `keyword`, which may be `data` itself."""
    if isinstance(table, pd.Series):
        table = table.to_frame()
    if not isinstance(table, pd.DataFrame):
        return None if table is None else Path(table)
    if table is data:
        return IN_MEMORY
    path = Path(f"{IN_MEMORY} of {keyword}")
    tables[path] = as_cells(table)
    return path
