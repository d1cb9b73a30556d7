"""Small arrays for a report: a slice of a tissue map, and a classifier's decision regions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from radloom.core.geometry import find_bounding_box, pad_box
from radloom.core.volumes import Image
from radloom.imaging.grid_mapping import resample_to_grid
from radloom.imaging.parameter_maps import find_quantity
from radloom.tissue.base import Labeller, TissueMap

MAX_DISPLAYED_CHANNELS = 3
_MARGIN_MM = 12
_PLANE_PIXELS = 140


@dataclass(frozen=True, eq=False)
class SliceView:
    """A tumour's largest slice, as a radiologist sees it. `size` is its height and width in millimetres."""

    greys: dict[str, NDArray[np.uint8]]
    labels: NDArray[np.uint8]
    size: tuple[float, float]


def build_slice_view(images: Mapping[str, Image], tissue_map: TissueMap) -> SliceView:
    """Unmeasured voxels get the label after the last class."""
    display_labels = np.where(tissue_map.labels, tissue_map.labels, len(tissue_map.classes) + 1).astype(
        np.uint8
    )
    labels = tissue_map.voxels.to_image(display_labels).upright()
    grid = labels.grid
    axis = grid.slice_axis
    index = int(np.count_nonzero(np.moveaxis(labels.array, axis, 0), axis=(1, 2)).argmax())
    tumour = find_bounding_box(labels.array > 0)
    assert tumour is not None
    box = list(pad_box(tumour, np.ceil(_MARGIN_MM / grid.spacing).astype(int), grid.shape))
    box[axis] = slice(index, index + 1)
    labels = labels.cropped(tuple(box))

    def to_plane(image: Image) -> NDArray:
        return image.array.take(0, axis)[:: 1 if axis == 0 else -1]

    greys = {
        channel: _to_greyscale(to_plane(resample_to_grid(images[channel], labels)), channel)
        for channel in tissue_map.voxels.channels[:MAX_DISPLAYED_CHANNELS]
    }
    height, width = np.delete(labels.grid.shape * grid.spacing, axis).tolist()
    return SliceView(greys, to_plane(labels).copy(), (height, width))


def _to_greyscale(values: NDArray, channel: str) -> NDArray[np.uint8]:
    is_finite = np.isfinite(values)
    if quantity := find_quantity(channel):
        low, high = max(quantity.low, -quantity.high / 4), quantity.high
    else:
        low, high = np.percentile(values[is_finite], [1, 99.5]) if is_finite.any() else (0, 1)
    return (255 * (np.where(is_finite, values, low).clip(low, high) - low) / (high - low or 1)).astype(
        np.uint8
    )


@dataclass(frozen=True, eq=False)
class DecisionPlane:
    """The class that is given along one or two channels, with example voxels of each class."""

    channels: tuple[str, ...]
    limits: list[tuple[float, float]]
    classes: NDArray[np.intp]
    """Indexed by the last channel first."""
    examples: list[NDArray]


def compute_decision_planes(labeller: Labeller, examples: Sequence[NDArray]) -> list[DecisionPlane]:
    """One for each pair of the first channels. Others are at the median of the nearest example's class."""
    from scipy.spatial import KDTree

    points = np.concatenate(examples)
    medians = np.concatenate(
        [np.tile(np.median(rows, axis=0), (len(rows), 1)) for rows in examples if len(rows)]
    )
    low, high = points.min(axis=0), points.max(axis=0)
    margin = np.where(high > low, high - low, 1) / 6
    low = low - margin
    high = high + margin
    planes = []
    for index, channel in enumerate(labeller.channels):
        if quantity := find_quantity(channel):
            low[index] = max(low[index], quantity.low)
            high[index] = min(high[index], quantity.high)
    displayed = range(min(len(low), MAX_DISPLAYED_CHANNELS))
    for pair in map(list, combinations(displayed, min(len(low), 2))):
        ticks = [np.linspace(low[index], high[index], 2 * _PLANE_PIXELS + 1)[1::2] for index in pair]
        mesh = np.stack(np.meshgrid(*ticks), axis=-1)
        spans = (high - low)[pair]
        mesh_points = mesh.reshape(-1, len(pair))
        inputs = medians[KDTree(points[:, pair] / spans).query(mesh_points / spans)[1]]
        inputs[:, pair] = mesh_points
        planes.append(
            DecisionPlane(
                tuple(labeller.channels[index] for index in pair),
                [(low[index], high[index]) for index in pair],
                labeller.probabilities(inputs).argmax(axis=1).reshape(-1, _PLANE_PIXELS),
                [rows[:, pair] for rows in examples],
            )
        )
    return planes
