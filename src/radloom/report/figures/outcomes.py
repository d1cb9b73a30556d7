"""The figures of multi-class, continuous and survival outcomes."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from radloom.models.evaluation.performance import RATES, MulticlassPerformance, SurvivalPerformance
from radloom.report.figures.style import (
    BASELINE_COLOUR,
    DARK_GREY,
    GREY,
    LIGHT_GREY,
    MODEL_COLOUR,
    UNIT_LIMITS,
    RenderedFigure,
    create_axes,
    get_class_line_style,
    wrap_text,
)

_GROUP_COLOURS = {"low": MODEL_COLOUR, "high": BASELINE_COLOUR}


def plot_class_roc_curves(performance: MulticlassPerformance) -> RenderedFigure:
    with create_axes(xlabel="1 − specificity", ylabel="Sensitivity") as axes:
        axes.plot([0, 1], [0, 1], color=LIGHT_GREY, linewidth=1)
        lines = [
            axes.plot([0, *RATES], [0, *curve.heights], linewidth=2, **get_class_line_style(index))[0]
            for index, curve in enumerate(performance.rocs.values())
        ]
        names = [f"{wrap_text(name)}, AUC {curve.area:.2f}" for name, curve in performance.rocs.items()]
        axes.set(xlim=UNIT_LIMITS, ylim=UNIT_LIMITS)
        axes.legend(lines, names, loc="lower right", fontsize=min(10.5, 110 / len(names)))
        return RenderedFigure.from_axes(axes)


def plot_agreement(predictions: pd.DataFrame) -> RenderedFigure:
    with create_axes(xlabel="Predicted value", ylabel="Observed value") as axes:
        ends = np.percentile(predictions[["score", "outcome"]], [0, 100])
        axes.plot(ends, ends, "--", color=GREY, linewidth=1)
        axes.plot(
            predictions["score"],
            predictions["outcome"],
            "o",
            color=MODEL_COLOUR,
            alpha=0.6,
            markeredgewidth=0,
        )
        return RenderedFigure.from_axes(axes)


def plot_residuals(predictions: pd.DataFrame) -> RenderedFigure:
    with create_axes(xlabel="Predicted value", ylabel="Residual (observed − predicted)") as axes:
        axes.axhline(0, linestyle="--", color=GREY, linewidth=1)
        errors = predictions["outcome"] - predictions["score"]
        axes.plot(predictions["score"], errors, "o", color=MODEL_COLOUR, alpha=0.6, markeredgewidth=0)
        return RenderedFigure.from_axes(axes)


def plot_kaplan_meier(performance: SurvivalPerformance, time: str) -> RenderedFigure:
    end = max(curve.times[-1] for curve in performance.curves.values())
    ticks = [tick for tick in np.array(MaxNLocator(6).tick_values(0, end)) if 0 <= tick <= end]
    with create_axes(xlabel=wrap_text(time, 50), ylabel="Survival probability") as axes:

        def write_below(text: str, time: float, line: int, **style: Any) -> None:
            coordinates = {"xycoords": axes.get_xaxis_transform(), "textcoords": "offset points"}
            axes.annotate(text, (time, 0), (0, -48 - 14 * line), **coordinates, **style)

        write_below("Number at risk", 0, 0, color=DARK_GREY, size=9.5)
        for row, (name, curve) in enumerate(performance.curves.items()):
            group = performance.groups[name]
            colour = _GROUP_COLOURS[name]
            event_count = group.events.sum() / performance.predictions_per_case
            case_count = len(group.times) / performance.predictions_per_case
            label = f"{name.capitalize()} risk (n = {case_count:.0f}, events = {event_count:.0f})"
            axes.step(curve.times, curve.survival, where="post", color=colour, linewidth=2, label=label)
            axes.fill_between(
                curve.times, curve.low, curve.high, step="post", color=colour, alpha=0.1, linewidth=0
            )
            censored = np.unique(group.times[~group.events])
            axes.plot(censored, curve.survival[curve.find_indices(censored)], "|", color=colour, markersize=7)
            for tick in ticks:
                at_risk_count = (group.times >= tick).sum() / performance.predictions_per_case
                write_below(f"{at_risk_count:.0f}", tick, row + 1, ha="center", color=colour)
        axes.set(xlim=(0, 1.02 * end), ylim=UNIT_LIMITS, xticks=ticks)
        axes.legend(loc="best")
        return RenderedFigure.from_axes(axes)


def plot_time_dependent_auc(performance: SurvivalPerformance, time: str) -> RenderedFigure:
    table = performance.aucs
    with create_axes(xlabel=wrap_text(time, 50), ylabel="Time-dependent AUC") as axes:
        axes.axhline(0.5, linestyle="--", color=GREY, linewidth=1)
        axes.fill_between(
            table.index, table["low"], table["high"], color=MODEL_COLOUR, alpha=0.1, linewidth=0
        )
        axes.plot(table.index, table["value"], "o-", color=MODEL_COLOUR)
        axes.set(ylim=UNIT_LIMITS)
        return RenderedFigure.from_axes(axes)
