"""The convex hull of a mask's surface mesh.

Mesh corners lie half a voxel from voxel centres, so in half voxels they are whole numbers, and every
test of which side a point is on is exact.
"""

from dataclasses import dataclass
from math import sqrt

import numpy as np
from numpy.typing import NDArray

from radloom.core.jit import helper, kernel

_HALF_STEPS = np.concatenate([np.eye(3, dtype=np.int64), -np.eye(3, dtype=np.int64)])
_GOLDEN_RATIO = (1 + sqrt(5)) / 2
# A key holds a point's three coordinates in one integer, that across the planes first.
_KEY_BITS = 20
_KEY_SHIFTS = [np.roll([2 * _KEY_BITS, _KEY_BITS, 0], axis) for axis in range(3)]


@dataclass(frozen=True, eq=False)
class Hull:
    """In millimetres. `corners` has every corner of the hull, and a few points inside it."""

    corners: NDArray[np.float64]
    area: float
    volume: float


def get_span_endpoints(spans: NDArray[np.int64]) -> NDArray[np.int64]:
    """The first and last voxel of each span (z, y, start, stop), in half voxels and in array order."""
    ends = spans[:, [0, 1, 2, 0, 1, 3]].reshape(-1, 3)
    ends[1::2, 2] -= 1
    return 2 * ends


def find_plane_corners(points: NDArray[np.int64], axis: int) -> NDArray[np.int64]:
    """Those points that are corners of the convex outline in their own plane across `axis`."""
    keys = points @ (1 << _KEY_SHIFTS[axis])
    keep = np.zeros(len(points), bool)
    keys.sort()
    _mark_outlines(keys, np.empty(len(points), np.int64), keep)
    return keys[keep][:, None] >> _KEY_SHIFTS[axis] & (1 << _KEY_BITS) - 1


@kernel
def _mark_outlines(keys: NDArray, chain: NDArray, keep: NDArray) -> None:
    """Andrew's monotone chain, for both sides of each plane of sorted points."""
    for side in (1, -1):
        length = base = 0
        for i in range(len(keys)):
            if i and keys[i] >> 2 * _KEY_BITS != keys[i - 1] >> 2 * _KEY_BITS:
                base = length
            elif i and keys[i] == keys[i - 1]:
                continue
            while length - base >= 2:
                if (
                    side * _compute_cross_product(keys[chain[length - 2]], keys[chain[length - 1]], keys[i])
                    > 0
                ):
                    break
                length -= 1
            chain[length] = i
            length += 1
        for link in range(length):
            keep[chain[link]] = True


@helper
def _compute_cross_product(a: int, b: int, c: int) -> int:
    """The cross product of b − a and c − a, for the keys of three points in one plane."""
    row = a >> _KEY_BITS
    low = (1 << _KEY_BITS) - 1
    column = a & low
    return ((b >> _KEY_BITS) - row) * ((c & low) - column) - ((b & low) - column) * ((c >> _KEY_BITS) - row)


def compute_convex_hull(spans: NDArray[np.int64], spacing: NDArray) -> Hull:
    # A corner of the hull is a corner in every plane through it, which leaves few points to try.
    centres = find_plane_corners(find_plane_corners(get_span_endpoints(spans), 0), 1)
    points = (centres[:, None] + _HALF_STEPS).reshape(-1, 3)
    for axis in range(3):
        points = find_plane_corners(points, axis)
    # In quasi-random order the hull soon encloses most points. The initial simplex is inside one voxel.
    insertion_order = (np.arange(len(points)) * _GOLDEN_RATIO % 1).argsort()
    points = np.concatenate([centres[0] + _HALF_STEPS[:4], points[insertion_order]]).astype(float)
    capacity = 2 * len(points)
    faces = np.empty((capacity, 3), np.int64)
    planes = np.empty((4, capacity))
    face_count = _build_incremental_hull(
        points, faces, planes, np.empty(capacity), np.empty((3 * capacity, 2), np.int64)
    )
    unit = spacing / 2
    cell = float(unit.prod())
    area = np.sqrt(np.square(cell / unit) @ np.square(planes[:3, :face_count])).sum() / 2
    return Hull(points * unit, float(area), float(planes[3, :face_count].sum()) * cell / 6)


@helper
def _set_face(points: NDArray, faces: NDArray, planes: NDArray, face: int, a: int, b: int, c: int) -> None:
    faces[face, 0] = a
    faces[face, 1] = b
    faces[face, 2] = c
    planes[3, face] = 0.0
    for i in range(3):
        j, k = (i + 1) % 3, (i + 2) % 3
        normal = (points[b, j] - points[a, j]) * (points[c, k] - points[a, k])
        normal -= (points[b, k] - points[a, k]) * (points[c, j] - points[a, j])
        planes[i, face] = normal
        planes[3, face] += normal * points[a, i]


@kernel
def _build_incremental_hull(
    points: NDArray, faces: NDArray, planes: NDArray, heights: NDArray, edges: NDArray
) -> int:
    """Add one point at a time: remove the faces visible from it, and connect it to the horizon edges.

    Qhull gives the same hull, but takes as long as all other features of a small region together.
    """
    face_count = 0
    for a, b, c in ((0, 1, 2), (3, 2, 1), (0, 3, 1), (0, 2, 3)):
        _set_face(points, faces, planes, face_count, a, b, c)
        face_count += 1
    for point in range(4, len(points)):
        z, y, x = points[point, 0], points[point, 1], points[point, 2]
        visible_count = edge_count = 0
        for face in range(face_count):
            heights[face] = planes[0, face] * z + planes[1, face] * y + planes[2, face] * x - planes[3, face]
            visible_count += heights[face] > 0
        face = face_count
        while edge_count < 3 * visible_count:
            face -= 1
            if heights[face] > 0:
                face_count -= 1
                for i in range(3):
                    edges[edge_count, 0] = faces[face, i]
                    edges[edge_count, 1] = faces[face, (i + 1) % 3]
                    edge_count += 1
                for i in range(3):
                    faces[face, i], planes[i, face] = faces[face_count, i], planes[i, face_count]
                planes[3, face] = planes[3, face_count]
        for edge in range(edge_count):
            on_horizon = True
            for other in range(edge_count):
                on_horizon &= (edges[other, 0] != edges[edge, 1]) | (edges[other, 1] != edges[edge, 0])
            if on_horizon:
                _set_face(points, faces, planes, face_count, edges[edge, 0], edges[edge, 1], point)
                face_count += 1
    return face_count


def compute_diameter(points: NDArray[np.float64], groups: NDArray[np.int64] | None = None) -> float:
    """The largest distance between two points; if `groups` has their bounds, between two of one group."""
    bounds = np.array([0, len(points)]) if groups is None else groups
    return sqrt(_find_max_squared_distance(np.ascontiguousarray(points.T), bounds))


@kernel
def _find_max_squared_distance(points: NDArray, bounds: NDArray) -> float:
    largest = 0.0
    for group in range(len(bounds) - 1):
        for i in range(np.uint64(bounds[group]), np.uint64(bounds[group + 1])):
            for j in range(np.uint64(bounds[group]), i):
                z = points[0, i] - points[0, j]
                y = points[1, i] - points[1, j]
                x = points[2, i] - points[2, j]
                if z * z + y * y + x * x > largest:
                    largest = z * z + y * y + x * x
    return largest
