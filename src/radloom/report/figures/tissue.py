"""The label images and charts of a report on tissue maps."""

import base64
import io
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
from matplotlib.colors import ListedColormap
from PIL import Image

from radloom.imaging.parameter_maps import find_quantity
from radloom.report.figures.style import (
    MODEL_COLOUR,
    RenderedFigure,
    create_axes,
)
from radloom.tissue.model import METHODS
from radloom.tissue.views import DecisionPlane


def render_label_map(labels: np.ndarray, colours: Sequence[str]) -> str:
    """Encode a label map as a `data:` URL, transparent where it is 0."""
    image = Image.fromarray(labels)
    buffer = io.BytesIO()
    image.putpalette(bytes(3) + b"".join(bytes.fromhex(colour[1:]) for colour in colours))
    image.save(buffer, "png", transparency=0)
    return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def format_channel_title(channel: str, relative: Collection[str] = ()) -> str:
    if channel in relative:
        return f"{channel} (within-tumour z-score)"
    return f"{channel} ({quantity.unit})" if (quantity := find_quantity(channel)) else channel


def plot_decision_plane(
    plane: DecisionPlane, colours: Sequence[str], relative: Collection[str]
) -> RenderedFigure:
    titles = [format_channel_title(channel, relative) for channel in plane.channels]
    with create_axes((3.3, 3.2), xlabel=titles[0], ylabel=[*titles, "Voxels"][1]) as axes:
        for rows, colour in zip(plane.examples, colours, strict=False):
            if len(titles) == 2:
                axes.plot(
                    *rows.T,
                    "o",
                    color=colour,
                    markersize=2.8,
                    markeredgewidth=0.25,
                    markeredgecolor="#1c272c",
                )
            else:
                axes.hist(rows[:, 0], 48, plane.limits[0], color=colour, alpha=0.85)
        x_limits, y_limits = [*plane.limits, axes.get_ylim()][:2]
        colour_options = {
            "cmap": ListedColormap(list(colours)),
            "vmin": -0.5,
            "vmax": len(colours) - 0.5,
            "alpha": 0.3,
        }
        axes.imshow(
            plane.classes,
            extent=(*x_limits, *y_limits),
            origin="lower",
            aspect="auto",
            interpolation="none",
            **colour_options,
        )
        axes.set(xlim=x_limits, ylim=y_limits)
        return RenderedFigure.from_axes(axes)


def plot_accuracies(summary: pd.DataFrame) -> RenderedFigure:
    """Boxes span the quartiles, and whiskers the 5th to the 95th percentile."""
    parts = {"med": "median", "q1": "p25", "q3": "p75", "whislo": "p05", "whishi": "p95"}
    boxes = [
        {part: 100 * row[name] for part, name in parts.items()} | {"label": METHODS[row["classifier"]].title}
        for row in summary[::-1].to_dict("records")
    ]
    with create_axes((9.6, 3.3), ylabel="Held-out balanced accuracy (%)") as axes:
        axes.bxp(
            boxes,
            showfliers=False,
            patch_artist=True,
            boxprops={"facecolor": "#cfe0e3", "edgecolor": MODEL_COLOUR},
            medianprops={"color": MODEL_COLOUR, "linewidth": 2},
        )
        return RenderedFigure.from_axes(axes)


def plot_changes(changes: pd.DataFrame, measure: str, title: str, colours: dict[str, str]) -> RenderedFigure:
    """A line for each tumour and class, from before to after."""
    classes = list(dict.fromkeys(changes["class"]))
    with create_axes(ylabel=title) as axes:
        for position, name in enumerate(classes):
            values = changes.loc[
                changes["class"] == name, [f"{measure}_before", f"{measure}_after"]
            ].to_numpy()
            ends = (position - 0.28, position + 0.28)
            colour = colours[name]
            axes.plot(ends, values.T, "-o", color=colour, markersize=5, linewidth=1.4)
            axes.plot(
                [ends[0]] * len(values), values[:, 0], "o", color=colour, markerfacecolor="w", markersize=5
            )
        axes.set_xticks(range(len(classes)), classes, rotation=25, ha="right", rotation_mode="anchor")
        if measure == "volume_ml":
            axes.set_ylim(bottom=0)
        axes.set_xlim(-0.6, len(classes) - 0.4)
        return RenderedFigure.from_axes(axes)
