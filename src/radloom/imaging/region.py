"""The region that is measured: an image and IBSI's two masks."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from radloom.core.geometry import Box, to_relative_box
from radloom.core.volumes import Image
from radloom.imaging.missing_values import fill_missing_voxels

PLANES = ("axial", "coronal", "sagittal")
"""The plane across each axis of an upright grid."""


@dataclass(frozen=True, eq=False)
class Region:
    """The masks fill the part `box` of the image, and slices lie across its `slice_axis`.

    `morphological` is the region as drawn. `intensity` is what re-segmentation leaves of it.
    """

    image: Image
    box: Box
    morphological: NDArray[np.bool_]
    intensity: NDArray[np.bool_]
    slice_axis: int = 0

    @cached_property
    def values(self) -> NDArray:
        """The intensities inside the intensity mask, in array order."""
        return self.image.array[self.box][self.intensity]

    @cached_property
    def filled(self) -> NDArray:
        """The image's array with missing voxels filled, for filters."""
        return fill_missing_voxels(self.image.array)[0]

    @property
    def plane(self) -> str:
        return PLANES[self.image.grid.to_upright.order.index(self.slice_axis)]

    def with_image(self, image: Image, covers: Box) -> Region:
        """The same masks on an image, such as a filter's response, that covers the box `covers`."""
        return replace(self, image=image, box=to_relative_box(self.box, covers))
