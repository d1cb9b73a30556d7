"""The area and volume of a mask's marching-cubes surface, without building that surface.

Each cube of eight voxels is one of 256 cases, so both follow from how often each case occurs, and where.
"""

from functools import cache
from importlib.resources import files

import numpy as np
from numba import uint8, uint64
from numpy.typing import NDArray

from radloom.core.jit import kernel


@cache
def _load_triangles(pyradiomics: bool) -> tuple[NDArray, NDArray, NDArray]:
    """Each triangle's case, its area vector, and that vector's product with its corners, in voxel units."""
    lines = files(__package__).joinpath("cubes.txt").read_text(encoding="ascii").splitlines()
    rows = [line.split() for line in lines if not line.startswith("#")]
    cases = np.array([int(row[0]) for row in rows for _ in row[1:]])
    digits = "".join(triangle for row in rows for triangle in row[1:]).replace("-", "")
    a, b, c = np.array(list(map(int, digits))).reshape(-1, 3, 3).transpose(1, 0, 2) / 2
    normals = np.cross(b - a, c - a) / 2
    if pyradiomics:
        # PyRadiomics stores half the table, and inverts those cases for the rest. That can leave holes.
        in_half_table = cases & 64 != 0
        cases = np.concatenate([cases[in_half_table], 255 - cases[in_half_table]])
        a = np.concatenate([a[in_half_table], a[in_half_table]])
        normals = np.concatenate([normals[in_half_table], -normals[in_half_table]])
    return cases, normals, (normals * a).sum(axis=1)


@cache
def _compute_volume_terms(pyradiomics: bool) -> NDArray:
    """For each case, what its count and its summed position add to the volume, by the divergence theorem."""
    cases, normals, heights = _load_triangles(pyradiomics)
    terms = np.zeros((256, 4))
    np.add.at(terms, cases, np.column_stack([heights, normals]) / 3)
    return terms


def compute_surface_area_and_volume(
    inside: NDArray[np.bool_], spacing: NDArray, pyradiomics: bool
) -> tuple[float, float]:
    """`inside` must be padded."""
    case_sums = np.zeros((256, 4))
    _accumulate_cases(inside.view(np.uint8), np.empty(inside.shape[2] - 1, np.uint8), case_sums)
    cases, normals, _ = _load_triangles(pyradiomics)
    voxel_volume = spacing.prod()
    areas = np.sqrt(np.square(normals) @ np.square(voxel_volume / spacing))
    return float(case_sums[cases, 0] @ areas), float(
        abs((case_sums * _compute_volume_terms(pyradiomics)).sum()) * voxel_volume
    )


@kernel
def _accumulate_cases(inside: NDArray, cases: NDArray, case_sums: NDArray) -> None:
    """Bit 4z + 2y + x of a case is its corner (z, y, x). `case_sums` sums 1, z, y and x by case."""
    for z in range(inside.shape[0] - 1):
        for y in range(inside.shape[1] - 1):
            for x in range(len(cases)):
                near = inside[z, y, x] | inside[z, y, x + 1] << 1
                near |= inside[z, y + 1, x] << 2 | inside[z, y + 1, x + 1] << 3
                far = inside[z + 1, y, x] | inside[z + 1, y, x + 1] << 1
                far |= inside[z + 1, y + 1, x] << 2 | inside[z + 1, y + 1, x + 1] << 3
                cases[x] = near | far << 4
            for x in range(len(cases)):
                if uint8(cases[x] + 1) > 1:
                    case = uint64(cases[x])
                    case_sums[case, 0] += 1
                    case_sums[case, 1] += z
                    case_sums[case, 2] += y
                    case_sums[case, 3] += x
