"""Training regions, from a point or from a mask."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from radloom.core.errors import RadloomError
from radloom.core.volumes import Image, Mask
from radloom.imaging.grid_mapping import map_mask_to_image

SQUARE_CM2 = 2.0


def get_square_indices(
    point: Sequence[float], image: Image, area_cm2: float = SQUARE_CM2
) -> NDArray[np.intp]:
    """The 3 × n indices of a square around a point in LPS millimetres, in the nearest slice."""
    grid = image.grid
    centre = grid.indices_of(point)
    shape = np.array(grid.shape)
    if ((centre < -0.5) | (centre >= shape - 0.5)).any():
        raise RadloomError(
            f"The point {', '.join(f'{x:g}' for x in point)} lies outside {image.source}, which spans "
            f"{grid.describe_extent()}. Give LPS millimetres: from RAS, change the signs of x and y."
        )
    counts = np.rint(10 * np.sqrt(area_cm2) / grid.spacing).clip(1, 2 * shape).astype(int)
    counts[grid.to_upright.order[grid.upright().slice_axis]] = 1
    first = np.floor(centre - (counts - 1) / 2 + 0.5).astype(int)
    box = tuple(map(slice, first.clip(0), np.minimum(first + counts, shape), strict=True))
    return np.mgrid[box].reshape(3, -1)


def find_component_indices(mask: Mask, image: Image) -> list[NDArray[np.intp]]:
    """The 3 × n indices in the image of each connected part of the mask."""
    from scipy.ndimage import label, value_indices

    inside, box = map_mask_to_image(mask, image)
    corner = np.array([[side.start] for side in box])
    parts = value_indices(label(inside, np.ones((3, 3, 3)))[0], ignore_value=0)
    return [np.array(indices) + corner for indices in parts.values()]
