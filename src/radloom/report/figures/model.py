"""Figures with a row for each feature or subgroup: importance, the nomogram, and the forest plot."""

from typing import Any

import numpy as np
import pandas as pd

from radloom.models.trained.nomogram import Nomogram
from radloom.report.figures.style import (
    DARK_GREY,
    GREY,
    LIGHT_GREY,
    MODEL_COLOUR,
    RenderedFigure,
    create_axes,
    shorten_name,
    wrap_text,
)

MAX_SUBGROUP_COUNT = 30
_WIDTH = 9.4


def plot_importance(features: pd.DataFrame, metric: str) -> RenderedFigure:
    rows = features.dropna(subset="importance").sort_values("importance", ascending=False, kind="stable")
    positions = np.arange(len(rows))
    label = f"Permutation importance (decrease in held-out {metric})"
    with create_axes((_WIDTH, 0.9 + 0.23 * len(rows)), xlabel=label) as axes:
        axes.axvline(0, color=GREY, linewidth=1)
        axes.barh(positions, rows["importance"], 0.62, color=MODEL_COLOUR, alpha=0.8)
        ends = (rows["importance"] + side * rows["importance_sd"] for side in (-1, 1))
        axes.hlines(positions, *ends, color="k", linewidth=0.9)
        pairs = zip(rows["feature"], rows["n_alike"], strict=True)
        axes.set_yticks(
            positions,
            [shorten_name(name, 56) + (f" (+{count})" if count else "") for name, count in pairs],
            size=9.5,
        )
        axes.set(ylim=(len(rows) - 0.4, -0.6))
        return RenderedFigure.from_axes(axes)


def plot_subgroups(table: pd.DataFrame, metric: str, overall: float, chance: float) -> RenderedFigure:
    positions = np.arange(len(table)) + 0.5 * pd.factorize(table["variable"])[0]
    names, estimates = [], []
    for row in table.to_dict("records"):
        level = shorten_name(row["level"] or "unknown", 30)
        names.append(f"{shorten_name(row['variable'], 24)}: {level} (n = {row['n_patients']})")
        interval = "{estimate:z.2f} ({low:z.2f} to {high:z.2f})".format(**row).replace("-", "−")
        estimates.append("not estimable" if np.isnan(row["estimate"]) else interval)
    with create_axes((_WIDTH, 1 + 0.25 * (positions[-1] + 1)), xlabel=f"Held-out {metric} (95% CI)") as axes:
        axes.axvline(chance, color=GREY, linestyle="--", linewidth=1)
        axes.axvline(overall, color=MODEL_COLOUR, linewidth=1, alpha=0.5)
        axes.hlines(positions, table["low"], table["high"], MODEL_COLOUR, alpha=0.45, linewidth=3)
        axes.plot(table["estimate"], positions, "o", color=MODEL_COLOUR)
        axes.set_yticks(positions, names, size=9.5)
        for position, text in zip(positions, estimates, strict=True):
            axes.text(1.02, position, text, transform=axes.get_yaxis_transform(), va="center", size=9.5)
        axes.set(xlim=(2 * chance - 1.01, 1.02), ylim=(positions[-1] + 0.7, -0.7))
        axes.tick_params("y", length=0)
        axes.spines["left"].set_visible(False)
        return RenderedFigure.from_axes(axes)


def plot_nomogram(nomogram: Nomogram, predicted: str) -> RenderedFigure:
    total = nomogram.prediction.length
    step = next(size for size in (10, 20, 50, 100, 200) if total <= 12 * size)
    point_ticks = np.arange(0, 101, 10)
    totals = np.arange(0, total + 1e-6, step)
    total_scale = 100 / total
    scales = [
        ("Points", point_ticks, point_ticks, 100.0),
        *((name, scale.values, scale.points, scale.length) for name, scale in nomogram.features.items()),
        ("Total points", totals, totals * total_scale, 100.0),
        (predicted, nomogram.prediction.values, nomogram.prediction.points * total_scale, 100.0),
    ]
    with create_axes((_WIDTH, 0.3 + 0.56 * len(scales))) as axes:
        axes.vlines(point_ticks, 0, len(scales) - 2.6, color=LIGHT_GREY, linewidth=0.6)
        for row, (_, values, points, length) in enumerate(scales):
            _draw_scale(
                axes, row, values, points, length, MODEL_COLOUR if 0 < row < len(scales) - 2 else DARK_GREY
            )
        axes.set_yticks(
            range(len(scales)), [wrap_text(shorten_name(name, 90), 32) for name, *_ in scales], size=9.5
        )
        axes.set(xlim=(-6, 105), ylim=(len(scales) - 0.4, -0.6), xticks=[])
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
        return RenderedFigure.from_axes(axes)


def _draw_scale(
    axes: Any, row: int, values: np.ndarray, points: np.ndarray, length: float, colour: str
) -> None:
    axes.plot([0, length], [row, row], color=colour, linewidth=1.5)
    axes.plot(points, [row] * len(points), "|", color=colour, markersize=7)
    # A label that would overlap its neighbour goes below the line, or is omitted if it overlaps there too.
    right_edges = {-0.24: -np.inf, 0.28: -np.inf}
    for position, value in sorted(zip(points, values, strict=True)):
        text = f"{value:.6g}".replace("-", "−")
        if (
            offset := next(
                (offset for offset in right_edges if position - 0.7 * len(text) > right_edges[offset]), None
            )
        ) is not None:
            axes.text(position, row + offset, text, ha="center", va="center", size=9)
            right_edges[offset] = position + 0.7 * len(text)
