"""Images and masks: arrays with their geometry."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from radloom.core.errors import RadloomError
from radloom.core.geometry import Box, Grid, Orientation


@dataclass(frozen=True, eq=False, repr=False)
class Volume:
    """A read-only array on a grid. `source` names it in messages.

    Two volumes whose `frame_of_reference` (DICOM's UID) differs have unrelated coordinates. A picture or a
    radiograph has no position in the patient, so it is not `placed`.
    """

    array: NDArray
    grid: Grid
    source: str = "the array"
    frame_of_reference: str | None = field(default=None, kw_only=True)
    placed: bool = field(default=True, kw_only=True)

    def __post_init__(self) -> None:
        array = np.asarray(self.array).view()
        if array.shape != self.grid.shape:
            raise RadloomError(f"{self.source} has shape {array.shape}, but its grid has {self.grid.shape}.")
        if array.dtype.kind not in "buif":
            raise RadloomError(f"{self.source} holds {array.dtype} values. Give one real number a voxel.")
        array.flags.writeable = False
        object.__setattr__(self, "array", array)

    @classmethod
    def from_array(
        cls, array: ArrayLike, *, spacing: Sequence[float], axes: str, origin: Sequence[float] = (0, 0, 0)
    ) -> Self:
        """Create an axis-aligned volume from a bare array.

        Parameters
        ----------
        array
            A 3D array.
        spacing
            The voxel size in mm along x, y and z.
        axes
            The index order of `array`, such as "zyx" or "xyz".
        origin
            The centre of the first voxel in mm along x, y and z.

        Returns
        -------
        Self
            The volume, indexed [z, y, x].
        """
        array = np.asarray(array)
        if sorted(axes) != ["x", "y", "z"] or array.ndim != 3 or len(spacing) != 3 or min(spacing) <= 0:
            raise RadloomError(
                "Give a 3D array, three positive spacings, and its axis order such as 'zyx' or 'xyz'. "
                f"Got shape {array.shape}, spacing {tuple(spacing)} and axes {axes!r}."
            )
        array = array.transpose([axes.index(axis) for axis in "zyx"])
        affine = np.diag([*spacing, 1.0])[:, [2, 1, 0, 3]]
        affine[:3, 3] = origin
        return cls(array, Grid(array.shape, affine))

    def reoriented(self, orientation: Orientation) -> Self:
        if orientation == Orientation():
            return self
        return replace(self, array=orientation.apply(self.array), grid=self.grid.reoriented(orientation))

    def upright(self) -> Self:
        """The same voxels, with the array axes nearest to z, y and x."""
        return self.reoriented(self.grid.to_upright)

    def cropped(self, box: Box) -> Self:
        return replace(self, array=self.array[box], grid=self.grid.cropped(box))

    def __repr__(self) -> str:
        size = " × ".join(map(str, self.grid.shape[::-1]))
        spacing = " × ".join(f"{step:.3g}" for step in self.grid.spacing[::-1])
        return f"<{type(self).__name__} from {self.source}: {size} voxels of {spacing} mm>"


@dataclass(frozen=True, eq=False, repr=False)
class Image(Volume):
    """A read-only array of intensities on a `Grid`.

    Attributes
    ----------
    modality
        The DICOM modality, such as "CT".
    unit
        The unit of the intensities, such as "HU" or "SUVbw", if DICOM gives it.
    series_uid
        The UID of the DICOM series.
    filled
        The grid of each slice that was interpolated with `fill_gaps`, and not acquired.
    signal_scale
        The factor to Philips' floating-point value, which is comparable between series.
    """

    modality: str | None = field(default=None, kw_only=True)
    unit: str | None = field(default=None, kw_only=True)
    series_uid: str | None = field(default=None, kw_only=True)
    filled: tuple[Grid, ...] = field(default=(), kw_only=True)
    signal_scale: float | None = field(default=None, kw_only=True)


@dataclass(frozen=True, eq=False, repr=False)
class Mask(Volume):
    """One region of interest: a Boolean array on a `Grid`, true inside the region.

    Attributes
    ----------
    name
        The region's label, or its name in the file.
    """

    name: str = "1"

    @property
    def volume(self) -> float:
        """The total volume of the region's voxels, in cubic millimetres."""
        return np.count_nonzero(self.array) * self.grid.voxel_volume

    def shared_volume(self, other: Mask) -> float:
        """The volume, in cubic millimetres, of the voxels of `other` whose centres lie in this mask."""
        indices = self.grid.indices_of(other.grid.points_of(np.argwhere(other.array)))
        nearest = np.rint(indices[self.grid.holds(indices)]).astype(int)
        return np.count_nonzero(self.array[tuple(nearest.T)]) * other.grid.voxel_volume

    def __post_init__(self) -> None:
        array = np.asarray(self.array)
        if array.dtype != bool:
            inside = array != 0
            if np.unique(array[inside]).size > 1 or (array.dtype.kind == "f" and np.isnan(array).any()):
                raise RadloomError(
                    f"{self.source} has several values, but a mask is one region. "
                    "Compare it with the label that you want, as in `labels == 2`."
                )
            object.__setattr__(self, "array", inside)
        super().__post_init__()
