"""Figures that compare feature sets."""

import numpy as np
import pandas as pd

from radloom.models.evaluation.performance import RATES
from radloom.models.evaluation.signatures import Signature
from radloom.report.figures import correlation
from radloom.report.figures.style import (
    BASELINE_COLOUR,
    GREY,
    LIGHT_GREY,
    MODEL_COLOUR,
    UNIT_LIMITS,
    RenderedFigure,
    create_axes,
    get_class_line_style,
)
from radloom.study.results.descriptive import Description

_MAX_SET_COUNT = 30
_MAX_CURVE_COUNT = 14


def plot_description_figures(description: Description, metric: str, chance: float) -> dict[str, object]:
    by_set = description.by_set
    signatures = description.signatures[:_MAX_SET_COUNT]
    return {
        "significant": _plot_significant_features(by_set[:_MAX_SET_COUNT])
        if by_set is not None and len(by_set) > 1
        else "",
        "metric": _plot_metric_by_set(signatures, metric, chance) if signatures else "",
        "roc": _plot_roc_by_set(signatures)
        if 0 < len(signatures) <= _MAX_CURVE_COUNT and signatures[0].roc is not None
        else "",
        "correlations": {
            name: (
                correlation.plot_correlation_matrix(correlations),
                correlation.plot_correlation_histogram(correlations),
            )
            for name, correlations in description.correlations.items()
        },
    }


def _plot_significant_features(by_set: pd.DataFrame) -> RenderedFigure:
    positions = np.arange(len(by_set))
    with create_axes((9.4, 3.9), ylabel="Mean AUC of features\nwith p < 0.05 (bars)") as axes:
        axes.bar(positions, by_set["auc_mean"] - 0.5, bottom=0.5, color=MODEL_COLOUR, alpha=0.75, width=0.6)
        axes.set(ylim=(0.5, 1))
        axes.set_xticks(positions, by_set.index, rotation=35, ha="right")
        counts = axes.twinx()
        counts.plot(positions, by_set["n_significant"], "o-", color=BASELINE_COLOUR)
        counts.set_ylabel("Number of features\nwith p < 0.05 (line)", color=BASELINE_COLOUR)
        counts.set(ylim=(0, 1.1 * max(by_set["n_significant"].max(), 1)))
        counts.spines["right"].set_visible(True)
        return RenderedFigure.from_axes(axes)


def _plot_metric_by_set(signatures: list[Signature], metric: str, chance: float) -> RenderedFigure:
    positions = np.arange(len(signatures))
    with create_axes((4.6, max(4.1, 0.24 * len(positions))), xlabel=metric) as axes:
        low, high = (
            [getattr(signature.held_out, end) for signature in signatures] for end in ("low", "high")
        )
        axes.axvline(chance, color=GREY, linestyle="--", linewidth=1)
        axes.hlines(positions, low, high, MODEL_COLOUR, alpha=0.45, linewidth=3)
        axes.plot(
            [signature.held_out.value for signature in signatures],
            positions,
            "o",
            color=MODEL_COLOUR,
            label="Held out",
        )
        axes.plot(
            [signature.training for signature in signatures],
            positions,
            "o",
            color="#7d8a91",
            fillstyle="none",
            label="Training",
        )
        axes.set_yticks(positions, [signature.feature_set for signature in signatures])
        axes.invert_yaxis()
        axes.figure.legend(loc="outside upper center", ncols=2)
        return RenderedFigure.from_axes(axes)


def _plot_roc_by_set(signatures: list[Signature]) -> RenderedFigure:
    with create_axes(xlabel="1 − specificity", ylabel="Sensitivity") as axes:
        axes.plot([0, 1], [0, 1], color=LIGHT_GREY, linewidth=1)
        lines = []
        for index, signature in enumerate(signatures):
            assert signature.roc is not None
            lines += axes.plot([0, *RATES], [0, *signature.roc], linewidth=1.3, **get_class_line_style(index))
        axes.set(xlim=UNIT_LIMITS, ylim=UNIT_LIMITS)
        names = [signature.feature_set for signature in signatures]
        axes.legend(lines, names, loc="lower right", fontsize=7.5, ncols=1 + len(names) // 8)
        return RenderedFigure.from_axes(axes)
