"""Heat maps, and the histogram of correlations."""

import numpy as np
import pandas as pd
from matplotlib.colors import LinearSegmentedColormap

from radloom.models.stats.correlation import Correlations
from radloom.report.figures.style import (
    BASELINE_COLOUR,
    GREY,
    MODEL_COLOUR,
    RenderedFigure,
    create_axes,
    shorten_name,
)

_DIVERGING = LinearSegmentedColormap.from_list(
    "diverging", ["#06343c", MODEL_COLOUR, "#fff", BASELINE_COLOUR, "#6b3a06"]
).with_extremes(bad="#b9c0c4")
_MAX_LABEL_COUNT = 60


def plot_heat_map(
    cells: pd.DataFrame,
    colour_limit: float,
    legend: str,
    size: tuple[float, float],
    *,
    marked: np.ndarray | None = None,
    show_names: bool = True,
    **labels: str,
) -> RenderedFigure:
    """Colours run from `-reach` to `colour_limit`, and NaN is grey. Tick labels are shown if they fit."""
    with create_axes(size, **labels) as axes:
        image = axes.imshow(
            cells, _DIVERGING, vmin=-colour_limit, vmax=colour_limit, aspect="auto", interpolation="none"
        )
        for axis, names in ((axes.xaxis, cells.columns), (axes.yaxis, cells.index)):
            tick_labels = (
                [shorten_name(str(name)) for name in names]
                if show_names and len(names) <= _MAX_LABEL_COUNT
                else []
            )
            axis.set_ticks(range(len(tick_labels)), tick_labels, fontsize=7)
        if marked is not None:
            axes.plot(*np.nonzero(marked)[::-1], "o", color="#fff", markersize=3.5, markeredgecolor="#1c272c")
        axes.tick_params(length=0)
        axes.tick_params("x", rotation=90)
        axes.spines[:].set_visible(False)
        axes.figure.colorbar(image, label=legend, shrink=0.6).outline.set_visible(False)
        return RenderedFigure.from_axes(axes)


def plot_correlation_matrix(correlations: Correlations) -> RenderedFigure | None:
    """Return None if every feature is constant."""
    matrix = correlations.matrix
    if matrix.empty:
        return None
    # At half a page's width, names would leave no room for the map.
    label = f"{len(matrix):,} features, clustered"
    return plot_heat_map(
        matrix, 1, "Pearson correlation coefficient", (4.6, 4.1), show_names=False, xlabel=label
    )


def plot_correlation_histogram(correlations: Correlations) -> RenderedFigure:
    with create_axes(xlabel="Pearson correlation coefficient", ylabel="Number of feature pairs") as axes:
        axes.stairs(correlations.counts, correlations.edges, fill=True, color=MODEL_COLOUR)
        for side in (-1, 1):
            axes.axvline(side * correlations.threshold, color=GREY, linestyle="--", linewidth=1)
        axes.set(xlim=(-1, 1), xticks=np.linspace(-1, 1, 5))
        return RenderedFigure.from_axes(axes)
