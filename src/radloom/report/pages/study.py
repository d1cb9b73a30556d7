"""The report of a study: one self-contained HTML file that loads no external resource."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from radloom.io.yaml_files import to_yaml
from radloom.models.evaluation.permutation_importance import CORRELATION_THRESHOLD
from radloom.models.trained.linear_formula import build_formula, find_nonlinear_steps
from radloom.models.trained.nomogram import MAX_SCALE_COUNT, build_nomogram
from radloom.report.document import Report
from radloom.report.feature_descriptions import describe_feature
from radloom.report.figures import binary, model
from radloom.report.figures.feature_sets import plot_description_figures
from radloom.report.pages.external_validation import plot_stability
from radloom.report.pages.outcome_sections import WORDINGS, build_outcome_tables, plot_outcome_figures
from radloom.report.pages.reporting_section import build_reporting_section
from radloom.report.rendering import build_report
from radloom.study.results.summary import METRIC_NAMES
from radloom.study.runner import StudyResult

_MAX_RANK = 300
_MAX_FEATURE_COUNT = 200
_MAX_TERM_COUNT = 200


def render_report(result: StudyResult) -> Report:
    # Reports are shared, so they name the input files without their directories.
    study = result.study.to_document(Path())
    study |= {key: Path(study[key]).name for key in ("data", "outcomes") if key in study}
    if result.study.repeats:
        study["robustness"]["repeats"] = [path.name for path in result.study.repeats]
    problems = result.problems[result.problems["patient_id"] != ""]
    analysis = result.analysis
    leaderboard = result.leaderboard
    top_candidates = leaderboard[(leaderboard["rank"] <= _MAX_RANK) | leaderboard["in_model"]]
    selected_features = _describe_selected_features(result)
    formula = _build_formula_context(result)
    data = build_outcome_tables(analysis.performance) | {
        "subgroups": result.subgroups,
        "chosen_features": selected_features,
    }
    data |= {"formula": formula.get("terms"), "formula_constants": formula.get("constants")}
    data |= {"formula_combat": formula.get("harmonising")}
    reporting = build_reporting_section(result)
    metric = METRIC_NAMES[analysis.outcome.metric]
    report = build_report(
        "report.html.jinja",
        data | reporting.tables,
        reporting=reporting,
        search_metrics=_get_search_metrics(result),
        result=result,
        summary=result.summary,
        baseline=result.summary["baseline"],
        study=study,
        study_text=to_yaml(study),
        plan=analysis.validation.config,
        analysis=analysis,
        wording=WORDINGS[analysis.outcome.kind],
        metric=metric,
        chance=analysis.outcome.chance,
        chosen=selected_features[:_MAX_FEATURE_COUNT].to_dict("records"),
        correlation_threshold=CORRELATION_THRESHOLD,
        model_formula=formula,
        leaderboard=top_candidates.to_dict("records"),
        stages=[
            stage
            for stage in leaderboard.columns[1:-3]
            if leaderboard[stage].nunique() > 1 or stage == "classify"
        ],
        feature_sets=analysis.feature_sets.to_dict("records"),
        findings=analysis.performance,
        model=result.model,
        figures=_plot_figures(result, metric),
        description_figures=result.description
        and plot_description_figures(result.description, metric, analysis.outcome.chance),
        mistakes=result.mistakes,
        mistake_previews=result.mistake_previews,
        failures=problems[problems["severity"] == "failed"].to_dict("records"),
        notes=problems[problems["severity"] != "failed"].to_dict("records"),
        treated=result.columns[result.columns["used"] & (result.columns["note"] != "")].to_dict("records"),
    )
    return replace(report, methods=reporting.methods.markdown)


def _get_search_metrics(result: StudyResult) -> dict[str, str]:
    """Return the names of the metrics shown for model selection, by key, with the primary metric first."""
    outcome = result.analysis.outcome
    wording = WORDINGS[outcome.kind]
    return {key: wording.metrics[key] for key in (outcome.metric, *wording.secondary_metrics)}


def _plot_figures(result: StudyResult, metric: str) -> dict[str, Any]:
    analysis = result.analysis
    groups = result.subgroups
    lines = _get_search_metrics(result)
    return plot_outcome_figures(analysis.performance, result.summary) | {
        "count": len(analysis.by_count) > 1 and binary.plot_feature_count(analysis.by_count, lines),
        "stability": plot_stability(result.stability, result.study.robustness),
        "importance": model.plot_importance(analysis.chosen, metric),
        "subgroups": groups is not None
        and len(groups) <= model.MAX_SUBGROUP_COUNT
        and model.plot_subgroups(groups, metric, result.summary["estimate"], analysis.outcome.chance),
    }


def _describe_selected_features(result: StudyResult) -> pd.DataFrame:
    """Return `result.selection` with the description columns `meaning` and `measured`."""
    card = result.model.card
    table = result.selection
    meanings = [
        ("A clinical variable.", "") if card.get_variable(name) in card.clinical else describe_feature(name)
        for name in table["feature"]
    ]
    return table.join(pd.DataFrame(meanings, table.index, ["meaning", "measured"]))


def _build_formula_context(result: StudyResult) -> dict[str, Any]:
    if (formula := build_formula(result.model)) is None:
        return {"nonlinear": find_nonlinear_steps(result.model)}
    summary = result.summary
    nomogram = build_nomogram(formula)
    predicted = {
        "binary": f"Probability of {summary['target']} = {summary['positive']}",
        "survival": f"Survival probability at {formula.horizon:g}",
    }.get(summary["kind"], summary["target"])
    return {
        "nonlinear": [],
        "formula": formula,
        "terms": formula.terms,
        "constants": formula.constants,
        "harmonising": formula.combat_terms,
        "nomogram": nomogram and model.plot_nomogram(nomogram, predicted),
        "max_term_count": _MAX_TERM_COUNT,
        "max_scale_count": MAX_SCALE_COUNT,
    }
