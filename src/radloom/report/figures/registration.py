"""A quality-control figure of an image registration."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from radloom.core.geometry import Grid
from radloom.core.volumes import Image, Mask, Volume
from radloom.imaging.grid_mapping import resample_to_grid
from radloom.imaging.registration.alignment import compute_mask_centroid, get_grid_centre
from radloom.io.atomic import replace_atomically

if TYPE_CHECKING:
    from radloom.services.registration import Registered

_PIXELS = 320
_TILE = 40
# The patient's axes along each panel's rows and columns, in radiological convention.
_PLANES = {
    "Axial": ((0, 1, 0), (1, 0, 0)),
    "Coronal": ((0, 0, -1), (1, 0, 0)),
    "Sagittal": ((0, 0, -1), (0, 1, 0)),
}


def draw_registration(fixed: Image, fixed_mask: Mask | None, result: Registered, path: Path) -> None:
    """Save three planes, in two colours with the masks' outlines, and as a chequerboard."""
    smaller = min(fixed, result.image, key=lambda volume: volume.array.size * volume.grid.voxel_volume).grid
    centre = get_grid_centre(smaller)
    for mask, image in ((result.mask, result.image), (fixed_mask, fixed)):
        centre = centre if mask is None else compute_mask_centroid(mask, image)
    step = np.median(smaller.shape * smaller.spacing) * 1.1 / _PIXELS
    views = [_build_view(centre, step, *axes) for axes in _PLANES.values()]
    fixed_slices, registered_slices = (_render_grey_slices(image, views) for image in (fixed, result.image))
    tiles = (np.indices((_PIXELS, _PIXELS)) // _TILE).sum(axis=0) % 2 == 0
    figure = Figure((10, 7.4), layout="constrained")
    panels = figure.subplots(2, 3, subplot_kw={"xticks": [], "yticks": []})
    for plane, view, first, second, (top, bottom) in zip(
        _PLANES, views, fixed_slices, registered_slices, panels.T, strict=True
    ):
        top.set_title(plane)
        top.imshow(np.dstack([second, first, second]))
        bottom.imshow(np.where(tiles, first, second), "gray", vmin=0, vmax=1)
        for mask, colour in ((fixed_mask, "deepskyblue"), (result.mask, "orange")):
            if mask is not None and (mask_slice := np.nan_to_num(_sample_view(mask, view))).max() > 0.5:
                top.contour(mask_slice, [0.5], colors=colour, linewidths=1.2)
    legend = (
        "Fixed image: green, mask blue. Registered image: magenta, mask orange. Edges should be continuous."
    )
    figure.supxlabel(f"{legend}\n{result.alignment.describe()}", fontsize=9)
    with replace_atomically(path) as temporary_path:
        figure.savefig(temporary_path, dpi=100)


def _build_view(centre: NDArray, step: float, down: tuple[int, ...], across: tuple[int, ...]) -> Volume:
    affine = np.eye(4)
    affine[:3] = np.column_stack([step * np.array([np.cross(down, across), down, across]).T, centre])
    shape = (1, _PIXELS, _PIXELS)
    return Volume(np.zeros(shape, bool), Grid(shape, affine).sampled(shape, (0, -_PIXELS / 2, -_PIXELS / 2)))


def _sample_view(volume: Volume, view: Volume) -> NDArray:
    return resample_to_grid(Image(volume.array, volume.grid), view).array[0]


def _render_grey_slices(image: Image, views: list[Volume]) -> NDArray:
    planes = np.array([_sample_view(image, view) for view in views])
    finite_values = planes[np.isfinite(planes)]
    low, high = np.percentile(finite_values, [1, 99.5]) if finite_values.size else (0, 1)
    return np.nan_to_num((planes - low) / (high - low or 1)).clip(0, 1)
