"""Tables of a study of associations."""

from collections.abc import Mapping, Sequence
from typing import Any

from radloom.features.catalogue import find_feature
from radloom.models.stats.p_values import format_p_value, is_at_floor
from radloom.report.formatting import format_decimal
from radloom.report.tables.table import Cell, Row, Table, build_number_cells


def _format_exact_p_value(p_value: float) -> str:
    return f"{p_value:.2g}" if p_value >= 0.001 else f"{p_value:.1e}"


def build_variable_table(variables: Sequence[Mapping[str, Any]]) -> Table:
    header = [
        Cell("Variable"),
        Cell("Classes"),
        *build_number_cells("Significant associations", "Smallest p"),
    ]
    rows = []
    for record in variables:
        numbers = build_number_cells(record["n_findings"], _format_exact_p_value(record["least_p"]))
        rows.append(Row([Cell(record["variable"]), Cell(record["classes"]), *numbers]))
    return Table("variables", header, rows)


def build_pair_table(
    pairs: Sequence[Mapping[str, Any]], adjusted_column: str, options: Mapping[str, Any]
) -> Table:
    header = [Cell("Feature"), Cell("Variable"), Cell("Test")]
    header += build_number_cells("Patients", "Effect size", "p", "Adjusted p")
    rows = []
    for record in pairs:
        adjusted_p = record[adjusted_column]
        is_bound = options["correction"] == "westfall-young" and is_at_floor(
            adjusted_p, options["permutations"]
        )
        feature = find_feature(record["feature"])
        cells = [
            Cell(record["feature"], tag="code", detail=feature.name if feature else ""),
            Cell(
                record["variable"], detail=f"higher in {record['higher_in']}" if record["higher_in"] else ""
            ),
            Cell(record["test"], "tight"),
            *build_number_cells(
                record["n"],
                format_decimal(record["effect"]),
                _format_exact_p_value(record["p"]),
                format_p_value(adjusted_p, True) if is_bound else _format_exact_p_value(adjusted_p),
            ),
        ]
        rows.append(Row(cells, "chosen" if record["finding"] else ""))
    return Table("pairs", header, rows, "sortable leading")
