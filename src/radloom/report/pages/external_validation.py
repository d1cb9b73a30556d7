"""The page of an external validation, and the figure of the features' stability."""

import numpy as np
import pandas as pd

from radloom.models.evaluation.tables import find_largest_errors
from radloom.models.outcomes import OUTCOMES
from radloom.models.validation.config import ValidationConfig
from radloom.models.validation.fold_preprocessing import StabilityRule
from radloom.report.document import Report
from radloom.report.figures.style import (
    BASELINE_COLOUR,
    MODEL_COLOUR,
    RenderedFigure,
    create_axes,
)
from radloom.report.pages.outcome_sections import WORDINGS, build_outcome_tables, plot_outcome_figures
from radloom.report.rendering import build_report
from radloom.study.prediction.external_validation import Evaluation
from radloom.study.results.summary import METRIC_NAMES

_MAX_POINT_COUNT = 1000


def render_evaluation(evaluation: Evaluation, source: str) -> Report:
    summary = evaluation.summary
    problems = evaluation.problems
    return build_report(
        "evaluation.html.jinja",
        build_outcome_tables(evaluation.performance),
        evaluation=evaluation,
        source=source,
        summary=summary,
        model=evaluation.model,
        findings=evaluation.performance,
        plan=ValidationConfig(method="holdout", repeats=1),
        trials="the external validation cohort",
        wording=WORDINGS[summary["kind"]],
        metric=METRIC_NAMES[summary["metric"]],
        chance=OUTCOMES[summary["kind"]].chance,
        figures=plot_outcome_figures(evaluation.performance, summary),
        problems=problems[problems["patient_id"] != ""].to_dict("records"),
        mistakes=find_largest_errors(evaluation.predictions, summary["kind"], summary.get("horizon")),
        mistake_previews=[],
    )


def plot_stability(table: pd.DataFrame | None, rule: StabilityRule | None) -> RenderedFigure | None:
    if table is None or rule is None:
        return None
    table = (
        table.dropna().sort_values("icc", ascending=False).assign(rank=lambda rows: np.arange(len(rows)) + 1)
    )
    table = table[:: len(table) // _MAX_POINT_COUNT + 1]
    with create_axes(
        (9.2, 3.2), xlabel="Features, ranked by ICC", ylabel="Intraclass correlation (ICC)"
    ) as axes:
        axes.fill_between(
            table["rank"], table["low"], table["high"], color=MODEL_COLOUR, alpha=0.15, linewidth=0
        )
        axes.plot(table["rank"], table["icc"], color=MODEL_COLOUR, linewidth=2)
        axes.axhline(rule.min_icc, color=BASELINE_COLOUR, linestyle="--", linewidth=1)
        axes.set(ylim=(min(table["icc"].min(), 0) - 0.01, 1.01))
        return RenderedFigure.from_axes(axes)
