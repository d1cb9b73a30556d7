"""Voxel geometry in patient space.

Arrays have three axes and are indexed [slice, row, column], as in SimpleITK. A grid's shape and
spacing follow that order. Patient space is DICOM's LPS: x to the left, y to the back, z to the head,
in millimetres. An *upright* grid has its array axes along z, y and x.
"""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import permutations, product
from math import isclose, prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from radloom.core.errors import RadloomError

Box = tuple[slice, ...]

MAX_VOXELS = 2**31 - 1
POSITION_TOLERANCE_VOXELS = 1e-3
_TIE_BREAK_ROTATION = np.eye(3) + 1e-4 * np.array([[0, 1, 2], [-1, 0, 4], [-2, -4, 0]])
_AXIS_ORDERS = np.array(list(permutations(range(3))))


def check_voxel_count(shape: tuple[int, ...], subject: str, remedy: str) -> None:
    if prod(shape) > MAX_VOXELS:
        size = " × ".join(map(str, shape[::-1]))
        raise RadloomError(f"{subject} has {size} voxels, over the limit of {MAX_VOXELS:,}. {remedy}")


@dataclass(frozen=True)
class Orientation:
    """A reordering of array axes, followed by reversing some of them."""

    order: tuple[int, ...] = (0, 1, 2)
    signs: tuple[int, ...] = (1, 1, 1)

    def apply(self, array: NDArray) -> NDArray:
        return array.transpose(self.order)[tuple(slice(None, None, sign) for sign in self.signs)]


@dataclass(frozen=True, eq=False)
class Grid:
    """A lattice of voxel centres in patient space (DICOM's LPS, in millimetres).

    Parameters
    ----------
    shape
        The voxel counts, in the order slice, row, column.
    affine
        The 4 × 4 matrix that maps an array index to a point in patient space.
    alternative
        The grid that other software derives from the same header, if the header is ambiguous. Derived grids
        do not inherit it.
    in_pixels
        Whether the header gives no pixel size. Derived grids do not inherit it.
    """

    shape: tuple[int, ...]
    affine: NDArray[np.float64]
    alternative: Grid | None = field(default=None, kw_only=True, repr=False)
    in_pixels: bool = field(default=False, kw_only=True, repr=False)

    def __post_init__(self) -> None:
        affine = np.array(self.affine, dtype=np.float64)
        affine.flags.writeable = False
        object.__setattr__(self, "affine", affine)
        object.__setattr__(self, "shape", tuple(map(int, self.shape)))
        if len(self.shape) != 3 or min(self.shape) < 1 or affine.shape != (4, 4):
            raise RadloomError(f"A grid needs three positive sizes and a 4 × 4 affine, not {self.shape}.")
        if not np.isfinite(affine).all() or self.voxel_volume < 1e-15:
            raise RadloomError("The voxels have no volume: the spacing or direction in the header is broken.")

    @cached_property
    def spacing(self) -> NDArray[np.float64]:
        return np.sqrt(np.square(self.affine[:3, :3]).sum(axis=0))

    @cached_property
    def voxel_volume(self) -> float:
        return abs(float(np.linalg.det(self.affine[:3, :3])))

    @cached_property
    def directions(self) -> NDArray[np.float64]:
        """Column i is the unit vector along array axis i."""
        return self.affine[:3, :3] / self.spacing

    @cached_property
    def shear(self) -> float:
        """The largest cosine between two axes: 0 for an orthogonal grid."""
        return float(np.abs(self.directions.T @ self.directions - np.eye(3)).max())

    @cached_property
    def to_upright(self) -> Orientation:
        """The reordering that brings the array axes nearest to z, y and x."""
        if (self.directions.ravel()[2:7:2] > 0.9).all():
            return Orientation()
        # A slight rotation breaks the tie at 45 degrees by anatomy, and not by storage order.
        along_zyx = _TIE_BREAK_ROTATION @ self.directions[::-1]
        alignment = np.abs(along_zyx)[(0, 1, 2), _AXIS_ORDERS].sum(axis=1)
        order = _AXIS_ORDERS[alignment.argmax()].tolist()
        return Orientation(tuple(order), tuple(1 if along_zyx[i, order[i]] > 0 else -1 for i in range(3)))

    @cached_property
    def slice_axis(self) -> int:
        """The axis across an upright grid's slices.

        That is the first of z, y and x whose two other axes have equal spacing, or else the coarsest axis.
        """
        if self.shape.count(1) == 1:
            return self.shape.index(1)
        z, y, x = self.spacing.tolist()
        for axis, in_plane_spacing in enumerate(((y, x), (z, x), (z, y))):
            if isclose(*in_plane_spacing, rel_tol=1e-3):
                return axis
        return int(self.spacing.argmax())

    def reoriented(self, orientation: Orientation) -> Grid:
        if orientation == Orientation():
            return self
        shape = tuple(self.shape[axis] for axis in orientation.order)
        first = [0 if sign > 0 else size - 1 for sign, size in zip(orientation.signs, shape, strict=True)]
        return Grid(shape, self.affine[:, [*orientation.order, 3]]).sampled(shape, first, orientation.signs)

    def upright(self) -> Grid:
        return self.reoriented(self.to_upright)

    def sampled(self, shape: tuple[int, ...], first: ArrayLike, step: ArrayLike = 1.0) -> Grid:
        """The grid of `shape` that starts at this grid's index `first`, with steps of `step` voxels."""
        affine = self.affine.copy()
        affine[:3, 3] += affine[:3, :3] @ np.asarray(first, dtype=float)
        affine[:3, :3] *= np.asarray(step)
        return Grid(shape, affine)

    def cropped(self, box: Box) -> Grid:
        return self.sampled(get_box_shape(box), [side.start for side in box])

    def indices_of(self, points: ArrayLike) -> NDArray:
        """The fractional indices of a point in patient space, or of one in each row."""
        return (np.asarray(points) - self.affine[:3, 3]) @ np.linalg.inv(self.affine[:3, :3]).T

    def points_of(self, indices: ArrayLike) -> NDArray:
        """The inverse of `indices_of`."""
        return np.asarray(indices) @ self.affine[:3, :3].T + self.affine[:3, 3]

    def holds(self, indices: NDArray) -> NDArray[np.bool_]:
        """Whether each row of fractional `indices` falls in a voxel of this grid."""
        nearest = np.rint(indices)
        return ((nearest >= 0) & (nearest < self.shape)).all(axis=-1)

    def index_map(self, other: Grid) -> NDArray:
        """The 4 × 4 matrix that maps this grid's indices to those of `other`."""
        return np.linalg.solve(other.affine, self.affine)

    def corners(self, reach: float = 0.0) -> NDArray[np.float64]:
        """The homogeneous indices of the eight corner voxels, as columns, moved outward by `reach`."""
        return np.array(list(product(*[(-reach, size - 1 + reach) for size in self.shape], [1]))).T

    def matches(self, other: Grid) -> bool:
        """Whether both have the same voxels in the same order, rounding in headers aside."""
        if self.shape != other.shape:
            return False
        if np.array_equal(self.affine, other.affine):
            return True
        return bool(
            np.abs((self.index_map(other) - np.eye(4)) @ self.corners()).max() < POSITION_TOLERANCE_VOXELS
        )

    def shares_lattice(self, other: Grid) -> bool:
        """Whether the voxel centres lie on the lattice of `other`, whatever the extent and storage order."""
        to_other = self.index_map(other)
        rounded = np.rint(to_other)
        one_to_one = (np.abs(rounded[:3, :3]).sum(axis=0) == 1).all()
        return bool(one_to_one and np.abs((to_other - rounded) @ self.corners()).max() < 0.05)

    def describe_extent(self) -> str:
        points = (self.affine @ self.corners(0.5))[:3]
        spans = (
            f"{axis} {values.min():.1f} to {values.max():.1f}"
            for axis, values in zip("xyz", points, strict=True)
        )
        return ", ".join(spans) + " mm"


def get_box_shape(box: Box) -> tuple[int, ...]:
    return tuple(side.stop - side.start for side in box)


def find_bounding_box(inside: NDArray) -> Box | None:
    """The smallest box that holds every true voxel, or `None` if there is none."""
    slices = np.flatnonzero(inside.any(axis=(1, 2)))
    if not slices.size:
        return None
    projection: Any = inside[slices[0] : slices[-1] + 1].any(axis=0)
    rows, columns = np.flatnonzero(projection.any(axis=1)), np.flatnonzero(projection.any(axis=0))
    return tuple(slice(int(indices[0]), int(indices[-1]) + 1) for indices in (slices, rows, columns))


def pad_box(box: Box, margin: ArrayLike, shape: tuple[int, ...]) -> Box:
    """`box` with `margin` more voxels on each side, as far as `shape` allows."""
    margins = (np.zeros(3, dtype=int) + np.asarray(margin)).tolist()
    return tuple(
        slice(max(side.start - extra, 0), min(side.stop + extra, size))
        for side, extra, size in zip(box, margins, shape, strict=True)
    )


def to_relative_box(inner: Box, outer: Box) -> Box:
    """`inner`, counted from the corner of `outer`."""
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(inner, outer, strict=True))


def to_absolute_box(inner: Box, outer: Box) -> Box:
    """The inverse of `to_relative_box`."""
    return tuple(slice(a.start + b.start, a.stop + b.start) for a, b in zip(inner, outer, strict=True))
