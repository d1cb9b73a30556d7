"""Calibration plots, decision curves and confusion matrices."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.colors import LinearSegmentedColormap

from radloom.report.figures.style import (
    BASELINE_COLOUR,
    DARK_GREY,
    GREY,
    MODEL_COLOUR,
    UNIT_LIMITS,
    RenderedFigure,
    create_axes,
    get_class_line_style,
    wrap_text,
)


def plot_calibration(table: pd.DataFrame, predicted: str, observed: str) -> RenderedFigure:
    """Plot one curve per class if `table` has a column `class`, and otherwise a single curve."""
    groups = list(table.groupby("class", sort=False)) if "class" in table else [("", table)]
    with create_axes(xlabel=predicted, ylabel=observed) as axes:
        axes.plot([0, 1], [0, 1], "--", color=GREY, linewidth=1)
        lines = []
        for index, (_, rows) in enumerate(groups):
            style = get_class_line_style(index)
            axes.vlines(rows["predicted"], rows["low"], rows["high"], color=style["color"], alpha=0.4)
            lines += axes.plot(rows["predicted"], rows["observed"], marker="o", markersize=5, **style)
        if len(groups) > 1:
            axes.legend(
                lines, [wrap_text(str(name)) for name, _ in groups], fontsize=min(9.5, 110 / len(groups))
            )
        axes.set(xlim=UNIT_LIMITS, ylim=UNIT_LIMITS)
        return RenderedFigure.from_axes(axes)


def plot_decision_curve(table: pd.DataFrame, threshold_label: str) -> RenderedFigure:
    styles = {
        "model": ("Model", MODEL_COLOUR, 2),
        "volume": ("Volume alone", BASELINE_COLOUR, 1.3),
        "treat_all": ("Treat all", DARK_GREY, 1),
    }
    with create_axes(xlabel=threshold_label, ylabel="Net benefit") as axes:
        for column, (name, colour, width) in styles.items():
            if column in table:
                dashes = "--" if column == "treat_all" else "-"
                axes.plot(
                    table["threshold"], table[column], dashes, color=colour, linewidth=width, label=name
                )
        axes.axhline(0, color=GREY, linewidth=1, label="Treat none")
        top = np.nanmax([0.02, table[["model", "treat_all"]].max().max()])
        axes.set(xlim=(0, 1), ylim=(-0.2 * top, 1.3 * top))
        axes.legend(loc="upper right", ncols=2, fontsize=9.5)
        return RenderedFigure.from_axes(axes)


def plot_confusion_matrix(counts: np.ndarray, classes: Sequence[str]) -> RenderedFigure:
    colour_map = LinearSegmentedColormap.from_list("", ["#f4f7f7", MODEL_COLOUR])
    names = [wrap_text(name, 12) for name in classes]
    positions = np.arange(len(classes))
    font_size = min(10.5, 60 / len(classes))
    proportions = counts / counts.sum(axis=1, keepdims=True).clip(1e-9)
    with create_axes(xlabel="Predicted class", ylabel="True class") as axes:
        axes.pcolormesh(
            positions, positions, proportions, cmap=colour_map, vmin=0, vmax=1, edgecolors="white"
        )
        for (row, column), proportion in np.ndenumerate(proportions):
            text = f"{proportion:.0%}\n({counts[row, column].round(1):g})"
            axes.text(
                column,
                row,
                text,
                ha="center",
                va="center",
                color="w" if proportion > 0.7 else "k",
                size=font_size,
            )
        axes.set_xticks(positions, names, rotation=90 * (len(names) > 3), size=font_size)
        axes.set_yticks(positions, names, size=font_size)
        axes.invert_yaxis()
        axes.spines[:].set_visible(False)
        return RenderedFigure.from_axes(axes)
