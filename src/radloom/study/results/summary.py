"""A study's result as the plain data of `summary.json`, and in words."""

from typing import Any

import numpy as np
import pandas as pd

from radloom import __version__
from radloom.models.evaluation.analysis import Analysis
from radloom.models.stats.p_values import format_p_relation, is_at_floor
from radloom.study.config import Study
from radloom.study.dataset import StudyInputs

METRIC_NAMES = {"auc": "AUC", "macro_auc": "macro AUC", "r2": "R²", "c_index": "C-index"}


def format_metric(summary: dict[str, Any]) -> str:
    name = METRIC_NAMES[summary["metric"]]
    article = "an" if name[0] in "AR" else "a"
    subject = f"the time to {summary['target']}" if summary["time"] else summary["target"]
    estimate = "{estimate:z.2f} (95% CI {low:z.2f} to {high:z.2f})".format(**summary)
    return f"{subject} with {article} {name} of {estimate}"


def build_summary(
    study: Study, inputs: StudyInputs, analysis: Analysis, stability: pd.DataFrame | None
) -> dict[str, Any]:
    estimate = analysis.validation.estimate
    baseline = analysis.baseline
    outcome = analysis.outcome
    validation = analysis.validation
    members = [analysis.space[index] for index in validation.choice.members]
    summary = {
        "metric": outcome.metric,
        "estimate": estimate.value,
        "low": estimate.low,
        "high": estimate.high,
        "validation": study.validation.method,
        "target": study.target,
        "kind": outcome.kind,
        "positive": study.positive,
        "time": study.time,
        "n_patients": len(np.unique(outcome.patients)),
        "n_positive": None if study.positive is None else outcome.counts[0],
        "n_rows": len(outcome.y),
        "n_features": len(analysis.columns),
        "n_feature_sets": len(analysis.space.sets),
        "n_candidates": len(analysis.space),
        "search_best": round(float(validation.search.metrics.max()), 6),
        "metrics": analysis.metrics["value"].to_dict(),
        "sd_over_repeats": analysis.metrics["sd"].to_dict(),
        "permutation_p": validation.p_value,
        "permutation_p_is_bound": is_at_floor(validation.p_value, len(validation.permuted)),
        "n_permutations": len(validation.permuted),
        "chosen_pipelines": [
            {"feature_set": feature_set.name, "pipeline": str(pipeline)} for feature_set, pipeline in members
        ],
        "chosen_features": list(analysis.chosen.query("in_model")["feature"]),
        "baseline": baseline and {"column": baseline.column} | baseline.to_summary(),
        "seed": study.seed,
        "radloom": __version__,
    }
    return to_json_value(
        summary | analysis.performance.to_summary() | _summarise_generalisation(inputs, analysis, stability)
    )


def _summarise_generalisation(
    inputs: StudyInputs, analysis: Analysis, stability: pd.DataFrame | None
) -> dict[str, Any]:
    patient_covariates = inputs.patient_covariates
    added_value = analysis.added_value
    temporal = None
    if patient_covariates.dates is not None:
        test_ids = list(analysis.adjuster.context.test_ids)
        first_date = patient_covariates.dates[test_ids].min()
        start = (
            first_date.date().isoformat() if isinstance(first_date, pd.Timestamp) else f"{first_date:.12g}"
        )
        temporal = {"column": patient_covariates.dates.name, "test_from": start, "n_tested": len(test_ids)}
    return {
        "site": None if patient_covariates.sites is None else patient_covariates.sites.name,
        "sites": analysis.sites and analysis.sites.to_summary(),
        "combat": patient_covariates.combat and patient_covariates.combat.model_dump(mode="json"),
        "clinical": added_value and {"variables": list(inputs.clinical)} | added_value.to_summary(),
        "temporal": temporal,
        "robustness": None
        if stability is None
        else {
            "n_judged": len(stability),
            "n_stable": int(stability["stable"].sum()),
            "n_patients": int(stability["n_patients"].max()),
        },
    }


def to_json_value(value: Any) -> Any:
    """Return `value` with each non-finite number, at any depth, replaced by None."""
    if isinstance(value, dict):
        return {key: to_json_value(item) for key, item in value.items()}
    if isinstance(value, list):
        return [*map(to_json_value, value)]
    if isinstance(value, float):
        return float(value) if np.isfinite(value) else None
    return value


def describe_permutation_test(summary: dict[str, Any]) -> list[str]:
    """The terminal's line on the permutation test, if one ran."""
    if summary["permutation_p"] is None:
        return []
    is_bound = summary["permutation_p_is_bound"]
    relation = format_p_relation(summary["permutation_p"], is_bound=is_bound)
    remedy = ", the smallest that so many can give" if is_bound else ""
    return [f"Against {summary['n_permutations']:,} permutations of the outcome, {relation}{remedy}."]


def describe_sites(summary: dict[str, Any]) -> list[str]:
    """The terminal's lines on the sites. There are none for a single site."""
    if not (sites := summary["sites"]):
        return []
    lines = []
    if sites["site_only"]:
        lines.append(f"With the sites pooled, the site alone gives {format_interval(sites['site_only'])}.")
    if sites["within_sites"]["estimate"] is not None:
        scope = "these sites" if summary["validation"] == "sites" else "sites"
        lines.append(f"Within {scope}, the model gives {format_interval(sites['within_sites'])}.")
    return lines


def format_interval(estimate: dict[str, Any]) -> str:
    return "{estimate:z.2f} ({low:z.2f} to {high:z.2f})".format(**estimate)
