"""RTSTRUCT: contours to voxels. A voxel is inside when its centre is."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from radloom.core.diagnostics import emit_warning
from radloom.core.errors import RadloomError
from radloom.core.geometry import Grid, check_voxel_count
from radloom.core.volumes import Image
from radloom.io.dicom.files import DicomFile
from radloom.io.dicom.masks.polygons import DIGITS, fill_polygons
from radloom.io.errors import translate_read_errors
from radloom.io.masks.base import MaskSource

_CONTOUR_DATA_TAG = 0x30060050
# The maximum distance of a contour from the plane that it is taken to lie in.
_PLANE_TOLERANCE_SLICES = 0.1
_SAME_PLANE_MM = 0.05
_MAX_SLICE_THICKNESS_MM = 10.5


class Structures(NamedTuple):
    """An RTSTRUCT's contents, by ROI number."""

    polygons: dict[int, list[NDArray]]
    frames_of_reference: dict[int, str | None]
    xor_numbers: set[int]
    """The structures whose contours have the type CLOSEDPLANAR_XOR."""


class Contours(MaskSource):
    def __init__(self, file: DicomFile, source: str, like: Image | None) -> None:
        if like is None:
            raise RadloomError(f"{source} holds contours, not voxels. Give their image too, as `like`.")
        super().__init__(source, file.regions, file.tags.get("FrameOfReferenceUID"), file.drawn_on)
        self._like = like
        self._polygons, frames, self._xor_numbers = read_polygons(file)
        for number in self.names:
            if not self._polygons[number]:
                self.unusable[number] = "has no closed contour"
            elif frames.get(number) not in (None, "", self.frame_of_reference, like.frame_of_reference):
                self.unusable[number] = "lies in another frame of reference"

    def rasterise(self, numbers: Sequence[int]) -> tuple[NDArray[np.bool_], Grid]:
        polygons = [polygon for number in numbers for polygon in self._polygons[number]]
        grid = self._like.grid
        axis = _find_normal_axis(polygons, grid)
        if axis is None:
            grid = self._build_contour_grid(polygons)
            axis = 0
        half_thickness = self._estimate_contour_thickness(grid, axis) / 2
        points = grid.indices_of(np.concatenate(polygons))
        margin = np.where(np.arange(3) == axis, half_thickness - 1e-6, 10.0**-DIGITS)
        first = np.minimum(np.ceil(points.min(axis=0) - margin), 0).astype(int)
        last = np.maximum(np.floor(points.max(axis=0) + margin), np.array(grid.shape) - 1).astype(int)
        shape = tuple((last - first + 1).tolist())
        check_voxel_count(shape, f"With its image, {self.source}", "Check that it was drawn on this image.")
        grid = grid.sampled(shape, first)
        inside = np.zeros(shape, bool)
        for number in numbers:
            indices = [grid.indices_of(polygon) for polygon in self._polygons[number]]
            _fill_slices(inside, indices, axis, half_thickness, is_xor=number in self._xor_numbers)
        return inside, grid

    def _estimate_contour_thickness(self, grid: Grid, axis: int) -> float:
        """The thickness that one contour represents, in slices of `grid`."""
        if self._like.series_uid in self.drawn_on and grid is self._like.grid:
            return 1
        heights = np.unique(
            [grid.indices_of(polygon[:1])[0, axis] for polygon in self._list_coplanar_polygons(grid, axis)]
        )
        steps = np.diff(heights)
        steps = steps[steps * grid.spacing[axis] > _SAME_PLANE_MM]
        if not steps.size or steps.min() * grid.spacing[axis] > _MAX_SLICE_THICKNESS_MM:
            return 1
        if steps.min() < 1 + _PLANE_TOLERANCE_SLICES:
            return 1
        emit_warning(
            "sparse_contours",
            f"The contours of {self.source} lie {steps.min() * grid.spacing[axis]:.3g} mm apart, further "
            f"than the slices of {self._like.source}. Each slice takes the nearest.",
        )
        return float(steps.min())

    def _list_coplanar_polygons(self, grid: Grid, axis: int) -> list[NDArray]:
        polygons = (polygon for structure in self._polygons.values() for polygon in structure)
        return [
            polygon
            for polygon in polygons
            if np.ptp(grid.indices_of(polygon)[:, axis]) < _PLANE_TOLERANCE_SLICES
        ]

    def _build_contour_grid(self, polygons: list[NDArray]) -> Grid:
        """A fine grid in the contours' planes, for those that were drawn across the image's slices."""
        widest = max(polygons, key=lambda polygon: np.ptp(polygon, axis=0).sum())
        axes = np.linalg.svd(widest - widest.mean(axis=0), full_matrices=False)[2][::-1]
        local_polygons = [polygon @ axes.T for polygon in polygons]
        steps = np.diff(np.sort([polygon[:, 0].mean() for polygon in local_polygons]))
        steps = steps[steps > _SAME_PLANE_MM]
        step = steps.min() if steps.size else np.inf
        if (
            step > _MAX_SLICE_THICKNESS_MM
            or max(np.ptp(polygon[:, 0]) for polygon in local_polygons) > 2 * _PLANE_TOLERANCE_SLICES * step
        ):
            raise RadloomError(
                f"The contours of {self.source} lie neither in the slices of {self._like.source} nor in a "
                "stack of their own. Give the image that they were drawn on."
            )
        pixel_spacing = self._like.grid.spacing.min() / 3
        affine = np.eye(4)
        affine[:3, :3] = axes.T * (step, pixel_spacing, pixel_spacing)
        affine[:3, 3] = axes.T @ np.concatenate(local_polygons).min(axis=0)
        return Grid((1, 1, 1), affine)


def read_polygons(file: DicomFile) -> Structures:
    """The closed contours of every structure."""
    from pydicom import dcmread

    polygons: dict[int, list[NDArray]] = {number: [] for number in file.regions}
    xor_numbers = set()
    with translate_read_errors(file.path):
        dataset: Any = dcmread(file.path, force=True)
        _check_not_truncated(dataset)
        for structure in dataset.ROIContourSequence:
            number = int(structure.ReferencedROINumber)
            contours = structure.get("ContourSequence") or []
            polygons.setdefault(number, []).extend(
                polygon for polygon in map(_parse_polygon, contours) if polygon is not None
            )
            if any(contour.get("ContourGeometricType") == "CLOSEDPLANAR_XOR" for contour in contours):
                xor_numbers.add(number)
        structures = dataset.StructureSetROISequence
        frames = {int(roi.ROINumber): roi.get("ReferencedFrameOfReferenceUID") for roi in structures}
        return Structures(polygons, frames, xor_numbers)


def _check_not_truncated(dataset: Any) -> None:
    """pydicom reads a truncated file without an error, which would lose contours silently."""
    element = dataset.get_item("ROIContourSequence")
    if element is None or (element.is_raw and len(element.value or b"") < element.length):
        raise EOFError("its contours are missing or cut short")


def _parse_polygon(contour: Any) -> NDArray | None:
    raw = contour.get_item(_CONTOUR_DATA_TAG)
    if raw is None or not raw.value or not str(contour.get("ContourGeometricType")).startswith("CLOSED"):
        return None
    points = np.array(raw.value.strip(b" \0").split(b"\\"), dtype=float).reshape(-1, 3)
    if not (np.abs(points) < 1e6).all():
        raise ValueError("a contour has a point that is not a position")
    return points if len(points) >= 3 else None


def _find_normal_axis(polygons: list[NDArray], grid: Grid) -> int | None:
    """The axis of `grid` that is normal to every contour, if there is one."""
    spread = np.max([np.ptp(grid.indices_of(polygon), axis=0) for polygon in polygons], axis=0)
    return int(spread.argmin()) if spread.min() < _PLANE_TOLERANCE_SLICES else None


def _fill_slices(
    inside: NDArray, polygons: list[NDArray], axis: int, half_thickness: float, is_xor: bool
) -> None:
    """Give each slice the contours of the nearest plane, if that is within `half_thickness` slices."""
    heights = np.array([polygon[:, axis].mean() for polygon in polygons])
    for index, plane in enumerate(np.moveaxis(inside, axis, 0)):
        # The small offset breaks a tie between two planes.
        distances = np.abs(heights - index - 1e-4)
        if distances.min() <= half_thickness:
            nearest = np.flatnonzero(np.abs(heights - heights[distances.argmin()]) < 0.02)
            fill_polygons(
                plane, [np.delete(polygons[polygon_index], axis, axis=1) for polygon_index in nearest], is_xor
            )
