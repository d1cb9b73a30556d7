"""Rasterising the closed contours that one structure has in one plane. Vertices are in pixel indices."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

DIGITS = 6
# In pixels. It allows for coordinates that were written with different precision.
_DUPLICATE_TOLERANCE = 0.15
# A hole may protrude slightly from its outer contour.
_MIN_NESTED_FRACTION = 0.9
# A shifted or redrawn copy protrudes about as much as it leaves uncovered, and has about the same area.
_MAX_PROTRUSION_TO_WALL_RATIO = 0.25
_MIN_WALL_PIXELS = 0.1


@dataclass(frozen=True, eq=False)
class _Polygon:
    vertices: NDArray

    @cached_property
    def edge_ends(self) -> NDArray:
        return np.roll(self.vertices, -1, axis=0)

    @cached_property
    def bounds(self) -> NDArray:
        """The minimum and the maximum of the row and the column, with shape (2, 2)."""
        return np.array([self.vertices.min(axis=0), self.vertices.max(axis=0)])

    @cached_property
    def origin(self) -> NDArray:
        return np.ceil(self.bounds[0]).astype(int)

    @cached_property
    def row_crossings(self) -> tuple[NDArray, NDArray]:
        return _find_row_crossings(self.vertices, self.edge_ends)

    @cached_property
    def area(self) -> float:
        starts = self.vertices - self.vertices[0]
        ends = self.edge_ends - self.vertices[0]
        return abs(float(starts[:, 0] @ ends[:, 1] - starts[:, 1] @ ends[:, 0])) / 2

    @cached_property
    def interior(self) -> NDArray[np.bool_]:
        """From `origin`, the pixels that have an odd number of edges to their left."""
        rows, columns = self.row_crossings
        flips = np.zeros(np.ceil(self.bounds[1]).astype(int) - self.origin + 1, bool)
        indices = (rows - self.origin[0], np.ceil(columns).astype(int) - self.origin[1])
        np.logical_xor.at(flips, indices, True)
        return np.logical_xor.accumulate(flips, axis=1)[:-1, :-1]

    def get_boundary_pixels(self) -> NDArray:
        """The indices of the pixels whose centres lie on an edge."""
        column_crossings = _find_row_crossings(self.vertices[:, ::-1], self.edge_ends[:, ::-1])[::-1]
        points = np.concatenate(
            [self.vertices, np.transpose(self.row_crossings), np.transpose(column_crossings)]
        )
        return points[(points % 1 == 0).all(axis=1)].astype(int)

    def is_duplicate_of(self, other: _Polygon) -> bool:
        """Whether both trace one outline, whatever their first vertex, direction and number of vertices."""
        return (
            np.abs(self.bounds - other.bounds).max() <= _DUPLICATE_TOLERANCE
            and self._measure_distance(other) <= _DUPLICATE_TOLERANCE
            and other._measure_distance(self) <= _DUPLICATE_TOLERANCE
        )

    def _measure_distance(self, other: _Polygon) -> float:
        """The largest distance from one of these vertices to the outline of `other`."""
        edges = other.edge_ends - other.vertices
        squared_lengths = np.maximum((edges**2).sum(axis=1), 1e-12)
        distances = []
        for vertex in self.vertices[:: 1 + len(self.vertices) // 200]:
            offsets = vertex - other.vertices
            fractions = ((offsets * edges).sum(axis=1) / squared_lengths).clip(0, 1)
            distances.append(np.hypot(*(offsets - fractions[:, None] * edges).T).min())
        return float(max(distances))

    def is_nested_in(self, other: _Polygon) -> bool:
        perimeter = np.hypot(*(self.edge_ends - self.vertices).T).sum()
        if other.area - self.area < _MIN_WALL_PIXELS * perimeter:
            return False
        pixels = np.argwhere(self.interior) + self.origin - other.origin
        in_bounds = pixels[((pixels >= 0) & (pixels < other.interior.shape)).all(axis=1)]
        shared_count = np.count_nonzero(other.interior[tuple(in_bounds.T)])
        wall_count = np.count_nonzero(other.interior) - shared_count
        return bool(
            shared_count >= _MIN_NESTED_FRACTION * len(pixels)
            and len(pixels) - shared_count <= _MAX_PROTRUSION_TO_WALL_RATIO * wall_count
        )


def fill_polygons(plane: NDArray[np.bool_], vertex_arrays: list[NDArray], is_xor: bool) -> None:
    """Set the pixels of `plane` whose centres lie inside the structure, or on one of its contours.

    A duplicate counts once, and a contour within another is a hole. Contours that overlap in part are
    combined by exclusive or if `is_xor`, and otherwise by union.
    """
    # Rounding keeps a centre that lies on an edge from leaving it through the noise of a header.
    polygons = [_Polygon(vertices.round(DIGITS)) for vertices in vertex_arrays]
    signs = _assign_signs(polygons)
    origin = np.min([polygon.origin for polygon in signs], axis=0)
    end = np.max([polygon.origin + polygon.interior.shape for polygon in signs], axis=0)
    windings = np.zeros(end - origin, np.int16)
    for polygon, sign in signs.items():
        window = _get_window(windings, polygon.origin - origin, polygon.interior.shape)
        window[polygon.interior] += sign
        plane[tuple(polygon.get_boundary_pixels().T)] = True
    window = _get_window(plane, origin, windings.shape)
    windings = _get_window(windings, np.zeros(2, int), window.shape)
    window |= windings % 2 == 1 if is_xor else windings > 0


def _assign_signs(polygons: list[_Polygon]) -> dict[_Polygon, int]:
    """1 for each outer contour and -1 for each hole. Duplicates are left out."""
    if len(polygons) == 1:
        return {polygons[0]: 1}
    polygons = sorted(polygons, key=lambda polygon: -polygon.area)
    bounds = np.array([polygon.bounds for polygon in polygons])
    signs: dict[_Polygon, int] = {}
    for index, polygon in enumerate(polygons):
        overlaps = (bounds[:index, 0] <= bounds[index, 1]) & (bounds[:index, 1] >= bounds[index, 0])
        indices = np.flatnonzero(overlaps.all(axis=1))[::-1]
        larger = [polygons[other] for other in indices if polygons[other] in signs]
        if not any(map(polygon.is_duplicate_of, larger)):
            signs[polygon] = next((-signs[other] for other in larger if polygon.is_nested_in(other)), 1)
    return signs


def _get_window(array: NDArray, origin: NDArray, shape: tuple[int, ...]) -> NDArray:
    return array[origin[0] : origin[0] + shape[0], origin[1] : origin[1] + shape[1]]


def _find_row_crossings(starts: NDArray, ends: NDArray) -> tuple[NDArray, NDArray]:
    """The row and column at which each edge meets a row of pixel centres, leaving out its last end."""
    low, high = np.sort(np.ceil([starts[:, 0], ends[:, 0]]).astype(int), axis=0)
    counts = high - low
    edges = np.repeat(np.arange(len(counts)), counts)
    rows = np.arange(counts.sum()) + np.repeat(low - (np.cumsum(counts) - counts), counts)
    (row_0, column_0), (row_1, column_1) = starts[edges].T, ends[edges].T
    return rows, (column_0 + (rows - row_0) / (row_1 - row_0) * (column_1 - column_0)).round(DIGITS)
