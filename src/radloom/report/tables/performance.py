"""Tables of model performance, for a study or an external validation. `summary` is that of `summary.json`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import pandas as pd

from radloom.models.stats.p_values import format_p_value
from radloom.models.validation.config import ValidationConfig
from radloom.report.formatting import format_decimal, format_interval, format_percent, format_significant
from radloom.report.tables.table import Cell, Row, Table, build_estimate_cell, build_number_cells

_VALIDATION_NAMES = {
    "nested": "nested cross-validation",
    "bbc": "bootstrap bias-corrected cross-validation",
    "632+": "the .632+ bootstrap",
    "holdout": "hold-out validation",
    "sites": "leave-one-site-out cross-validation",
}
_HAZARD_RATIO_NAMES = {
    "high_risk": "High-risk versus low-risk group",
    "per_sd": "Per standard deviation of the score",
}


class IntervalMarker(NamedTuple):
    """An estimate drawn on the metric's scale. `colour` names a CSS variable."""

    estimate: float
    low: float | None = None
    high: float | None = None
    colour: str = ""


def _build_interval_row(name: str, detail: str, result: Mapping[str, Any], colour: str) -> Row:
    values = result["estimate"], result["low"], result["high"]
    cells = [Cell(name, detail=detail), build_estimate_cell(*values, css_class="tight")]
    return Row(cells, graphic=IntervalMarker(*values, colour=colour))


def _build_interval_table(name: str, metric_name: str, rows: list[Row]) -> Table:
    return Table(name, [Cell(""), Cell(f"{metric_name} (95% CI)", "tight")], rows)


def build_performance_table(summary: Mapping[str, Any], metric_name: str, config: ValidationConfig) -> Table:
    is_temporal = config.method == "holdout" and config.date
    method = "temporal validation" if is_temporal else _VALIDATION_NAMES[str(config.method)]
    rows = [_build_interval_row("Model", f"including model selection, by {method}", summary, "model")]
    if new_site := summary["sites"] and summary["sites"]["new_site"]:
        rows.append(_build_interval_row("At a new site", "95% prediction interval", new_site, "model"))
    if baseline := summary["baseline"]:
        rows.append(_build_interval_row("Volume alone", baseline["column"], baseline, "baseline"))
    label = Cell("Best score in model selection", detail="subject to selection bias: do not report it")
    best_score = summary["search_best"]
    rows.append(Row([label, Cell(format_decimal(best_score), "tight")], "soft", IntervalMarker(best_score)))
    return _build_interval_table("performance", metric_name, rows)


def build_external_performance_table(summary: Mapping[str, Any], metric_name: str) -> Table:
    rows = [
        _build_interval_row("External validation", "without refitting or recalibration", summary, "model")
    ]
    expected = summary["expected"] or {}
    if all(isinstance(expected.get(key), int | float) for key in ("estimate", "low", "high")):
        rows.append(_build_interval_row("Expected", "from the development study", expected, "baseline"))
    return _build_interval_table("performance", metric_name, rows)


def build_added_value_table(clinical: Mapping[str, Any], metric_name: str) -> Table:
    variables = ", ".join(clinical["variables"])
    rows = [
        _build_interval_row("Clinical only", variables, clinical["clinical_only"], "baseline"),
        _build_interval_row("Radiomics only", "", clinical["radiomics_only"], "baseline"),
        _build_interval_row("Combined", "the final model", clinical["both"], "model"),
    ]
    return _build_interval_table("added_value", metric_name, rows)


def build_site_table(sites: Mapping[str, Any], metric_name: str, list_each_site: bool) -> Table:
    rows = []
    if sites["within_sites"]["estimate"] is not None:
        detail = "these sites, weighted by their number of patient pairs"
        rows.append(_build_interval_row("Model, within sites", detail, sites["within_sites"], "model"))
    if site_only := sites["site_only"]:
        is_paired = site_only["gain"] is not None
        detail = "on the model’s splits" if is_paired else "by cross-validation, across sites"
        rows.append(_build_interval_row("Site alone", detail, site_only, "baseline"))
    by_site = sites["by_site"] if list_each_site else []
    for site in sorted(by_site, key=lambda site: site["estimate"] is None):
        name = site["site"] or "Unknown site"
        if site["estimate"] is None:
            note = Cell("Not estimable: too few distinct outcomes", "soft")
            rows.append(Row([Cell(name, detail=site["outcomes"]), note]))
        else:
            detail = f"{site['outcomes']}; weight {format_percent(site['weight'])}"
            rows.append(_build_interval_row(name, detail, site, "soft"))
    return _build_interval_table("sites", metric_name, rows)


def build_metric_table(summary: Mapping[str, Any], metric_names: Mapping[str, str], repeats: int) -> Table:
    def build_row(label: str, values: Mapping[str, float], css_class: str = "soft") -> Row:
        texts = (format_decimal(values[key]) for key in metric_names)
        return Row([Cell(label), *build_number_cells(*texts)], css_class)

    rows = [build_row("Held-out patients", summary["metrics"], css_class="")]
    if summary["kind"] == "survival":
        intervals = (format_interval(*summary["intervals"][key]) for key in metric_names)
        rows.append(Row([Cell("95% CI"), *build_number_cells(*intervals)], "soft"))
        rows.append(build_row("Null model", dict.fromkeys(metric_names, 0.5) | summary["without_features"]))
    if repeats > 1:
        rows.append(build_row(f"SD over {repeats} repeats", summary["sd_over_repeats"]))
    return Table("metrics", [Cell(""), *build_number_cells(*metric_names.values())], rows)


def build_class_table(summary: Mapping[str, Any]) -> Table:
    titles = build_number_cells("Patients", "AUC (95% CI)", "Sensitivity", "Specificity", "PPV")
    rows = []
    for record in summary["classes"]:
        rates = (format_decimal(record[key]) for key in ("sensitivity", "specificity", "ppv"))
        auc = build_estimate_cell(record["auc"], record["low"], record["high"])
        patient_count = Cell(record["n_patients"], "number")
        rows.append(Row([Cell(record["class"]), patient_count, auc, *build_number_cells(*rates)]))
    return Table("classes", [Cell("Class (one-vs-rest)"), *titles], rows)


def build_hazard_ratio_table(summary: Mapping[str, Any]) -> Table:
    titles = build_number_cells("Hazard ratio (95% CI)", "Proportional hazards, p")
    rows = []
    for key, name in _HAZARD_RATIO_NAMES.items():
        ratio = summary["hazard_ratios"][key]
        p_value = ratio["proportional_p"]
        css_class = "number flag" if p_value is not None and p_value < 0.05 else "number"
        estimate = build_estimate_cell(ratio["value"], ratio["low"], ratio["high"])
        rows.append(Row([Cell(name), estimate, Cell(format_p_value(p_value), css_class)]))
    return Table("hazard_ratios", [Cell("Held-out risk score"), *titles], rows)


def build_error_table(summary: Mapping[str, Any], errors: pd.DataFrame, has_previews: bool) -> Table:
    """Tabulate the largest prediction `errors`. Each row's `graphic` is its patient id."""
    if summary["kind"] == "survival":
        title = f"Predicted survival probability at {summary['horizon']:g}"
    elif summary["kind"] == "continuous":
        title = "Predicted"
    else:
        title = "Predicted probability of the observed class"
    rows = []
    for record in errors.to_dict("records"):
        observed, predicted = _format_error(summary, record)
        cells = [Cell(record["patient_id"], "word"), Cell(observed), Cell(predicted, "number")]
        rows.append(Row(cells, graphic=record["patient_id"]))
    header = [Cell("Patient"), Cell("Outcome"), Cell(title, "number")]
    return Table("most_wrong", header, rows, "mistakes" if has_previews else "mistakes narrow")


def _format_error(summary: Mapping[str, Any], record: Mapping[Any, Any]) -> tuple[str, str]:
    """Return the observed outcome and the prediction of one patient."""
    outcome = record["outcome"]
    match summary["kind"]:
        case "continuous":
            return format_significant(outcome, 4), format_significant(record["score"], 4)
        case "survival":
            status = "Event" if outcome else "Censored"
            survival = record[f"survival_{summary['horizon']:.12g}"]
            return f"{status} at {format_significant(record['time'], 4)}", format_decimal(survival)
        case "multiclass":
            return str(outcome), format_decimal(1 - record["error"])
        case _:
            return "Positive" if outcome else "Negative", format_decimal(1 - record["error"])
