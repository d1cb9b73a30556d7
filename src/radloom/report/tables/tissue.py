"""The table that compares voxel classifiers."""

import pandas as pd

from radloom.models.stats.p_values import format_p_value
from radloom.report.formatting import format_decimal
from radloom.report.tables.table import Cell, Row, Table, build_number_cells
from radloom.tissue.model import METHODS


def build_classifier_table(summary: pd.DataFrame, tests: pd.DataFrame, final_classifier: str) -> Table:
    """`summary` has the best classifier first, and `tests` has a row per pair of classifiers."""
    best = summary["classifier"].iloc[0]
    p_values = {
        frozenset([test["first"], test["second"]]): format_p_value(test["p_holm"])
        for test in tests.to_dict("records")
    }
    header = [Cell("Classifier"), Cell("Hyperparameters")]
    header += build_number_cells("Median (%)", "Mean (SD)", f"p versus {METHODS[best].title}")
    rows = []
    for record in summary.to_dict("records"):
        classifier = record["classifier"]
        median, mean, sd = (format_decimal(100 * record[key], 1) for key in ("median", "mean", "sd"))
        numbers = build_number_cells(
            median, f"{mean} ({sd})", p_values.get(frozenset([best, classifier]), "")
        )
        cells = [Cell(METHODS[classifier].title), Cell(record["parameters"]), *numbers]
        rows.append(Row(cells, "chosen" if classifier == final_classifier else ""))
    return Table("classifiers", header, rows)
