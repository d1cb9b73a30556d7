"""Tables of failed cases and excluded columns."""

from collections.abc import Mapping, Sequence
from typing import Any

from radloom.report.tables.table import Cell, Row, Table

_MAX_COLUMN_NAMES = 40


def build_problem_table(problems: Sequence[Mapping[str, Any]]) -> Table:
    rows = [
        Row([Cell(problem["patient_id"]), Cell(problem["channel"], "tight"), Cell(problem["cause"])])
        for problem in problems
    ]
    return Table("problems", [Cell("Patient"), Cell("Channel"), Cell("Cause")], rows, "sortable")


def build_visit_problem_table(problems: Sequence[Mapping[str, Any]]) -> Table:
    rows = []
    for problem in problems:
        visit = " · ".join(str(problem[key]) for key in ("patient_id", "lesion", "timepoint") if problem[key])
        css_class = "tight flag" if problem["severity"] == "error" else "tight"
        rows.append(Row([Cell(visit), Cell(problem["severity"], css_class), Cell(problem["cause"])]))
    return Table("problems", [Cell("Visit"), Cell("Severity"), Cell("Cause")], rows, "sortable")


def build_excluded_column_table(columns_by_reason: Mapping[str, Sequence[str]]) -> Table:
    rows = []
    for reason, columns in columns_by_reason.items():
        names = ", ".join(map(str, columns[:_MAX_COLUMN_NAMES]))
        if len(columns) > _MAX_COLUMN_NAMES:
            names += f" and {len(columns) - _MAX_COLUMN_NAMES} more"
        rows.append(Row([Cell(reason, "tight"), Cell(names)]))
    return Table("columns_left_out", [Cell("Reason for exclusion"), Cell("Columns")], rows)
