"""Masks stored as pictures: palettes, colours, transparency, and edges that were smoothed or compressed."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from radloom.core.errors import RadloomError
from radloom.core.volumes import Image
from radloom.io.errors import translate_read_errors
from radloom.io.images.formats import choose_index
from radloom.io.images.pictures import Raster, read_picture_geometry, read_raster
from radloom.io.masks.base import THRESHOLD_REMEDY
from radloom.io.masks.label_images import MIN_FULL_SCALE, Labels, has_soft_edges

_MIN_LOSSY_CONTRAST = 32
"""JPEG's error is several grey levels, so labels closer to 0 than this cannot be recovered."""
_EDGE_LEVELS = (0.12, 0.88)
_EDGE_WINDOW = (1, 5, 5)
"""A smoothed edge is narrower than this, so intermediate levels that fill it are another label."""
_HUE_TOLERANCE = 0.4
_MAX_THIN_COLOURS = 16
_FULL_SCALE = 255


def read_picture_labels(path: Path, threshold: float | None) -> Labels:
    with translate_read_errors(path):
        grid, volume_count = read_picture_geometry(path)
        raster = read_raster(path, grid, choose_index(None, volume_count, str(path)))
    array, names = _decode_labels(raster, path) if threshold is None else (_get_brightness(raster), {})
    return Labels(Image(array, grid, str(path), placed=False), threshold, names)


def _decode_labels(raster: Raster, path: Path) -> tuple[NDArray, dict[int, str]]:
    """The labels, and names for those that are colours."""
    brightness = _get_brightness(raster)
    labels, names = _get_exact_labels(raster, brightness)
    is_coloured = raster.indices is labels or bool(names)
    min_top_label = 0 if is_coloured else MIN_FULL_SCALE
    if raster.is_lossy or has_soft_edges(labels, min_top_label):
        if _has_one_hue(raster, brightness):
            return _threshold_at_half(brightness, raster.is_lossy, path), {}
        if raster.is_lossy or len(np.unique(labels)) > _MAX_THIN_COLOURS:
            raise RadloomError(
                f"{path} has several colours that blend into each other, so it holds no exact labels. Save "
                "the mask alone as PNG, with one flat colour for each region and no smoothing."
            )
    if names and labels.all():
        raise RadloomError(
            f"{path} is in colour, and no pixel is black or transparent, so its background is unknown. "
            "Save the mask with a black background."
        )
    return labels, names


def _has_one_hue(raster: Raster, brightness: NDArray) -> bool:
    from scipy.ndimage import minimum_filter

    is_bright = brightness > brightness.max() / 2
    if raster.is_lossy:  # Chroma is stored at half resolution, and is wrong near edges.
        is_bright = minimum_filter(is_bright, _EDGE_WINDOW)
    colours = raster.colours[is_bright]
    hues = colours / colours.max(axis=-1, keepdims=True).clip(1)
    return not hues.size or bool(np.ptp(hues, axis=0).max() < _HUE_TOLERANCE)


def _get_brightness(raster: Raster) -> NDArray:
    """Grey levels with transparent pixels as 0. One colour on a transparent background is its opacity."""
    luma = raster.compute_luma()
    if raster.alpha is None or raster.alpha.all() or not raster.alpha.any():
        return luma
    visible = raster.colours[raster.alpha > 0]
    if (visible == visible[0]).all() and (raster.alpha == raster.alpha.max()).sum() < len(visible):
        return raster.alpha
    return np.where(raster.alpha > 0, luma, 0) if luma[raster.alpha > 0].any() else raster.alpha


def _get_exact_labels(raster: Raster, brightness: NDArray) -> tuple[NDArray, dict[int, str]]:
    """A label for each grey level, palette index or colour, and the names of colours."""
    if raster.is_lossy or brightness is raster.alpha or not raster.find_coloured_pixels().any():
        return brightness, {}
    background = ~raster.colours.any(axis=-1)
    if raster.alpha is not None and raster.alpha.any():
        background |= raster.alpha == 0
    # An optimiser may have reordered the palette, so that index 0 is not the background.
    if raster.indices is not None and (not background.any() or (background & (raster.indices == 0)).any()):
        return raster.indices, {}
    levels = raster.colours >> 8 if raster.colours.dtype == np.uint16 else raster.colours
    labels = levels.astype(np.int32) @ np.array([1 << 16, 1 << 8, 1], np.int32)
    labels[background] = 0
    return labels, {label: f"rgb_{label:06x}" for label in np.unique(labels).tolist()}


def _threshold_at_half(brightness: NDArray, is_lossy: bool, path: Path) -> NDArray[np.uint8]:
    """The region whose edge lies halfway between the background and the foreground's level."""
    from scipy.ndimage import minimum_filter

    level = float(brightness.max())
    if not level:
        return np.zeros(brightness.shape, np.uint8)
    if is_lossy:
        level = float(np.median(brightness[brightness > level / 2]))  # Ringing overshoots the level.
    low, high = (level * fraction for fraction in _EDGE_LEVELS)
    is_intermediate = (brightness > low) & (brightness < high)
    has_plateau = minimum_filter(is_intermediate, _EDGE_WINDOW, mode="constant").any()
    if has_plateau or (is_lossy and level < _MIN_LOSSY_CONTRAST):
        raise RadloomError(
            f"{path} has {len(np.unique(brightness))} grey levels up to {brightness.max():g}, which are "
            "neither exact labels nor the edge of one region. If it is a scan, image and mask are swapped. "
            f"If it has several labels, save it as PNG without smoothing. {THRESHOLD_REMEDY}"
        )
    return (brightness >= level / 2) * np.uint8(_FULL_SCALE)
