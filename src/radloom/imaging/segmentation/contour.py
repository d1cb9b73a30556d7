"""Outlining a lesion on one slice: region growing at an adaptive threshold, then an active contour.

Lengths are in pixels of the working view, in which every lesion is `DIAMETER` pixels across.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from radloom.core.jit import kernel

DIAMETER = 40
_ANGLES = np.arange(64) * (2 * np.pi / 64)
_RADII = np.arange(0, 0.85 * DIAMETER, 0.5)
_THRESHOLDS = (0.5, 0.25, 0.0)
_EDGE_WEIGHT = 4.0
_STIFFNESS = 0.15
_MIN_INTERIOR_GAIN = 0.3


@dataclass(frozen=True)
class Outline:
    """A closed contour: its distance from `centre` along each ray."""

    centre: NDArray
    radii: NDArray

    def compute_depth(self, rows: NDArray, columns: NDArray) -> NDArray:
        """How far each point lies inside the contour along its ray: negative outside."""
        row_offsets, column_offsets = rows - self.centre[0], columns - self.centre[1]
        contour_radius = np.interp(
            np.arctan2(row_offsets, column_offsets), _ANGLES, self.radii, period=2 * np.pi
        )
        return contour_radius - np.hypot(row_offsets, column_offsets)


def find_best_threshold(log_odds: NDArray, seeds: NDArray) -> float:
    """Lower the threshold layer by layer, and keep that of the layer with the most contrast to its rim."""
    best = 0.0
    best_contrast = -np.inf
    area = 0
    for threshold in _THRESHOLDS:
        layer = grow_region(log_odds, seeds, threshold)
        if area > np.pi * DIAMETER**2 / 16 and layer.sum() > 2 * area:
            break
        area = int(layer.sum())
        rim = ndimage.binary_dilation(layer, iterations=2) & ~layer
        if rim.any():
            border = layer & ~ndimage.binary_erosion(layer, iterations=2)
            if (contrast := log_odds[border].mean() - log_odds[rim].mean()) > best_contrast:
                best = threshold
                best_contrast = contrast
    return best


def grow_region(log_odds: NDArray, seeds: NDArray, threshold: float) -> NDArray[np.bool_]:
    """The pixels above the threshold that connect to a seed, and all that they enclose."""
    above = log_odds > threshold
    components, count = ndimage.label(above)
    reached = np.zeros(count + 1, bool)
    reached[components[seeds & above]] = True
    background_labels, _ = ndimage.label(np.pad(~reached[components], 1, constant_values=True))
    return (background_labels != background_labels[0, 0])[1:-1, 1:-1]


def fit_contour(gain: NDArray, grown: NDArray, grey: NDArray, centre: NDArray) -> Outline:
    """The smooth contour that encloses the most `gain` of the grown region, and lies on edges of `grey`."""
    gain = np.where(grown, np.maximum(gain, _MIN_INTERIOR_GAIN), np.minimum(gain, 0))
    rays = centre[:, None, None] + np.array([np.sin(_ANGLES), np.cos(_ANGLES)])[:, :, None] * _RADII
    enclosed = ndimage.map_coordinates(gain, rays, order=1, cval=-1).cumsum(axis=1) * _RADII[1]
    edges = np.abs(np.gradient(ndimage.map_coordinates(grey, rays, order=1, mode="nearest"), _RADII, axis=1))
    return Outline(centre, _RADII[_find_best_contour(enclosed + _EDGE_WEIGHT * edges, _STIFFNESS)])


@kernel
def _find_best_contour(reward: NDArray, stiffness: float) -> NDArray:
    """A radius for each ray, by dynamic programming. The middle of three revolutions closes it."""
    rays, radii = reward.shape
    total = np.zeros((3 * rays + 1, radii))
    backpointers = np.zeros((3 * rays, radii), np.intp)
    for step in range(3 * rays):
        for radius in range(radii):
            best = -np.inf
            for previous_radius in range(max(radius - 6, 0), min(radius + 7, radii)):
                value = total[step, previous_radius] - stiffness * (radius - previous_radius) ** 2
                if value > best:
                    best = value
                    backpointers[step, radius] = previous_radius
            total[step + 1, radius] = best + reward[step % rays, radius]
    loop = np.zeros(rays, np.intp)
    radius = int(total[-1].argmax())
    for step in range(3 * rays - 1, rays - 1, -1):
        loop[step % rays] = radius
        radius = backpointers[step, radius]
    return loop
