"""Local binary patterns: which points on a circle or a sphere are at least as bright as its centre."""

from collections.abc import Iterator
from functools import cache
from itertools import combinations
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from radloom.core.geometry import Box, Grid, get_box_shape, pad_box, to_relative_box
from radloom.imaging.boxes import get_full_box
from radloom.imaging.filters.base import WHOLE_SAMPLE_MIRROR, Filter, with_margins
from radloom.imaging.filters.convolution import Kernel, convolve_banks
from radloom.imaging.region import Region
from radloom.imaging.resample import SPLINE_RADIUS, compute_spline_coefficients, evaluate_cubic_b_spline


class Patterns2D(Filter):
    """`samples` points at `radius` pixels in each slice, interpolated linearly.

    `uniform` counts the brighter points if they form one arc; `default` reads them as bits; `ror` takes the
    least rotation of those. With `pyradiomics` the border is zero, and rounding decides ties.
    """

    kind: Literal["lbp_2d"] = "lbp_2d"
    radius: float = Field(1, gt=0, le=32)
    samples: int = Field(8, ge=1, le=30)
    method: Literal["uniform", "default", "ror"] = "uniform"
    pyradiomics: bool = False

    def get_name_stem(self) -> str:
        return "lbp-2D"

    def _get_margins(self, slice_axis: int) -> NDArray:
        return (np.arange(3) != slice_axis) * (int(self.radius) + 1)

    def get_input_box(self, box: Box, grid: Grid, slice_axis: int) -> Box:
        return (
            get_full_box(grid.shape)
            if self.pyradiomics
            else pad_box(box, self._get_margins(slice_axis), grid.shape)
        )

    def apply(self, region: Region, box: Box) -> Iterator[NDArray]:
        axis = region.slice_axis
        count = self.samples
        planes = with_margins(
            region.filled, box, self._get_margins(axis), "zero" if self.pyradiomics else "mirror"
        )
        sides = list(box)
        sides[0], sides[axis] = sides[axis], sides[0]
        bits = np.zeros(get_box_shape(tuple(sides)), np.uint32)
        for sample in range(count):
            angle = 2 * np.pi * sample / count
            offset = np.round([-self.radius * np.sin(angle), self.radius * np.cos(angle)], 5)
            bits |= self._is_brighter(planes.swapaxes(0, axis), sides[1:], offset) * np.uint32(1 << sample)

        def rotate_bits(steps: int) -> NDArray:
            return bits >> steps | (bits & ((1 << steps) - 1)) << (count - steps)

        if self.method == "uniform":
            bits = np.where(np.bitwise_count(bits ^ rotate_bits(1)) <= 2, np.bitwise_count(bits), count + 1)
        elif self.method == "ror":
            bits = np.min([rotate_bits(steps) for steps in range(count)], axis=0)
        yield bits.swapaxes(0, axis).astype(float)

    def _is_brighter(self, planes: NDArray, sides: list[slice], offset: NDArray) -> NDArray[np.bool_]:
        margin = int(self.radius) + 1
        rows, columns = sides

        def shift_planes(down: float, right: float) -> NDArray:
            top, left = margin + int(down), margin + int(right)
            return planes[:, top : top + rows.stop - rows.start, left : left + columns.stop - columns.start]

        centre = shift_planes(0, 0)
        up, left = np.floor(offset)
        down, right = np.ceil(offset)
        corners = [
            shift_planes(up, left),
            shift_planes(up, right),
            shift_planes(down, left),
            shift_planes(down, right),
        ]
        if self.pyradiomics:
            y = (np.arange(rows.start, rows.stop)[:, None] + offset[0]) - (
                np.arange(rows.start, rows.stop)[:, None] + up
            )
            x = (np.arange(columns.start, columns.stop) + offset[1]) - (
                np.arange(columns.start, columns.stop) + left
            )
        else:
            # Differences from the centre are exactly zero where the image is flat.
            y, x = offset % 1
            corners = [corner - centre for corner in corners]
            centre = np.zeros(1)
        a, b, c, d = corners
        return (1 - y) * ((1 - x) * a + x * b) + y * ((1 - x) * c + x * d) >= centre


class Patterns3D(Filter):
    """The pattern on a sphere of `radius` voxels, as the norms of its first `levels` spherical harmonics.

    A last response, `k`, is the kurtosis of the points' values. With `pyradiomics`, points are rounded to
    the image's type, the border is zero, and the harmonics' two angles are swapped, as they are there.
    """

    kind: Literal["lbp_3d"] = "lbp_3d"
    radius: float = Field(1, gt=0, le=32)
    levels: int = Field(2, ge=1, le=8)
    subdivisions: int = Field(1, ge=0, le=3)
    pyradiomics: bool = False

    def get_name_stem(self) -> str:
        return "lbp-3D"

    def get_name_suffixes(self) -> list[str]:
        return [*(f"-m{level + 1}" for level in range(self.levels)), "-k"]

    def get_input_box(self, box: Box, grid: Grid, slice_axis: int) -> Box:
        return pad_box(box, int(self.radius) + 3 + SPLINE_RADIUS, grid.shape)

    def apply(self, region: Region, box: Box) -> Iterator[NDArray]:
        points = _build_icosphere(self.subdivisions)
        harmonics = self._compute_harmonics(points)
        centre = region.filled[box].astype(float).ravel()
        # The spline passes through the voxels only to within rounding, which must not decide a tie.
        tolerance = 0 if self.pyradiomics else 1e-9 * np.abs(centre) + 1e-9 * np.abs(region.values).max()
        brighter = np.empty((len(centre), len(points)), bool)
        powers = np.zeros((4, len(centre)))
        for point, values in enumerate(self._sample_offsets(region.filled, box, points * self.radius)):
            difference = values.ravel() - centre
            brighter[:, point] = difference >= -tolerance
            power = difference.copy()
            for total in powers:
                total += power
                power *= difference
        for basis in harmonics:
            yield _compute_pattern_norms(brighter, basis, conjugate=not self.pyradiomics).reshape(
                get_box_shape(box)
            )
        m1, m2, m3, m4 = powers / len(points)
        variance = m2 - m1**2
        fourth = m4 - 4 * m1 * m3 + 6 * m1**2 * m2 - 3 * m1**4
        varies = variance > np.square(tolerance) + 1e-12 * m2
        yield np.where(varies, fourth / np.where(varies, variance, 1) ** 2 - 3, 0).reshape(get_box_shape(box))

    def _compute_harmonics(self, points: NDArray) -> list[NDArray]:
        """For each level, the value of each of its harmonics at each point."""
        from scipy.special import sph_harm_y

        angles = [np.arccos(points[:, 2].clip(-1, 1)), np.arctan2(points[:, 1], points[:, 0])]
        polar, azimuth = (np.abs(angles[1]), angles[0]) if self.pyradiomics else angles
        return [
            sph_harm_y(n, np.arange(-n, n + 1), polar[:, None], azimuth[:, None]) for n in range(self.levels)
        ]

    def _sample_offsets(self, array: NDArray, box: Box, points: NDArray) -> Iterator[NDArray]:
        """The image at one offset from every voxel is a separable filter of its spline coefficients."""
        tap_radius = int(self.radius) + 2
        axes = [2, 1, 0]
        padded_box = pad_box(box, tap_radius + 1, array.shape)
        prefilter: Kernel = tuple(compute_spline_coefficients(np.arange(-SPLINE_RADIUS, SPLINE_RADIUS + 1)))
        coefficients = next(
            convolve_banks(array, padded_box, axes, [((prefilter,),) * 3], WHOLE_SAMPLE_MIRROR)
        )
        taps = np.arange(tap_radius, -tap_radius - 1, -1)
        banks = [
            tuple((tuple(evaluate_cubic_b_spline(taps - point[axis])),) for axis in axes) for point in points
        ]
        samples = convolve_banks(
            coefficients, to_relative_box(box, padded_box), axes, banks, WHOLE_SAMPLE_MIRROR
        )
        for point, values in zip(points, samples, strict=True):
            yield _round_as_pyradiomics(values, array, box, point) if self.pyradiomics else values


def _round_as_pyradiomics(values: NDArray, array: NDArray, box: Box, point: NDArray) -> NDArray:
    if array.dtype.kind == "f":
        values = values.astype(array.dtype)
    else:
        limits = np.iinfo(array.dtype)
        values = np.trunc(values + np.copysign(0.5, values)).clip(limits.min, limits.max)
    for axis, side in enumerate(box):
        positions = np.arange(side.start, side.stop) + point[axis]
        np.moveaxis(values, axis, 0)[(positions < 0) | (positions > array.shape[axis] - 1)] = 0
    return values


def _compute_pattern_norms(brighter: NDArray, basis: NDArray, conjugate: bool) -> NDArray:
    """The norm, over the points, of each voxel's pattern as rebuilt from one level of harmonics."""
    projection = basis.conj() if conjugate else basis
    gram = basis.T @ projection
    norms = np.empty(len(brighter))
    for start in range(0, len(norms), block := 1 << 14):
        weights = brighter[start : start + block] @ projection
        squares = ((weights @ gram) * (weights.conj() if conjugate else weights)).sum(axis=1)
        norms[start : start + block] = np.sqrt(squares).real
    # Equal patterns must give equal values, whatever the order of summing, or they could fall in two bins.
    return norms.round(10)


@cache
def _build_icosphere(subdivisions: int) -> NDArray:
    """The corners of an icosahedron whose edges are halved so many times, on the unit sphere."""
    golden = (1 + np.sqrt(5)) / 2
    points = np.array(
        [np.roll([a, b * golden, 0], turn) for a in (1, -1) for b in (1, -1) for turn in range(3)]
    )
    edges = {
        pair for pair in combinations(range(12), 2) if np.linalg.norm(np.subtract(*points[list(pair)])) < 2.1
    }
    faces = [face for face in combinations(range(12), 3) if edges.issuperset(combinations(face, 2))]
    triangles = points[np.array(faces)] / np.hypot(1, golden)
    for _ in range(subdivisions):
        midpoints = triangles + np.roll(triangles, 1, axis=1)
        midpoints /= np.linalg.norm(midpoints, axis=2, keepdims=True)
        tips = np.stack([triangles, midpoints, np.roll(midpoints, -1, axis=1)], axis=2)
        triangles = np.concatenate([midpoints, tips.reshape(-1, 3, 3)])
    return np.unique(triangles.reshape(-1, 3).round(14) + 0.0, axis=0)
