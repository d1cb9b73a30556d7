"""Which voxels count as neighbours, and how much each direction weighs."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from radloom.features.texture.counts import Counts
from radloom.features.texture.lattice import Directions, Lattice, get_half_shell_directions
from radloom.imaging.intensity.discretise import MAX_GREY_LEVELS
from radloom.imaging.preparation import PyRadiomics
from radloom.io.yaml_files import ConfigModel

MAX_DISTANCE = 10
_NORMS = {"manhattan": 1, "euclidean": 2, "infinity": np.inf}


class Texture(ConfigModel):
    """`distance` is how many voxels apart neighbours are (GLCM) or may be (NGTDM, NGLDM).

    `coarseness` is by how many grey levels a neighbour may differ and still be alike (NGLDM).
    """

    distance: int = Field(1, ge=1, le=MAX_DISTANCE)
    coarseness: int = Field(0, ge=0, le=MAX_GREY_LEVELS)


@dataclass(frozen=True)
class Neighbours:
    """IBSI's rules, or PyRadiomics', in which each distance means its whole shell of voxels."""

    texture: Texture
    pyradiomics: PyRadiomics | None = None

    @property
    def distances(self) -> tuple[int, ...]:
        return self.pyradiomics.distances if self.pyradiomics else tuple(range(1, self.texture.distance + 1))

    def get_neighbourhood_directions(self, in_plane: bool) -> Directions:
        return sum((get_half_shell_directions(distance, in_plane) for distance in self.distances), ())

    def get_pair_directions(self, in_plane: bool) -> Directions:
        if self.pyradiomics or self.texture.distance == 1:
            return self.get_neighbourhood_directions(in_plane)
        return tuple(
            tuple(self.texture.distance * n for n in step) for step in get_half_shell_directions(1, in_plane)
        )

    def weigh_pairs(self, pairs: Counts, directions: Directions, spacing: NDArray) -> Counts:
        lengths = self._compute_step_lengths(directions, spacing)
        if lengths is None:
            return pairs
        # Only ratios matter, and these do not underflow for thick slices.
        return pairs.apply_weights(np.exp(lengths.min() ** 2 - lengths**2)[:, None])

    def weigh_runs(
        self, runs: Counts, pairs: Counts, lattice: Lattice, directions: Directions, spacing: NDArray
    ) -> Counts:
        """PyRadiomics drops a direction along which no line meets the region twice."""
        if self.pyradiomics is None:
            return runs
        counted = np.diff(pairs.starts).reshape(pairs.voxels.shape) > 0
        for layer in np.flatnonzero(~counted.all(axis=1)):
            counted[layer] = lattice.has_voxel_pair(directions[layer])
        lengths = self._compute_step_lengths(directions, spacing)
        if lengths is None and counted.all():
            return runs
        return runs.apply_weights(counted * (1.0 if lengths is None else lengths[:, None]))

    def _compute_step_lengths(self, directions: Directions, spacing: NDArray) -> NDArray | None:
        if self.pyradiomics is None or self.pyradiomics.weighting not in _NORMS:
            return None
        return np.linalg.norm(directions * spacing, _NORMS[self.pyradiomics.weighting], axis=1)
