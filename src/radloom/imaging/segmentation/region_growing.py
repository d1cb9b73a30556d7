"""Growing a lesion from one point and its diameter, slice by slice."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from radloom.core.errors import RadloomError
from radloom.core.geometry import Orientation, pad_box
from radloom.core.volumes import Image, Mask
from radloom.imaging.missing_values import fill_missing_voxels
from radloom.imaging.segmentation.contour import (
    DIAMETER,
    Outline,
    find_best_threshold,
    fit_contour,
    grow_region,
)

# Lengths are in diameters, and odds are natural logarithms.
_VIEW_RADIUS = 1.1
_MAX_HALF_LENGTH = 1.5
_CORE_RADIUS = 0.38
_BACKGROUND_RADII = (0.55, 0.8)
_EXPECTED_RADIUS = 0.48
_EXPECTED_HALF_LENGTH = 0.6
_PRIOR_WEIGHT = 9.0
_MAX_PRIOR = 1.5
_MAX_LOG_ODDS = 3.0
_BLUR = 0.02
_LEVELS = 64
_LEVEL_BLUR = 3.0
_MIN_AREA_FRACTION = 0.03
_PASSES = 2
_SHELL_PIXELS = 6
_CONTINUITY_WEIGHT = 0.1
_BACKGROUND_HALF_LENGTH = 0.25
_LEAK_GROWTH = 1.5
_MIN_LESION_LOG_ODDS = 0.5
_SIDES = (("feet", "head"), ("front", "back"), ("right", "left"))

_PIXELS = np.indices((2 * round(_VIEW_RADIUS * DIAMETER) + 1,) * 2)
_CENTRE = np.full(2, float(round(_VIEW_RADIUS * DIAMETER)))
_CENTRE_DISTANCES = np.hypot(*(_PIXELS - _CENTRE[:, None, None])) / DIAMETER


class Stop(StrEnum):
    """Why growth ended in one direction."""

    ENDED = "the lesion ended"
    NO_EDGE = "no edge was found, so the diameter set the end"
    LEAK = "the outline began to spread again"
    IMAGE_EDGE = "the image ended"


@dataclass(frozen=True)
class GrownLesion:
    """A mask on the image's grid. `stops` says why growth ended towards each side, such as "head"."""

    mask: Mask
    seed: tuple[float, ...]
    diameter: float
    stops: dict[str, Stop]

    @property
    def volume_ml(self) -> float:
        return float(self.mask.array.sum()) * self.mask.grid.voxel_volume / 1000

    def describe_stops(self) -> str:
        return " ".join(f"Towards the {side}, {stop}." for side, stop in self.stops.items())


class _View:
    """The slices around the seed, resampled so that the lesion is `DIAMETER` pixels across."""

    def __init__(self, image: Image, seed: NDArray, diameter: float) -> None:
        spacing = image.grid.spacing
        index = image.grid.indices_of(seed)
        radius = (
            np.ceil(np.array([_MAX_HALF_LENGTH, _VIEW_RADIUS, _VIEW_RADIUS]) * diameter / spacing).astype(int)
            + 1
        )
        nearest = np.clip(np.rint(index).astype(int), 0, np.array(image.grid.shape) - 1)
        self.box = pad_box(tuple(slice(i, i + 1) for i in nearest), radius, image.grid.shape)
        self.radius = int(radius[0])
        index -= [side.start for side in self.box]
        array = fill_missing_voxels(image.array[self.box])[0].astype(np.float32)
        array = ndimage.gaussian_filter(array, _BLUR * diameter / spacing, mode="nearest", truncate=3)
        self.first = int(nearest[0] - self.box[0].start)
        self.step = spacing[0] / diameter
        self.scale = diameter / DIAMETER / spacing[1:]
        self.origin = index[1:] - _CENTRE * self.scale
        in_image = []
        for axis in (1, 2):
            size = array.shape[axis]
            positions = self.origin[axis - 1] + self.scale[axis - 1] * np.arange(_PIXELS.shape[1])
            in_image.append((positions >= -0.5) & (positions <= size - 0.5))
            positions = positions.clip(0, size - 1)
            low = positions.astype(int)
            fraction = np.expand_dims(positions % 1, (0, 3 - axis)).astype(np.float32)
            array = (
                array.take(low, axis) * (1 - fraction)
                + array.take(np.minimum(low + 1, size - 1), axis) * fraction
            )
        self.grey = array
        self.in_image = np.outer(*in_image)
        self.heights = (np.arange(len(array)) - self.first) * self.step


def _estimate_log_odds(view: _View, inside: NDArray, outside: NDArray) -> tuple[NDArray, NDArray] | None:
    """Each pixel's lesion log-odds, and its grey value from 0 to 1. `None` if there is no contrast."""
    samples = [view.grey[where & view.in_image] for where in (inside, outside)]
    if not all(sample.size and np.isfinite(sample).all() for sample in samples):
        return None
    knots = np.unique([np.quantile(sample, np.linspace(0.005, 0.995, 17)) for sample in samples])
    if knots[-1] - knots[0] <= 1e-5 * np.abs(knots).max():
        return None
    # Half by rank and half by value, so that neither air nor bone takes up most of the levels.
    knot_levels = np.linspace(0, 0.5, len(knots)) + 0.5 * (knots - knots[0]) / (knots[-1] - knots[0])
    densities = []
    for sample in samples:
        counts = np.bincount(
            np.rint(np.interp(sample, knots, knot_levels) * (_LEVELS - 1)).astype(int), minlength=_LEVELS
        )
        densities.append(ndimage.gaussian_filter1d(counts / len(sample), _LEVEL_BLUR) + 1e-4)
    table = np.log(densities[0] / densities[1]).clip(-_MAX_LOG_ODDS, _MAX_LOG_ODDS)
    grey = np.interp(view.grey, knots, knot_levels)
    log_odds = np.interp(grey, np.linspace(0, 1, _LEVELS), table)
    return log_odds, grey


def _track_contours(
    view: _View, log_odds: NDArray, grey: NDArray
) -> tuple[dict[int, Outline], NDArray, list[Stop]]:
    """Outline the seed's slice, then each next one from the last, in both directions."""

    def compute_posterior(position: int, centre: NDArray) -> NDArray:
        radial_distance = np.hypot(*(_PIXELS - centre[:, None, None])) / DIAMETER / _EXPECTED_RADIUS
        distance = np.hypot(radial_distance, view.heights[position] / _EXPECTED_HALF_LENGTH)
        prior = np.minimum(_PRIOR_WEIGHT * (1 - distance), _MAX_PRIOR)
        return np.where(view.in_image, log_odds[position] + prior, -_MAX_LOG_ODDS)

    def fit_slice(position: int, centre: NDArray, depth: NDArray | None) -> tuple[Outline, NDArray]:
        gain = compute_posterior(position, centre) - threshold
        if depth is not None:
            gain += _CONTINUITY_WEIGHT * np.minimum(depth + view.step * DIAMETER, 0)
        contour = fit_contour(
            gain, grow_region(gain, core if depth is None else depth > 0, 0), grey[position], centre
        )
        return contour, contour.compute_depth(*_PIXELS)

    core = _CENTRE_DISTANCES < _CORE_RADIUS
    threshold = find_best_threshold(compute_posterior(view.first, _CENTRE), core)
    inside = np.zeros(log_odds.shape, bool)
    first, first_depth = fit_slice(view.first, _CENTRE, None)
    outlines = {view.first: first}
    stops = []
    inside[view.first] = first_depth > 0
    if not inside.any():
        return {}, inside, []
    for direction in (-1, 1):
        depth = first_depth
        position = view.first + direction
        stop = Stop.IMAGE_EDGE
        max_area = previous_area = inside[view.first].sum()
        while 0 <= position < len(log_odds):
            previous_mask = depth > 0
            contour, depth = fit_slice(position, _PIXELS[:, previous_mask].mean(axis=1), depth)
            area = (depth > 0).sum()
            if area < _MIN_AREA_FRACTION * np.pi * DIAMETER**2 / 4:
                resembles_lesion = np.median(log_odds[position][previous_mask]) > _MIN_LESION_LOG_ODDS
                stop = Stop.NO_EDGE if resembles_lesion else Stop.ENDED
                break
            if previous_area < max_area / 2 and area > _LEAK_GROWTH * previous_area:
                stop = Stop.LEAK
                break
            if abs(position - view.first) == view.radius:
                stop = Stop.NO_EDGE
                break
            max_area = max(max_area, area)
            previous_area = area
            outlines[position] = contour
            inside[position] = depth > 0
            position += direction
        stops.append(stop)
    return outlines, inside, stops


def grow_lesion(image: Image, seed: Sequence[float], diameter: float) -> GrownLesion:
    """Grow the lesion around `seed` (LPS), whose longest `diameter` on that slice is given, in mm."""
    _check_seed(image, seed, diameter)
    axis = image.grid.upright().slice_axis
    slices_first = Orientation((axis, *(other for other in range(3) if other != axis)))
    view = _View(image.upright().reoriented(slices_first), np.array(seed), diameter)
    distance = np.hypot(_CENTRE_DISTANCES, view.heights[:, None, None])
    near = (np.abs(view.heights) < _BACKGROUND_HALF_LENGTH)[:, None, None]
    inside = distance < _CORE_RADIUS
    outside = near & (distance > _BACKGROUND_RADII[0]) & (distance < _BACKGROUND_RADII[1])
    full_mask = np.zeros(image.grid.shape, bool)
    cropped_mask = slices_first.apply(image.grid.to_upright.apply(full_mask))[view.box]
    for _ in range(_PASSES):
        appearance = _estimate_log_odds(view, inside, outside)
        outlines, inside, stops = _track_contours(view, *appearance) if appearance else ({}, inside, [])
        if not outlines:
            break
        outside = ndimage.maximum_filter(inside, (1, 2 * _SHELL_PIXELS + 1, 2 * _SHELL_PIXELS + 1)) & ~inside
    offsets = np.indices(cropped_mask.shape[1:]) - view.origin[:, None, None]
    view_positions = offsets / view.scale[:, None, None]
    for position, outline in outlines.items():
        cropped_mask[position] = outline.compute_depth(*view_positions) > 0
    if not cropped_mask.any():
        raise RadloomError(
            f"Nothing {diameter:g} mm across stands out at {tuple(seed)} in {image.source}. "
            "Check the point and the diameter."
        )
    mask = Mask(
        full_mask, image.grid, image.source, frame_of_reference=image.frame_of_reference, placed=image.placed
    )
    return GrownLesion(mask, tuple(seed), diameter, dict(zip(_SIDES[axis], stops, strict=True)))


def _check_seed(image: Image, seed: Sequence[float], diameter: float) -> None:
    if len(seed) != 3 or not np.isfinite(seed).all():
        raise RadloomError(f"The point in {image.source} is {tuple(seed)}. Give x, y and z in millimetres.")
    index = image.grid.indices_of(seed)
    if (index < -0.5).any() or (index > np.array(image.grid.shape) - 0.5).any():
        raise RadloomError(
            f"The point {tuple(seed)} lies outside {image.source} ({image.grid.describe_extent()}). "
            "Give it in LPS millimetres: for a point in RAS, as Slicer shows it, negate x and y."
        )
    min_diameter = 2 * image.grid.spacing.min()
    max_diameter = 2 * (image.grid.spacing * image.grid.shape).max()
    if not min_diameter <= diameter <= max_diameter:
        raise RadloomError(
            f"A diameter of {diameter:g} mm does not suit {image.source}. "
            f"Give {min_diameter:.3g} to {max_diameter:.0f} mm."
        )
