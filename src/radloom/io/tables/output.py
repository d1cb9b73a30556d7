"""A table as a command's only output."""

import pandas as pd

from radloom.io.outputs import Outputs
from radloom.io.tables.files import write_table


def publish_table(table: pd.DataFrame, outputs: Outputs | None) -> None:
    """Write `table` as the one file of `outputs`, or else to standard output."""
    if outputs is None:
        write_table(table, None)
        return
    (name,) = outputs.names
    with outputs.stage() as staging_directory:
        write_table(table, staging_directory / name)
