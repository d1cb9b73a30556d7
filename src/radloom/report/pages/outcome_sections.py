"""The report's metric names, explanations and figures for each outcome kind."""

from typing import Any, NamedTuple

import pandas as pd

from radloom.models.evaluation.performance import (
    BinaryPerformance,
    ContinuousPerformance,
    MulticlassPerformance,
    PerformanceReport,
    SurvivalPerformance,
)
from radloom.report.figures import binary, outcomes
from radloom.report.figures.calibration import plot_calibration, plot_confusion_matrix, plot_decision_curve
from radloom.report.figures.style import RenderedFigure


class Wording(NamedTuple):
    meaning: str
    metrics: dict[str, str]
    """The names of the metrics, the primary metric first."""
    secondary_metrics: tuple[str, ...]
    """The metrics shown with the primary metric in the tables and figure of model selection."""


WORDINGS = {
    "binary": Wording(
        "The area under the ROC curve (AUC) is the probability that a positive patient scores higher than a "
        "negative one: 0.5 is chance level, and 1 is perfect discrimination. CI is the confidence interval.",
        {
            "auc": "AUC",
            "accuracy": "Accuracy",
            "sensitivity": "Sensitivity",
            "specificity": "Specificity",
            "ppv": "PPV",
            "npv": "NPV",
            "mcc": "Matthews correlation coefficient",
            "average_precision": "Average precision",
            "brier": "Brier score",
        },
        ("accuracy", "sensitivity", "specificity"),
    ),
    "multiclass": Wording(
        "The macro AUC is the mean one-vs-rest area under the ROC curve of the classes: 0.5 is chance level, "
        "and 1 is perfect discrimination. CI is the confidence interval.",
        {
            "macro_auc": "Macro AUC",
            "accuracy": "Accuracy",
            "balanced_accuracy": "Balanced accuracy",
            "macro_f1": "Macro F1",
            "brier": "Brier score",
        },
        ("accuracy", "balanced_accuracy"),
    ),
    "continuous": Wording(
        "R² is the proportion of the outcome’s variance explained by the predictions: 0 equals predicting "
        "the mean, a negative value is worse, and 1 is perfect. CI is the confidence interval.",
        {
            "r2": "R²",
            "rmse": "Root mean squared error",
            "mae": "Mean absolute error",
            "spearman": "Spearman’s correlation",
        },
        ("spearman",),
    ),
    "survival": Wording(
        "Harrell’s concordance index (C-index) is the probability that, of two patients, the one with the "
        "earlier event has the higher predicted risk: 0.5 is chance level, and 1 is perfect discrimination. "
        "CI is the confidence interval.",
        {
            "c_index": "C-index",
            "uno_c": "Uno’s C",
            "auc_at_horizon": "AUC at the horizon",
            "brier_at_horizon": "Brier score at the horizon",
            "integrated_brier": "Integrated Brier score",
        },
        ("uno_c", "auc_at_horizon"),
    ),
}


def plot_outcome_figures(
    performance: PerformanceReport, summary: dict[str, Any]
) -> dict[str, RenderedFigure]:
    calibration_labels = ("Predicted probability", "Observed proportion")
    if isinstance(performance, BinaryPerformance):
        return {
            "roc": binary.plot_roc_curve(performance),
            "precision": binary.plot_precision_recall(performance, summary["metrics"]["average_precision"]),
            "score": binary.plot_scores(performance.first_predictions, performance.threshold),
            "confusion": plot_confusion_matrix(performance.confusion, ["Negative", "Positive"]),
            "calibration": plot_calibration(performance.calibration, *calibration_labels),
            "decision": plot_decision_curve(performance.benefits, "Threshold probability"),
        }
    if isinstance(performance, MulticlassPerformance):
        return {
            "roc": outcomes.plot_class_roc_curves(performance),
            "confusion": plot_confusion_matrix(performance.confusion, list(performance.rocs)),
            "calibration": plot_calibration(performance.calibration, *calibration_labels),
        }
    if isinstance(performance, SurvivalPerformance):
        predicted_label = f"Predicted survival probability at {performance.horizon:g}"
        return {
            "groups": outcomes.plot_kaplan_meier(performance, summary["time"]),
            "auc": outcomes.plot_time_dependent_auc(performance, summary["time"]),
            "calibration": plot_calibration(
                performance.calibration, predicted_label, "Observed survival (Kaplan–Meier)"
            ),
            "decision": plot_decision_curve(
                performance.benefits, f"Threshold probability of an event by {performance.horizon:g}"
            ),
        }
    assert isinstance(performance, ContinuousPerformance)
    return {
        "agreement": outcomes.plot_agreement(performance.first_predictions),
        "residuals": outcomes.plot_residuals(performance.first_predictions),
    }


def build_outcome_tables(performance: PerformanceReport) -> dict[str, pd.DataFrame | None]:
    """Return the figures' source data that no other file of the output directory contains."""
    return {
        "calibration": getattr(performance, "calibration", None),
        "decision_curve": getattr(performance, "benefits", None),
    }
