"""The figures of a binary outcome, and of model selection."""

import numpy as np
import pandas as pd
from matplotlib.colors import to_hex, to_rgb

from radloom.models.evaluation.performance import RATES, BinaryPerformance
from radloom.report.figures.style import (
    BASELINE_COLOUR,
    CLASS_COLOURS,
    DARK_GREY,
    GREY,
    LIGHT_GREY,
    MODEL_COLOUR,
    UNIT_LIMITS,
    RenderedFigure,
    create_axes,
)


def plot_roc_curve(performance: BinaryPerformance) -> RenderedFigure:
    rocs = performance.rocs
    styles = {
        "training": ("Training", GREY, ":"),
        "search": ("Validation", DARK_GREY, "--"),
        "test": ("Test", MODEL_COLOUR, "-"),
        "volume": ("Volume alone", BASELINE_COLOUR, "-"),
    }
    with create_axes(xlabel="1 − specificity", ylabel="Sensitivity") as axes:
        axes.fill_between(RATES, rocs["test"].heights, color=MODEL_COLOUR, alpha=0.07, linewidth=0)
        axes.plot([0, 1], [0, 1], color=LIGHT_GREY, linewidth=1)
        for key, curve in rocs.items():
            name, colour, style = styles[key]
            label = f"{name}, AUC {curve.area:.2f}"
            width = 2 if style == "-" else 1.3
            axes.plot([0, *RATES], [0, *curve.heights], style, color=colour, linewidth=width, label=label)
        axes.set(xlim=UNIT_LIMITS, ylim=UNIT_LIMITS)
        axes.legend(loc="lower right")
        return RenderedFigure.from_axes(axes)


def plot_precision_recall(performance: BinaryPerformance, average: float) -> RenderedFigure:
    with create_axes(xlabel="Recall (sensitivity)", ylabel="Precision (PPV)") as axes:
        label = f"Test, average precision {average:.2f}"
        axes.plot(RATES, performance.precisions, color=MODEL_COLOUR, linewidth=2, label=label)
        axes.axhline(performance.prevalence, color=GREY, linestyle="--", linewidth=1, label="Chance")
        axes.set(xlim=UNIT_LIMITS, ylim=UNIT_LIMITS)
        axes.legend(loc="best")
        return RenderedFigure.from_axes(axes)


def plot_feature_count(table: pd.DataFrame, metrics: dict[str, str]) -> RenderedFigure:
    """`metrics` names the columns to draw, the primary metric first."""
    lines = dict(zip(metrics, CLASS_COLOURS, strict=False))
    positions = np.arange(len(table))
    with create_axes(
        (9.4, 3), xlabel="Number of selected features", ylabel="Cross-validated performance"
    ) as axes:
        for position in positions[table["chosen"]]:
            axes.axvspan(position - 0.3, position + 0.3, color=MODEL_COLOUR, alpha=0.1, linewidth=0)
        for metric, colour in lines.items():
            width = 2.2 if colour == MODEL_COLOUR else 1
            axes.plot(
                positions,
                table[metric],
                "o-",
                color=colour,
                linewidth=width,
                markersize=2 * width,
                label=metrics[metric],
            )
        tick_step = 1 + len(table) // 16
        y_min = max(min(table[list(metrics)].min().min(), 0), -1)
        axes.set(
            ylim=(y_min - 0.01, 1.01), xticks=positions[::tick_step], xticklabels=table["keep"][::tick_step]
        )
        axes.legend(loc="upper right" if "r2" in metrics else "lower right", ncols=2)
        return RenderedFigure.from_axes(axes)


def plot_scores(predictions: pd.DataFrame, threshold: float) -> RenderedFigure:
    with create_axes(ylabel="Predicted probability") as axes:
        names = []
        for label, (name, colour) in enumerate([("Negative", "#7d8a91"), ("Positive", MODEL_COLOUR)]):
            scores = np.sort(predictions["score"][predictions["outcome"] == label])
            # Steps of the golden ratio spread neighbours apart without a random draw.
            offsets = (np.arange(len(scores)) * 0.618 + 0.5) % 1 - 0.5
            axes.plot(label + 0.5 * offsets, scores, "o", color=colour, alpha=0.75, markeredgewidth=0)
            names.append(f"{name} (n = {len(scores)})")
        axes.axhline(threshold, color=GREY, linestyle="--", linewidth=1)
        axes.set(xlim=(-0.6, 1.6), ylim=(-0.02, 1.02), xticks=[0, 1], xticklabels=names)
        return RenderedFigure.from_axes(axes)


def get_heat_colour(fraction: float) -> str:
    """Return a cell's CSS colours for a value at `fraction` (0 to 1) of the table's range."""
    background = 1 - fraction * (1 - np.array(to_rgb(MODEL_COLOUR)))
    return f"background: {to_hex(tuple(background))}; color: {'#fff' if fraction > 0.62 else 'inherit'}"
