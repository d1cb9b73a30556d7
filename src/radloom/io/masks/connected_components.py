"""The connected components of one region, such as several lesions under one label."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from radloom.core.errors import RadloomError
from radloom.core.geometry import Box, find_bounding_box
from radloom.core.volumes import Mask


def _label_components(mask: Mask) -> tuple[NDArray, NDArray, Box]:
    """The labels of the 26-connected components, their voxel counts, and the box that the labels cover."""
    from scipy import ndimage

    box = find_bounding_box(mask.array) or (slice(0, 1),) * 3
    labels, count = ndimage.label(mask.array[box], np.ones((3, 3, 3)))
    sizes = (
        np.array([np.count_nonzero(mask.array[box])]) if count == 1 else np.bincount(labels[labels > 0])[1:]
    )
    return labels, sizes, box


def get_component_sizes(mask: Mask) -> list[int]:
    """The voxel count of each component, in descending order."""
    return sorted(_label_components(mask)[1].tolist(), reverse=True)


def extract_component(mask: Mask, rank: int, name: str) -> Mask:
    """The `rank`th largest component, counted from 1."""
    # In canonical orientation, the rank of components of equal size does not depend on the storage order.
    mask = mask.upright()
    labels, sizes, box = _label_components(mask)
    if not 1 <= rank <= len(sizes):
        raise RadloomError(f"Region {mask.name} of {mask.source} has {len(sizes)} parts, so no {name!r}.")
    inside = np.zeros(mask.grid.shape, bool)
    inside[box] = labels == np.argsort(-sizes, kind="stable")[rank - 1] + 1
    return replace(mask, array=inside, name=name)


def describe_components(mask: Mask) -> list[str]:
    sizes = get_component_sizes(mask)
    if len(sizes) < 2:
        return []
    return [
        f"Region {mask.name} of {mask.source} is in {len(sizes)} separate parts, the largest with "
        f"{sizes[0]:,} of its {sum(sizes):,} voxels. They are measured as one, so its diameters span the "
        f"gaps. For the largest alone, ask for the region '{mask.name}:largest'."
    ]
