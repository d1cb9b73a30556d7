"""Tables of model selection, and the descriptive tables of feature sets."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from radloom.models.evaluation.signatures import Signature
from radloom.models.stats.p_values import format_p_value
from radloom.report.figures.binary import get_heat_colour
from radloom.report.formatting import MISSING, format_decimal, format_percent
from radloom.report.tables.table import Cell, Row, Table, build_estimate_cell, build_number_cells


def build_feature_set_table(
    feature_sets: Sequence[Mapping[str, Any]],
    summary: Mapping[str, Any],
    metric_name: str,
    search_metrics: Mapping[str, str],
) -> Table:
    """`search_metrics` maps the key of each cross-validation metric to its name."""
    titles = [f"Held-out {metric_name}", "p", "p, Holm", "Selection frequency"]
    titles += [f"Search: {name}" for name in search_metrics.values()]
    selected_sets = {pipeline["feature_set"] for pipeline in summary["chosen_pipelines"]}
    rows = []
    for record in feature_sets:
        cells = [
            Cell(record["feature_set"], detail=str(record["pipeline"])),
            Cell(format_decimal(record["estimate"]), "number", tag="b"),
            *build_number_cells(format_p_value(record["p"]), format_p_value(record["p_holm"])),
            Cell(format_percent(record["share_chosen"]), "number"),
            *(Cell(format_decimal(record[f"search_{key}"]), "number soft") for key in search_metrics),
        ]
        rows.append(Row(cells, "chosen" if record["feature_set"] in selected_sets else ""))
    header = [Cell("Feature set and its pipeline"), *build_number_cells(*titles)]
    return Table("feature_sets", header, rows, "sortable")


def build_heat_map_table(scores: pd.DataFrame) -> Table:
    """`scores` has a row per feature selection method and a column per learner."""
    minimum = scores.min().min()
    score_range = (scores.max().max() - minimum) or 1

    def build_cell(score: float) -> Cell:
        css_style = "" if pd.isna(score) else get_heat_colour((score - minimum) / score_range)
        return Cell(format_decimal(score), css_style=css_style)

    rows = [Row([Cell(name, is_header=True), *map(build_cell, row)]) for name, row in scores.iterrows()]
    return Table("selectors_by_learners", [Cell(""), *map(Cell, scores.columns)], rows, "heat")


def build_leaderboard_table(
    candidates: Sequence[Mapping[str, Any]], stages: Sequence[str], metric: str, metric_name: str
) -> Table:
    header = [
        Cell("Rank", "number"),
        *(Cell(stage.replace("_", " ").replace("classify", "learner").capitalize()) for stage in stages),
        *build_number_cells(f"Search {metric_name}", "Selection frequency"),
    ]
    rows = []
    for record in sorted(candidates, key=lambda record: not record["in_model"]):
        cells = [
            Cell(record["rank"], "number"),
            *(Cell(record[stage], "word") for stage in stages),
            Cell(format_decimal(record[f"search_{metric}"], 3), "number"),
            Cell(format_percent(record["share_chosen"]), "number"),
        ]
        rows.append(Row(cells, "chosen" if record["in_model"] else ""))
    return Table("leading_candidates", header, rows, "sortable leading")


def build_signature_table(
    signatures: Sequence[Signature], feature_counts: pd.DataFrame, metric_name: str
) -> Table:
    titles = build_number_cells(f"Training {metric_name}", "Held out (95% CI)", *feature_counts.columns)
    rows = []
    for index, signature in enumerate(signatures):
        held_out = signature.held_out
        cells = [
            Cell(signature.feature_set, "word"),
            Cell(format_decimal(signature.training), "number soft"),
            build_estimate_cell(held_out.value, held_out.low, held_out.high),
            *build_number_cells(*feature_counts.iloc[index]),
        ]
        rows.append(Row(cells))
    return Table("each_sets_own_model", [Cell("Feature set"), *titles], rows)


def build_univariable_table(by_set: pd.DataFrame) -> Table:
    titles = build_number_cells(
        "Features", "p < 0.05", "Their AUC, mean ± SD", "Significant at a false discovery rate of 5%"
    )
    rows = []
    for name, record in zip(by_set.index, by_set.to_dict("records"), strict=True):
        auc = f"{format_decimal(record['auc_mean'], 3)} ± {format_decimal(record['auc_sd'], 3)}"
        texts = f"{record['n_features']:,}", record["n_significant"], auc, record["n_discoveries"]
        rows.append(Row([Cell(name), *build_number_cells(*texts)]))
    return Table("each_feature_alone", [Cell("Feature set"), *titles], rows)


def build_correlation_table(counts: pd.DataFrame) -> Table:
    titles = build_number_cells(*(f"With {name}" for name in counts.columns))
    texts = counts.astype("string").fillna(MISSING)
    rows = [Row([Cell(name), *build_number_cells(*row)]) for name, row in texts.iterrows()]
    return Table("correlation_between_features", [Cell("Feature set"), *titles], rows, "narrow")
